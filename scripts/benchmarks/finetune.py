"""Three epochs of ResNet-18 at 128 px, the whole process, against tuned fastai. CLOTHING has train/ and validation/."""

import json
from pathlib import Path

from race import Contestants, Figures, arguments, fastai_modes, python, race, rival, scratch


def ours(root: Path, seed: int) -> Figures:
    with scratch() as folder:
        keys = [
            "model=resnet18",
            "data.image_size=128",
            "trainer.max_epochs=3",
            f"seed={seed}",
            f"run_dir={folder}/run",
        ]
        figures = python("-m", "imgcls", "train", "data=folder", f"data.root={root}", *keys)
        metrics = json.loads((folder / "run/metrics.json").read_bytes())
    return figures | {"accuracy": metrics["val"]["accuracy"], "test accuracy": metrics["test"]["accuracy"]}


if __name__ == "__main__":
    parser = arguments(__doc__, "clothing")
    parser.add_argument("--long-trials", type=int, default=3, help="of fastai's 8-epoch run")
    options = parser.parse_args()
    root = options.clothing

    def fastai(epochs: int, modes: dict[str, str]) -> Contestants:
        return {
            title: lambda seed, mode=mode: rival("fastai_train", root, seed, epochs, mode)
            for title, mode in modes.items()
        }

    contestants = {"imgcls": lambda seed: ours(root, seed)} | fastai(3, fastai_modes())
    race("Three epochs, whole process, cold image cache", options.trials, contestants)
    if options.long_trials:
        race("Eight epochs with augmentation", options.long_trials, fastai(8, dict([fastai_modes().popitem()])))
