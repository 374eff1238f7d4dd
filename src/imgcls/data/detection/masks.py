"""Masks that lie among the photos. They are images too, and must not be trained on."""

import os
import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from ...errors import some
from ...images.picture import BadImageError
from ...images.reader import read_image
from ...spec import Size
from ...system.file_names import without_suffix
from ..samples import Finding

PICTURE_FOLDERS = {"images", "imgs", "jpegimages"}
MASK_FOLDERS = {"annotations", "labels", "masks", "segmentations", "segmentationclass", "segmentationobject"}
_WORD = r"(masks?|seg|segmentations?|gt|ground[ _-]?truth|anno|labels?)"
_MASK_MARK = re.compile(rf"[ _.-]{_WORD}([ _-]?\d+)?$|^{_WORD}[ _.-]")
_MASK_FOLDER = re.compile(rf"(.*[ _-])?{_WORD}")
_MAY_HOLD_MASKS = re.compile(rf"(?<![a-z])({_WORD}|anns?|annotations?|trimaps?|segmentation\w+)(?![a-z])")
_LAST_WORD = re.compile(r"[ _.-]\d*[a-z][a-z\d]*$")
_FEW_VALUES, _NEARLY_ALL = 8, 0.85
_LOOKED_AT = 5  # files of each kind in a folder. Only if they disagree are all the others read


def without_masks(root: Path, names: list[str]) -> tuple[list[str], list[Finding]]:
    """The other images among those below the root, and a warning about the masks. A mask is known only by its photo."""
    masks = _named_as_masks(names)
    masks |= _drawn_as_masks(root, [name for name in names if name not in masks])
    note = Finding("masks", f"{len(masks):,} masks are left out, such as {some(sorted(masks), 2)}.")
    return [name for name in names if name not in masks], [note] if masks else []


def _drawn_as_masks(root: Path, names: list[str]) -> set[str]:
    masks: set[str] = set()
    for pairs in _namesakes(names):
        looked_at = pairs[:: max(1, len(pairs) // _LOOKED_AT)]
        verdicts = {_is_mask_of(root / name, root / photo) for name, photo in looked_at}
        if verdicts == {True}:
            masks.update(name for name, _ in pairs)
        elif True in verdicts:
            masks.update(name for name, photo in pairs if _is_mask_of(root / name, root / photo))
    return masks


def _named_as_masks(names: list[str]) -> set[str]:
    """Such as a_mask.png beside a.png, or masks/a.png beside images/a.jpg."""
    stems = {without_suffix(name).lower() for name in names}

    def is_mask(stem: str) -> bool:
        folder, _, file = stem.rpartition("/")
        above, slash, own = folder.rpartition("/")
        photo = _MASK_MARK.sub("", file)
        if photo != file and stem.removesuffix(file) + photo in stems:
            return True
        if not (own in MASK_FOLDERS or _MASK_FOLDER.fullmatch(own)):
            return False
        # "Trout/Trout GT" goes with "Trout/Trout". Anywhere else, "face_mask" beside "face" is a class.
        same_as_above = {above.rpartition("/")[2]} & {_MASK_MARK.sub("", own)} - {own}
        return any(f"{above}{slash}{other}/{photo}" in stems for other in PICTURE_FOLDERS | same_as_above)

    return {name for name in names if is_mask(without_suffix(name).lower())}


def _namesakes(names: list[str]) -> list[list[tuple[str, str]]]:
    """Files that only their pixels can show to be masks, each with its photo, by folder and kind of name.

    They are a.png or a_m.png beside a.jpg, and an a.png anywhere below a folder such as ground_truth.
    """
    by_stem: dict[str, list[str]] = defaultdict(list)
    for name in names:
        by_stem[without_suffix(name).lower()].append(name)
    apart = {stem for stem in by_stem if _MAY_HOLD_MASKS.search(stem.rpartition("/")[0])}
    elsewhere = {stem.rpartition("/")[2]: own for stem, own in by_stem.items() if stem not in apart}

    kinds: dict[tuple[str, ...], list[tuple[str, str]]] = defaultdict(list)
    for stem, own in by_stem.items():
        folder, _, file = stem.rpartition("/")
        shorter = _LAST_WORD.sub("", stem)
        photos = [*by_stem.get(shorter, []), *own]
        if stem in apart:
            photos = elsewhere.get(file) or elsewhere.get(_LAST_WORD.sub("", file)) or photos
        for name in own:
            if photo := next((other for other in photos if other != name), None):
                ending = stem.removeprefix(shorter) if shorter in by_stem else ""
                kinds[folder, ending, os.path.splitext(name)[1].lower()].append((name, photo))
    return list(kinds.values())


def _is_mask_of(file: Path, photo: Path) -> bool:
    """A few values fill nearly all of a mask, and the rest are its soft edges. A photo has many."""
    try:
        own, size = _shares_of_values(file)
        if own[:_FEW_VALUES].sum() < _NEARLY_ALL:
            return False
        theirs, their_size = _shares_of_values(photo)
    except (BadImageError, ImportError):  # reported when the images are read
        return False
    is_far_richer = size == their_size and len(own) <= _FEW_VALUES and len(theirs) > 8 * _FEW_VALUES
    return theirs[:_FEW_VALUES].sum() < _NEARLY_ALL or is_far_richer  # such a photo may be mostly black


def _shares_of_values(path: Path) -> tuple[np.ndarray, Size]:
    """The largest comes first. Also the picture's size."""
    picture = read_image(path, (128, 128))
    step = max(1, min(picture.pixels.shape[:2]) // 128)
    counts = np.unique(picture.pixels[::step, ::step, :3] @ np.array([65536, 256, 1]), return_counts=True)[1]
    return np.sort(counts)[::-1] / counts.sum(), picture.stored_size
