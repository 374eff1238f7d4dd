"""Training steps on a copy of the model, outside any Trainer: for finding a rate, and for timing."""

import copy
import itertools
from collections.abc import Iterator

import torch
from pytorch_lightning.utilities import move_data_to_device

from ..data.datamodule import ImageDataModule
from ..models.accelerators import autocast
from ..models.module import ClassifierModule
from ..models.optimization import parameter_groups


class Trial:
    """A copy of the module on the device, with an optimiser of its own."""

    def __init__(self, module: ClassifierModule, data: ImageDataModule, device: torch.device) -> None:
        self.module, self.data, self.device = copy.deepcopy(module).to(device).train(), data, device
        groups = parameter_groups(
            self.module, self.module.classifier, module.lr, module.head_lr_scale, module.layer_decay
        )
        self.optimizer = self.module.make_optimizer(groups)

    def steps(self) -> Iterator[torch.Tensor]:
        """The loss of each step, without end."""
        precision = self.module.classifier.precision
        scaler = torch.amp.GradScaler(self.device.type, enabled=precision == "16-mixed")
        loader = self.data.train_dataloader()
        for epoch in itertools.count():
            loader.sampler.set_epoch(epoch)  # type: ignore[attr-defined]
            for batch in loader:
                moved = self.data.for_training(move_data_to_device(batch, self.device))
                with autocast(self.device.type, precision):
                    loss, _ = self.module.compute_loss(moved)
                self.optimizer.zero_grad()
                scaler.scale(loss).backward()
                scaler.step(self.optimizer)
                scaler.update()
                yield loss.detach()
