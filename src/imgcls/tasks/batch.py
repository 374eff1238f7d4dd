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


class Batch(NamedTuple):
    """Some images, and what is known of them."""

    images: Tensor  # N×C×H×W: uint8, or floats in 0..1 once augmented
    targets: Tensor  # a class index for each image; 0 or 1 for each label in multi-label; a number in regression
    indices: Tensor  # of the samples; -1 where the loader is the user's own
    weight: float = 1.0  # of this device's loss, where the devices share a last batch unevenly
    columns: Columns = Columns()
    rows: np.ndarray | None = None  # the indices again. These stay on the CPU, so reading them waits for no device
    inputs: dict[str, Tensor] = {}  # `data.input_columns` by name, of which there are usually none  # noqa: RUF012
    augment_again: Callable[[], Tensor] | None = None

    def another_view(self) -> Tensor:
        """The same images, augmented anew from the stored pixels. Outside of training, they are as they are."""
        if self.rows is None:
            raise ValueError("Only a batch from one of our DataModules has another view.")
        return self.augment_again() if self.augment_again else self.images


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
