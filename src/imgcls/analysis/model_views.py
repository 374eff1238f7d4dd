"""What a report says about the model itself: its size, and what it looked at when it erred."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch.utils.flop_counter import FlopCounterMode

from ..data.batching.batches import plain_batches
from ..data.preparing.prepared import PreparedData
from ..errors import UserError
from ..inference.members import Checkpoints, Weights, checkpoint_files, weighted_entries
from ..models.checkpoint import read_checkpoint, restore_classifier
from ..models.classifier import Classifier
from . import plots
from .gallery import Gallery
from .heatmaps import among_all_logits, grad_cam, overlay
from .pictures import pixels_for, thumbnail


class Models:
    """Those that made the predictions, the heaviest first. There are none if they have been deleted since."""

    def __init__(self, checkpoint: Checkpoints, weights: Weights = None) -> None:
        try:
            entries = sorted(weighted_entries(checkpoint, weights), key=lambda entry: -entry[1])
            self.files = [file for entry, _ in entries for file in checkpoint_files(entry)]
        except UserError:
            self.files = []
        self.first = _load(self.files[0]) if self.files else None

    def describe(self, target: str, epoch_seconds: Sequence[float]) -> dict[str, Any]:
        """Of the first."""
        if not (model := self.first):
            return {"facts": {}, "temperature": None, "thresholds": None}
        with FlopCounterMode(display=False) as counter:
            model.image_logits(torch.zeros(1, *model.preprocess.input_shape))
        parameters, is_alone = sum(parameter.numel() for parameter in model.parameters()), len(self.files) == 1
        facts = {} if is_alone else {"Models": f"{len(self.files)}; this is the first or the heaviest"}
        facts |= {
            "Network": model.network.arguments.get("name") or model.network.name,
            "Input": "×".join(map(str, model.preprocess.input_shape)),
            "Parameters": f"{parameters:,} ({parameters * 4 / 1e6:,.1f} MB)",
            "Multiply-adds an image": f"{counter.get_total_flops() // 2:,}",
        }
        if epoch_seconds:
            facts["Training"] = f"{len(epoch_seconds)} epochs in {sum(epoch_seconds):,.0f} s, {model.precision}"
        return {
            "facts": facts,
            "temperature": is_alone and model.temperatures[list(model.tasks).index(target)],
            "thresholds": is_alone and dict(zip(model.tasks.spec.classes, model.thresholds, strict=False)),
        }

    def heat_maps(self, rows: list[int], gallery: Gallery, target: str, fold_of: Mapping[str, int]) -> dict[int, str]:
        """After a cross-validation each comes from the fold that made the mistake, and else from the first model."""
        scored, images, maps = gallery.scored, gallery.inventory, {}
        if not (images and self.first) or self.first.own_forward:  # the network alone would explain other answers
            return {}
        for fold in sorted({fold_of.get(scored.ids[row], 0) for row in rows}):
            model = _load(self.files[fold]) if fold else self.first
            for row in (row for row in rows if fold_of.get(scored.ids[row], 0) == fold):
                if (position := gallery.positions[row]) is None:
                    continue
                pixels, wrong, task = (
                    pixels_for(model.preprocess, images, position),
                    scored.select([row]),
                    model.tasks[target],
                )
                # What raised the answer given, over the true one. An uncertain label is NaN.
                direction = task.loss_targets(task.decide(wrong.predictions)) - task.loss_targets(wrong.targets)
                direction = among_all_logits(direction.nan_to_num(0), model.tasks, target)
                if (heat := grad_cam(model, pixels[None], direction)) is not None:
                    maps[row] = thumbnail(overlay(pixels, heat[0]))
        return maps


def decision_regions(model: Classifier, data: PreparedData) -> Figure:
    training = data.indices("train")
    points = next(plain_batches(data, training, len(training))).images.reshape(-1, 2).numpy()
    reach = 1.1 * float(abs(points).max())
    grid = np.stack(np.meshgrid(*[np.linspace(-reach, reach, 200, dtype=np.float32)] * 2), axis=-1)
    probability = model.activate(model(torch.from_numpy(grid).reshape(-1, 2, 1, 1)))[:, -1].reshape(200, 200)
    return plots.decision_regions(probability.numpy(), reach, points, data.targets[training].numpy())


def _load(file: Path) -> Classifier:
    return restore_classifier(read_checkpoint(file), file).requires_grad_(False)
