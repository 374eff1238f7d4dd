"""How a model and its data meet. The two never import each other, and neither looks into the other."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

import torch

from ..images.fingerprints import TrainingRecord
from ..spec import DataSpec, InputColumn, Preprocess

if TYPE_CHECKING:
    from pytorch_lightning import Trainer


@dataclass(frozen=True)
class ModelNeeds:
    """What a model expects of its data."""

    preprocess: Preprocess  # the data's keys that were left at `auto` follow this
    has_weights: bool = True  # without any, the pixels are normalised by the data's own mean and deviation
    spec: DataSpec | None = None  # None while the network has yet to be sized for the data
    record: TrainingRecord = field(default_factory=TrainingRecord)  # no score may count these images
    input_columns: tuple[InputColumn, ...] = ()  # as the model reads them. Without any, the training rows decide
    classes: tuple[str, ...] = ()  # of a run that is resumed, which has no `spec` yet


class Room(NamedTuple):
    """What a device's memory holds beside the model."""

    images_in_a_step: float
    spare_bytes: int  # for images and features that stay there, beside a step of that many


@runtime_checkable
class TrainingData(Protocol):
    """What the module uses of a DataModule. `ImageDataModule` has all of it, and explains it."""

    def connect(self, model: ModelNeeds) -> tuple[DataSpec, Preprocess]: ...

    def fit_to_devices(self, trainer: "Trainer", room_on: Callable[[torch.device], Room], gpus: int) -> None: ...

    def record_after_training(self, record: TrainingRecord) -> TrainingRecord: ...
