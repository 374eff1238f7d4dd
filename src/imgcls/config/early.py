"""Refuses the commonest mistakes, a missing path and a misspelt column, before Lightning is imported, which takes seconds.

It calls the checks that the readers call later. Nothing here may import torch.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from ..containers.pixel_table import holds_pixels
from ..errors import UserError
from ..system.files import PACKAGE, existing_path
from ..tables.reader import read_table
from .nodes import plain
from .values import require_duration

_SOURCES = (f"{PACKAGE.name}.data.folder.FolderDataModule", f"{PACKAGE.name}.data.csv.CsvDataModule")
_PATHS = ("checkpoint", "init_from", "input", "images", "like", "labels", "module.teacher")
_DATA_PATHS = ("root", "table", "val_table", "test_table", "images", "exclude", "corrections")
_COLUMNS = (
    *("id_column", "label_column", "group_column", "split_column", "subject_column"),
    *("keep_columns", "targets", "input_columns", "box_columns"),
)
_SHORTEST_TIME_LIMIT = 45  # seconds; the imports alone take a third of it
_LARGEST_TABLE = 5_000_000  # bytes; a larger one is not worth reading twice


def refuse_early(jobs: Sequence[DictConfig]) -> None:
    """In a grid, only a mistake that every setting has is refused."""
    errors = []
    for cfg in jobs:
        try:
            if "time_limit" in cfg and require_duration(cfg, "time_limit") < _SHORTEST_TIME_LIMIT:
                raise UserError(
                    f"time_limit={cfg.time_limit} is too short for any model. The least that would do is "
                    f"time_limit={_SHORTEST_TIME_LIMIT}s, and many images take more."
                )
            if not cfg.get("resume"):
                _check_paths(cfg)
                _check_data(plain(cfg.get("data", {})))
            return
        except UserError as error:
            errors.append(error)
    raise errors[0]


def _check_paths(cfg: DictConfig) -> None:
    weights = () if cfg.get("init_from") else ("model.pretrained",)
    for key in (*_PATHS, *weights):
        for path in _texts(plain(OmegaConf.select(cfg, key))):
            existing_path(path, key)


def _check_data(keys: dict[str, Any]) -> None:
    if keys.get("_target_") not in _SOURCES:
        return
    paths = {name: existing_path(path, f"data.{name}") for name in _DATA_PATHS for path in _texts(keys.get(name))}
    if "table" in paths and _is_small_plain_table(paths["table"]):
        table = read_table(paths["table"], str(keys.get("encoding", "utf-8")))
        if len(table.header) == 1:
            return  # only the files can tell the columns of a list with spaces between them
        for key in _COLUMNS:
            for name in _texts(keys.get(key) if keys.get(key) != "auto" else None):
                table.position(name, f"data.{key}")


def _is_small_plain_table(path: Path) -> bool:
    is_text = path.suffix.lower() in (".csv", ".tsv", ".txt") and path.is_file()
    return is_text and path.stat().st_size < _LARGEST_TABLE and not holds_pixels(path)


def _texts(value: Any) -> list[str]:
    """Of a key that holds one value or a list."""
    return [item for item in (value if isinstance(value, list) else [value]) if item and isinstance(item, str)]
