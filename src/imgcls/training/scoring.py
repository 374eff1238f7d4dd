"""After training: scoring the best checkpoint, and writing its predictions."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pytorch_lightning import Trainer

from ..data.datamodule import ImageDataModule
from ..errors import UserError
from ..evaluation.scored import Scored, save_predictions
from ..models.checkpoint import read_checkpoint
from ..models.module import ClassifierModule
from ..runs.folder import RunFolder
from ..system.console import log
from .known_images import save_known_images


def validate_and_test(
    trainer: Trainer, module: ClassifierModule, data: ImageDataModule, run: RunFolder, with_test: bool
) -> dict[str, Any]:
    """Every rank takes part, and the first writes predictions/. Returns the content of metrics.json."""

    def save(split: str, logged: Any) -> dict[str, Any]:
        if not module.scored:
            raise UserError(f"{type(module).__name__} scored nothing. Its steps and hooks must call super().")
        indices, predictions, targets = module.scored
        module.scored = []
        if not trainer.is_global_zero:
            return {}
        ids = [data.inventory.samples[at].id for at in indices.tolist()]
        entry = save_predictions(run, split, Scored(module.task, ids, predictions, targets))
        own = {name.partition("_")[2]: value for name, value in logged[0].items() if name.startswith(("val_", "test_"))}
        return entry | {name: value for name, value in own.items() if name not in (*entry, "loss") and value == value}

    metrics: dict[str, Any] = {
        "task": module.task.spec.task,
        "classes": module.task.classes,
        "metric": module.metric,
        "metric_mode": module.metric_mode,
        "best_epoch": trainer.current_epoch,
    }
    # Only a count of batches limits the final scoring, as the debug presets set it.
    limit = trainer.limit_test_batches if isinstance(trainer.limit_test_batches, int) else 1.0
    trainer.limit_val_batches = trainer.limit_test_batches = limit
    splits = set(data.inventory.splits) if limit else set()

    with _without_loggers(trainer):  # their curves have these epochs already
        if "val" in splits and data.options.fold is not None:  # for the score that no choice of epoch lifts
            save("val_last_epoch", trainer.validate(module, data, verbose=False))
        if run.best.exists():
            best = read_checkpoint(run.best)
            module.on_load_checkpoint(best)
            module.load_state_dict(best["state_dict"])
            metrics["best_epoch"] = best["epoch"] + 1
        else:
            log.warning("No epoch was kept as the best (is metric_floor too high?), so the last one is scored.")
        if "val" in splits:
            metrics["val"] = save("val", trainer.validate(module, data, verbose=False))
        if "val" in splits and isinstance(limit, float) and not data.preprocess.takes_points:
            save_known_images(trainer, module, data, run)
    if "test" in splits and with_test:
        metrics["test"] = save("test", trainer.test(module, data, verbose=False))
    return metrics


@contextmanager
def _without_loggers(trainer: Trainer) -> Iterator[None]:
    loggers, trainer.loggers = trainer.loggers, []
    try:
        yield
    finally:
        trainer.loggers = loggers
