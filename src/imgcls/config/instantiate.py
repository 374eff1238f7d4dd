"""From the config to the data, the network and the module. Only its paths are changed, to absolute ones."""

import copy
import inspect
from functools import partial
from pathlib import Path
from typing import Any

import torch
from omegaconf import DictConfig
from torch import nn
from torch.optim.lr_scheduler import ReduceLROnPlateau

from ..data.augment import Augmentation
from ..data.datamodule import ImageDataModule
from ..errors import UserError
from ..inference.members import single_checkpoint
from ..models.classifier import Classifier
from ..models.losses import class_weights_for
from ..models.module import ClassifierModule
from ..models.optimization import changes_each_step, parameter_groups
from ..models.plan import ModelPlan
from ..runs.folder import RunFolder
from ..training.devices import prefers_plain_attention
from .environment import references
from .hints import losses_for
from .nodes import plain
from .stored.config_file import make_paths_absolute
from .targets import checking_keys, instantiate, instantiate_partial
from .trainer import parallel_gpus
from .values import require_bool, require_number


def instantiate_model_plan(cfg: DictConfig) -> ModelPlan:
    """A resumed run takes its model from last.ckpt, and so needs no starting weights."""
    make_paths_absolute(cfg)
    last = RunFolder(Path(cfg.resume)).last if cfg.resume else None
    checkpoint = last if last and last.exists() else None
    resuming = checkpoint is not None
    if cfg.init_from and not resuming:
        checkpoint = single_checkpoint(cfg.init_from, "init_from")
    for key in ("model.head_only", "model.fit_head", "model.channels_last"):
        require_bool(cfg, key)
    keys = plain(cfg.model)
    return ModelPlan(keys.pop("_target_"), cfg.record.choices.get("model", ""), checkpoint, resuming, **keys)


def instantiate_datamodule(cfg: DictConfig) -> ImageDataModule:
    """The DataModule, which has read nothing yet."""
    make_paths_absolute(cfg)
    augmentation = partial(_instantiate_augmentation, cfg) if cfg.get("augment") else None
    return instantiate(cfg.data, "data", augmentation=augmentation, seed=cfg.seed)


def _instantiate_augmentation(cfg: DictConfig, can_flip: bool) -> Augmentation:
    """Its keys may refer to `data.can_flip`, which is `auto` until the images are read."""
    cfg = copy.deepcopy(cfg)
    cfg.data.can_flip = can_flip
    return instantiate(cfg.augment, "augment")


def instantiate_classifier(cfg: DictConfig, plan: ModelPlan, data: ImageDataModule) -> Classifier:
    torch.manual_seed(cfg.seed)
    with checking_keys("model", cfg.model):
        classifier = plan.build(data.task.spec, data.preprocess, cfg.trainer.precision)
    if prefers_plain_attention(cfg.trainer.accelerator, cfg.trainer.precision, data.preprocess.size):
        for layer in classifier.modules():
            if hasattr(layer, "fused_attn"):  # timm's switch
                layer.fused_attn = False  # type: ignore[assignment]
    return classifier


def instantiate_module(cfg: DictConfig, classifier: Classifier, data: ImageDataModule) -> ClassifierModule:
    """The class that `module._target_` names gets the keys beside it, and these arguments."""
    torch.manual_seed(cfg.seed + 1)  # for the parameters of a subclass or a loss
    optimizer, scheduler = _instantiate_optimizer_and_scheduler(cfg, classifier, data)
    module = instantiate(
        cfg.module,
        "module",
        classifier=classifier,
        loss=_instantiate_loss(cfg, data),
        optimizer=optimizer,
        scheduler=scheduler,
        mixing=_instantiate_mixing(cfg),
        metric=cfg.metric,
        metric_mode=cfg.metric_mode,
        head_only=cfg.model.head_only,
        head_lr_scale=require_number(cfg, "model.head_lr_scale"),
        layer_decay=require_number(cfg, "model.layer_decay"),
        parallel_gpus=parallel_gpus(cfg),
    )
    for key in references(cfg):  # or the checkpoint would hold its value
        if key.startswith("module."):
            module.hparams.pop(key.split(".")[1], None)
    if require_bool(cfg, "compile"):
        if len(module.parallel_gpus) > 1:
            raise UserError("compile=true does not work with trainer=dp. Use trainer=ddp.")
        if classifier.fusion:  # it reads the head's input through a hook
            raise UserError("compile=true does not work with data.input_columns. Remove it.")
        classifier.net.compile()  # unlike torch.compile(net), it leaves the saved names alone
    return module


def _instantiate_optimizer_and_scheduler(
    cfg: DictConfig, classifier: Classifier, data: ImageDataModule
) -> tuple[Any, Any]:
    """Each is a function that the module calls later. It is tried here, so that a bad key leaves no half-made run."""
    rate = require_number(cfg, "optimizer.lr", "such as 1e-3, or find")
    optimizer, scheduler = instantiate_partial(cfg.optimizer, "optimizer"), None
    with checking_keys("optimizer", cfg.optimizer):
        tried = optimizer(parameter_groups(classifier, classifier, rate, 1, require_number(cfg, "model.layer_decay")))
    if cfg.get("scheduler"):
        scheduler = instantiate_partial(cfg.scheduler, "scheduler")
        with checking_keys("scheduler", cfg.scheduler):
            tried = scheduler(tried, total_steps=100) if changes_each_step(scheduler) else scheduler(tried)
    if isinstance(tried, ReduceLROnPlateau) and not data.count("val"):
        raise UserError("scheduler=plateau needs a validation split. Remove it, or raise data.val_fraction above 0.")
    return optimizer, scheduler


def _instantiate_loss(cfg: DictConfig, data: ImageDataModule) -> nn.Module:
    task, loss = data.task, instantiate_partial(cfg.loss, "loss")

    def make(tasks: list[str] | None = None, class_weights: object = None, **arguments: Any) -> nn.Module:
        """A loss's file may list the `tasks` that it fits, and may ask for `class_weights`."""
        if tasks and task.spec.task not in tasks:
            raise UserError(
                f"loss={cfg.record.choices.loss} does not fit a {task.spec.task} task. Choose {losses_for(task.spec.task)}."
            )
        if "task" in inspect.signature(loss.func).parameters:
            arguments["task"] = task
        if class_weights is not None:
            arguments["weight"] = class_weights_for(class_weights, task, data.targets[data.indices("train")])
        return loss.func(**arguments)

    with checking_keys("loss", cfg.loss):
        made = make(**loss.keywords)
        made(torch.zeros(1, task.outputs), task.loss_targets(data.targets[:1]))
    return made.requires_grad_(False) if cfg.record.get("loss_is_frozen") else made


def _instantiate_mixing(cfg: DictConfig) -> Any:
    if set(cfg.mixing) == {"mixup", "cutmix", "probability"} and not (cfg.mixing.mixup or cfg.mixing.cutmix):
        return None
    from ..models.mixing import Mixing

    return instantiate({"_target_": f"{Mixing.__module__}.Mixing", **plain(cfg.mixing)}, "mixing")
