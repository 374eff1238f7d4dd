"""Mixup and CutMix: training on blends of two images and of their targets."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.special import betaincinv
from torch import Tensor, nn

from ..errors import SettingError
from ..tasks.input_columns import Inputs

_QUANTILES = 4096


class Mixing(nn.Module):
    """Blends each image of a training batch with the one before it, and their targets alike.

    It draws on the images' device and never branches on a draw, so that a CUDA graph can replay it.
    """

    shares: Tensor
    is_cut: Tensor

    def __init__(self, mixup: float = 0.0, cutmix: float = 0.0, probability: float = 1.0) -> None:
        """`mixup` and `cutmix` are the alphas of the Beta draws; 0 turns one off."""
        super().__init__()
        if not all(isinstance(value, int | float) and value >= 0 for value in (mixup, cutmix, probability)):
            raise SettingError("mixing.mixup, mixing.cutmix and mixing.probability must be numbers, 0 or more.")
        self.probability = probability
        # Not every device can draw from a Beta distribution, so a draw picks one of its quantiles.
        levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
        shares = [share for alpha in (mixup, cutmix) if alpha for share in betaincinv(alpha, alpha, levels)]
        is_cut = [cuts for alpha, cuts in ((mixup, False), (cutmix, True)) if alpha for _ in levels]
        self.register_buffer("shares", torch.tensor(shares, dtype=torch.float32), persistent=False)
        self.register_buffer("is_cut", torch.tensor(is_cut, dtype=torch.bool), persistent=False)

    def forward(self, images: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        if not (self.training and len(self.shares)):
            return images, targets
        images, device = images if images.is_floating_point() else images / 255, images.device
        drawn = torch.randint(len(self.shares), (1,), device=device)
        chance, x, y = torch.rand(3, 1, device=device)
        share = self.shares[drawn] * (chance < self.probability)  # of the other image
        height, width = images.shape[2:]
        box = _near(y, share.sqrt(), height)[:, None] & _near(x, share.sqrt(), width)
        pixel_shares = torch.where(self.is_cut[drawn], box.float(), share)
        share = pixel_shares.mean()  # a box may reach past the edge
        blended = targets.lerp(targets.roll(1, dims=0), share)
        # Where nothing is blended, the other image's uncertain labels must not spread.
        return images.lerp(images.roll(1, dims=0), pixel_shares), torch.where(share > 0, blended, targets)


def mix(
    mixing: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]], images: Tensor, inputs: Inputs, targets: Tensor
) -> tuple[Tensor, dict[str, Tensor], Tensor]:
    """Blends the input columns too, as it does the targets."""
    rows = [targets, *inputs.values()]
    images, blended = mixing(images, torch.cat(rows, dim=1))
    targets, *columns = blended.split([row.shape[1] for row in rows], dim=1)
    return images, dict(zip(inputs, columns, strict=True)), targets


def _near(centre: Tensor, length: Tensor, pixels: int) -> Tensor:
    """Which pixels of a side lie in a stretch of it. The side runs from 0 to 1."""
    places = (torch.arange(pixels, device=centre.device) + 0.5) / pixels
    return (places - centre).abs() < length / 2
