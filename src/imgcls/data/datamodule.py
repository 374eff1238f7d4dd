"""The LightningDataModule that every source shares. A source only has to list its samples."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader

from ..errors import UserError
from ..spec import Batch, Preprocess
from ..system.console import log
from ..system.files import existing_path
from ..tasks import task_for
from .augment import Augmentation
from .batches import Batches, TrainingPlans, as_it_is, scoring_plans
from .cache import ImageStore, load_images
from .exclusion import apply_exclusions
from .images import ImageSource
from .inventory import Inventory, check_class_limit
from .options import DataOptions
from .samples import Listing, Sample, raise_or_warn
from .splits import strata


class ImageDataModule(LightningDataModule):
    name = "data"  # for the run's folder
    images_folder: Path | None = None  # where the ids of a table in data.extra lead

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self.options = DataOptions(**options)
        self.augmentation = Augmentation()
        self.batch_size, self.num_workers, self.seed = 32, 0, 0
        self.first_epoch = 0

    def list_samples(self) -> Listing:
        raise NotImplementedError

    def source(self, sample: Sample) -> ImageSource:
        """A path, a PIL image or an array. Override it where the images are not files."""
        return sample.path

    def read_images(self, samples: list[Sample], preprocess: Preprocess) -> ImageStore:
        return load_images([self.source(sample) for sample in samples], preprocess, self.options.cache)

    def make_listing(self) -> Listing:
        """The source's samples, with `data.extra` and without `data.exclude`."""
        listing, options = self.list_samples(), self.options
        listing.task = listing.task if options.task == "auto" else options.task
        if options.extra:
            from .extra import add_extra  # which imports this module's subclasses

            add_extra(listing, options, self.images_folder)
        if options.exclude:
            apply_exclusions(listing, existing_path(options.exclude, "data.exclude"), options.encoding)
            log.info(f"data.exclude leaves out {len(listing.excluded):,} images")
        listing.check_numbers()
        raise_or_warn(check_class_limit(listing), skip_bad_images=False)
        return listing

    def survey(self, preprocess: Preprocess) -> Inventory:
        """Read, group and split everything. What is wrong is in the inventory's findings."""
        self.listing, self.preprocess = self.make_listing(), preprocess
        store = self.read_images([sample for sample in self.listing.samples if not sample.fault], preprocess)
        self.inventory = Inventory(self.listing, store, self.options)
        return self.inventory

    def load(self, preprocess: Preprocess) -> None:
        """Make the data ready, or refuse. It runs before the Trainer, as the model is sized from the data."""
        inventory = self.survey(preprocess)
        raise_or_warn(inventory.findings, self.options.on_bad_image == "skip")
        if shared := int((np.bincount(inventory.groups)[inventory.groups] > 1).sum()):
            log.info(f"{shared:,} images look like others or share a group. No split of ours parts a group.")
        self.task = task_for(inventory.spec)
        self.targets = self.task.encode([sample.labels for sample in inventory.samples])
        if self.options.balance and inventory.numeric:
            raise UserError("data.balance=true needs classes, and the task is regression. Remove it.")

    def train_dataloader(self) -> DataLoader[Batch]:
        indices, odds = self.inventory.indices("train"), None
        if self.options.balance:
            classes = strata([self.inventory.samples[at] for at in indices], numeric=False)
            sizes = Counter(classes)
            odds = np.array([1 / (sizes[name] * len(sizes)) for name in classes])
        plans = TrainingPlans(indices, self.batch_size, self.seed, self.options.shuffle, odds, *self._rank_of())
        plans.set_epoch(self.first_epoch)  # Lightning sets it only after workers have begun to prefetch
        return self._loader(plans, training=True)

    def val_dataloader(self) -> DataLoader[Batch] | list[DataLoader[Batch]]:
        return self.scoring_dataloader("val") if "val" in self.inventory.splits else []

    def scoring_dataloader(self, split: str) -> DataLoader[Batch]:
        plans = scoring_plans(self.inventory.indices(split), self.batch_size, *self._rank_of())
        return self._loader(plans, training=False)

    def on_after_batch_transfer(self, batch: Batch, dataloader_idx: int) -> Batch:
        return self.augment(batch) if self.trainer and self.trainer.training else batch

    def augment(self, batch: Batch) -> Batch:
        return batch._replace(images=self.augmentation.per_batch(batch.images, self.preprocess.size))

    def channel_statistics(self) -> tuple[Sequence[float], Sequence[float]]:
        """The mean and deviation of up to 1,000 training images."""
        rows = self.inventory.rows[self.inventory.indices("train")]
        sums = np.zeros((2, self.preprocess.channels))
        chosen = rows[:: len(rows) // 1000 + 1]
        for part in np.array_split(chosen, len(chosen) // 16 + 1):
            pixels = self.inventory.store.take(part, self.preprocess.size) / 255
            sums += len(part) * np.stack([pixels.mean(axis=(0, 1, 2)), np.square(pixels).mean(axis=(0, 1, 2))])
        mean, square = sums / len(chosen)
        return mean.round(4).tolist(), np.sqrt(np.maximum(square - mean**2, 1e-4)).round(4).tolist()

    def state_dict(self) -> dict[str, Any]:
        return {"digest": self.digest, "next_epoch": self.trainer.current_epoch + 1 if self.trainer else 0}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.require_digest(state_dict["digest"])
        self.first_epoch = state_dict["next_epoch"]

    @cached_property
    def digest(self) -> str:
        """Of the ids, labels, split and image content, but not of where the files are."""
        inventory = self.inventory
        checksums = [inventory.store.facts[row].checksum for row in inventory.rows]
        described = [(sample.id, sample.labels) for sample in inventory.samples], inventory.splits, checksums
        return hashlib.sha256(ascii(described).encode()).hexdigest()

    def require_digest(self, digest: str) -> None:
        if digest != self.digest:
            raise UserError(
                "The images, labels or split have changed since this run began, so it cannot be resumed. "
                "Put them back, or start a new run from its weights with init_from= in place of resume=."
            )

    def _rank_of(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def _loader(self, plans: Any, training: bool) -> DataLoader[Batch]:
        size = self.preprocess.train_size if training else self.preprocess.size
        augmentation = self.augmentation if training else Augmentation()
        return DataLoader(
            Batches(self.inventory.store, self.inventory.rows, self.targets, size, augmentation),
            batch_size=None,
            sampler=plans,
            collate_fn=as_it_is,  # type: ignore[arg-type]
            num_workers=self.num_workers,
            persistent_workers=self.num_workers > 0,
            pin_memory=self.trainer is not None and self.trainer.strategy.root_device.type == "cuda",
            generator=torch.Generator(),  # or making an iterator would draw from the stream that dropout uses
        )
