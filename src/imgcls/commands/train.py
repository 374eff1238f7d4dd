"""`imgcls train`: the whole run, from its config to its scores.

`instantiate` is Hydra's, with a one-line error for a mistake in a key. Each `resolve_` step replaces the `auto` values
that have just become known.
"""

import copy
from pathlib import Path

import torch
from omegaconf import DictConfig
from pytorch_lightning import Trainer

from ..config.environment import references
from ..config.instantiate import (
    augmentation_maker,
    compile_if_asked,
    instantiate_classifier,
    instantiate_loss,
    instantiate_mixing,
    instantiate_model_plan,
    instantiate_optimizer_and_scheduler,
)
from ..config.own_optimizer import require_keys_are_read
from ..config.resolve import resolve_batches, resolve_devices, resolve_from_data, resolve_input, resolve_seed
from ..config.stored_data import inherited_images, split_to_resume
from ..config.targets import instantiate
from ..config.trainer import (
    instantiate_callbacks,
    parallel_gpus,
    require_validation_split,
    trainer_arguments,
    trainer_keys,
)
from ..config.values import require_number
from ..data.datamodule import ImageDataModule
from ..models.accelerators import tf32
from ..models.classifier import Classifier
from ..models.module import ClassifierModule
from ..training.rate_finder import RangeTest, find_rate
from ..training.scoring import validate_and_test
from ..training.trial import Trial
from .steps.training_run import claim_folder, config_of_first_rank, finish_run, recording_training


def run(cfg: DictConfig) -> Path:
    devices = resolve_devices(cfg)  # a bare Trainer, which knows this process's device and rank
    if not devices.is_global_zero:  # DDP runs this command again for each further rank
        cfg = config_of_first_rank(devices)
    data, module, range_test = build(cfg, devices, split_to_resume(cfg))

    # The first `with` makes the run's folder, or reopens it. The second writes its config and split, and starts the log.
    with claim_folder(cfg, data, module, devices) as folder:
        logger = instantiate(cfg.logger, "logger", save_dir=str(folder.path)) if cfg.get("logger") else False
        trainer = instantiate(
            trainer_keys(cfg), "trainer", logger=logger, default_root_dir=folder.path, **trainer_arguments(cfg, folder)
        )
        with recording_training(cfg, folder, data, module, devices, range_test), tf32(cfg.tf32):
            trainer.fit(module, data, ckpt_path=folder.last if folder.last.exists() else None, weights_only=True)
            metrics = validate_and_test(trainer, module, data, folder, cfg.score_test, cfg.check_predict)
            if trainer.is_global_zero:
                finish_run(cfg, folder, trainer, data, metrics)
    return folder.path


def build(
    cfg: DictConfig, devices: Trainer | None, stored_split: dict[str, str] | None = None
) -> tuple[ImageDataModule, ClassifierModule, RangeTest | None]:
    """No folder is made yet, so a refusal leaves none behind. With no `devices`, it only looks for mistakes."""
    resolve_seed(cfg)

    # The weights say which images they expect, and the data says how many outputs the network needs.
    plan = instantiate_model_plan(cfg)
    resolve_input(cfg, plan)
    data = instantiate(cfg.data, "data", augmentation=augmentation_maker(cfg), seed=cfg.seed, stored_split=stored_split)
    data.connect(plan.needs(inherited_images(cfg)))
    classifier = instantiate_classifier(cfg, plan, data.prepared)
    resolve_from_data(cfg, data)

    range_test = None
    if devices:
        resolve_batches(cfg, data, classifier, devices)
    if devices and cfg.optimizer.get("lr") == "find":
        range_test = find_rate(
            Trial(build_module(at_unit_rate(cfg), classifier, data), data, devices.strategy.root_device)
        )
        cfg.optimizer.lr = range_test.chosen
    module = build_module(cfg, classifier, data)
    compile_if_asked(cfg, classifier)

    if devices is None or devices.is_global_zero:
        require_keys_are_read(cfg, module, data)
    require_validation_split(cfg, data.prepared, instantiate_callbacks(cfg))
    return data, module, range_test


def build_module(cfg: DictConfig, classifier: Classifier, data: ImageDataModule) -> ClassifierModule:
    """The class that `module._target_` names gets the keys beside it, and these arguments."""
    torch.manual_seed(cfg.seed + 1)  # for the parameters of a subclass or a loss
    optimizer, scheduler = instantiate_optimizer_and_scheduler(cfg, classifier, data.prepared)
    module = instantiate(
        cfg.module,
        "module",
        classifier=classifier,
        loss=instantiate_loss(cfg, data.prepared),
        optimizer=optimizer,
        scheduler=scheduler,
        mixing=instantiate_mixing(cfg),
        metric=cfg.metric,
        metric_mode=cfg.metric_mode,
        head_only=cfg.model.head_only,
        head_lr_scale=require_number(cfg, "model.head_lr_scale"),
        layer_decay=require_number(cfg, "model.layer_decay"),
        parallel_gpus=parallel_gpus(cfg),
    )
    for key in references(cfg):  # a value from the environment must not get into the checkpoint
        if key.startswith("module."):
            module.hparams.pop(key.split(".")[1], None)
    return module


def at_unit_rate(cfg: DictConfig) -> DictConfig:
    """A copy that can be tried before `optimizer.lr=find` has found the rate."""
    trial = copy.deepcopy(cfg)
    if trial.optimizer.get("lr") == "find":
        trial.optimizer.lr = 1.0
    return trial
