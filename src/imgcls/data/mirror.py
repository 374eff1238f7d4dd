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
        views = self.views(images)
        if len(views) == 1:
            return images
        chosen = torch.randint(len(views), (len(images),), device=images.device)
        return torch.stack(views)[chosen, torch.arange(len(images), device=images.device)]


def has_fixed_views(augmentation: Augmentation) -> bool:
    """Whether all that it does is to pick one of its `views` for each image, so that caching them pays."""
    return not augmentation.works_per_image and type(augmentation).per_batch in (
        Augmentation.per_batch,
        Mirror.per_batch,
    )
