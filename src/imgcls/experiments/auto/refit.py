"""A tuned member takes over the weights of a second run of its recipe, which has learned from the validation images too."""

import shutil
from collections.abc import Iterator

import numpy as np
from torch import Tensor

from ...data.datamodule import ImageDataModule
from ...data.preparing.split_files import save_split
from ...inference.members import checkpoint_files
from ...inference.predictor import Predictor
from ...models.checkpoint import read_checkpoint, write_checkpoint
from ...runs.folder import RunFolder
from ...training.known_images import write_known_images
from .frozen_pass import THREADS, using_threads
from .testing import TEST_PREDICTIONS


@using_threads(THREADS)
def take_over(run: RunFolder, refitted: RunFolder, data: ImageDataModule, device: str) -> None:
    """The member keeps its held-out scores, and the calibration that they gave. The record of seen images is the new one."""
    before, content = read_checkpoint(checkpoint_files(run.path)[0]), read_checkpoint(refitted.model)
    content["classifier"] |= {key: before["classifier"][key] for key in ("temperature", "thresholds")}
    (run.path / TEST_PREDICTIONS).unlink(missing_ok=True)
    write_checkpoint(run.best, content)
    for old in (run.last, *(file for fold in run.folds() for file in (fold.best, fold.last, fold.known_images))):
        old.unlink(missing_ok=True)
    if not run.split.exists():  # a cross-validation has one only in each fold
        save_split(run, data.prepared.inventory)
    predictor = Predictor(run.path, device)

    def embed(indices: np.ndarray) -> Iterator[Tensor]:
        sources = [data.source(data.prepared.samples[at]) for at in indices]
        batches = predictor.outputs(sources, with_embeddings=True, cells=predictor.empty_cells(len(sources)))
        return (embeddings for batch in batches for embeddings in batch.embeddings)

    write_known_images(run, predictor.members[0].classifier, data.prepared, embed)
    shutil.rmtree(refitted.path)
