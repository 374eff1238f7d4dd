"""How the time and memory of `imgcls check` grow from 10,000 to 100,000 small images, and those of `predict`."""

import os
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
from contestants import read_idx
from race import Figures, arguments, python, race, scratch


def write_images(fashion: Path, folder: Path, count: int) -> None:
    """Fashion-MNIST, whose many look-alikes are hard on a search for copies; past its end, on its side."""
    images, labels = (tensor.numpy() for tensor in read_idx(str(fashion)))
    for number in range(count):
        turns, at = divmod(number, len(images))
        (parent := folder / str(labels[at])).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(parent / f"{number}.png"), np.rot90(images[at], turns))


def measured(*words: str) -> Figures:
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "imgcls", *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{words} failed.")
    return {"seconds": time.perf_counter() - started, "peak GB": usage.ru_maxrss / 1e6}


if __name__ == "__main__":
    options = arguments(__doc__, "fashion").parse_args()
    with scratch() as folder:
        checks, predictions = {}, {}
        python("-m", "imgcls", "train", "debug=fast", "model=net_lin", f"run_dir={folder}/run")
        for count in (100, 10_000, 100_000):  # the first shows the start-up
            write_images(options.fashion, root := folder / str(count), count)
            checks[f"{count:,}"] = lambda trial, root=root: measured(
                "check", "data=folder", f"data.root={root}", f"run_dir={root}_check{trial}"
            )
            predictions[f"{count:,}"] = lambda _, root=root: measured(
                "predict", f"checkpoint={folder}/run", f"input={root}", f"output={root}.csv"
            )
        race("imgcls check", options.trials, checks)
        race("imgcls predict", options.trials, predictions)
