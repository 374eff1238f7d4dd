"""What `imgcls auto` has tried, kept in its folder: attempts.json, leaderboard.csv, and the blend in blend.json."""

import json
import math
from dataclasses import asdict
from typing import Any

from ...evaluation.blending import blend, choose_weights, cross_fitted_blend, mean_loss
from ...evaluation.metrics import gain, is_lower_better, score
from ...evaluation.scored import Scored
from ...inference.held_out import shared_predictions
from ...runs.folder import RunFolder
from ...runs.groups import read_groups
from ...system.console import as_table, log
from ...system.files import write_json
from ..results import update_table
from .planner import Attempt

_FAR_BEHIND = 3  # times the best candidate's error


class Leaderboard:
    """All scores are of the last epoch, so no candidate's is lifted by the choice of an epoch."""

    def __init__(self, folder: RunFolder, metric: str, max_models: int) -> None:
        self.folder, self.metric, self.max_models = folder, metric, max_models
        self.file = folder.path / "attempts.json"
        stored = json.loads(self.file.read_bytes()) if self.file.exists() else {}
        self.attempts = [Attempt(**each) for each in stored.get("attempts", [])]
        self.seconds_before: float = stored.get("seconds", 0.0)  # that the command had spent before it was resumed
        self.held_out: dict[str, Scored] = {}  # of the finished attempts, in the order in which they ended
        self.weights: dict[str, float] = {}

    def run_of(self, attempt: Attempt) -> RunFolder:
        return RunFolder(self.folder.path / attempt.name)

    def save(self, seconds: float) -> None:
        write_json(self.file, {"seconds": seconds, "attempts": list(map(asdict, self.attempts))})

    def update(self) -> None:
        """Blend the finished attempts anew, so that the folder always holds the best model so far."""
        finished = sorted(
            (each for each in self.attempts if each.outcome == "finished"), key=lambda each: each.ended_at
        )
        if finished:
            models = shared_predictions([self.run_of(each).path for each in finished], "auto", last_epoch=True)
            self.held_out = {each.name: model for each, model in zip(finished, models, strict=True)}
            for attempt, model in zip(finished, models, strict=True):
                attempt.loss = mean_loss(model)
            weights = zip(self.held_out, choose_weights(models, self.max_models), strict=True)
            self.weights = {name: weight for name, weight in weights if weight}
            write_json(self.folder.blend, self.weights)
        if rows := self.rows():
            update_table(self.folder.path / "leaderboard.csv", list(rows[0]), (list(row.values()) for row in rows))

    def rows(self) -> list[dict[str, str]]:
        """The best first."""
        scores = {name: self.score_of(model) for name, model in self.held_out.items()}
        ranked = sorted(
            self.attempts, key=lambda each: -gain(self.metric, scores[each.name]) if each.name in scores else math.inf
        )
        return [
            {
                "candidate": each.name,
                "score": f"{scores[each.name]:.4f}" if each.name in scores else "",
                "seconds": f"{each.seconds:.0f}",
                "weight": f"{self.weights.get(each.name, 0):.3f}",
                "loss": "" if each.loss is None else f"{each.loss:.4f}",
                "ms_an_image": f"{1000 * each.seconds_an_image:.1f}",
                "outcome": each.outcome or "running",
            }
            for each in ranked
        ]

    def show(self) -> None:
        log.info("\n".join([f"Leaderboard, by {self.metric} on the held-out images:", *as_table(self.rows())]))

    def score_of(self, scored: Scored) -> float:
        return score(scored.tasks.spec, scored.predictions, scored.targets, [self.metric])[self.metric]

    def fair_predictions(self, first: int | None = None) -> Scored:
        """Of the blend of all the finished attempts, or of the first few, by `cross_fitted_blend`."""
        names = list(self.held_out)[:first]
        groups = read_groups([RunFolder(self.folder.path / names[0])], self.held_out[names[0]].ids)
        return cross_fitted_blend([self.held_out[name] for name in names], groups, self.max_models)

    def is_far_behind(self, run: RunFolder, epochs: int) -> bool:
        """Halfway through its epochs, with several times the error of the best finished attempt."""
        history = [row[f"val_{self.metric}"] for row in run.read_history() if f"val_{self.metric}" in row]
        if not self.held_out or not max(2, epochs / 2) <= len(history) < epochs:
            return False

        def error(value: float) -> float:
            return value if is_lower_better(self.metric) else 1 - value + 0.02  # a few images are only noise

        return min(map(error, history)) > _FAR_BEHIND * min(
            error(self.score_of(each)) for each in self.held_out.values()
        )

    def members(self) -> list[dict[str, Any]]:
        """For the report: each model of the blend, what the blend would lose without it, and what it costs."""
        models, weights = [self.held_out[name] for name in self.weights], list(self.weights.values())
        attempts, whole, members = {each.name: each for each in self.attempts}, blend(models, weights), []
        for at, name in enumerate(self.weights):
            rest = blend(models, [*weights[:at], 0, *weights[at + 1 :]]) if len(models) > 1 else None
            run = self.run_of(attempts[name])
            members.append(
                {
                    "name": name,
                    "weight": weights[at],
                    "score": self.score_of(models[at]),
                    "adds": rest and gain(self.metric, self.score_of(whole) - self.score_of(rest)),
                    "lowers_loss": rest and mean_loss(rest) - mean_loss(whole),
                    "milliseconds": 1000 * attempts[name].seconds_an_image,
                    "megabytes": sum(each.model.stat().st_size for each in run.folds() or [run]) / 1e6,
                }
            )
        return members
