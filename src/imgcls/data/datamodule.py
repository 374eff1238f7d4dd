"""The LightningDataModule that every source shares. A source only has to list its samples."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningDataModule, Trainer
from torch import Tensor
from torch.utils.data import DataLoader

from ..errors import UserError
from ..images.fingerprints import ImageSet, TrainingRecord
from ..images.picture import ImageSource
from ..runs.groups import connected_groups
from ..spec import DataSpec, Preprocess
from ..system.console import log
from ..system.processes import ignore_signals, stop_signal
from ..tasks.batch import Batch
from ..tasks.choice import task_for
from ..tasks.input_columns import encode_columns
from ..tasks.interface import ModelNeeds, Room
from ..tasks.kinds import Task
from .augment import Augmentation, light_augmentation, pick_views
from .batching.batches import (
    Batches,
    BatchPlan,
    ScoringPlans,
    TrainingPlans,
    as_it_is,
    balanced_odds,
    choose_batch_size,
    choose_workers,
    position,
)
from .batching.on_device import CopyAheadLoader, DeviceRows, has_own_transfer
from .cached_features import CachedFeatures
from .copies.groups import own_pairs
from .editing.edits import complete_listing
from .mirror import has_fixed_views, views_of
from .options import DataOptions
from .preparing.flip_test import why_not_flip
from .preparing.inventory import Inventory
from .preparing.preprocessing import channel_statistics, choose_input, choose_preprocess, choose_reading, require_fit
from .preparing.splits import assign_splits
from .preparing.targets import encode_targets, encode_training_targets
from .samples import Listing, Sample, class_names, raise_or_warn
from .store.cache import load_images
from .store.images import ImageStore


class ImageDataModule(LightningDataModule):
    """Lists, checks, decodes and splits the images, and serves them as batches of uint8 pixels.

    A source overrides `list_samples`. Nothing is read until `connect` says what the model expects. After that,
    `indices` finds the samples of a split, and `batch` gives any of them. Under DDP each rank gets its own share of
    every batch.

    `options` are the keys of configs/base/data.yaml. `augmentation` is a light one by default, and may be a function
    that makes one from `can_flip`. `seed` sets the order of the training images.
    """

    name = "data"  # for the run's folder
    images_folder: Path | None = None  # where the ids of a table in data.extra lead
    channel_choices: tuple[int, ...] = (1, 3)

    # `connect` sets these.
    listing: Listing  # what the source has
    inventory: Inventory  # the usable part of it, grouped and split, and all that is wrong
    preprocess: Preprocess
    task: Task
    targets: Tensor  # a row for each of `samples`
    training_targets: Tensor  # the same, but with soft labels where there are any
    inputs: Tensor | None = None  # `data.input_columns`

    def __init__(
        self,
        augmentation: Augmentation | Callable[[bool], Augmentation] | None = None,
        seed: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self.options = DataOptions(**options)
        self.can_flip = self.options.can_flip is not False  # under `auto`, until the images have been tested
        if isinstance(augmentation, Augmentation):
            self.augmentation, self.make_augmentation = augmentation, None
        else:
            self.make_augmentation = augmentation or light_augmentation
            self.augmentation = self.make_augmentation(self.can_flip)
        self.seen = ImageSet()  # what the starting weights have learned from, which is never scored
        self.seed = int(os.environ.get("PL_GLOBAL_SEED", 0)) if seed is None else seed  # seed_everything sets it
        self.batch_size: Any = self.options.batch_size  # either may be "auto" until the devices are known
        self.num_workers: Any = self.options.num_workers
        self.on_device: bool | None = None  # whether the images stay there; None until the devices are known
        self.spare_bytes = 0  # of the device's memory, beside the model and those images
        self.gpus_per_process = 1
        self.resume_at = (0, 0)  # the epoch, and how many of its batches are done
        self.is_loaded = False
        self._before_next_batch: Callable[[], None] | None = None
        self._to_predict: np.ndarray | None = None
        self._features: CachedFeatures | None = None
        self._replay: Callable[[Tensor], Tensor | None] | None = None
        self.inherited: list[str] = []  # the options that were taken from a model

    # What a source may override

    def list_samples(self) -> Listing:
        """Each image's id, file and labels. This is the one method that a new source must have."""
        raise NotImplementedError

    def source(self, sample: Sample) -> ImageSource:
        """A path, a PIL image or an array. Override it where the images are not files."""
        return sample.path

    def read_images(self, samples: list[Sample], preprocess: Preprocess) -> ImageStore:
        """Decode the images into the cache, or find them there."""

        def is_scored() -> list[bool]:
            """By the split that there would be with no copies and no unreadable files, which only reading shows."""
            groups = connected_groups(len(samples), own_pairs(samples)).tolist()
            splits = assign_splits(samples, groups, not self.listing.has_classes, self.options)
            return [split != "train" for split in splits]

        return load_images([self.source(sample) for sample in samples], preprocess, self.options.cache, is_scored)

    def follow(self, spec: DataSpec, preprocess: Preprocess) -> None:
        """Read the data as a model's training data was read, wherever no option says otherwise."""
        stored: dict[str, Any] = {"bands": preprocess.bands} | spec.decisions
        unset = {name: value for name, value in stored.items() if getattr(self.options, name, True) in (None, ())}
        if self.options.value_range == "auto" and not preprocess.by_loader:
            unset["value_range"] = preprocess.value_range
        if preprocess.allows_loss and not preprocess.by_loader:
            unset["on_lost_content"] = "warn"
        self.options = replace(self.options, classes_as_typed=True, **unset)  # the model's classes settle any doubt
        self.inherited += unset

    # What a model, a command or a callback may ask

    def make_listing(self, model: ModelNeeds | None = None) -> Listing:
        """The source's samples, after `data.corrections`, `data.exclude` and the like. No image is read."""
        if model and model.spec:
            self.follow(model.spec, model.preprocess)
        return complete_listing(self.list_samples(), self.options, self.images_folder, self.inherited)

    def survey(self, preprocess: Preprocess, model: ModelNeeds | None = None) -> Inventory:
        """Also read, group and split the images. Nothing is refused: what is wrong is in the findings."""
        self.listing = self.make_listing(model)
        samples = [sample for sample in self.listing.samples if not sample.fault]
        store = self.read_images(samples, choose_reading(preprocess, samples, self.options))
        return Inventory(self.listing, store, self.options, self.seen)

    def connect(self, model: ModelNeeds, strict: bool = True) -> tuple[Task, Preprocess]:
        """Get ready to serve batches to this model, or refuse with all that is wrong. A second call costs little.

        `imgcls check` is not `strict`, as it reports what is wrong itself.
        """
        if not (model.spec and self.is_loaded and model.preprocess.accepts(self.preprocess)):
            self._load_for(model, strict)
        if model.spec:
            require_fit(self.task.spec, self.preprocess, model.spec, model.preprocess)
            self._hold_out_from(model.record)
        if self.inventory.input_cells or (model.spec and model.spec.inputs):  # by the model's own scales, if it has any
            self.inputs = encode_columns((model.spec or self.task.spec).inputs, self.inventory.input_cells)
        return self.task, self.preprocess

    def fit_to_devices(self, trainer: Trainer, room_on: Callable[[torch.device], Room], gpus: int) -> None:
        """Choose the batch size, where the images stay, and the workers. Each process drives `gpus`."""
        device, self.gpus_per_process = trainer.strategy.root_device, gpus
        room = cache(partial(room_on, device))  # it tries the model, so it is asked only where needed
        if self.batch_size == "auto":
            images_per_device = self.count("train") // (trainer.world_size * gpus)
            self.batch_size = choose_batch_size(device.type, room().images_in_a_step, images_per_device)
        is_busy = type(self.augmentation).per_image is not Augmentation.per_image or self.options.cache == "none"
        if self.on_device is None:
            wanted = device.type == "cuda" if self.options.on_device == "auto" else self.options.on_device
            is_possible = not is_busy and self.num_workers in ("auto", 0) and not has_own_transfer(self)
            if wanted and is_possible and self.batch_size <= room().images_in_a_step:
                self.spare_bytes = room().spare_bytes - self._bytes_of(self.count("train") + self.count("val"))
            self.on_device = self.spare_bytes > 0
        if self.num_workers == "auto":
            batch_bytes = self._bytes_of(self._loader_batch_size)
            workers = choose_workers(device.type, trainer.num_devices, is_busy, batch_bytes)
            self.num_workers = 0 if self.on_device else workers

    def record_after_training(self, record: TrainingRecord) -> TrainingRecord:
        """What a model with this record will have learned from, once it has trained here."""
        if record.data_digest == self.digest:
            return record
        return TrainingRecord(self.seen | record.images, self.inventory.images_of(self.indices("train")), self.digest)

    @cached_property
    def classes(self) -> list[str]:
        """The class names, in the order of the network's outputs."""
        return list(class_names(self.make_listing()))

    @property
    def samples(self) -> list[Sample]:
        """Those that can be used. `batch.indices` are places in this list."""
        return self.inventory.samples

    @property
    def digest(self) -> str:
        """It changes when an image, a label or the split does."""
        return self.inventory.digest

    def indices(self, split: str) -> np.ndarray:
        return self.inventory.indices(split)

    def count(self, split: str) -> int:
        return self.inventory.splits.count(split)

    def batch(self, indices: np.ndarray) -> Batch:
        """Any samples, as they are scored: on the CPU, and with no augmentation."""
        return self._dataset(training=False)[BatchPlan(indices)]

    def batches(self, indices: np.ndarray, size: int) -> Iterator[Batch]:
        return (self.batch(indices[start : start + size]) for start in range(0, len(indices), size))

    def training_batch(self, indices: np.ndarray) -> Batch:
        """Any samples, as they are trained on."""
        return self.augment(self._dataset(training=True)[BatchPlan(indices, seed=(0,))])

    @contextmanager
    def predicting(self, indices: np.ndarray) -> Iterator[None]:
        """In here, `trainer.predict` is given these samples, on every rank."""
        self._to_predict = indices
        try:
            yield
        finally:
            self._to_predict = None

    def has_made(self, loader: object) -> bool:
        return getattr(getattr(loader, "dataset", None), "store", None) is self.inventory.store

    def augment(self, batch: Batch) -> Batch:
        if self._features and has_fixed_views(self.augmentation):
            images, views = pick_views(views_of(self.augmentation, batch.images))
            return self._features.add_to(batch._replace(images=images), views)
        if self._replay and (replayed := self._replay(batch.images)) is not None:
            return batch._replace(images=replayed)
        return batch._replace(images=self.augmentation.per_batch(batch.images, self.preprocess.size))

    def with_features(self, batch: Batch) -> Batch:
        """For a batch that is not augmented."""
        return self._features.add_to(batch) if self._features else batch

    def use_features(self, features: CachedFeatures | None) -> None:
        """Add these to each batch, once it is on the device. See `FrozenCache`."""
        self._features = features

    def use_replay(self, replay: Callable[[Tensor], Tensor | None] | None) -> None:
        """`replay` stands in for the augmentation's `per_batch`, unless it returns None. See `CudaGraph`."""
        self._replay = replay

    def before_next_batch(self, action: Callable[[], None]) -> None:
        """Do this once, before the next training batch is augmented. No hook of a callback comes at that moment."""
        self._before_next_batch = action

    def require_unseen_test(self) -> None:
        if not self.count("test") and (count := self.inventory.left_out["test"]):
            raise UserError(
                f"The model, its starting weights or its teacher have learned from all {count:,} test images, so they "
                "can give no score. Test on other images, or train without a test: score_test=false."
            )

    def require_digest(self, digest: str) -> None:
        if digest != self.digest:
            raise UserError(
                "The images, labels or split have changed since this run began, so it cannot be resumed. "
                "Put them back, or start a new run. With init_from= in place of resume=, it starts from these weights, "
                "and validates only on images that they have not learned from."
            )

    # What Lightning calls

    def setup(self, stage: str | None = None) -> None:
        """Start from the first batch. Lightning loads any checkpoint after this."""
        self.resume_at = (0, 0)

    def train_dataloader(self) -> DataLoader[Batch]:
        """The training images, shuffled anew in each epoch."""
        self._connect_by_default()
        indices = self.indices("train")
        odds = balanced_odds([self.samples[at] for at in indices]) if self.options.balance else None
        epoch, batches_done = position(self.trainer) if self.trainer else self.resume_at
        size, shuffle = self._loader_batch_size, self.options.shuffle
        plans = TrainingPlans(indices, size, self.seed, shuffle, odds, *self._rank_of(), epoch, batches_done)
        return self._loader(plans, training=True)

    def val_dataloader(self) -> DataLoader[Batch] | list[DataLoader[Batch]]:
        """The validation images. Lightning skips the stage for an empty list."""
        self._connect_by_default()
        return self.scoring_dataloader("val") if self.count("val") else []

    def test_dataloader(self) -> DataLoader[Batch] | list[DataLoader[Batch]]:
        """The test images, which only a split of the user's own provides."""
        self._connect_by_default()
        self.require_unseen_test()
        if not self.count("test"):
            log.warning("The data has no test split, so nothing is tested. Add a test/ folder, or data.split_column.")
            return []
        return self.scoring_dataloader("test")

    def predict_dataloader(self) -> DataLoader[Batch]:
        """The test images, or else the validation images. Under DDP each rank predicts every n-th of them."""
        self._connect_by_default()
        rank, world_size = self._rank_of()
        own = self.indices("test" if self.count("test") else "val")[rank::world_size]
        indices = own if self._to_predict is None else self._to_predict
        return self._loader(ScoringPlans(indices, self._loader_batch_size), training=False)

    def scoring_dataloader(self, split: str) -> DataLoader[Batch]:
        """Any split, in its listed order and with no augmentation."""
        plans = ScoringPlans(self.indices(split), self._loader_batch_size, *self._rank_of())
        return self._loader(plans, training=False)

    def on_after_batch_transfer(self, batch: Batch, dataloader_idx: int) -> Batch:
        """Augment training batches once they are on the device, where it is fastest."""
        if not (self.trainer and self.trainer.training):
            return self.with_features(batch)
        if action := self._before_next_batch:
            self._before_next_batch = None
            action()
        return self.augment(batch)

    def state_dict(self) -> dict[str, Any]:
        """What a checkpoint keeps of the data: enough to notice a change, and to carry on at the right batch."""
        epoch, batches_done = position(self.trainer) if self.trainer else self.resume_at
        return {"digest": self.digest, "next_epoch": epoch, "batches_done": batches_done, "batch": self._batch_layout()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Carry on from a checkpoint. Testing one on other data is allowed, and resuming on other data is not."""
        if self.trainer is None or self.trainer.state.fn == "fit":
            self._connect_by_default()
            self.require_digest(state_dict["digest"])
            same_batches = state_dict.get("batch") == self._batch_layout()
            self.resume_at = (state_dict["next_epoch"], state_dict["batches_done"] if same_batches else 0)

    # The steps behind those

    def _connect_by_default(self) -> None:
        """For a LightningModule that is not ours, and so says nothing of its needs."""
        if not self.is_loaded:
            self.connect(ModelNeeds(Preprocess((224, 224))))
        if self.trainer:
            self.fit_to_devices(self.trainer, lambda _: Room(32, 0), self.gpus_per_process)

    def _load_for(self, model: ModelNeeds, strict: bool) -> None:
        self.seen = model.record.inherited
        chosen = choose_input(vars(self.options), model.preprocess, model.has_weights)
        self._load(choose_preprocess(chosen, model.preprocess, self.augmentation, self.channel_choices), model, strict)
        if self.is_loaded:
            self._choose_flips()
        if self.is_loaded and chosen["normalize"] == "data":
            mean, std = channel_statistics(self.inventory)
            self.preprocess = replace(self.preprocess, mean=mean, std=std)

    def _load(self, preprocess: Preprocess, model: ModelNeeds | None = None, strict: bool = True) -> None:
        self.inventory = inventory = self.survey(preprocess, model)
        self.task, self.preprocess = task_for(inventory.spec), inventory.store.preprocess
        if strict:
            raise_or_warn(inventory.findings, self.options.on_bad_image == "skip")
            log.info(inventory.describe())
            for split in ("train", "val", "test"):
                size = preprocess.train_size if split == "train" else preprocess.size
                inventory.store.keep(inventory.rows[self.indices(split)], size)
        self.targets = encode_targets(self.task, self.samples)
        self.training_targets = encode_training_targets(self.task, self.samples, self.targets)
        self.classes = list(self.task.classes)
        self.is_loaded = not any(finding.severity == "fatal" for finding in inventory.findings)

    def _choose_flips(self) -> None:
        """Under `can_flip=auto`, do without the flips that this key allows, unless they prove safe."""
        if self.options.can_flip != "auto" or not self.make_augmentation:
            return
        unflipped = self.make_augmentation(False)
        if flips := [flip for flip in self.augmentation.flips if flip not in unflipped.flips]:
            if reason := why_not_flip(self.inventory, flips):
                self.can_flip, self.augmentation = False, unflipped
                self.preprocess = replace(self.preprocess, flips=unflipped.flips)
                log.info(f"data.can_flip=auto: no image is mirrored, as {reason}")
            else:
                log.info("data.can_flip=auto: images are mirrored, as a test shows no harm in that")

    def _hold_out_from(self, record: TrainingRecord) -> None:
        """Split again if a model has learned from images that this split does not allow for."""
        seen = self.seen | (record.inherited if record.data_digest == self.digest else record.images)
        if len(seen) > len(self.seen):
            self.seen = seen
            self._load(self.preprocess)

    @property
    def _loader_batch_size(self) -> int:
        return self.batch_size * self.gpus_per_process

    def _bytes_of(self, images: int) -> int:
        return images * self.preprocess.channels * math.prod(self.preprocess.train_size)

    def _batch_layout(self) -> list[int]:
        return [self._rank_of()[1], self._loader_batch_size]

    def _rank_of(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def _dataset(self, training: bool) -> Batches:
        size = self.preprocess.train_size if training else self.preprocess.size
        augmentation = self.augmentation if training else Augmentation()
        targets, inventory = self.training_targets if training else self.targets, self.inventory
        return Batches(inventory.store, inventory.rows, targets, size, augmentation, inventory.columns, self.inputs)

    def _loader(self, plans: TrainingPlans | ScoringPlans, training: bool) -> DataLoader[Batch]:
        dataset, workers = self._dataset(training), 0 if self.num_workers == "auto" else self.num_workers
        device = self.trainer.strategy.root_device if self.trainer else torch.device("cpu")
        make: Callable[..., DataLoader[Batch]] = DataLoader
        # Only a fit reads its images again and again. Anyone else who asks for a loader gets batches on the CPU.
        is_fitting = self.trainer and self.trainer.state.fn == "fit" and not self.trainer.state.stopped
        if self.trainer and is_fitting and not has_own_transfer(self, self.trainer.lightning_module):
            if self.on_device and len(plans.indices):
                take = partial(dataset.store.take, size=dataset.size)
                dataset.on_device = DeviceRows(take, dataset.rows[plans.indices], device)
            elif device.type == "cuda":
                make = partial(CopyAheadLoader, device=device)
        return make(
            dataset,
            batch_size=None,  # the sampler plans whole batches
            sampler=plans,
            collate_fn=as_it_is,
            num_workers=workers,
            persistent_workers=workers > 0,
            worker_init_fn=ignore_signals if stop_signal.is_handled else None,
            pin_memory=device.type == "cuda" and not dataset.on_device,
            generator=torch.Generator(),  # or making an iterator would draw from the stream that dropout uses
        )


def data_of(trainer: Trainer) -> ImageDataModule:
    """For a callback or a module that works only with our DataModules."""
    data = trainer.datamodule  # type: ignore[attr-defined]
    if not isinstance(data, ImageDataModule):
        raise UserError("This needs one of our DataModules, such as FolderDataModule. Pass one to the Trainer.")
    return data
