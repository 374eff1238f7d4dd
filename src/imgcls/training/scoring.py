"""After training: scoring the best checkpoint, and writing its predictions."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import StochasticWeightAveraging, WeightAveraging
from pytorch_lightning.plugins import Precision

from ..data.copies.groups import seen_samples
from ..data.datamodule import ImageDataModule
from ..data.preparing.columns_alone import predict_from_columns
from ..errors import UserError
from ..evaluation.scored import describe_tasks
from ..evaluation.scorer import FairScore, Model, save_score, score_unseen
from ..models.accelerators import tf32
from ..models.calibration import calibrate
from ..models.checkpoint import read_checkpoint, write_checkpoint
from ..models.module import ClassifierModule
from ..runs.folder import RunFolder
from ..system.console import log
from ..system.files import keep_aside
from .known_images import save_known_images
from .predict_check import require_same_predictions


@tf32(False)
def validate_and_test(
    trainer: Trainer,
    module: ClassifierModule,
    data: ImageDataModule,
    run: RunFolder,
    with_test: bool,
    check_predict: bool = True,
) -> dict[str, Any]:
    """Every rank takes part, and the first writes predictions/. Returns the content of metrics.json."""
    trainer.strategy.precision_plugin = Precision()  # full precision, as in `predict` and in an export
    # Only a count of batches limits the final scoring, as the debug presets set it.
    limit = trainer.limit_test_batches if isinstance(trainer.limit_test_batches, int) else 1.0
    trainer.limit_val_batches = trainer.limit_test_batches = limit
    has_val, has_test = (limit and data.prepared.count(split) for split in ("val", "test"))

    results = {}
    with _without_loggers(trainer):  # their curves have these epochs already
        if _has_averaged_weights(trainer):
            if has_val:
                trainer.validate(module, data, verbose=False)
                calibrate(module.classifier, *module.val_steps.for_calibration)
            _keep_as_best(trainer, module, run)
        if has_val:
            results["val_last_epoch"] = results["val"] = _score("val", trainer, module, data)
        best_epoch, is_last = _load_best(trainer, module, run)
        if has_val and not is_last:
            results["val"] = _score("val", trainer, module, data)
    if has_test and with_test:
        results["test"] = _score("test", trainer, module, data)
    if not trainer.is_global_zero:
        return {}

    if has_val and isinstance(limit, float) and not data.prepared.preprocess.takes_points:
        save_known_images(trainer, module, data.prepared, run)
    scored = {split: result for split, result in results.items() if result}
    require_same_predictions(
        run, data, [scored[split][0].scored for split in ("val", "test") if check_predict and split in scored]
    )
    metrics = describe_tasks(module.task.spec) | {"metric": module.metric, "metric_mode": module.metric_mode}
    metrics["best_epoch"] = best_epoch
    alone = predict_from_columns(data.prepared, [data.prepared.inventory.splits]) if scored else None
    for split, (score, logged) in scored.items():
        entry = save_score(run, split, score, alone)
        metrics[split] = entry | {name: value for name, value in logged.items() if name not in entry and value == value}
    if run.pooling.exists() and run.model.exists():
        from ..inference.subject_rules import store_rules_in_checkpoint

        store_rules_in_checkpoint(run, module.task)
    return metrics


def _score(
    split: str, trainer: Trainer, module: ClassifierModule, data: ImageDataModule
) -> tuple[FairScore, dict[str, float]] | None:
    """On the first rank: the module's predictions as they are now, and the scores that it logs itself."""
    logged = (trainer.test if split == "test" else trainer.validate)(module, data, verbose=False)[0]
    if not (results := module.val_steps).for_calibration:
        raise UserError(f"{type(module).__name__} scored nothing. Its steps and hooks must call super().")
    if not trainer.is_global_zero:
        return None
    inventory, indices = data.prepared.inventory, results.indices.numpy()
    learned = data.record_after_training(module.classifier.record).images
    model = Model(seen_samples(inventory.samples, inventory.store, inventory.rows, learned)[indices])
    ids, left_out = [inventory.samples[at].id for at in indices], inventory.left_out[split]
    predictions = results.predictions
    score = score_unseen(module.task, ids, results.targets, [model], lambda rows, _: predictions[rows], left_out)
    own = {key.partition("_")[2]: value for key, value in logged.items() if key.startswith(("val_", "test_"))}
    return score, {name: value for name, value in own.items() if name != "loss" or module.metric == "loss"}


def _load_best(trainer: Trainer, module: ClassifierModule, run: RunFolder) -> tuple[int, bool]:
    """Returns its epoch, and whether the module had just these weights already."""
    if not run.best.exists():
        log.warning("No epoch was kept as the best (is metric_floor too high?), so the last one is scored.")
        return trainer.current_epoch, True
    best, temperatures = read_checkpoint(run.best), module.classifier.temperatures
    module.on_load_checkpoint(best)
    is_same = all(torch.equal(tensor.cpu(), best["state_dict"][name]) for name, tensor in module.state_dict().items())
    module.load_state_dict(best["state_dict"])
    return best["epoch"] + 1, trainer.strategy.broadcast(is_same and temperatures == module.classifier.temperatures)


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
