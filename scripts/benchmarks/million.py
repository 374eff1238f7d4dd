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

from imgcls.system.hardware import describe_hardware

LISTING = (
    "import sys, pathlib; from imgcls.data.folder_listing import list_folder; list_folder(pathlib.Path(sys.argv[1]))"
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
    keys = ["data=folder", f"data.root={root}", "model=net_lin", "data.image_size=16", "data.batch_size=256"]
    train = ["-m", "imgcls", "train", *keys, "trainer.max_epochs=1"]
    one_batch = ["trainer.limit_train_batches=1", "trainer.limit_val_batches=0", "trainer.limit_test_batches=0"]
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
        "a warm start, to the first batch": [*train, *one_batch, "~report", f"run_dir={folder}/start"],
        "`train` for one epoch, with scores and report": [*train, f"run_dir={run}"],
        "`predict`": ["-m", "imgcls", *predict],
    }


def measure_stages(folder: Path, count: int) -> dict[str, str]:
    write_images(folder / "images", count, classes=1000, side=32)
    results = {title: measured(*words) for title, words in stages(folder).items()}
    (epoch,) = csv.DictReader((folder / "run/history.csv").read_text().splitlines())
    return results | {"the epoch alone": f"{float(epoch['epoch_seconds']):.1f} s"}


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
