"""The table of a grid or a search: a row for each epoch of each run."""

import math
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path
from statistics import mean
from typing import Any

from ..evaluation.metrics import gain
from ..evaluation.scored import tasks_of
from ..runs.folder import RunFolder
from ..system.console import as_table, log
from ..system.files import write_json
from ..tables.writer import write_table

Settings = dict[str, Any]  # the keys that vary, and one run's values
_WINNER_LEANS_HIGH = (
    "The winner's score flatters it a little: its best epoch and its setting were both chosen on the images that score it, "
    "and at_last_epoch removes only the first choice. Report its score on a test split."
)


def save_results(folder: RunFolder, runs: dict[str, Settings]) -> None:
    rows = []
    for name, settings in runs.items():
        history = _history(RunFolder(folder.path / name))
        for row, seconds in zip(history, accumulate(row["epoch_seconds"] for row in history), strict=True):
            scores = {key: None if math.isnan(value) else value for key, value in row.items()}
            rows.append({"run": name, **scores, "run_seconds": round(seconds, 3), **settings})
    columns = list(dict.fromkeys(["run", "epoch", *(column for row in rows for column in row)]))
    update_table(folder.path / "results.csv", columns, ([_cell(row.get(key)) for key in columns] for row in rows))
    write_json(folder.path / "results.json", rows)


def update_table(path: Path, header: list[str], rows: Iterable[list[Any]]) -> None:
    """For a table that users watch while the jobs run."""
    try:
        write_table(path, header, rows)
    except PermissionError:  # on Windows, while Excel has it open; that must not end the night's jobs
        log.warning(f"{path.name} is open in another program, and was not updated.")


def best_score(run: RunFolder, last_epoch: bool = False) -> tuple[str, float]:
    """The score that chose a finished run's best epoch, as in `val_accuracy`, and its value in metrics.json."""
    metrics = run.read_metrics()
    split, name = "oof" if "oof" in metrics else "val", metrics["metric"]
    if split == "oof" and metrics[split].get(name) is None:
        name = tasks_of(metrics).headline[0]
    if metrics.get(split, {}).get(name) is not None:
        value = metrics.get(f"{split}_last_epoch" if last_epoch else split, {}).get(name)
        return f"{split}_{name}", math.nan if value is None else value
    row = run.read_history()[-1 if last_epoch else metrics["best_epoch"] - 1]  # as with no validation split
    column = next(column for column in (f"val_{name}", f"train_{name}", "train_loss") if column in row)
    return column, row[column]


def best_gain(run: RunFolder) -> float:
    """That value, signed so that more is better."""
    (column, value), metrics = best_score(run), run.read_metrics()
    name = column.partition("_")[2]
    return gain(name, value, metrics.get("metric_mode") if name == metrics["metric"] else None)


def ranking(folder: RunFolder, runs: dict[str, Settings]) -> list[str]:
    """The finished runs, the best first."""
    finished = [(name, *best_score(run)) for name in runs if (run := RunFolder(folder.path / name)).metrics.exists()]
    finished.sort(key=lambda entry: (entry[1], -best_gain(RunFolder(folder.path / entry[0]))))
    rows = []
    for name, column, value in finished:
        _, last = best_score(RunFolder(folder.path / name), last_epoch=True)
        rows.append({"run": name, **runs[name], "at_last_epoch": f"{last:.4f}", column: f"{value:.4f}"})
    return [_WINNER_LEANS_HIGH, *as_table(rows)] if rows else []


def _history(run: RunFolder) -> list[dict[str, float]]:
    """Of a cross-validation, the mean of its folds."""
    epochs = zip(*(fold.read_history() for fold in run.folds()), strict=False)
    return run.read_history() or [
        {key: mean(row.get(key, math.nan) for row in rows) for key in rows[0]} for rows in epochs
    ]


def _cell(value: Any) -> Any:
    return str(value) if isinstance(value, list | dict) else value
