"""`commands.build` of release 4606fcc, on top of commands/instantiate.py and commands/resolve.py."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from ..commands import find_rate, instantiate, job_queue, resolve
from ..commands.config import targets, values
from ..commands.config.nodes import plain, set_text
from ..data import preprocessing
from ..errors import UserError
from ..models.checkpoint import read_checkpoint

settle_seed, settle_devices, rehearse = resolve.resolve_seed, resolve.resolve_devices, job_queue.dry_run
build_data, build_stored_data = instantiate.instantiate_datamodule, instantiate.instantiate_datamodule
whole_number, switch, one_of = values.require_int, values.require_bool, values.require_choice
parallel_gpus, MAX_IMAGE_SIDE = instantiate.parallel_gpus, preprocessing.MAX_IMAGE_SIDE


@contextmanager
def blaming(key: str, *kinds: type[Exception]) -> Iterator[None]:
    blamed: tuple[type[Exception], ...] = (TypeError, ValueError, ImportError, *kinds)
    try:
        yield
    except blamed as error:
        raise UserError(f"{key}: {error}\nCheck the keys under {key}; --cfg job prints them.") from error


def make(node: Any, key: str, without: tuple[str, ...] = (), **arguments: Any) -> Any:
    keys = {name: value for name, value in plain(node).items() if name not in without} | arguments
    return targets.instantiate_partial(keys, key) if keys.pop("_partial_", False) else targets.instantiate(keys, key)


class ModelPlan:
    """Now models.plan.ModelPlan, which takes keys and not a config."""

    def __init__(self, cfg: Any) -> None:
        self.cfg, self.plan = cfg, instantiate.instantiate_model_plan(cfg)
        self.network, self.has_weights = self.plan.network, self.plan.has_weights
        resolve.resolve_input(cfg, self.plan)

    def expected_input(self) -> Any:
        return self.plan.expected_input()

    def build(self, spec: Any, preprocess: Any) -> Any:
        torch.manual_seed(self.cfg.seed)
        return self.plan.build(spec, preprocess)


def settle_preprocess(cfg: Any, data: Any, expected: Any) -> Any:
    cfg.data.update(chosen := preprocessing.choose_input(plain(cfg.data), expected, has_weights=True))
    data.augmentation = make(cfg.augment, "augment")
    return preprocessing.choose_preprocess(chosen, expected, data.augmentation, data.channel_choices)


def load_data(cfg: Any, data: Any, preprocess: Any) -> Any:
    data.seed = cfg.seed
    data.load(preprocess)
    if cfg.data.normalize == "data":
        mean, std = data.channel_statistics()
        data.preprocess = replace(preprocess, mean=mean, std=std)
    return data.preprocess


def freeze(cfg: Any, classifier: Any) -> None:
    classifier.freeze(list(cfg.model.frozen), cfg.model.head_only)


def build_module(cfg: Any, classifier: Any, data: Any) -> Any:
    resolve.resolve_from_data(cfg, data)
    return instantiate.instantiate_module(
        cfg if cfg.optimizer.lr != "find" else find_rate.at_unit_rate(cfg), classifier, data
    )


def build_callbacks(cfg: Any) -> list[Any]:
    return instantiate.instantiate_callbacks(cfg)


def build_trainer(cfg: Any, run: Any) -> Any:
    set_text(cfg, "run_dir", str(run.path))
    return instantiate.instantiate_trainer(cfg, build_callbacks(cfg), run)


@dataclass
class Training:
    """What `build_training` returns."""

    data: Any
    module: Any
    range_test: Any = None


def build_classifier(cfg: Any, last: Path | None = None) -> tuple[Any, Any]:
    settle_seed(cfg)
    if last:
        set_text(cfg, "resume", str(last.parents[1]))
    plan = ModelPlan(cfg).plan
    data = instantiate.instantiate_data(cfg, plan)
    if last:
        data.load_state_dict(read_checkpoint(last)[type(data).__qualname__])
    return data, instantiate.instantiate_classifier(cfg, plan, data)


def build_training(cfg: Any, devices: Any, last: Path | None = None) -> Training:
    data, classifier = build_classifier(cfg, last)
    range_test = resolve.resolve_recipe(cfg, data, classifier, devices)
    return Training(data, instantiate.instantiate_module(cfg, classifier, data), range_test)
