"""The LightningDataModule that every source shares. A batch gets from the files to the module in four steps:

1. `connect` prepares the data, once. A source lists its files in `list_samples`. Each is decoded and resized into a
   cache of uint8 pixels, its labels are encoded, and the samples are split.
2. `train_dataloader` slices whole batches from that cache. An augmentation's `per_image` step runs there, on the CPU.
3. Lightning moves the `Batch` to the device, and `on_after_batch_transfer` applies the `per_batch` step.
   That may turn the uint8 pixels into floats from 0 to 1. Validation and test batches skip both steps.
4. The module's `compute_loss` gets it, and applies any mixup. The pixels are normalised only inside the model.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import LightningDataModule, Trainer
from torch import Tensor
from torch.utils.data import DataLoader

from ..errors import UserError
from ..images.fingerprints import TrainingRecord
from ..images.picture import ImageSource
from ..spec import DataSpec, Preprocess
from ..system.console import log
from ..tasks.batch import Batch, to_device
from ..tasks.interface import ModelNeeds, Room
from .augment import Augmentation, light_augmentation
from .batching.batches import Batches, BatchPlan, ScoringPlans, TrainingPlans
from .batching.loaders import Loaders, position
from .editing.edits import complete_listing
from .options import DataOptions
from .preparing.preparation import prepare
from .preparing.prepared import PreparedData
from .samples import Listing, Sample, class_names
from .store.cache import load_images
from .store.images import ImageStore


class ImageDataModule(LightningDataModule):
    """Serves batches of uint8 pixels. Under DDP each rank gets its own share of every batch.

    `options` are the keys of configs/base/data.yaml. `augmentation` is a light one by default, and may be a function
    that makes one from `can_flip`. `seed` sets the order of the training images. `stored_split` maps ids to splits.
    """

    name = "data"  # for the run's folder
    images_folder: Path | None = None  # where the ids of a table in data.extra lead
    channel_choices: tuple[int, ...] = (1, 3)
    prepared: PreparedData  # once `connect` has been called

    def __init__(
        self,
        augmentation: Augmentation | Callable[[bool], Augmentation] | None = None,
        seed: int | None = None,
        stored_split: Mapping[str, str] | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self.options, self.stored_split = DataOptions(**options), stored_split
        self.loaders = Loaders(self.options)
        self.seed = int(os.environ.get("PL_GLOBAL_SEED", 0)) if seed is None else seed  # seed_everything sets it
        self.resume_at = (0, 0)  # the epoch, and how many of its batches are done
        self.known_classes: list[str] = []  # a model's, with those that it merged or dropped
        self._model: DataSpec | None = None  # that the data is read for
        self._inherited: list[str] = []  # the options that were taken from it

        if isinstance(augmentation, Augmentation):
            self.augmentation = self._unflipped = augmentation
        else:
            make = augmentation or light_augmentation
            self.augmentation = make(self.options.can_flip is not False)
            self._unflipped = make(self.options.can_flip is True)
        # Under can_flip=auto, the unflipped one takes its place unless these prove safe.
        self.flips_to_test = [flip for flip in self.augmentation.flips if flip not in self._unflipped.flips]

    # From the files to the batches

    def list_samples(self) -> Listing:
        """Each image's id, file and labels. This is the one method that a new source must have."""
        raise NotImplementedError

    def connect(self, model: ModelNeeds) -> tuple[DataSpec, Preprocess]:
        """Prepare the data at the size that this model expects. A second call costs little."""
        self.prepared = prepare(self, model, getattr(self, "prepared", None))
        if self.flips_to_test and not self.prepared.can_flip:
            self.augmentation, self.flips_to_test = self._unflipped, []
        self.classes = list(self.prepared.tasks.spec.classes)
        return self.prepared.tasks.spec, self.prepared.preprocess

    def train_dataloader(self) -> DataLoader[Batch]:
        """The training images, shuffled anew in each epoch."""
        data = self._ready()
        odds = data.balanced_odds() if self.options.balance else None
        size, shuffle = self.loaders.images_in_a_batch, self.options.shuffle
        plans = TrainingPlans(data.indices("train"), size, self.seed, shuffle, odds, *self._rank(), *self._position())
        return self.loaders.make(Batches(data, self.augmentation), plans, self.trainer)

    def on_after_batch_transfer(self, batch: Batch, dataloader_idx: int) -> Batch:
        """Augment training batches once they are on the device, where it is fastest."""
        return self.for_training(batch) if self.trainer and self.trainer.training else batch

    def for_training(self, batch: Batch) -> Batch:
        """Augment the batch, and tell it how to make `batch.another_view()`."""
        return batch._replace(images=self.augment(batch.images), augment_again=partial(self._another_view, batch))

    def augment(self, images: Tensor) -> Tensor:
        """From the stored pixels, which may be a little larger, to the network's size."""
        return self.augmentation.per_batch(images, self.prepared.preprocess.size)

    def _another_view(self, batch: Batch) -> Tensor:
        """Slice the same samples from the cache again, and apply both steps of the augmentation with new draws."""
        assert batch.rows is not None
        plan = BatchPlan(batch.rows, seed=(int(torch.randint(2**31, ())),))
        return self.augment(to_device(Batches(self.prepared, self.augmentation)[plan].images, batch.images.device))

    def val_dataloader(self) -> DataLoader[Batch] | list[DataLoader[Batch]]:
        """The validation images. Lightning skips the stage for an empty list."""
        return self._scoring_dataloader("val") if self._ready().count("val") else []

    def test_dataloader(self) -> DataLoader[Batch] | list[DataLoader[Batch]]:
        """The test images, which only a split of the user's own provides."""
        self._ready().require_unseen_test()
        if not self.prepared.count("test"):
            log.warning("The data has no test split, so nothing is tested. Add a test/ folder, or data.split_column.")
            return []
        return self._scoring_dataloader("test")

    def predict_dataloader(self) -> DataLoader[Batch]:
        """The test images, or else the validation images. Under DDP each rank predicts every n-th of them."""
        data, (rank, world_size) = self._ready(), self._rank()
        own = data.indices("test" if data.count("test") else "val")[rank::world_size]
        return self.loaders.make(Batches(data), ScoringPlans(own, self.loaders.images_in_a_batch), self.trainer)

    def _scoring_dataloader(self, split: str) -> DataLoader[Batch]:
        plans = ScoringPlans(self.prepared.indices(split), self.loaders.images_in_a_batch, *self._rank())
        return self.loaders.make(Batches(self.prepared), plans, self.trainer)

    # What a source may also override

    def source(self, sample: Sample) -> ImageSource:
        """A path, a PIL image or an array. Override it where the images are not files."""
        return sample.source

    def read_images(
        self, samples: list[Sample], preprocess: Preprocess, is_scored: Callable[[], list[bool]]
    ) -> ImageStore:
        """Decode the images into the cache, or find them there."""
        return load_images([self.source(sample) for sample in samples], preprocess, self.options.cache, is_scored)

    def follow(self, spec: DataSpec, preprocess: Preprocess) -> None:
        """Read the data as a model's training data was read, wherever no option says otherwise."""
        taken = self.options.taken_from(spec, preprocess)
        self.options = replace(self.options, classes_as_typed=True, **taken)  # the model's classes settle any doubt
        self._model, self._inherited = spec, [*self._inherited, *taken]
        self._know(spec.classes)

    def _know(self, classes: tuple[str, ...]) -> None:
        self.known_classes = [*classes, *(self.options.merge_classes or {}), *self.options.drop_classes]

    # What the module and the commands ask

    def make_listing(self, model: ModelNeeds | None = None) -> Listing:
        """The source's samples, after `data.corrections`, `data.exclude` and the like. No image is read."""
        if model and model.spec:
            self.follow(model.spec, model.preprocess)
        elif model and model.classes:
            self._know(model.classes)
        return complete_listing(self.list_samples(), self.options, self.images_folder, self._inherited, self._model)

    @cached_property
    def classes(self) -> list[str]:
        """The class names, in the order of the network's outputs."""
        return list(class_names(self.make_listing()))

    @property
    def batch_size(self) -> int:
        """Of each device. Lightning's Tuner sets it under this name."""
        return self.loaders.batch_size

    @batch_size.setter
    def batch_size(self, size: int) -> None:
        self.loaders.batch_size = size

    def fit_to_devices(self, trainer: Trainer, room_on: Callable[[torch.device], Room], gpus: int) -> None:
        """Choose the batch size, where the images stay, and the workers."""
        is_busy = self.augmentation.works_per_image or self.options.cache == "none"
        self.loaders.fit_to_devices(self.prepared, trainer, room_on, gpus, is_busy)

    def record_after_training(self, record: TrainingRecord) -> TrainingRecord:
        return self.prepared.record_after_training(record)

    # Resuming

    def setup(self, stage: str | None = None) -> None:
        """Start from the first batch. Lightning loads any checkpoint after this."""
        self.resume_at = (0, 0)

    def state_dict(self) -> dict[str, Any]:
        """What a checkpoint keeps of the data: enough to notice a change, and to carry on at the right batch."""
        (epoch, batches_done), digest = self._position(), self.prepared.digest
        return {"digest": digest, "next_epoch": epoch, "batches_done": batches_done, "batch": self._batch_layout()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Carry on from a checkpoint. Testing one on other data is allowed, and resuming on other data is not."""
        if self.trainer is None or self.trainer.state.fn == "fit":
            self._ready().require_digest(state_dict["digest"])
            same_batches = state_dict.get("batch") == self._batch_layout()
            self.resume_at = (state_dict["next_epoch"], state_dict["batches_done"] if same_batches else 0)

    def _ready(self) -> PreparedData:
        """Prepare the data and choose the loaders' settings, for a LightningModule that is not ours and has not asked."""
        if not hasattr(self, "prepared"):
            self.connect(ModelNeeds(Preprocess((224, 224))))
        if self.trainer:
            self.fit_to_devices(
                self.trainer, lambda _: Room(images_in_a_step=32, spare_bytes=0), self.loaders.gpus_per_process
            )
        return self.prepared

    def _position(self) -> tuple[int, int]:
        return position(self.trainer) if self.trainer else self.resume_at

    def _batch_layout(self) -> list[int]:
        return [self._rank()[1], self.loaders.images_in_a_batch]

    def _rank(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)


def data_of(trainer: Trainer) -> ImageDataModule:
    """For a callback or a module that works only with our DataModules."""
    data = trainer.datamodule  # type: ignore[attr-defined]
    if not isinstance(data, ImageDataModule):
        raise UserError("This needs one of our DataModules, such as FolderDataModule. Pass one to the Trainer.")
    return data
