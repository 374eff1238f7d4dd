"""One answer for a subject, beside single photos and the plain mean. LEAVES and GROCERIES are the two folders.

ConvNeXt-Tiny is tuned on the plants. For the groceries, it is frozen under a head on several of its depths.
"""

import csv
import json
import random
import statistics
from pathlib import Path

from race import arguments, scratch

import imgcls
from imgcls.spec import Preprocess
from imgcls.tasks.interface import ModelNeeds

HEAD = ["model.global_pool=layers", "model.head_only=true", "model.fit_head=true", "augment=none", "optimizer.lr=0"]
QUIET = ["model=convnext_tiny", "~report", "logger=none"]


def plants(leaves: Path, disease: str, seed: int) -> list[tuple[object, ...]]:
    """Four leaves each, and no leaf twice. Every second plant has one diseased leaf, and two fifths are tested."""
    listed, draws = list(csv.DictReader((leaves / "dataset.csv").read_text().splitlines())), random.Random(seed)
    draws.shuffle(listed)
    sick, well = ([row["id"] for row in listed if (row[disease] != "0") == has] for has in (True, False))
    rows = []
    for plant in range(2 * (len(well) // 7)):
        ids = [well.pop(), well.pop(), well.pop(), (sick if plant % 2 else well).pop()]
        split = "test" if plant // 2 % 5 < 2 else "val" if plant // 2 % 5 == 2 else "train"
        rows += [(leaves / f"leaf/{each}.jpg", plant, ("well", "sick")[plant % 2], split) for each in ids]
    return rows


def shelves(groceries: Path) -> list[tuple[object, ...]]:
    """The second shots that the project finds are the subjects."""
    data = imgcls.FolderDataModule(groceries, can_flip=False)
    data.connect(ModelNeeds(Preprocess((64, 64))))
    pairs = zip(data.prepared.samples, data.prepared.inventory.groups, strict=True)
    return [(each.path, f"{each.split} {each.labels[0]} {group}", each.labels[0], each.split) for each, group in pairs]


def compare(title: str, images: Path, tables: list[list[tuple[object, ...]]], *keys: str) -> None:
    results = []
    with scratch() as folder:
        for seed, rows in enumerate(tables):
            with (folder / "table.csv").open("w", newline="") as file:
                csv.writer(file).writerows([("image", "subject", "label", "split"), *rows])
            data = [
                "data=csv",
                f"data.table={folder}/table.csv",
                f"data.images={images}",
                "data.subject_column=subject",
            ]
            run = imgcls.train(*data, *QUIET, *keys, f"seed={seed}", f"run_dir={folder}/{seed}")
            results.append(json.loads((Path(run) / "metrics.json").read_bytes())["test"])
    for name, part in {"one photo": "one_image", "plain mean": "plain_mean", "joined": ""}.items():
        scores = [100 * each.get(part, each)["accuracy"] for each in results]
        print(f"RESULT {title}, {name}: {statistics.mean(scores):.1f}% ({', '.join(f'{each:.1f}' for each in scores)})")
    print(f"RESULT {title}: {results[0]['count']} test subjects, by the {[each['pooling'] for each in results]}")


if __name__ == "__main__":
    options = arguments(__doc__, "leaves", "groceries").parse_args()
    seeds = range(options.trials)
    # Few leaves have no disease at all, so those plants are fewer, and take more epochs.
    for title, disease, epochs in (("Any disease", "predominant_stress", 15), ("Rust", "rust", 5)):
        tables = [plants(options.leaves, disease, seed) for seed in seeds]
        compare(title, options.leaves, tables, f"trainer.max_epochs={epochs}", "data.image_size=[96,192]")
    tables = [shelves(options.groceries)] * len(seeds)
    compare("Groceries", options.groceries, tables, *HEAD, "trainer.max_epochs=1", "data.image_size=128")
