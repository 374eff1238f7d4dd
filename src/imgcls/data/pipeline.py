"""Per-image augmentation: an albumentations pipeline, listed in YAML."""

import random
from collections.abc import Iterator
from typing import Any

import albumentations
import numpy as np

from ..errors import SettingError, UserError
from ..images.resizing import fit_image
from ..spec import Size
from .augment import Augmentation

_FLIPS = {"horizontal": albumentations.HorizontalFlip, "vertical": albumentations.VerticalFlip}
_MIRRORING = (*_FLIPS.values(), albumentations.Transpose, albumentations.D4)


class AlbumentationsPipeline(Augmentation):
    """Runs the transforms on each image, with draws that the worker count does not change."""

    def __init__(self, transforms: list[Any], margin: float = 1.0, can_flip: bool = True) -> None:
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
        if any(
            isinstance(step, albumentations.Normalize | albumentations.ToFloat | albumentations.ToTensorV2)
            for step in steps
        ):
            raise UserError("augment: remove Normalize, ToFloat and ToTensorV2. The model does that itself.")

    def per_image(self, images: np.ndarray, size: Size, seed: tuple[int, ...]) -> np.ndarray:
        channels, results = images.shape[3], []
        for position, image in enumerate(images):
            generator = np.random.default_rng([*seed, position])
            self.compose.set_random_state(generator, random.Random(int(generator.integers(2**63))))
            rgb = image if channels == 3 else image.repeat(3, axis=2)  # colour transforms refuse grey
            results.append(fit_image(self.compose(image=rgb)["image"], size, "stretch", channels))
        return np.stack(results)


def _flatten(transform: Any) -> Iterator[Any]:
    yield transform
    for inner in getattr(transform, "transforms", []):
        yield from _flatten(inner)
