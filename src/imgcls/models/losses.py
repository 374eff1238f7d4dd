"""The losses that torch lacks. Every loss takes logits and float targets of the same shape."""

from torch import Tensor, nn

from ..tasks import Task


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
