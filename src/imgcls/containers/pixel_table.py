"""Tables of pixels, as Kaggle ships them: a column for each pixel, or all of an image's pixels in one cell."""

import itertools
import re
from pathlib import Path

import numpy as np

from ..errors import UserError
from ..spec import check_table_size
from ..system.file_names import is_image_name
from .container import Listed, own_ids
from .stack import Stack, StackedPictures, side_of

_PIXEL_TITLE = re.compile(r"(pixel|pix|px)[ _]?\d+|\d+x\d+", re.IGNORECASE)
_FEWEST_PIXELS = 64
_PIXELS_IN_A_CELL = re.compile(rf"(\d{{1,3}} +){{{_FEWEST_PIXELS - 1},}}\d{{1,3}}")


class PixelTable(StackedPictures):
    """Each row is a square picture, grey or RGB. It is named by its id, or else by its row, from 1, as on Kaggle."""

    def __init__(self, path: Path) -> None:
        import pandas

        check_table_size(path, path.stat().st_size)
        separator, header, pixels = _layout(path)
        kinds = {at: np.float32 if at in pixels and len(pixels) > 1 else str for at in range(len(header))}
        try:
            frame = pandas.read_csv(path, sep=separator, header=0, names=list(kinds), dtype=kinds, na_filter=False)
            if len(pixels) > 1:
                values = frame[pixels].to_numpy()
            else:
                values = np.stack([np.array(cell.split(), np.float32) for cell in frame[pixels[0]]])
        except ValueError as error:
            raise UserError(
                f"{path} is a table of pixels, and each row needs the same count of numbers: {error}."
            ) from error
        if not side_of(values.shape[1], channels=1) and not side_of(values.shape[1], channels=3):
            raise UserError(
                f"{path} has {values.shape[1]} pixels in a row, which make no square. Save the images as an .npz, N×H×W."
            )
        self.columns = {header[at]: frame[at].str.strip().tolist() for at in kinds if at not in pixels}
        stack, names = Stack(values), own_ids(self.columns) or [str(row + 1) for row in range(len(values))]
        super().__init__({name: (stack, row) for row, name in enumerate(names)})

    def table(self) -> Listed:
        return self.names, dict(self.columns)


def holds_pixels(path: Path) -> bool:
    return bool(_layout(path)[2])


def _layout(path: Path) -> tuple[str, list[str], list[int]]:
    """The separator, the header, and the positions of the pixels."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = [line.replace("\0", "") for line in itertools.islice(iter(lambda: file.readline(10**7), ""), 2)]
    if len(lines) < 2:
        return ",", [], []
    separator = max(",;\t", key=lines[0].count)
    header, first = ([cell.strip(' "\r\n') for cell in line.split(separator)] for line in lines)
    if len(header) != len(first) or any(map(is_image_name, first)):
        return separator, header, []
    named = [at for at, title in enumerate(header) if _PIXEL_TITLE.fullmatch(title)]
    if len(named) >= _FEWEST_PIXELS:
        # A program that sorts the titles puts pixel10 before pixel2.
        numbers = {at: [int(number) for number in re.findall(r"\d+", header[at])] for at in named}
        return separator, header, sorted(named, key=numbers.__getitem__) if len(numbers[named[0]]) == 1 else named
    # Numbered columns may also be classes, and a long list of numbers in a cell may be a run-length code.
    numbered = [at for at, title in enumerate(header) if title.isdecimal()]
    if len(numbered) >= 4 * _FEWEST_PIXELS and _is_square(len(numbered)) and len(set(header)) == len(header):
        return separator, header, numbered
    cells = [at for at, cell in enumerate(first) if _PIXELS_IN_A_CELL.fullmatch(cell) and _is_square(len(cell.split()))]
    return separator, header, cells[:1]


def _is_square(count: int) -> bool:
    """Fewer numbers, such as 300 or 768, are more often classes or features than a colour picture."""
    return bool(side_of(count, channels=1)) or side_of(count, channels=3) >= 24
