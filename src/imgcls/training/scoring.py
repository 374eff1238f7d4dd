"""After training: scoring the best checkpoint, and writing its predictions."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import StochasticWeightAveraging, WeightAveraging
from pytorch_lightning.plugins import Precision

from ..data.datamodule import ImageDataModule
from ..errors import UserError
from ..evaluation.scored import Scored, describe_task, save_predictions
from ..models.checkpoint import read_checkpoint, write_checkpoint
from ..models.module import ClassifierModule
from ..runs.folder import RunFolder
from ..system.console import log
from ..system.files import keep_aside
from .known_images import save_known_images
from .predict_check import check_predictions


def validate_and_test(
    trainer: Trainer,
    module: ClassifierModule,
    data: ImageDataModule,
    run: RunFolder,
    with_test: bool,
    check_predict: bool = True,
) -> dict[str, Any]:
    """Every rank takes part, and the first writes predictions/. Returns the content of metrics.json."""
    scored: dict[str, Scored] = {}
    metrics = describe_task(module.task) | {"metric": module.metric, "metric_mode": module.metric_mode}
    metrics["best_epoch"] = trainer.current_epoch

    def score(name: str, split: str) -> None:
        logged = (trainer.test if split == "test" else trainer.validate)(module, data, verbose=False)[0]
        if not module.scored:
            raise UserError(f"{type(module).__name__} scored nothing. Its steps and hooks must call super().")
        (indices, predictions, targets), module.scored = module.scored, None
        if trainer.is_global_zero:
            ids = [data.samples[at].id for at in indices.tolist()]
            scored[split] = Scored(module.task, ids, predictions, targets)
            entry = save_predictions(run, name, scored[split], data.inventory.left_out[split])
            own = {key.partition("_")[2]: value for key, value in logged.items() if key.startswith(("val_", "test_"))}
            metrics[name] = entry | {
                key: own[key] for key in own if key not in (*entry, "loss") and own[key] == own[key]
            }

    # Only a count of batches limits the final scoring, as the debug presets set it.
    limit = trainer.limit_test_batches if isinstance(trainer.limit_test_batches, int) else 1.0
    trainer.limit_val_batches = trainer.limit_test_batches = limit
    splits = [split for split in ("val", "test") if limit and data.count(split)]
    precision, is_averaged = trainer.precision, _has_averaged_weights(trainer)

    with _without_loggers(trainer):  # their curves have these epochs already
        module.calibrates = is_averaged
        if "val" in splits:
            score("val_last_epoch", "val")
        module.calibrates = False
        if is_averaged:
            _keep_as_best(trainer, module, run)
        if run.best.exists():
            best = read_checkpoint(run.best)
            module.on_load_checkpoint(best)
            module.load_state_dict(best["state_dict"])
            metrics["best_epoch"] = best["epoch"] + 1
        else:
            log.warning("No epoch was kept as the best (is metric_floor too high?), so the last one is scored.")
        if "val" in splits and isinstance(limit, float) and not data.preprocess.takes_points:
            save_known_images(trainer, module, data, run)
        trainer.strategy.precision_plugin = Precision()  # full precision, as in `predict` and in an export
        if "val" in splits:
            score("val", "val")
    if "test" in splits and with_test:
        score("test", "test")
    if trainer.is_global_zero and (
        mismatch := check_predictions(run, data, scored if check_predict else {}, precision)
    ):
        metrics["mismatch"] = mismatch
    return metrics


def _has_averaged_weights(trainer: Trainer) -> bool:
    """Lightning's averaging callbacks put their weights in the module when training ends, and in no checkpoint."""
    kinds = WeightAveraging if trainer.should_stop else (WeightAveraging, StochasticWeightAveraging)
    return any(isinstance(callback, kinds) for callback in trainer.callbacks)  # type: ignore[attr-defined]


def _keep_as_best(trainer: Trainer, module: ClassifierModule, run: RunFolder) -> None:
    if trainer.is_global_zero and run.last.exists():
        last = read_checkpoint(run.last) | {"state_dict": module.state_dict()}
        module.on_save_checkpoint(last)
        write_checkpoint(run.last, last)
        kept = f" That of the best single epoch is kept as {keep_aside(run.best).name}." if run.best.exists() else ""
        log.info(f"The averaged weights become best.ckpt.{kept}")
        for_resuming = ("optimizer_states", "lr_schedulers", "callbacks", "current_model_state", "averaging_state")
        write_checkpoint(run.best, {key: value for key, value in last.items() if key not in for_resuming})
    trainer.strategy.barrier()


@contextmanager
def _without_loggers(trainer: Trainer) -> Iterator[None]:
    loggers, trainer.loggers = trainer.loggers, []
    try:
        yield
    finally:
        trainer.loggers = loggers
