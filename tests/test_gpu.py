"""`make gpu-check`. Each test is skipped, with the reason, where there are too few GPUs."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import timm
import torch
from helpers import (
    assert_same_run,
    cli,
    column,
    finish,
    log_of,
    metrics,
    quick,
    rows,
    start,
    train,
    wait_for,
    weights,
    write,
)

from imgcls.models.classifier import TIMM_NET, Classifier, Network
from imgcls.models.sizing import step_memory
from imgcls.spec import DataSpec, Preprocess

pytestmark = pytest.mark.gpu
NET = ["model=small_cnn", "data.image_size=16", "trainer.max_epochs=5"]


def needs(count):
    present = torch.cuda.device_count()
    return pytest.mark.skipif(
        present < count, reason=f"needs {count} GPU(s), and {present} can be seen; run `make gpu-check`"
    )


@needs(1)
@pytest.mark.parametrize("precision", ["32-true", "16-mixed", "bf16-mixed"])
def test_precision(data, precision):
    run = train(*data, *NET, "trainer=gpu", f"trainer.precision={precision}", "augment=strong", "callbacks=ema")
    assert f"cuda, {precision}" in log_of(run)
    assert metrics(run)["test"]["accuracy"] > 0.9


@needs(1)
@pytest.mark.parametrize(
    "keys",
    [
        # The loss scaler skips the first steps, so this one needs more of them. At 0.05 it is unstable on a CPU too.
        "optimizer=sgd optimizer.lr=0.01 trainer.precision=16-mixed data.batch_size=4",
        "data.batch_size=auto optimizer.lr=find",
        "mixing.mixup=0.3 mixing.cutmix=1.0 trainer.gradient_clip_val=1 trainer.precision=16-mixed",
        "compile=true",
    ],
)
def test_training_aids(data, trained, keys):
    run = train(*data, *NET, "trainer=gpu", *keys.split())
    history = rows(run / "history.csv")
    assert float(history[-1]["train_loss"]) < float(history[0]["train_loss"])
    assert weights(run).keys() == weights(trained).keys()


def last_loss(run):
    return float(rows(Path(run, "history.csv"))[-1]["train_loss"])


@needs(1)
@pytest.mark.parametrize("keys", ["callbacks=ema", "mixing.mixup=0.3 mixing.cutmix=1.0", "trainer.precision=16-mixed"])
def test_a_cuda_graph_gives_the_loss_of_the_ordinary_path(data, keys):
    """With validation, and with an odd last batch: 33 images in batches of 6."""
    words = [*data, *NET, "trainer=gpu", "data.batch_size=6", *keys.split()]
    replayed, ordinary = train(*words), train(*words, "cuda_graph=false", "data.on_device=false")
    assert "the step is recorded" in log_of(replayed)
    assert "takes the ordinary path, as" not in log_of(replayed)
    assert last_loss(replayed) == pytest.approx(last_loss(ordinary), abs=0.01)
    for run, graph in ((replayed, "true"), (ordinary, "false")):
        cli("train", f"resume={run}", "trainer.max_epochs=7", f"cuda_graph={graph}")
    assert last_loss(replayed) == pytest.approx(last_loss(ordinary), abs=0.01)


OWN_STEP = """
from imgcls import ClassifierModule

class Changing(ClassifierModule):
    def compute_loss(self, batch):
        loss, logits = super().compute_loss(batch)
        return loss + 0.1 * self.current_epoch * logits.square().mean(), logits

    def optimizer_zero_grad(self, epoch, batch_idx, optimizer):
        optimizer.zero_grad(set_to_none=False)
"""


@needs(1)
@pytest.mark.parametrize("keys", ["data.num_workers=2", "trainer.accumulate_grad_batches=2"])
def test_a_step_that_changes_with_the_epoch_is_recorded_anew(data, keys, monkeypatch):
    """With SGD, which doubled gradients would lead elsewhere, and with a pinning thread."""
    monkeypatch.syspath_prepend(write("own/own_step.py", OWN_STEP).resolve().parent)
    own = ["module._target_=own_step.Changing", "optimizer=sgd", "optimizer.lr=0.003", "trainer.precision=32-true"]
    words = [*data, *NET, *own, "trainer=gpu", "data.batch_size=4", keys]
    replayed, ordinary = train(*words), train(*words, "cuda_graph=false")
    assert log_of(replayed).count("the step is recorded") == 5
    assert "takes the ordinary path, as" not in log_of(replayed)
    assert last_loss(replayed) == pytest.approx(last_loss(ordinary), abs=0.01)


@needs(1)
@pytest.mark.parametrize("keys", ["augment=none", "augment=mirror", "model.head_only=true"])
def test_the_cache_of_frozen_layers_changes_nothing(data, keys):
    torch.manual_seed(0)
    torch.save(timm.create_model("test_vit").state_dict(), "vit.pth")
    vit = ["model=dinov2_small", "model.name=test_vit", "model.pretrained=vit.pth", "data.image_size=32", keys]
    cached, plain = (train(*data, *vit, "trainer=gpu", f"model.cache_frozen={use}") for use in ("true", "false"))
    assert "run once" in log_of(cached)
    torch.testing.assert_close(weights(cached), weights(plain), rtol=0, atol=1e-3)


@needs(1)
@pytest.mark.skipif(sys.platform != "linux", reason="needs NCCL")
def test_two_ranks_over_nccl_on_one_card(data):
    """NCCL takes one rank a card, so each poses as a machine of its own. They talk over loopback."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    shared = os.environ | {f"NCCL_{path}_DISABLE": "1" for path in ("P2P", "SHM", "IB")} | {"NCCL_SOCKET_IFNAME": "lo"}
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--master-addr=127.0.0.1"]
    words = quick(*data, *NET, "trainer=ddp", "trainer.devices=1", "trainer.num_nodes=2", "run_dir=run")
    ranks = [
        subprocess.Popen(
            [*torchrun, f"--master-port={port}", f"--node-rank={rank}", "-m", "imgcls", "train", *words],
            env=shared | {"NCCL_HOSTID": f"machine{rank}"},
            stdout=Path(f"{rank}.txt").open("w"),  # noqa: SIM115
            stderr=subprocess.STDOUT,
        )
        for rank in range(2)
    ]
    statuses = [rank.wait(300) for rank in ranks]
    output = Path("0.txt").read_text() + Path("1.txt").read_text()
    assert statuses == [0, 0], output
    assert "AccumulateGrad" not in output
    assert metrics("run")["test"]["accuracy"] > 0.9


@needs(2)
def test_evaluate_over_nccl(trained):
    words = ["evaluate", f"checkpoint={trained}", "data.batch_size=4"]
    finish(start(*words, "trainer=ddp", "trainer.devices=2", "run_dir=shared"))
    cli(*words, "run_dir=alone")
    assert rows("shared/predictions/test.csv") == rows("alone/predictions/test.csv")


@needs(2)
@pytest.mark.parametrize("precision", ["16-mixed", "bf16-mixed"])
def test_dp(data, trained, precision):
    run = train(
        *data,
        *NET,
        "trainer=dp",
        "trainer.devices=2",
        "data.batch_size=4",
        "optimizer.lr=find",
        f"trainer.precision={precision}",
    )
    assert metrics(run)["test"]["accuracy"] > 0.9
    assert weights(run).keys() == weights(trained).keys()


@needs(2)
@pytest.mark.parametrize("model", ["small_cnn", "efficientnet_b0"])
def test_ddp_over_nccl_with_synchronised_batch_norm(data, photos, model):
    keys = [f"model={model}", "model.pretrained=false", "data.image_size=32", "trainer=ddp", "trainer.devices=2"]
    finish(start("train", *quick(*data, *keys), "run_dir=run"))
    cli("evaluate", "checkpoint=run", "run_dir=alone")
    assert column("run/predictions/test.csv", "label") == column("alone/predictions/test.csv", "label")


@needs(1)
@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_sigterm_and_resume_with_deterministic_kernels(data):
    keys = ["model=small_cnn", "model.dropout=0.2", "trainer=gpu", "trainer.deterministic=true", "data.batch_size=2"]
    words = quick(*data, *keys, "trainer.max_epochs=20", "data.num_workers=2")
    finish(start("train", *words, "run_dir=whole"))  # in new processes, as the switch is global
    process = start("train", *words, "run_dir=resumed", start_new_session=True)
    wait_for(Path("resumed/checkpoints/last.ckpt").exists, process)
    os.killpg(process.pid, signal.SIGTERM)
    finish(process, 143)
    finish(start("train", "resume=resumed"))
    assert_same_run(Path("whole"), Path("resumed"))


@needs(1)
def test_the_memory_of_a_frozen_network_is_not_underestimated():
    network, spec = Network(TIMM_NET, {"name": "resnet18"}), DataSpec("multiclass", ("a", "b"))
    classifier = Classifier(network, spec, Preprocess((512, 512))).cuda()
    classifier.freeze([], head_only=True)
    fixed, per_image = step_memory(classifier, torch.device("cuda"))
    torch.cuda.reset_peak_memory_stats()
    classifier(torch.zeros(16, 3, 512, 512, dtype=torch.uint8, device="cuda")).sum().backward()
    assert torch.cuda.max_memory_allocated() * 0.6 < fixed + 16 * per_image  # auto fills 60% of the memory


@needs(1)
def test_two_jobs_share_a_gpu(data):
    keys = [word for word in quick(*data, "data.batch_size=auto", "seed=1,2") if word != "trainer=cpu"]
    cli("train", "-m", *keys, "queue.gpus=[0]", "queue.jobs=2", "run_dir=grid")
    assert ["1 × cuda" in log_of(Path("grid", row["run"])) for row in rows("grid/results.csv")] == [True, True]


@needs(1)
def test_a_gpu_checkpoint_predicts_on_a_cpu(data, photos):
    run = train(*data, *NET, "trainer=gpu", "trainer.precision=auto")
    finish(start("predict", f"checkpoint={run}", f"input={photos}/test", env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}))
    assert list(column("predictions.csv", "label").values()) == list(
        column(run / "predictions/test.csv", "label").values()
    )
