"""Chooses the next candidate, and its size and epochs, from the time that is left and the results so far."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import pydantic
from pydantic import Field, PositiveInt

from ...spec import Size
from .speed import Counts, Speed

_WORTH_REPEATING = 1.6  # a candidate runs again only if it can now be given this many times the work


@pydantic.dataclasses.dataclass(config=pydantic.ConfigDict(extra="forbid"))
class Candidate:
    """An entry of `candidates`. configs/auto.yaml explains the fields."""

    recipe: list[str]
    sides: Annotated[list[PositiveInt], Field(min_length=1)]
    epochs: tuple[PositiveInt, PositiveInt]
    share: Annotated[float, Field(gt=0, le=1)] = 0.5
    after: str | None = None


class Measured(NamedTuple):
    """A candidate's speed, and the sizes that its sides stand for, from the smallest."""

    speed: Speed
    sizes: list[Size]


@dataclass
class Attempt:
    """One run of a candidate. Its `outcome` is empty while it runs, and then finished, dropped or failed."""

    candidate: str
    size: Size
    epochs: int
    planned_seconds: float
    finishing_seconds: float
    seconds_an_image: float  # to predict
    outcome: str = ""
    seconds: float = 0.0
    ended_at: float = 0.0  # since the command first began
    loss: float | None = None

    @property
    def name(self) -> str:
        return f"{self.candidate}_{self.size[0]}x{self.size[1]}_e{self.epochs}"

    @property
    def work(self) -> int:
        return math.prod(self.size) * self.epochs


@dataclass
class Planner:
    """`measure` gives None for a candidate that cannot be built. Its second argument asks for a quick lower bound.

    A real measurement takes seconds and a download, so it is asked for only where that bound fits.
    """

    candidates: Mapping[str, Candidate]
    measure: Callable[[str, bool], Measured | None]
    counts: Counts
    attempts: list[Attempt]
    folds: int = 1

    def next_attempt(self, seconds_left: Callable[[], float], time_limit: float) -> Attempt | None:
        """First each candidate within its share of the time. Then whatever the rest of the time allows."""
        has_model = any(attempt.outcome in ("", "finished") for attempt in self.attempts)
        for is_first_round in (True, False):
            for name in self._in_order():
                earlier = [attempt for attempt in self.attempts if attempt.candidate == name]
                if any(each.outcome != "finished" or is_first_round for each in earlier):
                    continue
                share = self.candidates[name].share * time_limit if is_first_round else math.inf
                found = self._largest(name, seconds_left, share)
                if not has_model and not found:  # with little time, all of it goes to one model
                    found = self._largest(name, seconds_left, math.inf)
                if found and all(found.work >= _WORTH_REPEATING * each.work for each in earlier):
                    return found
        return None

    def least_seconds(self) -> float:
        """For any model at all."""
        least = math.inf
        for name in self.candidates:
            if min(map(self._cost, self._options(name, True)), default=math.inf) < least:
                least = min([least, *map(self._cost, self._options(name, False))])
        return least

    def all_fit(self, seconds: float) -> bool:
        """Whether every candidate could run at its largest."""
        for at, name in enumerate(names := list(self.candidates)):
            if sum(self._most(each, roughly=True) for each in names[at:]) > seconds:
                return False
            seconds -= self._most(name, roughly=False)
        return seconds >= 0

    def testing_seconds(self, attempt: Attempt) -> float:
        """What it adds to the final test, if it joins the blend."""
        return attempt.seconds_an_image * self.counts.test

    def _most(self, name: str, roughly: bool) -> float:
        return max(map(self._cost, self._options(name, roughly)), default=0)

    def _in_order(self) -> list[str]:
        """As they are listed, but those that have an `after` swap places by how well that did."""
        losses = {each.candidate: each.loss for each in self.attempts if each.loss is not None}
        later = [name for name, candidate in self.candidates.items() if candidate.after in losses]
        best_first = iter(sorted(later, key=lambda name: losses[str(self.candidates[name].after)]))
        return [next(best_first) if name in later else name for name in self.candidates]

    def _largest(self, name: str, seconds_left: Callable[[], float], share: float) -> Attempt | None:
        for roughly in (True, False):
            options = list(self._options(name, roughly))  # before the clock is read
            fitting = [each for each in options if self._cost(each) <= seconds_left() and each.planned_seconds <= share]
            if not fitting:
                return None
        return fitting[-1]

    def _options(self, name: str, roughly: bool) -> Iterator[Attempt]:
        if measured := self.measure(name, roughly):
            (fewest, most), speed = self.candidates[name].epochs, measured.speed
            for size in measured.sizes:
                for epochs in range(fewest, max(fewest, most) + 1):
                    pixels = math.prod(size)
                    seconds = speed.running(pixels, epochs, self.counts, self.folds)
                    finishing, predicting = speed.finishing(pixels, self.counts), self.folds * speed.predicting(pixels)
                    yield Attempt(name, size, epochs, seconds, finishing, predicting)

    def _cost(self, attempt: Attempt) -> float:
        """Corrected by how far off the plans have been so far, and with its share of the final test."""
        done = [each for each in self.attempts if each.outcome == "finished"]
        delay = sum(each.seconds for each in done) / sum(each.planned_seconds for each in done) if done else 1
        return attempt.planned_seconds * min(max(delay, 0.85), 2) + self.testing_seconds(attempt)
