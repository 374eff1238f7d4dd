"""Runs the planner's attempts in the queue, against the clock."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from ...runs.folder import RunFolder
from ...system.console import log
from ...system.processes import setting_environment
from ..launchers import Slot
from ..queue import Queue
from .deadline import DEADLINE
from .leaderboard import Leaderboard
from .planner import Attempt, Planner

CLOSING_SECONDS = 6  # for the last blend, the report and the exit
_GRACE = 0.04  # of the time limit, for an attempt that is late to finish in


@dataclass
class Contest:
    """`write_job` writes an attempt's config into its folder. `began` is the `time.time()` of this command's start."""

    planner: Planner
    board: Leaderboard
    write_job: Callable[[Attempt, RunFolder], object]
    time_limit: float
    began: float
    running: dict[str, tuple[Attempt, float]] = field(default_factory=dict)  # each with the time at which it started

    def seconds_spent(self) -> float:
        return self.board.seconds_before + time.time() - self.began

    def seconds_left(self) -> float:
        """For training. The rest is kept for scoring the blend on the test images."""
        members = [each for each in self.board.attempts if each.name in self.board.weights]
        testing = sum(map(self.planner.testing_seconds, members))
        return self.time_limit - self.seconds_spent() - testing - CLOSING_SECONDS

    def run(self, slots: Sequence[Slot]) -> None:
        self.board.update()
        queue = Queue(slots, None, 0, self._on_epoch, self._on_end, self._is_out_of_time)
        with setting_environment(**{DEADLINE: "inf"}):
            try:
                queue.run(self._jobs())
            finally:
                self.board.save(self.seconds_spent())

    def _jobs(self) -> Iterator[RunFolder | None]:
        """Those that were stopped, and then new ones. None leaves a slot empty until a running one has ended."""
        stopped = [each for each in self.board.attempts if not each.outcome]
        while True:
            if stopped and (self.seconds_left() > stopped[0].finishing_seconds or not self.board.weights):
                attempt = stopped.pop(0)
            elif planned := self.planner.next_attempt(self.seconds_left, self.time_limit):
                self.write_job(attempt := planned, self.board.run_of(planned))
                self.board.attempts.append(attempt)
                log.info(
                    f"Next: {attempt.name}, for about {attempt.planned_seconds:,.0f} of the {self.seconds_left():,.0f} s left"
                )
            elif waited_for := len(self.running):
                while len(self.running) == waited_for:
                    yield None
                continue
            else:
                return
            self.board.save(self.seconds_spent())
            testing = self.planner.testing_seconds(attempt)
            slack = self.seconds_left() + _GRACE * self.time_limit / 2 - attempt.finishing_seconds - testing
            os.environ[DEADLINE] = str(time.time() + slack)
            self.running[attempt.name] = attempt, time.time()
            yield self.board.run_of(attempt)

    def _on_epoch(self, run: RunFolder) -> bool:
        self.board.save(self.seconds_spent())
        attempt, _ = self.running[run.path.name]
        if is_dropped := self.board.is_far_behind(run, attempt.epochs):
            attempt.outcome = "dropped"
        return is_dropped

    def _is_out_of_time(self, run: RunFolder) -> bool:
        """The first model is always let finish."""
        attempt, _ = self.running[run.path.name]
        testing = self.planner.testing_seconds(attempt)
        return bool(self.board.weights) and self.seconds_left() - testing < -_GRACE * self.time_limit

    def _on_end(self, run: RunFolder) -> None:
        was_stopped = self._is_out_of_time(run)  # then a resume with more time carries it on
        attempt, started = self.running.pop(run.path.name)
        attempt.seconds, attempt.ended_at = attempt.seconds + time.time() - started, self.seconds_spent()
        if run.metrics.exists():
            attempt.outcome = "finished"
        elif not was_stopped:
            attempt.outcome = attempt.outcome or "failed"
        self.board.update()
        self.board.save(self.seconds_spent())
        self.board.show()
