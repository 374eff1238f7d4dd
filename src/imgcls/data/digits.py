"""scikit-learn's 1,797 handwritten digits, written once as class folders."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from PIL import Image

from .cache import cache_folder
from .folder import FolderDataModule


class DigitsDataModule(FolderDataModule):
    def __init__(self, **options: Any) -> None:
        root = cache_folder() / "digits"
        root.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(root.with_suffix(".lock")):
            if len(list(root.glob("*/*.png"))) != 1797:
                _write_digits(root)
        super().__init__(str(root), **options)


def _write_digits(root: Path) -> None:
    from sklearn.datasets import load_digits

    digits, partial = load_digits(), root.with_suffix(".partial")
    for number, (image, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        folder = partial / str(label)
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.rint(image * 255 / 16).astype(np.uint8)).save(folder / f"{number:04}.png")
    shutil.rmtree(root, ignore_errors=True)
    partial.rename(root)
