"""The one job queue. A job is a run's folder, and it is finished once its process has ended with status 0.

Only then does it keep its metrics.json, by which the commands and a resume know it.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from ..errors import JobsFailedError, some
from ..runs.folder import RunFolder
from ..system.console import log
from .launchers import OUTPUT, Running, Slot

_POLL_SECONDS = 0.2


@dataclass
class _Active:
    """A job that is running, and how many of its epochs have been reported."""

    job: RunFolder
    running: Running
    epochs: int


@dataclass
class Queue:
    """Runs jobs in the slots, reports their epochs, and goes on past one that fails."""

    slots: Sequence[Slot]
    total: int | None  # jobs, finished ones included; None where they are chosen on the way
    max_epochs: int  # of a job, for the time left
    on_epoch: Callable[[RunFolder], bool | None] = lambda job: None  # true stops that job
    on_end: Callable[[RunFolder], None] = lambda job: None
    should_stop: Callable[[RunFolder], bool] = lambda job: False  # asked several times a second
    done: int = 0
    failed: list[RunFolder] = field(default_factory=list)

    def run(self, jobs: Iterable[RunFolder | None]) -> None:
        """A job is taken from `jobs` only when a slot is free, so a tuner can choose it from the results so far.

        None says that there is no job for now, and that there may be once a running one has ended.
        """
        waiting = iter(jobs)
        active: dict[int, _Active] = {}
        self.started, self.epochs_seen = time.monotonic(), 0
        try:
            while True:
                for number, slot in enumerate(self.slots):
                    if number not in active and (job := next(filter(self._is_unfinished, waiting), None)):
                        log.info(f"Starting {job.path.name}")
                        active[number] = _Active(job, slot.start(job), len(job.read_history()))
                if not active:
                    return
                time.sleep(_POLL_SECONDS)
                for number, entry in list(active.items()):
                    if self._has_ended(entry, list(active.values())):
                        del active[number]
        finally:
            for entry in active.values():
                entry.running.stop()

    def raise_failures(self, advice: str) -> None:
        if self.failed:
            names = some(job.path.name for job in self.failed)
            raise JobsFailedError(
                f"{len(self.failed)} of {self.total} jobs failed: {names}. Each has its error in {OUTPUT}. {advice}"
            )

    def _is_unfinished(self, job: RunFolder | None) -> bool:
        if job is None:
            return True
        if job.metrics.exists():
            log.info(f"{job.path.name} is already finished")
            self.done += 1
            self.on_end(job)
        return not job.metrics.exists()

    def _has_ended(self, entry: _Active, active: list[_Active]) -> bool:
        job, status, pruned = entry.job, entry.running.status(), False
        ended = status is not None
        if len(history := job.read_history()) > entry.epochs:
            self.epochs_seen += len(history) - entry.epochs
            entry.epochs = len(history)
            scores = "  ".join(f"{name} {value:.4f}" for name, value in history[-1].items() if name.startswith("val_"))
            log.info(f"{job.path.name} epoch {entry.epochs}  {scores}  ({self._progress(active)})")
            pruned = bool(self.on_epoch(job))
        if pruned := pruned or (not ended and self.should_stop(job)):
            entry.running.stop()
        elif not ended:
            return False
        self.done += 1
        if status:
            job.metrics.unlink(missing_ok=True)  # a resume of the job writes it again
        if pruned or job.metrics.exists():
            log.info(f"{job.path.name} {'is pruned' if pruned else 'is finished'} ({self._count()})")
        else:
            self.failed.append(job)
            log.warning(f"{job.path.name} failed; the others go on.\n{_last_words(job)}")
        self.on_end(job)
        return True

    def _progress(self, active: list[_Active]) -> str:
        if self.total is None:
            return self._count()
        epochs_left = max(0, (self.total - self.done) * self.max_epochs - sum(entry.epochs for entry in active))
        left = timedelta(seconds=round((time.monotonic() - self.started) / self.epochs_seen * epochs_left))
        return f"{self._count()}, {left} left"

    def _count(self) -> str:
        return f"{self.done} jobs done" if self.total is None else f"{self.done}/{self.total} jobs done"


def _last_words(job: RunFolder) -> str:
    output = job.path / OUTPUT
    lines = output.read_text(encoding="utf-8", errors="replace").splitlines() if output.exists() else []
    return "\n".join(f"  {line}" for line in lines[-25:] or [f"It printed nothing; see {job.path}."])
