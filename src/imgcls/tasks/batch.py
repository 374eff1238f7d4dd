"""What a training or scoring step is given."""

from typing import Any, NamedTuple, NoReturn

import torch
from torch import Tensor


class Columns(dict[str, Any]):
    """Those of `data.keep_columns`. Each is a tensor of numbers, or a list of texts."""

    def __missing__(self, name: str) -> NoReturn:
        raise KeyError(f"This batch has no column {name!r}. Name those that you need in data.keep_columns.")


class Batch(NamedTuple):
    """Some images, and what is known of them."""

    images: Tensor  # N×C×H×W: uint8, or floats in 0..1 once augmented
    targets: Tensor  # a class index for each image; 0 or 1 for each label in multi-label; a number in regression
    indices: Tensor  # of the samples; -1 where the loader is the user's own
    weight: float = 1.0  # of this device's loss, where the devices share a last batch unevenly
    columns: Columns = Columns()


def as_batch(batch: Any) -> Batch:
    """A batch of ours as it is; or one made from the `(images, labels)` of any other loader."""
    if isinstance(batch, Batch):
        return batch
    images, labels, *_ = batch
    return Batch(images, labels, labels.new_full((len(labels),), -1, dtype=torch.long))
