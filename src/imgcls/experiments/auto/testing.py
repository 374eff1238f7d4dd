"""Scoring, and each member's predictions for the test images. Those have no labels: only the final blend is scored."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ...data.copies.groups import seen_samples
from ...data.datamodule import ImageDataModule
from ...data.preparing.input_columns import cells_of
from ...data.preparing.inventory import Inventory
from ...data.preparing.prepared import PreparedData
from ...errors import UserError
from ...evaluation.scorer import FairScore, Model, score_unseen
from ...images.fingerprints import ImageSet
from ...inference.predictor import Predictor
from ...models.checkpoint import write_checkpoint
from ...runs.folder import RunFolder
from ...system.console import log
from .frozen_pass import THREADS, using_threads

TEST_PREDICTIONS = "checkpoints/test_predictions.pt"


def score_samples(
    data: PreparedData, samples: np.ndarray, predictions: Tensor, seen: ImageSet, left_out: int = 0
) -> FairScore:
    """Of those of the samples that are not among the `seen` images."""
    inventory, ids, predictions = (
        data.inventory,
        [data.samples[at].id for at in samples],
        data.tasks.rounded(predictions),
    )
    model = Model(seen_samples(inventory.samples, inventory.store, inventory.rows, seen)[samples])
    return score_unseen(data.tasks, ids, data.targets[samples], [model], lambda rows, _: predictions[rows], left_out)


def test_samples(inventory: Inventory) -> np.ndarray:
    return np.flatnonzero(np.array(inventory.assigned) == "test")


def save_test_predictions(run: RunFolder, predictions: Tensor) -> None:
    write_checkpoint(run.path / TEST_PREDICTIONS, {"predictions": predictions})


def read_test_predictions(run: RunFolder) -> Tensor:
    return torch.load(run.path / TEST_PREDICTIONS, weights_only=True)["predictions"]


@using_threads(THREADS)
def predict_test(run: RunFolder, data: ImageDataModule, device: str, has_time: Callable[[], bool]) -> bool:
    """As `predict` does, unless they are there already. False if the time ran out."""
    samples = [data.prepared.samples[at] for at in test_samples(data.prepared.inventory)]
    if not samples or (run.path / TEST_PREDICTIONS).exists():
        return True
    log.info(f"{run.path.name} predicts {len(samples):,} test images")
    predictor, parts = Predictor(run.path, device, batch_size=8 if device == "cpu" else 32), []
    cells = cells_of(samples, [column.name for column in predictor.inputs])
    for predictions, errors in predictor.stream(map(data.source, samples), cells=cells):
        if any(errors):
            raise UserError(f"A test image cannot be scored: {max(errors)}.")
        if not has_time():
            return False
        parts.append(predictions)
    save_test_predictions(run, torch.cat(parts))
    return True
