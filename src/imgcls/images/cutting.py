"""Images that are only a part of a picture."""

import math
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

Corners = tuple[float, ...]  # left, top, right and bottom, in pixels of the upright picture


class SharedPicture:
    """What the boxes of one picture have decoded. It is freed with the last of them."""

    def __init__(self) -> None:
        self._lock, self._pictures = threading.Lock(), dict[Hashable, Any]()

    def get(self, reading: Hashable, decode: Callable[[], Any]) -> Any:
        with self._lock:
            if reading not in self._pictures:
                self._pictures[reading] = decode()
            return self._pictures[reading]


@dataclass(frozen=True, slots=True)
class Box:
    """A part of the picture in a file. It can stand wherever an image's path can."""

    path: str
    corners: Corners
    margin: float = 0.0  # of the box's width and height, on each side
    shared: SharedPicture | None = field(default=None, compare=False, repr=False)


def box_slices(corners: Corners, margin: float, height: int, width: int) -> tuple[slice, slice]:
    """The rows and the columns of a box with its margin, as far as the picture goes."""
    left, top, right, bottom = corners
    across, down = margin * (right - left), margin * (bottom - top)
    rows = slice(max(0, math.floor(top - down)), min(height, math.ceil(bottom + down)))
    return rows, slice(max(0, math.floor(left - across)), min(width, math.ceil(right + across)))


def file_of(source: object) -> str | None:
    """None for an image that is in memory."""
    return source.path if isinstance(source, Box) else source if isinstance(source, str) else None


def sharing_pictures(sources: Iterable[Any]) -> Iterable[Any]:
    """The same sources, where boxes of one picture that follow each other decode it only once."""
    if isinstance(sources, list) and not any(isinstance(source, Box) for source in sources):
        return sources  # a list can be shared out among processes
    return _sharing(sources)


def _sharing(sources: Iterable[Any]) -> Iterator[Any]:
    for path, neighbours in groupby(sources, key=lambda source: source.path if isinstance(source, Box) else None):
        shared = SharedPicture()
        yield from (replace(source, shared=shared) if path else source for source in neighbours)
