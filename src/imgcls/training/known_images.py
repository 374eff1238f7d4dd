"""Keeps the embeddings and sketches of a sample of a run's images, which `predict unknown=true` compares new ones with."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Trainer
from torch import Tensor

from ..data.preparing.prepared import PreparedData
from ..data.preparing.splits import in_turns
from ..images.sketches import sketch_inputs
from ..models.checkpoint import weights_digest
from ..models.classifier import Classifier
from ..models.module import ClassifierModule
from ..runs.folder import RunFolder
from ..system.files import write_atomically
from .embeddings import embeddings_of

_MOST_NUMBERS = 4_000_000  # for each split, so the file stays under 17 MB
_MOST_SKETCHES = 1000


def save_known_images(trainer: Trainer, module: ClassifierModule, data: PreparedData, run: RunFolder) -> None:
    """Call it once the module has its final weights."""
    if module.classifier.feature_count == 1:  # one number has no direction
        return
    module.to(trainer.strategy.root_device)
    model = module.classifier
    write_known_images(run, model, data, lambda indices: embeddings_of(indices, trainer, module, model.precision))


def write_known_images(
    run: RunFolder, classifier: Classifier, data: PreparedData, embed: Callable[[np.ndarray], Iterable[Tensor]]
) -> None:
    """`embed` gives the embeddings of some samples, a batch at a time."""
    counts = {"train": min(max(400, 10 * len(data.tasks.spec.all_classes)), 20_000), "val": 400}
    arrays: dict[str, Any] = {}
    for split, count in counts.items():
        indices = _shuffled(data, split)[:count]
        arrays[split] = _directions(embed(indices))
        if len(indices) and not classifier.preprocess.takes_points:
            arrays[f"{split}_sketches"] = _sketches(data, indices[:_MOST_SKETCHES])
    with write_atomically(run.known_images, binary=True) as file:
        np.savez(file, weights=weights_digest(classifier), **arrays)


def _shuffled(data: PreparedData, split: str) -> np.ndarray:
    """Training images are drawn from the classes in turn, so that a rare class does not count as unknown."""
    indices = data.indices(split)
    if split == "train":
        return indices[in_turns([data.samples[at] for at in indices], data.inventory.listing)]
    return np.random.default_rng(0).permutation(indices)


def _sketches(data: PreparedData, indices: np.ndarray) -> np.ndarray:
    inventory, batches = data.inventory, np.array_split(indices, len(indices) // 32 + 1)
    return np.concatenate(
        [sketch_inputs(inventory.store.take(inventory.rows[each], data.preprocess.size)) for each in batches]
    )


def _directions(batches: Iterable[Tensor]) -> np.ndarray:
    parts = []
    for part in batches:
        parts.append(torch.nn.functional.normalize(part).half().cpu())
        if sum(each.numel() for each in parts) > _MOST_NUMBERS:
            break
    return torch.cat(parts)[: _MOST_NUMBERS // parts[0].shape[1]].numpy() if parts else np.zeros((0, 0))
