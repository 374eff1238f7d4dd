"""`imgcls auto`."""

import math
import shlex
import time
from pathlib import Path
from typing import Any

import psutil
from omegaconf import DictConfig

from ..config.resolve import resolve_seed
from ..config.stored.config_file import make_paths_absolute, repeat_command, resume_command
from ..config.values import require_bool, require_choice, require_duration, require_int
from ..data.datamodule import ImageDataModule
from ..data.preparing.input_columns import cells_of
from ..errors import JobsFailedError, UserError
from ..evaluation.intervals import interval
from ..evaluation.metrics import metric_names
from ..evaluation.scored import Scored, describe_task, read_predictions, save_predictions, summarise
from ..experiments.auto.contest import CLOSING_SECONDS, Contest
from ..experiments.auto.leaderboard import Leaderboard
from ..experiments.auto.planner import Planner
from ..experiments.auto.speed import Counts
from ..experiments.launchers import OUTPUT
from ..inference.predictor import Predictor
from ..runs.folder import RunFolder
from ..runs.groups import read_groups, save_groups
from ..system.console import log
from ..system.files import PACKAGE, write_json
from ..system.processes import Stopped, stop_signal
from .steps.auto_jobs import Recipes, read_data
from .steps.job_queue import build_slots, open_folder, write_experiment
from .steps.lifecycle import announce, recording

_SECONDS_TO_START_JOBS = 6  # their imports


def run(cfg: DictConfig) -> Path:
    """Read the data, run candidates until the time is up, and score their blend."""
    began = psutil.Process().create_time() if stop_signal.is_handled else time.time()  # a command's imports count too
    time_limit, max_models = require_duration(cfg, "time_limit"), require_int(cfg, "max_models", 1)
    resolve_seed(cfg)
    make_paths_absolute(cfg)
    data = read_data(cfg)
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
    metric = metric if metric in metric_names(data.task.spec) else data.task.headline[0]
    own_files = ["attempts.json", "experiment", *(f"{name}_*" for name in recipes.candidates)]
    with open_folder(cfg, f"auto_{data.name}", data.listing.class_parents, own_files) as folder:
        earlier = folder.read_metrics() if folder.metrics.exists() else {}
        with recording(cfg, folder, resolve=False):
            save_groups(folder, [sample.id for sample in data.samples], data.inventory.groups)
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
            _finish(cfg, board, recipes, data, earlier)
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


def _finish(
    cfg: DictConfig, board: Leaderboard, recipes: Recipes, data: ImageDataModule, earlier: dict[str, Any]
) -> None:
    folder = board.folder
    metrics = describe_task(data.task) | {"metric": board.metric, "blend": board.weights}
    metrics["val"] = save_predictions(folder, "val", board.fair_predictions())
    if "test" in earlier and earlier["blend"] == board.weights:
        metrics["test"] = earlier["test"]
    elif cfg.score_test and data.count("test"):
        metrics["test"] = save_predictions(
            folder, "test", _predict_test(cfg, folder, data), data.inventory.left_out["test"]
        )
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
            *summarise(metrics, [*data.task.headline, board.metric]),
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
    if scored.task.parts:
        return []
    low, high = interval(board.metric, scored, read_groups([board.folder], scored.ids))
    return [f"The 95% interval of that {board.metric} is {low:.4f} to {high:.4f}."]


def _predict_test(cfg: DictConfig, folder: RunFolder, data: ImageDataModule) -> Scored:
    """From the files, exactly as `predict` would."""
    indices = data.indices("test")
    samples = [data.samples[at] for at in indices]
    log.info(f"Scoring the blend on {len(samples):,} test images")
    predictor = Predictor(folder.path, "cpu" if cfg.trainer.accelerator == "cpu" else "auto")
    cells = cells_of(samples, data.listing.input_columns)
    predictions, errors = predictor.predict_all([data.source(sample) for sample in samples], cells=cells)
    if any(errors):
        raise UserError(f"A test image has changed during the run: {max(errors)}. Put it back, and resume the run.")
    return Scored(data.task, [sample.id for sample in samples], predictions, data.targets[indices])


def _write_report(cfg: DictConfig, board: Leaderboard) -> None:
    from ..analysis.auto_report import write_auto_report

    ends = {each.name: each.ended_at for each in board.attempts}
    progress = [
        (ends[name], board.score_of(own), board.score_of(board.fair_predictions(first)))
        for first, (name, own) in enumerate(board.held_out.items(), 1)
    ]
    write_auto_report(board.folder, repeat_command(cfg), cfg.record.folder, board.rows(), board.members(), progress)
    log.info(f"Report: {board.folder.report}")
