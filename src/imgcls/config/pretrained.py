"""The network of `model=` with its published weights, for the commands that embed images and train nothing."""

from dataclasses import replace

from omegaconf import DictConfig

from ..data.augment import Augmentation
from ..data.preparing.preprocessing import choose_input, choose_preprocess
from ..errors import UserError
from ..models.classifier import Classifier
from ..models.plan import ModelPlan
from ..spec import DataSpec
from .nodes import plain
from .stored.config_file import make_paths_absolute
from .targets import checking_keys


def pretrained_classifier(cfg: DictConfig) -> Classifier:
    """Its head has learned nothing, so only its embeddings mean anything."""
    make_paths_absolute(cfg)
    keys = plain(cfg.model)
    plan = ModelPlan(keys.pop("_target_"), cfg.record.choices.model, **keys)
    if not plan.has_weights:
        raise UserError(f"model={cfg.record.choices.model} has no pretrained weights. Choose one such as dinov2_small.")
    expected = plan.expected_input()
    wanted = dict.fromkeys(["channels", "resize", "normalize"], "auto") | {"image_size": plain(cfg.data.image_size)}
    preprocess = choose_preprocess(choose_input(wanted, expected, True), expected, Augmentation(), (1, 3))
    with checking_keys("model", cfg.model):
        classifier = plan.build(DataSpec("regression", ()), replace(preprocess, allows_loss=False))
    for tensor in classifier.head.parameters():  # or each build would draw other weights, and miss the cache
        tensor.detach().zero_()
    return classifier.eval()
