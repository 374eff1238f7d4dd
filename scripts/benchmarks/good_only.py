"""`model=good_only` on the healthy coffee leaves: its AUROC, and its false alarms on unseen ones. LEAVES is the folder.

Each seed tests on about 90 of the healthy leaves and 60 of the diseased, and learns from the other healthy ones.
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

TESTED = 90


def groups_of(leaves: Path) -> dict[str, int]:
    """Those that the project finds. Most are leaves that were photographed together, in one light."""
    data = imgcls.CsvDataModule(leaves / "dataset.csv", leaves / "leaf", "id", "predominant_stress", can_flip=False)
    data.connect(ModelNeeds(Preprocess((64, 64))))
    return dict(zip((each.id for each in data.prepared.samples), data.prepared.inventory.groups, strict=True))


def whole_groups(healthy: list[str], groups: dict[str, int], seed: int) -> list[str]:
    """The leaves of random groups, as many as fit into the test."""
    numbers, tested = sorted({groups[each] for each in healthy}), []
    for number in random.Random(seed).sample(numbers, len(numbers)):
        members = [each for each in healthy if groups[each] == number]
        tested += members if len(tested) + len(members) <= TESTED else []
    return tested


def measure(leaves: Path, rows: list[tuple[str, str, str]], folder: Path, seed: int) -> dict[str, float]:
    with (folder / "table.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "label", "split"), *rows])
    data = ["data=csv", f"data.table={folder}/table.csv", f"data.images={leaves}/leaf"]
    run = imgcls.train(*data, "model=good_only", "~report", f"seed={seed}", f"run_dir={folder}/{seed}")
    test = json.loads((Path(run) / "metrics.json").read_bytes())["test"]
    passed, found = (own["recall"] for own in test["per_class"].values())
    return {"AUROC": test["auroc"], "stated": test["false_alarms"], "false alarms": 1 - passed, "found": found}


if __name__ == "__main__":
    parser = arguments(__doc__, "leaves")
    parser.add_argument("--by-groups", action="store_true", help="test on whole groups, and not on random leaves")
    options = parser.parse_args()
    listed = list(csv.DictReader((options.leaves / "dataset.csv").read_text().splitlines()))
    results = []
    with scratch() as folder:
        groups = groups_of(options.leaves) if options.by_groups else {}
        for seed in range(options.trials):
            random.Random(seed).shuffle(listed)
            healthy = [row["id"] for row in listed if row["predominant_stress"] == "0"]
            diseased = [row["id"] for row in listed if row["predominant_stress"] != "0"]
            tested = whole_groups(healthy, groups, seed) if groups else healthy[:TESTED]
            rows = [(each, "healthy", "test" if each in tested else "train") for each in healthy]
            rows += [(each, "diseased", "test") for each in diseased[:60]]
            results.append(measure(options.leaves, rows, folder, seed))
    for name in results[0]:
        values = [each[name] for each in results]
        print(f"RESULT {name}: {statistics.mean(values):.4f} ({min(values):.4f} to {max(values):.4f})")
