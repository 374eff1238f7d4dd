"""Files and commands for the tests."""

import csv
import io
import json
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from imgcls.commands.cli import main
from imgcls.commands.train import build
from imgcls.config.compose import configs_for
from imgcls.config.early import refuse_early
from imgcls.system.console import command_log
from imgcls.system.processes import SAFE_PATH, setting_environment

ROOT = Path(__file__).resolve().parents[1]
COLOURS = [(200, 40, 40), (40, 200, 40), (40, 40, 200), (200, 200, 40), (40, 200, 200), (200, 40, 200)]
QUICK = {
    "model": "net_lin",
    "data.image_size": "8",
    "data.batch_size": "8",
    "trainer": "cpu",
    "trainer.max_epochs": "1",
    "trainer.precision": "32-true",
    "logger": "none",
}
_runs = count()


def picture(seed, colour=0, size=(40, 32)):
    """A blotchy picture of its own, in a class's colour."""
    blotches = np.random.default_rng(seed).integers(-40, 40, (6, 6, 3)) + COLOURS[colour % len(COLOURS)]
    return Image.fromarray(blotches.clip(0, 255).astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)


def save(image, path, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return Path(path)


def class_folders(root, classes=("cat", "dog"), each=6, seed=0):
    for colour, name in enumerate(classes):
        for number in range(each):
            save(picture([seed, colour, number], colour), Path(root, name, f"{number}.png"))
    return Path(root)


def loose_images(folder, names):
    """Their colours alternate."""
    for number, name in enumerate(names):
        save(picture([99, number], number % 2), Path(folder, name))


def write(path, text, encoding="utf-8"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text.encode(encoding))
    return Path(path)


def rows(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def column(path, name):
    return {row["image_id"]: row[name] for row in rows(path)}


def metrics(run):
    return json.loads(Path(run, "metrics.json").read_bytes())


def weights(run, name="last"):
    return torch.load(Path(run, f"checkpoints/{name}.ckpt"), weights_only=True)["state_dict"]


def forgetful(run):
    """The run, with its record of training images emptied, so that `evaluate` shows how it reads every label."""
    for file in Path(run, "checkpoints").glob("*.ckpt"):
        content = torch.load(file, weights_only=True)
        content["learned_from"]["own"]["fingerprints"] = torch.zeros(0, dtype=torch.uint8)
        torch.save(content, file)
    return run


def cli(*words, status=0, report=False):
    """Run the command's entry point in this process, and return all that it printed. `report` is for `evaluate`."""
    words = (
        [*words, "~report"]
        if words[:1] == ("evaluate",) and len(words) > 1 and "--help" not in words and not report
        else words
    )
    with redirect_stdout(output := io.StringIO()), redirect_stderr(output), setting_environment(**SAFE_PATH):
        result = main([str(word) for word in words])
    assert result == status, output.getvalue()
    return output.getvalue()


def quick(*words, report=False):
    """The words, with the keys of a tiny run where they do not set their own."""
    typed = {str(word).partition("=")[0] for word in words}
    defaults = [f"{key}={value}" for key, value in QUICK.items() if key not in typed]
    return [*defaults, *map(str, words), *([] if report else ["~report"])]


def train(*words, command="train", report=False):
    run = Path(f"run{next(_runs)}").resolve()
    cli(command, *quick(*words, report=report), f"run_dir={run}")
    return run


def read(*words):
    """What `train` makes of the data, with no training: each image's split and label, and what it prints."""
    with redirect_stdout(output := io.StringIO()), redirect_stderr(output), command_log():
        (cfg,) = configs_for("train", quick(*words))
        refuse_early([cfg])
        data = build(cfg, None)[0].prepared
    ids, splits, task = [each.id for each in data.samples], data.inventory.splits, next(iter(data.tasks.values()))
    used = [at for at, split in enumerate(splits) if split]
    return SimpleNamespace(
        splits={ids[at]: splits[at] for at in used},
        counts=[splits.count(split) for split in ("train", "val", "test")],
        truth=dict(zip((ids[at] for at in used), map(str, task.decode(data.targets[used])), strict=True)),
        task=task.spec.task,
        classes=list(task.classes),
        log=output.getvalue(),
    )


def log_of(run):
    return Path(run, "log.txt").read_text(encoding="utf-8")


def refused(*words, command="train"):
    """The message of a command that must end with status 2 and leave nothing."""
    output = cli(command, *quick(*words), "run_dir=refused", status=2)
    assert "Traceback" not in output
    assert not Path("refused").exists()
    return output[output.index("Error:") :]


def start(*words, **options):
    command = [sys.executable, "-m", "imgcls", *map(str, words)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", **options)


def finish(process, status=0):
    output = process.communicate(timeout=300)[0]
    assert process.returncode == status, output
    return output


def wait_for(condition, process):
    deadline = time.monotonic() + 200
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline
        time.sleep(0.01)


def assert_same_run(one, other):
    for name in ("best", "last"):
        torch.testing.assert_close(weights(one, name), weights(other, name), rtol=0, atol=0)
    histories = [[row | {"epoch_seconds": 0} for row in rows(run / "history.csv")] for run in (one, other)]
    assert histories[0] == histories[1]
    assert metrics(one) == metrics(other)


def pretrained_or_skip(name):
    import timm

    try:
        return timm.create_model(name, pretrained=True)
    except Exception as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")
