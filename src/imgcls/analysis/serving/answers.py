"""What the server says about one uploaded file. The numbers come from the `Predictor` that `predict` uses."""

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.functional import one_hot

from ...errors import UserError, some
from ...evaluation.columns import answer_columns
from ...images.picture import BadImageError
from ...images.reader import read_for
from ...images.resizing import prepare_image, stretch
from ...inference.predictor import Predictor
from ...inference.unknown import UnknownDetector
from ...spec import LONE
from ...system.console import log
from ...tasks.input_columns import describe_gaps
from ...tasks.kinds import Task
from ..heatmaps import among_all_logits, grad_cam, overlay
from ..pictures import thumbnail

_PICTURE_SIDE = 384


class ServedModel:
    """A predictor that several requests can share, with heat maps and the check for unfamiliar images."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        self.classifier = predictor.members[0].classifier  # in an ensemble, the first model draws the heat maps
        if self.classifier.preprocess.takes_points:
            raise UserError("This model classifies points (x, y). serve needs a model that was trained on images.")
        self.detector: UnknownDetector | None = None
        try:
            self.detector = UnknownDetector(predictor)
        except UserError as error:
            log.warning(f"The server works, but it cannot tell whether an image is unknown. {error}")
        # One image at a time: heat maps hook into the network, and a large image takes much memory to decode.
        self.lock = threading.Lock()

    def answer(self, file: Path, cells: Mapping[str, str] | None = None, with_pictures: bool = False) -> dict[str, Any]:
        """The label, and where there are classes their probabilities. An unreadable file raises BadImageError.

        `cells` are the image's input columns. Under `data.targets`, each column's answer is under `targets`.
        """
        tasks, inputs, cells = self.predictor.tasks, self.predictor.inputs, cells or {}
        if missing := [column.name for column in inputs if column.name not in cells]:
            raise UserError(f"The model needs {some(missing)} too. Send each as a field: -F {missing[0]}=VALUE")
        row = {column.name: [cells[column.name].strip()] for column in inputs}
        with self.lock:
            (outputs,) = self.predictor.outputs([file], self.detector is not None, cells=row)
            predictions, problem = outputs.predictions, outputs.errors[0]
            if problem:
                raise BadImageError(problem.replace(str(file), "the file"))
            own = tasks.split_predictions(predictions)
            answers = {name: _answer_of(task, own[name]) for name, task in tasks.items()}
            answer: dict[str, Any] = answers.get(LONE) or {"targets": answers}
            answer["unknown"] = self.detector.flags_of(outputs)[0] if self.detector else None
            if gaps := describe_gaps(inputs, row):
                answer["warnings"] = gaps
            return answer | self._pictures(file, *next(iter(own.items()))) if with_pictures else answer

    def _pictures(self, file: Path, target: str, predictions: Tensor) -> dict[str, str]:
        """The image as it was read, and a heat map of what raised its likeliest class, or its number."""
        preprocess, task = self.classifier.preprocess, self.classifier.tasks[target]
        picture = read_for(file, preprocess).pixels
        pixels = prepare_image(picture, preprocess)
        direction = one_hot(predictions.argmax(dim=1), predictions.shape[1]).float()
        if task.outputs < predictions.shape[1]:  # two classes share one logit
            direction = direction[:, 1:] - direction[:, :1]
        elif task.classes and not task.several_labels:  # what raises or lowers all the classes alike explains nothing
            direction -= direction.mean()
        direction = among_all_logits(direction, self.classifier.tasks, target)
        heat = None if self.classifier.own_forward else grad_cam(self.classifier, np.array([pixels]), direction)
        pictures = {"image": thumbnail(picture, _PICTURE_SIDE), "heat": ""}
        if heat is not None:
            # A padded or cropped input does not cover the picture, so the map is then drawn on the input.
            ground = picture if preprocess.resize == "stretch" else pixels
            scale = _PICTURE_SIDE / max(ground.shape[:2])
            ground = stretch(ground, (max(1, round(ground.shape[0] * scale)), max(1, round(ground.shape[1] * scale))))
            pictures["heat"] = thumbnail(overlay(ground, heat[0]), _PICTURE_SIDE)
        return pictures


def _answer_of(task: Task, predictions: Tensor) -> dict[str, Any]:
    answer = {name: cells[0] for name, cells in answer_columns(task, predictions).items()}
    if task.classes:
        answer["probabilities"] = dict(zip(task.classes, predictions[0].tolist(), strict=True))
    return answer
