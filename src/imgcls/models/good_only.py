"""The LightningModule of `model=good_only`. docs/good-only.md says how to delete this part."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import UserError
from ..system.console import log
from ..tasks.batch import as_batch
from .classifier import Classifier
from .module import ClassifierModule
from .nets.patch_memory import PatchMemory

_MOST_TRIALS = 300  # training images that pass a second time
_LARGEST_GROUP = 1 / 4  # of the training images. Without a larger one, the memory would be another


class GoodOnlyModule(ClassifierModule):
    """Takes no gradient step. An epoch fills the network's memory, and held-out good images set its threshold."""

    def __init__(self, classifier: Classifier, **arguments: Any) -> None:
        super().__init__(classifier, **arguments)
        if not isinstance(classifier.net, PatchMemory) or "good_only" not in self.task.spec.decisions:
            raise UserError("GoodOnlyModule needs the network and the data that model=good_only sets.")
        if classifier.fusion or self.mixing or "subjects" in self.task.spec.decisions:
            raise UserError(
                "model=good_only judges single pictures as they are, so it takes no input columns, mixing or subjects. "
                "To keep the images of one part together, use data.group_column or data.group_pattern."
            )
        self.automatic_optimization = False
        self.trials: list[tuple[Tensor, Tensor]] = []  # some training images with their groups, for the threshold

    @property
    def net(self) -> Any:
        """The `PatchMemory`."""
        return self.classifier.net

    def setup(self, stage: str) -> None:
        """Take each sample's group from the data."""
        super().setup(stage)
        if stage != "fit":
            return
        if self.trainer.world_size > 1:
            raise UserError("model=good_only passes each image only once, on one device. Remove trainer=.")
        data = self._data().prepared  # type: ignore[union-attr]
        if not (data.targets[data.indices("val")] == 0).any():
            raise UserError("model=good_only sets its threshold on good validation images, and there are none.")
        self.groups, trained = torch.tensor(data.inventory.groups, dtype=torch.long), data.indices("train")
        sizes = self.groups[trained].bincount(minlength=len(self.groups))
        self.can_be_held_out = sizes[self.groups] <= _LARGEST_GROUP * len(trained)

    def training_step(self, batch: Any, batch_idx: int) -> None:  # type: ignore[override]
        """The data lets only good images train, and shuffles them."""
        if batch_idx == 0:  # weights that we start from know their images by other groups
            self.net.forget()
        batch = as_batch(batch)
        images, indices = self.classifier.normalise(batch.images), batch.indices.cpu()
        self.net.remember(images, self.groups[indices].to(self.device))
        is_kept = self.can_be_held_out[indices]
        if is_kept.any() and sum(len(groups) for _, groups in self.trials) < _MOST_TRIALS:
            self.trials.append((batch.images.cpu()[is_kept], self.groups[indices][is_kept]))

    def on_validation_epoch_end(self) -> None:
        """While fitting, set the threshold. Known defects have no say in it."""
        if self.trainer.state.fn == "fit" and not self.trainer.sanity_checking:
            indices, _, logits, targets = self.val_steps.take()
            threshold = self._threshold(logits[targets == 0, 0], self.groups[indices[targets == 0]])
            with torch.no_grad():
                self.net.head.bias -= threshold
            logits = logits - threshold
            losses = self.loss(logits, self.task.loss_targets(targets)).expand(len(logits))
            self.val_steps.append(indices, losses, logits, targets)
        self._score_split("val", calibrating=False)

    def _threshold(self, scores: Tensor, groups: Tensor) -> float:
        """From the good validation images, and from training images that are scored without their own group's patches."""
        while self.trials:
            images, own = self.trials.pop()
            logits = self.net(self.classifier.normalise(images.to(self.device)), own.to(self.device))
            scores, groups = torch.cat([scores, logits[:, 0].cpu()]), torch.cat([groups, own])
        # A new group is as likely to take any place among n others, so it exceeds the highest once in n + 1 times.
        wanted, count = self.net.false_alarms, len(groups.unique())
        self.task.spec.decisions["good_only"]["false_alarms"] = rate = max(wanted, round(1 / (count + 1), 4))
        log.info(f"The threshold comes from {len(scores):,} held-out good images, in {count:,} independent groups")
        if rate > wanted:
            log.warning(
                f"model.false_alarms={wanted:g} takes {round(1 / wanted) - 1:,} such groups, and these can back "
                f"{rate:.1%}. For fewer false alarms, add good images of other objects or scenes."
            )
        # Without the small step, rounding would decide the image that lies on the threshold.
        return float(np.quantile(scores.numpy(), 1 - rate, method="weibull")) + 1e-4

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """A run that is resumed after its epoch still states its rate."""
        super().on_load_checkpoint(checkpoint)
        self.task.spec.decisions["good_only"] |= checkpoint["classifier"]["spec"]["decisions"]["good_only"]

    def configure_optimizers(self) -> None:
        """There is nothing to optimise."""
