"""Mixup and CutMix: training on blends of two images and of their targets."""

import torch
from torch import Tensor
from torchvision.transforms import v2


class Mixing:
    def __init__(self, mixup: float = 0.0, cutmix: float = 0.0, probability: float = 1.0) -> None:
        """`mixup` and `cutmix` are the alphas of the Beta draws; 0 turns one off."""
        self.methods = [method(alpha=alpha) for method, alpha in ((v2.MixUp, mixup), (v2.CutMix, cutmix)) if alpha]
        self.probability = probability

    def __call__(self, images: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        if not self.methods or torch.rand(()) >= self.probability:
            return images, targets
        method = self.methods[int(torch.randint(len(self.methods), ()))]
        return method(images if images.is_floating_point() else images / 255, targets)
