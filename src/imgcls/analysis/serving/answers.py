"""What the server says about one uploaded file. The numbers come from the `Predictor` that `predict` uses."""

import threading
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.functional import one_hot

from ...errors import UserError
from ...evaluation.columns import prediction_columns
from ...images.picture import BadImageError
from ...images.reader import read_for
from ...images.resizing import prepare_image, stretch
from ...inference.predictor import Predictor
from ...inference.unknown import UnknownDetector
from ...system.console import log
from ..heatmaps import grad_cam, overlay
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

    def answer(self, file: Path, with_pictures: bool = False) -> dict[str, Any]:
        """The label, and where there are classes their probabilities. An unreadable file raises BadImageError."""
        with self.lock:
            (outputs,) = self.predictor.outputs([file], with_embeddings=self.detector is not None)
            predictions, problem = outputs.predictions, outputs.errors[0]
            if problem:
                raise BadImageError(problem.replace(str(file), "the file"))
            columns = prediction_columns(self.predictor.task, predictions)
            answer: dict[str, Any] = {name: columns[name][0] for name in ("label", "confidence") if name in columns}
            if self.predictor.classes:
                answer["probabilities"] = dict(zip(self.predictor.classes, predictions[0].tolist(), strict=True))
            answer["unknown"] = self.detector.flags_of(outputs)[0] if self.detector else None
            return answer | self._pictures(file, predictions) if with_pictures else answer

    def _pictures(self, file: Path, predictions: Tensor) -> dict[str, str]:
        """The image as it was read, and a heat map of what raised its likeliest class, or its number."""
        preprocess = self.classifier.preprocess
        picture = read_for(file, preprocess).pixels
        pixels = prepare_image(picture, preprocess)
        direction = one_hot(predictions.argmax(dim=1), predictions.shape[1]).float()
        task = self.classifier.task
        if task.outputs < predictions.shape[1]:  # two classes share one logit
            direction = direction[:, 1:] - direction[:, :1]
        elif task.classes and not task.several_labels:  # what raises or lowers all the classes alike explains nothing
            direction -= direction.mean()
        heat = None if self.classifier.own_forward else grad_cam(self.classifier, np.array([pixels]), direction)
        pictures = {"image": thumbnail(picture, _PICTURE_SIDE), "heat": ""}
        if heat is not None:
            # A padded or cropped input does not cover the picture, so the map is then drawn on the input.
            ground = picture if preprocess.resize == "stretch" else pixels
            scale = _PICTURE_SIDE / max(ground.shape[:2])
            ground = stretch(ground, (max(1, round(ground.shape[0] * scale)), max(1, round(ground.shape[1] * scale))))
            pictures["heat"] = thumbnail(overlay(ground, heat[0]), _PICTURE_SIDE)
        return pictures
