"""The step as a CUDA graph, with a stand-in for the recording. tests/test_gpu.py has the real one."""

import logging
import random
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import assert_same_run, cli, log_of, quick, train
from pytorch_lightning import Callback, Trainer, seed_everything
from pytorch_lightning.callbacks import GradientAccumulationScheduler
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

from imgcls import ClassifierModule, FolderDataModule
from imgcls.system.console import log
from imgcls.training import cuda_graph, replay
from imgcls.training.checkpoints import Checkpoints
from imgcls.training.cuda_graph import CudaGraph, why_not_replay

AGREED = "the step is replayed, and agreed with the ordinary path on 3 batches"
NET = ["model=small_cnn", "model.dropout=0.2", "data.image_size=16", "data.batch_size=6", "trainer.max_epochs=3"]


def traced(function, parameters, inputs):
    """Like a CUDA graph, it repeats the operations that it saw, skips all Python, and has inputs of its own."""
    graph = make_fx(function)(*inputs)

    def replayed(*new):
        for fixed, tensor in zip(inputs, new, strict=True):
            fixed.copy_(tensor)
        return graph(*inputs)

    return replayed


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    monkeypatch.setattr(cuda_graph, "has_graphs", lambda _: True)
    monkeypatch.setattr(replay, "rehearsal", lambda _: nullcontext())
    monkeypatch.setattr(replay, "record", traced)


@pytest.fixture
def fit(photos, caplog):
    """Fits with a stock Trainer and the callback, checks the weights against a fit without it, and returns the log."""

    def weights_after(kind, callbacks, **options):
        seed_everything(0, verbose=False)
        data = FolderDataModule(photos, image_size=8, batch_size=6, can_flip=True)
        net = nn.Sequential(nn.Conv2d(3, 2, 3), nn.BatchNorm2d(2), nn.Dropout(0.2), nn.Flatten(), nn.Linear(72, 3))
        module = kind.for_data(data, net)
        quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
        Trainer(accelerator="cpu", max_epochs=2, callbacks=callbacks, **quiet, **options).fit(module, data)
        return module.state_dict()

    def both(kind=ClassifierModule, callback=Callback, **options):
        log.addHandler(caplog.handler)
        with caplog.at_level(logging.INFO, log.name):
            with_it = weights_after(kind, [callback(), CudaGraph()], **options)
        log.removeHandler(caplog.handler)
        torch.testing.assert_close(with_it, weights_after(kind, [callback()], **options), rtol=0, atol=0)
        return caplog.text

    return both


def test_a_replay_skips_python_and_leaves_no_trace(fit, monkeypatch):
    calls, ordinary = [], ClassifierModule.loss_and_logits
    monkeypatch.setattr(
        ClassifierModule, "loss_and_logits", lambda *given: calls.append(len(given[1].images)) or ordinary(*given)
    )
    text = fit()
    assert AGREED in text
    assert "the augmentation is replayed" in text
    assert "the step takes the ordinary path for batches of another shape" in text
    # Two rehearsals, the recording and three checks; the odd last batches; and then all of the fit without it.
    assert calls == [6] * 6 + [3, 3] + [6, 6, 6, 6, 6, 3] * 2


@pytest.mark.parametrize(
    "keys",
    [
        "callbacks=ema augment=strong",
        "mixing.mixup=0.4 mixing.cutmix=1.0 trainer.gradient_clip_val=0.5",
        "model.frozen=[features.0] augment=mirror data.can_flip=true",
    ],
)
def test_the_command_gives_the_same_run(data, keys):
    replayed = train(*data, *NET, *keys.split(), "cuda_graph=true", "data.on_device=true")
    assert AGREED in log_of(replayed)
    assert "takes the ordinary path, as" not in log_of(replayed)
    assert "the images stay on the device" in log_of(replayed)
    assert_same_run(replayed, train(*data, *NET, *keys.split()))


def test_a_resume_within_an_epoch_gives_the_same_run(data, monkeypatch):
    save = Checkpoints.on_train_batch_end

    def save_and_crash(self, trainer, *rest):
        save(self, trainer, *rest)
        if trainer.global_step == 11:  # the next batch is the odd one
            raise MemoryError

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "on_train_batch_end", save_and_crash)
        cli("train", *quick(*data, *NET, "cuda_graph=true", "checkpoint_minutes=0.000001"), "run_dir=run", status=1)
    assert AGREED in cli("train", "resume=run")
    assert_same_run(Path("run"), train(*data, *NET))


def with_wrong_gradients(loss, logits):
    return loss + 0.1 * (loss - loss.detach()), logits


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (with_wrong_gradients, "a replay gave other gradients"),
        (lambda loss, logits: (loss + 1, logits), "a replay gave other results"),
        (lambda loss, logits: 1 / 0, "recording it failed (ZeroDivisionError"),
    ],
)
def test_a_wrong_replay_is_caught_before_it_is_used(fit, monkeypatch, fault, reason):
    def faulty(function, parameters, inputs):
        graph = traced(function, parameters, inputs)
        return (lambda *new: fault(*graph(*new))) if parameters else graph

    monkeypatch.setattr(replay, "record", faulty)
    assert f"the step takes the ordinary path, as {reason}" in fit()


def test_a_replay_that_ignores_its_inputs_is_caught(fit, monkeypatch):
    def stuck(function, parameters, inputs):
        graph = traced(function, parameters, inputs)
        return lambda *new: graph(*inputs)

    monkeypatch.setattr(replay, "record", stuck)
    monkeypatch.setattr(cuda_graph, "_has_opted_in", lambda part, *_: isinstance(part, ClassifierModule))
    with pytest.raises(AssertionError):  # one batch is too few to tell
        monkeypatch.setattr(replay, "_CHECKED_BATCHES", 1)
        fit()
    monkeypatch.setattr(replay, "_CHECKED_BATCHES", 3)
    assert "a replay gave other results" in fit()


class Doubled(ClassifierModule):
    def compute_loss(self, batch):
        loss, logits = super().compute_loss(batch)
        return 2 * loss, logits


class OptedIn(Doubled):
    can_replay = True


class ChangedAgain(OptedIn):
    def compute_loss(self, batch):
        return super().compute_loss(batch)


def drawing(draw):
    class Drawing(ClassifierModule):
        can_replay = True

        def compute_loss(self, batch):
            loss, logits = super().compute_loss(batch)
            return loss * draw(), logits

    return Drawing


class ByHand(ClassifierModule):
    def on_fit_start(self):
        self.automatic_optimization = False


class Hooking(Callback):
    def on_fit_start(self, trainer, module):
        module.classifier.head.register_forward_hook(lambda *_: None)


class Unfreezing(Callback):
    def on_train_epoch_start(self, trainer, module):
        module.classifier.net[0].requires_grad_(trainer.current_epoch > 0)


class MoreDropout(Callback):
    def on_train_epoch_start(self, trainer, module):
        module.classifier.net[2].p += 0.2


@pytest.mark.parametrize(
    ("options", "line"),
    [
        ({"kind": OptedIn}, AGREED),
        ({"kind": Doubled}, "Doubled overrides it, and does not say can_replay = True"),
        ({"kind": ChangedAgain}, "ChangedAgain overrides it"),
        ({"kind": drawing(random.random)}, "it draws random numbers on the CPU"),
        ({"kind": drawing(np.random.rand)}, "it draws random numbers on the CPU"),
        ({"kind": ByHand}, "the module runs the optimiser itself"),
        ({"accumulate_grad_batches": 2}, "gradients are accumulated"),
        ({"callback": lambda: GradientAccumulationScheduler({1: 2})}, "gradients are accumulated"),
        ({"callback": Hooking}, "a layer has a hook"),
        ({"callback": Unfreezing}, "a layer has been unfrozen"),
        ({"callback": MoreDropout}, "given other settings"),
        ({"detect_anomaly": True}, "anomalies are being detected"),
    ],
)
def test_whatever_a_replay_would_get_wrong_takes_the_ordinary_path(fit, options, line):
    assert line in fit(**options)


def test_the_reasons_that_depend_on_the_devices(monkeypatch):
    module = ClassifierModule.for_data(["a", "b"], nn.Sequential(nn.Flatten(), nn.Linear(12, 2)))
    assert not why_not_replay(Trainer(accelerator="cpu"), module)
    assert "several ranks" in why_not_replay(Trainer(accelerator="cpu", devices=2, strategy="ddp"), module)
    assert "the precision is 64-true" in why_not_replay(Trainer(accelerator="cpu", precision=64), module)
    module.classifier.net.compile()
    assert "compiled" in why_not_replay(Trainer(accelerator="cpu"), module)
    module.parallel_gpus = [0, 1]
    assert "several ranks or GPUs" in why_not_replay(Trainer(accelerator="cpu"), module)
    monkeypatch.undo()
    assert "no CUDA GPU" in why_not_replay(Trainer(accelerator="cpu"), module)
