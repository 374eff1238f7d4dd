"""The checkpoint format: a Lightning checkpoint of tensors and plain values that describes its own model.

Format 2 adds `preprocess.by_loader`, `own_forward` and Lightning's hyperparameters. A checkpoint of format 1 reads
as one that has none of these. Format 3 adds `learned_from`, `mismatch`, and the spec's `targets` and `inputs`.
"""

import hashlib
import io
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from ..errors import UserError
from ..images.fingerprints import FINGERPRINT, ImageSet, TrainingRecord
from ..spec import DataSpec, Preprocess
from ..system.console import log
from ..system.files import write_atomically
from .accelerators import AUTOCAST_TYPES
from .classifier import Classifier, Network

FORMAT_VERSION = 3
_PREFIX = "classifier."


def describe(classifier: Classifier) -> dict[str, Any]:
    """The entries that we add to Lightning's."""
    return {
        "format_version": FORMAT_VERSION,
        "classifier": {
            "network": asdict(classifier.network),
            "spec": asdict(classifier.tasks.spec),
            "preprocess": asdict(classifier.preprocess),
            "precision": classifier.precision,
            "temperature": classifier.temperatures if classifier.tasks.spec.targets else classifier.temperatures[0],
            "thresholds": classifier.thresholds,
        },
        "learned_from": {
            "inherited": _stored_images(classifier.record.inherited),
            "own": _stored_images(classifier.record.own),
            "data_digest": classifier.record.data_digest,
        },
    }


def training_record(content: dict[str, Any]) -> TrainingRecord:
    """Empty for a checkpoint of format 1 or 2."""
    if not (saved := content.get("learned_from")):
        return TrainingRecord()
    inherited, own = (
        ImageSet(saved[part]["fingerprints"].cpu().numpy().view(FINGERPRINT), frozenset(saved[part]["ids"]))
        for part in ("inherited", "own")
    )
    return TrainingRecord(inherited, own, saved["data_digest"])


def _stored_images(images: ImageSet) -> dict[str, Any]:
    return {"fingerprints": torch.from_numpy(images.fingerprints.view(np.uint8).copy()), "ids": sorted(images.ids)}


def add_description(checkpoint: dict[str, Any], classifier: Classifier, precision: str, own_forward: str) -> None:
    """Complete the checkpoint that Lightning has made. `own_forward` names a module that changes the logits."""
    checkpoint.update(describe(classifier))
    saved = checkpoint["classifier"]
    saved["precision"] = precision if precision in AUTOCAST_TYPES else "32-true"
    if shape := classifier.seen_shape:
        saved["preprocess"] |= {"channels": shape[0], "size": shape[1:]}
    if (extremes := classifier.seen_extremes) is not None and (extremes[0] < -0.1 or extremes[1] > 1.1):
        saved["mismatch"] = (
            "Its DataLoader gave values outside 0 to 1, and a checkpoint cannot repeat what that loader did. Use "
            "trainer.predict with the loader, or train on one of our DataModules."
        )
    if own_forward:
        saved["own_forward"] = own_forward
    # One object among them, such as a Path, and the checkpoint would not load with weights_only=True.
    hyperparameters = checkpoint.get("hyper_parameters", {})
    checkpoint["hyper_parameters"] = {name: value for name, value in hyperparameters.items() if _is_plain(value)}


def restore_calibration(classifier: Classifier, checkpoint: dict[str, Any]) -> None:
    """All that training changes beside the weights."""
    stored = checkpoint["classifier"]["temperature"]
    classifier.temperatures = stored if isinstance(stored, list) else [stored] * len(classifier.tasks)
    classifier.thresholds = checkpoint["classifier"]["thresholds"]
    classifier.record = training_record(checkpoint)


def write_checkpoint(path: Path, content: dict[str, Any]) -> None:
    packed = io.BytesIO()  # written straight to a file, a full disk would surface as an obscure error
    torch.save(content, packed)
    with write_atomically(path, binary=True) as file:
        file.write(packed.getbuffer())


def write_classifier(path: Path, classifier: Classifier) -> None:
    """For a model that no Trainer has made."""
    weights = {_PREFIX + name: tensor.cpu() for name, tensor in classifier.state_dict().items()}
    write_checkpoint(
        path, describe(classifier) | {"state_dict": weights, "pytorch-lightning_version": version("pytorch-lightning")}
    )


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
    if content["format_version"] < 3 and content.get("hyper_parameters", {}).get("metric") == "quadratic_kappa":
        spec = content["classifier"]["spec"]  # its kappa took the classes' places for grades, and must go on so
        spec["decisions"] = spec.get("decisions", {}) | {"class_order": list(spec["classes"])}
    return content


def restore_classifier(content: dict[str, Any], path: Path, net: nn.Module | None = None) -> Classifier:
    """The model, on the CPU and in evaluation mode. `net` is needed where it was trained from such an object."""
    try:
        saved = content["classifier"]
        network = Network(**saved["network"])
        if not network.builder and net is None:
            raise UserError(
                f"{path} holds a {network.name}, which it cannot rebuild. In Python, pass one as net=. For the "
                "commands, put that network in models/nets and choose it with model=."
            )
        classifier = Classifier(network, DataSpec.from_plain(saved["spec"]), Preprocess(**saved["preprocess"]), net)
        classifier.precision, classifier.own_forward = saved["precision"], saved.get("own_forward", "")
        classifier.mismatch, weights = saved.get("mismatch", ""), content["state_dict"].items()
        classifier.load_state_dict({k.removeprefix(_PREFIX): v for k, v in weights if k.startswith(_PREFIX)})
        restore_calibration(classifier, content)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise UserError(
            f"{path} does not fit the network that it names. If that network's code has changed since, "
            f"take the old file from the run's code/ folder.\n{error}"
        ) from error
    return classifier.eval()


def load_classifier(path: Path, net: nn.Module | None = None) -> Classifier:
    """The model to predict with. It is refused if it would not compute what was trained and scored."""
    classifier = restore_classifier(read_checkpoint(path), path, net)
    if classifier.own_forward:
        raise UserError(
            f"{path} was trained by {classifier.own_forward}, whose forward() changes the logits, and a checkpoint "
            "holds only the network. Move that change into a network in models/nets, or predict in Python with "
            f"{classifier.own_forward}.load_from_checkpoint."
        )
    if classifier.mismatch:
        raise UserError(f"{path} would not predict what it was scored on. {classifier.mismatch}")
    if classifier.preprocess.by_loader:
        log.warning(
            f"{path} was trained on a DataLoader of your own. Images are now stretched to "
            f"{classifier.preprocess.size} and scaled to 0..1. If that loader did more, such as cropping, use "
            "trainer.predict with the loader instead."
        )
    return classifier


def weights_digest(classifier: Classifier) -> str:
    """Tells whether something that was computed from a model still belongs to it."""
    digest = hashlib.sha256()
    for tensor in classifier.net.state_dict().values():
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return all(map(_is_plain, value.items() if isinstance(value, dict) else value))
    return value is None or type(value) in (bool, int, float, str)
