"""Runs images through a frozen network as fast as the machine can, and for as long as there is time."""

import copy
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...models.accelerators import autocast, tf32
from ...models.classifier import Classifier
from ...system.console import progress
from ...system.hardware import usable_cores

THREADS = min(torch.get_num_threads(), usable_cores())


class Pace(NamedTuple):
    """How a pass has gone of late."""

    seconds_an_image: float
    crowding: float  # the seconds that pass for each second of computing, which other programs raise above 1


class FrozenPass:
    """Gives what the classifier's output layer is given. `pixels` gives samples as N × height × width × channels.

    On a CPU each core takes batches of its own. Cores that share a batch wait for each other at every layer, so that
    one busy core would hold up all of them.
    """

    def __init__(self, classifier: Classifier, pixels: Callable[[np.ndarray], np.ndarray]) -> None:
        self.pixels, self.device = pixels, classifier.scale.device
        same = {id(weight): weight for weight in classifier.parameters()}
        self.headless = copy.deepcopy(classifier, same | {id(classifier.head): nn.Identity()}).eval()
        is_cpu = self.device.type == "cpu"
        self.workers, self.batch_size = (THREADS, 8) if is_cpu else (2, 64)
        self.pace = Pace(0.0, 1.0)

    def features(
        self,
        samples: np.ndarray,
        precision: str,
        dtype: torch.dtype = torch.float32,
        has_time: Callable[[int], bool] = lambda done: True,
        title: str = "",
    ) -> Tensor:
        """Of the first of the samples, up to where `has_time` says no."""

        def run(start: int) -> Tensor | None:
            if not has_time(start):
                return None
            began, computed, batch = time.perf_counter(), time.thread_time(), samples[start : start + self.batch_size]
            images = torch.from_numpy(self.pixels(batch)).to(self.device).permute(0, 3, 1, 2)
            with torch.no_grad(), autocast(self.device.type, precision):
                features = self.headless.image_logits(images).flatten(1).to("cpu", dtype)
            seconds, computing = time.perf_counter() - began, time.thread_time() - computed
            now = np.array([seconds / len(batch) / self.workers, min(seconds / (computing + 0.02), 5)])
            self.pace = Pace(*(0.8 * np.array(self.pace) + 0.2 * now if start else now))
            return features

        starts, parts = range(0, len(samples), self.batch_size), []
        with using_threads(1), tf32(False), _pool(self.workers) as pool:
            batches = pool.map(run, starts)
            for part in progress(batches, f"Batches of {title}", len(starts)) if title else batches:
                if part is None:
                    break
                parts.append(part)
        return torch.cat(parts) if parts else torch.zeros(0, 0)

    def time_an_image(self, precision: str) -> float:
        """The quickest of a few rounds: the first sets things up, and a plan that is too bold only costs a few images."""
        one_round, seconds = np.arange(self.workers * self.batch_size), []
        for _ in range(4):
            began = time.perf_counter()
            self.features(one_round, precision)
            seconds.append(time.perf_counter() - began)
        return min(seconds) / len(one_round)


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def _pool(workers: int) -> Iterator[ThreadPoolExecutor]:
    """After Ctrl-C it does not work through the batches that wait."""
    pool = ThreadPoolExecutor(workers)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
