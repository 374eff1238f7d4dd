"""The settings that every data source shares. configs/base/data.yaml explains each."""

from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt, StrictBool
from pydantic.dataclasses import dataclass


@dataclass(config=ConfigDict(extra="forbid"))
class DataOptions:
    """The keys under `data`, checked. They are also the keyword arguments of every DataModule."""

    task: Literal["auto", "multiclass", "binary", "multilabel", "regression"] = "auto"
    exclude: str | Path | None = None
    extra: list[str | Path | dict[str, str | list[str]]] | str | Path | dict[str, str | list[str]] | None = None
    encoding: str = "utf-8"
    on_bad_image: Literal["error", "skip"] = "error"

    val_fraction: float = Field(default=0.2, ge=0, lt=1)
    folds: int = Field(default=5, ge=2)
    fold: int | None = Field(default=None, ge=0)
    split_seed: int = 26
    group_duplicates: bool = True
    grouping_version: Literal[1, 2] = 2  # 1 is for runs of format 1, whose split must not change

    image_size: Any = "auto"  # choose_input checks it
    channels: Literal["auto", 1, 2, 3] = "auto"
    resize: Literal["auto", "stretch", "pad", "crop"] = "auto"
    normalize: Literal["auto", "weights", "data", "none"] = "auto"
    can_flip: StrictBool = True  # Hydra reads `no` as text, which the augmentation would take for true

    batch_size: PositiveInt | Literal["auto"] = 32
    num_workers: NonNegativeInt | Literal["auto"] = "auto"
    cache: Literal["auto", "memory", "disk", "none"] = "auto"
    shuffle: bool | Literal["once"] = True
    balance: bool = False
