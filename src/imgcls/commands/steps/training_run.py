"""What surrounds `trainer.fit`: the run's folder, DDP's other ranks, and the records at the start and the end."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from omegaconf import DictConfig
from pytorch_lightning import Trainer
from pytorch_lightning.loggers import TensorBoardLogger, WandbLogger

from ...config.environment import shareable
from ...config.nodes import flatten, plain, set_text
from ...config.own_optimizer import is_unread
from ...config.stored.config_file import load_config
from ...data.datamodule import ImageDataModule
from ...data.preparing.split_files import save_split
from ...errors import UserError
from ...evaluation.advice import advise
from ...evaluation.scorer import summarise
from ...models.checkpoint import read_checkpoint
from ...models.module import ClassifierModule
from ...runs.folder import RunFolder, new_run
from ...system.console import keep_quiet, log
from ...system.file_names import as_utf8
from ...system.files import keep_aside, write_json
from ...training.devices import naming_lost_ranks, share_with_ranks
from ...training.rate_finder import RangeTest
from .lifecycle import announce, recording, write_report

_NOT_HYPERPARAMETERS = ("record", "run_dir", "resume", "logger", "report", "queue", "trust")


def config_of_first_rank(devices: Trainer) -> DictConfig:
    """Wait for the first rank to make the run's folder, and take the config that it resolved."""
    keep_quiet()
    path = share_with_ranks(devices, Path())
    cfg = load_config(RunFolder(path), trusted=True)
    set_text(cfg, "resume", str(path))
    return cfg


@contextmanager
def claim_folder(
    cfg: DictConfig, data: ImageDataModule, module: ClassifierModule, devices: Trainer
) -> Iterator[RunFolder]:
    """A new folder, or the one that is resumed. The first rank holds it until the run ends."""
    if not devices.is_global_zero:
        yield RunFolder(Path(cfg.resume))
    elif cfg.resume:
        with RunFolder(Path(cfg.resume)).held() as folder:
            _prepare_to_resume(cfg, folder, data, module)
            yield folder
    else:
        with new_run(
            cfg.run_dir, _run_name(cfg, data), data.prepared.inventory.listing.class_parents, _logger_files(cfg)
        ) as folder:
            set_text(cfg, "run_dir", str(folder.path))  # a logger's keys may refer to it
            yield folder


@contextmanager
def recording_training(
    cfg: DictConfig,
    folder: RunFolder,
    data: ImageDataModule,
    module: ClassifierModule,
    devices: Trainer,
    range_test: RangeTest | None,
) -> Iterator[None]:
    """The first rank writes the run's config and split, and then starts the other ranks."""
    if not devices.is_global_zero:
        yield
        return
    log_recipe(cfg, data, module, devices)
    with recording(cfg, folder):
        if not (folder.last.exists() and folder.split.exists()):
            save_split(folder, data.prepared.inventory)
        if range_test:
            range_test.plot(folder.path / "plots/lr_find.png")
        share_with_ranks(devices, folder.path)
        with naming_lost_ranks(devices):
            yield


def log_recipe(cfg: DictConfig, data: ImageDataModule, module: ClassifierModule, devices: Trainer) -> None:
    network, choices = module.classifier.network, cfg.record.choices
    total = sum(parameter.numel() for parameter in module.parameters())
    trained = sum(parameter.numel() for parameter in module.parameters() if parameter.requires_grad)
    log.info(
        f"Model: {cfg.model.get('name') or network.name}, {total:,} parameters ({trained:,} trained), "
        f"input {'×'.join(map(str, data.prepared.preprocess.input_shape))}"
    )
    count, images = devices.world_size * data.loaders.gpus_per_process, data.prepared.count("train")
    log.info(
        f"Devices: {count} × {cfg.trainer.accelerator}, {cfg.trainer.precision}; batch {data.batch_size} each, "
        f"effective batch size {data.batch_size * count * devices.accumulate_grad_batches}; "
        + ("the images stay on the device" if data.loaders.on_device else f"{data.loaders.num_workers} loader workers")
    )
    if images < data.batch_size * count:
        log.info(f"That batch is reduced to the {images} training images that there are.")
    if type(module) is not ClassifierModule:
        keys = [f"{key}={value}" for key, value in shareable(cfg)["module"].items() if key != "_target_"]
        log.info(f"Module: {type(module).__name__}({', '.join(keys)})")
    own = cfg.record.get("own_optimizer")
    optimizer = f"{choices.optimizer} at {cfg.optimizer.lr:g}, {choices.scheduler} schedule"
    log.info(
        f"Recipe: {choices.loss} loss, {f'its own {own.recipe}' if own else optimizer}, "
        f"{choices.augment} augmentation, {cfg.trainer.max_epochs} epochs, seed {cfg.seed}; best by {cfg.metric}"
    )


def finish_run(
    cfg: DictConfig, folder: RunFolder, trainer: Trainer, data: ImageDataModule, metrics: dict[str, Any]
) -> None:
    """Close the loggers, and write metrics.json, the report and the closing lines."""
    _log_hyperparameters(cfg, trainer, metrics)
    write_json(folder.metrics, metrics)
    write_report(cfg, folder, data)
    result = summarise(metrics, [*data.prepared.tasks.headline, cfg.metric])
    announce(cfg, folder, [*result, *advise(folder, plain(cfg))])


def _run_name(cfg: DictConfig, data: ImageDataModule) -> str:
    model = cfg.model.name if cfg.record.choices.model == "timm" else cfg.record.choices.model
    optimizer = f"{cfg.record.choices.optimizer}_lr{cfg.optimizer.lr:g}"
    if cfg.record.get("own_optimizer"):
        optimizer = cfg.record.choices.module
    return f"{model}_{data.name}_{optimizer}_bs{cfg.data.batch_size}"


def _logger_files(cfg: DictConfig) -> list[str]:
    """A logger writes to a folder or a file that is called as it is, such as tensorboard/ and mlflow.db."""
    if not cfg.get("logger"):
        return []
    name = cfg.logger.get("name") or cfg.record.choices.logger
    return [name, f"{name}.db"]


def _log_hyperparameters(cfg: DictConfig, trainer: Trainer, metrics: dict[str, Any]) -> None:
    settings = flatten({key: value for key, value in shareable(cfg).items() if key not in _NOT_HYPERPARAMETERS})
    settings = {key: value for key, value in settings.items() if "_target_" not in key} | plain(cfg.record.choices)
    settings = {key: value for key, value in settings.items() if not is_unread(cfg, key)}
    settings |= {key: as_utf8(value) for key, value in settings.items() if isinstance(value, str)}
    best = {f"best/val_{name}": value for name, value in metrics.get("val", {}).items() if isinstance(value, float)}
    for logger in trainer.loggers:
        if isinstance(logger, TensorBoardLogger):  # its HParams view needs the scores in the same call
            logger.log_hyperparams(settings, best or {"best/epoch": metrics["best_epoch"]})
        else:
            logger.log_hyperparams(settings)
        logger.finalize("success")
        if isinstance(logger, WandbLogger):  # or the next run of this process would continue it
            logger.experiment.finish()


def _prepare_to_resume(cfg: DictConfig, run: RunFolder, data: ImageDataModule, module: ClassifierModule) -> None:
    """Refuse a run that cannot be carried on, before anything in its folder is changed."""
    if not run.last.exists():
        _require_first_epoch(run, best_epoch=read_checkpoint(run.best)["epoch"] + 1 if run.best.exists() else 0)
        if run.log.exists():
            log.info("No epoch was finished, so the run starts afresh.")
        if run.best.exists():
            log.info(f"The weights of its first epoch are kept as {keep_aside(run.best)}")
        return
    checkpoint = read_checkpoint(run.last)
    module.require_same_inputs(checkpoint.get("inputs_digest"))
    state = checkpoint[type(data).__qualname__]
    data.prepared.require_digest(state["digest"])
    done, before, now = state["next_epoch"], load_config(run).trainer.max_epochs, cfg.trainer.max_epochs
    if done > now:
        raise UserError(f"trainer.max_epochs={now} is below the {done} epochs that are done.")
    stretched = f"; the schedule stretches from {before} epochs to {now}" if now != before else ""
    batches = f" and {state['batches_done']:,} batches" if state.get("batches_done") else ""
    log.info(f"Resuming after epoch {done}{batches}{stretched}")


def _require_first_epoch(run: RunFolder, best_epoch: int) -> None:
    """Without last.ckpt a run would start afresh, which is right only if it never got past its first epoch."""
    if run.metrics.exists() or len(run.read_history()) > 1 or best_epoch > 1:
        fix = f"To train on from its best weights, start a new run with init_from={shlex.quote(str(run.path))}."
        raise UserError(
            f"{run.last} is gone, and a run cannot be resumed without it. Nothing was changed. "
            + (fix if run.best.exists() else "It has no best.ckpt for init_from= either, so start a new run.")
        )
