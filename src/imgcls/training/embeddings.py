"""What the output layer is given for some of the run's images, with no augmentation."""

from collections.abc import Iterator

import numpy as np
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.utilities import move_data_to_device
from torch import Tensor

from ..data.batching.batches import plain_batches
from ..data.datamodule import data_of
from ..models.accelerators import autocast
from ..models.classifier import in_evaluation_mode
from ..models.module import ClassifierModule
from .frozen_cache import FrozenCache


def embeddings_of(indices: np.ndarray, trainer: Trainer, module: ClassifierModule, precision: str) -> Iterator[Tensor]:
    """A batch at a time, on the module's device. Nothing, if the network never calls its output layer as a module."""
    data, classifier = data_of(trainer), module.classifier
    caches = [callback for callback in trainer.callbacks if isinstance(callback, FrozenCache)]  # type: ignore[attr-defined]
    for batch in plain_batches(data.prepared, indices, data.batch_size):
        moved = move_data_to_device(batch, module.device)
        with torch.no_grad(), in_evaluation_mode(module), autocast(module.device.type, precision):
            for cache in caches:
                cache.offer(classifier, moved)
            # A compiled network would pass over the hook.
            with classifier.watching_head() as seen, torch.compiler.set_stance("force_eager"):
                classifier.image_logits(moved.images)
        classifier.cached = None
        yield from (features.float() for features in seen[-1:])
