"""`imgcls auto`."""

import math
import shlex
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil
from omegaconf import DictConfig

from ..config.resolve import resolve_seed
from ..config.stored.config_file import make_paths_absolute, repeat_command, resume_command
from ..config.values import require_bool, require_choice, require_duration, require_int
from ..data.datamodule import ImageDataModule
from ..data.preparing.split_files import save_grouping
from ..errors import AllSeenError, JobsFailedError, UserError
from ..evaluation.intervals import interval
from ..evaluation.metrics import metric_names
from ..evaluation.scored import describe_tasks, read_predictions
from ..evaluation.scorer import FairScore, Model, save_score, score_unseen, summarise
from ..experiments.auto.contest import CLOSING_SECONDS, Contest
from ..experiments.auto.leaderboard import Leaderboard
from ..experiments.auto.planner import Planner
from ..experiments.auto.speed import Counts
from ..experiments.launchers import OUTPUT
from ..inference.predictor import Predictor
from ..runs.groups import read_groups
from ..system.console import log
from ..system.files import PACKAGE, write_json
from ..system.processes import Stopped, stop_signal
from .queueing.auto_jobs import Recipes, read_data
from .queueing.job_queue import build_slots, open_folder, write_experiment
from .steps.lifecycle import announce, recording
from .steps.scoring_files import models_of, score_files

_SECONDS_TO_START_JOBS = 6  # their imports


def run(cfg: DictConfig) -> Path:
    """Read the data, run candidates until the time is up, and score their blend."""
    began = psutil.Process().create_time() if stop_signal.is_handled else time.time()  # a command's imports count too
    time_limit, max_models = require_duration(cfg, "time_limit"), require_int(cfg, "max_models", 1)
    resolve_seed(cfg)
    make_paths_absolute(cfg)
    source = read_data(cfg)
    data = source.prepared
    recipes = Recipes(cfg, data)
    slots = build_slots(cfg, len(recipes.candidates))
    counts = Counts(
        data.count("train"), data.count("val"), data.count("test") if require_bool(cfg, "score_test") else 0
    )
    planner = Planner(recipes.candidates, recipes.measure, counts, [], cfg.data.folds)
    if require_choice(cfg, "cross_validate", ["auto", True, False]) == "auto":
        cfg.cross_validate = max_models > 1 and cfg.data.fold is None and planner.all_fit(time_limit * len(slots))
    planner.folds = cfg.data.folds if cfg.cross_validate else 1
    if not cfg.resume:
        _require_enough_time(cfg, planner, time_limit, began)

    metric = str(cfg.metric).removeprefix("val_")
    metric = metric if metric in metric_names(data.tasks.spec) else data.tasks.headline[0]
    own_files = ["attempts.json", "experiment", *(f"{name}_*" for name in recipes.candidates)]
    with (
        open_folder(cfg, f"auto_{source.name}", data.inventory.listing.class_parents, own_files) as folder,
        recording(cfg, folder, resolve=False),
    ):
        save_grouping(folder, data.inventory, [data.inventory.splits])
        board = Leaderboard(folder, metric, max_models)
        planner.attempts = board.attempts
        try:
            Contest(planner, board, recipes.write_job, time_limit, began).run(slots)
        except Stopped as stop:
            if board.weights:
                stop.add_note(f"The best model so far is kept: {shlex.quote(f'checkpoint={folder.path}')}")
            raise
        if not board.weights:
            raise JobsFailedError(f"No candidate finished. Each has its error in {OUTPUT}, in its own folder.")
        _finish(cfg, board, recipes, source)
    return folder.path


def _require_enough_time(cfg: DictConfig, planner: Planner, time_limit: float, began: float) -> None:
    def needed() -> float:
        return time.time() - began + _SECONDS_TO_START_JOBS + CLOSING_SECONDS

    if not planner.next_attempt(lambda: time_limit - needed(), time_limit):
        if math.isinf(least := planner.least_seconds()):
            raise UserError("No candidate can be built for this data. The warnings above say why.")
        raise UserError(
            f"time_limit={cfg.time_limit} is too short for any model on these images and this machine. The least "
            f"that would do is time_limit={10 * math.ceil(1.15 * (needed() + least) / 10)}s."
        )


def _finish(cfg: DictConfig, board: Leaderboard, recipes: Recipes, data: ImageDataModule) -> None:
    folder, tasks = board.folder, data.prepared.tasks
    metrics = describe_tasks(tasks.spec) | {"metric": board.metric, "blend": board.weights}
    for split, score in _scores(cfg, board, data):
        metrics[split] = save_score(folder, split, score)
    write_json(folder.metrics, metrics)

    winner = min((each for each in board.attempts if each.loss is not None), key=lambda each: each.loss or 0)
    command = write_experiment(
        cfg, folder, recipes.config_of(winner), f"The best single model that `{PACKAGE.name} auto` found."
    )
    if cfg.get("report"):
        _write_report(cfg, board)
    blend = ", ".join(f"{name} (weight {weight:.2f})" for name, weight in board.weights.items())
    announce(
        cfg,
        folder,
        [
            f"The model: {blend}",
            *summarise(metrics, [*tasks.headline, board.metric]),
            *_interval_line(board),
            f"To predict: {shlex.join([PACKAGE.name, 'predict', f'checkpoint={folder.path}'])} input=NEW_IMAGES",
            "The same checkpoint= works in `serve`, `evaluate` and `export`.",
            f"To search on for longer: {resume_command(cfg, folder)} time_limit=MORE",
            f"To carry on by hand from the best single model: {command}",
        ],
    )


def _interval_line(board: Leaderboard) -> list[str]:
    """Under `data.targets`, the report has one for each target."""
    scored = read_predictions(board.folder, "val")
    if scored.tasks.spec.targets:
        return []
    low, high = interval(board.metric, scored, read_groups([board.folder], scored.ids))
    return [f"The 95% interval of that {board.metric} is {low:.4f} to {high:.4f}."]


def _scores(cfg: DictConfig, board: Leaderboard, data: ImageDataModule) -> Iterator[tuple[str, FairScore]]:
    """A member's starting weights or its teacher may have learned from images that no candidate trained on."""
    inventory, held_out = data.prepared.inventory, board.fair_predictions()
    predictor = Predictor(board.folder.path, "cpu" if cfg.trainer.accelerator == "cpu" else "auto")
    store = None if data.prepared.preprocess.takes_points else inventory.store
    models = models_of(predictor, inventory.samples, store, inventory.rows)

    def among(indices: Any) -> list[Model]:
        return [model._replace(has_seen=model.has_seen[indices]) for model in models]

    tasks, ids, predictions, targets = held_out
    place = {sample.id: at for at, sample in enumerate(inventory.samples)}
    dealt = [split for split in inventory.assigned if split == "val" or (cfg.cross_validate and split == "train")]
    members, left_out = among([place[image_id] for image_id in ids]), max(0, len(dealt) - len(ids))
    yield "val", score_unseen(tasks, ids, targets, members, lambda rows, _: predictions[rows], left_out)

    if cfg.score_test and (test := [at for at, split in enumerate(inventory.assigned) if split == "test"]):
        log.info(f"Scoring the blend on {len(test):,} test images")
        try:
            yield "test", score_files(predictor, data, [inventory.samples[at] for at in test], among(test))
        except AllSeenError:
            log.warning("There is no test score: starting weights or a teacher have learned from every test image.")


def _write_report(cfg: DictConfig, board: Leaderboard) -> None:
    from ..analysis.auto_report import write_auto_report

    ends = {each.name: each.ended_at for each in board.attempts}
    progress = [
        (ends[name], board.score_of(own), board.score_of(board.fair_predictions(first)))
        for first, (name, own) in enumerate(board.held_out.items(), 1)
    ]
    write_auto_report(board.folder, repeat_command(cfg), cfg.record.folder, board.rows(), board.members(), progress)
    log.info(f"Report: {board.folder.report}")
