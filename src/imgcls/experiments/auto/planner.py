"""Chooses the next candidate, and its size and epochs, from the time that is left and the results so far."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import pydantic
from pydantic import Field, PositiveInt

from ...spec import Size
from .speed import Counts, HeadSpeed, Speed

_WORTH_REPEATING = 1.6  # a candidate runs again only if it can now be given this many times the work
# One good model beats two poor ones. So the first may take this long whatever its share, and all of a short limit.
_FIRST_SECONDS, _SHORT_LIMIT = 110, 300
_FEWEST_SECONDS = 10  # with less, timing a further candidate would use them up
_NEARLY_RIGHT = 0.02  # a loss that leaves tuning nothing to win
_FAR_BEHIND = 1.5  # times the best head's loss. Tuning has not been seen to make that up


@pydantic.dataclasses.dataclass(config=pydantic.ConfigDict(extra="forbid"))
class Candidate:
    """An entry of `candidates`. configs/auto.yaml explains the fields."""

    recipe: list[str]
    sides: Annotated[list[PositiveInt], Field(min_length=1)]
    epochs: tuple[PositiveInt, PositiveInt] | None = None
    share: Annotated[float, Field(gt=0, le=1)] = 0.5
    after: str | None = None


class Measured(NamedTuple):
    """A candidate's speed, and the sizes that its sides stand for, from the smallest."""

    speed: Speed | HeadSpeed
    sizes: list[Size]


@dataclass
class Attempt:
    """One run of a candidate. Its `outcome` is empty until it ends, and then finished, dropped, failed or deleted."""

    candidate: str
    size: Size
    epochs: int  # none, for a head
    planned_seconds: float
    finishing_seconds: float
    seconds_an_image: float  # to predict
    folds: int = 1
    name: str = ""  # of its folder
    outcome: str = ""
    seconds: float = 0.0
    ended_at: float = 0.0  # since the command first began
    loss: float | None = None
    coverage: float = 1.0  # the share of the images that a head had time for
    is_refitted: bool = False

    @property
    def work(self) -> float:
        return math.prod(self.size) * (self.epochs or self.coverage)

    @property
    def refit_seconds(self) -> float:
        """It has a quarter more images, and no final scoring."""
        return 0.0 if self.is_refitted or not self.epochs else 1.25 * self.seconds / self.folds


@dataclass
class Planner:
    """`measure` gives None for a candidate that cannot be built. Its second argument asks for a quick lower bound.

    A real measurement takes seconds and a download, so it is asked for only where that bound fits.
    `cross_validate` is for the tuned candidates; None decides by the time.
    """

    candidates: Mapping[str, Candidate]
    measure: Callable[[str, bool], Measured | None]
    counts: Counts
    attempts: list[Attempt]
    cross_validate: bool | None = False
    slots: int = 1

    def next_attempt(self, seconds_left: Callable[[], float], time_limit: float) -> Attempt | None:
        """First each candidate within its share of the time. Then whatever the rest of the time allows."""
        has_model = any(attempt.outcome in ("", "finished") for attempt in self.attempts)
        for is_first_round in (True, False):
            for name in self._in_order():
                earlier = [attempt for attempt in self.attempts if attempt.candidate == name]
                if any(each.outcome != "finished" or is_first_round for each in earlier):
                    continue
                if has_model and seconds_left() < _FEWEST_SECONDS:
                    return None
                share = self.candidates[name].share * time_limit if is_first_round else math.inf
                if not has_model:
                    share = max(share, _FIRST_SECONDS) if time_limit > _SHORT_LIMIT else math.inf
                found = self._largest(name, seconds_left, share, has_model)
                if not has_model and not found:  # with little time, all of it goes to one model
                    found = self._largest(name, seconds_left, math.inf, has_model) or self._partial(
                        name, seconds_left()
                    )
                if found and all(found.work >= _WORTH_REPEATING * each.work for each in earlier):
                    return replace(found, name=f"{name}_{found.size[0]}x{found.size[1]}")
        return None

    def least_seconds(self) -> float:
        """For the first candidate that can be built."""
        costs = (self._least(name) for name in self.candidates if self.measure(name, False))
        return next(costs, math.inf)

    def testing_seconds(self, attempt: Attempt) -> float:
        """What it adds to the final test, if it joins the blend. A head has seen to that on its way.

        It has a margin, as a model that cannot be tested in time is lost.
        """
        return 1.3 * attempt.seconds_an_image * self.counts.test if attempt.epochs else 0.0

    def finishing_seconds(self, head: Attempt, images: int) -> float:
        """To fit and store a head on only so many images."""
        measured, counts = self.measure(head.candidate, False), replace(self.counts, train=images, val=0)
        return measured.speed.finishing(math.prod(head.size), counts) if measured else head.finishing_seconds

    def _in_order(self) -> list[str]:
        """As they are listed, but those that have an `after` swap places by how well that did, or are left out."""
        losses = {each.candidate: each.loss for each in self.attempts if each.loss is not None}
        later = {name: losses[str(each.after)] for name, each in self.candidates.items() if each.after in losses}
        best, best_first = min(later.values(), default=0), iter(sorted(later, key=later.__getitem__))
        names = [next(best_first) if name in later else name for name in self.candidates]
        return [name for name in names if name not in later or _NEARLY_RIGHT < best >= later[name] / _FAR_BEHIND]

    def _largest(self, name: str, seconds_left: Callable[[], float], share: float, has_model: bool) -> Attempt | None:
        folds = self._folds(seconds_left()) if self.candidates[name].epochs else 1
        for roughly in (True, False) if has_model else (False,):
            options = list(self._options(name, roughly, folds))  # before the clock is read
            fitting = [each for each in options if self._cost(each) <= seconds_left() and each.planned_seconds <= share]
            if not fitting:
                return None
        return fitting[-1]

    def _partial(self, name: str, seconds: float) -> Attempt | None:
        """A head at its smallest size, which will learn from as many images as there is time for."""
        fits = not self.candidates[name].epochs and self._least(name) <= seconds
        return next(self._options(name, False)) if fits else None

    def _least(self, name: str) -> float:
        counts, fewer = self.counts, 0
        if not self.candidates[name].epochs:
            counts, fewer = replace(counts, train=counts.fewest, val=0), counts.train + counts.val - counts.fewest
        options = replace(self, counts=counts)._options(name, False, counts.folds if self.cross_validate else 1)
        return min(map(self._cost, options), default=math.inf) + fewer * counts.seconds_to_decode

    def _folds(self, seconds: float) -> int:
        if self.cross_validate is None:
            earlier = [each.folds > 1 for each in self.attempts if each.epochs]
            self.cross_validate = earlier[0] if earlier else self._all_fit(seconds * self.slots)
        return self.counts.folds if self.cross_validate else 1

    def _all_fit(self, seconds: float) -> bool:
        """Whether every tuned candidate could be cross-validated at its largest."""
        for roughly in (True, False):
            left = seconds
            for name in (name for name in self._in_order() if self.candidates[name].epochs):
                if (
                    left := left - max(map(self._cost, self._options(name, roughly, self.counts.folds)), default=0)
                ) < 0:
                    return False
        return True

    def _options(self, name: str, roughly: bool, folds: int = 1) -> Iterator[Attempt]:
        if not (measured := self.measure(name, roughly)):
            return
        (fewest, most), speed, counts = self.candidates[name].epochs or (0, 0), measured.speed, self.counts
        for size in measured.sizes:
            pixels = math.prod(size)
            finishing, predicting = speed.finishing(pixels, counts), speed.predicting(pixels)
            if isinstance(speed, HeadSpeed):
                yield Attempt(name, size, 0, speed.running(pixels, counts), finishing, predicting)
                continue
            for epochs in range(fewest, max(fewest, most) + 1):
                seconds = speed.running(pixels, epochs, counts, folds)
                yield Attempt(name, size, epochs, seconds, finishing, folds * predicting, folds)

    def _cost(self, attempt: Attempt) -> float:
        """Corrected by how far off the plans of its kind have been so far, and with its share of the final test."""
        done = [each for each in self.attempts if each.outcome == "finished" and each.coverage == 1]
        done = [each for each in done if bool(each.epochs) == bool(attempt.epochs)]
        delay = sum(each.seconds for each in done) / sum(each.planned_seconds for each in done) if done else 1
        return attempt.planned_seconds * min(max(delay, 0.85), 2) + self.testing_seconds(attempt)
