"""Predictions beside their truth: a run's predictions/SPLIT.csv, and its entry in metrics.json."""

import array
import csv
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..errors import some
from ..runs.folder import SPLITS, RunFolder
from ..spec import DataSpec
from ..tables.writer import read_written_table, unescape, write_table
from ..tasks.choice import task_for
from ..tasks.kinds import Labels, Ordinal, Task
from ..tasks.several import SeveralTargets, tagged
from .columns import as_rows, prediction_columns
from .metrics import PER_CLASS, metric_names, score
from .top_classes import TopClasses, explain, has_too_many_probabilities

_ROWS_AT_ONCE = 1000


class Scored(NamedTuple):
    """The predictions for the images of one split, and their true targets."""

    task: Task
    ids: list[str]
    predictions: Any  # a tensor; TopClasses where there are too many probabilities
    targets: Tensor

    def select(self, rows: Sequence[int]) -> "Scored":
        at = list(rows)
        return Scored(self.task, [self.ids[row] for row in at], self.predictions[at], self.targets[at])

    def blocks(self) -> Iterator["Scored"]:
        """A few rows at a time, for work that would take too much memory on all of them."""
        for start in range(0, len(self.ids), _ROWS_AT_ONCE):
            yield self.select(range(start, min(start + _ROWS_AT_ONCE, len(self.ids))))

    def by_target(self) -> dict[str, "Scored"]:
        """Under `data.targets`: each column alone, with the images that have its label."""
        assert isinstance(self.task, SeveralTargets)
        columns = zip(self.task.split_predictions(self.predictions), self.task.split_targets(self.targets), strict=True)
        return {
            name: Scored(part, self.ids, part.rounded(own), truth).select(known.nonzero()[:, 0].tolist())
            for name, ((part, own), (truth, known)) in zip(self.task.parts, columns, strict=True)
        }

    def mistakes(self) -> list[int]:
        """The rows that are wrong, the most surprising first."""
        wrong = self.task.is_wrong(self.predictions, self.targets)
        order = self.task.surprise(self.predictions, self.targets).argsort(descending=True, stable=True)
        return order[wrong[order]].tolist()


def save_predictions(run: RunFolder, split: str, scored: Scored, left_out: int = 0) -> dict[str, Any]:
    """Write the split's file, and return its entry for metrics.json. `left_out` images were learned, and not scored."""
    task, ids, predictions, targets = scored
    if has_too_many_probabilities(task, len(ids)):
        explain(f"{split}.csv", task, len(ids))
        scored = scored._replace(predictions=TopClasses.of(predictions))
    has_uncertain = task.several_labels and not task.parts and bool((targets < 0).any())

    def columns_of(part: Scored) -> dict[str, Sequence[Any]]:
        if isinstance(task, SeveralTargets):
            truths = {
                f"{name}_truth": list(map(str, cells)) for name, cells in task.decode_columns(part.targets).items()
            }
            return {"image_id": part.ids, **truths, **prediction_columns(task, part.predictions)}
        uncertain = {"uncertain": task.decode(part.targets < 0)} if has_uncertain else {}
        return {
            "image_id": part.ids,
            "truth": task.decode(part.targets),
            **prediction_columns(task, part.predictions),
            **uncertain,
        }

    header, tables = list(columns_of(scored.select([0]))), map(columns_of, scored.blocks())
    write_table(run.predictions(split), header, (row for table in tables for row in as_rows(task, table)))

    scores = score(task.spec, predictions, targets, metric_names(task.spec))
    entry: dict[str, Any] = {"count": len(ids), "left_out": left_out}
    entry |= {name: value if math.isfinite(value) else None for name, value in scores.items()}
    if task.parts:  # each also gets the files that a model of its own would have
        entry["targets"] = {
            name: save_predictions(run.of_target(number), split, own, left_out)
            for number, (name, own) in enumerate(scored.by_target().items())
            if own.ids
        }
    elif task.classes:
        columns = {"count": task.class_counts(targets).tolist(), **score(task.spec, predictions, targets, PER_CLASS)}
        entry["per_class"] = {name: {key: columns[key][at] for key in columns} for at, name in enumerate(task.classes)}
        for own in entry["per_class"].values():
            if not own["count"]:  # these are undefined, and a 0 would rank the class as the worst
                own |= dict.fromkeys(PER_CLASS)
    return entry


def describe_task(task: Task) -> dict[str, Any]:
    """What metrics.json says of it, which is all that `task_of` needs."""
    spec = task.spec
    facts: dict[str, Any] = {"task": spec.task, "classes": spec.classes}
    if "class_order" in spec.decisions:
        facts["class_order"] = spec.decisions["class_order"]
    if task.parts:
        return facts | {"targets": {name: describe_task(part) for name, part in task.parts.items()}}
    if isinstance(task, Ordinal):
        return facts | {"target_mean": spec.target_mean, "cut_points": task.cut_points}
    return facts if spec.classes else facts | {"target_mean": spec.target_mean, "target_std": spec.target_std}


def task_of(metrics: dict[str, Any]) -> Task:
    scale = metrics.get("target_mean", 0.0), metrics.get("target_std", 1.0)
    decisions = {"class_order": metrics["class_order"]} if "class_order" in metrics else {}
    targets = {name: task_of(own).spec for name, own in metrics.get("targets", {}).items()}
    return task_for(DataSpec(metrics["task"], tuple(metrics["classes"]), *scale, decisions, targets))


def read_predictions(run: RunFolder, split: str) -> Scored:
    task = task_of(run.read_metrics())
    if isinstance(task, SeveralTargets):
        return _read_targets(task, read_written_table(run.predictions(split)))
    with run.predictions(split).open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        rows = filter(None, csv.reader(file))
        places = {unescape(name): place for place, name in enumerate(next(rows))}
        is_top = "confidence_2" in places
        numbered = [] if is_top else [places[f"p_{name}"] for name in task.classes] or [places["label"]]
        texts: dict[str, list[str]] = {name: [] for name in places if not name.startswith("p_")}
        numbers = array.array("d")  # a row at a time: as Python's objects they would take many times the memory
        for row in rows:
            numbers.extend(float(row[place]) for place in numbered)
            for name, cells in texts.items():
                cells.append(unescape(row[places[name]]))
    ids, targets = texts["image_id"], task.encode([task.parse(cell) for cell in texts["truth"]])
    if "uncertain" in texts:
        uncertain = task.encode([task.parse(cell) for cell in texts["uncertain"]])
        targets = targets.to(torch.int8) - uncertain.to(torch.int8)
    if is_top:
        return Scored(task, ids, TopClasses.from_columns(task, texts), targets)
    return Scored(task, ids, task.rounded(torch.frombuffer(numbers, dtype=torch.float64).view(len(ids), -1)), targets)


def _read_targets(task: SeveralTargets, rows: list[dict[str, str]]) -> Scored:
    numbered, labels = [], [Labels() for _ in rows]
    for name, part in task.parts.items():
        numbered += [f"{name}_p_{own}" for own in part.classes] or [name]
        for at, row in enumerate(rows):
            labels[at] += tagged(name, part.parse(cell), part.has_classes) if (cell := row[f"{name}_truth"]) else ()
    predictions = torch.tensor([[float(row[title]) for title in numbered] for row in rows], dtype=torch.float64)
    return Scored(task, [row["image_id"] for row in rows], task.rounded(predictions), task.encode(labels))


def summarise(metrics: dict[str, Any], names: Sequence[str]) -> list[str]:
    """A line for each scored split, those that no choice has lifted first. Then what they leave out."""
    lines, remarks = [], []
    for split in SPLITS:
        if not (entry := metrics.get(split)):
            continue
        scores = [f"{name} {_figure(entry[name])}" for name in dict.fromkeys(names) if entry.get(name) is not None]
        line = f"{split}: {', '.join(scores)} on {entry['count']:,} images"
        if entry.get("left_out"):
            line += f"; {entry['left_out']:,} more are left out, as the model has learned from them"
        if split == "val" and "blend" in metrics:
            line += " (no image helped to choose the models that scored it)"
        elif split in ("val", "oof"):
            epoch = f"epoch {metrics['best_epoch']}" if "best_epoch" in metrics else "each fold's best epoch"
            line += f" (at {epoch}, which these images picked, so it may flatter)"
        lines.append(line)
        absent = [name for name, own in entry.get("per_class", {}).items() if not own["count"]]
        if absent and not split.endswith("last_epoch"):
            remarks.append(f"{split}: these classes have no image, and count in no average: {some(absent)}.")
    return lines + remarks


def _figure(value: float) -> str:
    """An error in the user's units may be tiny."""
    return f"{value:.3g}" if 0 < abs(value) < 0.001 else f"{value:.4f}"
