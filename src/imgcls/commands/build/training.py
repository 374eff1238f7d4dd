"""Everything that a training run needs, in the order that the facts flow: data, model, module."""

import math
from dataclasses import dataclass
from pathlib import Path

from omegaconf import DictConfig
from pytorch_lightning import Trainer

from ...data.augment import Augmentation
from ...data.datamodule import ImageDataModule
from ...errors import UserError
from ...models.checkpoint import read_checkpoint, restore_classifier
from ...models.classifier import Classifier
from ...models.module import ClassifierModule
from ...system.console import log
from ...system.hardware import choose_precision
from ...training.devices import choose_workers
from ...training.rate_finder import RangeTest, find_rate
from ...training.sizing import choose_batch_size
from ...training.trial import Trial
from .data import build_data, load_data, settle_preprocess, settle_seed
from .model import ModelPlan, freeze
from .module import build_module
from .objects import switch, whole_number
from .trainer import parallel_gpus


@dataclass
class Training:
    data: ImageDataModule
    module: ClassifierModule
    range_test: RangeTest | None = None


def build_classifier(cfg: DictConfig, last: Path | None = None) -> tuple[ImageDataModule, Classifier]:
    """`last` is the checkpoint to carry on from; with it, no starting weights are needed."""
    settle_seed(cfg)
    epochs = whole_number(cfg, "trainer.max_epochs", 1)
    switch(cfg, "score_test")
    data = build_data(cfg)
    if last:
        saved = read_checkpoint(last)
        classifier = restore_classifier(saved, last).train()
        settle_preprocess(cfg, data, classifier.preprocess)
        load_data(cfg, data, classifier.preprocess)
        data.load_state_dict(saved[type(data).__qualname__])
        if data.first_epoch > epochs:
            raise UserError(f"trainer.max_epochs={epochs} is below the {data.first_epoch} epochs that are done.")
    else:
        plan = ModelPlan(cfg)
        preprocess = load_data(cfg, data, settle_preprocess(cfg, data, plan.expected_input()))
        classifier = plan.build(data.task.spec, preprocess)
    freeze(cfg, classifier)
    _require_validation_if_needed(cfg, data)
    return data, classifier


def build_training(cfg: DictConfig, devices: Trainer, last: Path | None = None) -> Training:
    cfg.trainer.precision = choose_precision(cfg.trainer.precision, cfg.trainer.accelerator, "trainer.precision")
    data, classifier = build_classifier(cfg, last)
    classifier.precision = cfg.trainer.precision
    _settle_loading(cfg, data, classifier, devices)
    training = Training(data, build_module(cfg, classifier, data))
    if cfg.optimizer.lr == "find":
        training.range_test = find_rate(Trial(training.module, data, devices.strategy.root_device))
        cfg.optimizer.lr = training.module.make_optimizer.make.keywords["lr"] = training.range_test.chosen
    _fit_to_devices(cfg, training.module, devices)
    choices = cfg.record.choices
    log.info(
        f"Recipe: {choices.loss} loss, {choices.optimizer} at {cfg.optimizer.lr:g}, {choices.scheduler} schedule, "
        f"{choices.augment} augmentation, {cfg.trainer.max_epochs} epochs, seed {cfg.seed}; best by {cfg.metric}"
    )
    return training


def _settle_loading(cfg: DictConfig, data: ImageDataModule, classifier: Classifier, devices: Trainer) -> None:
    images, device = data.inventory.splits.count("train"), devices.strategy.root_device
    count = devices.world_size * max(1, len(parallel_gpus(cfg)))
    if cfg.data.batch_size == "auto":
        cfg.data.batch_size = choose_batch_size(classifier, device, images // count)
    batch_size = whole_number(cfg, "data.batch_size", 1)
    data.batch_size = batch_size * count // devices.world_size
    if cfg.data.num_workers == "auto":
        busy = type(data.augmentation).per_image is not Augmentation.per_image or cfg.data.cache == "none"
        batch_bytes = data.batch_size * data.preprocess.channels * math.prod(data.preprocess.train_size)
        cfg.data.num_workers = choose_workers(device.type, devices.num_devices, busy, batch_bytes)
    data.num_workers = whole_number(cfg, "data.num_workers", 0)
    if images < batch_size * count:
        log.warning(f"The batch is reduced to the {images} training images that there are.")
    log.info(
        f"Devices: {count} × {device.type}, {cfg.trainer.precision}; batch {batch_size} each, effective batch size "
        f"{batch_size * count * devices.accumulate_grad_batches}; {data.num_workers} loader workers"
    )


def _require_validation_if_needed(cfg: DictConfig, data: ImageDataModule) -> None:
    needing = {
        "metric_floor": cfg.metric_floor is not None,
        "early stopping": bool((cfg.get("callbacks") or {}).get("early_stopping")),
        "scheduler=plateau": cfg.record.choices.scheduler == "plateau",
    }
    for name, used in needing.items():
        if used and "val" not in data.inventory.splits:
            raise UserError(f"{name} needs a validation split. Remove it, or raise data.val_fraction above 0.")


def _fit_to_devices(cfg: DictConfig, module: ClassifierModule, devices: Trainer) -> None:
    module.parallel_gpus = parallel_gpus(cfg)
    if switch(cfg, "trainer.sync_batchnorm") and devices.world_size > 1:
        if cfg.trainer.accelerator != "cuda":
            raise UserError("trainer.sync_batchnorm=true needs GPUs. Remove it.")
        module.classifier.synchronise_batch_norm()
    if switch(cfg, "compile"):
        if len(module.parallel_gpus) > 1:
            raise UserError("compile=true does not work with trainer=dp. Use trainer=ddp.")
        module.classifier.net.compile()  # unlike torch.compile(net), it leaves the saved names alone
