"""Lightning's callbacks and torchvision's transforms, added as their own docs would have it."""

import shutil
from pathlib import Path

import pytest
import pytorch_lightning as pl
import torch
from helpers import assert_same_run, cli, quick, refused, rows, train, weights

from imgcls import ClassifierModule, FolderDataModule
from imgcls.training.checkpoints import Checkpoints
from imgcls.training.ema import Ema
from imgcls.training.exact_resume import ExactResume
from imgcls.training.fit_head import FitHead
from imgcls.training.frozen_cache import FrozenCache
from imgcls.training.history import History

STOCK = "pytorch_lightning.callbacks"


@pytest.mark.parametrize("bar", ["RichProgressBar", "TQDMProgressBar"])
def test_a_progress_bar_needs_no_other_key(data, bar):
    output = cli("train", *quick(*data), f"+callbacks.bar._target_={STOCK}.{bar}", "run_dir=run")
    assert "Epoch 0" in output  # Lightning counts from 0, and we count from 1


def test_model_checkpoint_writes_beside_ours_and_counts_steps(data):
    keys = [f"+callbacks.all._target_={STOCK}.ModelCheckpoint", "+callbacks.all.save_top_k=-1"]
    run = train(*data, *keys, "logger=tensorboard", "trainer.max_epochs=2", "data.batch_size=11")
    written = sorted(file.relative_to(run / "checkpoints").as_posix() for file in run.rglob("*.ckpt"))
    assert written == ["best.ckpt", "last.ckpt", "lightning/epoch=0-step=3.ckpt", "lightning/epoch=1-step=6.ckpt"]


def transforms(*names):
    listed = ",".join(f"{{_target_:torchvision.transforms.v2.{name}}}" for name in names)
    return ["augment=kaggle", f"augment.transforms=[{listed}]"]


def test_torchvision_transforms_change_the_images_and_the_workers_do_not(data):
    keys = [*data, *transforms("RandomRotation,degrees:40", "RandomHorizontalFlip")]
    run = train(*keys)
    assert_same_run(run, train(*keys, "data.num_workers=2"))
    unturned = train(*data, *transforms("RandomRotation,degrees:0"), "data.can_flip=false")
    assert not all(map(torch.equal, weights(run).values(), weights(unturned).values()))
    assert_same_run(unturned, train(*data, *transforms("RandomHorizontalFlip"), "data.can_flip=false"))
    assert "remove Normalize" in refused(*data, *transforms("Normalize,mean:[0.5],std:[0.5]"))


def test_the_order_of_our_callbacks_does_not_matter(photos):
    def fit(step):
        shutil.rmtree("run", ignore_errors=True)
        pl.seed_everything(0)
        data = FolderDataModule(photos, image_size=16, batch_size=8)
        module = ClassifierModule.for_data(data, "test_resnet", pretrained=False, head_only=True)
        callbacks = [ExactResume(), FrozenCache(), FitHead(), Ema(), History(), Checkpoints()][::step]
        quiet = {"logger": False, "enable_progress_bar": False, "accelerator": "cpu"}
        pl.Trainer(max_epochs=2, callbacks=callbacks, default_root_dir="run", **quiet).fit(module, data)
        saved = torch.load(Path("run/checkpoints/last.ckpt"))["callbacks"]["History"]["rows"]
        assert [row["epoch"] for row in saved] == [1, 2]
        return weights("run"), [row["train_loss"] for row in rows("run/history.csv")]

    (one, losses), (other, other_losses) = fit(1), fit(-1)
    torch.testing.assert_close(one, other, rtol=0, atol=0)
    assert losses == other_losses


def test_a_module_of_the_users_own_takes_our_data(photos):
    class Plain(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer, self.shapes = torch.nn.Linear(3, 3), set()

        def training_step(self, batch, _):
            self.shapes.add(tuple(batch.images.shape[1:]))
            return torch.nn.functional.cross_entropy(self.layer(batch.images.mean(dim=(2, 3))), batch.targets)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    module, quiet = Plain(), {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
    pl.Trainer(max_epochs=1, accelerator="cpu", **quiet).fit(
        module, FolderDataModule(photos, image_size=12, batch_size="auto")
    )
    assert module.shapes == {(3, 12, 12)}
