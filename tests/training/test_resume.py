import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import psutil
import pytest
import timm
import torch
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
    weights,
    write,
)

from imgcls.models.module import ClassifierModule
from imgcls.runs import folder as runs
from imgcls.system.processes import Stopped, stop_signal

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


def signal_at(monkeypatch, epoch, batch, *words, hook="training_step"):
    """Run the command, whose handler gets SIGTERM in the middle of that step."""
    step = getattr(ClassifierModule, hook)

    def signalled(self, images, number):
        if (self.current_epoch + 1, number) == (epoch, batch):
            stop_signal.handle(signal.SIGTERM, None)
        return step(self, images, number)

    with monkeypatch.context() as patch:
        patch.setattr(ClassifierModule, hook, signalled)
        patch.setattr(stop_signal, "latest", 0)
        assert "resume=" in cli("train", *words, status=143)


@pytest.mark.parametrize(
    ("workers", "keys", "resumed_after"),
    [
        (0, "model=small_cnn model.dropout=0.3 callbacks=ema mixing.mixup=0.3 data.balance=true", [1, 2, 3]),
        (1, "augment=kaggle data.image_size=16 trainer.accumulate_grad_batches=2", [2, 2, 4]),
        (0, "scheduler=plateau scheduler.patience=0 optimizer.lr=0.1 trainer.limit_train_batches=4", [1, 2, 3]),
        (0, "scheduler=step scheduler.step_size=1 scheduler.gamma=0.5 optimizer=sgd data.val_fraction=0", [1, 2, 3]),
    ],
)
def test_a_run_that_is_stopped_within_epochs_equals_an_unbroken_one(data, monkeypatch, workers, keys, resumed_after):
    words = [*data, "trainer.max_epochs=3", "data.batch_size=6", *keys.split()]
    signal_at(monkeypatch, 1, 0, *quick(*words), "run_dir=run")
    signal_at(monkeypatch, 2, 1, "resume=run", f"data.num_workers={workers}")
    signal_at(monkeypatch, 2, 2, "resume=run")
    cli("train", "resume=run")
    assert list(map(int, re.findall(r"Resuming after epoch \d and (\d) batches", log_of("run")))) == resumed_after
    assert_same_run(Path("run"), train(*words))


def test_distillation_resumes_within_an_epoch_and_only_with_the_same_teacher_and_images(data, trained, monkeypatch):
    class_folders("more", seed=7)
    keys = [*data, "module=distil", f"module.teacher={trained}", "module.unlabelled=more", "trainer.max_epochs=2"]
    signal_at(monkeypatch, 2, 2, *quick(*keys), "run_dir=stopped")
    assert "has changed" in cli(
        "train", "resume=stopped", f"module.teacher={train(*data, 'model=small_cnn', 'data.image_size=16')}", status=2
    )
    save(picture(5), "more/new.png")
    assert "has changed" in cli("train", "resume=stopped", status=2)
    Path("more/new.png").unlink()
    cli("train", "resume=stopped")
    assert_same_run(Path("stopped"), train(*keys))


def test_a_fitted_head_on_cached_frozen_layers_resumes_within_an_epoch(data, monkeypatch):
    torch.save(timm.create_model("test_vit").state_dict(), "vit.pth")
    vit = ["model=dinov2_small", "model.name=test_vit", "model.pretrained=vit.pth", "data.image_size=32"]
    words = [*data, *vit, "+model.drop_rate=0.2", "augment=mirror", "trainer.max_epochs=2"]
    signal_at(monkeypatch, 1, 1, *quick(*words), "run_dir=run")
    monkeypatch.setenv("IMGCLS_CACHE", "another_cache")  # so the frozen layers run again
    cli("train", "resume=run")
    log = log_of("run")
    assert (log.count("Fitted the head"), log.count("run once"), log.count("and 2 batches")) == (1, 2, 1)
    assert_same_run(Path("run"), train(*words))


@pytest.mark.parametrize(("hook", "batch"), [("training_step", 4), ("validation_step", 0)])
def test_a_signal_at_the_end_of_an_epoch_waits_for_its_checkpoint(data, monkeypatch, hook, batch):
    words = [*data, "trainer.max_epochs=2", "data.batch_size=7"]
    signal_at(monkeypatch, 1, batch, *quick(*words), "run_dir=run", hook=hook)
    cli("train", "resume=run")
    assert "Resuming after epoch 1\n" in log_of("run")
    assert_same_run(Path("run"), train(*words))


def test_a_crash_costs_only_the_steps_since_the_last_checkpoint(data, monkeypatch):
    words = [*data, "trainer.max_epochs=2", "model=small_cnn", "model.dropout=0.3"]
    stop_in_epoch(monkeypatch, 2, *words, "checkpoint_minutes=0")
    cli("train", "resume=stopped", "checkpoint_minutes=5")
    assert "after epoch 1 and 1 batches" in log_of("stopped")
    assert_same_run(Path("stopped"), train(*words))


def test_another_batch_size_starts_the_stopped_epoch_again(data, monkeypatch):
    words = [*data, "trainer.max_epochs=3", "optimizer.lr=0", "augment=none"]
    signal_at(monkeypatch, 2, 1, *quick(*words), "run_dir=run")
    signal_at(monkeypatch, 3, 1, "resume=run", "data.batch_size=4")
    cli("train", "resume=run")
    assert log_of("run").count("the epoch starts again") == 1
    accuracies = [row["train_accuracy"] for row in rows("run/history.csv")]
    assert accuracies == accuracies[:1] * 3  # the weights never change, so each epoch saw each image once


def test_a_checkpoint_within_an_epoch_never_holds_nan(data):
    keys = ["model=mlp", "optimizer=sgd", "optimizer.lr=1e30", "scheduler=none", "checkpoint_minutes=0"]
    cli("train", *quick(*data, *keys, "data.batch_size=4"), "run_dir=run", status=2)
    assert all(tensor.isfinite().all() for tensor in weights("run").values())


def test_a_second_ctrl_c_stops_at_once_but_an_echo_does_not():
    handler = type(stop_signal)()
    handler.defer()
    handler.handle(signal.SIGINT, None)
    handler.handle(signal.SIGINT, None)
    handler.latest -= 2
    handler.handle(signal.SIGTERM, None)
    handler.latest -= 2
    with pytest.raises(Stopped):
        handler.handle(signal.SIGINT, None)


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
    assert "was resumed with trainer.max_epochs=4" in (run / "README.md").read_text("utf-8")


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
@pytest.mark.parametrize(("number", "trainer"), [(signal.SIGINT, "cpu"), (signal.SIGTERM, "ddp_cpu")])
def test_a_signal_to_the_whole_group_leaves_a_resumable_run(data, number, trainer):
    keys = [f"trainer={trainer}", "trainer.max_epochs=100000", "data.num_workers=1", "data.batch_size=2"]
    process = start("train", *quick(*data, *keys), "run_dir=run", start_new_session=True)
    wait_for(Path("run/checkpoints/last.ckpt").exists, process)
    family = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, number)
    output = finish(process, 128 + number)
    assert f"imgcls train resume={Path('run').resolve()}" in output
    assert ("Stopping after the next checkpoint" in output, "Traceback" in output) == (True, False)
    assert family
    assert all(member.status() == psutil.STATUS_ZOMBIE for member in psutil.wait_procs(family, timeout=1)[1])
    epochs = len(rows("run/history.csv")) + 1
    if trainer == "cpu":  # kill_test.py resumes under DDP
        cli("train", "resume=run", f"trainer.max_epochs={epochs}", "data.num_workers=0")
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
    assert sorted(os.listdir(run / "checkpoints")) == ["best.ckpt", "known_images.npz", "last.ckpt"]


@posix
def test_sigkill_at_random_moments():
    command = [sys.executable, ROOT / "scripts/kill_test.py", "--kills=3", "--kills-a-run=3", "--trainers=cpu"]
    output = subprocess.check_output(command, text=True)
    assert re.search(r"[1-9] resumes within an epoch; all \d runs equal the unbroken one", output)


def test_spawned_workers_train_alike(data):
    """As on Windows and macOS."""
    words = [*data, "augment=kaggle", "data.image_size=16"]
    program = "import multiprocessing as m, sys, imgcls; m.set_start_method('spawn'); imgcls.train(*sys.argv[1:])"
    subprocess.run([sys.executable, "-c", program, *quick(*words), "data.num_workers=1", "run_dir=run"], check=True)
    assert_same_run(Path("run"), train(*words))
