"""Trains a small model, exports it, and checks that the C++ program answers as Python does: compare.py PROGRAM"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import imgcls
from imgcls.commands.cli import execute
from imgcls.data.digits import DigitsDataModule

with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    run = imgcls.train("trainer.max_epochs=1", "logger=none", "~report", f"run_dir={folder / 'run'}")
    execute("export", [f"checkpoint={run}", "format=torchscript", f"output={folder / 'model.pt'}"])
    model = imgcls.load(run, precision="32-true")
    digits = sorted(DigitsDataModule().root.glob("*/000[3-5].png"))
    for digit, size in zip(digits, [(8, 8), (97, 61), (20, 45)], strict=True):
        Image.open(digit).convert("RGB").resize(size).save(image := folder / "image.ppm")
        printed = subprocess.check_output([sys.argv[1], folder / "model.pt", image], text=True)
        theirs = dict(line.split("\t") for line in printed.splitlines())
        ours = model.predict(image).iloc[0]
        difference = np.max([abs(float(theirs[name]) - ours[f"p_{name}"]) for name in model.classes])
        print(f"{size}: C++ says {next(iter(theirs))}, Python {ours.label}; probabilities differ by {difference:.1e}")
        if next(iter(theirs)) != ours.label or not difference < 0.01:
            sys.exit("The C++ program and Python disagree.")
