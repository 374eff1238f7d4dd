"""The DataModule for images in class folders."""

from pathlib import Path
from typing import Any

from ..errors import SettingError
from ..spec import DataSpec, Preprocess
from ..system.files import existing_path
from .datamodule import ImageDataModule
from .listing.folders import class_folder_names, list_folder
from .samples import Listing


class FolderDataModule(ImageDataModule):
    """Reads `root/cat/1.jpg`, or the same layout below `train/`, `val/` and `test/`.

    configs/data/folder.yaml explains the arguments.
    """

    def __init__(
        self, root: str | Path | None, class_depth: int | str = 1, label_pattern: str | None = None, **options: Any
    ) -> None:
        super().__init__(**options)
        self.root = existing_path(root, "data.root")
        self.name = self.root.name
        if self.options.group_column not in ("auto", None):
            raise SettingError("data.group_column names a column, and folders have none. List the images in a table.")
        if class_depth not in ("leaf", "path") and not (type(class_depth) is int and class_depth > 0):
            raise SettingError(f"data.class_depth={class_depth} must be a number from 1, leaf or path.")
        if label_pattern and class_depth != 1:
            raise SettingError("data.label_pattern and data.class_depth both say what the class is. Remove one.")
        self.class_depth, self.label_pattern = class_depth, label_pattern

    def follow(self, spec: DataSpec, preprocess: Preprocess) -> None:
        """Also find the classes as they were found for the model, unless these folders are named after them."""
        super().follow(spec, preprocess)
        known = {*spec.classes, *(self.options.merge_classes or {}), *self.options.drop_classes}
        folders = class_folder_names(self.root)
        if self.class_depth == 1 and not self.label_pattern and not (folders and folders <= known):
            self.class_depth = spec.decisions.get("class_depth", 1)
            self.label_pattern = spec.decisions.get("label_pattern")

    def list_samples(self) -> Listing:
        return list_folder(self.root, self.class_depth, self.label_pattern)
