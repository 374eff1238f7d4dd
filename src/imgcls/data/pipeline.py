"""Per-image augmentation: a list of transforms in YAML, from albumentations or from torchvision's v2."""

import random
from collections.abc import Iterator
from typing import Any

import albumentations
import numpy as np
import torch
from torch import nn
from torchvision.transforms import v2

from ..errors import SettingError, UserError, some
from ..images.resizing import fit_image
from ..spec import Size
from .augment import Augmentation

_FLIPS = {
    "horizontal": (albumentations.HorizontalFlip, v2.RandomHorizontalFlip),
    "vertical": (albumentations.VerticalFlip, v2.RandomVerticalFlip),
}
_TO_FLOATS = (
    albumentations.Normalize,
    albumentations.ToFloat,
    albumentations.ToTensorV2,
    v2.Normalize,
    v2.ToDtype,
    v2.ToTensor,
)
_MIRRORING = (*_FLIPS.values(), albumentations.Transpose, albumentations.D4)


class AlbumentationsPipeline(Augmentation):
    """Runs the transforms on each image, with draws that the worker count does not change."""

    def __init__(self, transforms: list[Any], margin: float = 1.0, can_flip: bool = True) -> None:
        transforms = [TorchvisionStep(step) if isinstance(step, nn.Module) else step for step in transforms]
        try:
            self.compose = albumentations.Compose(transforms, strict=True)  # or a misspelt argument only warns
        except ValueError as error:
            raise SettingError(f"augment: {error}. Check the keys under augment.transforms.") from error
        self.margin = margin
        steps = list(_flatten(self.compose))
        for step in steps:
            if isinstance(step, _MIRRORING) and not can_flip:
                step.p = 0
        self.flips = tuple(name for name, kind in _FLIPS.items() if any(isinstance(s, kind) and s.p for s in steps))
        if unwanted := [type(step).__name__ for step in steps if isinstance(step, _TO_FLOATS)]:
            raise UserError(f"augment: remove {some(unwanted)}. The model converts and normalises the pixels itself.")

    def per_image(self, images: np.ndarray, size: Size, seed: tuple[int, ...]) -> np.ndarray:
        channels, results = images.shape[3], []
        for position, image in enumerate(images):
            generator = np.random.default_rng([*seed, position])
            self.compose.set_random_state(generator, random.Random(int(generator.integers(2**63))))
            rgb = image if channels == 3 else image.repeat(3, axis=2)  # colour transforms refuse grey
            results.append(fit_image(self.compose(image=rgb)["image"], size, "stretch", channels))
        return np.stack(results)


class TorchvisionStep(albumentations.ImageOnlyTransform):
    """One of torchvision's transforms, as a step of the pipeline."""

    def __init__(self, transform: nn.Module) -> None:
        super().__init__(p=1)
        self.transforms = [transform]

    def apply(self, image: np.ndarray, *_: Any, **__: Any) -> np.ndarray:
        with torch.random.fork_rng(devices=[]):  # it draws from torch, whose own stream must not move
            torch.default_generator.manual_seed(self.py_random.getrandbits(63))
            return self.transforms[0](torch.tensor(image).permute(2, 0, 1)).permute(1, 2, 0).contiguous().numpy()


def _flatten(transform: Any) -> Iterator[Any]:
    yield transform
    for inner in getattr(transform, "transforms", []):
        yield from _flatten(inner)
