"""A table of ids and labels, with a folder of images: the Kaggle layout."""

from pathlib import Path
from typing import Any

from ..errors import UserError
from ..system.files import existing_path
from .datamodule import ImageDataModule
from .samples import Listing
from .splits import count_own_folds
from .table_listing import list_table
from .table_reader import read_table


class CsvDataModule(ImageDataModule):
    """Reads a table with a row for each image. configs/data/csv.yaml explains the arguments."""

    def __init__(
        self,
        table: str | Path | None,
        images: str | Path | None = None,
        id_column: str | None = None,
        label_column: str | list[str] | None = None,
        group_column: str | None = None,
        split_column: str | None = None,
        keep_columns: str | list[str] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.table = existing_path(table, "data.table")
        self.images_folder: Path = existing_path(images or self.table.parent, "data.images")
        self.columns = (id_column, label_column, group_column, split_column)
        self.keep_columns = [keep_columns] if isinstance(keep_columns, str) else keep_columns or []
        self.name = self.table.stem

    def list_samples(self) -> Listing:
        table = read_table(self.table, self.options.encoding)
        listing = list_table(table, self.images_folder, self.options.task, *self.columns, self.keep_columns)
        if count_own_folds(listing.samples) == 2 and self.options.fold is None and self.options.val_fraction:
            raise UserError(  # is_valid and is_train look alike
                "data.split_column has two numbers. Say which one validates: data.fold=0 for the lower, "
                "data.fold=1 for the higher."
            )
        return listing
