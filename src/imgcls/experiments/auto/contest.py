"""Runs the planner's attempts against the clock: heads in this process, and tuned candidates in the queue."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import torch

from ...data.datamodule import ImageDataModule
from ...errors import UserError
from ...models.classifier import Classifier
from ...models.linear_probe import Loss
from ...runs.folder import RunFolder
from ...system.console import log
from ...system.processes import setting_environment
from ..launchers import Slot
from ..queue import Queue
from .deadline import DEADLINE
from .frozen_pass import Pace
from .heads import HeadFitter
from .leaderboard import Leaderboard
from .planner import Attempt, Planner
from .refit import take_over
from .speed import Counts
from .testing import TEST_PREDICTIONS, predict_test

SECONDS_TO_STOP = 2  # for a job that is out of time. Its last checkpoint is at most a minute old
_KNOWN_IMAGES = 800  # that a refitted member embeds


class Maker(Protocol):
    """Turns an attempt into what runs it."""

    device: torch.device

    def make_head(self, attempt: Attempt, data: ImageDataModule, run: RunFolder) -> tuple[Classifier, Loss]: ...

    def write_job(self, attempt: Attempt, run: RunFolder, folds: int, refit: bool = False) -> None: ...


@dataclass
class Clock:
    """`began` is the `time.time()` of this command's start, less what it had spent before it was resumed."""

    time_limit: float
    began: float
    counts: Counts
    slowness: float = 1.0  # how many times longer work takes of late, as other programs use the cores

    def spent(self) -> float:
        return time.time() - self.began

    def left(self) -> float:
        """The rest is kept for the last blend, the scores, the report and the exit."""
        images = self.counts.train + self.counts.val + self.counts.test
        return self.time_limit - self.spent() - self.slowness * (8 + images * (2e-4 + 4e-6 * self.counts.outputs))


@dataclass
class Contest:
    """When `run` returns, the board's blend is final, and each member has predicted the test images."""

    planner: Planner
    board: Leaderboard
    clock: Clock
    maker: Maker
    data: ImageDataModule
    heads: HeadFitter
    running: dict[str, tuple[Attempt, float]] = field(default_factory=dict)  # each with the time at which it started

    def run(self, slots: Sequence[Slot], first: Attempt | None) -> None:
        self.board.update()
        was_over = self.clock.left() < 0  # a resume with no more time only finishes what is there
        with setting_environment(**{DEADLINE: "inf"}):
            try:
                Queue(slots, None, 0, self._on_epoch, self._on_end, self._is_out_of_time).run(self._jobs(first))
                if self.heads.folds.refit:
                    Queue(slots, None, 0, on_end=self._on_refitted, should_stop=self._is_out_of_time).run(
                        self._refits()
                    )
                self._test(was_over)
            finally:
                self.board.save(self.clock.spent())

    def seconds_left(self) -> float:
        """For training. The rest is kept for the members' predictions of the test images."""
        untested = [
            each for each in self.board.members if not (self.board.run_of(each).path / TEST_PREDICTIONS).exists()
        ]
        return self.clock.left() - sum(map(self.planner.testing_seconds, untested))

    def _seconds_for_more(self) -> float:
        """Refitting the members comes before a further candidate, if it fits."""
        refitting = sum(map(self._refit_seconds, self.board.members)) if self.heads.folds.refit else 0
        return self.seconds_left() - refitting if refitting < self.seconds_left() else self.seconds_left()

    def _jobs(self, planned: Attempt | None) -> Iterator[RunFolder | None]:
        """Those that were stopped, and then new ones. None leaves a slot empty until a running one has ended."""
        stopped = [each for each in self.board.attempts if not each.outcome]
        while True:
            if self.clock.left() > 0:  # now, lest a further candidate take the time that the best one's test needs
                self._test(at_any_cost=False)
            if stopped and (self.seconds_left() > 2 * stopped[0].finishing_seconds or not self.board.weights):
                yield self._started(stopped.pop(0))
            elif attempt := planned or self.planner.next_attempt(self._seconds_for_more, self.clock.time_limit):
                planned, attempt.name = None, self.board.unused_name(attempt.name)
                self.board.attempts.append(attempt)
                seconds = f"{attempt.planned_seconds:,.0f} of the {self.seconds_left():,.0f} s left"
                log.info(f"Next: {attempt.name}, for about {seconds}")
                if attempt.epochs:
                    self.maker.write_job(attempt, self.board.run_of(attempt), self.planner.counts.folds)
                    yield self._started(attempt)
                else:
                    self._fit_head(attempt)
            elif waited_for := len(self.running):
                while len(self.running) == waited_for:
                    yield None
            else:
                return

    def _fit_head(self, attempt: Attempt) -> None:
        counts, run, started = self.planner.counts, self.board.run_of(attempt), time.time()
        total, is_first = counts.train + counts.val, not self.board.weights

        def may_go_on(done: int, pace: Pace) -> bool:
            """The first model is always let finish, on as few images as will do."""
            self.clock.slowness = max(1.0, pace.crowding)
            delay = max(1.0, pace.seconds_an_image / (attempt.seconds_an_image + counts.seconds_to_decode))
            fitting = delay * self.planner.finishing_seconds(attempt, max(done, counts.fewest))
            return self.seconds_left() > fitting or (is_first and done < counts.fewest)

        try:
            done = self.heads.fit(*self.maker.make_head(attempt, self.data, run), run, may_go_on, counts.fewest)
            attempt.outcome, attempt.coverage = "finished" if done else "", done / total
        except (UserError, RuntimeError, MemoryError) as error:  # such as a full GPU
            log.warning(f"{attempt.name} failed; the others go on.\n  {error}")
            attempt.outcome = "failed"
        attempt.is_refitted = self.heads.folds.refit
        torch.cuda.empty_cache()
        self._record(attempt, started)

    def _started(self, attempt: Attempt) -> RunFolder:
        self.board.save(self.clock.spent())
        spare = self.seconds_left() - self.planner.testing_seconds(attempt) - SECONDS_TO_STOP
        os.environ[DEADLINE] = str(time.time() + spare - 1.25 * attempt.finishing_seconds)
        self.running[attempt.name] = attempt, time.time()
        return self.board.run_of(attempt)

    def _on_epoch(self, run: RunFolder) -> bool:
        self.board.save(self.clock.spent())
        attempt, _ = self.running[run.path.name]
        if is_dropped := self.board.is_far_behind(run, attempt.epochs):
            attempt.outcome = "dropped"
        return is_dropped

    def _is_out_of_time(self, run: RunFolder) -> bool:
        """The first model is always let finish."""
        return bool(self.board.weights) and self.seconds_left() < SECONDS_TO_STOP

    def _on_end(self, run: RunFolder) -> None:
        attempt, started = self.running.pop(run.path.name)
        if run.metrics.exists():
            attempt.outcome = "finished"
        elif not self._is_out_of_time(run):  # otherwise a resume with more time carries it on
            attempt.outcome = attempt.outcome or "failed"
        self._record(attempt, started)

    def _record(self, attempt: Attempt, started: float) -> None:
        attempt.seconds, attempt.ended_at = attempt.seconds + time.time() - started, self.clock.spent()
        self.board.update()
        self.board.save(self.clock.spent())
        self.board.show()

    def _refit_seconds(self, attempt: Attempt) -> float:
        """Its new model must be tested again, and would be lost if there were no time for that."""
        afterwards = self._embedding_seconds(attempt) + 2 * self.planner.testing_seconds(attempt) / attempt.folds
        return attempt.refit_seconds and attempt.refit_seconds + afterwards

    def _embedding_seconds(self, attempt: Attempt) -> float:
        counts = self.planner.counts
        return min(_KNOWN_IMAGES, counts.train + counts.val) * attempt.seconds_an_image / attempt.folds

    def _refits(self) -> Iterator[RunFolder]:
        """A head has learned from all the images already. A tuned member needs a second run."""
        os.environ[DEADLINE] = "inf"  # one that is cut short would be worse than the member is now
        for attempt in sorted(self.board.members, key=lambda each: -self.board.weights[each.name]):
            if 0 < self._refit_seconds(attempt) < self.seconds_left():
                run = RunFolder(self.board.folder.path / f"{attempt.name}_refit")
                if not run.config.exists():
                    done = replace(attempt, epochs=self.board.epochs_done(attempt), folds=1)
                    self.maker.write_job(done, run, self.planner.counts.folds, refit=True)
                self.running[run.path.name] = attempt, time.time()
                yield run

    def _on_refitted(self, run: RunFolder) -> None:
        attempt, _ = self.running.pop(run.path.name)
        if run.metrics.exists() and self.seconds_left() > self._refit_seconds(attempt) - attempt.refit_seconds:
            take_over(self.board.run_of(attempt), run, self.data, self._device_name)
            attempt.is_refitted, attempt.seconds_an_image = True, attempt.seconds_an_image / attempt.folds
            attempt.folds = 1

    def _test(self, at_any_cost: bool) -> None:
        """A member that cannot be tested in time leaves the blend, unless there is no other model."""

        def has_time() -> bool:
            return at_any_cost or self.clock.left() > 0 or len(self.board.usable()) == 1

        while self.heads.with_test:
            for member in self.board.members:
                if not predict_test(self.board.run_of(member), self.data, self._device_name, has_time):
                    log.warning(f"There is no time to test {member.name}, so it is left out. A resume can add it.")
                    self.board.untested.add(member.name)
                    self.board.update()
                    break
            else:
                return

    @property
    def _device_name(self) -> str:
        return str(self.maker.device).replace("mps:0", "mps")
