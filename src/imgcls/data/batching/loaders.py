"""How batches reach the device: their size, the loader's workers, and whether the images stay there."""

import math
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

import torch
from pytorch_lightning import Trainer
from torch.utils.data import DataLoader

from ...system.hardware import usable_cores
from ...system.processes import ignore_signals, stop_signal
from ...tasks.batch import Batch
from ...tasks.interface import Room
from ..options import DataOptions
from ..preparing.prepared import PreparedData
from .batches import Batches, ScoringPlans, TrainingPlans
from .on_device import CopyAheadLoader, has_own_transfer

_BATCHES_IN_FLIGHT = 4  # for each worker: two of training, and two of validation
_LARGEST_BATCH = {"cuda": 256, "mps": 64, "cpu": 32}  # beyond these, a larger batch is hardly faster
_FEWEST_STEPS = 16  # an epoch; with fewer, a short run learns too little


class Loaders:
    """Makes the DataLoaders. Its settings may be `auto` until `fit_to_devices` is called."""

    def __init__(self, options: DataOptions) -> None:
        self.batch_size: Any = options.batch_size  # of each device
        self.num_workers: Any = options.num_workers
        self.on_device: Any = options.on_device
        self.spare_bytes = 0  # of the device's memory, beside the model and the images that stay there
        self.gpus_per_process = 1
        self._has_chosen = False

    @property
    def images_in_a_batch(self) -> int:
        return self.batch_size * self.gpus_per_process

    def fit_to_devices(
        self, data: PreparedData, trainer: Trainer, room_on: Callable[[torch.device], Room], gpus: int, is_busy: bool
    ) -> None:
        """Each process drives `gpus`. A loader `is_busy` if it decodes or augments image by image."""
        self.gpus_per_process = gpus
        if self._has_chosen:
            return
        device, self._has_chosen = trainer.strategy.root_device, True
        room = cache(partial(room_on, device))  # it tries the model, so it is asked only where needed
        image_bytes = data.preprocess.channels * math.prod(data.preprocess.train_size)
        if self.batch_size == "auto":
            images_per_device = data.count("train") // (trainer.world_size * gpus)
            self.batch_size = choose_batch_size(device.type, room().images_in_a_step, images_per_device)
        wanted = device.type == "cuda" if self.on_device == "auto" else self.on_device
        if wanted and not is_busy and self.num_workers in ("auto", 0) and self.batch_size <= room().images_in_a_step:
            self.spare_bytes = room().spare_bytes - image_bytes * (data.count("train") + data.count("val"))
        self.on_device = self.spare_bytes > 0
        if self.num_workers == "auto":
            workers = choose_workers(device.type, trainer.num_devices, is_busy, image_bytes * self.images_in_a_batch)
            self.num_workers = 0 if self.on_device else workers

    def make(self, batches: Batches, plans: TrainingPlans | ScoringPlans, trainer: Any) -> DataLoader[Batch]:
        workers = 0 if self.num_workers == "auto" else self.num_workers
        device = trainer.strategy.root_device if trainer else torch.device("cpu")
        loader: Callable[..., DataLoader[Batch]] = DataLoader
        # Only a fit reads its images again and again. Anyone else who asks for a loader gets batches on the CPU.
        is_fitting = trainer and trainer.state.fn == "fit" and not trainer.state.stopped
        if is_fitting and not has_own_transfer(trainer.datamodule, trainer.lightning_module):
            if self.on_device is True and len(plans.indices):
                batches.keep_on_device(plans.indices, device)
            elif device.type == "cuda":
                loader = partial(CopyAheadLoader, device=device)
        return loader(
            batches,
            batch_size=None,  # the sampler plans whole batches
            sampler=plans,
            collate_fn=_as_it_is,
            num_workers=workers,
            persistent_workers=workers > 0,
            worker_init_fn=ignore_signals if stop_signal.is_handled else None,
            pin_memory=device.type == "cuda" and not batches.on_device,
            generator=torch.Generator(),  # or making an iterator would draw from the stream that dropout uses
        )


def _as_it_is(batch: Batch) -> Batch:
    return batch


def choose_batch_size(device_type: str, images_that_fit: float, images_per_device: int) -> int:
    limit = min(images_that_fit, _LARGEST_BATCH[device_type], max(32, images_per_device / _FEWEST_STEPS))
    return 2 ** max(1, int(max(limit, 1)).bit_length() - 1)


def choose_workers(device_type: str, processes: int, busy_loader: bool, batch_bytes: int) -> int:
    """Loader processes for each rank."""
    if device_type == "cpu":
        return 0  # they would only take cores from the network
    workers = min(8 if busy_loader else 2, usable_cores() // processes - 1)
    with suppress(OSError):  # on Linux, batches pass through shared memory, of which Docker gives 64 MB
        workers = min(workers, shutil.disk_usage("/dev/shm").free // (_BATCHES_IN_FLIGHT * batch_bytes * processes))
    return max(0, workers)


def position(trainer: Trainer) -> tuple[int, int]:
    """Where training goes on: the epoch, from 0, and how many of its batches are done."""
    loop: Any = trainer.fit_loop  # Lightning's annotations lack some of its counters
    epochs, batches = loop.epoch_progress.current, loop.epoch_loop.batch_progress
    if epochs.started > epochs.processed:
        return (epochs.started, 0) if batches.is_last_batch else (epochs.processed, batches.current.processed)
    # Between two epochs. A resumed run's loader is made before Lightning restores its counters, so ask the data too.
    return max((epochs.processed, 0), getattr(trainer.datamodule, "resume_at", (0, 0)))  # type: ignore[attr-defined]
