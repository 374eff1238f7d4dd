"""What `imgcls auto` has tried, kept in its folder: attempts.json, leaderboard.csv, and the blend in blend.json."""

import json
import math
from dataclasses import asdict
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...data.preparing.prepared import PreparedData
from ...evaluation.blending import blend, choose_members, cross_fitted_blend, mean_loss
from ...evaluation.metrics import gain, is_lower_better, score
from ...evaluation.scored import Scored, read_predictions
from ...evaluation.top_classes import as_dense
from ...inference.members import checkpoint_files
from ...runs.folder import RunFolder
from ...system.console import as_table, log
from ...system.files import write_json
from ..results import update_table
from .planner import Attempt
from .testing import TEST_PREDICTIONS

_FAR_BEHIND = 3  # times the best candidate's error


class Leaderboard:
    """All scores are of the last epoch, so no candidate's is lifted by the choice of an epoch.

    Each candidate's predictions have a row for each of `samples`, which is NaN where it has not held the image out.
    """

    def __init__(
        self, folder: RunFolder, data: PreparedData, attempts: list[Attempt], metric: str, max_models: int
    ) -> None:
        self.folder, self.data, self.metric, self.max_models = folder, data, metric, max_models
        self.attempts = attempts
        self.samples = np.flatnonzero(np.isin(data.inventory.assigned, ["train", "val"]))
        self.groups = np.unique(data.inventory.groups[self.samples], return_inverse=True)[1]
        self.held_out: dict[str, Scored] = {}  # of the finished attempts, in the order in which they ended
        self.weights: dict[str, float] = {}
        self.untested: set[str] = set()  # for lack of time, so that they stay out of the blend

    def run_of(self, attempt: Attempt) -> RunFolder:
        return RunFolder(self.folder.path / attempt.name)

    def unused_name(self, name: str) -> str:
        taken = {each.name for each in self.attempts} | {
            file.parent.name for file in self.folder.path.glob("*/metrics.json")
        }
        names = chain([name], (f"{name}_{number}" for number in count(2)))
        return next(each for each in names if each not in taken)

    @property
    def members(self) -> list[Attempt]:
        return [each for each in self.attempts if each.name in self.weights]

    def save(self, seconds: float) -> None:
        write_json(self.folder.path / "attempts.json", {"seconds": seconds, "attempts": [*map(asdict, self.attempts)]})

    def update(self) -> None:
        """Blend the finished attempts anew, so that the folder always holds the best model so far."""
        finished = [each for each in self.attempts if each.outcome == "finished"]
        for attempt in sorted(finished, key=lambda each: each.ended_at):
            if attempt.name not in self.held_out:
                self.held_out[attempt.name] = self._read(self.run_of(attempt))
                attempt.loss = mean_loss(self.held_out[attempt.name])
        if names := self.usable():
            weights = choose_members([self.held_out[name] for name in names], self.groups, self.max_models)
            self.weights = {name: weight for name, weight in zip(names, weights, strict=True) if weight}
            write_json(self.folder.blend, self.weights)
        if rows := self.rows():
            update_table(self.folder.path / "leaderboard.csv", list(rows[0]), (list(row.values()) for row in rows))

    def usable(self) -> list[str]:
        """The finished attempts that can be in the blend."""
        names = [name for name in self.held_out if name not in self.untested]
        return [name for name in names if has_weights(RunFolder(self.folder.path / name))]

    def _read(self, run: RunFolder) -> Scored:
        data, splits = self.data, ("oof_last_epoch", "val_last_epoch", "oof")
        own = read_predictions(run, next(split for split in splits if run.predictions(split).exists()), of_images=True)
        found = as_dense(own.predictions)
        ids, place = [data.samples[at].id for at in self.samples], {image_id: at for at, image_id in enumerate(own.ids)}
        padded = torch.cat([found, torch.full_like(found[:1], torch.nan)])
        return Scored(data.tasks, ids, padded[[place.get(each, -1) for each in ids]], data.targets[self.samples])

    def remove_losers(self) -> None:
        """Only the weights that our own jobs wrote. Scores and recipes stay, and so does whatever a resume can use."""
        for attempt in self.attempts:
            if attempt.outcome in ("finished", "dropped") and attempt.name not in {*self.weights, *self.untested}:
                remove_weights(self.run_of(attempt))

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
                "images": str(len(predicted(self.held_out[each.name]).ids)) if each.name in scores else "",
                "epochs": f"{self.epochs_done(each)} of {each.epochs}" if each.epochs else "",
                "seconds": f"{each.seconds:.0f}",
                "weight": f"{self.weights.get(each.name, 0):.3f}",
                "loss": "" if each.loss is None else f"{each.loss:.4f}",
                "ms_an_image": f"{1000 * each.seconds_an_image:.1f}",
                "outcome": each.outcome or "unfinished",
            }
            for each in ranked
        ]

    def epochs_done(self, attempt: Attempt) -> int:
        """The last of them may have been cut short."""
        run = self.run_of(attempt)
        return min(len(each.read_history()) for each in run.folds() or [run])

    def show(self) -> None:
        log.info("\n".join([f"Leaderboard, by {self.metric} on the held-out images:", *as_table(self.rows())]))

    def score_of(self, scored: Scored) -> float:
        tasks, _, predictions, targets = predicted(scored)
        return score(tasks.spec, predictions, targets, [self.metric])[self.metric]

    def fair_predictions(self, first: int | None = None) -> Scored:
        """Of the blend of all the finished attempts, or of the first few, by `cross_fitted_blend`."""
        models = [model for name, model in self.held_out.items() if name not in self.untested]
        return cross_fitted_blend(models[:first], self.groups, self.max_models)

    def shared_rows(self) -> list[int]:
        """Those that every member has held out."""
        whole = blend([self.held_out[name] for name in self.weights], list(self.weights.values()))
        return (~whole.predictions[:, 0].isnan()).nonzero()[:, 0].tolist()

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

    def describe_members(self) -> list[dict[str, Any]]:
        """For the report: each model of the blend, what the blend would lose without it, and what it costs."""
        rows, weights = self.shared_rows(), [self.weights[each.name] for each in self.members]
        models = [self.held_out[each.name].select(rows) for each in self.members]
        whole, members = blend(models, weights), []
        for at, attempt in enumerate(self.members):
            rest = blend(models, [*weights[:at], 0, *weights[at + 1 :]]) if len(models) > 1 else None
            members.append(
                {
                    "name": attempt.name,
                    "weight": weights[at],
                    "score": self.score_of(models[at]),
                    "blended": self.score_of(whole),
                    "adds": rest and gain(self.metric, self.score_of(whole) - self.score_of(rest)),
                    "lowers_loss": rest and mean_loss(rest) - mean_loss(whole),
                    "milliseconds": 1000 * attempt.seconds_an_image,
                    "megabytes": sum(file.stat().st_size for file in checkpoint_files(self.run_of(attempt).path)) / 1e6,
                }
            )
        return members


def read_attempts(folder: RunFolder) -> tuple[float, list[Attempt]]:
    """The seconds that the command had spent before it is resumed, and the attempts as that resume is to take them."""
    file, attempts = folder.path / "attempts.json", []
    stored = json.loads(file.read_bytes()) if file.exists() else {}
    members = {path.name for path, _ in folder.read_blend()}
    for fields in stored.get("attempts", []):
        older_name = "{candidate}_{size[0]}x{size[1]}_e{epochs}".format(**fields)
        attempt = Attempt(**fields | {"name": Path(fields.get("name", older_name)).name})
        run = RunFolder(folder.path / attempt.name)
        if attempt.outcome == "failed":  # the disk may have been full, or the job killed
            attempt.outcome = ""
        is_whole = run.metrics.exists() and (attempt.name not in members or has_weights(run))
        if attempt.outcome == "finished" and not is_whole:
            if attempt.name in members:
                continue  # so that it is made again
            attempt.outcome = "deleted"
        if attempt.outcome or (attempt.epochs and run.config.exists()):  # any other is planned anew
            attempts.append(attempt)
    return stored.get("seconds", 0.0), attempts


def predicted(scored: Scored) -> Scored:
    """Without the rows that are NaN."""
    return scored.select((~scored.predictions[:, 0].isnan()).nonzero()[:, 0].tolist())


def has_weights(run: RunFolder) -> bool:
    return run.model.exists() or all(fold.model.exists() for fold in run.folds() or [run])


def remove_weights(run: RunFolder) -> None:
    for each in (run, *run.folds()):
        for file in (each.best, each.last, each.known_images, each.path / TEST_PREDICTIONS):
            file.unlink(missing_ok=True)
