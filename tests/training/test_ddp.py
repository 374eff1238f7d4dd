"""Real processes, on the CPU."""

import os
import signal
import socket
import subprocess
import sys
import zipapp
from pathlib import Path

import psutil
import pytest
import torch
from helpers import (
    ROOT,
    class_folders,
    cli,
    finish,
    log_of,
    metrics,
    quick,
    refused,
    rows,
    start,
    train,
    wait_for,
    weights,
    write,
)

from imgcls.data.batching.batches import TrainingPlans
from imgcls.training.devices import choose_gpus

PLAIN = ["model=net_full", "augment=none", "optimizer=sgd", "trainer.max_epochs=2"]


def slurm_job(tasks, nodes=1):
    """What srun tells its first task."""
    sizes = {"NTASKS": tasks, "STEP_NUM_TASKS": tasks, "NTASKS_PER_NODE": tasks // nodes, "NNODES": nodes}
    job = {"JOB_ID": 7, "JOB_NAME": "train", "PROCID": 0, "LOCALID": 0, "NODEID": 0}
    return {f"SLURM_{name}": str(value) for name, value in (sizes | job).items()}


def test_two_ranks_match_one_process_at_twice_the_batch(data):
    """From a zip app, which pip's .exe on Windows is, and in a SLURM job of one task. Neither may cost a rank."""
    write("program/launch.py", "from imgcls.commands.cli import console")
    zipapp.create_archive("program", "program.exe", main="launch:console")
    command = [sys.executable, "program.exe", "train", *quick(*data, *PLAIN, "trainer=ddp_cpu", "data.batch_size=16")]
    subprocess.run(command, env=os.environ | slurm_job(tasks=1), check=True, timeout=300)
    (two,) = Path("runs").iterdir()
    one = train(*data, *PLAIN, "data.batch_size=32")
    torch.testing.assert_close(weights(two), weights(one), rtol=0, atol=1e-6)
    assert "effective batch size 32" in log_of(two)
    assert log_of(two).count("Epoch 1/2") == 1
    assert (metrics(two)["val"]["count"], metrics(two)["test"]["count"]) == (9, 15)
    for ours, theirs in zip(rows(two / "history.csv"), rows(one / "history.csv"), strict=True):
        assert all(
            float(ours[key]) == pytest.approx(float(theirs[key]), abs=1e-5) for key in ("train_loss", "val_loss")
        )


def test_evaluate_does_not_depend_on_the_ranks(trained):
    words = ["evaluate", f"checkpoint={trained}", "data.batch_size=4"]  # 15 images
    cli(*words, "trainer=cpu", "run_dir=one")
    finish(start(*words, "trainer=ddp_cpu", "run_dir=two"))
    assert metrics("one") == metrics("two")
    assert rows("one/predictions/test.csv") == rows("two/predictions/test.csv")


def test_training_aids_and_one_validation_image_under_ddp():
    class_folders("photos/train", each=9)
    class_folders("photos/val", ("cat",), each=1, seed=1)
    aids = "callbacks=[ema,early_stopping] data.balance=true mixing.mixup=0.3 model.head_only=true"
    keys = "model=small_cnn trainer.accumulate_grad_batches=2 trainer.max_epochs=30 data.batch_size=3 trainer=ddp_cpu"
    finish(start("train", *quick("data=folder", "data.root=photos", *aids.split(), *keys.split()), "run_dir=run"))
    assert metrics("run")["val"]["count"] == 1
    assert len(rows("run/history.csv")) < 30


@pytest.mark.parametrize("fault", ["a rank dies", "a file goes bad"])
def test_all_ranks_stop_when_one_cannot_go_on(fault):
    class_folders("photos")
    keys = ["data=folder", "data.root=photos", "trainer=ddp_cpu", "trainer.max_epochs=100000", "data.cache=none"]
    process = start("train", *quick(*keys), "run_dir=run")
    wait_for(Path("run/checkpoints/last.ckpt").exists, process)
    ranks = psutil.Process(process.pid).children(recursive=True)
    if fault == "a rank dies":
        ranks[0].kill()
    else:
        Path("photos/cat/0.png").write_bytes(b"")
    output = process.communicate(timeout=120)[0]
    assert process.returncode in (1, 2), output
    assert ("rank 1" if fault == "a rank dies" else "0.png") in output
    assert all(rank.status() == psutil.STATUS_ZOMBIE for rank in psutil.wait_procs(ranks, timeout=1)[1])


@pytest.mark.skipif(os.name != "posix", reason="runs a shell script")
def test_two_nodes_on_loopback_under_torchrun(data):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        cluster = {"NODES": "2", "GPUS": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
    keys = [word for word in quick(*data, *PLAIN) if word != "trainer=cpu"]
    nodes = [
        subprocess.Popen(
            [ROOT / "scripts/torchrun.sh", *keys],
            env=os.environ | cluster | {"NODE_RANK": rank, "TRAINER": "ddp_cpu"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for rank in "01"
    ]
    for node in nodes:
        finish(node)
    (run,) = Path("runs").iterdir()
    torch.testing.assert_close(weights(run), weights(train(*data, *PLAIN, "data.batch_size=16")), rtol=0, atol=1e-6)


def test_ranks_share_the_images_and_draw_differently():
    first, second = (list(TrainingPlans(torch.arange(33).numpy(), 4, 0, rank=rank, world_size=2)) for rank in (0, 1))
    assert len(first) == len(second)
    assert sorted(at for plan in first + second for at in plan.indices) == list(range(33))
    assert len({plan.seed for plan in first + second}) == 2 * len(first)


def test_dp_gives_an_ordinary_checkpoint(data):
    run = train(*data, "trainer=dp")
    assert weights(run).keys() == weights(train(*data)).keys()


def test_gpus_are_chosen_by_index(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    assert [choose_gpus(devices) for devices in ("auto", 2, [2, 0])] == [[0, 1, 2], [0, 1], [2, 0]]
    for devices in (4, [3], [0, 0], 0):
        with pytest.raises(Exception, match="cannot be met"):
            choose_gpus(devices)


@pytest.mark.parametrize(("tasks", "nodes", "asked"), [(3, 1, 1), (1, 1, 2), (2, 2, 2), (2, 2, 1)])
def test_slurm_tasks_that_do_not_match_the_devices_are_refused(data, monkeypatch, tasks, nodes, asked):
    for name, value in slurm_job(tasks, nodes).items():
        monkeypatch.setenv(name, value)
    message = refused(*data, "trainer=ddp_cpu", f"trainer.num_nodes={asked}")
    assert f"srun --nodes={asked} --ntasks-per-node=2" in message


@pytest.mark.skipif(os.name != "posix", reason="runs a shell script")
def test_the_slurm_script_lets_the_run_save_before_it_requeues():
    """With stand-ins for SLURM's commands, which note how they were called."""
    programs = {
        "srun": "trap 'sleep 0.2; echo saved >> calls; exit 143' TERM; echo $$ > pid; echo \"$@\" >> calls\n"
        "while true; do sleep 0.05; done",
        "scancel": 'kill -TERM "$(cat pid)"',
        "scontrol": 'echo "$@" >> calls',
    }
    for name, script in programs.items():
        write(f"bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)
    job = slurm_job(tasks=1) | {"SLURM_CPUS_PER_TASK": "6", "SLURM_GPUS_ON_NODE": "4"}
    environment = os.environ | job | {"PATH": f"{Path('bin').resolve()}:{os.environ['PATH']}"}
    process = subprocess.Popen([ROOT / "scripts/slurm.sh", "seed=1"], env=environment)
    wait_for(Path("calls").exists, process)
    process.send_signal(signal.SIGUSR1)
    assert process.wait(60) == 0
    started, *then = Path("calls").read_text().splitlines()
    assert {"--cpus-per-task=6", "trainer.devices=4", "resume=runs/slurm_7", "seed=1"} <= set(started.split())
    assert then == ["saved", "requeue 7"]
