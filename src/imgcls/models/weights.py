"""Starting weights: timm's, a file's, or another run's."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..errors import UserError, some
from ..spec import LONE, about
from ..system.console import log
from ..tasks.targets import Tasks
from .classifier import TIMM_NET, Classifier, Network
from .hub import OTHERWISE, download
from .hub_models import with_timm_names
from .nets.layer_pool import LayerPool


def published_config(network: Network) -> dict[str, Any]:
    """timm's record of the weights of the network, or of its backbone; empty for other networks."""
    if not network.timm_name:
        return {}
    from .nets.timm_net import timm_config

    return timm_config(network.timm_name)


def load_pretrained(classifier: Classifier, file: Path | None, repository: str | None = None) -> None:
    """Fill the body, or the timm backbone, from a file, the hub or timm's download. The head starts at zero."""
    config, source = published_config(classifier.network), file or repository
    if repository and not file:
        file = Path(download(repository))
    weights = _read_weights(file) if file else None
    if config:
        weights = _adapted_by_timm(classifier, config, weights, file)
    if weights is None:
        raise UserError(f"There are no published weights for this network. {OTHERWISE}")
    if "timm_backbone" in classifier.network.arguments:
        _backbone_of(classifier).load_state_dict(weights)
    else:
        if isinstance(classifier.net, LayerPool):
            weights = {f"backbone.{name}": tensor for name, tensor in weights.items()}
        _copy_body(classifier, weights, f"model.pretrained={file or 'true'}")
    log.info(f"Pretrained weights: {source or config.get('hf_hub_id') or config['url']}")


def _backbone_of(classifier: Classifier) -> torch.nn.Module:
    for layer in classifier.net.modules():
        if hasattr(layer, "pretrained_cfg"):
            return layer
    raise UserError("The network must keep its `backbone` argument whole, as an attribute, to get its weights.")


def load_from_run(classifier: Classifier, donor: Classifier, path: Path) -> None:
    ours, theirs = classifier.network, donor.network
    if (ours.builder, ours.architecture) != (theirs.builder, theirs.architecture):
        named = f" model.name={theirs.arguments['name']}" if theirs.name == "timm" else ""
        raise UserError(f"init_from: {path} holds another network. Add model={theirs.name}{named}.")
    weights, own = donor.net.state_dict(), classifier.net.state_dict()
    if weights.keys() != own.keys() and _unnumbered(weights) == _unnumbered(own):
        weights = dict(
            zip(own, weights.values(), strict=True)
        )  # a layer without weights, such as dropout, came or went
    _copy_body(classifier, weights, f"init_from={path}")
    rows = _shared_outputs(classifier.tasks, donor.tasks)
    counts = classifier.tasks.outputs, donor.tasks.outputs
    head = {name: own[name] for name in classifier.head_names()}
    if not (rows and weights.keys() == own.keys() and _copy_head(head, weights, rows, counts)):
        log.info(f"Starting from {path}: the body is kept, and the head is new, as the classes or the layers differ")
    else:
        if classifier.fusion and donor.fusion and donor.tasks.spec.inputs == classifier.tasks.spec.inputs:
            classifier.fusion.gates.load_state_dict(donor.fusion.gates.state_dict())
            classifier.fusion.hidden.load_state_dict(donor.fusion.hidden.state_dict())
            _copy_head(classifier.fusion.output.state_dict(), donor.fusion.output.state_dict(), rows, counts)
        new = f", with {counts[0] - len(rows):,} of its {counts[0]:,} outputs new" * (len(rows) < counts[0])
        log.info(f"Starting from {path}, head included{new}")
    if lost := _lost_answers(classifier.tasks, donor.tasks):
        log.warning(
            f"The new model will lack {some(lost, 30)}, which {path} has. To keep those answers, train on the earlier "
            "data too."
        )


def _counterparts(ours: Tasks, theirs: Tasks) -> dict[str, str]:
    """Their name for each target of ours that they have. A lone target has no name, and is known by its classes."""
    if (LONE in ours) == (LONE in theirs):
        return {name: name for name in ours if name in theirs}
    pairs = [(one, other) for one in ours for other in theirs if set(ours[one].classes) & set(theirs[other].classes)]
    return dict(pairs) if len(pairs) == 1 else {}


def _lost_answers(ours: Tasks, theirs: Tasks) -> list[str]:
    kept = {their_name: set(ours[name].classes) for name, their_name in _counterparts(ours, theirs).items()}
    lost = []
    for name, task in theirs.items():
        if name not in kept and name != LONE:
            lost.append(f"the target {name}")
        else:
            lost += [about(name, each) for each in task.classes if each not in kept.get(name, ())]
    return lost


def _shared_outputs(ours: Tasks, theirs: Tasks) -> dict[int, int]:
    """For each logit of ours, the place of the one that means the same among theirs."""
    names = _counterparts(ours, theirs)
    places = {meaning: at for at, meaning in enumerate(_meanings(theirs))}
    own = [(names.get(name), *rest) for name, *rest in _meanings(ours)]
    return {at: places[meaning] for at, meaning in enumerate(own) if meaning in places}


def _meanings(tasks: Tasks) -> Iterator[tuple[Any, ...]]:
    """What each logit stands for. The only one of a binary task or a regression needs all the classes to be the same."""
    for name, task in tasks.items():
        subjects = task.classes if task.outputs == len(task.classes) else [task.classes]
        yield from ((name, task.several_labels, subject) for subject in subjects)


def _copy_head(
    own: dict[str, Tensor], theirs: dict[str, Tensor], rows: dict[int, int], counts: tuple[int, int]
) -> bool:
    """Fill the tensors if they all fit. Of those with a row for each output, only the `rows` are taken."""
    by_row = {name for name in own if own[name].shape[:1] + theirs[name].shape[:1] == counts}
    for name, tensor in own.items():
        start = 1 if name in by_row else 0
        if tensor.shape[start:] != theirs[name].shape[start:]:
            return False
    for name, tensor in own.items():
        if name in by_row:
            tensor[list(rows)] = theirs[name][list(rows.values())].to(tensor)
        else:
            tensor.copy_(theirs[name])
    return True


def _unnumbered(weights: dict[str, Tensor]) -> list[str]:
    return [re.sub(r"\d+", "", name) for name in weights]


def _copy_body(classifier: Classifier, weights: dict[str, Tensor], source: str) -> None:
    head, own = classifier.head_names(), classifier.net.state_dict()
    body = {name: tensor for name, tensor in own.items() if name not in head}
    if unfit := [name for name, tensor in body.items() if name not in weights or weights[name].shape != tensor.shape]:
        raise UserError(
            f"{source} does not fit the network: {some(unfit, 4)} are missing or of another shape. "
            "Use the model, data.image_size and data.channels that the weights were made for."
        )
    classifier.net.load_state_dict({name: weights[name] for name in body}, strict=False)
    # A zero head sends no noise into the body in the first steps. A deeper head would never leave zero.
    matrices = [
        parameter for name, parameter in classifier.net.named_parameters() if name in head and parameter.ndim > 1
    ]
    if len(matrices) == 1 and isinstance(classifier.head, torch.nn.Linear | torch.nn.Conv2d):
        torch.nn.init.zeros_(matrices[0])


def _read_weights(file: Path) -> dict[str, Tensor]:
    from timm.models import load_state_dict

    try:
        weights = load_state_dict(str(file), weights_only=True)
    except Exception as error:  # as in read_checkpoint
        raise UserError(f"model.pretrained: {file} is not a whole state dict or safetensors file.") from error
    if any(name.startswith("classifier.net.") for name in weights):
        raise UserError(f"{file} is a run's checkpoint. Pass it as init_from=, in place of model.pretrained=.")
    if any("embeddings.patch_embeddings" in name or "embedder.embedder" in name for name in weights):
        return with_timm_names(weights)
    return weights


def _adapted_by_timm(
    classifier: Classifier, config: dict[str, Any], weights: dict[str, Tensor] | None, file: Path | None
) -> dict[str, Tensor] | None:
    """timm fits the first layer to grey images, and a transformer's positions to the image size."""
    import timm

    from .nets.timm_net import timm_arguments

    network = classifier.network
    arguments: dict[str, Any] = dict(network.arguments) if network.builder == TIMM_NET else {"name": network.timm_name}
    name = arguments.pop("name")
    if weights is not None:
        # With no head on either side timm loads strictly; otherwise a wrong file would load nothing, silently.
        heads = config.get("classifier") or ()
        prefixes = tuple(f"{head}." for head in ([heads] if isinstance(heads, str) else heads))
        body = {key: tensor for key, tensor in weights.items() if not key.startswith(prefixes)}
        overlay: dict[str, Any] = {"state_dict": body, "num_classes": 0, "label_offset": 0, "custom_load": False}
    elif config.get("hf_hub_id"):
        repository, filename = config["hf_hub_id"].partition("@")[0], config.get("hf_hub_filename")
        overlay = {"file": download(repository, filename or "model.safetensors"), "custom_load": False}
    else:
        return None
    arguments = timm_arguments(classifier.preprocess.input_shape, name, arguments)
    try:
        return timm.create_model(name, True, None, overlay, num_classes=0, **arguments).state_dict()
    except (RuntimeError, KeyError) as error:
        raise UserError(
            f"model.pretrained: {file or 'the download'} does not fit {name}. {str(error)[:400]}"
        ) from error
