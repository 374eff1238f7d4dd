"""`model.cache_frozen`: the frozen layers run once for each image, and not once in each epoch."""

import hashlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, Trainer
from torch import Tensor

from ..data.datamodule import ImageDataModule
from ..data.store.features import Features, load_features
from ..models.accelerators import autocast
from ..models.classifier import Classifier
from ..models.frozen_layers import Halves, can_run_once, cut_above_frozen_layers
from ..models.module import ClassifierModule
from ..system.console import log, progress
from ..tasks.batch import Batch

_BATCH = 16  # fixed, so that what is kept does not depend on the run that computed it


class FrozenCache(Callback):
    """Keeps the frozen layers' output for the images of one of our DataModules, and lets the classifier start there.

    A batch's indices say whose features to take. They are taken only if the classifier is given those very images.
    One that an augmentation or a subclass has changed goes through the whole network, so the result is the same
    with this callback and without it.
    """

    def __init__(self) -> None:
        self.digests = ("", "")  # of the frozen weights and of the data, for which the features hold
        self.halves: Halves | None = None
        self.features: Features | None = None
        self.rows = np.zeros((0, 0), int)  # of the features: views × samples
        self.trainable = 0  # the number of trainable tensors for which they hold
        self.indices = np.zeros(0, int)  # of the batch in progress

    def on_train_start(self, trainer: Trainer, module: ClassifierModule) -> None:
        """Compute or find the features, unless those of an earlier stage still hold."""
        classifier, data = module.classifier, getattr(trainer, "datamodule", None)
        if classifier.shortcut or not isinstance(data, ImageDataModule):
            return
        if (digests := (_frozen_digest(classifier), data.digest)) != self.digests:
            self.digests, self.features = digests, None
            self._load(trainer, module, data)
        if self.features:
            self.trainable = _count_trainable(classifier)
            classifier.shortcut = partial(self._logits_from_features, classifier, data)

    def on_validation_start(self, trainer: Trainer, module: ClassifierModule) -> None:
        """The same for this stage."""
        self.on_train_start(trainer, module)

    def on_test_start(self, trainer: Trainer, module: ClassifierModule) -> None:
        """The same for this stage."""
        self.on_train_start(trainer, module)

    def on_predict_start(self, trainer: Trainer, module: ClassifierModule) -> None:
        """The same for this stage."""
        self.on_train_start(trainer, module)

    def on_train_batch_start(self, trainer: Trainer, module: ClassifierModule, batch: Any, *_: Any, **__: Any) -> None:
        """Note which samples the classifier is about to be given."""
        self.indices = batch.indices.cpu().numpy() if isinstance(batch, Batch) else np.zeros(0, int)

    on_validation_batch_start = on_test_batch_start = on_predict_batch_start = on_train_batch_start  # type: ignore[assignment]

    def teardown(self, trainer: Trainer, module: ClassifierModule, stage: str) -> None:
        """Between stages the weights may be replaced, so the classifier is left as it was."""
        module.classifier.shortcut = None

    def _logits_from_features(self, classifier: Classifier, data: ImageDataModule, images: Tensor) -> Tensor | None:
        """None for images that are not the batch's own, or once more layers have been unfrozen."""
        assert self.features and self.halves
        is_whole_batch = images.shape == (len(self.indices), *data.preprocess.input_shape)
        if not is_whole_batch or images.dtype != torch.uint8 or _count_trainable(classifier) != self.trainable:
            return None
        views = _views(data, data.batch(self.indices).images.to(images.device))
        is_view = torch.stack([(view == images).flatten(1).all(dim=1) for view in views]).cpu().numpy()
        if not is_view.any(axis=0).all():
            return None
        features = self.features.array[self.rows[is_view.argmax(axis=0), self.indices]]
        return self.halves.top(torch.from_numpy(features).to(images.device)).float()

    @torch.no_grad()
    def _load(self, trainer: Trainer, module: ClassifierModule, data: ImageDataModule) -> None:
        device, count = module.device, len(data.samples)
        sample = data.batch(np.arange(min(2, count))).images.to(device)
        halves = self.halves = cut_above_frozen_layers(module.classifier)
        if not halves or len(module.parallel_gpus) > 1 or not can_run_once(halves, module, module.classifier, sample):
            log.info("The frozen layers run in every epoch: their output can be kept only as docs/models.md describes.")
            return

        key = hashlib.sha256(f"{self.digests[0]} {trainer.precision} {device.type}".encode())
        self.rows, rows_so_far = np.zeros((len(_views(data, sample)), count), int), 0
        for view, indices, images in _views_of_all_images(data):
            key.update(images.numpy().tobytes())
            self.rows[view, indices] = rows_so_far + np.arange(len(indices))
            rows_so_far += len(indices)

        def compute() -> Iterator[np.ndarray]:
            for *_, images in progress(_views_of_all_images(data), "Running the frozen layers", rows_so_far // _BATCH):
                with autocast(device.type, trainer.precision):
                    features = halves.frozen(images.to(device))
                yield features.float().cpu().numpy()

        shape = (rows_so_far, *halves.frozen(sample).shape[1:])
        self.features = load_features(key.hexdigest(), shape, compute, on_disk=data.options.cache != "memory")
        if self.features:
            log.info(f"The frozen layers run once, and their output is cached ({self.features.origin})")
        else:
            log.warning("There is no room to keep the frozen layers' output, so they run in every epoch.")


def _views(data: ImageDataModule, images: Tensor) -> list[Tensor]:
    """Every form that augmentation can give the images, if it has only a few."""
    return data.augmentation.views(images) if hasattr(data.augmentation, "views") else [images]


def _views_of_all_images(data: ImageDataModule) -> Iterator[tuple[int, np.ndarray, Tensor]]:
    """Each view's number, samples and images. They come in the listed order, which every fold shares."""
    for batch in data.batches(np.arange(len(data.samples)), _BATCH):
        for view, images in enumerate(_views(data, batch.images)):
            yield view, batch.indices.numpy(), images


def _frozen_digest(classifier: Classifier) -> str:
    """Of all but the images that the frozen layers' output depends on."""
    digest = hashlib.sha256(repr((classifier.network, classifier.preprocess, classifier.net)).encode())
    frozen = [(name, weight) for name, weight in classifier.named_parameters() if not weight.requires_grad]
    for name, tensor in [*frozen, *classifier.named_buffers()]:
        digest.update(name.encode() + tensor.detach().cpu().numpy().tobytes())
    return digest.hexdigest()


def _count_trainable(classifier: Classifier) -> int:
    return sum(parameter.requires_grad for parameter in classifier.parameters())
