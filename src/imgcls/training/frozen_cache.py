"""`model.cache_frozen`: the frozen layers run once for each image, and not once in each epoch."""

import hashlib
from collections.abc import Iterator

import numpy as np
import torch
from pytorch_lightning import Callback, Trainer
from torch import Tensor

from ..data.batching.on_device import has_own_transfer
from ..data.cached_features import CachedFeatures
from ..data.datamodule import ImageDataModule, data_of
from ..data.mirror import views_of
from ..data.store.features import load_features
from ..models.accelerators import autocast
from ..models.classifier import Classifier
from ..models.frozen_layers import can_run_once, cut_above_frozen_layers
from ..models.module import ClassifierModule
from ..system.console import log, progress

_BATCH = 16  # fixed, so that what is kept does not depend on the run that computed it


class FrozenCache(Callback):
    """Keeps the frozen layers' output for the images of one of our DataModules, which then adds it to each batch.

    The classifier starts from it only if it is given that batch's very images. Those that a subclass has changed go
    through the whole network, so the result is the same with this callback and without it.
    """

    def __init__(self, with_test: bool = True) -> None:
        self.with_test = with_test  # false leaves out the test images
        self.digests = ("", "")  # of the frozen weights and of the data, for which the features hold
        self.features: CachedFeatures | None = None
        self.lease: object = None
        self.is_checked = False  # whether that is known in this stage

    def on_train_start(self, trainer: Trainer, module: ClassifierModule) -> None:
        """Compute or find the features, unless those of an earlier stage still hold."""
        self._step_in(trainer, module, trainer.train_dataloader)

    def on_validation_start(self, trainer: Trainer, module: ClassifierModule) -> None:
        """The same for this stage."""
        self._step_in(trainer, module, trainer.val_dataloaders)

    def on_test_start(self, trainer: Trainer, module: ClassifierModule) -> None:
        """The same for this stage."""
        self._step_in(trainer, module, trainer.test_dataloaders)

    def on_predict_start(self, trainer: Trainer, module: ClassifierModule) -> None:
        """The same for this stage."""
        self._step_in(trainer, module, trainer.predict_dataloaders)

    def teardown(self, trainer: Trainer, module: ClassifierModule, stage: str) -> None:
        """Between stages the weights may be replaced, so the data is left as it was."""
        self.is_checked = False
        if self.features:
            data_of(trainer).use_features(None)

    def _step_in(self, trainer: Trainer, module: ClassifierModule, loader: object) -> None:
        classifier, data = module.classifier, getattr(trainer, "datamodule", None)
        if not isinstance(data, ImageDataModule):
            return
        if not data.has_made(loader) or (trainer.testing and not self.with_test):
            data.use_features(None)
            return
        if not self.is_checked:
            self.is_checked = True
            if (digests := (_frozen_digest(classifier), data.digest)) != self.digests:
                self.digests, self.features = digests, None
                self._load(trainer, module, data)
            data.use_features(self.features)

    @torch.no_grad()
    def _load(self, trainer: Trainer, module: ClassifierModule, data: ImageDataModule) -> None:
        device, count = module.device, len(data.samples)
        sample = data.batch(np.arange(min(2, count))).images.to(device)
        halves = cut_above_frozen_layers(module.classifier)
        is_plain = len(module.parallel_gpus) < 2 and not _may_change_pixels(data, module)
        if not (halves and is_plain and can_run_once(halves, module, module.classifier, sample)):
            log.info("The frozen layers run in every epoch: their output can be kept only as docs/models.md describes.")
            return

        key = hashlib.sha256(f"{self.digests[0]} {trainer.precision} {device.type}".encode())
        chosen = np.flatnonzero([self.with_test or sample.split != "test" for sample in data.samples])
        rows, rows_so_far = np.zeros((count, len(views_of(data.augmentation, sample))), int), 0
        for view, indices, images in _views_of_images(data, chosen):
            key.update(images.numpy().tobytes())
            rows[indices, view] = rows_so_far + np.arange(len(indices))
            rows_so_far += len(indices)

        def compute() -> Iterator[np.ndarray]:
            for *_, images in progress(
                _views_of_images(data, chosen), "Running the frozen layers", rows_so_far // _BATCH
            ):
                with autocast(device.type, trainer.precision):
                    features = halves.frozen(images.to(device))
                yield features.float().cpu().numpy()

        shape = (rows_so_far, *halves.frozen(sample).shape[1:])
        stored = load_features(key.hexdigest(), shape, compute, on_disk=data.options.cache != "memory")
        if not stored:
            log.warning("There is no room to keep the frozen layers' output, so they run in every epoch.")
            return
        log.info(f"The frozen layers run once, and their output is cached ({stored.origin})")
        fits = stored.array.nbytes <= data.spare_bytes
        frozen = [parameter for parameter in module.classifier.parameters() if not parameter.requires_grad]
        self.features = CachedFeatures(stored.array, rows, halves.top, frozen, device if fits else None)
        self.lease = stored.lease


def _may_change_pixels(data: ImageDataModule, module: ClassifierModule) -> bool:
    """Before the features join the batch. They would then belong to other images."""
    steps = ("on_after_batch_transfer", "augment")
    overrides = any(getattr(type(data), step) is not getattr(ImageDataModule, step) for step in steps)
    return overrides or has_own_transfer(data, module)


def _views_of_images(data: ImageDataModule, indices: np.ndarray) -> Iterator[tuple[int, np.ndarray, Tensor]]:
    """Each view's number, samples and images. They come in the listed order, which every fold shares."""
    for batch in data.batches(indices, _BATCH):
        for view, images in enumerate(views_of(data.augmentation, batch.images)):
            yield view, batch.indices.numpy(), images


def _frozen_digest(classifier: Classifier) -> str:
    """Of all but the images that the frozen layers' output depends on."""
    digest = hashlib.sha256(repr((classifier.network, classifier.preprocess, classifier.net)).encode())
    frozen = [(name, weight) for name, weight in classifier.named_parameters() if not weight.requires_grad]
    for name, tensor in [*frozen, *classifier.named_buffers()]:
        digest.update(name.encode() + tensor.detach().cpu().numpy().tobytes())
    return digest.hexdigest()
