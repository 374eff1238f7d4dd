"""Mixup and CutMix: training on blends of two images and of their targets."""

import torch
from torch import Tensor, nn
from torchvision.transforms import v2

from ..errors import SettingError


class Mixing(nn.Module):
    """Blends the images of a training batch with one another, and their targets alike."""

    def __init__(self, mixup: float = 0.0, cutmix: float = 0.0, probability: float = 1.0) -> None:
        """`mixup` and `cutmix` are the alphas of the Beta draws; 0 turns one off."""
        super().__init__()
        if not all(isinstance(value, int | float) and value >= 0 for value in (mixup, cutmix, probability)):
            raise SettingError("mixing.mixup, mixing.cutmix and mixing.probability must be numbers, 0 or more.")
        self.methods = [
            method(alpha=float(alpha)) for method, alpha in ((v2.MixUp, mixup), (v2.CutMix, cutmix)) if alpha
        ]
        self.probability = probability

    def forward(self, images: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        if not (self.training and self.methods) or torch.rand(()) >= self.probability:
            return images, targets
        method = self.methods[int(torch.randint(len(self.methods), ()))]
        return method(images if images.is_floating_point() else images / 255, targets)
