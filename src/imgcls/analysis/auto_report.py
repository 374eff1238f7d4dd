"""What the report of `imgcls auto` adds: the leaderboard, and the story of the search in plain sentences."""

import json
import math
import shlex
from typing import Any

from ..runs.folder import RunFolder
from ..system.files import PACKAGE
from ..tables.writer import read_written_table
from . import plots
from .page import data_uri


def describe_search(run: RunFolder, settings: dict[str, Any]) -> dict[str, Any]:
    """From its files. A folder of an earlier release has no search.json, and so fewer figures."""
    file, metrics = run.path / "search.json", run.read_metrics()
    stored = json.loads(file.read_bytes()) if file.exists() else {"members": [], "progress": []}
    attempts = json.loads((run.path / "attempts.json").read_bytes())
    tried = {attempt["candidate"] for attempt in attempts["attempts"]}
    untried = [name for name, recipe in settings["candidates"].items() if recipe and name not in tried]
    minutes = max(10, 3 * math.ceil(attempts["seconds"] / 60))
    figure = plots.score_against_time(stored["progress"], metrics["metric"]) if len(stored["progress"]) > 1 else None
    return {
        "story": [
            *_who_won(metrics, stored["members"]),
            f"These candidates were left untried, for lack of time or of promise: {', '.join(untried)}."
            if untried
            else "Every candidate was tried.",
        ],
        "command": shlex.join([PACKAGE.name, "auto", f"resume={run.path}", f"time_limit={minutes}m"]),
        "metric": metrics["metric"].replace("_", " "),
        "members": stored["members"],
        "leaderboard": read_written_table(run.path / "leaderboard.csv"),
        "figure": figure and data_uri(plots.as_svg(figure), "svg+xml"),
    }


def _who_won(metrics: dict[str, Any], members: list[dict[str, Any]]) -> list[str]:
    weights, metric = metrics["blend"], metrics["metric"].replace("_", " ")
    winner = max(weights, key=weights.__getitem__)
    if len(weights) == 1:
        return [f"{winner} won. No other model added more than noise to it, so it is not blended."]
    lines = [f"A blend of {len(weights)} models won, and {winner} has the largest weight in it."]
    if scores := next((member for member in members if member["name"] == winner), None):
        lines.append(
            f"On the held-out images, blending took the {metric} from its {scores['score']:.4f} to "
            f"{scores['blended']:.4f}. Models are chosen by their loss, which sees more than that one figure."
        )
    return lines
