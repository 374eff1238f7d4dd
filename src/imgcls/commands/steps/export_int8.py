"""The part of `imgcls export` behind `quantize=int8`. It scores both models on the run's own validation images."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from omegaconf import DictConfig
from torch import Tensor

from ...config.stored_data import run_of
from ...config.values import require_number
from ...data.datamodule import ImageDataModule
from ...data.preparing.input_columns import cells_of
from ...data.samples import Sample
from ...errors import UserError, some
from ...evaluation.metrics import gain, score
from ...evaluation.scored import read_predictions
from ...images.picture import BadImageError
from ...images.reader import read_for
from ...images.resizing import prepare_image
from ...inference.export import onnx_feed
from ...inference.quantize import Feed, run_timed, to_int8
from ...models.classifier import Classifier
from ...system.console import log, progress
from ...system.cores import in_threads
from ...tasks.input_columns import encode_columns
from .export_check import samples_of_run

_MOST_IMAGES = {"train": 128, "val": 2000}
_BATCH = 8


def quantized(cfg: DictConfig, content: bytes, classifier: Classifier, checkpoint: Path) -> bytes:
    allowed = require_number(cfg, "max_score_loss", "such as 0.015")
    if "good_only" in classifier.tasks.spec.decisions:
        raise UserError("int8 would move this model's distances, and so its rate of false alarms. Remove quantize=.")
    data, samples, targets = _chosen_samples(checkpoint, classifier)
    small = to_int8(content, _batches(data, samples["train"], classifier))

    task, name = classifier.tasks, classifier.tasks.headline[0]
    scores, speeds = [], []
    for model in (content, small):
        predictions, speed = run_timed(model, _batches(data, samples["val"], classifier))
        scores.append(score(task.spec, task.rounded(predictions), targets, [name])[name])
        speeds.append(speed)
    log.info(f"Size: {len(content) / 1e6:,.2f} MB to {len(small) / 1e6:,.2f} MB ({len(small) / len(content):.0%})")
    log.info(f"Speed on this CPU: {speeds[0]:,.0f} to {speeds[1]:,.0f} images a second")
    log.info(f"Score: {name} {scores[0]:.4f} to {scores[1]:.4f} on {len(targets):,} validation images")

    loss = (gain(name, scores[0]) - gain(name, scores[1])) / task.spec.target_std
    if not loss <= allowed:
        raise UserError(
            f"int8 loses {loss:.4f} of {name}, over max_score_loss={allowed}, so it was not written. Raise that key "
            "to accept the loss, or export without quantize=."
        )
    return small


def _chosen_samples(
    checkpoint: Path, classifier: Classifier
) -> tuple[ImageDataModule, dict[str, list[Sample]], Tensor]:
    """Some training and validation images, and the targets that the latter had in the run, whatever they are now."""
    run = run_of(checkpoint)
    needs = "quantize=int8 measures its loss on the validation images of the checkpoint's run"
    if run is None or classifier.preprocess.takes_points:
        raise UserError(f"{needs}, and {checkpoint} has none. Give a run's folder, such as runs/NAME.")
    if "val" not in run.read_metrics():
        raise UserError(f"{needs}, and there are none. Train with data.val_fraction above 0.")
    try:
        data, listed = samples_of_run(run, classifier)
    except UserError as error:
        raise UserError(f"{needs}. Put them back where {run.config} says.\n{error}") from error

    random, scored = np.random.default_rng(0), read_predictions(run, "val", of_images=True)
    scored = scored.select(random.permutation(len(scored.ids))[: _MOST_IMAGES["val"]].tolist())
    trained = [image_id for image_id, split in run.read_splits().items() if split == "train"]
    chosen = {"train": random.permutation(trained)[: _MOST_IMAGES["train"]].tolist(), "val": scored.ids}
    if gone := [image_id for ids in chosen.values() for image_id in ids if image_id not in listed]:
        raise UserError(f"{needs}, and the data no longer has {some(gone, 3)}. Put them back under those names.")
    return data, {split: [listed[image_id] for image_id in ids] for split, ids in chosen.items()}, scored.targets


def _batches(data: ImageDataModule, samples: list[Sample], classifier: Classifier) -> Iterator[Feed]:
    preprocess, columns = classifier.preprocess, classifier.tasks.spec.inputs

    def read(sample: Sample) -> np.ndarray:
        try:
            return prepare_image(read_for(data.source(sample), preprocess).pixels, preprocess)
        except BadImageError as error:
            raise UserError(f"{sample.path} has changed since the run: {error}. Put it back.") from error

    for start in progress(range(0, len(samples), _BATCH), "Quantising"):
        batch = samples[start : start + _BATCH]
        images = torch.from_numpy(np.stack(list(in_threads(read, batch)))).permute(0, 3, 1, 2).contiguous()
        encoded = encode_columns(columns, cells_of(batch, [column.name for column in columns]))
        yield onnx_feed(images, columns, [encoded[:, at].contiguous() for at in range(len(columns))])
