"""`imgcls compare`."""

import os
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from ..analysis.plots import compare_curves, save_figure
from ..config.environment import shareable
from ..config.nodes import flatten, plain
from ..config.stored.config_file import load_config
from ..errors import UserError, some
from ..experiments.comparison import Entry, differences, over_seeds, overview
from ..runs.folder import RunFolder, new_run
from ..system.console import as_table
from ..system.files import existing_path
from ..tables.writer import write_table
from .steps.lifecycle import announce, recording

_NOT_SETTINGS = ("record.", "run_dir", "resume", "note", "queue.")


def run(cfg: DictConfig) -> Path:
    listed = plain(cfg.runs)
    runs = [run for path in (listed if isinstance(listed, list) else [listed]) for run in _runs_in(path)]
    if len(runs) < 2:
        raise UserError("compare needs two runs or more: runs=[runs/A,runs/B], or the folder of a grid.")
    top = os.path.commonpath([run.path.parent for run in runs])
    entries = [Entry(run.path.relative_to(top).as_posix(), run, _settings(run)) for run in runs]
    metric = _metric(cfg.metric, entries)
    rows = overview(entries, metric)
    result = [*as_table(rows), *over_seeds(entries, metric), *differences(entries, metric)]

    with new_run(cfg.run_dir, "compare") as folder, recording(cfg, folder):
        columns = list(dict.fromkeys(column for row in rows for column in row))
        write_table(
            folder.path / "comparison.csv", columns, ([str(row.get(key, "")) for key in columns] for row in rows)
        )
        histories = {entry.name: [run.read_history() for run in entry.trained] for entry in entries}
        save_figure(compare_curves(histories, metric), folder.path / "plots/curves")
        announce(cfg, folder, result)
    return folder.path


def _runs_in(path: str | None) -> list[RunFolder]:
    """The run itself, or the finished runs of a grid or a search."""
    run = RunFolder(existing_path(path, "runs"))
    inner = [RunFolder(file.parent) for file in sorted(run.path.glob("*/metrics.json"))]
    return inner if inner and not run.metrics.exists() and not run.folds() else [run]


def _settings(run: RunFolder) -> dict[str, Any]:
    cfg = shareable(load_config((run.folds() or [run])[0]))
    keys = {
        key: value for key, value in flatten(cfg).items() if not key.startswith(_NOT_SETTINGS) and "_target_" not in key
    }
    return cfg["record"]["choices"] | {"callbacks": sorted(cfg.get("callbacks") or {})} | keys


def _metric(asked: str, entries: list[Entry]) -> str:
    scores = [entry.metrics[split] for entry in entries for split in entry.splits]
    known = list(dict.fromkeys(name for entry in scores for name in entry if isinstance(entry[name], float | None)))
    own = entries[0].metrics["metric"]
    if asked != "auto" and asked not in known:
        raise UserError(f"metric={asked} is not among these runs' scores: {some(known, 20)}. Choose one of those.")
    return asked if asked != "auto" else own if own in known or not known else known[0]
