"""What a candidate costs on this machine: measured on a few images, and from that, for a whole run."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from ...models.accelerators import autocast
from ...models.classifier import Classifier
from ...models.frozen_layers import cut_above_frozen_layers
from ...models.ridge_head import operations_to_fit
from .frozen_pass import THREADS, FrozenPass, using_threads

_START_SECONDS, _SECONDS_TO_READ = 8, 0.001  # of a run, and of each image in it
_EPOCH_SECONDS, _SECONDS_TO_LOAD = 0.2, 0.0001  # of an epoch, with its checkpoints, and of each image in it
_SAVING_SECONDS = 1.5  # to build a network, and as long to store it with its scores
_FINAL_SCORING = 2  # passes' worth: it runs the whole network in full precision, once or twice
_KNOWN_IMAGES = 400  # of each split, which a run embeds at its end


@dataclass(frozen=True)
class Counts:
    """The images of each split, and what else a run's length depends on."""

    train: int
    val: int
    test: int
    outputs: int = 1
    folds: int = 5
    seconds_to_decode: float = 0.0  # an image, on all the cores

    @property
    def fewest(self) -> int:
        """That a head may learn from, where the time is too short for all."""
        return min(self.train + self.val, max(200, 5 * self.outputs))


@dataclass(frozen=True)
class HeadSpeed:
    """Of a frozen network under a head. Seconds and operations are for each pixel of an image."""

    passing: float
    exactly: float  # in full precision, as the test images need
    operations: float
    features: int

    def scaled(self, factor: float) -> "HeadSpeed":
        return replace(self, passing=factor * self.passing, exactly=factor * self.exactly)

    def predicting(self, pixels: int) -> float:
        return pixels * self.exactly

    def finishing(self, pixels: int, counts: Counts) -> float:
        """From the last image to the stored head. It has half of the cores."""
        work = operations_to_fit(counts.train + counts.val, self.features, counts.outputs, counts.folds + 2)
        return _SAVING_SECONDS + 2 * work * self.exactly / self.operations

    def running(self, pixels: int, counts: Counts) -> float:
        passing = pixels * ((counts.train + counts.val) * self.passing + counts.test * self.exactly)
        decoding = (counts.train + counts.val + counts.test) * counts.seconds_to_decode
        return _SAVING_SECONDS + decoding + passing + self.finishing(pixels, counts)


@dataclass(frozen=True)
class Speed:
    """Of a candidate that is trained. Seconds for each pixel of an image."""

    frozen: float  # the layers that run only once, if there are any
    forward: float  # the others
    step: float  # those with their backward pass
    views: int  # of each image, that the frozen layers run on
    fits_head: bool
    exactly: float  # the whole network in full precision, as it is scored and tested

    def scaled(self, factor: float) -> "Speed":
        return replace(
            self, **{name: factor * getattr(self, name) for name in ("frozen", "forward", "step", "exactly")}
        )

    def predicting(self, pixels: int) -> float:
        """One image."""
        return pixels * self.exactly

    def finishing(self, pixels: int, counts: Counts) -> float:
        """From the last step to the end of a run."""
        images = counts.val + min(counts.train, _KNOWN_IMAGES) + min(counts.val, _KNOWN_IMAGES)
        return 2 + images * pixels * self.forward + _FINAL_SCORING * counts.val * self.predicting(pixels)

    def running(self, pixels: int, epochs: int, counts: Counts, folds: int = 1) -> float:
        """The folds of a cross-validation share their frozen layers' output."""
        frozen = (counts.train + counts.val) * self.views * self.frozen
        head = counts.train * self.forward * self.fits_head
        training = epochs * counts.train * self.step + (epochs - 1) * counts.val * self.forward
        overhead = _START_SECONDS + (_SECONDS_TO_READ + counts.seconds_to_decode / folds) * (
            counts.train + counts.val + counts.test
        )
        overhead += epochs * (_EPOCH_SECONDS + _SECONDS_TO_LOAD * counts.train)
        return pixels * frozen + folds * (overhead + pixels * (head + training) + self.finishing(pixels, counts))


@using_threads(THREADS)
def measure_speed(classifier: Classifier, device: torch.device, views: int, fits_head: bool) -> Speed:
    """`views` is 0 where the frozen layers run in every epoch. On the meta device it counts operations, not seconds."""
    model, count = classifier.to(device).eval(), {"cpu": 8, "meta": 2}.get(device.type, 32)
    images = torch.zeros(count, *model.preprocess.input_shape, dtype=torch.uint8, device=device)
    pixels, halves = count * math.prod(model.preprocess.size), cut_above_frozen_layers(model) if views else None
    cost = _operations if device.type == "meta" else partial(_seconds, model)

    top: Callable[[Tensor], Tensor] = halves.top if halves else model
    with torch.no_grad():
        frozen, inputs = (cost(lambda: halves.frozen(images)), halves.frozen(images)) if halves else (0.0, images)
        forward = cost(lambda: top(inputs))
        is_exact = model.precision == "32-true" or device.type == "meta"
        exactly = frozen + forward if is_exact else _seconds(model, lambda: model(images), "32-true")
    model.train()
    return Speed(frozen, forward, cost(lambda: top(inputs)), views, fits_head, exactly).scaled(1 / pixels)


def measure_head_speed(classifier: Classifier, device: torch.device) -> HeadSpeed:
    """By the very pass that will be made. On the meta device it counts operations, not seconds."""
    model, pixels = classifier.to(device).eval(), math.prod(classifier.preprocess.size)
    with torch.no_grad():
        blank = torch.zeros(1, *model.preprocess.input_shape, dtype=torch.uint8, device=device)
        operations = _operations(lambda: model(blank)) / pixels
    if device.type == "meta":
        return HeadSpeed(operations, operations, operations, model.feature_count)
    frozen = FrozenPass(model, lambda rows: np.zeros((len(rows), *blank.shape[2:], blank.shape[1]), np.uint8))
    seconds = {precision: frozen.time_an_image(precision) / pixels for precision in {model.precision, "32-true"}}
    return HeadSpeed(seconds[model.precision], seconds["32-true"], operations, model.feature_count)


def _seconds(model: Classifier, work: Callable[[], Tensor], precision: str | None = None) -> float:
    """The quicker of two calls, since the first sets things up."""
    times = []
    for _ in range(2):
        started = time.perf_counter()
        with autocast(model.scale.device.type, precision or model.precision):
            result = work().float().sum()
        if result.requires_grad:
            result.backward()
        (model.scale.sum() + result).item()  # waits for the device
        times.append(time.perf_counter() - started)
    return min(times)


def _operations(work: Callable[[], Tensor]) -> float:
    with FlopCounterMode(display=False) as counter:
        if (result := work().sum()).requires_grad:
            result.backward()
    return counter.get_total_flops()
