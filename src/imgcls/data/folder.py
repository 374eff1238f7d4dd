"""The DataModule for images in class folders."""

from pathlib import Path
from typing import Any

from ..system.files import existing_path
from .datamodule import ImageDataModule
from .folder_listing import LAYOUT as LAYOUT
from .folder_listing import list_folder
from .samples import Listing


class FolderDataModule(ImageDataModule):
    """Reads `root/cat/1.jpg`, or the same layout below `train/`, `val/` and `test/`."""

    def __init__(self, root: str | Path | None, **options: Any) -> None:
        super().__init__(**options)
        self.root = existing_path(root, "data.root")
        self.name = self.root.name

    def list_samples(self) -> Listing:
        return list_folder(self.root)
