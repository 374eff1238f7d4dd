"""What a file's name says: whether it is an image or clutter, and how it is spelt as an id."""

import os
import unicodedata

IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .webp .tif .tiff .bmp .gif .ppm .pgm .jp2 .avif .heic .heif .dcm .dicom".split()  # noqa: SIM905
)
_SYSTEM_NAMES = frozenset({"__macosx", "thumbs.db", "desktop.ini", "__pycache__", "@eadir"})


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.casefold() in _SYSTEM_NAMES


def is_image_name(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in IMAGE_SUFFIXES


def without_suffix(name: str) -> str:
    return os.path.splitext(name)[0] if is_image_name(name) else name


def normalise_id(image_id: str) -> str:
    """One spelling for Windows' backslashes and macOS's decomposed accents."""
    return unicodedata.normalize("NFC", image_id).replace("\\", "/").removeprefix("./")
