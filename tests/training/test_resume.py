import os
import shutil
import signal
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pytest
from helpers import (
    ROOT,
    assert_same_run,
    class_folders,
    cli,
    finish,
    log_of,
    picture,
    quick,
    rows,
    save,
    start,
    train,
    wait_for,
    write,
)

from imgcls.models.module import ClassifierModule
from imgcls.runs import folder as runs
from imgcls.system.processes import Stopped

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


def stop_in_epoch(monkeypatch, epoch, *words):
    step = ClassifierModule.training_step

    def stopping(self, batch, number):
        if (self.current_epoch + 1, number) == (epoch, 1):
            raise Stopped(signal.SIGINT)
        return step(self, batch, number)

    with monkeypatch.context() as patch:
        patch.setattr(ClassifierModule, "training_step", stopping)
        assert "resume=" in cli("train", *quick(*words), "run_dir=stopped", status=130)


@pytest.mark.parametrize(
    ("epoch", "workers", "keys"),
    [
        (3, 0, "model=small_cnn model.dropout=0.3 callbacks=ema mixing.mixup=0.3 data.balance=true"),
        (3, 2, "augment=kaggle data.image_size=16 trainer.accumulate_grad_batches=2"),
        (3, 0, "scheduler=plateau scheduler.patience=0 optimizer.lr=0.1"),
        (3, 0, "scheduler=step scheduler.step_size=1 scheduler.gamma=0.5 optimizer=sgd"),
        (3, 0, "callbacks=early_stopping callbacks.early_stopping.patience=2 optimizer.lr=0"),
        (1, 0, "model=mlp"),
    ],
)
def test_a_resumed_and_moved_run_equals_an_unbroken_one(data, monkeypatch, epoch, workers, keys):
    words = [*data, "trainer.max_epochs=5", *keys.split()]
    stop_in_epoch(monkeypatch, epoch, *words)
    moved = Path("stopped").rename("moved")
    cli("train", "resume=moved", f"data.num_workers={workers}")
    assert_same_run(moved, train(*words))


def test_more_epochs_stretch_the_schedule(data):
    run = train(*data, "trainer.max_epochs=2")
    cli("train", f"resume={run}", "trainer.max_epochs=4")
    rates = [float(row["lr"]) for row in rows(run / "history.csv")]
    assert rates[2] > rates[1] > rates[3] > 0
    assert "stretches from 2 epochs to 4" in log_of(run)


@pytest.mark.parametrize("batch_size", [2, 32])
def test_the_schedule_keeps_its_place_with_another_batch_size(data, monkeypatch, batch_size):
    words = [*data, "trainer.max_epochs=5"]
    stop_in_epoch(monkeypatch, 3, *words)
    cli("train", "resume=stopped", f"data.batch_size={batch_size}")
    runs = Path("stopped"), train(*words, f"data.batch_size={batch_size}")
    resumed, unbroken = ([row["lr"] for row in rows(run / "history.csv")[2:]] for run in runs)
    assert resumed == unbroken


def test_a_finished_run_resumes_to_the_same_result(trained):
    cli("train", f"resume={shutil.copytree(trained, 'copy')}")
    assert_same_run(Path("copy"), trained)


def test_what_cannot_be_resumed(monkeypatch):
    class_folders("photos")
    run = train("data=folder", "data.root=photos")
    assert "no run to resume" in cli("train", "resume=nowhere", status=2)
    assert "init_from" in cli("train", f"resume={run}", "optimizer.lr=1", status=2)
    monkeypatch.setattr(runs, "_LOCK_SECONDS", 0.1)
    with runs.RunFolder(run).held():
        assert "live process" in cli("train", f"resume={run}", status=2)
    Path("photos").rename("elsewhere")
    cli("train", f"resume={run}", "data.root=elsewhere", "trainer.max_epochs=2")
    save(picture(1234), "elsewhere/cat/0.png")
    assert "have changed" in cli("train", f"resume={run}", "trainer.max_epochs=3", status=2)


def test_a_moved_project_resumes_with_the_command_that_started_it():
    class_folders("old/photos")
    class_folders("old/more", seed=1)
    write("old/bad.txt", "cat/0.png")
    words = ["data=folder", "data.root=photos", "data.extra=[more]", "data.exclude=bad.txt", "run_dir=run"]
    with chdir("old"):
        cli("train", *quick(*words))
    with chdir(Path("old").rename("new")):
        cli("train", *quick(*words, "trainer.max_epochs=2"), "resume=run")
    assert len(rows("new/run/history.csv")) == 2


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_a_resumable_run(data, number):
    process = start("train", *quick(*data, "trainer.max_epochs=100000"), "run_dir=run")
    wait_for(Path("run/checkpoints/last.ckpt").exists, process)
    process.send_signal(number)
    assert f"imgcls train resume={Path('run').resolve()}" in finish(process, 128 + number)
    epochs = len(rows("run/history.csv")) + 1
    cli("train", "resume=run", f"trainer.max_epochs={epochs}")
    assert len(rows("run/history.csv")) == epochs


@posix
def test_a_full_disk_leaves_the_earlier_checkpoint_whole(data):
    import resource

    run = train(*data, "model=small_cnn")
    before = (run / "checkpoints/last.ckpt").read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))  # the system fails the write half-way
    try:
        output = cli("train", f"resume={run}", "trainer.max_epochs=2", status=2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "No room to write" in output
    assert (run / "checkpoints/last.ckpt").read_bytes() == before
    assert sorted(os.listdir(run / "checkpoints")) == ["best.ckpt", "last.ckpt"]


@posix
def test_sigkill_at_random_moments():
    command = [sys.executable, ROOT / "scripts/kill_test.py", "--kills=3", "--kills-a-run=3", "--trainers=cpu"]
    assert "runs equal the unbroken one" in subprocess.check_output(command, text=True)


def test_spawned_workers_train_alike(data):
    """As on Windows and macOS."""
    words = [*data, "augment=kaggle", "data.image_size=16"]
    program = "import multiprocessing as m, sys, imgcls; m.set_start_method('spawn'); imgcls.train(*sys.argv[1:])"
    subprocess.run([sys.executable, "-c", program, *quick(*words), "data.num_workers=1", "run_dir=run"], check=True)
    assert_same_run(Path("run"), train(*words))
