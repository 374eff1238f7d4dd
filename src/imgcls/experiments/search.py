"""Optuna chooses each trial's settings, and prunes the poor ones. Its study is a SQLite file."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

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
    """One study, whose trials are the jobs of a queue."""

    def __init__(
        self, folder: RunFolder, space: Space, metric: str, epochs: int, prune: bool, seed: int, mode: str | None = None
    ) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.folder, self.space, self.metric, self.epochs = folder, space, metric, epochs
        self.mode = mode
        # Each trial's rate is still rising in its first epochs, so they say little.
        pruner = optuna.pruners.MedianPruner(3, math.ceil(epochs / 3)) if prune else optuna.pruners.NopPruner()
        address = "sqlite:///" + str(folder.path / "study.db").replace("%", "%25").replace("?", "%3F")
        self.study = optuna.create_study(
            storage=address, pruner=pruner, study_name="tune", direction="maximize", load_if_exists=True
        )
        # A resumed search must not draw the same settings again.
        self.study.sampler = optuna.samplers.TPESampler(n_startup_trials=5, seed=seed + len(self.study.trials))
        self.watched: dict[str, optuna.Trial] = {}

    def start_from(self, settings: Settings) -> None:
        """Make the first trial the untuned recipe, as far as the space holds it."""

        def holds(key: str, value: Any) -> bool:
            values: Any = self.space[key]
            if isinstance(values, CategoricalDistribution):
                return value in values.choices
            return isinstance(value, int | float) and values.low <= value <= values.high

        if not self.study.trials:
            self.study.enqueue_trial({key: value for key, value in settings.items() if holds(key, value)})

    def jobs(self, trials: int, prepare: Callable[[RunFolder, Settings], None]) -> Iterator[RunFolder]:
        """The trials that were stopped, then new ones."""
        for stopped in self.study.get_trials(states=[TrialState.RUNNING]):
            if (job := self.folder_of(stopped.number)).config.exists():
                yield job
            else:
                self.study.tell(stopped.number, state=TrialState.FAIL)
        while sum(trial.state != TrialState.WAITING for trial in self.study.trials) < trials:
            trial = self.study.ask(self.space)
            prepare(job := self.folder_of(trial.number), rounded(trial.params))
            self.watched[job.path.name] = trial
            yield job

    def should_prune(self, job: RunFolder) -> bool:
        if not (trial := self.watched.get(job.path.name)):  # a resumed trial runs to its end
            return False
        history, reported = job.read_history(), self.study.trials[trial.number].intermediate_values
        for row in history:
            if f"val_{self.metric}" in row and row["epoch"] not in reported:
                trial.report(gain(self.metric, row[f"val_{self.metric}"], self.mode), int(row["epoch"]))
        if pruned := len(history) < self.epochs and trial.should_prune():
            self.study.tell(trial, state=TrialState.PRUNED)
        return pruned

    def record(self, job: RunFolder) -> None:
        number = int(job.path.name.removeprefix("trial_"))
        if self.study.trials[number].state != TrialState.RUNNING:
            return
        if job.metrics.exists():
            self.study.tell(number, best_gain(job))
        else:
            self.study.tell(number, state=TrialState.FAIL)

    def count_ended(self) -> int:
        return sum(trial.state.is_finished() for trial in self.study.trials)

    def settings(self) -> dict[str, Settings]:
        return {self.folder_of(trial.number).path.name: rounded(trial.params) for trial in self.study.trials}

    def best(self) -> Settings | None:
        return rounded(self.study.best_params) if self.study.get_trials(states=[TrialState.COMPLETE]) else None

    def folder_of(self, number: int) -> RunFolder:
        return RunFolder(self.folder.path / f"trial_{number:02}")


def rounded(settings: Settings) -> Settings:
    return {key: float(f"{value:.3g}") if isinstance(value, float) else value for key, value in settings.items()}
