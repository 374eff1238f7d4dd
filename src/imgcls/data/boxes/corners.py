"""From four columns to the corners of boxes. The exported script gets a copy of this code."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from ...errors import UserError, some
from ...images.cutting import Corners
from ...tables.cells import as_numbers
from ..detection.corners import corner_titles

_SIZE_TITLE = re.compile(r"(.*[\W_])?[wh]|.*(width|height).*", re.IGNORECASE)
_LARGEST_FRACTION = 1.5  # a box may reach a little past the edge
_MOST_INVERTED = 0.1  # of the rows. More are no slips of the hand
_SLACK = 0.02  # of a picture's side, by which a box may reach past it
_EXPECTED = "A box is given in pixels, by its left, top, right and bottom, in this order."


def titles_for_model(header: Sequence[str], trained_with: Sequence[str]) -> list[str]:
    """The model's own columns, or else a usual set. Empty if the header has neither."""
    return list(trained_with) if set(trained_with) <= set(header) else corner_titles(header)


def read_corners(columns: Mapping[str, Sequence[str]]) -> list[Corners]:
    """Each row's, which are empty where a cell is no number. Columns that mean something else are refused."""
    titles = list(columns)
    if len(titles) != 4:
        raise UserError(f"A box has four columns, and not {some(titles)}. {_EXPECTED}")
    if (usual := corner_titles(titles)) and usual != titles:
        raise UserError(f"{_EXPECTED} Name the columns as {', '.join(usual)}.")
    numbers = zip(*(as_numbers(list(cells)) for cells in columns.values()), strict=True)
    rows = [tuple(float(number or 0) for number in row) if all(row) else () for row in numbers]
    boxes = [corners for corners in rows if corners]
    inverted = sum(right < left or bottom < top for left, top, right, bottom in boxes)
    if boxes and max(map(max, boxes)) <= _LARGEST_FRACTION:
        raise UserError(
            f"The values in {some(titles)} seem to be fractions of the picture. {_EXPECTED} Multiply them by each "
            "picture's width and height."
        )
    if any(map(_SIZE_TITLE.fullmatch, titles)) or inverted > max(1, _MOST_INVERTED * len(boxes)):
        raise UserError(
            f"The columns {some(titles)} seem to be x, y, width and height, or are in another order. {_EXPECTED} "
            "Add columns for the right, which is left + width, and for the bottom, which is top + height."
        )
    return rows


def why_no_box(corners: Corners) -> str:
    if not corners:
        return "a corner of the box is empty, or is no number"
    left, top, right, bottom = corners
    return f"the box {_shown(corners)} is empty" if right <= left or bottom <= top else ""


def why_outside(corners: Corners, height: int, width: int) -> str:
    for start, end, side in ((corners[0], corners[2], width), (corners[1], corners[3], height)):
        slack = max(2, _SLACK * side)
        if not (-slack <= start < side and 0 < end <= side + slack):
            return f"the box {_shown(corners)} reaches outside its picture, which is {width}×{height} pixels"
    return ""


def box_ids(image_ids: Iterable[str]) -> list[str]:
    """`a.jpg#2` is the second box of a.jpg."""
    counts, ids = Counter[str](), []
    for image_id in image_ids:
        counts[image_id] += 1
        ids.append(f"{image_id}#{counts[image_id]}")
    return ids


def _shown(corners: Corners) -> str:
    return ",".join(f"{value:g}" for value in corners)
