"""From the config to the parts that `commands/train.py` hands to the data and the module. Only its paths are changed, to absolute ones."""

import copy
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from omegaconf import DictConfig
from torch import nn
from torch.optim.lr_scheduler import ReduceLROnPlateau

from ..data.augment import Augmentation
from ..data.datamodule import ImageDataModule
from ..data.preparing.prepared import PreparedData
from ..errors import UserError
from ..inference.members import single_checkpoint
from ..models.classifier import Classifier
from ..models.losses import class_weights_for
from ..models.mixing import Mixing
from ..models.optimization import changes_each_step, parameter_groups
from ..models.plan import ModelPlan
from ..runs.folder import RunFolder
from ..spec import LONE
from ..training.devices import prefers_plain_attention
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


def instantiate_datamodule(cfg: DictConfig, stored_split: dict[str, str] | None = None) -> ImageDataModule:
    """As `train` makes it, for the other commands. It has read nothing yet."""
    make_paths_absolute(cfg)
    return instantiate(cfg.data, "data", augmentation=augmentation_maker(cfg), seed=cfg.seed, stored_split=stored_split)


def augmentation_maker(cfg: DictConfig) -> Callable[[bool], Augmentation] | None:
    """Its keys may refer to `data.can_flip`, which is `auto` until the images are read."""

    def make(can_flip: bool) -> Augmentation:
        own = copy.deepcopy(cfg)
        own.data.can_flip = can_flip
        return instantiate(own.augment, "augment")

    return make if cfg.get("augment") else None


def instantiate_classifier(cfg: DictConfig, plan: ModelPlan, data: PreparedData) -> Classifier:
    torch.manual_seed(cfg.seed)
    with checking_keys("model", cfg.model):
        classifier = plan.build(data.tasks.spec, data.preprocess, cfg.trainer.precision)
    if prefers_plain_attention(cfg.trainer.accelerator, cfg.trainer.precision, data.preprocess.size):
        for layer in classifier.modules():
            if hasattr(layer, "fused_attn"):  # timm's switch
                layer.fused_attn = False  # type: ignore[assignment]
    return classifier


def compile_if_asked(cfg: DictConfig, classifier: Classifier) -> None:
    if require_bool(cfg, "compile"):
        if len(parallel_gpus(cfg)) > 1:
            raise UserError("compile=true does not work with trainer=dp. Use trainer=ddp.")
        classifier.net.compile()  # unlike torch.compile(net), it leaves the saved names alone


def instantiate_optimizer_and_scheduler(cfg: DictConfig, classifier: Classifier, data: PreparedData) -> tuple[Any, Any]:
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


def instantiate_loss(cfg: DictConfig, data: PreparedData) -> nn.Module:
    task, loss = data.tasks, instantiate_partial(cfg.loss, "loss")

    def make(tasks: list[str] | None = None, class_weights: object = None, **arguments: Any) -> nn.Module:
        """A loss's file may list the `tasks` that it fits, and may ask for `class_weights`."""
        if tasks and task.spec.task not in tasks:
            raise UserError(
                f"loss={cfg.record.choices.loss} does not fit a {task.spec.task} task. Choose {losses_for(task.spec.task)}."
            )
        if "task" in inspect.signature(loss.func).parameters:
            arguments["task"] = task.get(LONE, task)
        if class_weights is not None:
            weights = class_weights_for(class_weights, task, data.targets[data.indices("train")])
            arguments["weight"] = weights.get(LONE, weights)
        return loss.func(**arguments)

    with checking_keys("loss", cfg.loss):
        made = make(**loss.keywords)
        made(torch.zeros(1, task.outputs), task.loss_targets(data.targets[:1]))
    return made.requires_grad_(False) if cfg.record.get("loss_is_frozen") else made


def instantiate_mixing(cfg: DictConfig) -> Any:
    if set(cfg.mixing) == {"mixup", "cutmix", "probability"} and not (cfg.mixing.mixup or cfg.mixing.cutmix):
        return None
    return instantiate({"_target_": f"{Mixing.__module__}.Mixing", **plain(cfg.mixing)}, "mixing")
