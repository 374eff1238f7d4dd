"""`build(cfg)`: from a config to the data and the module, for `train`, `inspect` and the queue alike."""

import copy
from typing import NamedTuple

from omegaconf import DictConfig
from pytorch_lightning import Trainer

from ..data.datamodule import ImageDataModule
from ..images.fingerprints import TrainingRecord
from ..models.module import ClassifierModule
from ..tasks.interface import ModelNeeds
from ..training.rate_finder import RangeTest, find_rate
from ..training.trial import Trial
from .instantiate import instantiate_classifier, instantiate_datamodule, instantiate_model_plan, instantiate_module
from .own_optimizer import require_keys_are_read
from .resolve import resolve_batches, resolve_from_data, resolve_input, resolve_seed
from .stored_data import inherited_images
from .trainer import instantiate_callbacks, require_validation_split


class Parts(NamedTuple):
    """What a Trainer is given."""

    data: ImageDataModule
    module: ClassifierModule
    range_test: RangeTest | None  # what `optimizer.lr=find` measured


def build(cfg: DictConfig, devices: Trainer | None) -> Parts:
    """Each `resolve_` step replaces the `auto` values that have just become known. The others only read `cfg`.

    `devices` is a bare Trainer that knows this process's device. The queue gives none, as it only looks for mistakes.
    No run's folder is made yet, so a refusal leaves none behind.
    """
    resolve_seed(cfg)

    # The weights say which images they expect, and the data says how many outputs the network needs.
    plan = instantiate_model_plan(cfg)
    resolve_input(cfg, plan)
    data = instantiate_datamodule(cfg)
    data.connect(ModelNeeds(plan.expected_input(), plan.has_weights, record=TrainingRecord(inherited_images(cfg))))
    classifier = instantiate_classifier(cfg, plan, data)
    resolve_from_data(cfg, data)

    range_test = None
    if devices:
        resolve_batches(cfg, data, classifier, devices)
    if devices and cfg.optimizer.get("lr") == "find":
        tried = instantiate_module(at_unit_rate(cfg), classifier, data)
        range_test = find_rate(Trial(tried, data, devices.strategy.root_device))
        cfg.optimizer.lr = range_test.chosen
    module = instantiate_module(cfg, classifier, data)

    if devices is None or devices.is_global_zero:
        require_keys_are_read(cfg, module, data)
    require_validation_split(cfg, data, instantiate_callbacks(cfg))
    return Parts(data, module, range_test)


def at_unit_rate(cfg: DictConfig) -> DictConfig:
    """A copy that can be tried before `optimizer.lr=find` has found the rate."""
    trial = copy.deepcopy(cfg)
    trial.compile = False
    if trial.optimizer.get("lr") == "find":
        trial.optimizer.lr = 1.0
    return trial
