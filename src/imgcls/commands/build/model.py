"""The classifier: its network, sized from the data, with its starting weights."""

from pathlib import Path

import torch
from omegaconf import DictConfig

from ...errors import UserError
from ...inference.members import single_checkpoint
from ...models.checkpoint import load_classifier
from ...models.classifier import NETS, Classifier, Network
from ...models.weights import load_from_run, load_pretrained, published_config
from ...spec import DataSpec, Preprocess
from ...system.console import log
from ...system.files import existing_path
from ..config.stored import plain
from .objects import blaming, switch

# How the network is trained. The other keys under `model` are its arguments.
_RECIPE_KEYS = ("pretrained", "head_only", "frozen", "adamw_lr", "head_lr_scale", "channels_last")
_SMALL_SIZE = (32, 32)


class ModelPlan:
    """What is known of the model before the data is read."""

    def __init__(self, cfg: DictConfig) -> None:
        self.cfg = cfg
        settings = {key: value for key, value in plain(cfg.model).items() if key not in _RECIPE_KEYS}
        target = settings.pop("_target_")
        if not target.startswith(f"{NETS}."):
            raise UserError(
                f"model._target_={target} must read {NETS}.FILE.CLASS: checkpoints load networks from no other folder."
            )
        arguments = {key: value for key, value in settings.items() if value is not None}
        name, channels_last = cfg.record.choices.get("model", ""), switch(cfg, "model.channels_last")
        self.network = Network(target.removeprefix(f"{NETS}."), arguments, name, channels_last)

        self.donor_path: Path | None = single_checkpoint(cfg.init_from, "init_from") if cfg.init_from else None
        self.donor = load_classifier(self.donor_path) if self.donor_path else None
        pretrained = False if self.donor else cfg.model.pretrained
        self.weights_file = None if pretrained in (True, False) else existing_path(str(pretrained), "model.pretrained")
        self.has_weights = bool(self.donor or pretrained)
        if cfg.data.normalize == "auto":
            cfg.data.normalize = "weights" if self.has_weights else "data"

    def expected_input(self) -> Preprocess:
        if self.donor:
            return self.donor.preprocess
        config = published_config(self.network)
        size = tuple(config["input_size"][1:]) if config else _SMALL_SIZE
        return Preprocess(size, mean=tuple(config.get("mean", [0.5] * 3)), std=tuple(config.get("std", [0.5] * 3)))

    def build(self, spec: DataSpec, preprocess: Preprocess) -> Classifier:
        torch.manual_seed(self.cfg.seed)
        with blaming("model", AssertionError):
            classifier = Classifier(self.network, spec, preprocess)
        _try_forward(classifier)
        if self.donor and self.donor_path:
            load_from_run(classifier, self.donor, self.donor_path)
        elif self.has_weights:
            load_pretrained(classifier, self.weights_file)
        else:  # the fine-tuning recipe does not apply
            self.cfg.model.frozen, self.cfg.model.head_lr_scale = [], 1
        return classifier


def freeze(cfg: DictConfig, classifier: Classifier) -> None:
    frozen = plain(cfg.model.frozen) or []
    classifier.freeze(
        [str(name) for name in (frozen if isinstance(frozen, list) else [frozen])], switch(cfg, "model.head_only")
    )
    sizes = [(parameter.numel(), parameter.requires_grad) for parameter in classifier.parameters()]
    channels, height, width = classifier.preprocess.input_shape
    log.info(
        f"Model: {cfg.model.get('name') or classifier.network.name}, {sum(size for size, _ in sizes):,} parameters "
        f"({sum(size for size, trained in sizes if trained):,} trained), input {channels}×{height}×{width}"
    )


def _try_forward(classifier: Classifier) -> None:
    shape = classifier.preprocess.input_shape
    try:
        with torch.no_grad():
            logits = classifier.eval()(torch.zeros(2, *shape))
    except (RuntimeError, AssertionError, ValueError) as error:
        size = published_config(classifier.network).get("input_size", [224])[-1]
        raise UserError(f"The network cannot take inputs of {shape}: {error}\nTry data.image_size={size}.") from error
    if logits.shape != (2, classifier.task.outputs):
        raise UserError(f"The network gives {tuple(logits.shape)} for 2 images, not (2, {classifier.task.outputs}).")
    classifier.train()
