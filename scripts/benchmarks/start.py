"""How long a mistake takes to be refused, and a job of a grid to start, beside the import of Lightning."""

import os
import subprocess
import sys
import time
from pathlib import Path

from race import Figures, arguments, python, race, scratch
from synthetic import write_images

MISTAKES = {
    "a misspelt key": "train data.batchsize=3",
    "a missing folder": "train data=folder data.root=nowhere",
    "a misspelt column": "train data=csv data.table=labels.csv data.label_column=lable",
}


def refusal(command: str) -> Figures:
    started = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "imgcls", *command.split()], capture_output=True, text=True)
    if done.returncode != 2:
        sys.exit(f"{command} was not refused.\n{done.stderr}")
    return {"seconds": time.perf_counter() - started}


def further_job(trial: int) -> Figures:
    """From the end of one tiny job to the end of the next."""
    keys = ["data=folder", "data.root=images", "model=net_lin", "data.image_size=8", "trainer.max_epochs=1", "~report"]
    python("-m", "imgcls", "train", "-m", *keys, "seed=1,2,3", "queue.jobs=1", f"run_dir=grid_{trial}")
    first, _, last = sorted(file.stat().st_mtime for file in Path(f"grid_{trial}").glob("*/metrics.json"))
    return {"seconds": (last - first) / 2}


if __name__ == "__main__":
    trials = arguments(__doc__).parse_args().trials
    with scratch() as folder:
        os.chdir(folder)
        write_images(Path("images"), 40, classes=2, side=32)
        Path("labels.csv").write_text("id,label\n" + "".join(f"{number}.jpg,cat\n" for number in range(10_000)))
        contestants = {"import pytorch_lightning": lambda _: python("-c", "import pytorch_lightning")}
        contestants |= {name: lambda _, words=words: refusal(words) for name, words in MISTAKES.items()}
        race("Start-up", trials, contestants | {"each further job of a grid": further_job})
        os.chdir(folder.parent)
