"""`make gpu-check`: the GPU tests, and training's rate and loss beside the ordinary path's and two bare loops.

It needs no network and no data, and writes tables for docs/multi-gpu.md.
"""

import argparse
import csv
import subprocess
import sys
import time
import traceback
from pathlib import Path
from xml.etree import ElementTree

import timm
import torch
import yaml
from bare_loops import bare_rate
from race import EPOCHS, scratch
from synthetic import write_images

import imgcls
from imgcls.models.accelerators import describe_hardware

ROOT = Path(__file__).resolve().parents[2]
ORDINARY = ["cuda_graph=false", "data.on_device=false"]
LOSS_TOLERANCE = 0.01
DINOV2 = "vit_small_patch14_dinov2"
# The title, the network in timm, the keys, the side of an image, the batch size, and the steps of an epoch.
WORKLOADS = [
    ("`resnet18`, batch 32", "resnet18", ["model=resnet18"], 224, 32, 100),
    ("`resnet18`, batch 256", "resnet18", ["model=resnet18"], 224, 256, 25),
    ("`resnet50`, all layers, batch 64", "resnet50", ["model=resnet50", "model.frozen=[]"], 224, 64, 50),
    ("`dinov2_small`, batch 32", DINOV2, ["model=dinov2_small"], 224, 32, 100),
    ("the same without its cache", DINOV2, ["model=dinov2_small", "model.cache_frozen=false"], 224, 32, 100),
    ("`small_cnn`, batch 256", None, ["model=small_cnn"], 32, 256, 100),
]
COLUMNS = ["Work", "Ours", "Ordinary path", "Bare loop", "Bare graph", "Our loss", "Ordinary loss", "Check"]


def run_tests() -> list[list[str]]:
    with scratch() as folder:
        command = [sys.executable, "-m", "pytest", "-m", "gpu", "tests/test_gpu.py", f"--junitxml={folder}/tests.xml"]
        subprocess.run(command, cwd=ROOT)
        cases = list(ElementTree.parse(folder / "tests.xml").iter("testcase"))
    rows = []
    for case in cases:
        outcomes = {"failure": "FAILED", "error": "FAILED", "skipped": "skipped"}
        outcome = next((text for tag, text in outcomes.items() if case.find(tag) is not None), "passed")
        rows.append([f"`{case.get('name')}`", outcome])
    return rows


def train(run: Path, keys: list[str]) -> tuple[float, float]:
    """The seconds of the fastest epoch, and the training loss of the last."""
    imgcls.train(*keys, f"trainer.max_epochs={EPOCHS}", "~report", "logger=none", f"run_dir={run}")
    history = list(csv.DictReader((run / "history.csv").read_text().splitlines()))
    return min(float(row["epoch_seconds"]) for row in history), float(history[-1]["train_loss"])


def measure(network: str | None, keys: list[str], side: int, batch_size: int, steps: int) -> list[str]:
    count, has_gpu = batch_size * steps, torch.cuda.is_available()
    with scratch() as folder:
        write_images(folder / "images", count, classes=10, side=side)
        keys = [*keys, "data=folder", f"data.root={folder}/images", "data.val_fraction=0", "data.can_flip=true"]
        keys += [f"data.image_size={side}", f"data.batch_size={batch_size}", f"trainer.benchmark={has_gpu}"]
        if network:  # random weights that count as pretrained, so that the recipe freezes its usual layers
            torch.save(timm.create_model(network).state_dict(), folder / "weights.pth")
            keys += [f"model.name={network}", f"model.pretrained={folder}/weights.pth"]
        seconds, loss = train(folder / "ours", keys)
        ordinary_seconds, ordinary_loss = train(folder / "ordinary", [*keys, *ORDINARY])
        was_replayed = "takes the ordinary path, as" not in (folder / "ours/log.txt").read_text("utf-8")
        frozen = yaml.safe_load((folder / "ours/config.yaml").read_bytes())["model"]["frozen"]
        bare = [
            bare_rate(folder / "ours/checkpoints/best.ckpt", frozen, batch_size, steps, as_graph)
            for as_graph in ([False, True] if has_gpu else [False])
        ]
    rate = count / seconds
    others = [f"{other:,.0f} ({rate / other:.2f}×)" for other in (count / ordinary_seconds, *bare)]
    passed = was_replayed and abs(loss - ordinary_loss) <= LOSS_TOLERANCE
    losses = [f"{loss:.4f}", f"{ordinary_loss:.4f}"]
    return [f"{rate:,.0f}", *others, *[""] * (not has_gpu), *losses, "passed" if passed else "FAILED"]


def as_markdown(columns: list[str], rows: list[list[str]]) -> list[str]:
    return [f"| {' | '.join(row)} |" for row in (columns, ["---"] * len(columns), *rows)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("gpu-check.md"))
    parser.add_argument("--on-cpu", action="store_true", help="try the script itself, with two steps of the small net")
    options = parser.parse_args()
    if not (torch.cuda.is_available() or options.on_cpu):
        sys.exit(f"torch {torch.__version__} cannot use any CUDA GPU here. See docs/multi-gpu.md.")
    started, tests, rates = time.monotonic(), run_tests(), []
    for title, *work, steps in WORKLOADS[-1:] if options.on_cpu else WORKLOADS:
        print(f"Timing {title}", flush=True)
        try:
            rates.append([title, *measure(*work, 2 if options.on_cpu else steps)])
        except Exception:  # the rest of the table is still worth having
            traceback.print_exc()
            rates.append([title, *[""] * (len(COLUMNS) - 2), "FAILED"])
    minutes = (time.monotonic() - started) / 60
    lines = [f"{describe_hardware()}; torch {torch.__version__}. The check took {minutes:.1f} minutes.", ""]
    lines += [*as_markdown(["Test", "Result"], tests), ""]
    lines += ["Images a second. In brackets is our rate as a multiple of that one.", "", *as_markdown(COLUMNS, rates)]
    options.output.write_text("\n".join(lines) + "\n", "utf-8")
    print("", *lines, "", f"Saved as {options.output}", sep="\n")
    sys.exit(any(row[-1] == "FAILED" for row in tests + rates))


if __name__ == "__main__":
    main()
