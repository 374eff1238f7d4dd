"""The LightningModule, around any network and any task."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torch.optim.lr_scheduler import ReduceLROnPlateau

from ..errors import UserError
from ..evaluation.metrics import choose_metric, gain, metric_names, score
from ..evaluation.step_results import StepResults
from ..spec import DataSpec
from ..system.console import log
from ..tasks.batch import Batch, as_batch
from ..tasks.interface import TrainingData
from .checkpoint import add_description, read_checkpoint, restore_calibration, restore_classifier
from .classifier import Classifier
from .losses import default_loss, mask_uncertain
from .mixing import mix
from .optimization import choose_rate, parameter_groups, schedule_config
from .parallel import data_parallel, gather_columns, join_parts
from .plan import classifier_for
from .schedules import default_schedule
from .sizing import room_on
from .split_results import SplitResults, results_for, training_score_stride
from .step_guards import changes_the_logits, loss_and_clean_logits


class ClassifierModule(LightningModule):
    """Trains and scores a `Classifier`. `compute_loss` is the training step: edit it here, or in a subclass.

    `loss` takes logits and float targets of the same shape; by default it suits the task. `optimizer` makes one
    from groups of parameters, as `partial(torch.optim.SGD, momentum=0.9)` does; by default it is AdamW.
    `scheduler` makes one from the optimiser. The other arguments are the config keys of the same names.
    """

    def __init__(
        self,
        classifier: Classifier,
        *,
        loss: nn.Module | None = None,
        optimizer: Callable[..., torch.optim.Optimizer] | None = None,
        scheduler: Callable[..., Any] | None = default_schedule,
        mixing: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]] | None = None,
        metric: str = "auto",
        head_only: bool = False,
        lr: float | None = None,
        metric_mode: str | None = None,
        frozen: Sequence[str] = (),
        head_lr_scale: float = 1.0,
        layer_decay: float = 1.0,
        parallel_gpus: Sequence[int] = (),
    ) -> None:
        super().__init__()
        lr = choose_rate(lr, optimizer)
        self.save_hyperparameters(ignore=["classifier", "loss", "optimizer", "scheduler", "mixing", "parallel_gpus"])
        self.classifier, self.task = classifier, classifier.tasks
        self.loss = default_loss(self.task) if loss is None else loss
        if self.task.spec.decisions.get("uncertain") == "ignore":
            self.loss.register_forward_pre_hook(mask_uncertain)
        self.make_optimizer, self.make_scheduler, self.mixing = optimizer or torch.optim.AdamW, scheduler, mixing
        self.lr, self.head_lr_scale, self.layer_decay, self.head_only = lr, head_lr_scale, layer_decay, head_only
        self.metric, self.metric_mode = choose_metric(self.task, metric, metric_mode)
        self.parallel_gpus = list(parallel_gpus)

        self.scores: dict[str, float] = {}  # of the epoch in progress
        self.train_steps, self.val_steps = StepResults(), SplitResults(classifier)
        self.inputs_digest = ""  # of what a subclass learns from beside the data, which a resume must find unchanged
        self.score_stride = 1  # every how many training batches one counts in the epoch's scores
        classifier.freeze(list(frozen), head_only)
        if head_only or not classifier.training:
            self.train()

    @classmethod
    def for_data(
        cls,
        data: TrainingData | DataSpec | Sequence[str],
        net: str | nn.Module,
        pretrained: bool | str | Path = True,
        **arguments: Any,
    ) -> Self:
        """A module whose network is sized for `data`: a DataModule of ours, a list of class names or a `DataSpec`.

        `net` is a timm name, or a network with an output for each class. `arguments` go to the constructor.
        """
        return cls(classifier=classifier_for(data, net, pretrained), **arguments)

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: str | Path, *args: Any, net: nn.Module | None = None, **kwargs: Any
    ) -> Self:
        """Lightning's, with the network rebuilt first. A `net`, `loss` or `optimizer` of your own is passed again."""
        path = Path(checkpoint_path)
        classifier = restore_classifier(read_checkpoint(path), path, net)
        return super().load_from_checkpoint(path, *args, classifier=classifier, **kwargs)

    def forward(self, images: Tensor, /, **inputs: Tensor) -> Tensor:
        """The logits. The classifier normalises the images. `inputs` are `batch.inputs`, which is usually empty."""
        if len(self.parallel_gpus) > 1:
            return data_parallel(self.classifier, images, inputs, self.parallel_gpus)
        return self.classifier(images, inputs)

    def logits_and_features(self, images: Tensor, /, **inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Also what the output layer was given, N × `classifier.feature_count`, from the same pass."""
        with self.classifier.watching_head() as seen:
            logits = self(images, **inputs)
        return logits, join_parts(seen, self.parallel_gpus) if len(self.parallel_gpus) > 1 else seen[-1]

    def compute_loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The loss, and logits for the training scores. It also gives `val_loss`, where `self.training` is false.

        `batch.images` are N×C×H×W: uint8, or floats from 0 to 1 once they are augmented. `batch.another_view()` augments
        the same images anew. Mixup changes neither, so under it only `self(batch.images)` matches that view.
        `self.log` works here. The validation and test metrics use the plain logits, and not those that this returns.
        """
        images, inputs, targets = batch.images, batch.inputs, self.task.loss_targets(batch.targets)
        if self.mixing and self.training:  # mixup or CutMix
            images, inputs, targets = mix(self.mixing, images, inputs, targets)
        logits = self(images, **inputs)
        return self.loss(logits, targets), logits

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        """Return the loss of a batch, and keep what the epoch's scores need."""
        batch = as_batch(batch)
        loss, logits = self.compute_loss(batch)
        if batch_idx % self.score_stride == 0:
            predictions, targets = self.task.for_training_scores(logits.detach(), batch.targets)
            self.train_steps.append(loss.detach().expand(len(logits)), predictions, targets)
        self.scores["lr"] = self.trainer.optimizers[0].param_groups[0]["lr"]
        return loss if batch.weight == 1 else loss * batch.weight

    def compute_metrics(self, predictions: Tensor, targets: Tensor) -> dict[str, float]:
        """The scores of a whole split, with every image once. Each is logged, as `val_NAME` or `test_NAME`."""
        names = [name for name in (*self.task.headline, self.metric) if name in metric_names(self.task.spec)]
        return score(self.task.spec, predictions, targets, names)

    def train(self, mode: bool = True) -> Self:
        """Under `head_only`, batch norm stays in evaluation mode, or the body's statistics would still move."""
        super().train(mode)
        for layer in self.classifier.modules() if self.head_only else []:
            if getattr(layer, "track_running_stats", False):
                layer.eval()
        return self

    def prepare_data(self) -> None:
        """Lightning calls this in one process of each machine, which so builds the image cache for the others."""
        if data := self._data():
            data.connect(self.classifier.needs())

    def setup(self, stage: str) -> None:
        """Tell the DataModule, in every process, what the model expects and how many images fit on the device."""
        if data := self._data():
            data.connect(self.classifier.needs())
            data.fit_to_devices(self.trainer, partial(room_on, self.classifier), len(self.parallel_gpus) or 1)

    def on_train_epoch_start(self) -> None:
        """Record which images the weights learn from, and forget the scores of the epoch before."""
        if data := self._data():
            self.classifier.record = data.record_after_training(self.classifier.record)
        self.scores, self.train_steps = {}, StepResults()
        self.score_stride = training_score_stride(self.trainer.train_dataloader, self.task)

    def on_validation_start(self) -> None:
        """Make room for the results. Of a very large split, only each image's likeliest classes are kept."""
        self.val_steps = results_for(self.trainer.val_dataloaders, self.classifier, self.metric)

    def on_test_start(self) -> None:
        """The same as in validation."""
        self.val_steps = results_for(self.trainer.test_dataloaders, self.classifier, self.metric)

    def validation_step(self, batch: Any, batch_idx: int) -> None:
        """Keep the loss and the logits of a batch, to score the whole split at its end."""
        batch = as_batch(batch)
        loss, logits = loss_and_clean_logits(self, self.compute_loss, batch)
        self.val_steps.append(batch.indices, loss.expand(len(logits)), logits, batch.targets)

    def test_step(self, batch: Any, batch_idx: int) -> None:
        """The same as in validation."""
        ClassifierModule.validation_step(self, batch, batch_idx)  # and not a subclass's, which may log val_ names

    def predict_step(self, batch: Any, batch_idx: int) -> Tensor:
        """A probability for each class, or the number in regression."""
        images = batch if isinstance(batch, Tensor) else batch[0]
        return self.classifier.activate(self(images, **getattr(batch, "inputs", {})))

    def on_validation_epoch_end(self) -> None:
        """Log `val_loss` and the metrics. While training, it also calibrates the probabilities."""
        self._score_split("val", calibrating=self.trainer.state.fn == "fit" and not self.trainer.sanity_checking)

    def on_test_epoch_end(self) -> None:
        """Log `test_loss` and the metrics."""
        self._score_split("test", calibrating=False)

    def on_train_epoch_end(self) -> None:
        """Log the training scores, and `val_score`: the chosen metric, signed so that more is better."""
        if self.train_steps.rows:
            losses, predictions, targets = gather_columns(self.train_steps, self.trainer.world_size > 1)
            self._log_scores("train", losses, score(self.task.spec, predictions, targets, self.task.headline))
            self.log("lr", self.scores["lr"], sync_dist=True)
        if (value := self.epoch_scores().get(f"val_{self.metric}")) is not None:
            val_score = self.trainer.strategy.broadcast(gain(self.metric, value, self.metric_mode))
            self.log("val_score", val_score, logger=False, sync_dist=True)
            if isinstance(scheduler := self.lr_schedulers(), ReduceLROnPlateau):
                scheduler.step(val_score)

    def epoch_scores(self) -> dict[str, float]:
        """All that was logged in this epoch. Lightning also remembers the validation scores of earlier ones."""
        logged = {name: float(value) for name, value in self.trainer.callback_metrics.items()}
        stale = ("test_",) if "val_loss" in self.scores else ("test_", "val_")
        current = {name: value for name, value in logged.items() if not name.startswith(stale)}
        return self.scores | {
            name: current[name] for name in current if name not in (*self.scores, "step", "val_score")
        }

    def _data(self) -> TrainingData | None:
        """The Trainer's DataModule, if it is one of ours."""
        data = getattr(self._trainer, "datamodule", None)
        return data if isinstance(data, TrainingData) else None

    def _score_split(self, stage: str, calibrating: bool) -> None:
        results = self.val_steps
        if results.rows:  # a step of one's own may not call ours
            results.finish(self.trainer, calibrating)
            metrics = self.compute_metrics(results.predictions, results.targets)  # type: ignore[arg-type]
            self._log_scores(stage, results.losses, metrics)

    def _log_scores(self, stage: str, losses: Tensor, metrics: dict[str, float]) -> None:
        scores = {f"{stage}_{name}": float(value) for name, value in ({"loss": losses.mean()} | metrics).items()}
        self.scores |= scores
        self.log_dict(scores, prog_bar=stage == "val", sync_dist=True)

    def configure_optimizers(self) -> Any:
        """One optimiser for every trainable parameter, also those of the loss and those that a subclass adds."""
        groups = parameter_groups(self, self.classifier, self.lr, self.head_lr_scale, self.layer_decay)
        optimizer = self.make_optimizer(groups)
        if self.make_scheduler is None:
            return optimizer
        return [optimizer], [schedule_config(self.make_scheduler, optimizer, self.trainer)]

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        """Lightning would step a plateau schedule after the checkpoint is written, so a resume would lose a step."""
        if not isinstance(scheduler, ReduceLROnPlateau):
            scheduler.step()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Describe the model, so that the checkpoint predicts with no config, no data and none of this class."""
        own_forward = type(self).__name__ if changes_the_logits(self, self.classifier) else ""
        add_description(checkpoint, self.classifier, self.trainer.precision, own_forward)
        checkpoint["inputs_digest"] = self.inputs_digest

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Restore what is not a tensor. The class weights of a loss that was not passed again are dropped."""
        restore_calibration(self.classifier, checkpoint)
        if self._trainer and self.trainer.state.fn == "fit":
            self.require_same_inputs(checkpoint.get("inputs_digest"))
        elif data := self._data():  # these weights may have learned from images that are about to be scored
            data.connect(self.classifier.needs())
        weights = checkpoint["state_dict"]
        if lost := [name for name in weights if name.startswith("loss.") and name not in self.state_dict()]:
            log.warning(f"The checkpoint's loss had {', '.join(lost)}. To train on with it, pass that loss= again.")
            checkpoint["state_dict"] = {name: tensor for name, tensor in weights.items() if name not in lost}

    def require_same_inputs(self, digest: str | None) -> None:
        if digest and digest != self.inputs_digest:
            raise UserError(
                f"What {type(self).__name__} learns from beside the data, such as a teacher or unlabelled images, has "
                "changed since this run began, so it cannot be resumed. Put that back, or start a new run."
            )
