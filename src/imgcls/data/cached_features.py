"""Puts the frozen layers' output for a batch's images into the batch."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ..tasks.batch import Batch, Features, to_device
from .batching.on_device import DeviceRows


class CachedFeatures:
    """`rows` says where each sample's views are in `array`, as samples × views. With a `device` they stay there.

    They hold for as long as nobody unfreezes one of the `frozen` parameters.
    """

    def __init__(
        self,
        array: np.ndarray,
        rows: np.ndarray,
        top: Callable[[Tensor], Tensor],
        frozen: list[torch.nn.Parameter],
        device: torch.device | None,
    ) -> None:
        self.array, self.rows, self.top, self.frozen = array, rows, top, frozen
        self.is_stale = False
        self.on_device = DeviceRows(self._take, np.arange(len(rows)), device) if device else None

    def add_to(self, batch: Batch, views: Tensor | None = None) -> Batch:
        """`views` numbers the view that each image shows. Without it, they are as they are stored."""
        self.is_stale |= any(parameter.requires_grad for parameter in self.frozen)
        if self.is_stale or batch.rows is None:
            return batch
        images = batch.images
        if self.on_device:
            values = self.on_device[batch.rows]
        else:
            values = to_device(torch.from_numpy(self._take(batch.rows)), images.device)
        if views is None or values.shape[1] == 1:
            values = values[:, 0]
        else:
            values = values[torch.arange(len(views), device=views.device), views]
        if images.is_inference():  # such a tensor does not count its changes
            with torch.inference_mode(False):
                images = images.clone()
        return batch._replace(images=images, features=Features.of(images, values, self.top))

    def _take(self, samples: np.ndarray) -> np.ndarray:
        return self.array[self.rows[samples]]
