"""Refuses the commonest mistakes in the data's keys before Lightning is imported, which takes seconds.

The DataModule checks all of this again, and more. Nothing here may import torch.
"""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from omegaconf import DictConfig
from pydantic import ValidationError

from ...data.options import DataOptions
from ...errors import UserError
from ...system.files import PACKAGE, existing_path
from .stored import plain

_SOURCES = (f"{PACKAGE.name}.data.folder.FolderDataModule", f"{PACKAGE.name}.data.csv.CsvDataModule")
_PATHS = ("root", "table", "val_table", "test_table", "images", "exclude", "corrections")
_COLUMNS = ("id_column", "label_column", "group_column", "split_column", "keep_columns")
_LARGEST_TABLE = 5_000_000  # bytes; a larger one is not worth reading twice


def refuse_early(jobs: Sequence[DictConfig]) -> None:
    """In a grid, only a mistake that every setting has is refused."""
    errors = []
    for cfg in jobs:
        try:
            if not cfg.get("resume") and cfg.get("data", {}).get("_target_") in _SOURCES:
                _check_data(plain(cfg.data))
            return
        except UserError as error:
            errors.append(error)
    raise errors[0]


def _check_data(keys: dict[str, Any]) -> None:
    try:
        options = DataOptions(**{field.name: keys[field.name] for field in fields(DataOptions) if field.name in keys})
    except ValidationError as error:
        from .mistakes import mistake_in_keys

        raise mistake_in_keys(error, "data", keys) or error from error
    paths = {name: existing_path(keys[name], f"data.{name}") for name in _PATHS if isinstance(keys.get(name), str)}
    if "table" in paths and paths["table"].is_file() and paths["table"].stat().st_size < _LARGEST_TABLE:
        from ...data.table_reader import read_table

        table = read_table(paths["table"], options.encoding)
        for key in _COLUMNS:
            for name in keys[key] if isinstance(keys.get(key), list) else [keys.get(key)]:
                if isinstance(name, str) and name:
                    table.position(name, f"data.{key}")
