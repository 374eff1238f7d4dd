"""An augmentation with only a few views of each image, so that frozen layers can run once for each."""

from dataclasses import dataclass

from torch import Tensor

from ..spec import Size
from .augment import Augmentation, pick_views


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
        return pick_views(self.views(images))[0]


def has_fixed_views(augmentation: Augmentation) -> bool:
    """Whether all that it does is to pick one of `views_of` for each image."""
    kind = type(augmentation)
    return kind.per_image is Augmentation.per_image and kind.per_batch in (Augmentation.per_batch, Mirror.per_batch)


def views_of(augmentation: Augmentation, images: Tensor) -> list[Tensor]:
    """The first is the images as they are."""
    return augmentation.views(images) if isinstance(augmentation, Mirror) else [images]
