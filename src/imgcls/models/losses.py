"""The default loss, class weights, and the losses that torch lacks.

Every loss takes logits and float targets of the same shape.
"""

import torch
from torch import Tensor, nn

from ..errors import UserError, some
from ..system.files import made_from_yaml
from ..tasks.kinds import Task


class BinaryCrossEntropy(nn.BCEWithLogitsLoss):
    """Class weights apply to the positives: torch's `weight` would scale a class's negatives alike."""

    def __init__(self, weight: Tensor | None = None) -> None:
        super().__init__(pos_weight=weight)


class FocalLoss(nn.Module):
    """Cross-entropy that counts easy images less (Lin et al., 2017)."""

    weight: Tensor | None

    def __init__(self, task: Task, gamma: float = 2.0, weight: Tensor | None = None) -> None:
        super().__init__()
        self.task, self.gamma = task, gamma
        self.register_buffer("weight", weight)

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        miss = 1 - (-self.task.log_loss(logits, targets)).exp()
        # Clamped, as the gradient of a fractional power is infinite at 0.
        return (miss.clamp(min=1e-6) ** self.gamma * self.task.log_loss(logits, targets, self.weight)).mean()


def mask_uncertain(loss: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """A hook before any loss. Where a target is NaN, the loss sees a certain and right "no", which adds nothing."""
    logits, targets, *others = inputs
    return logits.masked_fill(targets.isnan(), -30), targets.nan_to_num(0), *others


def default_loss(task: Task) -> nn.Module:
    """What `loss=auto` gives, for a module that is made without Hydra."""
    return made_from_yaml(f"loss/{task.default_loss}", without=("tasks", "class_weights"))


def class_weights_for(setting: object, task: Task, training_targets: Tensor) -> Tensor:
    """A loss's `weight`, for `loss.class_weights`."""
    if task.classes and setting == "balanced":
        counts = task.class_counts(training_targets).float()
        return task.loss_weights(counts.mean() / counts.clamp(min=1))
    weights = setting if isinstance(setting, list) else []
    if weights and len(weights) == len(task.classes) and all(isinstance(w, int | float) and w >= 0 for w in weights):
        return task.loss_weights(torch.tensor(weights, dtype=torch.float32))
    raise UserError(
        f"loss.class_weights={setting} must be balanced, or a number for each class: {some(task.classes, 30)}."
    )
