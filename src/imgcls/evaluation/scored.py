"""Predictions beside their truth, and the table of them in a run's predictions/."""

import array
import csv
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..runs.folder import RunFolder
from ..runs.groups import first_images, read_boxes, read_subjects
from ..spec import LONE, DataSpec
from ..tables.writer import unescape, write_table
from ..tasks.kinds import Ordinal, Task
from ..tasks.targets import Tasks
from .columns import as_rows, prediction_columns, title_of
from .top_classes import TopClasses, explain, has_too_many_probabilities

_ROWS_AT_ONCE = 1000
_DESCRIBED = ("class_order", "subjects", "good_only")  # the decisions that scoring needs


class Scored(NamedTuple):
    """The predictions for the images of one split, and their true targets."""

    tasks: Tasks
    ids: list[str]
    predictions: Any  # a tensor; TopClasses where there are too many probabilities
    targets: Tensor

    @property
    def task(self) -> Task:
        """Of the lone target. `by_target` makes each target of several a lone one."""
        return self.tasks[LONE]

    def select(self, rows: Sequence[int]) -> "Scored":
        at = list(rows)
        return Scored(self.tasks, [self.ids[row] for row in at], self.predictions[at], self.targets[at])

    def of_images(self, ids: Sequence[str]) -> "Scored":
        rows = {image_id: row for row, image_id in enumerate(self.ids)}
        return self.select([rows[image_id] for image_id in ids])

    def blocks(self) -> Iterator["Scored"]:
        """A few rows at a time, for work that would take too much memory on all of them."""
        for start in range(0, len(self.ids), _ROWS_AT_ONCE):
            yield self.select(range(start, min(start + _ROWS_AT_ONCE, len(self.ids))))

    def by_target(self) -> dict[str, "Scored"]:
        """Each target alone, with the images that have its label."""
        predictions, found = self.tasks.split_predictions(self.predictions), {}
        for name, (truth, has_label) in self.tasks.split_targets(self.targets).items():
            own = Scored(Tasks(self.tasks[name].spec), self.ids, predictions[name], truth)
            found[name] = own if has_label.all() else own.select(has_label.nonzero()[:, 0].tolist())
        return found

    def mistakes(self) -> list[int]:
        """The rows that are wrong, the most surprising first."""
        wrong = self.task.is_wrong(self.predictions, self.targets)
        order = self.task.surprise(self.predictions, self.targets).argsort(descending=True, stable=True)
        return order[wrong[order]].tolist()


def write_predictions(run: RunFolder, split: str, scored: Scored, subjects: Mapping[str, str]) -> None:
    """With `subjects`, the rows are those. A box's row has its corners too."""
    tasks, boxes = scored.tasks, {} if subjects else read_boxes(run)
    if has_too_many_probabilities(tasks.spec, len(scored.ids)):
        explain(f"{split}.csv", tasks.spec, len(scored.ids))
        scored = scored._replace(predictions=TopClasses.of(scored.predictions))
    has_uncertain = tasks.spec.task == "multilabel" and bool((scored.targets < 0).any())

    def columns_of(part: Scored) -> dict[str, Sequence[Any]]:
        truths = {title_of(name, "truth"): cells for name, cells in tasks.decode(part.targets).items()}
        uncertain = {"uncertain": part.task.decode(part.targets < 0)} if has_uncertain else {}
        ids = {"subject": [subjects[each] for each in part.ids]} if subjects else {"image_id": part.ids}
        titles = next(iter(boxes.values()), ())
        corners = {title: [boxes[each][title] for each in part.ids] for title in titles}
        return {**ids, **truths, **prediction_columns(tasks, part.predictions), **uncertain, **corners}

    header, tables = list(columns_of(scored.select([0]))), map(columns_of, scored.blocks())
    write_table(run.predictions(split), header, (row for table in tables for row in as_rows(tasks.spec, table)))


def read_predictions(run: RunFolder, split: str, of_images: bool = False, tasks: Tasks | None = None) -> Scored:
    """Those that were scored, which may be of subjects. `of_images` gives those from before they were joined.

    `tasks` is for a run that has yet to write its metrics.json.
    """
    tasks = tasks or tasks_of(run.read_metrics())
    path = run.image_predictions(split) if of_images else run.predictions(split)
    numbered = [
        title_of(name, column)
        for name, task in tasks.items()
        for column in [f"p_{own}" for own in task.classes] or ["label"]
    ]
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        rows = filter(None, csv.reader(file))
        places = {unescape(title): place for place, title in enumerate(next(rows))}
        is_top = "confidence_2" in places
        number_places = [] if is_top else [places.pop(title) for title in numbered]
        texts: dict[str, list[str]] = {title: [] for title in places}
        numbers = array.array("d")  # a row at a time: as Python's objects they would take many times the memory
        for row in rows:
            numbers.extend(float(row[place]) for place in number_places)
            for title, cells in texts.items():
                cells.append(unescape(row[places[title]]))

    def encoded(column: str) -> Tensor:
        cells = {name: texts[title_of(name, column)] for name in tasks}
        return tasks.encode({name: [tasks[name].parse(cell) if cell else () for cell in cells[name]] for name in tasks})

    first = {} if "image_id" in texts else first_images(read_subjects(run))
    ids, targets = [first[name] for name in texts["subject"]] if first else texts["image_id"], encoded("truth")
    if "uncertain" in texts:
        targets = targets.to(torch.int8) - encoded("uncertain").to(torch.int8)
    if is_top:
        return Scored(tasks, ids, TopClasses.from_columns(tasks[LONE], texts), targets)
    return Scored(tasks, ids, tasks.rounded(torch.frombuffer(numbers, dtype=torch.float64).view(len(ids), -1)), targets)


def describe_tasks(spec: DataSpec) -> dict[str, Any]:
    """What metrics.json says of them, which is all that `tasks_of` needs."""
    facts: dict[str, Any] = {"task": spec.task, "classes": spec.classes}
    facts |= {key: spec.decisions[key] for key in _DESCRIBED if key in spec.decisions}
    if spec.targets:
        return facts | {"targets": {name: describe_tasks(own) for name, own in spec.targets.items()}}
    if spec.task == "ordinal":
        return facts | {"target_mean": spec.target_mean, "cut_points": Ordinal(spec).cut_points}
    return facts if spec.classes else facts | {"target_mean": spec.target_mean, "target_std": spec.target_std}


def tasks_of(metrics: dict[str, Any]) -> Tasks:
    scale = metrics.get("target_mean", 0.0), metrics.get("target_std", 1.0)
    decisions = {key: metrics[key] for key in _DESCRIBED if key in metrics}
    targets = {name: tasks_of(own).spec for name, own in metrics.get("targets", {}).items()}
    return Tasks(DataSpec(metrics["task"], () if targets else tuple(metrics["classes"]), *scale, decisions, targets))
