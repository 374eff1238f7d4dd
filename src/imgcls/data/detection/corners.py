"""Recognises a table of boxes by the titles of its columns."""

import re
import shlex
from collections.abc import Sequence

_CORNERS = ("xmin ymin xmax ymax", "minx miny maxx maxy", "x1 y1 x2 y2", "x0 y0 x1 y1", "left top right bottom")


def corner_titles(header: Sequence[str]) -> list[str]:
    """Those of the left, top, right and bottom, if the header has a usual set of them."""
    titles = {re.sub(r"[\W_]|^b?box", "", title.lower()): title for title in header}
    found = [names.split() for names in _CORNERS if titles.keys() >= set(names.split())]
    return [titles[name] for name in found[0]] if found else []


def advice_on_boxes(header: Sequence[str]) -> str:
    """A sentence, or nothing for any other table."""
    if not (titles := corner_titles(header)):
        return ""
    key = shlex.quote(f"data.box_columns=[{','.join(titles)}]")
    return f"Each row seems to be a box. To classify what is in the boxes, set {key}."
