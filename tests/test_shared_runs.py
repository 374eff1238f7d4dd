"""Run folders are passed around. Ours give no secret away, and a stranger's can neither run code nor read a variable."""

import shutil
import sys
from pathlib import Path

import pytest
from helpers import class_folders, cli, quick, train, write
from omegaconf import OmegaConf

pytestmark = pytest.mark.usefixtures("blank_plots")

SECRET = "hunter2-swordfish"
OWN = """
import pytorch_lightning as pl
import torch
from imgcls import ClassifierModule

class Notifying(ClassifierModule):
    def __init__(self, token="", **arguments):
        super().__init__(**arguments)
        print("the token has", len(token), "letters")

class Quiet(pl.Callback):
    pass

def make_loss():
    return torch.nn.CrossEntropyLoss()
"""


@pytest.fixture(autouse=True)
def own_code(own_folder, monkeypatch):
    monkeypatch.syspath_prepend(write("own/own_parts.py", OWN).resolve().parent)
    monkeypatch.setenv("OUR_TOKEN", SECRET)


def edited(run, **keys):
    copy = Path(shutil.copytree(run, "received"))
    cfg = OmegaConf.load(copy / "config.yaml")
    for key, value in keys.items():
        OmegaConf.update(cfg, key, value, merge=False)
    OmegaConf.save(cfg, copy / "config.yaml")
    return copy


def files_with_the_secret(folder):
    return [file for file in Path(folder).rglob("*") if file.is_file() and SECRET.encode() in file.read_bytes()]


@pytest.mark.parametrize("command", ["train", "crossval"])
def test_a_value_from_the_environment_is_used_and_never_written(data, command, jobs_in_process):
    keys = [
        "module._target_=own_parts.Notifying",
        "+token=${oc.env:OUR_TOKEN}",
        "+module.token=${token}",
        "data.folds=2",
    ]
    run = train(*data, *keys, "logger=tensorboard", command=command, report=True)
    assert files_with_the_secret(run) == []
    assert f"the token has {len(SECRET)} letters" in cli("train", f"resume={run}")
    cli("report", f"run={run}")
    assert files_with_the_secret(run) == []


@pytest.mark.parametrize("reference", ["${note}", "${..note}/."])
def test_a_path_from_the_environment_stays_a_reference_through_another_key(reference):
    class_folders(Path(SECRET, "photos"))
    keys = ["data=folder", "note='${oc.env:OUR_TOKEN}/photos'", f"data.root='{reference}'"]
    run = train(*keys, report=True)
    cli("evaluate", f"checkpoint={run}", "run_dir=scored")
    cli("check", *keys, "run_dir=checked")
    assert [files_with_the_secret(folder) for folder in (run, "scored", "checked")] == [[], [], []]
    assert "root: ${oc.env:OUR_TOKEN}/photos" in Path("scored/config.yaml").read_text("utf-8")


def test_a_received_config_cannot_read_the_readers_variables(trained):
    run = edited(
        trained, **{"note": "${oc.env:OUR_TOKEN}", "data.exclude": "${oc.env:OUR_TOKEN}", "+x": ["${oc.env:OUR_TOKEN}"]}
    )
    output = cli("report", f"run={run}") + cli("compare", f"runs=[{run},{trained}]", "run_dir=compared")
    output += cli("evaluate", f"checkpoint={run}", status=2) + cli("train", f"resume={run}", status=2)
    assert SECRET not in output
    assert files_with_the_secret(run) + files_with_the_secret("compared") == []


MAKES_A_FOLDER = {"_target_": "os.mkdir", "_args_": ["ran"]}


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(
            (key, MAKES_A_FOLDER)
            for key in ("callbacks.extra", "loss", "logger", "report", "mixing", "trainer.profiler")
        ),
        ("optimizer.betas", [MAKES_A_FOLDER]),
        ("callbacks.extra", {"_target_": "imgcls.system.files.os.mkdir", "_args_": ["ran"]}),
        ("callbacks.extra", {"_target_": "hydra.utils.call", "config": MAKES_A_FOLDER, "_recursive_": False}),
        ("callbacks.extra", {"_target_": "torch.nn.Identity"}),
        ("callbacks.extra", {"_target_": "received.planted.Planted"}),
        ("logger", {"_target_": "pytorch_lightning.loggers.MLFlowLogger", "tracking_uri": "http://127.0.0.1:9"}),
    ],
)
def test_a_received_config_builds_only_what_fits_its_place(trained, monkeypatch, key, value):
    run = edited(trained, **{key: value})
    write(run / "planted.py", "import os, pytorch_lightning as pl\nos.mkdir('ran')\nclass Planted(pl.Callback): pass\n")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "received", raising=False)
    assert "Nothing was run" in cli("train", f"resume={run}", status=2)
    assert not Path("ran").exists()
    assert (run / "metrics.json").exists()


def test_a_received_search_composes_nothing_foreign(data, jobs_in_process):
    run = train(*data, "trials=1", command="tune")
    arguments = OmegaConf.to_container(OmegaConf.load(run / "config.yaml").record.arguments)
    for word, status in {
        "+hydra.callbacks.x={_target_:os.mkdir,_args_:[ran]}": 2,
        "+callbacks.x={_target_:os.mkdir,_args_:[ran]}": 1,
    }.items():
        cli("tune", f"resume={edited(run, **{'record.arguments': [*arguments, word]})}", "trials=2", status=status)
        assert not Path("ran").exists()
        shutil.rmtree("received")


def test_the_users_own_parts_resume(data):
    parts = ["module._target_=own_parts.Notifying", "+callbacks.quiet._target_=own_parts.Quiet", "augment=kaggle"]
    run = edited(train(*data, *parts, "callbacks=[ema,early_stopping]"), note="from a friend")
    cli("train", f"resume={run}", "trainer.max_epochs=2")

    cli("train", *quick(*data), "loss._target_=own_parts.make_loss", "run_dir=factory")
    cli("train", "resume=factory")
    shutil.rmtree("received")
    run = edited("factory", note="from a friend")
    assert "trust=true" in cli("train", f"resume={run}", status=2)
    cli("train", f"resume={run}", "trust=true")
    cli("train", f"resume={run}")
