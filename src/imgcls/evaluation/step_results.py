"""Collects a few columns of results over the steps of an epoch."""

from torch import Tensor


class StepResults:
    """Copies them into buffers on their own device, so that no step waits for it.

    A list of each step's tensors would be simpler. But those small survivors split the heap's free blocks,
    and a process on the CPU then grows by up to a batch of images at every step.
    """

    def __init__(self) -> None:
        self.buffers: list[Tensor] = []
        self.rows = 0

    def append(self, *columns: Tensor) -> None:
        start, self.rows = self.rows, self.rows + len(columns[0])
        if not self.buffers:
            self.buffers = [column.new_empty(0, *column.shape[1:]) for column in columns]
        for buffer, column in zip(self.buffers, columns, strict=True):
            if self.rows > len(buffer):
                buffer.resize_(2 * self.rows, *column.shape[1:])  # which keeps the rows that it has
            buffer[start : self.rows] = column

    def columns(self) -> list[Tensor]:
        """Each column so far, on the CPU."""
        return [buffer[: self.rows].to("cpu", copy=True) for buffer in self.buffers]

    def take(self) -> list[Tensor]:
        """The same, and the next step starts anew."""
        columns = self.columns()
        self.buffers, self.rows = [], 0
        return columns
