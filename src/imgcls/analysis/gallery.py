"""The images that a report shows. Each is embedded once, and there is a limit to how many."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..evaluation.columns import prediction_columns
from ..evaluation.scored import Scored
from ..system.cores import in_threads
from ..tasks.kinds import Task
from .pictures import PICTURE_BYTES, Images, original_file, original_picture

MOST_SUSPECTS = 500
_MOST_OTHER_IMAGES = 800
_MOST_LINKED_IMAGES = 4000  # beyond those, mistakes first. The page shows them from their own files
_CARD_BYTES = 250


class Gallery:
    """The cards of one split's images, and which of them lie behind each count on the page."""

    def __init__(self, scored: Scored, inventory: Images | None) -> None:
        self.scored, self.inventory = scored, inventory
        position = {sample.id: at for at, sample in enumerate(inventory.samples)} if inventory else {}
        self.positions = [position.get(image_id) for image_id in scored.ids]
        self.cells: list[tuple[str, Sequence[int]]] = []
        self._numbers: dict[str, int] = {}

    def cell(self, title: str, rows: Sequence[int]) -> dict[str, int]:
        """Register the rows behind a count that can be clicked. Counts with the same title share a cell."""
        if title not in self._numbers:
            self._numbers[title] = len(self.cells)
            self.cells.append((title, rows))
        return {"number": self._numbers[title], "count": len(rows)}

    def card(self, row: int, side: int = 256, most_bytes: int = PICTURE_BYTES) -> dict[str, Any]:
        """One image with its label and the model's answer. `given` and `answer` are spelt as in a table.

        With no bytes for a picture, it only links to the file.
        """
        one, position = self.scored.select([row]), self.positions[row]
        task = one.task
        given, answer = task.decode(one.targets)[0], task.decode(task.decide(one.predictions))[0]
        has_one_class = task.classes and not task.several_labels
        card: dict[str, Any] = {
            "id": one.ids[0],
            "given": given,
            "answer": answer,
            "truth": _shown(task, given),
            "label": _shown(task, answer),
            "confidence": f"{task.confidence(one.predictions)[0]:.0%}" if has_one_class else "",
            "errors": _errors(one),
            "image": "",
        }
        if "good_only" in task.spec.decisions:
            card["confidence"] = f"(score {prediction_columns(one.tasks, one.predictions)['score'][0]:.2f})"
        if self.inventory and position is not None and most_bytes:
            card |= original_picture(self.inventory, position, side, most_bytes)
        elif self.inventory and position is not None:
            card["file"] = original_file(self.inventory, position)
        return card

    def for_the_script(self, studied: Sequence[int] = (), room: int = PICTURE_BYTES) -> dict[str, Any]:
        """The cards and the cells. Their pictures fill at most `room` bytes, and the `studied` rows get larger ones."""
        large = set(studied)
        # Every cell gets its first image before any gets its second.
        turns = _in_turns([rows for _, rows in self.cells])
        wanted = [row for row in dict.fromkeys(turns) if row not in large]
        chosen, wrong = sorted([*large, *wanted[:_MOST_OTHER_IMAGES]]), set(self.scored.mistakes())
        linked = sorted(wanted[_MOST_OTHER_IMAGES:], key=lambda row: row not in wrong)[:_MOST_LINKED_IMAGES]
        share = max(room // 2, room - _CARD_BYTES * len(linked)) // max(1, len(chosen) + len(large))

        def card(row: int) -> dict[str, Any]:
            return self.card(row, 512, 2 * share) if row in large else self.card(row, 256, share)

        cards = dict(zip(chosen, in_threads(card, chosen), strict=True))
        cards |= {row: self.card(row, most_bytes=0) for row in linked}
        cells = [
            {"title": title, "count": len(rows), "rows": [row for row in rows if row in cards]}
            for title, rows in self.cells
        ]
        return {"cards": cards, "cells": cells}


def _in_turns(lists: list[Sequence[int]]) -> Iterator[int]:
    """The first row of each list, then the second of each, and so on, as far as a page could show."""
    for turn in range(_MOST_OTHER_IMAGES + _MOST_LINKED_IMAGES):
        lists = [rows for rows in lists if len(rows) > turn]
        yield from (rows[turn] for rows in lists)


def _shown(task: Task, cell: str | float) -> str:
    return f"{cell:.6g}" if isinstance(cell, float) else ", ".join(task.parse(cell)) or "none"


def _errors(one: Scored) -> list[str]:
    """For a number or a grade the error, and in multi-label each wrong label with its probability."""
    task, predictions, targets = one.task, one.predictions[0], one.targets[0]
    if not task.classes:
        return [f"error {predictions[0] - targets:+.4g}"]
    if task.spec.task == "ordinal" and (off := int(task.decide(one.predictions)[0] - targets)):
        return [f"{abs(off)} grade{'s' * (abs(off) > 1)} too {'high' if off > 0 else 'low'}"]
    if not task.several_labels:
        return []
    wrong = ((task.decide(predictions) != targets) & (targets >= 0)).nonzero()[:, 0].tolist()  # -1 is uncertain
    return [f"{'missed' if targets[at] else 'wrongly given'}: {task.classes[at]} {predictions[at]:.0%}" for at in wrong]
