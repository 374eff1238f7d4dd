"""A user's subclass of the module, named by `module._target_`."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import assert_same_run, class_folders, cli, metrics, quick, refused, rows, train, weights, write

import imgcls

MODULES = """
import torch
from imgcls import ClassifierModule

class WithParameter(ClassifierModule):
    def __init__(self, goal, **arguments):
        super().__init__(**arguments)
        self.goal, self.own = goal, torch.nn.Parameter(torch.zeros(()))

    def compute_loss(self, batch):
        loss, logits = super().compute_loss(batch)
        if self.training:
            self.log("train_own", self.own, on_step=False, on_epoch=True)
        return loss + (self.own - self.goal) ** 2, logits

    def validation_step(self, batch, batch_idx):
        super().validation_step(batch, batch_idx)
        self.log("val_distance", abs(self.current_epoch - 1.0))

class Reversed(ClassifierModule):
    def forward(self, images):
        return super().forward(images).flip(1)

class NoisyInTraining(ClassifierModule):
    def forward(self, images):
        logits = super().forward(images)
        return logits + torch.randn_like(logits) if self.training else logits

class Unmixed(ClassifierModule):
    def compute_loss(self, batch):
        logits = self(batch.images)
        return self.loss(logits, self.task.loss_targets(batch.targets)), logits

class MixesItself(ClassifierModule):
    def compute_loss(self, batch):
        images, targets = self.mixing(batch.images, self.task.loss_targets(batch.targets))
        logits = self(images)
        return self.loss(logits, targets), logits

class TakesTheLabels(ClassifierModule):
    def forward(self, images, labels=None):
        return super().forward(images) + (0 if labels is None else 100 * labels)

    def compute_loss(self, batch):
        targets = self.task.loss_targets(batch.targets)
        logits = self(batch.images, labels=targets)
        return self.loss(logits, targets), logits

class ChecksItsViews(ClassifierModule):
    def compute_loss(self, batch):
        first, second = batch.images, batch.another_view()
        assert (first.shape, first.dtype) == (second.shape, second.dtype)
        assert torch.equal(first, second) != self.training
        assert torch.equal(*(view.float().mean(dim=(2, 3)).argmax(dim=1) for view in (first, second)))  # the same images
        return super().compute_loss(batch)

class Buggy(ClassifierModule):
    def __init__(self, **arguments):
        super().__init__(**arguments)
        int("seven")

class ReadsColumns(ClassifierModule):
    def compute_loss(self, batch):
        names = [self.trainer.datamodule.prepared.inventory.samples[at].id for at in batch.indices]
        assert batch.columns["code"] == [f"00{name[-5]}" for name in names]
        assert batch.columns["age"].tolist() == [int(name[-5]) + 0.5 for name in names]
        return super().compute_loss(batch)
"""


@pytest.fixture(autouse=True)
def modules(own_folder, monkeypatch):
    monkeypatch.syspath_prepend(write("own/own_modules.py", MODULES).resolve().parent)


def test_its_parameters_are_trained_and_what_it_logs_picks_the_best_epoch(data):
    own = ["module._target_=own_modules.WithParameter", "+module.goal=3", "trainer.max_epochs=4"]
    run = train(*data, *own, "metric=val_distance", "metric_mode=min", "optimizer.lr=0.05")
    history = rows(run / "history.csv")
    assert "Module: WithParameter(goal=3)" in (run / "log.txt").read_text("utf-8")
    assert weights(run)["own"] > 0.2
    assert [float(row["val_distance"]) for row in history] == [1, 0, 1, 2]
    assert float(history[0]["train_own"]) < float(history[-1]["train_own"])
    assert metrics(run)["best_epoch"] == 2


def test_a_metric_of_its_own_needs_a_mode_and_must_be_logged(data):
    assert "metric_mode=max" in refused(*data, "metric=val_distance")
    assert "logged no val_distance" in cli("train", *quick(*data, "metric=val_distance", "metric_mode=min"), status=2)


def test_an_overridden_forward_is_what_is_scored_and_predict_will_not_differ(data, photos):
    run = train(*data, "module._target_=own_modules.Reversed", "trainer.max_epochs=3", "optimizer.lr=0.02")
    assert metrics(run)["test"]["accuracy"] > 0.9
    for command in (["predict", f"input={photos}"], ["export"], ["evaluate"]):
        assert "forward() changes the logits" in cli(*command, f"checkpoint={run}", status=2)


def test_a_forward_that_differs_only_in_training_travels(data, photos):
    run = train(*data, "module._target_=own_modules.NoisyInTraining")
    first = rows(run / "predictions/test.csv")[0]
    table = imgcls.load(run, "cpu").predict(photos / first["image_id"])
    assert table.p_cat[0] == pytest.approx(float(first["p_cat"]), abs=1e-5)


def test_mixup_reaches_a_step_or_is_refused(data):
    output = cli("train", *quick(*data, "module._target_=own_modules.Unmixed", "mixing.mixup=0.2"), status=2)
    assert "the step of Unmixed does not call self.mixing" in output
    own, usual = (train(*data, "mixing.mixup=0.2", *more) for more in (["module._target_=own_modules.MixesItself"], []))
    torch.testing.assert_close(weights(own), weights(usual), rtol=0, atol=0)


def test_logits_that_have_seen_the_labels_are_not_scored(data):
    run = train(*data, "module._target_=own_modules.TakesTheLabels", "optimizer.lr=0")
    history = rows(run / "history.csv")[0]
    assert float(history["val_accuracy"]) < float(history["train_accuracy"]) == 1
    assert metrics(run)["test"] == metrics(train(*data, "optimizer.lr=0"))["test"]


@pytest.mark.parametrize("keys", ["augment=light", "augment=kaggle data.on_device=true", "optimizer.lr=find"])
def test_another_view_is_of_the_same_images_and_resumes_exactly(data, keys):
    words = [*data, "module._target_=own_modules.ChecksItsViews", "scheduler=none", *keys.split()]
    cli("train", f"resume={(resumed := train(*words))}", "trainer.max_epochs=2")
    assert_same_run(resumed, train(*words, "trainer.max_epochs=2"))


def test_its_own_bug_keeps_its_traceback_and_a_bad_key_does_not(data):
    output = cli("train", *quick(*data, "module._target_=own_modules.Buggy"), status=1)
    assert 'int("seven")' in output
    assert "colour" in refused(*data, "module._target_=own_modules.WithParameter", "+module.goal=3", "+module.colour=1")
    assert "goal" in refused(*data, "module._target_=own_modules.WithParameter")
    assert "cannot be found" in refused(*data, "module._target_=own_modules.Absent")


def test_kept_columns_follow_their_images():
    class_folders("photos")
    lines = [f"{name}/{n}.png,{name},00{n},{n}.5" for name in ("cat", "dog") for n in range(6)]
    write("photos/t.csv", "\n".join(["id,label,code,age", *lines]))
    table = ["data=csv", "data.table=photos/t.csv", "module._target_=own_modules.ReadsColumns"]
    assert metrics(train(*table, "data.keep_columns=[code,age]"))["classes"] == ["cat", "dog"]
    assert "'age'" in refused(*table, "data.keep_columns=agee")


def test_a_folder_called_spirals_is_a_folder_like_any_other():
    run = train("data=folder", f"data.root={class_folders('spirals')}", report=True)
    assert "data:image" in Path(run, "report.html").read_text("utf-8")
    assert torch.load(run / "checkpoints/best.ckpt")["classifier"]["preprocess"]["channels"] == 3


def test_a_default_run_imports_no_part_that_can_be_deleted_and_no_optional_library(data):
    words = ["train", *quick(*data)]
    code = f"import sys; from imgcls.commands.cli import main; assert main({words!r}) == 0; print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", code], encoding="utf-8").splitlines()[-1].split())
    assert "imgcls.models.module" in imported
    unwanted = {"imgcls.experiments", "imgcls.analysis", "albumentations", "timm", "pydicom", "openpyxl", "onnx"}
    assert imported & unwanted == set()
