"""Whole batches: which samples each holds, and slicing them from the image store.

Order and per-image augmentation come from (seed, epoch, position), so neither the worker count nor a
resume changes them, and two devices at batch 16 see what one sees at batch 32.
"""

import math
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from pytorch_lightning import Trainer
from torch.utils.data import Dataset, DistributedSampler

from ...spec import Size
from ...system.hardware import usable_cores
from ...tasks.batch import Batch, Columns, to_device
from ..augment import Augmentation
from ..preparing.splits import strata
from ..samples import Sample
from ..store.images import ImageStore
from .on_device import DeviceRows

_BATCHES_IN_FLIGHT = 4  # for each worker: two of training, and two of validation
_LARGEST_BATCH = {"cuda": 256, "mps": 64, "cpu": 32}  # beyond these, a larger batch is hardly faster
_FEWEST_STEPS = 16  # an epoch; with fewer, a short run learns too little


class BatchPlan(NamedTuple):
    """Which samples make up one batch, and the seed of their augmentation."""

    indices: np.ndarray
    weight: float = 1.0
    seed: tuple[int, ...] = ()


@dataclass
class TrainingPlans(DistributedSampler[BatchPlan]):
    """One rank's share of each training batch.

    It is a DistributedSampler, as Lightning would otherwise share out these shares a second time.
    """

    indices: np.ndarray
    batch_size: int
    seed: int
    shuffle: Any = True  # or "once", for the same order in every epoch
    odds: np.ndarray | None = None  # of drawing each sample, with replacement
    rank: int = 0
    world_size: int = 1
    epoch: int = 0
    batches_done: int = 0  # of that epoch, before the run was resumed

    def set_epoch(self, epoch: int) -> None:
        if epoch != self.epoch:
            self.epoch, self.batches_done = epoch, 0

    def __len__(self) -> int:
        return len(self._cuts()) + 1

    def __iter__(self) -> Iterator[BatchPlan]:
        random = np.random.default_rng([self.seed, 0 if self.shuffle == "once" else self.epoch])
        order = random.permutation(self.indices) if self.shuffle else self.indices
        if self.odds is not None:
            order = random.choice(self.indices, len(self.indices), p=self.odds)
        order = np.resize(order, max(len(order), 2 * self.world_size))
        for step, shared in islice(enumerate(np.split(order, self._cuts())), self.batches_done, None):
            own = shared[self.rank :: self.world_size]
            yield BatchPlan(own, len(own) * self.world_size / len(shared), (self.seed, self.epoch, step, self.rank))

    def _cuts(self) -> list[int]:
        count, size = len(self.indices), self.batch_size * self.world_size
        cuts = list(range(size, count, size))
        # A tiny last batch is a noisy step, and batch norm fails on one image: even out the last two.
        if cuts and count - cuts[-1] < size / 2:
            cuts[-1] = math.ceil((cuts[-1] - size + count) / 2)
        if cuts and count - cuts[-1] < min(2, self.batch_size) * self.world_size:
            cuts.pop()
        return cuts


@dataclass
class ScoringPlans(DistributedSampler[BatchPlan]):
    """One rank's batches for validation or testing."""

    indices: np.ndarray
    batch_size: int
    rank: int = 0
    world_size: int = 1

    def __len__(self) -> int:
        return math.ceil(math.ceil(len(self.indices) / self.batch_size) / self.world_size)

    def __iter__(self) -> Iterator[BatchPlan]:
        return iter(scoring_plans(self.indices, self.batch_size, self.rank, self.world_size))


def balanced_odds(samples: list[Sample]) -> np.ndarray:
    """The odds of drawing each sample that make every class as likely as the others."""
    classes = strata(samples, numeric=False)
    sizes = Counter(classes)
    return np.array([1 / (sizes[name] * len(sizes)) for name in classes])


def scoring_plans(indices: np.ndarray, batch_size: int, rank: int, world_size: int) -> list[BatchPlan]:
    """The same batches for any number of ranks. Repeats keep the ranks in step, and are dropped later."""
    plans = [BatchPlan(indices[start : start + batch_size]) for start in range(0, len(indices), batch_size)]
    return (plans + plans[:1] * (-len(plans) % world_size))[rank::world_size]


@dataclass
class Batches(Dataset[Batch]):
    """Slices the batch that a plan names from the image store."""

    store: ImageStore
    rows: np.ndarray  # each sample's row in the store
    targets: torch.Tensor
    size: Size
    augmentation: Augmentation
    columns: dict[str, Any] = field(default_factory=dict)
    inputs: torch.Tensor | None = None
    on_device: DeviceRows | None = None  # the store's pixels, where they stay on the device

    def __getitem__(self, plan: BatchPlan) -> Batch:
        rows, indices, columns = self.rows[plan.indices], torch.from_numpy(plan.indices), Columns()
        if self.on_device:
            pixels = self.on_device[rows]
        else:
            stored = self.store.take(rows, self.size)
            pixels = torch.from_numpy(self.augmentation.per_image(stored, self.store.preprocess.size, plan.seed))
        beside = partial(to_device, device=pixels.device)
        for name, cells in self.columns.items():
            columns[name] = beside(cells[indices]) if torch.is_tensor(cells) else cells[plan.indices].tolist()
        images, targets = pixels.permute(0, 3, 1, 2), beside(self.targets[indices])
        inputs = None if self.inputs is None else beside(self.inputs[indices])
        return Batch(images, targets, beside(indices), plan.weight, columns, plan.indices, inputs=inputs)


def as_it_is(batch: Batch) -> Batch:
    return batch


def choose_batch_size(device_type: str, images_that_fit: float, images_per_device: int) -> int:
    limit = min(images_that_fit, _LARGEST_BATCH[device_type], max(32, images_per_device / _FEWEST_STEPS))
    return 2 ** max(1, int(max(limit, 1)).bit_length() - 1)


def choose_workers(device_type: str, processes: int, busy_loader: bool, batch_bytes: int) -> int:
    """Loader processes for each rank. `busy_loader`: it decodes or augments image by image."""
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
