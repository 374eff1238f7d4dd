"""A run's fastest epoch, checkpoints apart, against the tutorial loop and against bare loops with the same maths."""

import csv
import os
from argparse import Namespace
from pathlib import Path
from unittest.mock import patch

from race import EPOCHS, Contestants, Figures, arguments, python, race, rival, scratch


def fastest_epoch(run: Path, *keys: str) -> float:
    settings = [f"trainer.max_epochs={EPOCHS}", "score_test=false", "~report", f"run_dir={run}"]
    python("-m", "imgcls", "train", *keys, *settings)
    return min(float(row["epoch_seconds"]) for row in csv.DictReader((run / "history.csv").read_text().splitlines()))


def our_epoch(*keys: str, clone: Path | None = None) -> Figures:
    with scratch() as folder, patch.dict(os.environ, {"PYTHONPATH": str(clone / "src")} if clone else {}):
        return {"epoch seconds": fastest_epoch(folder / "run", *keys)}


def ours(other_clone: Path | None, *keys: str) -> Contestants:
    contestants: Contestants = {"imgcls": lambda _: our_epoch(*keys)}
    if other_clone:
        contestants[str(other_clone)] = lambda _: our_epoch(*keys, clone=other_clone)
    return contestants


def only_epoch(figures: Figures) -> Figures:
    return {"epoch seconds": figures["epoch seconds"]}


def race_fashion_net(options: Namespace) -> None:
    contestants = ours(options.beside, "experiment=fashion_net", f"data.root={options.fashion}")
    contestants["tutorial loop"] = lambda _: only_epoch(rival("tutorial_fashion", options.fashion))
    contestants["least LightningModule"] = lambda _: only_epoch(rival("lightning_fashion", options.fashion))
    contestants["bare loop"] = lambda _: only_epoch(rival("bare_fashion", options.fashion))
    race("An epoch of fashion_net", options.trials, contestants)


def race_resnet(options: Namespace) -> None:
    train = options.clothing / "train"
    keys = ["data=folder", f"data.root={train}", "data.val_fraction=0", "data.image_size=128", "augment=none"]
    contestants = ours(options.beside, *keys, "loss=cross_entropy", "scheduler=none")
    contestants["bare loop"] = lambda _: only_epoch(rival("bare_resnet", len(list(train.glob("*/*.jpg")))))
    race("An epoch of ResNet-18 at 128 px", options.trials, contestants)


if __name__ == "__main__":
    parser = arguments(__doc__, "fashion", "clothing")
    parser.add_argument("--beside", type=Path, help="another clone of the project, which then races too")
    options = parser.parse_args()
    race_fashion_net(options)
    race_resnet(options)
