"""The DataModule for images in class folders."""

from pathlib import Path
from typing import Any

from ..containers.paths import is_folder
from ..errors import SettingError, UserError
from ..spec import DataSpec, Preprocess
from ..system.files import existing_path
from ..tables.reader import read_table
from .datamodule import ImageDataModule
from .detection.columns import MissingKeysError, NoFilesError
from .detection.layout_advice import offer
from .detection.own_guesses import refuse_guesses
from .detection.sources import packed_sources
from .listing.folders import class_folder_names, list_folder
from .listing.tables import TableKeys, add_listed_split, list_tables
from .samples import Listing


class FolderDataModule(ImageDataModule):
    """Reads `root/cat/1.jpg`, or the same layout below `train/`, `val/` and `test/`.

    The root may also be an archive, or files that hold pictures and labels. configs/data/folder.yaml explains the
    arguments.
    """

    def __init__(
        self,
        root: str | Path | None,
        class_depth: int | str = "auto",
        label_pattern: str | None = None,
        val_table: str | Path | None = None,
        test_table: str | Path | None = None,
        boxes: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.root = existing_path(root, "data.root")
        self.name = self.root.name if self.root.is_dir() else self.root.stem
        others = {"val": val_table, "test": test_table}
        self.split_tables = {
            split: existing_path(path, f"data.{split}_table") for split, path in others.items() if path
        }
        if self.options.group_column not in ("auto", None):
            raise SettingError(
                "data.group_column names a column, and folders have none. Use data.group_pattern, or a table."
            )
        if class_depth not in ("auto", "leaf", "path") and not (type(class_depth) is int and class_depth > 0):
            raise SettingError(f"data.class_depth={class_depth} must be a number from 1, auto, leaf or path.")
        if label_pattern and class_depth not in ("auto", 1):
            raise SettingError("data.label_pattern and data.class_depth both say what the class is. Remove one.")
        if boxes not in (True, False):
            raise SettingError(f"data.boxes={boxes} must be true or false.")
        self.class_depth, self.label_pattern, self.boxes = class_depth, label_pattern, boxes

    def follow(self, spec: DataSpec, preprocess: Preprocess) -> None:
        """Also find the classes as they were found for the model, unless these folders are named after them."""
        super().follow(spec, preprocess)
        folders = class_folder_names(self.root)
        if (
            self.class_depth in ("auto", 1)
            and not self.label_pattern
            and not (folders and folders <= set(self.known_classes))
        ):
            self.class_depth = spec.decisions.get("class_depth", self.class_depth)
            self.label_pattern = spec.decisions.get("label_pattern")

    def list_samples(self) -> Listing:
        if self.boxes:
            from .boxes.keys import list_annotated_folder

            return list_annotated_folder(self.root, self.options, self._model)
        listing = self._list_packed() or list_folder(self.root, self.class_depth, self.label_pattern)
        stored = self._model.decisions.get("good_only", {}) if self._model else {}
        if normal := stored.get("normal", self.options.normal):
            from .good_only import add_loose_images

            add_loose_images(listing, self.root, normal)
        for split, path in self.split_tables.items():
            refuse_guesses(path)
            try:
                add_listed_split(listing, read_table(path, self.options.encoding), split)
            except NoFilesError as error:  # its advice is data.images, which goes with data=csv
                raise UserError(
                    f"data.{split}_table: {path} names no image below its folder. Put it beside them."
                ) from error
        return listing

    def _list_packed(self) -> Listing | None:
        """Containers that hold their own labels are read as tables are."""
        has_folder_keys = self.label_pattern or self.class_depth != "auto"
        if has_folder_keys and self.root.is_file() and is_folder(self.root):
            return None
        if not (sources := packed_sources(self.root, known_classes=self.known_classes)):
            return None
        keys = TableKeys(finds_groups=self.options.group_column == "auto", finds_splits=True)
        try:
            return list_tables(sources, self.options.task, keys)
        except MissingKeysError as error:
            command = offer("csv", {"table": self.root} | error.keys) if error.keys else ""
            raise UserError(
                f"{error}\nThose keys go with data=csv, which takes this path as data.table.{command}"
            ) from error
