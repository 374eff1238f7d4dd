"""MNIST and Fashion-MNIST, from their IDX files."""

import gzip
import math
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UserError
from ..spec import Preprocess
from ..system.cache_folders import cache_folder
from ..system.console import log
from ..system.files import absolute_path
from .datamodule import ImageDataModule
from .samples import Listing, Sample
from .store.images import ImageFacts, ImageStore, array_name

_PREFIXES = {"train": "train", "test": "t10k"}


class IdxDataModule(ImageDataModule):
    """Reads the four IDX files in `root`, and downloads them there if it has none."""

    def __init__(self, dataset: str, root: str | None, classes: list[str], **options: Any) -> None:
        """`dataset` names the torchvision class that downloads the files."""
        super().__init__(**options)
        self.dataset, self.name, self.classes = dataset, dataset.lower(), list(map(str, classes))
        self.root = absolute_path(root) if root else cache_folder() / self.name
        self.pixels: dict[str, np.ndarray] = {}

    def list_samples(self) -> Listing:
        if not self._find("*-*"):  # a download would replace any of the four files that is there
            self._download()
        samples = []
        for split, prefix in _PREFIXES.items():
            images, labels = self._read(f"{prefix}-images", 3), self._read(f"{prefix}-labels", 1)
            if len(images) != len(labels) or labels.max() >= len(self.classes):
                raise UserError(
                    f"The {prefix} images and labels in {self.root} do not belong together. Fetch them again."
                )
            ids = [f"{split}/{number:05}" for number in range(len(images))]
            self.pixels |= zip(ids, images, strict=True)
            samples += [Sample(id_, "", (self.classes[label],), split) for id_, label in zip(ids, labels, strict=True)]
        return Listing(samples, classes=tuple(self.classes))

    def source(self, sample: Sample) -> np.ndarray | str:
        return sample.path or self.pixels[sample.id]

    def read_images(
        self, samples: list[Sample], preprocess: Preprocess, is_scored: Callable[[], list[bool]]
    ) -> ImageStore:
        size = next(iter(self.pixels.values())).shape
        as_stored = (preprocess.channels, preprocess.size, preprocess.train_size) == (1, size, size)
        if not as_stored or self.options.group_duplicates or self.options.extra:
            return super().read_images(samples, preprocess, is_scored)
        images = np.stack([self.pixels[sample.id] for sample in samples])
        facts = [ImageFacts("", size[0], size[1], "L", zlib.crc32(image)) for image in images]
        return ImageStore([], preprocess, facts, {array_name(preprocess.size): images[..., None]})

    def _find(self, name: str) -> Path | None:
        folders = (self.root, self.root / "raw", self.root / self.dataset / "raw")
        files = [file for folder in folders for file in sorted(folder.glob(f"{name}[-.]idx?-ubyte*"))]
        return next((file for file in files if file.is_file()), None)

    def _read(self, name: str, dimensions: int) -> np.ndarray:
        file = self._find(name)
        if not file:
            raise UserError(f"{self.root} lacks {name}-idx{dimensions}-ubyte. data.root must hold all four IDX files.")
        try:
            content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
            magic, *shape = np.frombuffer(content, ">u4", 1 + dimensions).tolist()
            if magic != 0x800 + dimensions or not math.prod(shape):
                raise ValueError("wrong header")
            return np.frombuffer(content, np.uint8, offset=4 + 4 * dimensions).reshape(shape)
        except (OSError, EOFError, ValueError, zlib.error) as error:
            raise UserError(f"{file} is not a whole IDX file ({error}). Fetch it again.") from error

    def _download(self) -> None:
        from torchvision import datasets

        log.info(f"Downloading {self.dataset} to {self.root}")
        try:
            getattr(datasets, self.dataset)(self.root, download=True)
        except (OSError, RuntimeError) as error:
            raise UserError(
                f"{self.root} has no IDX files, and they could not be downloaded. Set data.root to a folder "
                f"that holds train-images-idx3-ubyte and the other three, gzipped or not.\n{error}"
            ) from error
