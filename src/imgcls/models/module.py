"""The one LightningModule, around any network and any task."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR, ReduceLROnPlateau

from ..errors import DivergedError
from ..evaluation.metrics import gain, score
from ..spec import Batch
from .calibration import calibrate
from .checkpoint import describe
from .classifier import Classifier
from .mixing import Mixing
from .optimizers import OptimizerRecipe
from .parallel import data_parallel, gather_columns, gather_once
from .step_results import StepResults


class ClassifierModule(LightningModule):
    def __init__(
        self,
        classifier: Classifier,
        loss: nn.Module,
        optimizer: OptimizerRecipe,
        scheduler: Callable[..., Any] | None,
        mixing: Mixing,
        metric: str,
        head_only: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.classifier, self.task, self.loss = classifier, classifier.task, loss
        self.make_optimizer, self.make_scheduler, self.mixing = optimizer, scheduler, mixing
        self.metric, self.head_only, self.seed = metric, head_only, seed
        self.parallel_gpus: list[int] = []  # under trainer=dp
        self.scores: dict[str, float] = {}  # of the epoch in progress
        self.train_steps, self.val_steps = StepResults(), StepResults()

    def forward(self, images: Tensor) -> Tensor:
        if len(self.parallel_gpus) > 1:
            return data_parallel(self.classifier, images, self.parallel_gpus)
        return self.classifier(images)

    def compute_loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        images, targets = self.mixing(batch.images, self.task.loss_targets(batch.targets))
        logits = self(images)
        return self.loss(logits, targets), logits

    def train(self, mode: bool = True) -> "ClassifierModule":
        super().train(mode)
        for layer in self.modules() if self.head_only else []:
            if getattr(layer, "track_running_stats", False):
                layer.eval()  # or the body's batch-norm statistics would still move
        return self

    def on_train_epoch_start(self) -> None:
        # A resumed epoch draws what the unbroken one would, and each rank draws its own.
        sequence = np.random.SeedSequence([self.seed, self.current_epoch, self.global_rank])
        torch.manual_seed(int(sequence.generate_state(1)[0]))
        self.scores = {}
        self.train()
        self._place_schedule()

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        loss, logits = self.compute_loss(batch)
        self.train_steps.append(loss.detach().expand(len(logits)), self.task.condense(logits.detach()), batch.targets)
        self.scores["lr"] = self.trainer.optimizers[0].param_groups[0]["lr"]
        return loss if batch.weight == 1 else loss * batch.weight

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self.val_steps.append(batch.indices, self(batch.images), batch.targets)

    def on_validation_epoch_end(self) -> None:
        _, logits, targets = gather_once(self.val_steps)
        if not logits.isfinite().all():
            raise DivergedError(self.current_epoch)
        calibrate(self.classifier, logits, targets)
        loss = self.loss(logits.to(self.device), self.task.loss_targets(targets.to(self.device)))
        names = [name for name in (*self.task.headline, self.metric) if name != "loss"]
        self._record("val", loss, self.task.rounded(self.classifier.activate(logits)), targets, names)

    def on_train_epoch_end(self) -> None:
        losses, predictions, targets = gather_columns(self.train_steps)
        self._record("train", losses.mean(), predictions, targets, list(self.task.headline))
        self.log_dict({"step": float(self.current_epoch + 1), **self.scores})
        if "val_loss" in self.scores:
            # The chosen metric, signed so that more is better, for early stopping and the plateau schedule.
            val_score = gain(self.metric, self.scores[f"val_{self.metric}"])
            self.log("val_score", val_score, logger=False)
            if isinstance(scheduler := self.lr_schedulers(), ReduceLROnPlateau):
                scheduler.step(val_score)

    def _record(self, stage: str, loss: Tensor, predictions: Tensor, targets: Tensor, names: list[str]) -> None:
        scores = {"loss": loss.item(), **score(self.task.spec, predictions, targets, names)}
        self.scores |= {f"{stage}_{name}": value for name, value in scores.items()}

    def configure_optimizers(self) -> Any:
        optimizer = self.make_optimizer(self.classifier)
        if self.make_scheduler is None:
            return optimizer
        if "total_steps" in inspect.signature(self.make_scheduler).parameters:
            scheduler = self.make_scheduler(optimizer, total_steps=self.trainer.estimated_stepping_batches)
            return [optimizer], [{"scheduler": scheduler, "interval": "step"}]
        return [optimizer], [{"scheduler": self.make_scheduler(optimizer), "monitor": "val_score", "strict": False}]

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        # Lightning steps a plateau schedule after the checkpoint is written, so a resume would lose a step.
        if not isinstance(scheduler, ReduceLROnPlateau):
            scheduler.step()

    def _place_schedule(self) -> None:
        """A run may resume with more epochs, or with other steps an epoch, than its checkpoint's schedule had."""
        for config in self.trainer.lr_scheduler_configs:
            if not isinstance(scheduler := config.scheduler, LambdaLR):
                continue
            if config.interval == "step":
                steps = math.ceil(self.trainer.num_training_batches / self.trainer.accumulate_grad_batches)
                scheduler.last_epoch = self.current_epoch * steps
            for group, factor in zip(scheduler.optimizer.param_groups, scheduler.lr_lambdas, strict=True):
                group["lr"] = group["initial_lr"] * factor(scheduler.last_epoch)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(describe(self.classifier))
