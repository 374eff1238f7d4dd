"""Optuna chooses each trial's settings, and prunes the poor ones. Its study is a SQLite file."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from ..errors import UserError
from ..evaluation.metrics import gain
from ..runs.folder import RunFolder
from .results import Settings, best_gain

Space = dict[str, BaseDistribution]


def read_space(node: dict[str, Any], prefix: str = "") -> Space:
    """A list is a set of choices, {low, high} a range, and any other mapping leads to dotted keys."""
    space: Space = {}
    for name, entry in node.items():
        key = prefix + name
        try:
            if isinstance(entry, list) and not any(isinstance(choice, list | dict) for choice in entry):
                space[key] = CategoricalDistribution(entry)
            elif isinstance(entry, dict) and {"low", "high"} & entry.keys():
                whole = all(isinstance(entry.get(end), int) for end in ("low", "high"))
                space[key] = (IntDistribution if whole else FloatDistribution)(**entry)
            elif isinstance(entry, dict):
                space |= read_space(entry, f"{key}.")
            elif entry is not None:
                raise ValueError("it is neither a list of single values nor a range")
        except (TypeError, ValueError) as error:
            raise UserError(f"space.{key}: {error}. Write [a,b], or {{low: 0.001, high: 0.1, log: true}}.") from error
    return space


class Search:
    """One study, whose trials are the jobs of a queue. All its state is on disk, so a resume changes nothing."""

    def __init__(
        self, folder: RunFolder, space: Space, metric: str, epochs: int, prune: bool, seed: int, mode: str | None = None
    ) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.folder, self.space, self.metric, self.epochs = folder, space, metric, epochs
        self.mode, self.seed = mode, seed
        self.first: Settings = {}
        # Each trial's rate is still rising in its first epochs, so they say little.
        pruner = optuna.pruners.MedianPruner(3, math.ceil(epochs / 3)) if prune else optuna.pruners.NopPruner()
        address = "sqlite:///" + str(folder.path / "study.db").replace("%", "%25").replace("?", "%3F")
        self.study = optuna.create_study(
            storage=address, pruner=pruner, study_name="tune", direction="maximize", load_if_exists=True
        )
        for stopped in self.study.get_trials(states=[TrialState.RUNNING]):
            self.should_prune(self.folder_of(stopped.number))  # it may have ended an epoch after the last look

    def start_from(self, settings: Settings) -> None:
        """Make the first trial the untuned recipe, as far as the space holds it."""

        def holds(key: str, value: Any) -> bool:
            values: Any = self.space[key]
            if isinstance(values, CategoricalDistribution):
                return value in values.choices
            return isinstance(value, int | float) and values.low <= value <= values.high

        self.first = {key: value for key, value in settings.items() if holds(key, value)}

    def jobs(self, trials: int, prepare: Callable[[RunFolder, Settings], None]) -> Iterator[RunFolder]:
        """The trials that were stopped, then new ones."""
        stopped = self.study.get_trials(states=[TrialState.RUNNING])
        while stopped or len(self.study.trials) < trials:
            trial = stopped.pop(0) if stopped else self._add_trial()
            if not (job := self.folder_of(trial.number)).config.exists():
                prepare(job, rounded(trial.params))
            yield job

    def _add_trial(self) -> FrozenTrial:
        """Its settings follow from the seed and the earlier trials alone, and are stored all at once."""
        earlier = self.study.trials
        seed = int(np.random.SeedSequence([self.seed, len(earlier)]).generate_state(1)[0])
        sampler = optuna.samplers.TPESampler(n_startup_trials=5, seed=seed)
        draft = optuna.create_study(sampler=sampler, direction="maximize")  # in memory
        draft.add_trials(earlier)
        if not earlier:
            draft.enqueue_trial(self.first)
        settings = draft.ask(self.space).params
        self.study.add_trial(create_trial(state=TrialState.RUNNING, params=settings, distributions=self.space))
        return self.study.trials[-1]

    def should_prune(self, job: RunFolder) -> bool:
        """Each epoch is judged in turn, so the verdict does not depend on when the queue looks."""
        stored = self._trial_of(job)
        if stored.state != TrialState.RUNNING:
            return stored.state == TrialState.PRUNED
        trial = optuna.Trial(self.study, stored._trial_id)  # Optuna has no other way to take a trial up again
        for row in job.read_history():
            epoch, score = int(row["epoch"]), row.get(f"val_{self.metric}")
            if score is None or epoch < (stored.last_step or 0):
                continue
            if epoch != stored.last_step:
                trial.report(gain(self.metric, score, self.mode), epoch)
            if epoch < self.epochs and trial.should_prune():
                self.study.tell(trial, state=TrialState.PRUNED)
                return True
        return False

    def record(self, job: RunFolder) -> None:
        if self.should_prune(job) or (trial := self._trial_of(job)).state != TrialState.RUNNING:
            return
        if job.metrics.exists():
            self.study.tell(trial.number, best_gain(job))
        else:
            self.study.tell(trial.number, state=TrialState.FAIL)

    def _trial_of(self, job: RunFolder) -> FrozenTrial:
        return self.study.trials[int(job.path.name.removeprefix("trial_"))]

    def count_ended(self) -> int:
        return sum(trial.state.is_finished() for trial in self.study.trials)

    def settings(self) -> dict[str, Settings]:
        return {self.folder_of(trial.number).path.name: rounded(trial.params) for trial in self.study.trials}

    def best(self) -> Settings | None:
        """Of the jobs that finished, as in the ranking. A quick one can finish before it is pruned."""
        ended = self.study.get_trials(states=[TrialState.COMPLETE, TrialState.PRUNED])
        gains = {
            trial.number: best_gain(job) for trial in ended if (job := self.folder_of(trial.number)).metrics.exists()
        }
        return rounded(self.study.trials[max(gains, key=gains.__getitem__)].params) if gains else None

    def folder_of(self, number: int) -> RunFolder:
        return RunFolder(self.folder.path / f"trial_{number:02}")


def rounded(settings: Settings) -> Settings:
    return {key: float(f"{value:.3g}") if isinstance(value, float) else value for key, value in settings.items()}
