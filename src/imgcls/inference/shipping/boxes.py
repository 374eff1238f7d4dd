"""How a table of boxes is found and given back. `predict` and the exported script both run this code."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ...data.boxes.corners import box_ids, read_corners, titles_for_model, why_no_box, why_outside
from ...errors import UserError, some
from ...images.cutting import box_slices

FOR_THE_SCRIPT = ("boxes_in",)
WHOLE_IMAGES = "The model learned from boxes, so each image is taken for one box. For boxes in pictures, give a table."


def box_titles(header: Sequence[str], trained_with: Sequence[str], how_to_name: str) -> list[str]:
    if titles := titles_for_model(header, trained_with):
        return titles
    raise UserError(f"The model learned from boxes. Which of {some(header, 30)} are their corners? {how_to_name}")


def titles_given_back(header: Sequence[str], ours: Sequence[str]) -> list[str]:
    """A detector's table may have a `label` or a `confidence` of its own."""
    titles = []
    for title in header:
        while title in ours or title in titles:
            title = f"given_{title}"
        titles.append(title)
    return titles


def boxes_in(
    table: Mapping[str, list[str]], ids: list[str], about: dict[str, Any], typed: list[str] | None, answers: list[str]
) -> tuple[dict[str, list[str]], Callable[[np.ndarray, int], np.ndarray] | None]:
    """For the script: the columns that stand before the `answers`, and a function that cuts out a row's box."""
    if not table:
        print(WHOLE_IMAGES, file=sys.stderr)
        return {"image_id": ids}, None
    how_to_name = "Give --box-columns LEFT TOP RIGHT BOTTOM, or --each-image if the images are cut out already."
    titles = typed or box_titles(list(table), about["boxes"]["columns"], how_to_name)
    if missing := [title for title in titles if title not in table]:
        raise UserError(f"The table has no column {some(missing)}. It has {some(table, 30)}.")
    rows = read_corners({title: table[title] for title in titles})

    def cut(pixels: np.ndarray, row: int) -> np.ndarray:
        _, height, width = pixels.shape
        if problem := why_no_box(rows[row]) or why_outside(rows[row], height, width):
            raise ValueError(problem)
        down, across = box_slices(rows[row], about["boxes"]["margin"], height, width)
        return np.ascontiguousarray(pixels[:, down, across])

    given = zip(titles_given_back(list(table), ["image_id", *answers]), table.values(), strict=True)
    return {"image_id": box_ids(ids), **dict(given)}, cut
