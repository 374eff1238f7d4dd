"""A table in which each row is a box."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache

from PIL import Image

from ...errors import UserError
from ...images.cutting import Box, Corners
from ...images.picture import EXIF_ORIENTATION, BadImageError
from ...images.reader import READ_ERRORS, open_image, read_image
from ...spec import Size
from ...tables.cells import as_numbers
from ...tables.reader import Table
from ..samples import Listing, Sample
from .corners import box_ids, read_corners, why_no_box, why_outside

STATED_SIZE = "picture size"  # a column that COCO and VOC fill, as in 640×480
_MOST_OUTSIDE = 0.2  # of the boxes. With more, those that happen to lie inside are misplaced too
_ENOUGH_TO_TELL = 10  # boxes. Fewer may all lie in one corner by chance


class BoxRows:
    """A `RowReader`. `titles` are the columns of the left, top, right and bottom, and `key` is what named them."""

    def __init__(self, titles: Sequence[str], margin: float, key: str = "data.box_columns") -> None:
        self.titles, self.margin, self.key = list(titles), margin, key

    def reshape(self, table: Table) -> Table:
        return table

    def columns(self, table: Table) -> list[int]:
        stated = [table.header.index(STATED_SIZE)] if STATED_SIZE in table.header else []
        return [*(table.position(title, self.key) for title in self.titles), *stated]

    def read(self, table: Table, samples: list[Sample]) -> None:
        places = self.columns(table)[: len(self.titles)]
        try:
            rows = read_corners({table.header[at]: table.column(at) for at in places})
        except UserError as error:
            raise UserError(f"{table.path}: {error}") from error
        stated, size_of, outside = _stated_sizes(table, rows), cache(_upright_size), []
        if _are_percents(rows, (size_of(sample.path) for sample in samples if not sample.fault)):
            raise UserError(
                f"The corners in {table.path} seem to be percents, as none is above 100 though the pictures are "
                "larger. Multiply them by each picture's width and height, and divide by 100."
            )
        for sample, box_id, corners, said in zip(samples, box_ids(s.id for s in samples), rows, stated, strict=True):
            sample.id = box_id
            if sample.fault:
                continue
            size = size_of(sample.path)
            if problem := why_no_box(corners):
                sample.mark("bad_box", f"{box_id!r}: {problem}")
            elif size and (problem := _why_another_size(said, *size) or why_outside(corners, *size)):
                sample.mark("bad_box", f"{box_id!r}: {problem}")
                outside.append(f"{sample.row}: {problem}")
            else:
                sample.box = Box(sample.path, corners, self.margin)
        if len(outside) > max(2, _MOST_OUTSIDE * len(rows)):
            raise UserError(
                f"{len(outside):,} of the {len(rows):,} boxes of {table.path} do not fit their pictures. {outside[0]}. "
                "If the pictures were resized or turned after the boxes were drawn, use the original ones."
            )

    def finish(self, listing: Listing) -> None:
        """The boxes of a picture come to follow each other, so that it is decoded once."""
        listing.samples.sort(key=lambda sample: sample.path)
        listing.decisions["boxes"] = {"columns": self.titles, "margin": self.margin}
        listing.extra_readers = [self]


def _upright_size(path: str) -> Size | None:
    """From the file's header, where Pillow knows the format."""
    with suppress(BadImageError, *READ_ERRORS), open_image(path) as image:  # the full reading reports these
        if image is None or image.format == "TIFF":
            return read_image(path).pixels.shape[:2]
        is_turned = Image.Image.getexif(image).get(EXIF_ORIENTATION) in (5, 6, 7, 8)  # PNG's own would decode it all
        return image.size if is_turned else image.size[::-1]
    return None


def _stated_sizes(table: Table, rows: list[Corners]) -> list[str]:
    """Of each row's picture, where the table has it. A `width` and a `height` may also be those of the box."""
    titles = [title.lower() for title in table.header]
    if STATED_SIZE in titles:
        return table.column(titles.index(STATED_SIZE))
    if not {"width", "height"} <= set(titles):
        return [""] * len(rows)
    widths, heights = (as_numbers(table.column(titles.index(title))) for title in ("width", "height"))
    sizes = []
    for corners, cells in zip(rows, zip(widths, heights, strict=True), strict=True):
        width, height = (float(cell or 0) for cell in cells)
        left, top, right, bottom = corners or (0, 0, 0, 0)
        is_the_box = max(abs(right - left - width), abs(bottom - top - height)) <= 1
        holds_the_box = not why_outside((left, top, right, bottom), round(height), round(width))
        sizes.append(f"{width:g}×{height:g}" if holds_the_box and not is_the_box else "")
    return sizes


def _are_percents(rows: list[Corners], sizes: Iterable[Size | None]) -> bool:
    """As Label Studio writes them. Pixels that all lie in one corner of large pictures would be whole numbers."""
    values = [value for corners in rows for value in corners]
    if len(rows) < _ENOUGH_TO_TELL or max(values, default=0) > 100.5 or all(value % 1 == 0 for value in values):
        return False
    return sum(max(size) > 125 for size in sizes if size) > len(rows) / 2


def _why_another_size(stated: str, height: int, width: int) -> str:
    if stated in ("", f"{width}×{height}"):
        return ""
    return f"the box was drawn on a picture of {stated} pixels, and the file has {width}×{height}"
