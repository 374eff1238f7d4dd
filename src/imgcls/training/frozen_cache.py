"""`model.cache_frozen`: the frozen layers run once for each image, and not once in each epoch."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, Trainer
from torch import Tensor

from ..data.store.features import Features, load_features
from ..models.accelerators import autocast
from ..models.classifier import Classifier
from ..models.frozen_layers import Halves, can_run_once, cut_above_frozen_layers
from ..system.console import log, progress

_BATCH = 16  # fixed, so that what is kept does not depend on the run that computed it


class FrozenCache(Callback):
    """Keeps the frozen layers' output for the images of one of our DataModules, and lets the classifier start there.

    An image is recognised by its pixels. So one that an augmentation or a subclass has changed in any other way
    simply goes through the whole network, and the result is the same with this callback and without it.
    """

    def __init__(self) -> None:
        self.weights_digest = ""
        self.halves: Halves | None = None
        self.features: Features | None = None
        self.rows: dict[bytes, int] = {}
        self.classifier: Classifier | None = None
        self.trainable = 0  # the number of trainable tensors for which the features hold

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        """Compute or find the features, unless those of an earlier stage still hold."""
        if module.classifier.shortcut:
            return
        if (digest := _frozen_digest(module.classifier)) != self.weights_digest:
            self.weights_digest, self.features = digest, None
            self._load(trainer, module)
        if self.features:
            self.trainable = _count_trainable(module.classifier)
            self.classifier = module.classifier
            module.classifier.shortcut = self.logits_from_features

    def on_validation_start(self, trainer: Trainer, module: Any) -> None:
        """The same for this stage."""
        self.on_train_start(trainer, module)

    def on_test_start(self, trainer: Trainer, module: Any) -> None:
        """The same for this stage."""
        self.on_train_start(trainer, module)

    def on_predict_start(self, trainer: Trainer, module: Any) -> None:
        """The same for this stage."""
        self.on_train_start(trainer, module)

    def teardown(self, trainer: Trainer, module: Any, stage: str) -> None:
        """Between stages the weights may be replaced, so the classifier is left as it was."""
        module.classifier.shortcut = None

    def logits_from_features(self, images: Tensor) -> Tensor | None:
        """None for a batch that has a new image, or once more layers have been unfrozen."""
        assert self.features and self.halves and self.classifier
        if images.dtype != torch.uint8 or _count_trainable(self.classifier) != self.trainable:
            return None
        rows = [self.rows.get(digest, -1) for digest in _digests(images)]
        if -1 in rows:
            return None
        return self.halves.top(torch.from_numpy(self.features.array[rows]).to(images.device)).float()

    @torch.no_grad()
    def _load(self, trainer: Any, module: Any) -> None:
        data, device = trainer.datamodule, module.device
        if not hasattr(data, "inventory"):
            return
        sample = next(_views_of_all_images(data)).to(device)[:2]
        halves = self.halves = cut_above_frozen_layers(module.classifier)
        if not halves or len(module.parallel_gpus) > 1 or not can_run_once(halves, module, sample):
            log.info("The frozen layers run in every epoch: their output can be kept only as docs/models.md describes.")
            return
        digests = [digest for images in _views_of_all_images(data) for digest in _digests(images)]
        self.rows = {digest: row for row, digest in enumerate(digests)}

        def compute() -> Iterator[np.ndarray]:
            for images in progress(_views_of_all_images(data), "Running the frozen layers", len(digests) // _BATCH):
                with autocast(device.type, trainer.precision):
                    features = halves.frozen(images.to(device))
                yield features.float().cpu().numpy()

        key = hashlib.sha256(f"{self.weights_digest} {trainer.precision} {device.type}".encode() + b"".join(digests))
        shape = (len(digests), *halves.frozen(sample).shape[1:])
        self.features = load_features(key.hexdigest(), shape, compute, on_disk=data.options.cache != "memory")
        if self.features:
            log.info(f"The frozen layers run once, and their output is cached ({self.features.origin})")
        else:
            log.warning("There is no room to keep the frozen layers' output, so they run in every epoch.")


def _views_of_all_images(data: Any) -> Iterator[Tensor]:
    """In the listed order, which every fold shares."""
    inventory, views = data.inventory, getattr(data.augmentation, "views", lambda images: [images])
    for start in range(0, len(inventory.rows), _BATCH):
        pixels = inventory.store.take(inventory.rows[start : start + _BATCH], data.preprocess.size)
        yield from views(torch.from_numpy(pixels).permute(0, 3, 1, 2))


def _digests(images: Tensor) -> list[bytes]:
    pixels = images.permute(0, 2, 3, 1).contiguous().cpu().numpy()
    return [hashlib.sha256(image).digest() for image in pixels]


def _frozen_digest(classifier: Classifier) -> str:
    """Of all but the images that the frozen layers' output depends on."""
    digest = hashlib.sha256(repr((classifier.network, classifier.preprocess, classifier.net)).encode())
    frozen = [(name, weight) for name, weight in classifier.named_parameters() if not weight.requires_grad]
    for name, tensor in [*frozen, *classifier.named_buffers()]:
        digest.update(name.encode() + tensor.detach().cpu().numpy().tobytes())
    return digest.hexdigest()


def _count_trainable(classifier: Classifier) -> int:
    return sum(parameter.requires_grad for parameter in classifier.parameters())
