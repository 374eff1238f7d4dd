"""A table in which each row is a box."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from PIL import Image

from ...errors import UserError
from ...images.cutting import Box
from ...images.picture import EXIF_ORIENTATION, BadImageError
from ...images.reader import READ_ERRORS, open_image, read_image
from ...spec import Size
from ...tables.reader import Table
from ..samples import Listing, Sample
from .corners import box_ids, read_corners, why_no_box, why_outside

STATED_SIZE = "picture size"  # a column that COCO and VOC fill, as in 640×480
_MOST_OUTSIDE = 0.2  # of the boxes. With more, those that happen to lie inside are misplaced too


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
        stated = table.column(table.header.index(STATED_SIZE)) if STATED_SIZE in table.header else [""] * len(rows)
        size_of, outside = cache(_upright_size), []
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


def _why_another_size(stated: str, height: int, width: int) -> str:
    if stated in ("", f"{width}×{height}"):
        return ""
    return f"the box was drawn on a picture of {stated} pixels, and the file has {width}×{height}"
