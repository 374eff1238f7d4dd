"""In a report, a subject's card shows its photos together, and marks the one that decided."""

import math
from collections import defaultdict
from contextlib import suppress
from typing import Any

import numpy as np

from ..evaluation.scored import Scored, read_predictions
from ..evaluation.top_classes import as_dense
from ..images.picture import BadImageError
from ..images.reader import read_for
from ..images.resizing import in_three_bands, stretch
from ..runs.folder import RunFolder
from ..runs.groups import read_subjects
from .gallery import Gallery
from .pictures import PICTURE_BYTES, Images, pixels_for, thumbnail_within

_MOST_PHOTOS = 9
_FRAME = (255, 196, 0)


class SubjectGallery(Gallery):
    """A card has the id of the photo that decided, so its heat map and its link are that photo's."""

    def __init__(self, scored: Scored, inventory: Images | None, run: RunFolder, split: str, target: str) -> None:
        images = read_predictions(RunFolder(run.path), split, of_images=True).by_target()[target]
        self.subjects, rows_of = read_subjects(run), defaultdict(list)
        for row, image_id in enumerate(images.ids):
            rows_of[self.subjects[image_id]].append(row)
        self.photos = [
            _most_telling_first(images.select(rows_of[self.subjects[first]]), scored.select([row]))
            for row, first in enumerate(scored.ids)
        ]
        self.place_of = {sample.id: at for at, sample in enumerate(inventory.samples)} if inventory else {}
        super().__init__(scored._replace(ids=[photos[0] for photos in self.photos]), inventory)

    def card(self, row: int, side: int = 256, most_bytes: int = PICTURE_BYTES) -> dict[str, Any]:
        card, photos = super().card(row, side, 0), self.photos[row]
        shown = f", of which {_MOST_PHOTOS} are shown" * (len(photos) > _MOST_PHOTOS)
        card["facts"] = (
            f"Subject {self.subjects[photos[0]]}, with {len(photos):,} photo{'s' * (len(photos) > 1)}{shown}."
        )
        card["facts"] += " The framed one decided:" * (len(photos) > 1)
        if most_bytes and (pictures := [self._picture(image_id, side) for image_id in photos[:_MOST_PHOTOS]]):
            card["image"] = thumbnail_within(_side_by_side(pictures, side), side, most_bytes)
        return card

    def _picture(self, image_id: str, side: int) -> np.ndarray:
        """Grey where the file is gone."""
        if self.inventory and (position := self.place_of.get(image_id)) is not None:
            store = self.inventory.store
            if not store.sources:
                return in_three_bands(pixels_for(store.preprocess, self.inventory, position))
            with suppress(BadImageError):
                source = store.sources[self.inventory.rows[position]]
                return in_three_bands(read_for(source, store.preprocess, (side // 2, side // 2)).pixels)
        return np.full((8, 8, 3), 128, np.uint8)


def _most_telling_first(photos: Scored, subject: Scored) -> list[str]:
    """By how well each supports the subject's answer."""
    task, own = subject.task, as_dense(photos.predictions)
    answer = task.decide(subject.predictions)[0]
    if not task.classes:
        support = -(own[:, 0] - answer).abs()
    elif task.several_labels:
        support = (own * answer).amax(dim=1) if answer.any() else -own.amax(dim=1)
    else:
        support = own[:, answer]
    return [photos.ids[at] for at in support.argsort(descending=True, stable=True).tolist()]


def _side_by_side(pictures: list[np.ndarray], side: int) -> np.ndarray:
    """In a grid, with a frame around the first."""
    columns = math.ceil(math.sqrt(len(pictures)))
    cell, border = side // columns, max(2, side // 64)
    sheet = np.full((math.ceil(len(pictures) / columns) * cell, columns * cell, 3), 255, np.uint8)
    for at, pixels in enumerate(pictures):
        scale = (cell - 2 * border) / max(pixels.shape[:2])
        height, width = (max(1, round(length * scale)) for length in pixels.shape[:2])
        top, left = at // columns * cell + (cell - height) // 2, at % columns * cell + (cell - width) // 2
        if at == 0 and len(pictures) > 1:
            sheet[top - border : top + height + border, left - border : left + width + border] = _FRAME
        sheet[top : top + height, left : left + width] = stretch(pixels, (height, width))
    return sheet
