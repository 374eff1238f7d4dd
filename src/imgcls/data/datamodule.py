"""The LightningDataModule that every source shares. A source only has to list its samples."""

import math
import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import LightningDataModule, Trainer
from torch.utils.data import DataLoader, Sampler

from ..errors import UserError
from ..images.fingerprints import ImageSet, TrainingRecord
from ..images.picture import ImageSource
from ..models.sizing import choose_batch_size
from ..runs.groups import connect
from ..spec import DataSpec, Preprocess
from ..system.console import log
from ..system.processes import ignore_signals, stop_signal
from ..tasks.batch import Batch
from ..tasks.kinds import task_for
from .augment import Augmentation, light_augmentation
from .batches import Batches, ScoringPlans, TrainingPlans, as_it_is, balanced_odds, choose_workers, position
from .cache import load_images
from .copies.groups import own_pairs
from .editing.edits import complete_listing
from .flip_test import why_not_flip
from .inventory import Inventory
from .options import DataOptions
from .preprocessing import channel_statistics, choose_input, choose_preprocess, choose_reading, require_fit
from .samples import Listing, Sample, class_names, raise_or_warn
from .splits import assign_splits
from .store.images import ImageStore
from .targets import encode_targets, encode_training_targets


class ImageDataModule(LightningDataModule):
    """Lists, checks, decodes and splits the images, and serves them as batches of uint8 pixels.

    `options` are the keys of configs/base/data.yaml. `augmentation` is a light one by default, and may be a function
    that makes one from `can_flip`. `seed` sets the order of the training images. Under DDP each rank gets its own share of every batch.
    """

    name = "data"  # for the run's folder
    images_folder: Path | None = None  # where the ids of a table in data.extra lead
    channel_choices: tuple[int, ...] = (1, 3)

    def __init__(
        self,
        augmentation: Augmentation | Callable[[bool], Augmentation] | None = None,
        seed: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self.options = DataOptions(**options)
        self.make_augmentation = None if isinstance(augmentation, Augmentation) else augmentation or light_augmentation
        self.can_flip = self.options.can_flip is not False  # under `auto`, until the images have been tested
        self.augmentation: Any = self.make_augmentation(self.can_flip) if self.make_augmentation else augmentation
        self.seen = ImageSet()  # what the starting weights have learned from, which is never scored
        self.seed = int(os.environ.get("PL_GLOBAL_SEED", 0)) if seed is None else seed  # seed_everything sets it
        self.batch_size: Any = self.options.batch_size  # either may be "auto" until the devices are known
        self.num_workers: Any = self.options.num_workers
        self.gpus_per_process = 1
        self.resume_at = (0, 0)  # the epoch, and how many of its batches are done
        self.is_loaded = False
        self.inherited: list[str] = []  # the options that were taken from a model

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
            groups = connect(len(samples), own_pairs(samples)).tolist()
            splits = assign_splits(samples, groups, self.listing.task == "regression", self.options)
            return [split != "train" for split in splits]

        return load_images([self.source(sample) for sample in samples], preprocess, self.options.cache, is_scored)

    @cached_property
    def classes(self) -> list[str]:
        """The class names, in the order of the network's outputs."""
        return list(class_names(self.make_listing()))

    def make_listing(self) -> Listing:
        """The source's samples, after `data.extra`, `data.corrections`, `data.exclude` and the like."""
        return complete_listing(self.list_samples(), self.options, self.images_folder, self.inherited)

    def follow(self, spec: DataSpec, preprocess: Preprocess) -> None:
        """Read the data as a model's training data was read, wherever no option says otherwise."""
        stored: dict[str, Any] = {"bands": preprocess.bands} | spec.decisions
        unset = {name: value for name, value in stored.items() if getattr(self.options, name, True) in (None, ())}
        if self.options.value_range == "auto" and not preprocess.by_loader:
            unset["value_range"] = preprocess.value_range
        self.options = replace(self.options, **unset)
        self.inherited += unset

    def survey(self, preprocess: Preprocess) -> Inventory:
        """Read, group and split everything. What is wrong is in the inventory's findings."""
        self.listing = self.make_listing()
        samples = [sample for sample in self.listing.samples if not sample.fault]
        self.preprocess = choose_reading(preprocess, samples, self.options)
        store = self.read_images(samples, self.preprocess)
        self.inventory = Inventory(self.listing, store, self.options, self.seen)
        return self.inventory

    def load(self, preprocess: Preprocess) -> None:
        """Make the data ready to serve in this form, or refuse it with all that is wrong."""
        inventory = self.survey(preprocess)
        raise_or_warn(inventory.findings, self.options.on_bad_image == "skip")
        for split, size in {"train": preprocess.train_size, "val": preprocess.size, "test": preprocess.size}.items():
            inventory.store.keep(inventory.rows[inventory.indices(split)], size)
        self.task = task_for(inventory.spec)
        self.targets = encode_targets(self.task, inventory.samples)
        self.training_targets = encode_training_targets(self.task, inventory.samples, self.targets)
        self.classes, self.is_loaded = list(self.task.classes), True
        log.info(inventory.describe())

    def load_for(self, expected: Preprocess, has_weights: bool, seen: ImageSet | None = None) -> Preprocess:
        """Load the data for a network. The options that were left at `auto` follow what it expects."""
        self.seen = seen or ImageSet()
        chosen = choose_input(vars(self.options), expected, has_weights)
        self.load(choose_preprocess(chosen, expected, self.augmentation, self.channel_choices))
        self.choose_flips()
        if chosen["normalize"] == "data":
            mean, std = self.channel_statistics()
            self.preprocess = replace(self.preprocess, mean=mean, std=std)
        return self.preprocess

    def choose_flips(self) -> None:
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

    def hold_out_from(self, record: TrainingRecord) -> None:
        """Split again if a model has learned from images that this split does not allow for."""
        seen = self.seen | (record.inherited if record.data_digest == self.digest else record.images)
        if len(seen) > len(self.seen):
            self.seen, preprocess = seen, self.preprocess
            self.load(preprocess)
            self.preprocess = preprocess

    def record_after_training(self, record: TrainingRecord) -> TrainingRecord:
        """What a model with this record will have learned from, once it has trained here."""
        if record.data_digest == self.digest:
            return record
        return TrainingRecord(self.seen | record.images, self.inventory.training_images(), self.digest)

    def channel_statistics(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        return channel_statistics(self.inventory)

    def fit_to_devices(self, trainer: Trainer, classifier: Any, gpus_per_process: int = 1) -> None:
        """Choose the batch size and the number of workers, where they were left at `auto`."""
        device, self.gpus_per_process = trainer.strategy.root_device, gpus_per_process
        if self.batch_size == "auto":
            images_per_device = self.inventory.splits.count("train") // (trainer.world_size * gpus_per_process)
            self.batch_size = choose_batch_size(classifier, device, images_per_device)
        if self.num_workers == "auto":
            busy = type(self.augmentation).per_image is not Augmentation.per_image or self.options.cache == "none"
            batch_bytes = self._loader_batch_size * self.preprocess.channels * math.prod(self.preprocess.train_size)
            self.num_workers = choose_workers(device.type, trainer.num_devices, busy, batch_bytes)

    def prepare_data(self) -> None:
        """Lightning calls this in one process of each machine, which so builds the cache for the others."""
        classifier = self._classifier()
        if classifier and not (self.is_loaded and classifier.preprocess.accepts(self.preprocess)):
            self.follow(classifier.task.spec, classifier.preprocess)
            self.load_for(classifier.preprocess, has_weights=True, seen=classifier.record.inherited)
        elif not self.is_loaded:
            self.load_for(Preprocess((224, 224)), has_weights=True)

    def setup(self, stage: str | None = None) -> None:
        """Lightning calls this in every process. It opens the cache, and checks that the data suits the model."""
        self.prepare_data()
        self.resume_at = (0, 0)  # Lightning loads any checkpoint after this
        if classifier := self._classifier():
            require_fit(self.task.spec, self.preprocess, classifier.task.spec, classifier.preprocess)
            self.hold_out_from(classifier.record)
        if self.trainer:
            gpus = getattr(self.trainer.lightning_module, "parallel_gpus", [])
            self.fit_to_devices(self.trainer, classifier, max(1, len(gpus)))

    def train_dataloader(self) -> DataLoader[Batch]:
        """The training images, shuffled anew in each epoch."""
        indices = self.inventory.indices("train")
        odds = balanced_odds([self.inventory.samples[at] for at in indices]) if self.options.balance else None
        # Lightning restores its own counters, and sets the epoch, only after workers have begun to prefetch.
        epoch, batches_done = max(self.resume_at, position(self.trainer))
        size, shuffle = self._loader_batch_size, self.options.shuffle
        plans = TrainingPlans(indices, size, self.seed, shuffle, odds, *self._rank_of(), epoch, batches_done)
        return self._loader(plans, training=True)

    def val_dataloader(self) -> DataLoader[Batch] | list[DataLoader[Batch]]:
        """The validation images. Lightning skips the stage for an empty list."""
        self._follow_loaded_weights()
        return self.scoring_dataloader("val") if "val" in self.inventory.splits else []

    def test_dataloader(self) -> DataLoader[Batch] | list[DataLoader[Batch]]:
        """The test images, which only a split of the user's own provides."""
        self._follow_loaded_weights()
        self.require_unseen_test()
        if "test" not in self.inventory.splits:
            log.warning("The data has no test split, so nothing is tested. Add a test/ folder, or data.split_column.")
            return []
        return self.scoring_dataloader("test")

    def require_unseen_test(self) -> None:
        if "test" not in self.inventory.splits and (count := self.inventory.left_out["test"]):
            raise UserError(
                f"The model, its starting weights or its teacher have learned from all {count:,} test images, so they "
                "can give no score. Test on other images, or train without a test: score_test=false."
            )

    def predict_dataloader(self) -> DataLoader[Batch]:
        """The test images, or else the validation images. Under DDP each rank predicts every n-th of them."""
        rank, world_size = self._rank_of()
        indices = self.inventory.indices("test" if "test" in self.inventory.splits else "val")
        return self._loader(ScoringPlans(indices[rank::world_size], self._loader_batch_size), training=False)

    def scoring_dataloader(self, split: str) -> DataLoader[Batch]:
        """Any split, in its listed order and with no augmentation."""
        plans = ScoringPlans(self.inventory.indices(split), self._loader_batch_size, *self._rank_of())
        return self._loader(plans, training=False)

    def on_after_batch_transfer(self, batch: Batch, dataloader_idx: int) -> Batch:
        """Augment training batches once they are on the device, where it is fastest."""
        return self.augment(batch) if self.trainer and self.trainer.training else batch

    def augment(self, batch: Batch) -> Batch:
        return batch._replace(images=self.augmentation.per_batch(batch.images, self.preprocess.size))

    @property
    def digest(self) -> str:
        return self.inventory.digest

    def state_dict(self) -> dict[str, Any]:
        """What a checkpoint keeps of the data: enough to notice a change, and to carry on at the right batch."""
        epoch, batches_done = position(self.trainer)
        return {"digest": self.digest, "next_epoch": epoch, "batches_done": batches_done, "batch": self._batch_layout()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Carry on from a checkpoint. Testing one on other data is allowed, and resuming on other data is not."""
        if self.trainer is None or self.trainer.state.fn == "fit":
            self.require_digest(state_dict["digest"])
            same_batches = state_dict.get("batch") == self._batch_layout()
            self.resume_at = (state_dict["next_epoch"], state_dict["batches_done"] if same_batches else 0)

    def require_digest(self, digest: str) -> None:
        if digest != self.digest:
            raise UserError(
                "The images, labels or split have changed since this run began, so it cannot be resumed. "
                "Put them back, or start a new run. With init_from= in place of resume=, it starts from these weights, "
                "and validates only on images that they have not learned from."
            )

    @property
    def _loader_batch_size(self) -> int:
        return self.batch_size * self.gpus_per_process

    def _batch_layout(self) -> list[int]:
        return [self._rank_of()[1], self._loader_batch_size]

    def _classifier(self) -> Any:
        """That of the module which the Trainer is running, if it is one of ours."""
        model = getattr(self.trainer and self.trainer.lightning_module, "classifier", None)
        return model if hasattr(model, "preprocess") else None

    def _follow_loaded_weights(self) -> None:
        """Lightning loads a `ckpt_path` after `setup`, and its weights may be from another split."""
        if (classifier := self._classifier()) and self.trainer and self.trainer.state.fn != "fit":
            self.hold_out_from(classifier.record)

    def _rank_of(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def _loader(self, plans: Sampler[Any], training: bool) -> DataLoader[Batch]:
        size = self.preprocess.train_size if training else self.preprocess.size
        augmentation = self.augmentation if training else Augmentation()
        targets = self.training_targets if training else self.targets
        inventory, workers = self.inventory, 0 if self.num_workers == "auto" else self.num_workers
        return DataLoader(
            Batches(inventory.store, inventory.rows, targets, size, augmentation, inventory.columns),
            batch_size=None,  # the sampler plans whole batches
            sampler=plans,
            collate_fn=as_it_is,  # type: ignore[arg-type]
            num_workers=workers,
            persistent_workers=workers > 0,
            worker_init_fn=ignore_signals if stop_signal.is_handled else None,
            pin_memory=self.trainer is not None and self.trainer.strategy.root_device.type == "cuda",
            generator=torch.Generator(),  # or making an iterator would draw from the stream that dropout uses
        )
