"""The images that a report shows. Each is embedded once, and there is a limit to how many."""

from collections.abc import Sequence
from itertools import islice, zip_longest
from typing import Any

from ..data.inventory import Inventory
from ..evaluation.scored import Scored
from ..inference.columns import prediction_columns
from .pictures import pixels_of, thumbnail

_MOST_IMAGES = 500  # about 2 MB
_MOST_IN_A_CELL = 24


class Gallery:
    """The cards of one split's images, and which of them lie behind each count on the page."""

    def __init__(self, scored: Scored, inventory: Inventory | None) -> None:
        self.scored, self.inventory = scored, inventory
        position = {sample.id: at for at, sample in enumerate(inventory.samples)} if inventory else {}
        self.positions = [position.get(image_id) for image_id in scored.ids]
        self.cells: list[tuple[str, Sequence[int]]] = []

    def cell(self, title: str, rows: Sequence[int]) -> dict[str, int]:
        """Register the rows behind a count that can be clicked."""
        self.cells.append((title, rows))
        return {"number": len(self.cells) - 1, "count": len(rows)}

    def card(self, row: int) -> dict[str, str]:
        one, position = self.scored.select([row]), self.positions[row]
        answer = prediction_columns(one.task, one.predictions)
        return {
            "id": one.ids[0],
            "truth": _shown(one.task.decode(one.targets)[0]),
            "label": _shown(answer["label"][0]),
            "confidence": f"{answer['confidence'][0]:.0%}" if "confidence" in answer else "",
            "image": thumbnail(pixels_of(self.inventory, [position])[0])
            if self.inventory and position is not None
            else "",
        }

    def for_the_script(self) -> dict[str, Any]:
        # Every cell gets its first image before any gets its second.
        in_turns = zip_longest(*(rows[:_MOST_IN_A_CELL] for _, rows in self.cells))
        chosen = set(islice(dict.fromkeys(row for turn in in_turns for row in turn if row is not None), _MOST_IMAGES))
        return {
            "cards": {row: self.card(row) for row in sorted(chosen)},
            "cells": [
                {"title": title, "count": len(rows), "rows": [row for row in rows[:_MOST_IN_A_CELL] if row in chosen]}
                for title, rows in self.cells
            ],
        }


def _shown(label: str | float) -> str:
    return f"{label:.4g}" if isinstance(label, float) else label or "none"
