"""`imgcls auto` as whole processes with cold caches, under time limits; and AutoGluon beside it, if that is asked for.

CLOTHING, LEAVES and GROCERIES are the three folders. A third of the leaves is held out to test. Each run's result is
printed as it ends. Install autogluon.multimodal in an environment of its own, and give that one's Python as --autogluon.
"""

import csv
import json
import random
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from race import Figures, arguments, python, scratch


def write_table(path: Path, images: Path, shuffled: bool) -> None:
    """The image, the label and the split, for the set that the file is named after."""
    if path.stem == "leaves":
        listed, draws = csv.DictReader((images / "dataset.csv").read_text().splitlines()), random.Random(0)
        splits = ["train"] * 8 + ["validation"] * 2 + ["test"] * 5
        rows = [(images / f"leaf/{row['id']}.jpg", row["predominant_stress"], draws.choice(splits)) for row in listed]
    else:
        rows = [(file, file.parent.name, file.parents[1].name) for file in sorted(images.rglob("*.jpg"))]
    if shuffled:
        labels = random.Random(0).sample([label for _, label, _ in rows], len(rows))
        rows = [(file, label, split) for (file, _, split), label in zip(rows, labels, strict=True)]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("image", "label", "split"), *rows])


@contextmanager
def one_busy_core(after: float | None) -> Iterator[None]:
    """Another program starts to spin after so many seconds."""
    spin = f"import time\ntime.sleep({after})\nwhile True: pass"
    process = None if after is None else subprocess.Popen([sys.executable, "-c", spin])
    try:
        yield
    finally:
        if process:
            process.kill()
            process.wait()


def ours(table: Path, images: Path, seconds: int, busy_after: float | None, logs: Path | None) -> Figures:
    with scratch() as folder, one_busy_core(busy_after):
        keys = ["data=csv", f"data.table={table}", f"data.images={images}", f"time_limit={seconds}"]
        figures = python("-m", "imgcls", "auto", *keys, f"run_dir={folder}/run")
        if logs:
            with logs.open("a") as file:
                file.write((folder / "run/log.txt").read_text())
        metrics = json.loads((folder / "run/metrics.json").read_bytes())
        figures |= {split: 100 * metrics[split]["accuracy"] for split in ("val", "test")}
        megabytes = sum(file.stat().st_size for file in (folder / "run").rglob("*")) / 1e6
        print(
            f"{table.stem} in {seconds} s: test {figures['test']:.1f}%, held-out {figures['val']:.1f}%, after "
            f"{figures['seconds']:.1f} s ({figures['seconds'] / seconds - 1:+.1%}), {megabytes:.0f} MB, {metrics['blend']}",
            flush=True,
        )
        return figures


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
    parser = arguments(__doc__, "clothing", "leaves", "groceries")
    parser.add_argument("--sets", nargs="+", default=["clothing", "leaves", "groceries"])
    parser.add_argument("--ours", nargs="*", type=int, default=[120, 600], help="our time limits, in seconds")
    parser.add_argument("--busy-after", type=float, help="keep one core busy from so many seconds into each run")
    parser.add_argument("--shuffled", action="store_true", help="shuffle the labels, so that they cannot be learned")
    parser.add_argument("--logs", type=Path, help="a file to add each run's log to")
    parser.add_argument("--autogluon", type=Path, help="the Python that has it")
    parser.add_argument(
        "--settings",
        nargs=5,
        default=["600", "convnext_tiny.fb_in22k", "128", "3", "3e-4"],
        metavar=("SECONDS", "NETWORK", "SIDE", "EPOCHS", "RATE"),
    )
    options = parser.parse_args()
    with scratch() as folder:
        tables = {name: folder / f"{name}.csv" for name in options.sets}
        for name, table in tables.items():
            write_table(table, getattr(options, name), options.shuffled)
        for seconds in options.ours:
            runs = [
                ours(table, getattr(options, name), seconds, options.busy_after, options.logs)
                for name, table in tables.items()
            ]
            print(f"Mean in {seconds} s: test {statistics.mean(run['test'] for run in runs):.1f}%", flush=True)
        for name, table in tables.items() if options.autogluon else ():
            figures = python(__file__, "--fit", table, *options.settings, interpreter=options.autogluon)
            print(f"{name}, AutoGluon with {options.settings}:", figures, flush=True)
