"""What a training or scoring step is given."""

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np
import torch
from torch import Tensor


class Columns(dict[str, Any]):
    """Those of `data.keep_columns`. Each is a tensor of numbers, or a list of texts."""

    def __missing__(self, name: str) -> NoReturn:
        raise KeyError(f"This batch has no column {name!r}. Name those that you need in data.keep_columns.")


class Features(NamedTuple):
    """The frozen layers' output for a batch's images, from a cache. `top` takes it on to the logits."""

    values: Tensor
    top: Callable[[Tensor], Tensor]
    images: Tensor
    version: int  # torch counts the changes that are made to a tensor in place

    @classmethod
    def of(cls, images: Tensor, values: Tensor, top: Callable[[Tensor], Tensor]) -> "Features":
        return cls(values, top, images, images._version)

    def hold_for(self, images: Tensor) -> bool:
        """Only for the very tensor that they came with, and only while nobody has changed it."""
        return images is self.images and images._version == self.version


class Batch(NamedTuple):
    """Some images, and what is known of them."""

    images: Tensor  # N×C×H×W: uint8, or floats in 0..1 once augmented
    targets: Tensor  # a class index for each image; 0 or 1 for each label in multi-label; a number in regression
    indices: Tensor  # of the samples; -1 where the loader is the user's own
    weight: float = 1.0  # of this device's loss, where the devices share a last batch unevenly
    columns: Columns = Columns()
    rows: np.ndarray | None = None  # the indices again. These stay on the CPU, so reading them waits for no device
    features: Features | None = None
    inputs: Tensor | None = None  # `data.input_columns`, as `encode_columns` gives them


def as_batch(batch: Any) -> Batch:
    """A batch of ours as it is; or one made from the `(images, labels)` of any other loader."""
    if isinstance(batch, Batch):
        return batch
    images, labels, *_ = batch
    return Batch(images, labels, labels.new_full((len(labels),), -1, dtype=torch.long))


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """A copy to a CUDA GPU waits for all its work, unless it comes from pinned memory. On MPS it has to wait."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
