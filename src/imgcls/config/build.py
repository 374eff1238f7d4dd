"""`optimizer.lr=find`: the range test, on the module that the config describes."""

import copy

import torch
from omegaconf import DictConfig

from ..data.datamodule import ImageDataModule
from ..models.classifier import Classifier
from ..training.rate_finder import RangeTest, find_rate
from ..training.trial import Trial
from .instantiate import instantiate_module


def run_range_test(cfg: DictConfig, data: ImageDataModule, classifier: Classifier, device: torch.device) -> RangeTest:
    module = instantiate_module(at_unit_rate(cfg), classifier, data)
    return find_rate(Trial(module, data, device))


def at_unit_rate(cfg: DictConfig) -> DictConfig:
    """A copy that can be tried before `optimizer.lr=find` has found the rate."""
    trial = copy.deepcopy(cfg)
    trial.compile = False
    if trial.optimizer.get("lr") == "find":
        trial.optimizer.lr = 1.0
    return trial
