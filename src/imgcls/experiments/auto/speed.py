"""What a recipe costs on this machine: measured on a few images, and from that, for a whole run."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from ...models.accelerators import autocast
from ...models.classifier import Classifier
from ...models.frozen_layers import cut_above_frozen_layers

_START_SECONDS, _SECONDS_TO_READ = 4, 0.001  # of a run, and of each image in it
_EPOCH_SECONDS, _SECONDS_TO_LOAD = 0.2, 0.0001  # of an epoch, with its checkpoints, and of each image in it
_FINAL_SCORING = 2  # passes' worth: it runs the whole network in full precision, once or twice
_KNOWN_IMAGES = 400  # of each split, which a run embeds at its end


@dataclass(frozen=True)
class Counts:
    """The images of each split."""

    train: int
    val: int
    test: int


@dataclass(frozen=True)
class Speed:
    """Seconds for each pixel of an image."""

    frozen: float  # the layers that run only once, if there are any
    forward: float  # the others
    step: float  # those with their backward pass
    views: int  # of each image, that the frozen layers run on
    fits_head: bool

    def scaled(self, factor: float) -> "Speed":
        return replace(self, frozen=factor * self.frozen, forward=factor * self.forward, step=factor * self.step)

    def predicting(self, pixels: int) -> float:
        """One image."""
        return pixels * (self.frozen + self.forward)

    def finishing(self, pixels: int, counts: Counts) -> float:
        """From the last step to the end of a run."""
        images = counts.val + min(counts.train, _KNOWN_IMAGES) + min(counts.val, _KNOWN_IMAGES)
        return 2 + images * pixels * self.forward + _FINAL_SCORING * counts.val * self.predicting(pixels)

    def running(self, pixels: int, epochs: int, counts: Counts, folds: int = 1) -> float:
        """The folds of a cross-validation share their frozen layers' output."""
        frozen = (counts.train + counts.val) * self.views * self.frozen
        head = counts.train * self.forward * self.fits_head
        training = epochs * counts.train * self.step + (epochs - 1) * counts.val * self.forward
        overhead = _START_SECONDS + _SECONDS_TO_READ * (counts.train + counts.val + counts.test)
        overhead += epochs * (_EPOCH_SECONDS + _SECONDS_TO_LOAD * counts.train)
        return pixels * frozen + folds * (overhead + pixels * (head + training) + self.finishing(pixels, counts))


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
    model.train()
    return Speed(frozen, forward, cost(lambda: top(inputs)), views, fits_head).scaled(1 / pixels)


def _seconds(model: Classifier, work: Callable[[], Tensor]) -> float:
    """The quicker of two calls, since the first sets things up."""
    times = []
    for _ in range(2):
        started = time.perf_counter()
        with autocast(model.scale.device.type, model.precision):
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
