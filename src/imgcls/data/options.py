"""The settings that every data source shares. configs/base/data.yaml explains each."""

from typing import Literal

from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass


@dataclass(config=ConfigDict(extra="forbid"))
class DataOptions:
    task: Literal["auto", "multiclass", "binary", "multilabel", "regression"] = "auto"
    exclude: str | None = None
    extra: list[str | dict[str, str | list[str]]] | str | dict[str, str | list[str]] | None = None
    encoding: str = "utf-8"
    on_bad_image: Literal["error", "skip"] = "error"

    val_fraction: float = Field(default=0.2, ge=0, lt=1)
    folds: int = Field(default=5, ge=2)
    fold: int | None = Field(default=None, ge=0)
    split_seed: int = 26
    group_duplicates: bool = True
    grouping_version: Literal[1, 2] = 2  # 1 is for runs of format 1, whose split must not change

    cache: Literal["auto", "memory", "disk", "none"] = "auto"
    shuffle: bool | Literal["once"] = True
    balance: bool = False
