"""The settings that every data source shares. configs/base/data.yaml explains each."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, FiniteFloat, NonNegativeInt, PositiveInt, StrictBool
from pydantic.dataclasses import dataclass

from ..spec import MAX_BANDS, DataSpec, Preprocess


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


def _as_mapping(value: Any) -> Any:
    """The command line gives a mapping as pairs."""
    return dict(value) if isinstance(value, list) and all(isinstance(pair, list) for pair in value) else value


ClassName = Annotated[str, BeforeValidator(lambda name: str(name) if isinstance(name, int | float) else name)]
Order = Literal["natural"] | Annotated[tuple[ClassName, ...], BeforeValidator(_as_list)]
ExtraEntry = dict[str, str | int | list[str]]
Range = tuple[FiniteFloat, FiniteFloat]


@dataclass(config=ConfigDict(extra="forbid"))
class DataOptions:
    """The keys under `data`, checked. They are also the keyword arguments of every DataModule."""

    task: Literal["auto", "multiclass", "binary", "ordinal", "multilabel", "regression", "targets"] = "auto"
    exclude: str | Path | None = None
    extra: list[str | Path | ExtraEntry] | str | Path | ExtraEntry | None = None
    corrections: str | Path | None = None
    drop_classes: Annotated[tuple[ClassName, ...], BeforeValidator(_as_list)] = ()
    merge_classes: Annotated[dict[ClassName, ClassName] | None, BeforeValidator(_as_mapping)] = None
    class_order: dict[ClassName, Order] | Order = ()
    encoding: str = "utf-8"
    classes_as_typed: StrictBool = False
    on_bad_image: Literal["error", "skip"] = "error"
    on_lost_content: Literal["error", "warn"] = "error"

    val_fraction: float = Field(default=0.2, ge=0, lt=1)
    folds: int = Field(default=5, ge=2)
    fold: int | None = Field(default=None, ge=0)
    split_seed: int = 26
    group_duplicates: bool = True
    group_shots: StrictBool = True
    group_pattern: Annotated[str, BeforeValidator(str)] | None = None
    group_column: str | int | None = "auto"
    subject_pattern: Annotated[str, BeforeValidator(str)] | None = None
    pooling: Literal["auto", "mean", "max"] = "auto"
    box_margin: float = Field(default=0.1, ge=0, le=10)
    normal: ClassName | None = None  # model=good_only sets it

    image_size: Any = "auto"  # choose_input checks it
    channels: Literal["auto"] | PositiveInt = "auto"
    resize: Literal["auto", "stretch", "pad", "crop"] = "auto"
    normalize: Literal["auto", "weights", "data", "none"] = "auto"
    value_range: Literal["auto"] | Range | tuple[Range, ...] | None = "auto"
    bands: (
        Literal["all"] | Annotated[tuple[PositiveInt, ...], BeforeValidator(_as_list), Field(max_length=MAX_BANDS)]
    ) = ()
    pixel_order: Literal["planes", "interleaved"] | None = None
    can_flip: StrictBool | Literal["auto"] = (
        "auto"  # Hydra reads `no` as text, which the augmentation would take for true
    )

    batch_size: PositiveInt | Literal["auto"] = 32
    num_workers: NonNegativeInt | Literal["auto"] = "auto"
    on_device: StrictBool | Literal["auto"] = "auto"
    cache: Literal["auto", "memory", "disk", "none"] = "auto"
    shuffle: bool | Literal["once"] = True
    balance: bool = False

    def taken_from(self, spec: DataSpec, preprocess: Preprocess) -> dict[str, Any]:
        """How a model's training data was read, for each of these that is not set."""
        stored: dict[str, Any] = {"bands": preprocess.bands} | spec.decisions
        unset = {name: value for name, value in stored.items() if getattr(self, name, True) in (None, ())}
        if self.value_range == "auto" and not preprocess.by_loader:
            unset["value_range"] = preprocess.value_range
        if preprocess.allows_loss and not preprocess.by_loader:
            unset["on_lost_content"] = "warn"
        return unset
