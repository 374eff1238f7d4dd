"""From a choice of network and weights to a `Classifier` that is sized for the data."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..errors import UserError
from ..images.fingerprints import ImageSet, TrainingRecord
from ..spec import DataSpec, Preprocess
from ..system.files import existing_path
from ..tasks.interface import ModelNeeds, TrainingData
from .checkpoint import read_checkpoint, restore_classifier
from .classifier import NETS, TIMM_NET, Classifier, Network, in_evaluation_mode
from .hub_models import ORIGINALS, find_on_hub, normalisation_of
from .weights import load_from_run, load_pretrained, published_config

_SMALL_SIZE, _USUAL_SIZE = (32, 32), (224, 224)


class ModelPlan:
    """What is known of the model before the data is read: its network, and the weights that it starts from.

    `target` and the keyword arguments are the keys of a file in configs/model. Those that are not named here are
    the network's own. `checkpoint` is one to take weights from; when `resuming`, its whole model is taken.
    """

    def __init__(
        self,
        target: str,
        label: str = "",
        checkpoint: Path | None = None,
        resuming: bool = False,
        /,
        *,
        pretrained: bool | str | Path = False,
        head_only: bool = False,
        frozen: str | Sequence[str] | None = (),
        tune_top: int | None = None,
        fit_head: bool = False,
        cache_frozen: bool | str = False,
        adamw_lr: float = 1e-3,
        head_lr_scale: float = 1.0,
        layer_decay: float = 1.0,
        channels_last: bool = False,
        **arguments: Any,
    ) -> None:
        if not target.startswith(f"{NETS}."):
            raise UserError(
                f"model._target_={target} must read {NETS}.FILE.CLASS: checkpoints load networks from no other folder."
            )
        given = {name: value for name, value in arguments.items() if value is not None}
        is_timm = target == f"{NETS}.{TIMM_NET}"  # another network may have arguments of these two names
        self.repository = given.pop("repository", None) if is_timm else None
        self.image_size = given.pop("image_size", None) if is_timm else None
        self.network = Network(target.removeprefix(f"{NETS}."), given, label, channels_last)
        self.published: dict[str, Any] = {}
        if "/" in (self.network.timm_name or "") and not resuming:
            self._follow_hub_name()
        elif self.repository and pretrained is True and not checkpoint:
            self.published = normalisation_of(self.repository)
        self.repository = self.repository or ORIGINALS.get(self.network.timm_name or "")
        self.checkpoint, self.resuming = checkpoint, resuming
        self.donor = restore_classifier(read_checkpoint(checkpoint), checkpoint) if checkpoint else None
        from_file = not checkpoint and pretrained not in (True, False)
        self.weights_file = existing_path(str(pretrained), "model.pretrained") if from_file else None
        self.has_weights = bool(checkpoint or pretrained)

        # The recipe for fine-tuning does not apply to random weights.
        layers = frozen if isinstance(frozen, list | tuple) else [frozen] if frozen else []
        self.frozen = [str(layer) for layer in layers] if self.has_weights else []
        self.head_lr_scale = head_lr_scale if self.has_weights else 1
        self.tune_top = tune_top if self.has_weights else None
        self.fit_head = fit_head and self.has_weights
        self.head_only, self.cache_frozen, self.adamw_lr = head_only, cache_frozen, adamw_lr

    def _follow_hub_name(self) -> None:
        found = find_on_hub(str(self.network.timm_name))
        key = "name" if self.network.builder == TIMM_NET else "timm_backbone"
        self.network = replace(
            self.network, arguments=found.arguments | self.network.arguments | {key: found.timm_name}
        )
        self.repository, self.published = found.repository, found.expected

    def expected_input(self) -> Preprocess:
        """The size, mean and deviation that the weights were trained with."""
        if self.donor:
            return self.donor.preprocess
        if self.network.builder != TIMM_NET and not self.network.timm_name:
            return _published_input({}, _SMALL_SIZE)
        from .nets.timm_net import timm_config

        expected = _published_input(timm_config(self.network.timm_name) | self.published, _SMALL_SIZE)
        patch = re.search(r"_patch(\d+)", str(self.network.timm_name))
        size = (self.image_size, self.image_size) if self.image_size else expected.size
        return replace(expected, size=size, patch=int(patch[1]) if patch else 1)

    def needs(self, inherited: ImageSet) -> ModelNeeds:
        """`inherited` is what its starting weights and its teacher have learned from."""
        spec = self.donor.tasks.spec if self.donor and self.resuming else None
        columns, classes = (spec.inputs, spec.classes) if spec else ((), ())
        return ModelNeeds(self.expected_input(), self.has_weights, None, TrainingRecord(inherited), columns, classes)

    def build(self, spec: DataSpec, preprocess: Preprocess, precision: str = "32-true") -> Classifier:
        if self.donor and self.resuming:
            classifier = Classifier(self.donor.network, spec, self.donor.preprocess, self.donor.net.train(), precision)
        else:
            classifier = Classifier(self.network, spec, preprocess, precision=precision)
            _check_output(classifier)
            self._load_weights(classifier)
        return self._frozen(classifier)

    def outline(self, spec: DataSpec, preprocess: Preprocess) -> Classifier:
        """On the meta device, with no weights: enough to count its operations."""
        with torch.device("meta"):
            return self._frozen(Classifier(self.network, spec, preprocess))

    def _frozen(self, classifier: Classifier) -> Classifier:
        classifier.freeze(self.frozen, self.head_only)
        if self.tune_top is not None:
            from .top_blocks import freeze_below_top

            freeze_below_top(classifier, self.tune_top)
        if classifier.preprocess.channels > 3 and not self.head_only:  # its filters start as copies of those for RGB
            for stem in [weight for weight in classifier.net.parameters() if weight.ndim == 4][:1]:
                stem.requires_grad_(True)
        if self.fit_head and not _has_linear_head(classifier):
            raise UserError("model.fit_head=true needs a network that ends in one linear layer with a bias. Remove it.")
        return classifier

    def _load_weights(self, classifier: Classifier) -> None:
        if not self.has_weights:
            return
        if self.donor and self.checkpoint:
            load_from_run(classifier, self.donor, self.checkpoint)
        else:
            load_pretrained(classifier, self.weights_file, self.repository)


def classifier_for(
    data: TrainingData | DataSpec | Sequence[str], net: str | nn.Module, pretrained: bool | str | Path
) -> Classifier:
    """What `ClassifierModule.for_data` trains. A network that is given as an object keeps the weights that it has."""
    if isinstance(net, str):
        plan = ModelPlan(f"{NETS}.{TIMM_NET}", "timm", name=net, pretrained=pretrained, channels_last=True)
        expected, has_weights = plan.expected_input(), plan.has_weights
    else:
        published = getattr(net, "pretrained_cfg", {})  # timm's networks have one
        expected, has_weights = _published_input(published, _USUAL_SIZE), bool(published)

    if isinstance(data, TrainingData):
        spec, preprocess = data.connect(ModelNeeds(expected, has_weights))
    else:
        preprocess = replace(expected, mean=(0.0,), std=(1.0,), by_loader=True)
        spec = data if isinstance(data, DataSpec) else DataSpec("multiclass", tuple(map(str, data)))

    if isinstance(net, str):
        return plan.build(spec, preprocess)
    classifier = Classifier(Network("", name=type(net).__name__), spec, preprocess, net)
    if not preprocess.by_loader:
        _check_output(classifier)
    return classifier


def _published_input(config: dict[str, Any], default_size: tuple[int, int]) -> Preprocess:
    height, width = config["input_size"][1:] if config else default_size
    return Preprocess(
        (height, width), mean=tuple(config.get("mean", [0.5] * 3)), std=tuple(config.get("std", [0.5] * 3))
    )


def _has_linear_head(classifier: Classifier) -> bool:
    head = classifier.head
    is_linear = isinstance(head, nn.Linear) or (isinstance(head, nn.Conv2d) and head.kernel_size == (1, 1))
    return is_linear and len(classifier.head_names()) == 2


def _check_output(classifier: Classifier) -> None:
    shape = classifier.preprocess.input_shape
    try:
        with torch.no_grad(), in_evaluation_mode(classifier):
            logits = classifier.image_logits(torch.zeros(2, *shape, device=classifier.scale.device))
    except (RuntimeError, AssertionError, ValueError) as error:
        if classifier.network.builder != TIMM_NET:  # the user's own network keeps its traceback
            error.add_note(f"The network was given two images of {shape}. data.image_size and data.channels set that.")
            raise
        size = published_config(classifier.network)["input_size"][-1]
        raise UserError(f"The network cannot take inputs of {shape}: {error}\nTry data.image_size={size}.") from error
    if logits.shape != (2, classifier.tasks.outputs):
        raise UserError(f"The network gives {tuple(logits.shape)} for 2 images, not (2, {classifier.tasks.outputs}).")
