"""An augmentation with only a few views of each image, so that frozen layers can run once for each."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..spec import Size
from .augment import Augmentation


@dataclass
class Mirror(Augmentation):
    """Shows each image as it is, or mirrored."""

    horizontal_flip: bool = True
    vertical_flip: bool = False

    def __post_init__(self) -> None:
        self.flips = ("horizontal",) * self.horizontal_flip + ("vertical",) * self.vertical_flip

    def views(self, images: Tensor) -> list[Tensor]:
        """Every form that the images can take."""
        views = [images]
        for flip in self.flips:
            views += [view.flip(3 if flip == "horizontal" else 2) for view in views]
        return views

    def per_batch(self, images: Tensor, size: Size) -> Tensor:
        views = torch.stack(self.views(images))
        chosen = torch.randint(len(views), (len(images),), device=images.device)
        return views[chosen, torch.arange(len(images), device=images.device)]
