"""The LightningModule: the loss, optimiser and schedule around a classifier."""

import inspect
from typing import Any

import torch
from omegaconf import DictConfig, OmegaConf
from torch import Tensor, nn

from ...data.datamodule import ImageDataModule
from ...errors import UserError, some
from ...evaluation.metrics import metric_names
from ...models.classifier import Classifier
from ...models.mixing import Mixing
from ...models.module import ClassifierModule
from ...models.optimizers import OptimizerRecipe
from ...system.files import CONFIGS
from ..config.stored import plain
from ..help import groups
from .objects import blaming, make, one_of


def build_module(cfg: DictConfig, classifier: Classifier, data: ImageDataModule) -> ClassifierModule:
    if cfg.metric == "auto":
        cfg.metric = data.task.headline[0]
    metric = one_of(cfg, "metric", [*metric_names(data.task.spec), "loss"])
    if not isinstance(cfg.metric_floor, int | float | None):
        raise UserError(f"metric_floor={cfg.metric_floor} must be a number, such as 0.8.")
    with blaming("mixing"):
        mixing = Mixing(**plain(cfg.mixing))
    optimizer = _build_optimizer(cfg, classifier)
    scheduler = make(cfg.scheduler, "scheduler", _partial_=True) if cfg.get("scheduler") else None
    if scheduler:  # tried once here, so that a bad key is refused before the run's folder is made
        with blaming("scheduler"):
            stepwise = "total_steps" in inspect.signature(scheduler).parameters
            scheduler(optimizer(classifier), **({"total_steps": 100} if stepwise else {}))
    loss = _build_loss(cfg, data)
    return ClassifierModule(classifier, loss, optimizer, scheduler, mixing, metric, cfg.model.head_only, cfg.seed)


def _build_optimizer(cfg: DictConfig, classifier: Classifier) -> OptimizerRecipe:
    if cfg.optimizer.get("fused") == "auto":
        # Lightning refuses to clip a fused optimiser in mixed precision; and if fp16 overflows in its first
        # step, fused SGD keeps uninitialised momentum.
        fp16_sgd = cfg.optimizer._target_ == "torch.optim.SGD" and cfg.trainer.precision == "16-mixed"
        cfg.optimizer.fused = None if cfg.trainer.get("gradient_clip_val") or fp16_sgd else True
    rate = 1.0 if cfg.optimizer.get("lr") == "find" else cfg.optimizer.get("lr")
    if isinstance(rate, bool) or not isinstance(rate, int | float) or rate < 0:
        raise UserError(f"optimizer.lr={rate} must be a number, such as 1e-3, or find.")
    recipe = OptimizerRecipe(make(cfg.optimizer, "optimizer", _partial_=True, lr=rate), cfg.model.head_lr_scale)
    with blaming("optimizer"):
        recipe(classifier)
    return recipe


def _build_loss(cfg: DictConfig, data: ImageDataModule) -> nn.Module:
    task = data.task
    if cfg.loss.get("_target_") == "auto":
        typed = {key: value for key, value in plain(cfg.loss).items() if key != "_target_"}
        cfg.loss = OmegaConf.merge(_loss_config(task.default_loss), typed)
        cfg.record.choices.loss = task.default_loss
    if task.spec.task not in cfg.loss.get("tasks", [task.spec.task]):
        fitting = [name for name in groups()["loss"] if task.spec.task in _loss_config(name).get("tasks", [])]
        raise UserError(f"loss={cfg.record.choices.loss} does not fit a {task.spec.task} task. Choose {some(fitting)}.")
    loss = make(cfg.loss, "loss", without=("tasks", "class_weights"), _partial_=True)
    arguments: dict[str, Any] = {"task": task} if "task" in inspect.signature(loss).parameters else {}
    if cfg.loss.get("class_weights") is not None:
        arguments["weight"] = task.loss_weights(_class_weights(plain(cfg.loss.class_weights), data))
    with blaming("loss", RuntimeError):
        built = loss(**arguments)
        built(torch.zeros(1, task.outputs), task.loss_targets(data.targets[:1]))
    return built


def _loss_config(name: str) -> Any:
    return OmegaConf.load(CONFIGS / "loss" / f"{name}.yaml")


def _class_weights(setting: object, data: ImageDataModule) -> Tensor:
    classes = data.task.classes
    if classes and setting == "balanced":
        counts = data.task.class_counts(data.targets[data.inventory.indices("train")]).float()
        return counts.mean() / counts.clamp(min=1)
    weights = setting if isinstance(setting, list) else []
    if classes and len(weights) == len(classes) and all(isinstance(w, int | float) and w >= 0 for w in weights):
        return torch.tensor(weights, dtype=torch.float32)
    raise UserError(f"loss.class_weights={setting} must be balanced, or a number for each class: {some(classes, 30)}.")
