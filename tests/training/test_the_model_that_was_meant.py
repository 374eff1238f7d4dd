"""With no key set, the model that is trained, scored and saved is the one that the user meant."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from helpers import (
    class_folders,
    cli,
    log_of,
    metrics,
    picture,
    quick,
    refused,
    rows,
    save,
    train,
    weights,
    write,
)
from omegaconf import OmegaConf
from PIL import Image, ImageDraw, ImageFont
from torch.utils.data import DataLoader, TensorDataset

import imgcls
from imgcls.models import weights as starting_weights

MODULES = """
import numpy as np
import torch
from PIL import Image
from imgcls import ClassifierModule, FolderDataModule

def swapped(batch):
    return batch._replace(images=batch.images.roll(1, dims=1))

class SwapsInSteps(ClassifierModule):
    def training_step(self, batch, batch_idx):
        return super().training_step(swapped(batch), batch_idx)

    def validation_step(self, batch, batch_idx):
        return super().validation_step(swapped(batch), batch_idx)

class SwapsInSource(FolderDataModule):
    def source(self, sample):
        return np.roll(np.asarray(Image.open(sample.path)), 1, axis=2)

class OwnSgd(ClassifierModule):
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.05)

class SgdAtTheKeysRate(ClassifierModule):
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=self.lr)
"""


@pytest.fixture
def modules(own_folder, monkeypatch):
    monkeypatch.syspath_prepend(write("own/meant_modules.py", MODULES).resolve().parent)


def letters(alphabet):
    random = np.random.default_rng(0)
    for number in range(120):
        image, letter = Image.fromarray(random.integers(150, 256, (48, 48, 3), np.uint8)), alphabet[number % 2]
        ImageDraw.Draw(image).text(random.integers(2, 14, 2).tolist(), letter, 0, ImageFont.load_default(30))
        save(image, f"letters/class{number % 2}/{number}.png")
    return ["data=folder", "data.root=letters", "data.image_size=24"]


def flips_of(run):
    return imgcls.load(run).members[0].classifier.preprocess.flips


def test_auto_mirrors_nothing_where_a_mirror_changes_the_class():
    run = train(*letters("<>"), "model=small_cnn", "trainer.max_epochs=4")
    assert metrics(run)["val_last_epoch"]["accuracy"] > 0.95
    assert (OmegaConf.load(run / "config.yaml").data.can_flip, flips_of(run)) == (False, ())


def test_auto_mirrors_where_that_does_no_harm():
    keys = letters("AO")
    assert flips_of(train(*keys)) == ("horizontal",)
    assert flips_of(train(*keys, "augment=kaggle")) == ()  # it would also turn the A upside down


def test_kaggle_follows_can_flip(data):
    assert flips_of(train(*data, "augment=kaggle", "data.can_flip=false")) == ()
    assert flips_of(train(*data, "augment=kaggle", "data.can_flip=true")) == ("horizontal", "vertical")


def test_kappa_needs_the_order_of_named_grades_and_follows_it():
    from sklearn.metrics import cohen_kappa_score

    grades = ["none", "mild", "07", "severe"]
    for number in range(80):
        save(picture(number, number % 4 + (number % 3 == 0)), f"photos/{grades[number % 4]}/{number}.png")
    keys = ["data=folder", "data.root=photos", "optimizer.lr=0.03"]
    assert "data.class_order" in refused(*keys, "metric=quadratic_kappa")
    assert "quadratic_kappa" not in metrics(train(*keys))["val"]
    assert "lacks 'severe'" in refused(*keys, "data.class_order=[none,mild,07,sever]")

    run = train(*keys, "metric=quadratic_kappa", "data.class_order=[none,mild,07,severe]", report=True)
    truth, labels = (
        [grades.index(row[name]) for row in rows(run / "predictions/val.csv")] for name in ("truth", "label")
    )
    kappa = cohen_kappa_score(truth, labels, labels=range(4), weights="quadratic")
    assert metrics(run)["val"]["quadratic_kappa"] == pytest.approx(kappa, abs=1e-5)
    cli("evaluate", f"checkpoint={run}", "run_dir=scored")
    assert metrics("scored")["val"]["quadratic_kappa"] == pytest.approx(kappa, abs=1e-5)


@pytest.mark.parametrize(
    "key", ["module._target_=meant_modules.SwapsInSteps", "data._target_=meant_modules.SwapsInSource"]
)
def test_a_run_that_predicts_other_answers_than_it_scored_says_so_and_is_refused(data, photos, modules, key):
    output = cli("train", *quick(*data, key, "optimizer.lr=0.03", "trainer.max_epochs=2"), "run_dir=run", status=2)
    assert "differ by" in output
    assert not Path("run/metrics.json").exists()
    assert "would not predict what it was scored on" in cli("predict", "checkpoint=run", f"input={photos}", status=2)
    cli("train", "resume=run", "check_predict=false")
    assert metrics("run")["val"]["accuracy"] == 1
    cli("predict", "checkpoint=run", f"input={photos}")


def test_a_model_from_a_loader_that_normalises_is_refused_by_predict(photos):
    loader = DataLoader(TensorDataset(torch.randn(8, 3, 32, 32), torch.arange(8) % 2), batch_size=4)
    trainer = pl.Trainer(max_epochs=1, logger=False, enable_checkpointing=False, accelerator="cpu")
    trainer.fit(imgcls.ClassifierModule.for_data(["a", "b"], "test_resnet", pretrained=False), loader)
    trainer.save_checkpoint("model.ckpt")
    assert "trainer.predict" in cli("predict", "checkpoint=model.ckpt", f"input={photos}", status=2)


@pytest.mark.parametrize("model", ["net_lin", "small_cnn"])
def test_the_weights_of_stochastic_weight_averaging_are_saved_and_scored(data, photos, model, monkeypatch):
    averages = []
    swa = pl.callbacks.StochasticWeightAveraging
    transfer = swa.transfer_weights
    monkeypatch.setattr(
        swa, "transfer_weights", staticmethod(lambda *both: (averages.append(both[0]), transfer(*both)))
    )
    callback = (
        "+callbacks.swa={_target_:pytorch_lightning.callbacks.StochasticWeightAveraging,swa_lrs:0.01,swa_epoch_start:2}"
    )
    run = train(*data, f"model={model}", callback, "trainer.max_epochs=4")
    for name, average in averages[0].named_parameters():
        assert weights(run, "best")[name].equal(average)
    cli("predict", f"checkpoint={run}", f"input={photos / 'test'}", "probabilities=true")
    predicted = [float(row["p_cat"]) for row in rows("predictions.csv")]
    assert predicted == pytest.approx([float(row["p_cat"]) for row in rows(run / "predictions/test.csv")], abs=1e-4)


def test_an_own_optimiser_is_logged_as_it_is_and_keys_that_it_ignores_are_refused(data, modules):
    own, follows = (f"module._target_=meant_modules.{name}" for name in ("OwnSgd", "SgdAtTheKeysRate"))
    assert "its own SGD at 0.05, no schedule" in log_of(train(*data, own))
    assert "optimizer.lr would change nothing" in refused(*data, own, "optimizer.lr=0.1,0.2", "-m")
    assert "~space.optimizer.lr" in refused(*data, own, command="tune")
    assert "its own SGD at 0.2" in log_of(train(*data, follows, "optimizer.lr=0.2"))
    assert "scheduler would change nothing" in refused(*data, follows, "scheduler=cosine")


def test_predict_agrees_with_the_export_and_the_scores_after_training_in_bf16(data, photos, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    run = train(*data, "model=small_cnn", "trainer.precision=bf16-mixed")
    cli("export", f"checkpoint={run}", "output=model.pt")
    images = [Image.open(file).resize((8, 8)) for file in sorted(photos.glob("test/*/*.png"))]
    exported = torch.jit.load("model.pt")(torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2))
    assert imgcls.load(run).predict(images)["p_cat"].tolist() == pytest.approx(exported[:, 0].tolist(), abs=1e-5)
    predicted = imgcls.load(run).predict(sorted(photos.glob("test/*/*.png")))["p_cat"].tolist()
    assert predicted == pytest.approx([float(row["p_cat"]) for row in rows(run / "predictions/test.csv")], abs=1e-5)


@pytest.mark.parametrize(
    ("keys", "repository"),
    [
        ("model=vit_base", "google/vit-base-patch16-224"),
        ("model=vit_base model.name=vit_base_patch16_224.dino", "timm/vit_base_patch16_224.dino"),
    ],
)
def test_the_weights_that_are_fetched_are_those_that_the_name_says(data, monkeypatch, keys, repository):
    def download(asked, *_):
        raise imgcls.errors.UserError(f"asked for {asked}.")

    monkeypatch.setattr(starting_weights, "download", download)
    assert f"asked for {repository}." in refused(*data, *keys.split(), "data.image_size=16")


def test_init_from_takes_another_dropout(data):
    donor = train(*data, "model=small_cnn")
    run = train(*data, "model=small_cnn", "model.dropout=0.3", f"init_from={donor}", "optimizer.lr=0")
    assert "head included" in log_of(run)
    assert list(weights(run).values())[-2].equal(list(weights(donor).values())[-2])


@pytest.mark.parametrize(("offset", "step"), [(1.7e9, 1.5), (0, 1e30), (0, 1e-9)])
def test_regression_keeps_numbers_of_any_size(offset, step):
    class_folders("photos", each=10)
    truth = {
        f"{name}/{n}.png": offset + step * (n + 10 * at) for at, name in enumerate(["cat", "dog"]) for n in range(10)
    }
    write("photos/t.csv", "id,label\n" + "".join(f"{name},{value!r}\n" for name, value in truth.items()))
    run = train("data=csv", "data.table=photos/t.csv", "data.task=regression", report=True)
    scored = rows(run / "predictions/val.csv")
    errors = [float(row["label"]) - truth[row["image_id"]] for row in scored]
    scores = json.loads((run / "metrics.json").read_bytes(), parse_constant=pytest.fail)["val"]
    assert scores["mae"] == pytest.approx(np.abs(errors).mean(), rel=1e-4, abs=0)
    assert scores["rmse"] == pytest.approx(np.sqrt(np.square(errors).mean()), rel=1e-4, abs=0)
    predicted = imgcls.load(run).predict(Path("photos", scored[0]["image_id"]))["label"][0]
    assert predicted == pytest.approx(float(scored[0]["label"]), abs=step / 100, rel=0)
    assert "report failed" not in log_of(run)


def test_int8_is_judged_by_the_labels_that_the_run_had():
    class_folders("photos", each=10)
    table = "id,label\n" + "".join(f"{name}/{n}.png,{name}\n" for name in ("cat", "dog") for n in range(10))
    write("photos/t.csv", table)
    run = train("data=csv", "data.table=photos/t.csv", "optimizer.lr=0.03", "trainer.max_epochs=2")
    write("photos/t.csv", table.replace(",cat", ",kitten").replace(",dog", ",cat"))
    assert "accuracy 1.0000 to 1.0000" in cli("export", f"checkpoint={run}", "quantize=int8")

    run = train("data=folder", "data.root=photos")
    shutil.move("photos/cat", "photos/kitten")
    assert "no longer has cat/" in cli("export", f"checkpoint={run}", "quantize=int8", status=2)
