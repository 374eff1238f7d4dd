"""Keeps the embeddings of a sample of a run's images, which `predict unknown=true` compares new ones with."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Trainer
from torch import Tensor

from ..data.preparing.prepared import PreparedData
from ..data.preparing.splits import in_turns
from ..models.checkpoint import weights_digest
from ..models.classifier import Classifier
from ..models.module import ClassifierModule
from ..runs.folder import RunFolder
from ..system.files import write_atomically
from .embeddings import embeddings_of

_MOST_NUMBERS = 4_000_000  # for each split, so the file stays under 16 MB


def save_known_images(trainer: Trainer, module: ClassifierModule, data: PreparedData, run: RunFolder) -> None:
    """Call it once the module has its final weights."""
    module.to(trainer.strategy.root_device)
    model = module.classifier
    write_known_images(run, model, data, lambda indices: embeddings_of(indices, trainer, module, model.precision))


def write_known_images(
    run: RunFolder, classifier: Classifier, data: PreparedData, embed: Callable[[np.ndarray], Iterable[Tensor]]
) -> None:
    """`embed` gives the embeddings of some samples, a batch at a time."""
    counts = {"train": min(max(400, 10 * len(data.tasks.spec.all_classes)), 20_000), "val": 400}
    embeddings: dict[str, Any] = {
        split: _directions(embed(_shuffled(data, split)[:count])) for split, count in counts.items()
    }
    with write_atomically(run.known_images, binary=True) as file:
        np.savez(file, weights=weights_digest(classifier), **embeddings)


def _shuffled(data: PreparedData, split: str) -> np.ndarray:
    """Training images are drawn from the classes in turn, so that a rare class does not count as unknown."""
    indices = data.indices(split)
    if split == "train":
        return indices[in_turns([data.samples[at] for at in indices], data.inventory.listing)]
    return np.random.default_rng(0).permutation(indices)


def _directions(batches: Iterable[Tensor]) -> np.ndarray:
    parts = []
    for part in batches:
        parts.append(torch.nn.functional.normalize(part).half().cpu())
        if sum(each.numel() for each in parts) > _MOST_NUMBERS:
            break
    return torch.cat(parts)[: _MOST_NUMBERS // parts[0].shape[1]].numpy() if parts else np.zeros((0, 0))
