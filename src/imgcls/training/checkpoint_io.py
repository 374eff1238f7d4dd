"""The plug-in that writes checkpoints: atomically, and on request while training goes on."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning_utilities.core.apply_func import apply_to_collection
from pytorch_lightning.plugins import TorchCheckpointIO
from torch import Tensor

from ..models.checkpoint import write_checkpoint


class AtomicCheckpointIO(TorchCheckpointIO):
    """Under it, a kill or a full disk leaves the earlier checkpoint whole."""

    def __init__(self) -> None:
        self._queued: list[tuple[Path, dict[str, Any]]] | None = None
        self._writing: Future[None] | None = None

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        """Write beside the file, and rename."""
        self.wait()
        if self._queued is None:
            write_checkpoint(Path(path), checkpoint)
        else:  # a copy, as the next step changes the weights
            snapshot = apply_to_collection(checkpoint, Tensor, lambda tensor: tensor.detach().to("cpu", copy=True))
            self._queued.append((Path(path), snapshot))

    @contextmanager
    def in_background(self) -> Iterator[None]:
        """What is saved in here is written by a thread, in order. If one file fails, the later ones are not written."""
        queued: list[tuple[Path, dict[str, Any]]] = []
        self._queued = queued
        try:
            yield
        finally:
            self._queued = None
        writer = ThreadPoolExecutor(1)
        self._writing = writer.submit(_write_all, queued)
        writer.shutdown(wait=False)

    def wait(self, only_if_done: bool = False) -> None:
        """Until the thread is done. If it failed, its error is raised here."""
        if self._writing and (self._writing.done() or not only_if_done):
            writing, self._writing = self._writing, None
            writing.result()


def _write_all(checkpoints: list[tuple[Path, dict[str, Any]]]) -> None:
    while checkpoints:
        write_checkpoint(*checkpoints.pop(0))
