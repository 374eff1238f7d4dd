"""Predictions beside their truth: a run's predictions/SPLIT.csv, and its entry in metrics.json."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..data.table_writer import read_written_table, write_table
from ..errors import some
from ..inference.columns import as_rows, prediction_columns
from ..runs.folder import RunFolder
from ..spec import DataSpec
from ..tasks import Task, task_for
from .metrics import PER_CLASS, metric_names, score

_ROWS_AT_ONCE = 1000


class Scored(NamedTuple):
    """The predictions for the images of one split, and their true targets."""

    task: Task
    ids: list[str]
    predictions: Tensor
    targets: Tensor

    def select(self, rows: Sequence[int]) -> "Scored":
        at = list(rows)
        return Scored(self.task, [self.ids[row] for row in at], self.predictions[at], self.targets[at])

    def mistakes(self) -> list[int]:
        """The rows that are wrong, the most surprising first."""
        wrong = self.task.is_wrong(self.predictions, self.targets)
        order = self.task.surprise(self.predictions, self.targets).argsort(descending=True, stable=True)
        return order[wrong[order]].tolist()


def save_predictions(run: RunFolder, split: str, scored: Scored) -> dict[str, Any]:
    """Write the split's file, and return its entry for metrics.json."""
    task, ids, predictions, targets = scored
    parts = (scored.select(range(at, min(at + _ROWS_AT_ONCE, len(ids)))) for at in range(0, len(ids), _ROWS_AT_ONCE))
    has_uncertain = task.several_labels and bool((targets < 0).any())

    def columns_of(part: Scored) -> dict[str, Sequence[Any]]:
        uncertain = {"uncertain": task.decode(part.targets < 0)} if has_uncertain else {}
        return {
            "image_id": part.ids,
            "truth": task.decode(part.targets),
            **prediction_columns(task, part.predictions),
            **uncertain,
        }

    header, tables = list(columns_of(scored.select([0]))), map(columns_of, parts)
    write_table(run.predictions(split), header, (row for table in tables for row in as_rows(task, table)))

    scores = score(task.spec, predictions, targets, metric_names(task.spec))
    entry: dict[str, Any] = {"count": len(ids)} | {name: None if math.isnan(v) else v for name, v in scores.items()}
    if task.classes:
        columns = {"count": task.class_counts(targets).tolist(), **score(task.spec, predictions, targets, PER_CLASS)}
        entry["per_class"] = {name: {key: columns[key][at] for key in columns} for at, name in enumerate(task.classes)}
        for own in entry["per_class"].values():
            if not own["count"]:  # these are undefined, and a 0 would rank the class as the worst
                own |= dict.fromkeys(PER_CLASS)
    return entry


def read_predictions(run: RunFolder, split: str) -> Scored:
    metrics = run.read_metrics()
    task = task_for(DataSpec(metrics["task"], tuple(metrics["classes"])))
    columns = [f"p_{name}" for name in task.classes] or ["label"]
    ids, truths, doubts, numbers = [], [], [], []
    for row in read_written_table(run.predictions(split)):
        ids.append(row["image_id"])
        truths.append(task.parse(row["truth"]))
        doubts.append(task.parse(row["uncertain"]) if "uncertain" in row else ())
        numbers.append(torch.tensor([float(row[column]) for column in columns], dtype=torch.float64))
    targets = task.encode(truths)
    if any(doubts):
        targets = targets.to(torch.int8) - task.encode(doubts).to(torch.int8)
    return Scored(task, ids, task.rounded(torch.stack(numbers)), targets)


def summarise(metrics: dict[str, Any], names: Sequence[str]) -> list[str]:
    """A line for each scored split, and one for the classes that it has no image of."""
    lines = []
    for split in ("val", "oof", "oof_last_epoch", "test"):
        if entry := metrics.get(split):
            scores = [f"{name} {entry[name]:.4f}" for name in dict.fromkeys(names) if entry.get(name) is not None]
            lines.append(f"{split}: {', '.join(scores)} on {entry['count']:,} images")
            absent = [name for name, own in entry.get("per_class", {}).items() if not own["count"]]
            if absent and split != "oof_last_epoch":
                lines.append(f"{split}: no image has {some(absent)}, so averages over the classes leave them out.")
    return lines
