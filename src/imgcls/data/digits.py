"""scikit-learn's 1,797 handwritten digits, written once as class folders."""

from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from PIL import Image

from ..system.cache_folders import own_cache_folder
from .folder import FolderDataModule

_COUNT = 1797


class DigitsDataModule(FolderDataModule):
    """The default data set. Its files are in the cache, and any that are missing or damaged are written again."""

    def __init__(self, **options: Any) -> None:
        root = own_cache_folder() / "digits"
        with FileLock(root.with_suffix(".lock")):
            if sum(map(_is_whole_png, root.glob("?/????.png"))) < _COUNT:
                _write_digits(root)
        super().__init__(root, **options)


def _is_whole_png(path: Path) -> bool:
    return path.read_bytes().endswith(b"IEND\xaeB`\x82")


def _write_digits(root: Path) -> None:
    from sklearn.datasets import load_digits

    digits = load_digits()
    for number, (image, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        folder = root / str(label)
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.rint(image * 255 / 16).astype(np.uint8)).save(folder / f"{number:04}.png")
