"""What the benchmarks share: taking turns in fresh processes, and printing medians, spreads and ratios."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

EPOCHS = 3  # of which the fastest counts: the first warms up, and other programs slow any of them
Figures = dict[str, float]
Contestants = dict[str, Callable[[int], Figures]]  # each is given the number of the trial


def arguments(description: str | None, *paths: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    for name in paths:
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--trials", type=int, default=3)
    return parser


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder that also holds the image cache, so each use starts cold."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["IMGCLS_CACHE"] = f"{folder}/cache"
        yield Path(folder)


def python(*words: object, interpreter: Path | str = sys.executable) -> Figures:
    """The process's `seconds`, and the figures that it printed as JSON on its last line."""
    started = time.perf_counter()
    done = subprocess.run([interpreter, *map(str, words)], capture_output=True, text=True)
    seconds = time.perf_counter() - started
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    last = done.stdout.strip().rpartition("\n")[2]
    return {"seconds": seconds} | (json.loads(last) if last.startswith("{") else {})


def rival(name: str, *words: object) -> Figures:
    return python(Path(__file__).with_name("contestants.py"), name, *words)


def fastai_modes() -> dict[str, str]:
    """By their titles. On a CPU fastai has no bf16, so where that pays it also races with a patch that adds it."""
    from imgcls.models.accelerators import best_device_type, choose_precision

    patch_pays = best_device_type() == "cpu" and choose_precision("auto", "cpu", "") != "32-true"
    return {"fastai": "own"} | ({"fastai patched for bf16": "patched"} if patch_pays else {})


def race(title: str, trials: int, contestants: Contestants) -> None:
    """Ours comes first. A figure whose name has `seconds` is also given as a ratio to ours."""
    from imgcls.models.accelerators import describe_hardware

    results: dict[str, list[Figures]] = {name: [] for name in contestants}
    for trial in range(trials):
        for name, run in contestants.items():
            results[name].append(run(trial))
    print(f"\n{title}\n{describe_hardware()}; median (least to most) of {trials}")
    ours = next(iter(results.values()))
    for name, runs in results.items():
        for figure in runs[0]:
            values = [run[figure] for run in runs]
            line = f"  {name}, {figure}: {statistics.median(values):.4g} ({min(values):.4g} to {max(values):.4g})"
            if "seconds" not in figure:
                line += f", mean {statistics.mean(values):.4g}"
            elif runs is not ours and figure in ours[0]:
                line += f", {statistics.median(values) / statistics.median(run[figure] for run in ours):.2f}× ours"
            print(line, flush=True)


def copy_photos(photos: Path, folder: Path, count: int) -> None:
    """Under new names, in two classes."""
    files = sorted(photos.glob("*.jpg"))
    for number in range(count):
        (parent := folder / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        (parent / f"{number}.jpg").write_bytes(files[number % len(files)].read_bytes())
