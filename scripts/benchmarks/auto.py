"""`imgcls auto` against AutoGluon, as whole processes with cold caches, under one time limit.

CLOTHING and LEAVES are the two folders. A third of the leaves is held out to test. Install autogluon.multimodal in an
environment of its own, and give that environment's Python as --autogluon.
"""

import csv
import json
import random
import sys
from pathlib import Path

from race import Figures, arguments, python, scratch


def write_table(path: Path, clothing: Path, leaves: Path) -> None:
    """The image, the label and the split, for the set that the file is named after."""
    if path.stem == "clothing":
        rows = [(file, file.parent.name, file.parents[1].name) for file in sorted(clothing.rglob("*.jpg"))]
    else:
        listed, draws = csv.DictReader((leaves / "dataset.csv").read_text().splitlines()), random.Random(0)
        splits = ["train"] * 8 + ["validation"] * 2 + ["test"] * 5
        rows = [(leaves / f"leaf/{row['id']}.jpg", row["predominant_stress"], draws.choice(splits)) for row in listed]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("image", "label", "split"), *rows])


def ours(table: Path, images: Path, seconds: int) -> Figures:
    with scratch() as folder:
        keys = [
            "data=csv",
            f"data.table={table}",
            f"data.images={images}",
            f"time_limit={seconds}",
            f"run_dir={folder}/run",
        ]
        figures = python("-m", "imgcls", "auto", *keys)
        print((folder / "run/log.txt").read_text(), flush=True)
        metrics = json.loads((folder / "run/metrics.json").read_bytes())
        return figures | {f"{split} accuracy": metrics[split]["accuracy"] for split in ("val", "test")}


def fit_autogluon(table: str, seconds: str, network: str, side: str, epochs: str, rate: str) -> None:
    """Its defaults are made for a GPU. A small batch, and a schedule that ends in time, suit two cores far better."""
    import pandas
    from autogluon.multimodal import MultiModalPredictor

    rows = pandas.read_csv(table)
    train, val, test = (rows[rows["split"] == split][["image", "label"]] for split in ("train", "validation", "test"))
    settings = {"model.names": ["timm_image"], "model.timm_image.checkpoint_name": network, "optim.lr": float(rate)}
    settings |= {
        "env.batch_size": 32,
        "env.per_gpu_batch_size": 32,
        "env.num_workers": 0,
        "env.num_workers_inference": 0,
    }
    settings |= {
        "optim.max_epochs": int(epochs),
        "optim.val_check_interval": 1.0,
        "model.timm_image.image_size": int(side),
    }
    if Path(table).stem == "leaves":  # its central crop would cut off half of each leaf
        settings["model.timm_image.train_transforms"] = ["resize_to_square", "random_horizontal_flip"]
        settings["model.timm_image.val_transforms"] = ["resize_to_square"]
    with scratch() as folder:
        model = MultiModalPredictor(label="label", problem_type="multiclass", path=str(folder / "run"), verbosity=0)
        model.fit(train, tuning_data=val, presets="medium_quality", time_limit=int(seconds), hyperparameters=settings)
        print("\n" + json.dumps({"test accuracy": model.evaluate(test, metrics=["accuracy"])["accuracy"]}))


if __name__ == "__main__" and sys.argv[1:2] == ["--fit"]:
    fit_autogluon(*sys.argv[2:])
elif __name__ == "__main__":
    parser = arguments(__doc__, "clothing", "leaves")
    parser.add_argument("--sets", nargs="+", default=["clothing", "leaves"])
    parser.add_argument("--ours", nargs="*", type=int, default=[600, 150], help="our time limits, in seconds")
    parser.add_argument("--autogluon", type=Path, help="the Python that has it")
    parser.add_argument(
        "--settings",
        nargs=5,
        default=["600", "convnext_tiny.fb_in22k", "128", "3", "3e-4"],
        metavar=("SECONDS", "NETWORK", "SIDE", "EPOCHS", "RATE"),
    )
    options = parser.parse_args()
    with scratch() as folder:
        for name in options.sets:
            write_table(table := folder / f"{name}.csv", options.clothing, options.leaves)
            for seconds in options.ours:
                print(f"{name}, imgcls in {seconds} s:", ours(table, getattr(options, name), seconds), flush=True)
            if options.autogluon:
                figures = python(__file__, "--fit", table, *options.settings, interpreter=options.autogluon)
                print(f"{name}, AutoGluon with {options.settings}:", figures, flush=True)
