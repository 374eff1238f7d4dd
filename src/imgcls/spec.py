"""The plain values that pass from the data to the model, and on into the checkpoint."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

Size = tuple[int, int]  # height, width


class Batch(NamedTuple):
    images: Tensor  # N×C×H×W: uint8, or floats in 0..1 once augmented
    targets: Tensor
    indices: Tensor  # of the samples
    weight: float = 1.0  # of this device's loss, where the devices share a last batch unevenly


@dataclass(frozen=True)
class DataSpec:
    """What is predicted."""

    task: str
    classes: tuple[str, ...]  # empty in regression
    # A regression network learns standardised targets; these bring back the user's units.
    target_mean: float = 0.0
    target_std: float = 1.0


@dataclass(frozen=True)
class Preprocess:
    """How a picture becomes a network's input."""

    size: Size
    channels: int = 3  # 1: grey, 3: RGB, 2: not a picture but a point (x, y)
    resize: str = "stretch"
    mean: tuple[float, ...] = (0.0, 0.0, 0.0)  # of pixels scaled to 0..1
    std: tuple[float, ...] = (1.0, 1.0, 1.0)
    margin: float = 1.0  # training images are kept this much larger, so that a crop is not blown up
    flips: tuple[str, ...] = ()  # "horizontal", "vertical": those seen in training

    @property
    def input_shape(self) -> tuple[int, int, int]:
        return (self.channels, *self.size)

    @property
    def train_size(self) -> Size:
        return math.ceil(self.size[0] * self.margin), math.ceil(self.size[1] * self.margin)

    @property
    def decode_size(self) -> Size:
        """A large JPEG is decoded at a reduced scale, but no smaller than this."""
        return max(128, self.train_size[0]), max(128, self.train_size[1])

    @property
    def takes_points(self) -> bool:
        return self.channels == 2
