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
    def __init__(
        self,
        table: str | None,
        images: str | None = None,
        id_column: str | None = None,
        label_column: str | list[str] | None = None,
        group_column: str | None = None,
        split_column: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.table = existing_path(table, "data.table")
        self.images_folder: Path = existing_path(images or self.table.parent, "data.images")
        self.columns = (id_column, label_column, group_column, split_column)
        self.name = self.table.stem

    def list_samples(self) -> Listing:
        table = read_table(self.table, self.options.encoding)
        listing = list_table(table, self.images_folder, self.options.task, *self.columns)
        if count_own_folds(listing.samples) == 2 and self.options.fold is None and self.options.val_fraction:
            raise UserError(  # is_valid and is_train look alike
                "data.split_column has two numbers. Say which one validates: data.fold=0 for the lower, "
                "data.fold=1 for the higher."
            )
        return listing
