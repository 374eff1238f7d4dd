"""What a file's name says: whether it is an image or clutter, and how it is spelt as an id."""

import os
import re
import unicodedata

IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .webp .tif .tiff .bmp .gif .ppm .pgm .jp2 .avif .heic .heif .dcm .dicom".split()  # noqa: SIM905
)
_NOT_READ = {
    ".gz .tgz .bz2 .xz .zst .7z .rar": "compressed as a whole, so it cannot be read in place. Unpack it",
    ".pkl .pickle .pt .pth .joblib": "a pickle, which is not loaded because it could run code. Save its arrays as an .npz",
    ".h5 .hdf5 .mat .tfrecord .tfrec .tfrecords .lmdb .mdb .rec": "in a format that is not read. Save its images as an .npz",
    ".arrow .feather": "in Arrow's format, which is not read. Save it as Parquet",
    ".xls .ods .numbers": "a workbook of a kind that is not read. Save it as .xlsx or CSV",
    ".nii .mha .nrrd .mp4 .avi .mov": "a volume or a video, and no picture. Save the slices or frames as images",
}
_RAW_BYTE = re.compile("[\udc80-\udcff]")  # how Python holds such a byte of a file's name
_SYSTEM_NAMES = frozenset({"__macosx", "thumbs.db", "desktop.ini", "__pycache__", "@eadir"})


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.casefold() in _SYSTEM_NAMES


def is_image_name(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in IMAGE_SUFFIXES


def without_suffix(name: str) -> str:
    return os.path.splitext(name)[0] if is_image_name(name) else name


def as_utf8(name: str) -> str:
    """With each byte that is not UTF-8 written as in a URL, so that any table or page can hold the name."""
    return name if name.isascii() else _RAW_BYTE.sub(lambda byte: f"%{ord(byte[0]) - 0xDC00:X}", name)


def normalise_id(image_id: str) -> str:
    """One spelling for Windows' backslashes, macOS's decomposed accents, and bytes that are not UTF-8."""
    return unicodedata.normalize("NFC", as_utf8(image_id)).replace("\\", "/").removeprefix("./")


def is_absolute_id(image_id: str) -> bool:
    """Whether it starts at the root of a disk, on any system, or is a URL."""
    return bool(re.match(r"(\w+:)?/", normalise_id(image_id)))


def why_not_read(name: str) -> str:
    """For a format that data sets come in and that we do not read: what it is, and what to do. Otherwise nothing."""
    for suffixes, reason in _NOT_READ.items():
        if name.lower().endswith(tuple(suffixes.split())):
            return f"{name} is {reason}."
    return ""
