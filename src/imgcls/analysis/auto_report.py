"""The report.html of `imgcls auto`."""

import shlex
from typing import Any

from ..evaluation.scored import read_predictions, tasks_of
from ..evaluation.scorer import remarks_on
from ..runs.folder import RunFolder
from ..runs.groups import read_groups
from . import plots, views
from .page import data_uri, write_page

_SPLIT_NAMES = {"test": "test", "val": "held-out"}


def write_auto_report(
    run: RunFolder,
    command: str,
    start: str,
    leaderboard: list[dict[str, str]],
    members: list[dict[str, Any]],
    progress: list[tuple[float, float, float]],
) -> None:
    """`progress` has, for each candidate that finished: when, its own score, and that of the blend by then."""
    metrics, results = run.read_metrics(), []
    for target, view in run.targets().items():
        metric = tasks_of(view.read_metrics()).headline[0] if target else metrics["metric"]
        for split in (split for split in _SPLIT_NAMES if split in view.read_metrics()):
            scored = read_predictions(view, split)
            title = f"{_SPLIT_NAMES[split].capitalize()} {metric.replace('_', ' ')}" + (target and f" of {target}")
            entry = view.read_metrics()[split]
            basis = {"remarks": remarks_on(entry, [metric]), "is_fair": entry["rests_on"]["is_fair"], "title": title}
            results.append(views.headline(scored, metric, read_groups([run], scored.ids)) | basis)
    figure = plots.score_against_time(progress, metrics["metric"])
    write_page(
        run.report,
        "auto.html",
        start,
        title=run.path.name,
        command=command,
        metric=metrics["metric"],
        results=results,
        figure=data_uri(plots.as_svg(figure), "svg+xml"),
        leaderboard=leaderboard,
        members=members,
        best=shlex.quote(f"run={run.path / max(members, key=lambda member: member['weight'])['name']}"),
    )
