"""scikit-learn's 1,797 handwritten digits, written once as class folders."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from PIL import Image

from ..errors import UserError
from ..spec import DataSpec, Preprocess
from ..system.cache_folders import own_cache_folder
from ..tasks.interface import ModelNeeds
from .folder import FolderDataModule
from .samples import Listing

_COUNT = 1797


class DigitsDataModule(FolderDataModule):
    """The default data set. Its files are in the cache, and any that are missing or damaged are written again."""

    def __init__(self, **options: Any) -> None:
        super().__init__(_digits_folder(), **options)

    def list_samples(self) -> Listing:
        _digits_folder()  # seconds have passed, and the cache may be deleted at any time
        listing = super().list_samples()
        return listing if len(listing.samples) >= _COUNT else self.list_samples()

    def connect(self, model: ModelNeeds) -> tuple[DataSpec, Preprocess]:
        try:
            return super().connect(model)
        except (UserError, FileNotFoundError):
            if _is_complete(self.root):
                raise
        return super().connect(model)  # the files were deleted while they were being read


def _digits_folder() -> Path:
    root = own_cache_folder() / "digits"
    with FileLock(root.with_suffix(".lock")):
        for _ in range(3):  # the cache may be deleted while it is written
            with suppress(FileNotFoundError):
                if _is_complete(root):
                    break
                _write_digits(root)
    return root


def _is_complete(root: Path) -> bool:
    return sum(map(_is_whole_png, root.glob("?/????.png"))) >= _COUNT


def _is_whole_png(path: Path) -> bool:
    return path.read_bytes().endswith(b"IEND\xaeB`\x82")


def _write_digits(root: Path) -> None:
    from sklearn.datasets import load_digits

    digits = load_digits()
    for number, (image, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        folder = root / str(label)
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.rint(image * 255 / 16).astype(np.uint8)).save(folder / f"{number:04}.png")
