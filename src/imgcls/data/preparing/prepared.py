"""What preparing gives: samples that are checked, decoded, split and encoded, ready to be cut into batches."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from ...errors import UserError
from ...images.fingerprints import TrainingRecord
from ...spec import InputColumn, Preprocess
from ...tasks.input_columns import encode_columns
from ...tasks.targets import Tasks
from ..samples import Sample
from .inventory import Inventory
from .splits import balanced_odds
from .targets import encode_targets, encode_training_targets, read_columns


@dataclass(frozen=True, eq=False)
class PreparedData:
    """Each tensor has a row for each of `samples`, and `batch.indices` are places in that list."""

    inventory: Inventory  # the images, their groups and their split, and all that is wrong with them
    preprocess: Preprocess
    input_columns: tuple[InputColumn, ...]  # with the model's own scales and categories
    can_flip: bool  # false where a mirror image may have another label

    @property
    def samples(self) -> list[Sample]:
        return self.inventory.samples

    @property
    def digest(self) -> str:
        """It changes when an image, a label or the split does."""
        return self.inventory.digest

    @cached_property
    def tasks(self) -> Tasks:
        return Tasks(self.inventory.spec)

    @cached_property
    def targets(self) -> Tensor:
        return encode_targets(self.tasks, self.samples)

    @cached_property
    def training_targets(self) -> Tensor:
        """The same, but with soft labels where there are any."""
        return encode_training_targets(self.tasks, self.samples, self.targets)

    @cached_property
    def inputs(self) -> Tensor:
        """`data.input_columns`."""
        return encode_columns(self.input_columns, self.inventory.input_cells).view(
            len(self.samples), len(self.input_columns)
        )

    @cached_property
    def columns(self) -> dict[str, Tensor | np.ndarray]:
        """`data.keep_columns`."""
        return read_columns(self.samples, self.inventory.listing.kept_columns)

    def indices(self, split: str) -> np.ndarray:
        return self.inventory.indices(split)

    def count(self, split: str) -> int:
        return self.inventory.splits.count(split)

    def balanced_odds(self) -> np.ndarray:
        """Of drawing each training image."""
        return balanced_odds([self.samples[at] for at in self.indices("train")], self.inventory.listing)

    def record_after_training(self, record: TrainingRecord) -> TrainingRecord:
        """What a model with this record will have learned from, once it has trained here."""
        if record.data_digest == self.digest:
            return record
        own = self.inventory.images_of(self.indices("train"))
        return TrainingRecord(self.inventory.seen | record.images, own, self.digest)

    def require_unseen_test(self) -> None:
        if not self.count("test") and (count := self.inventory.left_out["test"]):
            raise UserError(
                f"The model, its starting weights or its teacher have learned from all {count:,} test images, so they "
                "can give no score. Test on other images, or train without a test: score_test=false."
            )

    def require_digest(self, digest: str) -> None:
        if digest != self.digest:
            raise UserError(
                "The images, labels or split have changed since this run began, so it cannot be resumed. "
                "Put them back, or start a new run. With init_from= in place of resume=, it starts from these weights, "
                "and validates only on images that they have not learned from."
            )
