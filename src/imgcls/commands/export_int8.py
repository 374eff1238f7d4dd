"""The part of `imgcls export` behind `quantize=int8`. It scores both models on the run's own validation images."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from omegaconf import DictConfig

from ..data.datamodule import ImageDataModule
from ..data.images import BadImageError, in_threads, prepare_image, read_for
from ..data.samples import Sample
from ..data.table_writer import read_written_table
from ..data.targets import encode_targets
from ..errors import UserError
from ..evaluation.metrics import gain, score
from ..inference.quantize import run_timed, to_int8
from ..models.classifier import Classifier
from ..runs.folder import RunFolder
from ..spec import Preprocess
from ..system.console import log, progress
from .config.stored import load_config
from .config.values import require_number
from .stored_data import instantiate_stored_data

_MOST_IMAGES = {"train": 128, "val": 2000}
_BATCH = 8


def quantized(cfg: DictConfig, content: bytes, classifier: Classifier, checkpoint: Path) -> bytes:
    allowed = require_number(cfg, "max_score_loss", "such as 0.015")
    data, samples = _samples_of_run(checkpoint, classifier)
    small = to_int8(content, _batches(data, samples["train"], classifier.preprocess))

    task, name = classifier.task, classifier.task.headline[0]
    targets, scores, speeds = encode_targets(task, samples["val"]), [], []
    for model in (content, small):
        predictions, speed = run_timed(model, _batches(data, samples["val"], classifier.preprocess))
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


def _samples_of_run(checkpoint: Path, classifier: Classifier) -> tuple[ImageDataModule, dict[str, list[Sample]]]:
    run = RunFolder(checkpoint.parent.parent)
    needs = "quantize=int8 measures its loss on the validation images of the checkpoint's run"
    if not run.split.exists() or classifier.preprocess.takes_points:
        raise UserError(f"{needs}, and {checkpoint} has none. Give a run's folder, such as runs/NAME.")
    try:
        data = instantiate_stored_data(load_config(run))
        data.follow(classifier.task.spec, classifier.preprocess)
        listed = [sample for sample in data.make_listing().samples if not sample.fault]
    except UserError as error:
        raise UserError(f"{needs}. Put them back where {run.config} says.\n{error}") from error
    split_of = {row["image_id"]: row["split"] for row in read_written_table(run.split)}
    shuffled = [listed[at] for at in np.random.default_rng(0).permutation(len(listed))]
    samples = {
        split: [sample for sample in shuffled if split_of.get(sample.id) == split][:most]
        for split, most in _MOST_IMAGES.items()
    }
    if not all(samples.values()):
        raise UserError(f"{needs}, and there are none. Train with data.val_fraction above 0.")
    return data, samples


def _batches(data: ImageDataModule, samples: list[Sample], preprocess: Preprocess) -> Iterator[np.ndarray]:
    def read(sample: Sample) -> np.ndarray:
        try:
            return prepare_image(read_for(data.source(sample), preprocess).pixels, preprocess)
        except BadImageError as error:
            raise UserError(f"{sample.path} has changed since the run: {error}. Put it back.") from error

    for start in progress(range(0, len(samples), _BATCH), "Quantising"):
        yield np.stack(list(in_threads(read, samples[start : start + _BATCH]))).transpose(0, 3, 1, 2).copy()
