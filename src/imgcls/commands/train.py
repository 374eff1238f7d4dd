"""`imgcls train`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from omegaconf import DictConfig
from pytorch_lightning import Trainer
from pytorch_lightning.loggers import TensorBoardLogger, WandbLogger

from ..evaluation.advice import advise
from ..evaluation.scored import save_predictions, summarise
from ..models.checkpoint import load_weights
from ..runs.folder import RunFolder, new_run
from ..system.console import keep_quiet, log
from ..system.files import keep_aside, write_json
from ..training.devices import naming_lost_ranks, share_with_ranks
from ..training.results import predict_split, save_split
from .build.trainer import build_trainer, settle_devices
from .build.training import Training, build_training
from .config.hints import flatten
from .config.resume import require_resumable
from .config.stored import load_config, plain
from .lifecycle import announce, recording, write_report

_NOT_HYPERPARAMETERS = ("record", "run_dir", "resume", "logger", "report", "queue")


def run(cfg: DictConfig) -> Path:
    devices = settle_devices(cfg)
    if not devices.is_global_zero:
        return _follow(RunFolder(share_with_ranks(devices, Path())), devices)
    with ExitStack() as stack:
        if cfg.resume:
            folder = stack.enter_context(RunFolder(Path(cfg.resume)).held())
            require_resumable(folder)
            training = build_training(cfg, devices, _last(folder))
            _log_resuming(cfg, folder, training)
        else:
            training = build_training(cfg, devices)
            name = _run_name(cfg, training)
            folder = stack.enter_context(
                new_run(cfg.run_dir, name, training.data.listing.class_parents, _logger_files(cfg))
            )
        trainer = build_trainer(cfg, folder)
        stack.enter_context(recording(cfg, folder))
        save_split(folder, training.data.inventory)
        if training.range_test:
            training.range_test.plot(folder.path / "plots/lr_find.png")

        share_with_ranks(devices, folder.path)
        with naming_lost_ranks(devices):
            metrics = _fit_and_score(cfg, trainer, training, folder)
        _log_hyperparameters(cfg, trainer, metrics)
        write_json(folder.metrics, metrics)
        write_report(cfg, folder, training.data)
        result = summarise(metrics, [*training.data.task.headline, cfg.metric])
        announce(cfg, folder, [f"Best epoch: {metrics['best_epoch']}", *result, *advise(folder, plain(cfg))])
    return folder.path


def _follow(folder: RunFolder, devices: Trainer) -> Path:
    """The other ranks take the first one's resolved config, and write nothing."""
    keep_quiet()
    cfg = load_config(folder)
    training = build_training(cfg, devices, _last(folder))
    _fit_and_score(cfg, build_trainer(cfg, folder), training, folder)
    return folder.path


def _fit_and_score(cfg: DictConfig, trainer: Trainer, training: Training, folder: RunFolder) -> dict[str, Any]:
    module, data = training.module, training.data
    trainer.fit(module, datamodule=data, ckpt_path=_last(folder), weights_only=True)

    batches = trainer.limit_test_batches if isinstance(trainer.limit_test_batches, int) else None
    if data.options.fold is not None and batches != 0:  # for the out-of-fold score that no choice of epoch lifts
        scored = predict_split(module.classifier.to(trainer.strategy.root_device).eval(), data, "val", batches)
        if trainer.is_global_zero:
            save_predictions(folder, "val_last_epoch", scored)
    best_epoch = trainer.current_epoch
    if folder.best.exists():
        best_epoch = load_weights(module.classifier, folder.best)
    else:
        log.warning("No epoch was kept as the best (is metric_floor too high?), so the last one is scored.")
    classifier = module.classifier.to(trainer.strategy.root_device).eval()
    metrics: dict[str, Any] = {
        "task": data.task.spec.task,
        "classes": data.task.classes,
        "metric": module.metric,
        "best_epoch": best_epoch,
    }
    for split in ("val", "test") if cfg.score_test else ("val",):
        if split in data.inventory.splits and batches != 0:
            scored = predict_split(classifier, data, split, batches)
            if trainer.is_global_zero:
                metrics[split] = save_predictions(folder, split, scored)
    return metrics


def _last(folder: RunFolder) -> Path | None:
    return folder.last if folder.last.exists() else None


def _logger_files(cfg: DictConfig) -> list[str]:
    """A logger writes to a folder or a file that is called as it is, such as tensorboard/ and mlflow.db."""
    name = cfg.logger.get("name") or cfg.record.choices.logger if cfg.get("logger") else None
    return [name, f"{name}.db"] if name else []


def _run_name(cfg: DictConfig, training: Training) -> str:
    model = cfg.model.name if cfg.record.choices.model == "timm" else cfg.record.choices.model
    return f"{model}_{training.data.name}_{cfg.record.choices.optimizer}_lr{cfg.optimizer.lr:g}_bs{cfg.data.batch_size}"


def _log_resuming(cfg: DictConfig, folder: RunFolder, training: Training) -> None:
    before, now = load_config(folder).trainer.max_epochs, cfg.trainer.max_epochs
    if done := training.data.first_epoch:
        stretched = f"; the schedule stretches from {before} epochs to {now}" if now != before else ""
        log.info(f"Resuming after epoch {done}{stretched}")
    elif folder.log.exists():
        log.info("No epoch was finished, so the run starts afresh.")
        if folder.best.exists():
            log.info(f"The weights of its first epoch are kept as {keep_aside(folder.best)}")


def _log_hyperparameters(cfg: DictConfig, trainer: Trainer, metrics: dict[str, Any]) -> None:
    settings = flatten({key: value for key, value in plain(cfg).items() if key not in _NOT_HYPERPARAMETERS})
    settings = {key: value for key, value in settings.items() if "_target_" not in key} | plain(cfg.record.choices)
    best = {f"best/val_{name}": value for name, value in metrics.get("val", {}).items() if isinstance(value, float)}
    for logger in trainer.loggers:
        if isinstance(logger, TensorBoardLogger):  # its HParams view needs the scores in the same call
            logger.log_hyperparams(settings, best or {"best/epoch": metrics["best_epoch"]})
        else:
            logger.log_hyperparams(settings)
        logger.finalize("success")
        if isinstance(logger, WandbLogger):  # or the next run of this process would continue it
            logger.experiment.finish()
