"""Whole batches: which samples each holds, and slicing them from the image store.

Order and per-image augmentation come from (seed, epoch, position), so neither the worker count nor a
resume changes them, and two devices at batch 16 see what one sees at batch 32.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import Dataset, DistributedSampler

from ...tasks.batch import Batch, Columns, to_device
from ...tasks.input_columns import as_inputs
from ..augment import Augmentation
from ..preparing.prepared import PreparedData
from .on_device import DeviceRows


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
        """The same batches for any number of ranks. Repeats keep the ranks in step, and are dropped later."""
        size = self.batch_size
        plans = [BatchPlan(self.indices[start : start + size]) for start in range(0, len(self.indices), size)]
        return iter((plans + plans[:1] * (-len(plans) % self.world_size))[self.rank :: self.world_size])


class Batches(Dataset[Batch]):
    """Slices the batch that a plan names from the prepared data.

    With an `augmentation` they are for training: its `per_image` step is applied, and `per_batch` is still to come.
    """

    def __init__(self, data: PreparedData, augmentation: Augmentation | None = None) -> None:
        # Only what a batch needs, as a loader's workers may each get a copy.
        self.store, self.rows, self.columns = data.inventory.store, data.inventory.rows, data.columns
        self.inputs, self.input_columns = data.inputs, data.input_columns
        self.targets = data.training_targets if augmentation else data.targets
        self.size = data.preprocess.train_size if augmentation else data.preprocess.size
        self.augmentation = augmentation or Augmentation()
        self.on_device: DeviceRows | None = None

    def keep_on_device(self, indices: np.ndarray, device: torch.device) -> None:
        self.on_device = DeviceRows(partial(self.store.take, size=self.size), self.rows[indices], device)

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
        inputs = as_inputs(self.input_columns, beside(self.inputs[indices])) if self.input_columns else {}
        return Batch(images, targets, beside(indices), plan.weight, columns, plan.indices, inputs)


def plain_batches(data: PreparedData, indices: np.ndarray, size: int) -> Iterator[Batch]:
    """Any samples, as they are scored: on the CPU, and with no augmentation."""
    batches = Batches(data)
    return (batches[plan] for plan in ScoringPlans(indices, size))
