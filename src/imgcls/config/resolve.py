"""The one place where `auto` values are replaced in the config, so that a run's config.yaml holds what was used.

Each value comes from a `choose_` function, which takes facts and knows nothing of the config.
"""

import os
import secrets
from functools import partial
from typing import Any

from omegaconf import DictConfig, OmegaConf
from pytorch_lightning import Trainer

from ..data.datamodule import ImageDataModule
from ..data.mirror import has_fixed_views
from ..data.preparing.preprocessing import choose_input
from ..errors import UserError
from ..evaluation.metrics import choose_metric
from ..models.accelerators import choose_precision, require_working_gpu
from ..models.classifier import Classifier
from ..models.plan import ModelPlan
from ..models.sizing import room_on
from ..system.console import log
from ..system.files import CONFIGS
from ..training.devices import choose_accelerator, choose_benchmark, choose_devices, choose_fused, configure_lightning
from ..training.slurm import fit_to_slurm_job
from .nodes import plain
from .targets import instantiate
from .trainer import parallel_gpus, trainer_keys
from .values import require_bool, require_int


def resolve_seed(cfg: DictConfig) -> None:
    if cfg.seed is None:
        cfg.seed = secrets.randbelow(2**31)
        log.info(f"Drew seed={cfg.seed}")
    require_int(cfg, "seed", 0)


def resolve_devices(cfg: DictConfig, take_gpu: bool = True) -> Trainer:
    """From the hardware. The bare Trainer that is returned knows this process's device and rank.

    The queue does not `take_gpu`: it would hold GPU memory that its jobs need.
    """
    trainer = cfg.trainer
    trainer.accelerator = choose_accelerator(trainer.accelerator)
    trainer.devices = choose_devices(plain(trainer.devices), trainer.accelerator, str(trainer.strategy))
    configure_lightning(trainer.accelerator)
    if "SLURM_NTASKS" in os.environ:
        fit_to_slurm_job(plain(trainer.devices), str(trainer.strategy), require_int(cfg, "trainer.num_nodes", 1))
    devices = instantiate(
        trainer_keys(cfg), "trainer", logger=False, enable_checkpointing=False, precision="32-true", benchmark=None
    )
    if trainer.accelerator == "cuda":
        require_working_gpu(devices.strategy.root_device if take_gpu else None, "trainer=cpu")
    trainer.precision = choose_precision(trainer.precision, trainer.accelerator, "trainer.precision")
    if require_bool(cfg, "trainer.sync_batchnorm") and devices.world_size > 1 and trainer.accelerator != "cuda":
        raise UserError("trainer.sync_batchnorm=true needs GPUs. Remove it.")
    return devices


def resolve_input(cfg: DictConfig, plan: ModelPlan) -> None:
    """From the model's weights."""
    cfg.data.update(choose_input(plain(cfg.data), plan.expected_input(), plan.has_weights))
    cfg.model.update(
        frozen=plan.frozen, tune_top=plan.tune_top, fit_head=plan.fit_head, head_lr_scale=plan.head_lr_scale
    )


def resolve_from_data(cfg: DictConfig, data: ImageDataModule) -> None:
    """From the task, and from the precision."""
    require_int(cfg, "trainer.max_epochs", 1)
    require_bool(cfg, "score_test")
    require_bool(cfg, "check_predict")
    tasks, preprocess = data.prepared.tasks, data.prepared.preprocess
    cfg.data.update(task=tasks.spec.task, can_flip=data.prepared.can_flip)
    cfg.data.update(value_range=preprocess.value_range, channels=preprocess.channels, bands=preprocess.bands)
    cfg.metric, cfg.metric_mode = choose_metric(tasks, cfg.metric, cfg.metric_mode)
    if cfg.loss.get("_target_") == "auto":
        default: Any = OmegaConf.load(CONFIGS / "loss" / f"{tasks.default_loss}.yaml")
        cfg.loss = OmegaConf.merge(default, cfg.loss, {"_target_": default._target_})
        cfg.record.choices.loss = tasks.default_loss
    if cfg.optimizer.get("fused") == "auto":
        clips = bool(cfg.trainer.get("gradient_clip_val"))
        cfg.optimizer.fused = choose_fused(cfg.optimizer._target_, cfg.trainer.precision, clips)
    if cfg.model.cache_frozen == "auto":
        has_frozen_layers = bool(cfg.model.head_only or cfg.model.tune_top or cfg.model.frozen)
        mixes = bool(cfg.mixing.mixup or cfg.mixing.cutmix)
        repeats = has_fixed_views(data.augmentation) and not mixes
        cfg.model.cache_frozen = has_frozen_layers and repeats and cfg.data.cache != "none"
    require_bool(cfg, "model.cache_frozen")
    if cfg.cuda_graph == "auto":
        cfg.cuda_graph = cfg.trainer.accelerator == "cuda"
    require_bool(cfg, "cuda_graph")
    require_bool(cfg, "tf32")


def resolve_batches(cfg: DictConfig, data: ImageDataModule, classifier: Classifier, devices: Trainer) -> None:
    """From trying the model on the device."""
    data.fit_to_devices(devices, partial(room_on, classifier), len(parallel_gpus(cfg)) or 1)
    cfg.data.update(batch_size=data.batch_size, num_workers=data.loaders.num_workers, on_device=data.loaders.on_device)
    if cfg.trainer.get("benchmark") == "auto":
        steps = cfg.trainer.max_epochs * data.prepared.count("train") // (data.batch_size * devices.world_size)
        cfg.trainer.benchmark = choose_benchmark(cfg.trainer.accelerator, steps, bool(cfg.trainer.get("deterministic")))
