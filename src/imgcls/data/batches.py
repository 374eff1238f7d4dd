"""Whole batches: which samples each holds, and slicing them from the image store.

Order and per-image augmentation come from (seed, epoch, position), so neither the worker count nor a
resume changes them, and two devices at batch 16 see what one sees at batch 32.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.data import Dataset, Sampler

from ..spec import Batch, Size
from .augment import Augmentation
from .cache import ImageStore


class BatchPlan(NamedTuple):
    indices: np.ndarray
    weight: float = 1.0
    seed: tuple[int, ...] = ()


@dataclass
class TrainingPlans(Sampler[BatchPlan]):
    indices: np.ndarray
    batch_size: int
    seed: int
    shuffle: bool | str = True
    odds: np.ndarray | None = None  # of drawing each sample, with replacement
    rank: int = 0
    world_size: int = 1
    epoch: int = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return len(self._cuts()) + 1

    def __iter__(self) -> Iterator[BatchPlan]:
        random = np.random.default_rng([self.seed, 0 if self.shuffle == "once" else self.epoch])
        order = random.permutation(self.indices) if self.shuffle else self.indices
        if self.odds is not None:
            order = random.choice(self.indices, len(self.indices), p=self.odds)
        order = np.resize(order, max(len(order), 2 * self.world_size))
        for step, shared in enumerate(np.split(order, self._cuts())):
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


def scoring_plans(indices: np.ndarray, batch_size: int, rank: int, world_size: int) -> list[BatchPlan]:
    """The same batches for any number of ranks. Repeats keep the ranks in step, and are dropped later."""
    plans = [BatchPlan(indices[start : start + batch_size]) for start in range(0, len(indices), batch_size)]
    return (plans + plans[:1] * (-len(plans) % world_size))[rank::world_size]


@dataclass
class Batches(Dataset[Batch]):
    store: ImageStore
    rows: np.ndarray  # each sample's row in the store
    targets: torch.Tensor
    size: Size
    augmentation: Augmentation

    def __getitem__(self, plan: BatchPlan) -> Batch:
        images = self.store.take(self.rows[plan.indices], self.size)
        images = self.augmentation.per_image(images, self.store.preprocess.size, plan.seed)
        indices = torch.from_numpy(plan.indices)
        return Batch(torch.from_numpy(images).permute(0, 3, 1, 2), self.targets[indices], indices, plan.weight)


def as_it_is(batch: Batch) -> Batch:
    return batch
