"""Masks that lie among the photos. They are images too, and must not be trained on."""

import re

from ...system.file_names import without_suffix

PICTURE_FOLDERS = {"images", "imgs", "jpegimages"}
MASK_FOLDERS = {"annotations", "labels", "masks", "segmentations", "segmentationclass", "segmentationobject"}
_MASK_ENDING = re.compile(r"[ _.-](mask|seg|segmentation|gt|anno|label)([ _-]?\d+)?$", re.IGNORECASE)


def find_masks(names: list[str]) -> set[str]:
    """Such as a_mask.png beside a.png, or masks/a.png beside images/a.jpg. A mask is known only by its photo."""
    stems = {without_suffix(name).lower() for name in names}

    def is_mask(stem: str) -> bool:
        folder, _, file = stem.rpartition("/")
        above, slash, own = folder.rpartition("/")
        photo = _MASK_ENDING.sub("", file)
        if photo != file and stem.removesuffix(file) + photo in stems:
            return True
        return own in MASK_FOLDERS and any(f"{above}{slash}{other}/{photo}" in stems for other in PICTURE_FOLDERS)

    return {name for name in names if is_mask(without_suffix(name).lower())}
