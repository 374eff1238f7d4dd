"""The step as a CUDA graph, with a stand-in for the recording. tests/test_gpu.py has the real one."""

import gc
import logging
import random
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import assert_same_run, cli, log_of, quick, train
from pytorch_lightning import Callback, Trainer, seed_everything
from pytorch_lightning.callbacks import GradientAccumulationScheduler
from taped_graph import Tape, stand_in_for_the_gpu, taped
from torch import nn

from imgcls import ClassifierModule, FolderDataModule
from imgcls.data.augment import DeviceAugmentation
from imgcls.system.console import log
from imgcls.training.checkpoints import Checkpoints
from imgcls.training.cuda_graph import CudaGraph, why_not_replay
from imgcls.training.graphs import recording, replay

AGREED = "the step is recorded, and is replayed while it agrees"
ASIDE = "takes the ordinary path, as"
NET = ["model=small_cnn", "model.dropout=0.2", "data.image_size=16", "data.batch_size=6", "trainer.max_epochs=3"]


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    stand_in_for_the_gpu(monkeypatch.setattr)
    UNSEEN["weight"] = 1.0


@pytest.fixture
def fit(photos, caplog, monkeypatch):
    """Fits with a stock Trainer and the callback, checks the weights against a fit without it, and returns the log."""

    monkeypatch.setattr(log, "propagate", False)  # or a line would be caught twice

    def weights_after(kind, callbacks, **options):
        seed_everything(0, verbose=False)
        data = FolderDataModule(photos, image_size=8, batch_size=6, can_flip=True)
        net = nn.Sequential(nn.Conv2d(3, 2, 3), nn.BatchNorm2d(2), nn.Dropout(0.2), nn.Flatten(), nn.Linear(72, 3))
        module = kind.for_data(data, net)
        quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
        Trainer(accelerator="cpu", max_epochs=3, callbacks=callbacks, **quiet, **options).fit(module, data)
        return module.state_dict()

    def both(kind=ClassifierModule, callback=Callback, **options):
        caplog.clear()
        log.addHandler(caplog.handler)
        with caplog.at_level(logging.INFO, log.name):
            with_it = weights_after(kind, [callback(), CudaGraph()], **options)
        log.removeHandler(caplog.handler)
        torch.testing.assert_close(with_it, weights_after(kind, [callback()], **options), rtol=0, atol=0)
        return caplog.text

    return both


def test_a_replay_skips_python_and_leaves_no_trace(fit, monkeypatch):
    calls, ordinary = [], ClassifierModule.compute_loss

    def counted(module, batch):
        calls.extend([len(batch.images)] * module.training)
        return ordinary(module, batch)

    monkeypatch.setattr(ClassifierModule, "compute_loss", counted)
    text = fit()
    assert (text.count(AGREED), text.count("the augmentation is recorded"), text.count(ASIDE)) == (1, 1, 0)
    assert "the step takes the ordinary path for batches of another shape" in text
    # The watched step, two rehearsals, the recording, three checks and the odd last batch. In each later epoch the
    # watched step, one check and the last batch. And then all of the fit without the graph.
    assert calls == [6] * 7 + [3] + [6, 6, 3] * 2 + [6, 6, 6, 6, 6, 3] * 3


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


def failing_capture(work, after=None):
    return 1 / 0


def no_backward_replay(work, after=None):
    tape, results = taped(work)
    return Tape() if after else tape, results


@pytest.mark.parametrize(
    ("capture", "reason"),
    [
        (no_backward_replay, "a replay gave other gradients"),
        (lambda work, after=None: (Tape(), work()), "a replay gave other results"),
        (failing_capture, "recording it failed (ZeroDivisionError"),
    ],
)
def test_a_wrong_replay_is_caught_before_it_is_used(fit, monkeypatch, capture, reason):
    monkeypatch.setattr(recording, "capture", capture)
    monkeypatch.setattr(DeviceAugmentation, "can_replay", False, raising=False)
    assert f"the step {ASIDE} {reason}" in fit()


def test_a_graph_is_freed_without_a_garbage_collection(fit, monkeypatch):
    graphs = []

    def noting(work, after=None):
        if not after:
            assert sum(graph() is not None for graph in graphs) <= 2  # those of the step or of the augmentation
        tape, results = taped(work)
        graphs.append(weakref.ref(tape))
        return tape, results

    monkeypatch.setattr(recording, "capture", noting)
    gc.disable()
    try:
        text = fit(ByEpoch)
        assert [graph() for graph in graphs] == [None] * 7
    finally:
        gc.enable()
    assert ASIDE not in text


class Weighted(ClassifierModule):
    weight = 1.0

    def compute_loss(self, batch):
        loss, logits = super().compute_loss(batch)
        return loss + self.weight * UNSEEN["weight"] * logits.square().mean(), logits


class ByEpoch(ClassifierModule):
    def compute_loss(self, batch):
        loss, logits = super().compute_loss(batch)
        return loss + 0.001 * self.current_epoch * logits.mean(), logits  # too little for a comparison to notice


class ByStep(ClassifierModule):
    def compute_loss(self, batch):
        loss, logits = super().compute_loss(batch)
        return loss + 0.001 * self.global_step * logits.mean(), logits


class LogsLater(ClassifierModule):
    def compute_loss(self, batch):
        loss, logits = super().compute_loss(batch)
        if self.current_epoch:
            self.log("own", loss, batch_size=1)
        return loss, logits


class Counting(ClassifierModule):
    calls = 0

    def compute_loss(self, batch):
        self.calls += 1
        loss, logits = super().compute_loss(batch)
        return loss + 0.001 * self.calls * logits.mean(), logits


class UsesTheLogitsAndStepsTwice(ClassifierModule):
    def training_step(self, batch, batch_idx):
        (first, logits), (second, _) = (
            self.compute_loss(batch),
            self.compute_loss(batch._replace(images=1 - batch.images)),
        )
        return first + second + logits.square().mean()


class KeepsGradients(ClassifierModule):
    def optimizer_zero_grad(self, epoch, batch_idx, optimizer):
        optimizer.zero_grad(set_to_none=False)


class SecondView(ClassifierModule):
    def compute_loss(self, batch):
        loss, logits = super().compute_loss(batch)
        return loss + (logits - self(batch.another_view())).square().mean(), logits


class OwnGenerator(ClassifierModule):
    def on_fit_start(self):
        self.generator = np.random.default_rng(0)

    def compute_loss(self, batch):
        loss, logits = super().compute_loss(batch)
        return loss * (1 + self.generator.random() / 1000), logits


class ReadsTheRows(ClassifierModule):
    def compute_loss(self, batch):
        loss, logits = super().compute_loss(batch)
        return loss if batch.rows is None else 2 * loss, logits


class WithSettings(ClassifierModule):
    def on_fit_start(self):
        self.settings = SimpleNamespace(weight=1.0)

    def compute_loss(self, batch):
        loss, logits = super().compute_loss(batch)
        return self.settings.weight * loss, logits


def in_batch_4(change):
    return each("on_train_batch_start", lambda trainer, module: trainer.global_step == 4 and change(module))


class OptedOut(ClassifierModule):
    can_replay = False


UNSEEN = {"weight": 1.0}  # no attribute holds it


def each(hook, change):
    """A callback that makes the change, given the Trainer and the module."""
    return type("Changing", (Callback,), {hook: lambda _, trainer, module, *__: change(trainer, module)})


@pytest.mark.parametrize(
    ("kind", "change", "recordings"),
    [
        (ByEpoch, lambda *_: None, 3),
        (Weighted, lambda trainer, module: setattr(module, "weight", 1 + trainer.current_epoch / 1000), 3),
        (Weighted, lambda trainer, _: UNSEEN.update(weight=1.0 + 9 * trainer.current_epoch), 3),
        (Weighted, lambda trainer, module: setattr(module.loss, "label_smoothing", trainer.current_epoch / 1000), 3),
        (Weighted, lambda trainer, module: trainer.current_epoch == 1 and setattr(module, "loss", nn.MSELoss()), 2),
        (Weighted, lambda trainer, module: module.classifier.net[0].requires_grad_(trainer.current_epoch > 0), 2),
        (Weighted, lambda trainer, module: setattr(module.classifier.net[2], "p", 0.2 + trainer.current_epoch / 10), 3),
        (
            Weighted,
            lambda trainer, _: setattr(trainer.datamodule.augmentation, "rotation", trainer.current_epoch / 10),
            1,
        ),
        (
            Weighted,
            lambda trainer, _: setattr(
                trainer.datamodule, "augmentation", DeviceAugmentation(0.9 - trainer.current_epoch / 10)
            ),
            1,
        ),
        (KeepsGradients, lambda *_: None, 1),
        (UsesTheLogitsAndStepsTwice, lambda *_: None, 1),
    ],
)
def test_a_change_between_epochs_is_recorded_anew(fit, kind, change, recordings):
    text = fit(kind, each("on_train_epoch_start", change))
    assert (text.count(AGREED), text.count(ASIDE)) == (recordings, 0)


def test_accumulated_gradients(fit):
    assert ASIDE not in fit(accumulate_grad_batches=2)
    assert ASIDE not in fit(callback=lambda: GradientAccumulationScheduler({1: 2}))


def test_the_comparison_is_repeated_within_an_epoch(fit, monkeypatch):
    monkeypatch.setattr(replay, "_CHECK_EVERY", 3)
    monkeypatch.setattr(replay, "_FIRST_CHECKS", 1)
    change = each("on_train_batch_start", lambda trainer, _: UNSEEN.update(weight=1.0 + 9 * (trainer.global_step > 8)))
    assert f"the step {ASIDE} a replay gave other results" in fit(Weighted, change)


def drawing(draw):
    class Drawing(ClassifierModule):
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


@pytest.mark.parametrize(
    ("options", "line"),
    [
        ({"kind": OptedOut}, "can_replay = False"),
        ({"kind": ByStep}, "what may change (global_step)"),
        ({"kind": OwnGenerator}, "it changes an attribute"),
        ({"kind": ReadsTheRows}, "a replay gave other results"),
        (
            {"kind": WithSettings, "callback": in_batch_4(lambda module: vars(module.settings).update(weight=1.001))},
            "within an epoch",
        ),
        ({"callback": in_batch_4(lambda module: setattr(module.loss, "weight", torch.rand(3)))}, "within an epoch"),
        (
            {"callback": each("on_fit_start", lambda _, module: module.loss.register_forward_hook(lambda *_: None))},
            "a hook",
        ),
        ({"kind": LogsLater}, "it logs"),
        ({"kind": Counting}, "it changes an attribute"),
        ({"kind": SecondView}, f"the step {ASIDE}"),
        (
            {
                "kind": Weighted,
                "callback": each(
                    "on_train_batch_start",
                    lambda trainer, module: setattr(module, "weight", 1 + trainer.global_step // 4 / 1000),
                ),
            },
            "changes within an epoch",
        ),
        ({"kind": drawing(random.random)}, "it draws random numbers on the CPU"),
        ({"kind": drawing(np.random.rand)}, "it draws random numbers on the CPU"),
        ({"kind": ByHand}, "the module runs the optimiser itself"),
        ({"callback": Hooking}, "a layer has a hook"),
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
