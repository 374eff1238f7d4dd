"""Kills training with SIGKILL at random moments, resumes it, and compares the end with an unbroken run's.

python scripts/kill_test.py --kills 50
"""

import argparse
import csv
import io
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import torch
from PIL import Image

# Dropout, mixup, EMA and augmentation each keep or draw state. The wide layer makes checkpoints slow to write.
RECIPE = "model=small_cnn model.hidden=[2048] model.dropout=0.2 data.image_size=16 mixing.mixup=0.2 callbacks=ema"
MOMENTS = ("cache build", "checkpoint write", "within an epoch", "training", "start-up")


class Bench:
    def __init__(self, folder: Path, trainer: str, epochs: int) -> None:
        self.folder, self.cache = folder, folder / "cache"
        self.keys = [*RECIPE.split(), f"trainer={trainer}", f"trainer.max_epochs={epochs}", "logger=none", "~report"]

    def start(self, run: Path, minutes: float | None = 0.001) -> psutil.Popen:
        """The one command that starts the run, resumes it, or says that it starts afresh."""
        command = [sys.executable, "-m", "imgcls", "train", "data=folder", f"data.root={self.folder / 'images'}"]
        command += [*self.keys, f"run_dir={run}", f"resume={run}", f"checkpoint_minutes={json.dumps(minutes)}"]
        environment = os.environ | {"IMGCLS_CACHE": str(self.cache), "OMP_NUM_THREADS": "1"}
        with (self.folder / "output.txt").open("w") as output:
            return psutil.Popen(command, env=environment, stdout=output, stderr=subprocess.STDOUT)

    def finish(self, process: psutil.Popen) -> None:
        if process.wait(600):
            sys.exit(f"A run failed:\n{(self.folder / 'output.txt').read_text()}")

    def kill_at(self, moment: str, run: Path, draws: random.Random) -> bool:
        """False if the run ended first."""
        if moment == "cache build":
            shutil.rmtree(self.cache, ignore_errors=True)
        process, started = self.start(run), time.time()
        history, last = run / "history.csv", run / "checkpoints/last.ckpt"
        reached = {
            "cache build": lambda: any(self.cache.glob("*/images/*/thumbnails")),
            "checkpoint write": lambda: any(run.glob(f"checkpoints/.*.{process.pid}.partial")),
            "within an epoch": lambda: last.exists() and last.stat().st_mtime > started and is_mid_epoch(last),
            "training": lambda: history.exists() and history.stat().st_mtime > started,
            "start-up": lambda: time.time() > started + 1,
        }[moment]
        while process.poll() is None and not reached():
            time.sleep(0.0005)
        time.sleep(draws.uniform(0, {"training": 0.4, "start-up": 4, "cache build": 0.03}.get(moment, 0)))
        if process.poll() is not None:
            self.finish(process)
            return False
        family = [process, *process.children(recursive=True)]
        for victim in draws.choice([family, [process], family[-1:]]):  # a reboot, or one rank's crash
            with suppress(psutil.NoSuchProcess):
                victim.kill()
        deadline = time.time() + 30
        while survivors := [member for member in family if is_alive(member)]:
            if time.time() > deadline:
                sys.exit(f"Left running after a kill during {moment}: {survivors}")
            time.sleep(0.05)
        process.wait()
        return True


def is_mid_epoch(checkpoint: Path) -> bool:
    return "mid_epoch" in torch.load(io.BytesIO(checkpoint.read_bytes()), weights_only=True)


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def outcome(run: Path) -> dict[str, object]:
    files: dict[str, object] = {name: (run / name).read_bytes() for name in ("metrics.json", "predictions/val.csv")}
    rows = csv.DictReader((run / "history.csv").read_text().splitlines())
    files["history"] = [row | {"epoch_seconds": ""} for row in rows]
    for name in ("best", "last"):
        weights = torch.load(run / f"checkpoints/{name}.ckpt", weights_only=True)["state_dict"]
        files[name] = {key: tensor.numpy().tobytes() for key, tensor in weights.items()}
    return files


def write_images(folder: Path) -> None:
    generator = np.random.default_rng(0)
    for number in range(400):
        pixels = generator.integers(0, 200, (48, 48, 3), np.uint8)
        pixels[..., number % 3] += 8
        (folder / str(number % 3)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number % 3}/{number}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50, help="in all")
    parser.add_argument("--trainers", nargs="+", default=["cpu", "ddp_cpu"])
    parser.add_argument("--kills-a-run", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    draws = random.Random(options.seed)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_images(folder / "images")
        for trainer in options.trainers:
            bench, kills, runs = Bench(folder, trainer, 2 * options.kills_a_run), Counter[str](), 0
            bench.finish(bench.start(unbroken := folder / f"{trainer}_unbroken", minutes=None))
            mid_epoch_resumes = 0
            while kills.total() < options.kills / len(options.trainers):
                run, runs = folder / f"{trainer}_{runs}", runs + 1
                moments = draws.sample(MOMENTS[:3], 3) + draws.choices(MOMENTS, k=options.kills_a_run)
                for moment in moments[: options.kills_a_run]:
                    if not bench.kill_at(moment, run, draws):
                        break
                    kills[moment] += 1
                bench.finish(bench.start(run))
                mid_epoch_resumes += len(re.findall(r"Resuming .* batches", (run / "log.txt").read_text("utf-8")))
                expected = outcome(unbroken)
                if differing := [name for name, content in outcome(run).items() if content != expected[name]]:
                    sys.exit(f"trainer={trainer}, run {runs}: {differing} differ from the unbroken run's.")
            print(
                f"trainer={trainer}: {kills.total()} kills {dict(kills)}; {mid_epoch_resumes} resumes within an epoch; "
                f"all {runs} runs equal the unbroken one",
                flush=True,
            )


if __name__ == "__main__":
    main()
