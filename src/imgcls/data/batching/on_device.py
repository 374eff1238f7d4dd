"""Getting batches to a GPU without making it wait: from a copy that stays there, or by copying them ahead."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from pytorch_lightning.core.hooks import DataHooks
from torch import Tensor
from torch.utils.data import DataLoader

from ...tasks.batch import Batch, to_device

_ROWS_AT_ONCE = 64


class DeviceRows:
    """Some rows of a large array. They are copied to the device once, and are found there by their numbers."""

    def __init__(self, take: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, device: torch.device) -> None:
        self.rows = np.unique(rows)
        first = torch.from_numpy(take(self.rows[:1]))
        self.values = torch.empty(len(self.rows), *first.shape[1:], dtype=first.dtype, device=device)
        for start in range(0, len(self.rows), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            self.values[part] = torch.from_numpy(take(self.rows[part]))

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        return self.values[to_device(torch.from_numpy(self.rows.searchsorted(rows)), self.values.device)]


class CopyAheadLoader(DataLoader[Batch]):
    """Copies the next batch's images to the GPU, on a stream of their own, while it works on this one."""

    def __init__(self, *arguments: Any, device: torch.device, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.device = device

    def __iter__(self) -> Iterator[Batch]:  # type: ignore[override]
        stream, on_its_way = torch.cuda.Stream(self.device), None
        for batch in super().__iter__():
            with torch.cuda.stream(stream):
                images = batch.images.to(self.device, non_blocking=True)
            on_its_way, arrived = (batch._replace(images=images), stream.record_event()), on_its_way
            if arrived:
                yield self._once_copied(*arrived)
        if on_its_way:
            yield self._once_copied(*on_its_way)

    def _once_copied(self, batch: Batch, is_copied: torch.cuda.Event) -> Batch:
        steps = torch.cuda.current_stream(self.device)
        steps.wait_event(is_copied)  # the GPU waits, and Python does not
        batch.images.record_stream(steps)  # or its memory could be reused while the step still reads it
        return batch


def has_own_transfer(*parts: object) -> bool:
    """Whether a module or a DataModule has a hook that expects its batches on the CPU, and may change them."""
    hooks = ("on_before_batch_transfer", "transfer_batch_to_device")
    return any(getattr(type(part), hook) is not getattr(DataHooks, hook) for part in parts if part for hook in hooks)
