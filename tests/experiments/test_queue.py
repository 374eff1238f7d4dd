"""Cross-validation, grids and tuning. A job is a real process, unless the test takes `jobs_in_process`."""

import json
import os
import pickle
import shlex
import signal
import threading
import time
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import psutil
import pytest
import torch
import yaml
from helpers import (
    class_folders,
    cli,
    column,
    finish,
    log_of,
    metrics,
    picture,
    quick,
    refused,
    rows,
    save,
    start,
    train,
    wait_for,
    write,
)

from imgcls.commands.queueing.job_queue import build_slots
from imgcls.config.compose import compose_jobs
from imgcls.errors import UserError
from imgcls.experiments.crossval import pool_folds
from imgcls.experiments.launchers import _OnNode, local_slots
from imgcls.experiments.queue import Queue
from imgcls.experiments.search import Search, read_space
from imgcls.models.accelerators import usable_gpu_memory
from imgcls.runs.folder import RunFolder
from imgcls.system.hardware import usable_cores, usable_memory

FOLDER = ["data=folder", "data.root=photos"]


def test_crossval_survives_a_kill_and_finds_the_wrong_label(jobs_in_process):
    class_folders("photos", each=20)
    save(picture(5, colour=1), "photos/cat/wrong.png")
    keys = [*FOLDER, "data.folds=2", "trainer.max_epochs=25", "optimizer.lr=0.01"]
    process = start("crossval", *quick(*keys, report=True), "run_dir=cv")
    wait_for(Path("cv/fold_1/checkpoints/last.ckpt").exists, process)
    jobs = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.communicate()
    assert all(job.status() == psutil.STATUS_ZOMBIE for job in psutil.wait_procs(jobs, timeout=5)[1])
    finished = Path("cv/fold_0/checkpoints/last.ckpt").stat().st_mtime_ns
    cli("crossval", "resume=cv")
    assert Path("cv/fold_0/checkpoints/last.ckpt").stat().st_mtime_ns == finished
    assert "Resuming after epoch" in log_of("cv/fold_1")

    oof = rows("cv/predictions/oof.csv")
    assert len({row["image_id"] for row in oof}) == len(oof) == metrics("cv")["oof"]["count"] == 41
    assert metrics("cv")["oof"]["accuracy"] == pytest.approx(40 / 41)
    assert len(metrics("cv")["folds"]["accuracy"]["values"]) == 2
    assert [list(row.values())[:3] for row in rows("cv/label_issues.csv")] == [["cat/wrong.png", "cat", "dog"]]
    assert "Suspect labels" in Path("cv/report.html").read_text(encoding="utf-8")
    assert rows("cv/fold_1/predictions/val.csv") == rows(train(*keys, "data.fold=1") / "predictions/val.csv")
    assert "cat/wrong.png" not in column(train(*FOLDER, "data.exclude=cv/exclude.txt") / "split.csv", "split")
    cli("predict", "checkpoint=cv", "input=photos/dog")
    assert set(column("predictions.csv", "label").values()) == {"dog"}
    write("cv/exclude.txt", "edited")
    cli("crossval", "resume=cv")
    assert Path("cv/exclude.txt").read_text() == "edited"
    save(picture(6), "photos/cat/new.png")
    assert "have changed" in cli("crossval", "resume=cv", status=2)


def test_a_grid_finishes_around_a_failing_setting(data):
    keys = quick(*data, "loss=l1,cross_entropy", "trainer.max_epochs=2", "logger=tensorboard")
    output = cli("train", "-m", *keys, "run_dir=grid", status=1)
    assert output.index("does not fit a multiclass task") < output.index("Starting 01_")
    table = rows("grid/results.csv")
    assert [(row["run"], row["epoch"], row["loss"]) for row in table] == [
        ("01_loss-cross_entropy", n, "cross_entropy") for n in "12"
    ]
    assert (
        {"val_accuracy", "run_seconds"}
        <= table[0].keys()
        == json.loads(Path("grid/results.json").read_bytes())[0].keys()
    )
    assert "already finished" in cli("train", "resume=grid", status=1)


def test_a_two_by_two_grid(data, jobs_in_process):
    output = cli("train", "-m", *quick(*data, "optimizer.lr=1e-6,1e-2", "seed=1,2"), "run_dir=grid")
    settings = [(float(row["optimizer.lr"]), row["seed"]) for row in rows("grid/results.csv")]
    assert settings == [(lr, seed) for lr in (1e-6, 1e-2) for seed in "12"]
    ranked = [float(line.split()[-1]) for line in output.splitlines()[-5:-1]]
    assert ranked == sorted(ranked, reverse=True)
    assert all(text in output for text in ("winner's score flatters it", "at_last_epoch"))
    assert "mean ± sd of 2 seeds" in cli("compare", "runs=grid")


def test_a_grids_job_under_ddp_inside_a_slurm_allocation(data, monkeypatch):
    for name, value in {"NTASKS": "1", "JOB_NAME": "grid", "PROCID": "0", "LOCALID": "0", "NODEID": "0"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    cli("train", "-m", *quick(*data, "trainer=ddp_cpu"), "run_dir=grid")
    (row,) = rows("grid/results.csv")
    assert "2 × cpu" in log_of(Path("grid", row["run"]))


def test_a_mistake_in_every_setting_is_refused_at_once(data):
    assert "does not exist" in refused("-m", "data=folder", "data.root=nowhere", "seed=1,2")
    assert "data.folds" in refused(*data, "data.folds=90", command="crossval")
    assert "optimizer.lr" in refused(*data, "+space.optimizer.rl=[1,2]", command="tune")


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_ctrl_c_stops_all_children(data):
    process = start(
        "train", "-m", *quick(*data, "seed=1,2", "trainer.max_epochs=100000"), "queue.jobs=2", "run_dir=grid"
    )
    wait_for(lambda: len(list(Path("grid").glob("*/checkpoints/last.ckpt"))) == 2, process)
    jobs = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    assert "imgcls train resume=" in finish(process, 130)
    assert all("after the next checkpoint" in file.read_text() for file in Path("grid").glob("*/output.txt"))
    assert jobs
    assert all(job.status() == psutil.STATUS_ZOMBIE for job in psutil.wait_procs(jobs, timeout=1)[1])


def test_submitit_through_its_local_executor(data):
    cli("train", "-m", *quick(*data), "queue.cluster=local", "queue.submitit.gpus_per_node=0", "run_dir=grid")
    assert metrics("grid/00")["val"]["count"] == 9
    assert list(Path("grid/00/submitit").glob("*_result.pkl"))


@pytest.mark.parametrize(
    ("keys", "visible", "expected"),
    [
        ([], None, ["0", "1", "2"]),
        ([], "4,5,7", ["4", "5", "7"]),
        (["queue.gpus=[2,0]", "queue.jobs=3"], "4,5,7", ["7", "4", "7"]),
        (["trainer=ddp"], None, [None]),
        (["trainer=cpu", "queue.jobs=2"], None, [None, None]),
    ],
)
def test_jobs_are_dealt_to_gpus(monkeypatch, keys, visible, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible or "")
    slots = build_slots(compose_jobs("crossval", keys)[0], 5)
    assert [slot.environment.get("CUDA_VISIBLE_DEVICES") for slot in slots] == expected


def test_jobs_side_by_side_share_the_cores_and_the_memory(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(24), raising=False)
    monkeypatch.setattr(Path, "read_text", lambda _: "max")  # no container's limit
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=60, available=50))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (15, 16))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    shares = []
    for slot in local_slots([0, 1], 3, 24):
        with patch.dict(os.environ, slot.environment):
            shares.append((usable_cores(), usable_memory(), usable_gpu_memory(torch.device("cuda"))))
    assert shares == [(8, 20, 8), (8, 20, 15), (8, 20, 8)]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_a_submitted_job_saves_before_it_is_requeued(data):
    """submitit calls `checkpoint` from its handler of SIGUSR2, pickles the result, and exits."""
    job = RunFolder(train(*data))
    job.config.write_text(job.config.read_text().replace("max_epochs: 1\n", "max_epochs: 100000\n"))
    on_node, requeued = _OnNode(job.path), []

    def warn_when_it_trains():
        while len(job.read_history()) < 2 and not (on_node.running and on_node.running.status() is not None):
            time.sleep(0.05)
        for process in (on_node.running.process, psutil.Process()):
            process.send_signal(signal.SIGUSR2)

    handler = signal.signal(signal.SIGUSR2, lambda *_: requeued.append(pickle.dumps(on_node.checkpoint())))
    threading.Thread(target=warn_when_it_trains, daemon=True).start()
    on_node()
    signal.signal(signal.SIGUSR2, handler)
    assert "after the next checkpoint" in (job.path / "output.txt").read_text()
    assert pickle.loads(requeued[0]).function == _OnNode(job.path)


class ScriptedSlot:
    """Its jobs write an epoch at each look, with a score that is their rate."""

    def start(self, job):
        assert getattr(self, "epochs", 6) == 6, "two jobs in one slot"
        self.job, self.epochs, self.score = job, 0, job.config.read_text()
        return self

    def status(self):
        self.epochs += 1
        self.job.history.write_text(
            "epoch,val_accuracy\n" + "".join(f"{n + 1},{self.score}\n" for n in range(self.epochs))
        )
        if self.epochs == 6:
            self.job.metrics.write_text(json.dumps({"metric": "accuracy", "best_epoch": 6}))
        return 0 if self.epochs == 6 else None

    def stop(self):
        self.epochs = 6


def test_poor_trials_are_pruned(tmp_path, monkeypatch):
    monkeypatch.setattr("imgcls.experiments.queue._POLL_SECONDS", 0)
    search = Search(RunFolder(tmp_path), read_space({"rate": {"low": 0.0, "high": 1.0}}), "accuracy", 6, True, 0)

    def prepare(job, settings):
        job.path.mkdir()
        job.config.write_text(str(settings["rate"]))

    queue = Queue([ScriptedSlot(), ScriptedSlot()], 12, 6, search.should_prune, search.record)
    queue.run(search.jobs(12, prepare))
    states = [trial.state.name for trial in search.study.trials]
    assert (len(states), set(states), queue.failed) == (12, {"COMPLETE", "PRUNED"}, [])
    assert search.best()["rate"] == max(settings["rate"] for settings in search.settings().values())


def test_tune_resumes_and_writes_an_experiment_that_train_takes(data, jobs_in_process):
    cli("tune", *quick(*data, "optimizer.weight_decay=0.123"), "trials=1", "run_dir=tuned")
    output = cli("tune", "resume=tuned", "trials=2")
    assert "winner's score flatters it" in output
    table = rows("tuned/results.csv")
    assert [row["run"] for row in table] == ["trial_00", "trial_01"]
    assert "optimizer.weight_decay" not in table[0]
    assert (table[0]["lr_factor"], table[0]["augment"]) == ("1.0", "light")
    assert "test" not in metrics("tuned/trial_01")

    cli(*shlex.split(output.partition("To train the best: imgcls ")[2].splitlines()[0]), "run_dir=best")
    best = max(table, key=lambda row: float(row["val_accuracy"]))
    assert rows("best/history.csv")[0]["val_loss"] == rows(f"tuned/{best['run']}/history.csv")[0]["val_loss"]
    assert yaml.safe_load(Path("best/config.yaml").read_bytes())["optimizer"]["weight_decay"] == 0.123


def test_compare_gives_a_setting_one_verdict_over_its_seeds(data):
    runs = [
        train(*data, "trainer.max_epochs=2", f"optimizer.lr={rate}", f"seed={seed}")
        for rate in (0.01, 0)
        for seed in (1, 2)
    ]
    verdicts = [line for line in cli("compare", f"runs=[{','.join(map(str, runs))}]").splitlines() if ", test:" in line]
    assert len(verdicts) == 1
    assert "optimizer.lr=0 against optimizer.lr=0.01" in verdicts[0]
    assert "2 seeds" in verdicts[0]


def test_compare(trained, data):
    poor = train(*data, "optimizer.lr=0")
    output = cli("compare", f"runs=[{trained},{poor},{trained}]", "run_dir=compared")
    assert "It is worse, by more than noise" in output
    assert "This is within noise" in output
    assert [row["model"] for row in rows("compared/comparison.csv")] == ["small_cnn", "net_lin", "small_cnn"]
    assert Path("compared/plots/curves.png").exists()
    class_folders("photos")
    assert "different images" in cli("compare", f"runs=[{trained},{train(*FOLDER)}]")


def test_compare_shows_an_added_key_and_counts_split_seeds(data):
    runs = [train(*data, *keys.split()) for keys in ("", "data.split_seed=5", "+optimizer.eps=0.1")]
    assert "mean ± sd of 2 seeds" in cli("compare", f"runs=[{','.join(map(str, runs))}]", "run_dir=compared")
    assert [row["optimizer.eps"] for row in rows("compared/comparison.csv")] == ["", "", "0.1"]


def test_folds_of_different_data_are_not_pooled():
    class_folders("photos")
    for fold in range(2):
        cli("train", *quick(*FOLDER, "data.folds=2", f"data.fold={fold}"), f"run_dir=cv/fold_{fold}")
        class_folders("photos", each=12)
    with pytest.raises(UserError, match="changed"):
        pool_folds(RunFolder(Path("cv")), [])


def test_a_stopped_trial_is_taken_up_again(tmp_path):
    def first_job():
        search = Search(RunFolder(tmp_path), read_space({"rate": {"low": 0.0, "high": 1.0}}), "accuracy", 6, True, 0)
        return next(iter(search.jobs(3, prepare))).path, search.settings()

    def prepare(job, settings):
        write(job.config, str(settings))

    assert first_job() == first_job()


FAILING_LATE = """
import atexit, os
from imgcls import ClassifierModule

class FailsLate(ClassifierModule):
    def __init__(self, how, **arguments):
        super().__init__(**arguments)
        self.how = how

    def validation_step(self, batch, batch_idx):
        if self.how == "exit":
            atexit.register(os._exit, 3)  # once every file is written
        shifted = batch._replace(images=batch.images.roll(1, dims=1))
        super().validation_step(shifted if self.how == "pixels" else batch, batch_idx)
"""


def test_a_job_has_the_status_of_its_process(data, monkeypatch):
    folder = write("own/failing_late.py", FAILING_LATE).resolve().parent
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    words = ["module._target_=failing_late.FailsLate", "+module.how=not,pixels,exit", "optimizer.lr=0.03"]
    output = cli("train", "-m", *quick(*data, *words), "run_dir=grid", status=1)
    assert "2 of 3 jobs failed: 01_how-pixels, 02_how-exit" in output
    assert [file.parent.name for file in Path("grid").glob("*/metrics.json")] == ["00_how-not"]
    assert "two runs or more" in cli("compare", "runs=grid", status=2)
