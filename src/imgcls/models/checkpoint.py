"""The checkpoint format: a Lightning checkpoint of tensors and plain values that describes its own model."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from ..errors import UserError
from ..spec import DataSpec, Preprocess
from .classifier import Classifier, Network

FORMAT_VERSION = 1
_PREFIX = "classifier.net."


def describe(classifier: Classifier) -> dict[str, Any]:
    """The entries that we add to Lightning's."""
    return {
        "format_version": FORMAT_VERSION,
        "classifier": {
            "network": asdict(classifier.network),
            "spec": asdict(classifier.task.spec),
            "preprocess": asdict(classifier.preprocess),
            "precision": classifier.precision,
            "temperature": classifier.temperature,
            "thresholds": classifier.thresholds,
        },
    }


def read_checkpoint(path: Path) -> dict[str, Any]:
    advice = "Give a run's folder, or a file from its checkpoints/; if this was copied, copy it again."
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a foreign or cut file can fail anywhere in the unpickler
        raise UserError(f"{path} is not a whole checkpoint of this project. {advice}") from error
    if not isinstance(content, dict) or not isinstance(content.get("format_version"), int):
        raise UserError(
            f"{path} is not a checkpoint of this project. {advice} For bare weights: model.pretrained=FILE."
        )
    if content["format_version"] > FORMAT_VERSION:
        raise UserError(
            f"{path} has format {content['format_version']}, newer than the {FORMAT_VERSION} that this code reads. "
            "Update the code, or use the copy in the run's code/ folder."
        )
    return content


def restore_classifier(content: dict[str, Any], path: Path) -> Classifier:
    """The model, on the CPU and in evaluation mode."""
    try:
        saved = content["classifier"]
        classifier = Classifier(
            Network(**saved["network"]), DataSpec(**saved["spec"]), Preprocess(**saved["preprocess"])
        )
        classifier.precision = saved["precision"]
        _fill(classifier, content)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise UserError(
            f"{path} does not fit the network that it names. If that network's code has changed since, "
            f"take the old file from the run's code/ folder.\n{error}"
        ) from error
    return classifier.eval()


def load_classifier(path: Path) -> Classifier:
    return restore_classifier(read_checkpoint(path), path)


def load_weights(classifier: Classifier, path: Path) -> int:
    """Fill a classifier from one of its own checkpoints, and return that checkpoint's epoch, from 1."""
    content = read_checkpoint(path)
    _fill(classifier, content)
    return content["epoch"] + 1


def _fill(classifier: Classifier, content: dict[str, Any]) -> None:
    weights = content["state_dict"].items()
    classifier.net.load_state_dict({k.removeprefix(_PREFIX): v for k, v in weights if k.startswith(_PREFIX)})
    classifier.temperature = content["classifier"]["temperature"]
    classifier.thresholds = content["classifier"]["thresholds"]
