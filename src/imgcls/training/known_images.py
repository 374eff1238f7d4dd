"""Keeps the embeddings of a sample of a run's images, which `predict unknown=true` compares new ones with."""

from typing import Any

import numpy as np
import torch
from pytorch_lightning import Trainer
from torch import Tensor

from ..data.datamodule import ImageDataModule
from ..data.preparing.splits import in_turns
from ..models.checkpoint import weights_digest
from ..models.module import ClassifierModule
from ..runs.folder import RunFolder
from ..system.files import write_atomically

_MOST_NUMBERS = 4_000_000  # for each split, so the file stays under 16 MB
_IMAGES_AT_ONCE = 1024


def save_known_images(trainer: Trainer, module: ClassifierModule, data: ImageDataModule, run: RunFolder) -> None:
    """Call it once the module has its final weights."""
    counts = {"train": min(max(400, 10 * len(data.classes)), 20_000), "val": 400}
    embeddings: dict[str, Any] = {
        split: _embed(trainer, module, data, _shuffled(data, split)[:count]) for split, count in counts.items()
    }
    if trainer.is_global_zero:
        with write_atomically(run.known_images, binary=True) as file:
            np.savez(file, weights=weights_digest(module.classifier), **embeddings)


def _shuffled(data: ImageDataModule, split: str) -> np.ndarray:
    """Training images are drawn from the classes in turn, so that a rare class does not count as unknown."""
    indices = data.indices(split)
    if split == "train":
        return indices[in_turns([data.samples[at] for at in indices], not data.task.has_classes)]
    return np.random.default_rng(0).permutation(indices)


def _embed(trainer: Trainer, module: ClassifierModule, data: ImageDataModule, indices: np.ndarray) -> np.ndarray:
    """Through the Trainer, so that the device, the precision and any cache of frozen layers are the run's own."""
    seen: list[Tensor] = []

    def is_full() -> bool:
        return sum(part.numel() for part in seen) > _MOST_NUMBERS

    def keep(_: object, inputs: tuple[Tensor, ...]) -> None:
        if not is_full():
            seen.append(inputs[0].cpu())

    with module.classifier.head.register_forward_pre_hook(keep):
        for start in range(0, len(indices), _IMAGES_AT_ONCE):
            if not is_full():
                with data.predicting(indices[start : start + _IMAGES_AT_ONCE]):
                    trainer.predict(module, data, return_predictions=False)
    if not seen:  # the network never calls its output layer as a module
        return np.zeros((0, 0))
    directions = torch.nn.functional.normalize(torch.cat(seen).flatten(1).float())
    return directions[: _MOST_NUMBERS // directions.shape[1]].half().numpy()
