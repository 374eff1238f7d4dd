"""Masks that lie among the photos. They are images too, and must not be trained on."""

import re

from ...system.file_names import without_suffix

PICTURE_FOLDERS = {"images", "imgs", "jpegimages"}
MASK_FOLDERS = {"annotations", "labels", "masks", "segmentations", "segmentationclass", "segmentationobject"}
_WORD = r"(masks?|seg|segmentations?|gt|ground[ _-]?truth|anno|labels?)"
_MASK_MARK = re.compile(rf"[ _.-]{_WORD}([ _-]?\d+)?$|^{_WORD}[ _.-]")
_MASK_FOLDER = re.compile(rf"(.*[ _-])?{_WORD}")


def find_masks(names: list[str]) -> set[str]:
    """Such as a_mask.png beside a.png, or masks/a.png beside images/a.jpg. A mask is known only by its photo."""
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
