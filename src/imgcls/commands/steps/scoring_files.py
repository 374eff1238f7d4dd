"""Stored models on labelled files, for `evaluate`."""

from typing import Any

import numpy as np
import torch
from pytorch_lightning import Trainer
from torch import Tensor

from ...config.stored_data import record_of
from ...data.copies.groups import seen_samples
from ...data.datamodule import ImageDataModule
from ...data.preparing.input_columns import cells_of
from ...data.preparing.targets import encode_targets
from ...data.samples import Sample
from ...data.store.images import ImageStore
from ...errors import UserError
from ...evaluation.scorer import FairScore, Model, score_unseen
from ...evaluation.top_classes import Predictions, has_too_many_probabilities, join_predictions, keep_top_classes
from ...inference.predictor import Predictor
from ...models.parallel import gather
from ...system.console import progress


def models_of(predictor: Predictor, samples: list[Sample], store: ImageStore | None, rows: np.ndarray) -> list[Model]:
    """With what each has seen of the samples, which are these rows of the store. Points have no store."""
    models = []
    for member in predictor.members:
        has_seen = np.zeros(len(samples), bool)
        if store and member.weight:
            has_seen = seen_samples(samples, store, rows, record_of(member.path).images)
        models.append(Model(has_seen, member.weight, member.entry))
    return models


def score_files(
    predictor: Predictor,
    data: ImageDataModule,
    samples: list[Sample],
    models: list[Model],
    devices: Trainer | None = None,
) -> FairScore:
    """The samples' `inputs` are the cells of the predictor's columns."""
    rank, world_size = (devices.global_rank, devices.world_size) if devices else (0, 1)

    def predict(rows: list[int], shares: Tensor) -> Predictions:
        """Whole batches are shared out, so that each image is computed alike for any number of ranks."""
        own = [at for at in range(len(rows)) if at // predictor.batch_size % world_size == rank]
        chosen = [samples[rows[at]] for at in own]
        sources = (data.source(sample) for sample in progress(chosen, "Scoring"))
        cells = cells_of(chosen, [column.name for column in predictor.inputs])
        if own and has_too_many_probabilities(predictor.tasks.spec, len(rows)):
            shards: list[Any] = gather([(own, *keep_top_classes(predictor.stream(sources, shares[own], cells)))])
        else:
            shards = gather([(own, *predictor.predict_all(sources, shares[own], cells))])
        if errors := [error for _, _, reasons in shards for error in reasons if error]:
            raise UserError(f"{len(errors):,} images cannot be scored: {errors[0]}.")
        order = torch.tensor([at for positions, _, _ in shards for at in positions]).argsort()
        return join_predictions([part for _, part, _ in shards])[order]

    ids, targets = [sample.id for sample in samples], encode_targets(predictor.tasks, samples)
    return score_unseen(predictor.tasks, ids, targets, models, predict)
