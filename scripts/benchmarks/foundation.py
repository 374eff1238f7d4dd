"""DINOv2-small on the clothing photos: whole processes with cold caches, beside a bare script and LightlyTrain."""

import json
import shutil
from pathlib import Path

import torch
from race import Contestants, Figures, arguments, python, race, scratch
from safetensors.torch import load_file

from imgcls.models.accelerators import choose_precision
from imgcls.models.hub import download
from imgcls.models.hub_models import with_timm_names

SIZE, EPOCHS = 168, 3
PRECISION = choose_precision("auto", "cpu", "")
HERE = Path(__file__).parent


def ours(root: Path, command: str, *keys: str, keep: Path | None = None) -> Figures:
    recipe = ["model=dinov2_small", f"data.image_size={SIZE}", f"trainer.max_epochs={EPOCHS}", "trainer=cpu", *keys]
    with scratch() as folder:
        figures = python("-m", "imgcls", command, "data=folder", f"data.root={root}", *recipe, f"run_dir={folder}/run")
        metrics = json.loads((folder / "run/metrics.json").read_bytes())
        if keep:
            shutil.copytree(folder / "run", keep / f"{command} {' '.join(keys)}".replace("=", "_").replace(" ", "_"))
    if command == "crossval":
        return figures | {"accuracy, out of fold": metrics["oof_last_epoch"]["accuracy"]}
    val, test = metrics["val"], metrics["test"]
    both = (val["accuracy"] * val["count"] + test["accuracy"] * test["count"]) / (val["count"] + test["count"])
    return figures | {
        "accuracy, validation": val["accuracy"],
        "accuracy, test": test["accuracy"],
        "accuracy, both": both,
    }


def lightly(root: Path, mode: str, interpreter: Path) -> Figures:
    weights = with_timm_names(load_file(download("facebook/dinov2-small")))
    with scratch() as folder:
        torch.save(weights | {"mask_token": torch.zeros(1, 384)}, folder / "weights.pt")
        words = [root, SIZE, EPOCHS, PRECISION, mode, folder / "weights.pt"]
        return python(HERE / "lightly_dinov2.py", *words, interpreter=interpreter)


if __name__ == "__main__":
    parser = arguments(__doc__, "clothing")
    parser.add_argument("--lightly", type=Path, help="the python of an environment that has lightly-train")
    parser.add_argument("--only", nargs="*", help="the names of the contestants to run")
    parser.add_argument("--keep", type=Path, help="a folder to copy our runs to")
    options = parser.parse_args()
    root, keep = options.clothing, options.keep
    tuned: Contestants = {
        "imgcls": lambda seed: ours(root, "train", f"seed={26 + seed}", keep=keep),
        "bare": lambda _: python(HERE / "bare_dinov2.py", root, SIZE, EPOCHS, PRECISION),
    }
    head: Contestants = {
        "imgcls-head": lambda seed: ours(root, "train", "model.head_only=true", f"seed={26 + seed}", keep=keep),
        "imgcls-folds": lambda _: ours(root, "crossval", "model.head_only=true", keep=keep),
        "bare-head": lambda _: python(HERE / "bare_dinov2.py", root, SIZE, 0, PRECISION),
    }
    if options.lightly:
        tuned["lightly"] = lambda _: lightly(root, "all", options.lightly)
        head["lightly-frozen"] = lambda _: lightly(root, "frozen", options.lightly)
    for title, contestants in {"The top tuned": tuned, "The head alone": head}.items():
        if chosen := {name: run for name, run in contestants.items() if not options.only or name in options.only}:
            race(f"{title}, in {PRECISION}", options.trials, chosen)
