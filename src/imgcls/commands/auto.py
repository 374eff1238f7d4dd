"""`imgcls auto`."""

import math
import shlex
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil
import torch
from omegaconf import DictConfig

from ..config.resolve import resolve_seed
from ..config.stored.config_file import make_paths_absolute, resume_command
from ..config.stored_data import record_of
from ..config.values import require_bool, require_choice, require_duration, require_int
from ..data.datamodule import ImageDataModule
from ..data.preparing.columns_alone import predict_from_columns
from ..errors import AllSeenError, JobsFailedError, UserError
from ..evaluation.intervals import interval
from ..evaluation.metrics import choose_metric, metric_names
from ..evaluation.scored import Scored, describe_tasks, read_predictions
from ..evaluation.scorer import FairScore, save_score, summarise
from ..experiments.auto.contest import Clock, Contest
from ..experiments.auto.folds import Folds
from ..experiments.auto.frozen_pass import THREADS, using_threads
from ..experiments.auto.heads import HeadFitter
from ..experiments.auto.leaderboard import Leaderboard, read_attempts
from ..experiments.auto.planner import Attempt, Planner
from ..experiments.auto.testing import read_test_predictions, score_samples, test_samples
from ..experiments.launchers import OUTPUT
from ..images.fingerprints import ImageSet
from ..inference.members import checkpoint_files
from ..runs.folder import RunFolder
from ..runs.groups import read_groups
from ..system.console import log
from ..system.files import PACKAGE, write_json
from ..system.processes import Stopped, stop_signal
from .queueing.auto_data import follow_moved_data, glance_at, read_data
from .queueing.auto_jobs import Recipes, choose_devices
from .queueing.job_queue import open_folder, write_experiment
from .steps.lifecycle import announce, recording, write_report


# Threads that share small steps wait for each other, and with one core busy they would take many times as long.
@using_threads(max(1, THREADS // 2))
def run(cfg: DictConfig) -> Path:
    """Plan the first model, read the data at its size, run candidates until the time is up, and score their blend."""
    began = psutil.Process().create_time() if stop_signal.is_handled else time.time()  # a command's imports count too
    time_limit, max_models = require_duration(cfg, "time_limit"), require_int(cfg, "max_models", 1)
    refit, with_test = require_bool(cfg, "refit"), require_bool(cfg, "score_test")
    cross_validate = require_choice(cfg, "cross_validate", ["auto", True, False])
    if cross_validate == "auto":  # None leaves it to the time
        cross_validate = None if max_models > 1 and cfg.data.fold is None else False
    resolve_seed(cfg)
    make_paths_absolute(cfg)
    if cfg.resume and not Path(cfg.record.folder).is_dir():  # it has moved with the data
        cfg.record.folder = str(Path.cwd())

    device, slots = choose_devices(cfg)
    recipes = Recipes(cfg, glance := glance_at(cfg), device)
    spent, attempts = read_attempts(RunFolder(Path(cfg.resume))) if cfg.resume else (0.0, [])
    has_model = any(each.outcome == "finished" for each in attempts)  # time that gave none is not held against a resume
    clock = Clock(time_limit, began - spent * has_model, glance.counts)
    planner = Planner(recipes.candidates, recipes.measure, glance.counts, attempts, cross_validate, len(slots))
    first = None if attempts else _plan_first(cfg, planner, clock)
    first = first if first and not first.epochs else None  # a job reads the images for itself
    source = read_data(cfg, first.size if first else (32, 32))

    data = source.prepared
    metric = choose_metric(data.tasks, cfg.metric, cfg.metric_mode)[0]
    metric = metric if metric in metric_names(data.tasks.spec) else data.tasks.headline[0]
    folds = Folds(data.inventory, source.options, refit)
    planner.counts = replace(glance.counts, train=data.count("train"), val=data.count("val"), folds=folds.count)
    columns_alone = predict_from_columns(data, folds.all)  # now, so that the plan allows for its seconds
    own_files = ["attempts.json", "search.json", "experiment", *(f"{name}_*" for name in recipes.candidates)]
    with (
        open_folder(cfg, f"auto_{source.name}", data.inventory.listing.class_parents, own_files) as folder,
        recording(cfg, folder, resolve=False),
    ):
        follow_moved_data(cfg, folder)
        folds.save(folder)
        board = Leaderboard(folder, data, attempts, metric, max_models)
        heads = HeadFitter(data, source.options, folds, with_test)
        try:
            Contest(planner, board, clock, recipes, source, heads).run(slots, first)
        except Stopped as stop:
            if board.weights:
                stop.add_note(f"The best model so far is kept: {shlex.quote(f'checkpoint={folder.path}')}")
            raise
        if not board.weights:
            raise JobsFailedError(
                f"No candidate finished. The errors are above, and in each one's {OUTPUT}. A resume tries them again."
            )
        _finish(cfg, board, recipes, source, columns_alone)
    return folder.path


def _plan_first(cfg: DictConfig, planner: Planner, clock: Clock) -> Attempt:
    """Before any image is stored, so that a refusal is quick."""
    if first := planner.next_attempt(clock.left, clock.time_limit):
        return first
    if math.isinf(least := planner.least_seconds()):
        raise UserError("No candidate can be built for this data. The warnings above say why.")
    raise UserError(
        f"time_limit={cfg.time_limit} is too short for any model on these images and this machine. The least that "
        f"would do is time_limit={10 * math.ceil(1.15 * (clock.time_limit - clock.left() + least) / 10)}s."
    )


def _finish(
    cfg: DictConfig, board: Leaderboard, recipes: Recipes, source: ImageDataModule, columns_alone: Scored | None
) -> None:
    folder, tasks = board.folder, board.data.tasks
    metrics: dict[str, Any] = describe_tasks(tasks.spec) | {"metric": board.metric, "blend": board.weights}
    for split, score in _scores(cfg, board):
        metrics[split] = save_score(folder, split, score, columns_alone)
    write_json(folder.metrics, metrics)
    board.remove_losers()

    best = max(board.members, key=lambda each: board.weights[each.name])
    best = replace(best, epochs=best.epochs and board.epochs_done(best))
    command = write_experiment(
        cfg, folder, recipes.config_of(best), f"The best single model that `{PACKAGE.name} auto` found."
    )
    _save_search(board)
    write_report(cfg, folder, source)
    blend = ", ".join(f"{name} (weight {weight:.2f})" for name, weight in board.weights.items())
    announce(
        cfg,
        folder,
        [
            f"The model: {blend}",
            *summarise(metrics, [*tasks.headline, board.metric]),
            *(_interval_line(board) if metrics["val"]["rests_on"]["is_fair"] else []),
            *_learned_lines(cfg, board),
            f"To predict: {shlex.join([PACKAGE.name, 'predict', f'checkpoint={folder.path}'])} input=NEW_IMAGES",
            "The same checkpoint= works in `serve`, `evaluate` and `export`.",
            f"To search on for longer: {resume_command(cfg, folder)} time_limit=MORE",
            f"To carry on by hand from the best single model: {command}",
        ],
    )


def _learned_lines(cfg: DictConfig, board: Leaderboard) -> Iterator[str]:
    if refitted := [each.name for each in board.members if each.is_refitted]:
        yield f"Refitted to the validation images too, so that only other images can score it now: {', '.join(refitted)}"
    for each in board.members:
        if each.coverage < 1:
            yield f"{each.name} had time for {math.floor(100 * each.coverage)}% of the images."
        if cfg.refit and not each.is_refitted and each.folds == 1:
            yield f"{each.name} had no time to be refitted, and has learned from the training images alone."


def _interval_line(board: Leaderboard) -> list[str]:
    """Under `data.targets`, the report has one for each target."""
    scored = read_predictions(board.folder, "val")
    if scored.tasks.spec.targets:
        return []
    low, high = interval(board.metric, scored, read_groups([board.folder], scored.ids))
    return [f"The 95% interval of that {board.metric} is {low:.4f} to {high:.4f}."]


def _scores(cfg: DictConfig, board: Leaderboard) -> Iterator[tuple[str, FairScore]]:
    data, inventory = board.data, board.data.inventory
    # A member's starting weights or its teacher may have learned from images that no candidate trained on.
    inherited = learned = ImageSet()
    for record in map(record_of, checkpoint_files(board.folder.path)):
        inherited, learned = inherited | record.inherited, learned | record.images

    rows = board.shared_rows()
    if cfg.data.fold is not None or any(sample.split == "val" for sample in data.samples):  # the user chose them
        rows = [row for row in rows if inventory.splits[board.samples[row]] == "val"]
    predictions = board.fair_predictions().predictions[rows]
    yield "val", score_samples(data, board.samples[rows], predictions, inherited, inventory.left_out["val"])

    if cfg.score_test and len(test := test_samples(inventory)):
        shares = [board.weights[each.name] * read_test_predictions(board.run_of(each)) for each in board.members]
        try:
            yield "test", score_samples(data, test, torch.stack(shares).sum(dim=0), learned)
        except AllSeenError:
            log.warning("There is no test score: the model, its starting weights or a teacher know every test image.")


def _save_search(board: Leaderboard) -> None:
    """For the report: when each candidate finished, its own score, and that of the blend by then."""
    ends = {each.name: each.ended_at for each in board.attempts}
    progress = [
        (ends[name], board.score_of(own), board.score_of(board.fair_predictions(first)))
        for first, (name, own) in enumerate(board.held_out.items(), 1)
    ]
    write_json(board.folder.path / "search.json", {"members": board.describe_members(), "progress": progress})
