"""People edit the recipe's files themselves. Each guard holds for that as it does for a subclass."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, assert_same_run, column, log_of, metrics, quick, rows

import imgcls

PACKAGE = imgcls.__name__
USUAL_END = "        logits = self(images, **inputs)\n        return self.loss(logits, targets), logits\n"
EDITED_END = """\
        logits = self(images, **inputs)
        logits -= 4 * targets  # a margin, in place, and in validation too
        loss = self.loss(logits, targets)
        if self.current_epoch == 1:
            loss = loss + 0.001 * logits.square().mean()
        if self.current_epoch >= 3:
            loss = loss + (logits - self(batch.another_view(), **batch.inputs)).square().mean() / 100
        return loss, logits
"""
DIGITS = ["model=net_lin", "data.batch_size=128", "optimizer.lr=0.01", "trainer.max_epochs=4"]


def run_with(new_end, *commands):
    """In one process, on a copy of the source whose `compute_loss` ends so, with a stand-in for the CUDA graph."""
    for folder in ("src", "configs"):
        shutil.copytree(ROOT / folder, folder, ignore=shutil.ignore_patterns("local"))
    file = Path("src", PACKAGE, "models/module.py")
    source = file.read_text("utf-8")
    assert USUAL_END in source
    file.write_text(source.replace(USUAL_END, new_end), "utf-8")
    code = (
        f"import taped_graph; from {PACKAGE}.commands.cli import main; taped_graph.stand_in_for_the_gpu()\n"
        f"for words in {commands!r}: assert main(words) == 0, words"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path("src").resolve()), str(ROOT / "tests")])}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_margin_a_second_view_and_a_branch_on_the_epoch():
    run_with(
        EDITED_END,
        ["train", *quick(*DIGITS, "run_dir=plain")],
        ["train", *quick(*DIGITS, "run_dir=graphed", "cuda_graph=true")],
        ["evaluate", "checkpoint=plain", "run_dir=scored"],
    )
    assert column("scored/predictions/val.csv", "label") == column("plain/predictions/val.csv", "label")
    last = rows("plain/history.csv")[-1]
    assert metrics("plain")["val_last_epoch"]["accuracy"] == pytest.approx(float(last["val_accuracy"]))
    assert float(last["val_accuracy"]) > float(last["train_accuracy"]) + 0.2  # the margin is there, in training alone

    assert_same_run(Path("plain"), Path("graphed"))
    assert log_of("graphed").count("the step is recorded") == 3
    assert "the step takes the ordinary path, as" in log_of("graphed").partition("Epoch 3/4")[2]


def test_the_manuals_second_view(data):
    manual = (ROOT / "docs/extending.md").read_text("utf-8").partition("### A second view")[2]
    edit = "".join(f"        {line}\n" for line in re.search(r"(?s)```python\n(.*?)```", manual)[1].splitlines())
    keys = [*data, "mixing.mixup=0.2", "optimizer.lr=0.03", "trainer.max_epochs=3"]
    run_with(edit, *(["train", *quick(*keys, f"augment={name}", f"run_dir={name}")] for name in ("light", "kaggle")))
    assert [metrics(name)["test"]["accuracy"] for name in ("light", "kaggle")] == [1, 1]
