"""The callback that makes a resumed run repeat an unbroken one."""

import math

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch.optim.lr_scheduler import LambdaLR

from ..data.batching.loaders import position


class ExactResume(Callback):
    """Makes each epoch depend on its number and the checkpoint, and not on what ran before it in the process."""

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        """Seed dropout and augmentation from (seed, epoch, rank), and put the schedule where the run has got to."""
        sequence = np.random.SeedSequence([self.seed, trainer.current_epoch, trainer.global_rank])
        torch.manual_seed(int(sequence.generate_state(1)[0]))
        _, batches_done = position(trainer)
        # A run may resume with more epochs, or with other steps an epoch, than its checkpoint's schedule had.
        for config in trainer.lr_scheduler_configs:
            if not isinstance(scheduler := config.scheduler, LambdaLR):
                continue
            if config.interval == "step":
                steps = math.ceil(trainer.num_training_batches / trainer.accumulate_grad_batches)
                scheduler.last_epoch = trainer.current_epoch * steps + batches_done // trainer.accumulate_grad_batches
            for group, factor in zip(scheduler.optimizer.param_groups, scheduler.lr_lambdas, strict=True):
                group["lr"] = group["initial_lr"] * factor(scheduler.last_epoch)
