"""Pools the folds of a cross-validation: out-of-fold predictions, their scores, and suspect labels."""

import statistics
from typing import Any

from ..errors import UserError
from ..evaluation.scored import Scored, describe_tasks, read_predictions
from ..evaluation.scorer import save_score, score_folds
from ..runs.folder import RunFolder
from ..runs.groups import read_subjects
from ..tables.writer import read_written_table, write_table
from .suspects import save_suspects


def pool_folds(
    folder: RunFolder, excluded: list[str], learned: int = 0, columns_alone: Scored | None = None
) -> dict[str, Any]:
    """Write the pooled files, and return the content of metrics.json. `learned` images were dealt to no fold."""
    folds = folder.folds()
    results = [fold.read_metrics() for fold in folds]
    parts = [read_predictions(fold, "val", of_images=True) for fold in folds]
    ids = {image_id for part in parts for image_id in part.ids}
    for fold in folds:
        tables = [table for table in (fold.split, fold.path / "skipped.csv") if table.exists()]
        if not ids <= {row["image_id"] for table in tables for row in read_written_table(table)}:
            raise UserError("The data changed while the folds ran, so they cannot be pooled. Start a new crossval.")
    images = len(ids) + learned + sum(result["val"].get("left_out", 0) for result in results)
    oof = score_folds(parts, images)
    metrics = describe_tasks(oof.scored.tasks.spec) | {"metric": results[0]["metric"]}
    metrics["oof"] = save_score(folder, "oof", oof, columns_alone)
    if all(fold.predictions("val_last_epoch").exists() for fold in folds):  # folds of format 1 have none
        last = score_folds([read_predictions(fold, "val_last_epoch", of_images=True) for fold in folds], images)
        metrics["oof_last_epoch"] = save_score(folder, "oof_last_epoch", last, columns_alone)
    by_fold = {name: [result["val"].get(name) for result in results] for name in metrics["oof"]}
    metrics["folds"] = {
        name: {"mean": statistics.mean(values), "std": statistics.stdev(values), "values": values}
        for name, values in by_fold.items()
        if all(isinstance(value, float) for value in values) and name != "false_alarms"
    }
    if all("test" in result for result in results):  # scored with the folds' average, as `predict` would
        first = results[0]["test"]
        images = first.get("images", first["count"]) + first.get("left_out", 0)
        test = score_folds([read_predictions(fold, "test", of_images=True) for fold in folds], images)
        metrics["test"] = save_score(folder, "test", test, columns_alone)
    fold_of = ((image_id, number) for number, part in enumerate(parts) for image_id in part.ids)
    write_table(folder.path / "folds.csv", ["image_id", "fold"], fold_of)
    # A single image may well not show its subject's label, so it is the subjects that are judged.
    subjects = read_subjects(folder)
    judged = read_predictions(folder, "oof", tasks=oof.scored.tasks) if subjects else oof.scored
    save_suspects(folder, judged, excluded, subjects)
    return metrics


def which_to_report(metrics: dict[str, Any], stops_early: bool) -> str:
    leaning = "The out-of-fold score (oof) flatters a little, because each fold chose its best epoch on the images that it then scored."
    if "oof_last_epoch" not in metrics:
        return f"{leaning} A new cross-validation also gives oof_last_epoch, which is free of that bias."
    if stops_early:
        return f"{leaning} Early stopping chose the last epoch on them too, so report a score on a test split."
    return f"{leaning} Report oof_last_epoch, which involves no such choice."
