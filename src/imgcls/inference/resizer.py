"""`images/resizing.py` in tensor operations, which an exported file can hold, for pictures of any size.

A picture's height and width are tensors here, so that no size is fixed when the model is traced. The sums are of
whole numbers, so every runtime gives the same pixels, and these are rounded as OpenCV rounds its own.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ..spec import Size

_GREY = (9798, 19235, 3735)  # OpenCV's shares of red, green and blue, in parts of 2**15
_WHOLE = 2048  # its bilinear weights are parts of this


class _Side(NamedTuple):
    """What happens to the height or the width: `kept` pixels from `start` become `inner` of the `length` new ones."""

    start: Tensor
    kept: Tensor
    inner: Tensor
    length: int

    @property
    def shrunk(self) -> Tensor:
        return torch.minimum(self.kept, self.inner)


@dataclass(frozen=True)
class Resizer:
    """From N×C×H×W uint8 to a network's size and channels, by stretching, padding or a centre crop."""

    size: Size
    resize: str
    channels: int

    def __call__(self, images: Tensor) -> Tensor:
        if self.channels == 2:  # points
            return images
        rows, columns = self._sides(images)
        pixels = _enlarge(_shrink(images, rows, columns), rows, columns)
        return (_as_grey(pixels) if self.channels == 1 else pixels).to(torch.uint8)

    def _sides(self, images: Tensor) -> tuple[_Side, _Side]:
        lines = images[0, 0, :, 0], images[0, 0, 0]
        old = torch.stack([torch.ones_like(line, dtype=torch.float64).sum() for line in lines])
        new = torch.tensor(self.size, dtype=torch.float64)
        kept = (new * (old / new).min()).round().clamp(min=1) if self.resize == "crop" else old
        inner = (old * (new / old).min()).round().clamp(min=1) if self.resize == "pad" else new
        start = ((old - kept) / 2).floor()
        rows, columns = (_Side(start[at], kept[at], inner[at], self.size[at]) for at in (0, 1))
        return rows, columns


def _shrink(images: Tensor, rows: _Side, columns: _Side) -> Tensor:
    """Each new pixel is the mean of the area that it covers. The result lies on its side, N×C×W×H."""
    sums = _sums_over_areas(images, rows, torch.float32)  # which is exact up to 65,000 rows, and faster
    means = _sums_over_areas(sums.transpose(2, 3), columns, torch.float64) / (rows.kept * columns.kept)
    is_halved = (rows.kept == 2 * rows.shrunk) & (columns.kept == 2 * columns.shrunk)  # only then is .5 rounded up
    return (means + is_halved / 8).round()


def _sums_over_areas(values: Tensor, side: _Side, dtype: torch.dtype) -> Tensor:
    """Down the rows. An old row counts as `side.shrunk` parts, so that a new one covers `side.kept` whole parts."""
    starts = torch.arange(side.length).double()[:, None] * side.kept
    most = (side.kept / side.shrunk).ceil().long() + 1  # old rows that a new one touches
    old = (starts / side.shrunk).floor() + torch.arange(most)  # type: ignore[call-overload]
    overlaps = torch.minimum((old + 1) * side.shrunk, starts + side.kept) - torch.maximum(old * side.shrunk, starts)
    places = (side.start + torch.minimum(old, side.kept - 1)).long()
    touched = values.index_select(2, places.flatten()).unflatten(2, places.shape).to(dtype)
    return (overlaps.clamp(min=0).to(dtype)[:, None] @ touched).squeeze(3)


def _enlarge(pixels: Tensor, rows: _Side, columns: _Side) -> Tensor:
    """Bilinearly, on a side that was too short, and upright again. The padding has weights of 0."""
    left, right = (pixels.index_select(2, places) * weights for places, weights in _neighbours(columns))
    pixels = _divide(left + right, 16).transpose(2, 3)
    upper, lower = (_divide(pixels.index_select(2, places) * weights, 2**16) for places, weights in _neighbours(rows))
    return _divide(upper + lower + 2, 4)


def _neighbours(side: _Side) -> list[tuple[Tensor, Tensor]]:
    """The two old pixels between which each new one lies, and their weights."""
    new = torch.arange(side.length).double() - ((side.length - side.inner) / 2).floor()
    old = (new + 0.5) * side.shrunk / side.inner - 0.5
    before, is_inside = old.floor(), ((new >= 0) & (new < side.inner)).double()
    share = ((old - before) * _WHOLE).round()
    return [
        (torch.minimum(place.clamp(min=0), side.shrunk - 1).long(), (weight * is_inside)[:, None])
        for place, weight in ((before, _WHOLE - share), (before + 1, share))
    ]


def _as_grey(pixels: Tensor) -> Tensor:
    """A picture that has one channel stays as it is."""
    red, green, blue = (pixels[:, :count][:, -1:] for count in (1, 2, 3))
    return _divide(red * _GREY[0] + green * _GREY[1] + blue * _GREY[2] + 2**14, 2**15)


def _divide(numbers: Tensor, divisor: int) -> Tensor:
    return (numbers * (1 / divisor)).floor()
