"""What a training or scoring step is given."""

from typing import Any, NamedTuple

import torch
from torch import Tensor


class Batch(NamedTuple):
    """What a step is given."""

    images: Tensor  # N×C×H×W: uint8, or floats in 0..1 once augmented
    targets: Tensor  # a class index for each image; 0 or 1 for each label in multi-label; a number in regression
    indices: Tensor  # of the samples; -1 where the loader is the user's own
    weight: float = 1.0  # of this device's loss, where the devices share a last batch unevenly

    @property
    def columns(self) -> dict[str, Any]:
        raise AttributeError("This batch has no columns. Name those that you need in data.keep_columns.")


class BatchWithColumns(NamedTuple):
    """A `Batch` under `data.keep_columns`. Each column is a tensor of numbers, or a list of texts."""

    images: Tensor
    targets: Tensor
    indices: Tensor
    weight: float
    columns: dict[str, Any]


def as_batch(batch: Any) -> Any:
    """A batch of ours as it is; or one made from the `(images, labels)` of any other loader."""
    if isinstance(batch, Batch | BatchWithColumns):
        return batch
    images, labels, *_ = batch
    return Batch(images, labels, labels.new_full((len(labels),), -1, dtype=torch.long))
