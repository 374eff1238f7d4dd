"""A run's fastest epoch, checkpoints apart, against the tutorial loop and against bare loops with the same maths."""

import csv
from pathlib import Path

from race import EPOCHS, Figures, arguments, python, race, rival, scratch


def fastest_epoch(run: Path, *keys: str) -> float:
    settings = [f"trainer.max_epochs={EPOCHS}", "score_test=false", "~report", f"run_dir={run}"]
    python("-m", "imgcls", "train", *keys, *settings)
    return min(float(row["epoch_seconds"]) for row in csv.DictReader((run / "history.csv").read_text().splitlines()))


def our_epoch(*keys: str) -> Figures:
    with scratch() as folder:
        return {"epoch seconds": fastest_epoch(folder / "run", *keys)}


def only_epoch(figures: Figures) -> Figures:
    return {"epoch seconds": figures["epoch seconds"]}


if __name__ == "__main__":
    options = arguments(__doc__, "fashion", "clothing").parse_args()
    fashion = {
        "imgcls": lambda _: our_epoch("experiment=fashion_net", f"data.root={options.fashion}"),
        "tutorial loop": lambda _: only_epoch(rival("tutorial_fashion", options.fashion)),
        "bare loop": lambda _: only_epoch(rival("bare_fashion", options.fashion)),
    }
    race("An epoch of fashion_net", options.trials, fashion)
    train = options.clothing / "train"
    keys = ["data=folder", f"data.root={train}", "data.val_fraction=0", "data.image_size=128", "augment=none"]
    resnet = {
        "imgcls": lambda _: our_epoch(*keys, "loss=cross_entropy", "scheduler=none"),
        "bare loop": lambda _: only_epoch(rival("bare_resnet", len(list(train.glob("*/*.jpg"))))),
    }
    race("An epoch of ResNet-18 at 128 px", options.trials, resnet)
