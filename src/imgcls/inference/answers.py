"""The predictions for listed samples, a batch at a time."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from torch import Tensor

from ..data.preparing.input_columns import cells_of
from ..data.samples import Sample
from ..system.console import progress
from .predictor import Predictor
from .unknown import UnknownDetector


class Answers(NamedTuple):
    """Some rows of the table that `predict` writes."""

    ids: list[str]
    images: list[list[Sample]]  # that each row answers for, which is usually one
    predictions: Tensor
    unknown: list[bool | None] | None = None


def answer_samples(predictor: Predictor, samples: list[Sample], detector: UnknownDetector | None) -> Iterator[Answers]:
    """A sample that cannot be read gets its fault."""
    cells, done = cells_of(samples, [column.name for column in predictor.inputs]), 0
    sources = ["" if sample.fault else sample.source for sample in samples]
    batches = predictor.outputs(sources, detector is not None, cells=cells)
    for outputs in progress(batches, "Predicting batches", math.ceil(len(samples) / predictor.batch_size)):
        batch, done = samples[done : done + len(outputs.errors)], done + len(outputs.errors)
        for sample, error in zip(batch, outputs.errors, strict=True):
            if error and not sample.fault:
                sample.mark("unreadable", error)
        unknown = detector.flags_of(outputs) if detector else None
        yield Answers([sample.id for sample in batch], [[sample] for sample in batch], outputs.predictions, unknown)
