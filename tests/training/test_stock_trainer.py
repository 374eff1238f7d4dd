"""The module and the DataModules under a Trainer of the user's own, with no Hydra."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import pytorch_lightning as pl
import torch
from helpers import ROOT, rows, write
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger
from pytorch_lightning.tuner import Tuner
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import imgcls
from imgcls import ClassifierModule, CsvDataModule, FolderDataModule
from imgcls.errors import UserError

QUIET = {"accelerator": "cpu", "enable_progress_bar": False, "enable_model_summary": False}


def trainer_with(**arguments):
    return pl.Trainer(**QUIET | {"max_epochs": 2, "logger": False} | arguments)


def own_net(outputs=3):
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, outputs))


@pytest.fixture
def folder(photos):
    return FolderDataModule(photos, image_size=32, batch_size=8)


def test_all_four_stages_and_both_ways_of_loading(folder, photos):
    assert folder.classes == ["cat", "dog", "owl"]
    module = ClassifierModule.for_data(folder, "resnet10t", pretrained=False, lr=4e-3)
    trainer = pl.Trainer(max_epochs=2, **QUIET)
    trainer.fit(module, folder)
    assert set(trainer.validate(module, folder)[0]) == {"val_loss", "val_accuracy"}
    (tested,) = trainer.test(module, folder)
    predicted = torch.cat(trainer.predict(module, folder))
    assert predicted.shape == (15, 3)
    right = predicted.argmax(dim=1) == torch.arange(3).repeat_interleave(5)
    assert tested["test_accuracy"] == pytest.approx(right.float().mean().item())

    path = trainer.checkpoint_callback.best_model_path
    again = ClassifierModule.load_from_checkpoint(path)
    assert again.hparams.lr == 4e-3
    torch.testing.assert_close(torch.cat(trainer_with().predict(again, FolderDataModule(photos))), predicted)
    table = imgcls.load(path, "cpu").predict(sorted((photos / "test").glob("*/*.png")))
    assert table[["p_cat", "p_dog", "p_owl"]].to_numpy() == pytest.approx(predicted.numpy(), abs=1e-5)


def test_lightnings_own_callbacks_tuner_and_logger(folder):
    module = ClassifierModule.for_data(folder, own_net())
    best = ModelCheckpoint(monitor="val_accuracy", mode="max")
    stop = EarlyStopping("val_accuracy", mode="max", patience=2)
    trainer = trainer_with(max_epochs=50, callbacks=[best, stop], logger=CSVLogger("logs"))
    Tuner(trainer).lr_find(module, datamodule=folder, num_training=20)
    assert module.lr != 1e-3
    trainer.fit(module, folder)
    assert trainer.optimizers[0].param_groups[0]["initial_lr"] == module.lr
    assert 0 < stop.stopped_epoch < 49
    logged = rows(Path(trainer.logger.log_dir, "metrics.csv"))
    assert max(float(row["val_accuracy"] or 0) for row in logged) == pytest.approx(best.best_model_score.item())
    assert any(row["train_loss"] for row in logged)


def test_the_tuner_sets_the_batch_size(folder):
    module = ClassifierModule.for_data(folder, own_net())
    found = Tuner(trainer_with()).scale_batch_size(module, datamodule=folder, max_trials=2, steps_per_trial=1)
    assert folder.batch_size == found != 8


def test_a_network_of_ones_own_is_handed_over_again(folder, photos):
    module = ClassifierModule.for_data(folder, own_net(), lr=0.05)
    trainer = trainer_with(max_epochs=5)
    trainer.fit(module, folder)
    path = trainer.checkpoint_callback.best_model_path
    with pytest.raises(UserError, match="net="):
        ClassifierModule.load_from_checkpoint(path)
    again = ClassifierModule.load_from_checkpoint(path, net=own_net())
    torch.testing.assert_close(again.state_dict(), module.state_dict())
    assert imgcls.load(path, "cpu", net=own_net()).predict(photos / "test/owl/0.png").label[0] == "owl"


def test_a_loader_of_ones_own_is_taken_as_it_comes():
    labels = torch.arange(40) % 2
    images = torch.randn(40, 3, 8, 8, generator=torch.Generator().manual_seed(0)) + labels.view(-1, 1, 1, 1) - 0.5
    loader, net = DataLoader(TensorDataset(images, labels), batch_size=7), own_net(2)
    module = ClassifierModule.for_data(["dark", "light"], net, optimizer=partial(torch.optim.SGD, lr=0.5))
    trainer = trainer_with(max_epochs=4)
    trainer.fit(module, loader, loader)
    assert trainer.validate(module, loader)[0]["val_accuracy"] == 1
    torch.testing.assert_close(module(images), net(images))


def test_a_table_with_no_test_split_predicts_its_validation_images(photos):
    lines = [f"{file.relative_to(photos).as_posix()},{file.parent.name}" for file in photos.glob("train/*/*")]
    data = CsvDataModule(write("t.csv", "\n".join(["id,label", *lines])), photos, image_size=16)
    predicted = trainer_with().predict(ClassifierModule.for_data(data, own_net()), data)
    assert len(torch.cat(predicted)) == data.prepared.inventory.splits.count("val") > 0


def test_data_with_other_classes_is_refused(folder):
    with pytest.raises(UserError, match="classes"):
        trainer_with().validate(ClassifierModule.for_data(["dog", "cat", "owl"], own_net()), folder)


ON_TWO_PROCESSES = """
import json, sys
import pytorch_lightning as pl
from imgcls import ClassifierModule, FolderDataModule

class Watch(pl.Callback):
    seen = []
    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        self.seen += [(trainer.current_epoch, index) for index in batch.indices.tolist()]

data = FolderDataModule(sys.argv[1], image_size=32, batch_size=4)
module = ClassifierModule.for_data(data, "resnet10t", pretrained=False, lr=4e-3)
trainer = pl.Trainer(max_epochs=2, accelerator="cpu", devices=2, strategy="ddp", callbacks=[Watch()])
trainer.fit(module, data)
result = {"seen": Watch.seen, "val": trainer.validate(module, data), "test": trainer.test(module, data)}
result["predicted"] = sum(map(len, trainer.predict(module, data)))
trainer.save_checkpoint("end.ckpt")
open(f"rank{trainer.global_rank}.json", "w").write(json.dumps(result))
"""


def test_two_processes_see_each_image_once_and_score_as_one_does(photos, folder):
    done = subprocess.run([sys.executable, write("two.py", ON_TWO_PROCESSES), photos], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    first, second = (json.loads(Path(f"rank{rank}.json").read_bytes()) for rank in (0, 1))
    module = ClassifierModule.load_from_checkpoint("end.ckpt")
    assert first["test"][0] == pytest.approx(trainer_with().test(module, folder)[0], abs=1e-5)
    assert first["val"] == second["val"]
    expected = [[epoch, index] for epoch in (0, 1) for index in folder.prepared.inventory.indices("train").tolist()]
    assert sorted(first["seen"] + second["seen"]) == expected
    assert first["predicted"] + second["predicted"] == 15


def test_the_defaults_are_those_of_the_configs():
    from hydra.utils import instantiate
    from omegaconf import OmegaConf

    from imgcls.data.augment import light_augmentation
    from imgcls.data.options import DataOptions
    from imgcls.models.losses import default_loss
    from imgcls.spec import DataSpec
    from imgcls.tasks.kinds import TASKS
    from imgcls.tasks.targets import Tasks

    light = OmegaConf.load(ROOT / "configs/augment/light.yaml")
    assert instantiate(light, horizontal_flip=True) == light_augmentation(can_flip=True)
    for name, kind in TASKS.items():
        keys = OmegaConf.to_container(OmegaConf.load(ROOT / f"configs/loss/{kind.default_loss}.yaml"))
        theirs = instantiate({key: value for key, value in keys.items() if key not in ("tasks", "class_weights")})
        logits, targets = torch.tensor([[1.0, -2.0]]), torch.tensor([[0.0, 1.0]])
        assert default_loss(Tasks(DataSpec(name, ("a", "b"))))(logits, targets) == theirs(logits, targets)
    base = OmegaConf.to_container(OmegaConf.load(ROOT / "configs/base/data.yaml"))
    assert DataOptions(**base | {"split_seed": 26}) == DataOptions()
