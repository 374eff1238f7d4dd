"""Scoring a split, and the files that hold the result."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from ..data.datamodule import ImageDataModule
from ..data.samples import Finding
from ..data.tables import write_table
from ..hardware import autocast
from ..inference.columns import as_rows, prediction_columns
from ..metrics import PER_CLASS, metric_names, score
from ..models.classifier import Classifier
from ..models.parallel import gather_once
from ..runs import RunFolder
from ..tasks import Task


@torch.inference_mode()
def predict_split(
    classifier: Classifier, data: ImageDataModule, split: str, batches: int | None = None
) -> tuple[list[str], Tensor, Tensor]:
    """Ids, predictions and targets. Every rank takes part, and every image counts once."""
    device, steps = classifier.scale.device, []
    with autocast(device.type, classifier.precision):
        for batch in islice(data.scoring_dataloader(split), batches):
            steps.append((batch.indices, classifier(batch.images.to(device, non_blocking=True)), batch.targets))
    indices, logits, targets = gather_once(steps)
    ids = [data.inventory.samples[at].id for at in indices.tolist()]
    return ids, classifier.task.rounded(classifier.activate(logits)), targets


def save_predictions(
    run: RunFolder, split: str, task: Task, ids: Sequence[str], predictions: Tensor, targets: Tensor
) -> dict[str, Any]:
    """Write predictions/SPLIT.csv, and return the split's entry for metrics.json."""
    parts = (
        {"image_id": ids[at : at + 1000], "truth": task.decode(targets[at : at + 1000])}
        | prediction_columns(task, predictions[at : at + 1000])
        for at in range(0, len(ids), 1000)
    )
    header = ["image_id", "truth", *prediction_columns(task, predictions[:1])]
    write_table(run.predictions(split), header, (row for part in parts for row in as_rows(task, part)))

    scores = score(task.spec, predictions, targets, metric_names(task.spec))
    entry = {"count": len(ids)} | {name: None if math.isnan(value) else value for name, value in scores.items()}
    if task.classes:
        columns = {"count": task.class_counts(targets).tolist(), **score(task.spec, predictions, targets, PER_CLASS)}
        by_class = {name: {key: values[at] for key, values in columns.items()} for at, name in enumerate(task.classes)}
        return entry | {"per_class": by_class}
    return entry


def save_skipped(run: RunFolder, faults: Sequence[Finding]) -> None:
    if faults:
        write_table(
            run.path / "skipped.csv", ["image_id", "reason"], ((fault.image_id, fault.detail) for fault in faults)
        )


def summarise(metrics: dict[str, Any], names: Sequence[str]) -> list[str]:
    """A line for each scored split."""
    lines = []
    for split in ("val", "oof", "test"):
        if entry := metrics.get(split):
            scores = [f"{name} {entry[name]:.4f}" for name in dict.fromkeys(names) if entry.get(name) is not None]
            lines.append(f"{split}: {', '.join(scores)} on {entry['count']:,} images")
    return lines
