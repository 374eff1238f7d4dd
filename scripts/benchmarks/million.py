"""Time and memory of each stage on many small images in 1,000 classes. A million need 15 GB of disk."""

import argparse
import csv
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
from race import scratch
from synthetic import write_images

from imgcls.models.accelerators import describe_hardware

CLASSES = 1000
MOST_FOR_MULTI_LABEL = 100_000  # images: its memory grows with the validation images × labels
TINY_MODEL = ["model=net_lin", "data.image_size=16", "data.batch_size=256"]
ONE_EPOCH = ["trainer.max_epochs=1", "~report"]
LISTING = (
    "import sys, pathlib; from imgcls.data.listing.folders import list_folder; list_folder(pathlib.Path(sys.argv[1]))"
)


def measured(*words: object) -> str:
    """The memory is the process's own. Mapped files are left out, as the system takes those back when it must."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *map(str, words)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            memory = process.memory_info()
            peak = max(peak, memory.rss - getattr(memory, "shared", 0))
        time.sleep(0.02)
    if process.returncode:
        sys.exit(f"{words} failed.")
    return f"{time.perf_counter() - started:.1f} s, {peak / 1e9:.2f} GB"


def stages(folder: Path) -> dict[str, list[object]]:
    """The arguments of each, in order: `check` fills the cache, and `predict` needs the run."""
    root, run = folder / "images", folder / "run"
    keys = ["data=folder", f"data.root={root}", *TINY_MODEL]
    predict = ["predict", f"checkpoint={run}", f"input={root}", "data.batch_size=256", f"output={folder}/labels.csv"]
    return {
        "listing the files": ["-c", LISTING, root],
        "`check`, which also builds the cache": [
            "-m",
            "imgcls",
            "check",
            *keys,
            "data.cache=disk",
            f"run_dir={folder}/check",
        ],
        "`train` for one epoch, with scores": ["-m", "imgcls", "train", *keys, *ONE_EPOCH, f"run_dir={run}"],
        "`predict`": ["-m", "imgcls", *predict],
    }


def multi_label_training(folder: Path) -> list[object]:
    """Each image has its own class and the next one as labels."""
    root, table = folder / "images", folder / "two_labels.csv"
    with table.open("w") as file:
        file.write("image_id,label\n")
        for label in range(CLASSES):
            for image in (root / str(label)).iterdir():
                file.write(f"{label}/{image.name},c{label} c{(label + 1) % CLASSES}\n")
    data = ["data=csv", f"data.table={table}", f"data.images={root}", "data.task=multilabel"]
    return ["-m", "imgcls", "train", *data, *TINY_MODEL, *ONE_EPOCH, f"run_dir={folder}/multi_label"]


def parts_of_training(run: Path, started: float) -> dict[str, str]:
    """history.csv is written as the epoch ends."""
    (epoch,) = csv.DictReader((run / "history.csv").read_text().splitlines())
    seconds = float(epoch["epoch_seconds"])
    start_up = (run / "history.csv").stat().st_mtime - seconds - started
    return {"of that, the warm start up to the first batch": f"{start_up:.1f} s", "and the epoch": f"{seconds:.1f} s"}


def measure_stages(folder: Path, count: int) -> dict[str, str]:
    write_images(folder / "images", count, classes=CLASSES, side=32)
    results = {}
    for title, words in stages(folder).items():
        started = time.time()
        results[title] = measured(*words)
        if "train" in words:
            results |= parts_of_training(folder / "run", started)
    fits = count <= MOST_FOR_MULTI_LABEL
    results["`train` as multi-label"] = measured(*multi_label_training(folder)) if fits else "not run"
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, nargs="+", default=[100_000, 1_000_000])
    counts, columns = parser.parse_args().images, []
    for count in counts:
        with scratch() as folder:
            columns.append(measure_stages(folder, count))
        print(f"{count:,} images: {columns[-1]}", flush=True)
    print(f"\n{describe_hardware()}\n\n| Stage | {' | '.join(f'{count:,} images' for count in counts)} |")
    print("| --- " * (len(counts) + 1) + "|")
    for stage in columns[0]:
        print(f"| {stage} | {' | '.join(column[stage] for column in columns)} |")
