"""`make gpu-check`: the GPU tests, and training's rate against that of a batch which is already on the GPU.

It needs no network and no data, and writes a table for docs/multi-gpu.md.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import torch
from epoch import fastest_epoch
from race import rival, scratch
from synthetic import write_images

from imgcls.models.accelerators import describe_hardware

ROOT = Path(__file__).resolve().parents[2]
# The title, the keys, the side of an image, the batch size, and the steps of an epoch.
WORKLOADS = [
    ("ResNet-50 at 224 px", ["model=resnet50", "model.pretrained=false", "model.frozen=[]"], 224, 64, 50),
    ("`small_cnn` at 32 px", ["model=small_cnn"], 32, 256, 100),
]


def run_tests() -> list[tuple[str, str]]:
    with scratch() as folder:
        command = [sys.executable, "-m", "pytest", "-m", "gpu", "tests/test_gpu.py", f"--junitxml={folder}/tests.xml"]
        subprocess.run(command, cwd=ROOT)
        cases = list(ElementTree.parse(folder / "tests.xml").iter("testcase"))
    rows = []
    for case in cases:
        outcomes = {"failure": "FAILED", "error": "FAILED", "skipped": "skipped"}
        outcome = next((text for tag, text in outcomes.items() if case.find(tag) is not None), "passed")
        rows.append((f"`{case.get('name')}`", outcome))
    return rows


def measure(keys: list[str], side: int, batch_size: int, steps: int) -> str:
    count = batch_size * steps
    with scratch() as folder:
        write_images(folder / "images", count, classes=10, side=side)
        data = ["data=folder", f"data.root={folder}/images", "data.val_fraction=0", f"data.image_size={side}"]
        ours = fastest_epoch(folder / "run", *data, *keys, f"data.batch_size={batch_size}")
        resident = rival("resident_step", folder / "run/checkpoints/best.ckpt", batch_size, steps)["epoch seconds"]
    return f"{count / ours:,.0f} images/s, {resident / ours:.0%} of the rate of a batch that is already on the device"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("gpu-check.md"))
    parser.add_argument("--on-cpu", action="store_true", help="try the script itself, with two steps of the small net")
    options = parser.parse_args()
    if not (torch.cuda.is_available() or options.on_cpu):
        sys.exit(f"torch {torch.__version__} cannot use any CUDA GPU here. See docs/multi-gpu.md.")
    started, rows = time.monotonic(), run_tests()
    for title, keys, side, batch_size, steps in WORKLOADS[1:] if options.on_cpu else WORKLOADS:
        print(f"Timing {title}", flush=True)
        try:
            rows.append((title, measure(keys, side, batch_size, 2 if options.on_cpu else steps)))
        except SystemExit as failure:  # the rest of the table is still worth having
            print(failure)
            rows.append((title, "FAILED"))
    minutes = (time.monotonic() - started) / 60
    lines = [f"{describe_hardware()}; torch {torch.__version__}. The check took {minutes:.1f} minutes.", ""]
    lines += ["| Check | Result |", "| --- | --- |", *(f"| {name} | {result} |" for name, result in rows)]
    options.output.write_text("\n".join(lines) + "\n", "utf-8")
    print("", *lines, "", f"Saved as {options.output}", sep="\n")
    sys.exit(any(result == "FAILED" for _, result in rows))


if __name__ == "__main__":
    main()
