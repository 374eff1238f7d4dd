"""`model.cache_frozen`: the frozen layers run once for each image, and not once in each epoch."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, Trainer
from torch import Tensor

from ..data.batching.batches import plain_batches
from ..data.batching.on_device import DeviceRows
from ..data.datamodule import ImageDataModule
from ..data.store.features import load_features
from ..models.accelerators import autocast
from ..models.classifier import CachedFeatures, Classifier
from ..models.frozen_layers import can_run_once, cut_above_frozen_layers
from ..models.module import ClassifierModule
from ..system.console import log, progress
from ..tasks.batch import to_device

_BATCH = 16  # fixed, so that what is kept does not depend on the run that computed it


class FrozenCache(Callback):
    """Keeps the frozen layers' output for each view of the images of one of our DataModules, for as long as a fit lasts.

    It knows a view by a checksum of its pixels, and the classifier starts from the output only if it is given that very
    tensor. Images that any code has changed go through the whole network, so the result is the same without the cache.
    """

    def __init__(self) -> None:
        self.stored: Any = None
        self.is_started = False

    def on_train_start(self, trainer: Trainer, module: ClassifierModule) -> None:
        """Compute the features, or find them."""
        data = getattr(trainer, "datamodule", None)
        if isinstance(data, ImageDataModule) and not self.is_started:
            self.is_started, self.stored = True, None
            self._load(trainer, module, data)

    def on_train_batch_start(self, trainer: Trainer, module: ClassifierModule, batch: Any, batch_idx: int) -> None:
        """Offer the batch's features."""
        self.offer(module.classifier, batch, may_wait=batch_idx == 0)

    def on_validation_batch_start(self, trainer: Trainer, module: ClassifierModule, batch: Any, *_: Any) -> None:
        """The same within a fit. Any other score is that of the whole network, as in `predict`."""
        if trainer.state.fn == "fit":
            self.offer(module.classifier, batch)

    def teardown(self, trainer: Trainer, module: ClassifierModule, stage: str) -> None:
        """Another fit may have other weights."""
        module.classifier.cached, self.is_started = None, False

    def offer(self, classifier: Classifier, batch: Any, may_wait: bool = True) -> None:
        """Hand the classifier the features of this batch's images, if those are stored views."""
        classifier.cached, rows = None, getattr(batch, "rows", None)
        if self.stored and any(parameter.requires_grad for parameter in self.frozen):
            self.stored = None
        if not self.stored or rows is None or rows.max() >= len(self.rows):
            return
        if classifier.training and not self.all_known:
            late = " On a GPU, the step or two before may have had the unchanged images." * batch.images.is_cuda
            log.warning(
                f"Some code changes the training images, so the frozen layers run in each step from now on.{late}"
            )
            self.stored = None
        if not self.stored or (batch.images.shape[1:], batch.images.dtype) != self.kind:
            return
        is_view = self.checksums[batch.indices] == _checksums(batch.images, self.factors)[:, None]
        is_known = is_view.any(dim=1).all()
        if classifier.training:
            # A GPU must not wait at each step, so there this reads an earlier step's answer.
            self.all_known_on_device &= is_known
            is_known = self.all_known.copy_(self.all_known_on_device, non_blocking=is_view.is_cuda and not may_wait)
        if not is_known:
            return
        device = batch.images.device
        views = self.on_device[rows] if self.on_device else to_device(torch.from_numpy(self._take(rows)), device)
        values = views[torch.arange(len(rows), device=device), is_view.byte().argmax(dim=1)]
        classifier.cached = CachedFeatures(values, self.top, batch.images, batch.images._version)

    def _take(self, samples: np.ndarray) -> np.ndarray:
        return self.stored.array[self.rows[samples]]

    @torch.no_grad()
    def _load(self, trainer: Trainer, module: ClassifierModule, data: ImageDataModule) -> None:
        classifier, device, samples = module.classifier, module.device, data.prepared.samples
        sample = next(plain_batches(data.prepared, np.arange(min(2, len(samples))), 2)).images
        halves = cut_above_frozen_layers(classifier) if len(module.parallel_gpus) < 2 else None
        if not (halves and can_run_once(halves, module, classifier, sample.to(device))):
            log.info("The frozen layers run in every epoch: their output can be kept only as docs/models.md describes.")
            return

        key = hashlib.sha256(f"{_frozen_digest(classifier)} {trainer.precision} {device.type}".encode())
        chosen = np.flatnonzero([sample.split != "test" for sample in samples])
        factors = torch.randint(2**62, (sample[0].nbytes // 8 + 1,), generator=torch.Generator().manual_seed(0)) | 1
        self.rows, count = np.zeros((len(samples), len(data.augmentation.views(sample))), int), 0  # samples × views
        checksums = torch.full(self.rows.shape, -1)
        for view, indices, images in _views_of_images(data, chosen):
            key.update(images.numpy().tobytes())
            self.rows[indices, view] = count + np.arange(len(indices))
            checksums[indices, view] = _checksums(images, factors)
            count += len(indices)

        def compute() -> Iterator[np.ndarray]:
            for *_, images in progress(_views_of_images(data, chosen), "Running the frozen layers", count // _BATCH):
                with autocast(device.type, trainer.precision):
                    features = halves.frozen(images.to(device))
                yield features.float().cpu().numpy()

        shape = (count, *halves.frozen(sample.to(device)).shape[1:])
        self.stored = load_features(key.hexdigest(), shape, compute, on_disk=data.options.cache != "memory")
        if not self.stored:
            log.warning("There is no room to keep the frozen layers' output, so they run in every epoch.")
            return
        log.info(f"The frozen layers run once, and their output is cached ({self.stored.origin})")
        self.top, self.frozen = halves.top, [weight for weight in classifier.parameters() if not weight.requires_grad]
        self.kind = sample.shape[1:], sample.dtype
        self.checksums, self.factors = checksums.to(device), factors.to(device)
        self.all_known = torch.ones((), dtype=torch.bool, pin_memory=device.type == "cuda")
        self.all_known_on_device = self.all_known.to(device, copy=True)
        fits = self.stored.array.nbytes <= data.loaders.spare_bytes
        self.on_device = DeviceRows(self._take, np.arange(len(samples)), device) if fits else None


def _checksums(images: Tensor, factors: Tensor) -> Tensor:
    """A number for each image, from eight bytes at a time."""
    pixels = images.permute(0, 2, 3, 1).flatten(1).view(torch.uint8)
    padded = torch.nn.functional.pad(pixels, (0, 8 * len(factors) - pixels.shape[1]))
    return (padded.view(torch.int64) * factors).sum(dim=1)


def _views_of_images(data: ImageDataModule, indices: np.ndarray) -> Iterator[tuple[int, np.ndarray, Tensor]]:
    """Each view's number, samples and images. They come in the listed order, which every fold shares."""
    for batch in plain_batches(data.prepared, indices, _BATCH):
        for view, images in enumerate(data.augmentation.views(batch.images)):
            yield view, batch.indices.numpy(), images


def _frozen_digest(classifier: Classifier) -> str:
    """Of all but the images that the frozen layers' output depends on."""
    digest = hashlib.sha256(repr((classifier.network, classifier.preprocess, classifier.net)).encode())
    frozen = [(name, weight) for name, weight in classifier.named_parameters() if not weight.requires_grad]
    for name, tensor in [*frozen, *classifier.named_buffers()]:
        digest.update(name.encode() + tensor.detach().cpu().numpy().tobytes())
    return digest.hexdigest()
