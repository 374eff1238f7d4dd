"""Pools the folds of a cross-validation: out-of-fold predictions, their scores, and suspect labels."""

import statistics
from typing import Any

import torch

from ..errors import UserError
from ..evaluation.scored import Scored, describe_task, read_predictions, save_predictions
from ..evaluation.top_classes import TopClasses, join_predictions
from ..runs.folder import RunFolder
from ..tables.writer import read_written_table, write_table
from .suspects import save_suspects


def pool_folds(folder: RunFolder, excluded: list[str], learned: int = 0) -> dict[str, Any]:
    """Write the pooled files, and return the content of metrics.json. `learned` images were in no fold's score."""
    folds = folder.folds()
    results = [fold.read_metrics() for fold in folds]
    parts = [read_predictions(fold, "val") for fold in folds]
    ids = [image_id for part in parts for image_id in part.ids]
    for fold in folds:
        tables = [table for table in (fold.split, fold.path / "skipped.csv") if table.exists()]
        used = {row["image_id"] for table in tables for row in read_written_table(table)}
        if len(set(ids)) < len(ids) or not used.issuperset(ids):
            raise UserError("The data changed while the folds ran, so they cannot be pooled. Start a new crossval.")
    if mismatch := next(filter(None, (result.get("mismatch") for result in results)), None):
        raise UserError(f"The folds are saved, but predict, export and serve will refuse them. {mismatch}")
    oof = _joined(parts)
    metrics = describe_task(oof.task) | {"metric": results[0]["metric"]}
    metrics["oof"] = save_predictions(folder, "oof", oof, learned)
    if all(fold.predictions("val_last_epoch").exists() for fold in folds):  # folds of format 1 have none
        last = _joined([read_predictions(fold, "val_last_epoch") for fold in folds])
        metrics["oof_last_epoch"] = save_predictions(folder, "oof_last_epoch", last, learned)
    by_fold = {name: [result["val"].get(name) for result in results] for name in metrics["oof"]}
    metrics["folds"] = {
        name: {"mean": statistics.mean(values), "std": statistics.stdev(values), "values": values}
        for name, values in by_fold.items()
        if all(isinstance(value, float) for value in values)
    }
    if all("test" in result for result in results):  # scored with the folds' average, as `predict` would
        tests = [read_predictions(fold, "test") for fold in folds]
        metrics["test"] = save_predictions(folder, "test", _averaged(tests), results[0]["test"].get("left_out", 0))
    fold_of = ((image_id, number) for number, part in enumerate(parts) for image_id in part.ids)
    write_table(folder.path / "folds.csv", ["image_id", "fold"], fold_of)
    save_suspects(folder, oof, excluded)
    return metrics


def _joined(parts: list[Scored]) -> Scored:
    ids = [image_id for part in parts for image_id in part.ids]
    predictions = join_predictions([part.predictions for part in parts])
    return Scored(parts[0].task, ids, predictions, torch.cat([part.targets for part in parts]))


def _averaged(parts: list[Scored]) -> Scored:
    """A block of rows at a time, since the classes that a `TopClasses` left out must be filled in."""
    averages = []
    for blocks in zip(*(part.blocks() for part in parts), strict=True):
        first = blocks[0]
        is_top = isinstance(first.predictions, TopClasses)
        stacked = torch.stack([block.predictions.dense() if is_top else block.predictions for block in blocks])
        average = first.task.rounded(stacked.mean(dim=0))
        averages.append(first._replace(predictions=TopClasses.of(average) if is_top else average))
    return _joined(averages)


def which_to_report(metrics: dict[str, Any], stops_early: bool) -> str:
    leaning = "The out-of-fold score (oof) flatters a little, because each fold chose its best epoch on the images that it then scored."
    if "oof_last_epoch" not in metrics:
        return f"{leaning} A new cross-validation also gives oof_last_epoch, which is free of that bias."
    if stops_early:
        return f"{leaning} Early stopping chose the last epoch on them too, so report a score on a test split."
    return f"{leaning} Report oof_last_epoch, which involves no such choice."
