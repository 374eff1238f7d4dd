"""Augmentation of a whole batch on the device, with a separate draw for each image."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from ..errors import SettingError
from ..spec import Size
from ..system.files import made_from_yaml


class Augmentation:
    """Changes nothing. A subclass overrides either step, and must bring the images to `size`."""

    margin = 1.0  # how much larger than `size` it wants its images
    flips: tuple[str, ...] = ()  # the ones that it makes, for test-time augmentation

    def per_image(self, images: np.ndarray, size: Size, seed: tuple[int, ...]) -> np.ndarray:
        """In the loader: uint8, N×H×W×C. Draw from `seed` alone, or the worker count would matter."""
        return images

    def per_batch(self, images: Tensor, size: Size) -> Tensor:
        """On the device: uint8, N×C×H×W. It may return floats in 0..1, and draw from torch."""
        return images

    @property
    def works_per_image(self) -> bool:
        """Then its loader needs workers, and the images cannot stay on the device."""
        return type(self).per_image is not Augmentation.per_image

    def views(self, images: Tensor) -> list[Tensor]:
        """The forms of the images that frozen layers can run once for. The first is the images as they are."""
        return [images]


@dataclass
class DeviceAugmentation(Augmentation):
    """Crops, flips, rotates, recolours and erases. configs/augment/light.yaml explains each setting."""

    min_area: float = 1.0
    max_aspect: float = 1.0
    shift: float = 0.0
    rotation: float = 0.0
    horizontal_flip: bool = False
    vertical_flip: bool = False
    colour: float = 0.0
    erasing: float = 0.0

    def __post_init__(self) -> None:
        if not (0 < self.min_area <= 1 <= self.max_aspect):
            raise SettingError("augment.min_area must be above 0 and at most 1, and max_aspect at least 1")
        self.margin = min(1.5, self.min_area**-0.5)
        self.flips = ("horizontal",) * self.horizontal_flip + ("vertical",) * self.vertical_flip

    def per_batch(self, images: Tensor, size: Size) -> Tensor:
        images = self._warp(images.float(), size).div_(255)
        if self.colour:
            images = self._recolour(images)
        return self._erase(images) if self.erasing else images

    def _warp(self, images: Tensor, size: Size) -> Tensor:
        """Crop, zoom, shift, rotate and flip in one resampling. Coordinates run from -1 to 1."""
        area, aspect, x, y, angle, mirror_x, mirror_y = torch.rand(7, len(images), 1, 1, device=images.device)
        area = self.min_area + area * (1 - self.min_area)
        aspect = self.max_aspect ** (2 * aspect - 1)
        width, height = (area * aspect).sqrt().clamp(max=1), (area / aspect).sqrt().clamp(max=1)
        x, y = (2 * x - 1) * (1 - width + 2 * self.shift), (2 * y - 1) * (1 - height + 2 * self.shift)
        if self.horizontal_flip:
            width = torch.where(mirror_x < 0.5, -width, width)
        if self.vertical_flip:
            height = torch.where(mirror_y < 0.5, -height, height)
        across, down = width * _centres(size[1], images), height * _centres(size[0], images)[:, None]
        if self.rotation:
            angle, ratio = (2 * angle - 1) * math.radians(self.rotation), size[0] / size[1]
            cos, sin = angle.cos(), angle.sin()
            across, down = cos * across - sin * ratio * down, sin / ratio * across + cos * down
        grid = torch.stack(torch.broadcast_tensors(across + x, down + y), dim=1).permute(0, 2, 3, 1)
        # A plain shift moves by whole pixels: blending would blur training images and no others.
        mode = "nearest" if (self.min_area, self.max_aspect, self.rotation) == (1, 1, 0) else "bilinear"
        return grid_sample(images, grid, mode, padding_mode="border", align_corners=False)

    def _recolour(self, images: Tensor) -> Tensor:
        draws = torch.rand(3, len(images), 1, 1, 1, device=images.device)
        brightness, contrast, saturation = 1 + self.colour * (2 * draws - 1)
        images = images.mean(dim=1, keepdim=True).lerp(images, saturation)
        images = images.mean(dim=(1, 2, 3), keepdim=True).lerp(images, contrast)
        return (images * brightness).clamp_(0, 1)

    def _erase(self, images: Tensor) -> Tensor:
        chosen, x, y, width, height, shade = torch.rand(6, len(images), 1, 1, 1, device=images.device)
        across = (_centres(images.shape[3], images) - (2 * x - 1)).abs() < 0.15 + 0.35 * width
        down = (_centres(images.shape[2], images)[:, None] - (2 * y - 1)).abs() < 0.15 + 0.35 * height
        return torch.where((chosen < self.erasing) & across & down, shade, images)


def light_augmentation(can_flip: bool) -> Augmentation:
    """What `augment=light` gives, for a DataModule that is made without Hydra."""
    return made_from_yaml("augment/light", horizontal_flip=can_flip)


def _centres(pixels: int, like: Tensor) -> Tensor:
    return torch.linspace(1 / pixels - 1, 1 - 1 / pixels, pixels, device=like.device)
