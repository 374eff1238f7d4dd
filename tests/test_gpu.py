"""`make gpu-check`. Each test is skipped, with the reason, where there are too few GPUs."""

import os
from pathlib import Path

import pytest
import torch
from helpers import assert_same_run, cli, column, finish, log_of, metrics, quick, rows, start, train, weights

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
        "optimizer=sgd optimizer.lr=0.05 trainer.precision=16-mixed",
        "data.batch_size=auto optimizer.lr=find",
        "mixing.mixup=0.3 mixing.cutmix=1 trainer.gradient_clip_val=1 trainer.precision=16-mixed",
        "compile=true",
    ],
)
def test_training_aids(data, trained, keys):
    run = train(*data, *NET, "trainer=gpu", *keys.split())
    history = rows(run / "history.csv")
    assert float(history[-1]["train_loss"]) < float(history[0]["train_loss"])
    assert weights(run).keys() == weights(trained).keys()


@needs(2)
def test_evaluate_over_nccl(trained):
    words = ["evaluate", f"checkpoint={trained}", "data.batch_size=4"]
    finish(start(*words, "trainer=ddp", "trainer.devices=2", "run_dir=shared"))
    cli(*words, "run_dir=alone")
    assert rows("shared/predictions/test.csv") == rows("alone/predictions/test.csv")


@needs(2)
@pytest.mark.parametrize("precision", ["16-mixed", "bf16-mixed"])
def test_dp(data, trained, precision):
    run = train(*data, *NET, "trainer=dp", "trainer.devices=2", "data.batch_size=4", f"trainer.precision={precision}")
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
def test_resume_with_deterministic_kernels(data):
    keys = [*data, "model=small_cnn", "trainer=gpu", "trainer.deterministic=true", "scheduler=none"]
    for name, epochs in (("whole", 3), ("resumed", 1)):  # in new processes, as the switch is global
        finish(start("train", *quick(*keys, f"trainer.max_epochs={epochs}"), f"run_dir={name}"))
    finish(start("train", "resume=resumed", "trainer.max_epochs=3"))
    assert_same_run(Path("whole"), Path("resumed"))


@needs(1)
def test_a_gpu_checkpoint_predicts_on_a_cpu(data, photos):
    run = train(*data, *NET, "trainer=gpu", "trainer.precision=auto")
    finish(start("predict", f"checkpoint={run}", f"input={photos}/test", env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}))
    assert list(column("predictions.csv", "label").values()) == list(
        column(run / "predictions/test.csv", "label").values()
    )
