"""The plain values that pass from the data to the model, and on into the checkpoint."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .errors import UserError, some

Size = tuple[int, int]  # height, width
ValueRange = tuple[float, float]  # the stored values that are shown as black and as white
Scale = ValueRange | tuple[ValueRange, ...]  # one range for all the bands, or one for each
LONE = ""  # the name of a model's target, unless data.targets gives names
MAX_BANDS = 512
MAX_IMAGES = 5_000_000
MAX_TABLE_BYTES = 500_000_000


@dataclass(frozen=True)
class InputColumn:
    """A column of the table that the model gets beside the image. Its scale or its categories are the training rows'."""

    name: str
    categories: tuple[str, ...] = ()  # empty for a column of numbers
    mean: float = 0.0
    std: float = 1.0
    is_date: bool = False  # then its numbers are days since 1970
    decimal_mark: str = ""  # where the training rows had commas in their numbers
    missing: tuple[str, ...] = ()  # further cells that are gaps, such as -999

    @property
    def kind(self) -> str:
        return "category" if self.categories else "date" if self.is_date else "number"


@dataclass(frozen=True)
class DataSpec:
    """What is predicted, and from which columns beside the image."""

    task: str
    classes: tuple[str, ...]  # empty in regression, and under data.targets
    # A regression network learns standardised targets; these bring back the user's units.
    # For ordered grades, the mean is that of their places, counted from 0.
    target_mean: float = 0.0
    target_std: float = 1.0
    # The keys under `data` that made these classes, such as label_pattern, so that other data can be read alike.
    decisions: dict[str, Any] = field(default_factory=dict, compare=False)
    targets: dict[str, "DataSpec"] = field(default_factory=dict, compare=False)  # under data.targets, each column's own
    inputs: tuple[InputColumn, ...] = ()

    @classmethod
    def from_plain(cls, stored: dict[str, Any]) -> "DataSpec":
        """The inverse of `asdict`."""
        targets = {name: cls.from_plain(own) for name, own in stored.get("targets", {}).items()}
        inputs = tuple(InputColumn(**column) for column in stored.get("inputs", ()))
        return replace(
            cls(**stored), classes=() if targets else tuple(stored["classes"]), targets=targets, inputs=inputs
        )

    @property
    def by_target(self) -> dict[str, "DataSpec"]:
        return self.targets or {LONE: self}

    @property
    def all_classes(self) -> list[str]:
        """Those of every target, to show."""
        return [about(target, name) for target, own in self.by_target.items() for name in own.classes]

    def has_answers_of(self, other: "DataSpec") -> bool:
        """Whether each number of a prediction means the same for both. A binary task has two classes' numbers."""

        def answers(spec: DataSpec) -> list[tuple[str, str, tuple[str, ...]]]:
            return [
                (name, own.task.replace("binary", "multiclass"), own.classes) for name, own in spec.by_target.items()
            ]

        return answers(self) == answers(other)

    def has_outputs_of(self, other: "DataSpec") -> bool:
        """Whether each logit does, too."""
        tasks = [[own.task for own in spec.by_target.values()] for spec in (self, other)]
        return self.has_answers_of(other) and tasks[0] == tasks[1]

    def describe(self) -> str:
        """As in `binary with the classes cat, dog`."""
        if self.targets:
            return "; ".join(f"{name} ({own.describe()})" for name, own in self.targets.items())
        return f"{self.task} with the classes {some(self.classes)}" if self.classes else self.task

    @property
    def has_ordered_classes(self) -> bool:
        """Whether the classes' places are grades: by `data.class_order`, as rising numbers, or as there are two."""
        try:
            numbers = [float(name) for name in self.classes]
        except ValueError:
            numbers = []
        is_declared = "class_order" in self.decisions or self.task == "ordinal"
        return is_declared or len(self.classes) == 2 or bool(numbers and numbers == sorted(numbers))


@dataclass(frozen=True)
class Preprocess:
    """How a picture becomes a network's input."""

    size: Size
    channels: int = 3  # 1: grey, 3: RGB, more: bands, 2: not a picture but a point (x, y)
    resize: str = "stretch"
    mean: tuple[float, ...] = (0.0, 0.0, 0.0)  # of pixels scaled to 0..1
    std: tuple[float, ...] = (1.0, 1.0, 1.0)
    margin: float = 1.0  # training images are kept this much larger, so that a crop is not blown up
    flips: tuple[str, ...] = ()  # "horizontal", "vertical": those seen in training
    by_loader: bool = False  # the user's own loader prepares the images, and the model takes them as they come
    value_range: Scale | None = None  # of images with over 8 bits; with None, the whole range of their type
    bands: tuple[int, ...] = ()  # from 1: the bands or pages that are read. Up to three become red, green and blue
    allows_loss: bool = True  # whether a file is read although pages, frames or bands of it are then lost
    patch: int = 1  # a transformer's input is a whole number of these
    reduces_jpegs: bool = False  # the rule of checkpoints up to format 3; see `decode_size`

    @property
    def input_shape(self) -> tuple[int, int, int]:
        return (self.channels, *self.size)

    @property
    def train_size(self) -> Size:
        return math.ceil(self.size[0] * self.margin), math.ceil(self.size[1] * self.margin)

    @property
    def decode_size(self) -> Size | None:
        """None to decode a JPEG whole, as other programs do. Or else at a reduced scale, but no smaller than this."""
        return (max(128, self.train_size[0]), max(128, self.train_size[1])) if self.reduces_jpegs else None

    @property
    def takes_points(self) -> bool:
        return self.channels == 2

    def accepts(self, other: "Preprocess") -> bool:
        """Whether a model that was made for this can take images that were read and resized for the other."""
        shared = ("input_shape", "resize", "value_range", "bands", "reduces_jpegs")
        return self.by_loader or all(getattr(self, name) == getattr(other, name) for name in shared)


def shared_decode_size(settings: Iterable[Preprocess]) -> Size | None:
    """The models of an ensemble that reduce JPEGs share one decoding, which is large enough for each of them."""
    sizes = [size for each in settings if (size := each.decode_size)]
    return (max(height for height, _ in sizes), max(width for _, width in sizes)) if sizes else None


def about(target: str, text: str) -> str:
    """For a reader: `kind: rust`, and for a lone target just `rust`."""
    return f"{target}: {text}" if target else text


def check_image_limit(count: int, source: Path) -> None:
    if count > MAX_IMAGES:
        raise UserError(f"{source} holds over {MAX_IMAGES:,} images, which is the limit. Train on a part of them.")


def check_table_size(path: Path, size: int) -> None:
    if path.is_dir():
        raise UserError(f"{path} is a folder, where a file was expected.")
    if size > MAX_TABLE_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_TABLE_BYTES // 10**6} MB. Drop the unused columns.")
