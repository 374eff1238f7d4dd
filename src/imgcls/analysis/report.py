"""The report.html and plots/ of whatever was scored: a run, folds, a blend or `evaluate`.

They are made from the folder's files and, where those are at hand, its images and models.
"""

import hashlib
import shlex
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..data.datamodule import ImageDataModule
from ..evaluation.advice import advise
from ..evaluation.basis import unit_of, without_second_shots
from ..evaluation.label_support import ranked_suspects
from ..evaluation.metrics import metric_names
from ..evaluation.scored import Scored, read_predictions, tasks_of
from ..evaluation.scorer import remarks_on
from ..inference.members import Checkpoints, Weights
from ..runs.folder import RunFolder
from ..runs.groups import read_groups
from ..spec import LONE
from ..tables.writer import read_written_table
from . import confidence, plots, views
from .auto_report import describe_search
from .board import add_pictures
from .gallery import MOST_SUSPECTS, Gallery
from .model_views import Models, decision_regions
from .page import data_uri, write_page
from .pictures import Images, augmented_samples, images_of, thumbnail
from .review import review_settings, room_for_pictures

# In the page's order: the scores that no choice lifted come first.
_SPLIT_NAMES = {
    "test": "test",
    "val_last_epoch": "last-epoch validation",
    "oof_last_epoch": "last-epoch out-of-fold",
    "val": "validation",
    "oof": "out-of-fold",
}
_PICKED = ("val", "oof")  # scored at the epoch that did best on these very images
_CLAIMS = {
    "confidence": ("confidence", "share of answers that are right"),
    "labels": ("probability of a label", "share that have the label"),
}


def write_report(
    run: RunFolder,
    settings: dict[str, Any],
    command: str,
    data: ImageDataModule | None,
    first_suspect: int = 1,
    checkpoint: Checkpoints | None = None,
    weights: Weights = None,
) -> None:
    """A page for each target. `checkpoint` and `weights` made the predictions, if that was not the run itself.

    `first_suspect` is the rank, from 1, at which the page's suspect labels start.
    """
    models, is_own = Models(checkpoint or run.path, weights), checkpoint is None
    whole, prepared = run.read_metrics(), getattr(data, "prepared", None)
    shared: dict[str, Any] = {
        "targets": {name: view.report.name for name, view in run.targets().items() if name},
        "picked_by": whole["metric"],
        "bands": models.first.preprocess.bands if models.first else (),
        "note": settings.get("note"),
        "command": command,
        "checkpoint": _naming(checkpoint or str(run.path), weights),
        "config": settings,
        "search": describe_search(run, settings) if "blend" in whole else None,
        "is_blend": len(models.files) > 1 and not run.folds(),
    }
    has_pictures = not (models.first and models.first.preprocess.takes_points)
    images = images_of(data, models.first) if data and has_pictures else None
    shared["images_are_gone"], samples = has_pictures and not images, None
    if data and prepared and models.first and "best_epoch" in (run.folds() or [run])[0].read_metrics():
        if has_pictures:
            samples, labels = augmented_samples(prepared, data.augmentation)
            shared["augmented"] = [(thumbnail(pixels), label) for pixels, label in zip(samples, labels, strict=True)]
        elif not models.first.own_forward:
            shared["regions"] = _saved(decision_regions(models.first, prepared), run, "decision_regions")

    for target, view in run.targets().items():
        metrics, histories = view.read_metrics(), [each.read_history() for each in view.folds() or [view]]
        splits = {split: read_predictions(view, split) for split in _SPLIT_NAMES if split in metrics}
        page = shared | _scores(view, splits, settings, histories)
        page["model"] = models.describe(target, [row["epoch_seconds"] for history in histories for row in history])
        if splits:  # validation where there is one: studying the test mistakes is tuning on them
            split = next(split for split in (*_PICKED, *splits) if split in splits)
            gallery = _gallery(view, metrics, split, splits[split], images)
            page |= {"split": _SPLIT_NAMES[split]} | _details(view, gallery, metrics[split].get("per_class", {}))
            has_probabilities = gallery.scored.task.classes and "good_only" not in metrics
            page |= _confidence(view, splits, split) if has_probabilities else {}
            page |= _review(view, gallery, split, command, first_suspect) if is_own and split != "test" else {}
            worst, suspects = views.worst_mistakes(gallery.scored), page.pop("suspect_rows", [])
            oddest = views.most_unusual(gallery.scored) if "good_only" in metrics else []
            page["gallery"] = gallery.for_the_script(
                [*suspects, *worst, *oddest], room_for_pictures(page.get("review"))
            )
            heat = models.heat_maps([*worst, *oddest], gallery, target, _fold_of(view))
            page["gallery"] |= {"suspects": suspects, "mistakes": worst, "unusual": oddest, "heat": heat}
        write_page(view.report, "report.html", settings["record"].get("folder"), **page)
        add_pictures(view, samples, metrics.get("best_epoch", 0))


def _gallery(run: RunFolder, metrics: dict[str, Any], split: str, scored: Scored, images: Images | None) -> Gallery:
    if unit_of(metrics[split]) == "images":
        return Gallery(scored, images)
    from .subject_cards import SubjectGallery

    return SubjectGallery(scored, images, run, split, metrics.get("target", LONE))


def _naming(checkpoint: Checkpoints, weights: Weights) -> str:
    """The keys that give a command these models."""
    keys = {"checkpoint": checkpoint} | ({"weights": weights} if weights else {})
    texts = {key: f"[{','.join(map(str, own))}]" if isinstance(own, list) else own for key, own in keys.items()}
    return shlex.join(f"{key}={text}" for key, text in texts.items())


def _scores(
    run: RunFolder, splits: dict[str, Scored], settings: dict[str, Any], histories: list[list[dict[str, float]]]
) -> dict[str, Any]:
    """The top of the page. Only a run that trained for some epochs has curves, and has picked one of them."""
    metrics = run.read_metrics()
    task = tasks_of(metrics)[LONE]
    metric = metrics["metric"] if metrics["metric"] in metric_names(task.spec) else task.headline[0]
    curve_names = ["loss", task.headline[0]] if any(histories) else []
    if curve_names:
        plots.save_figure(plots.curves(histories, curve_names), run.plots / "curves")
    results = {
        _SPLIT_NAMES[split]: views.headline(scored, metric, read_groups([run], scored.ids))
        | {"picked": split in _PICKED and any(histories), "left_out": metrics[split].get("left_out", 0)}
        | {"is_fair": metrics[split].get("rests_on", {}).get("is_fair", True)}
        for split, scored in splits.items()
    }
    return {
        "title": run.path.name + (f": {metrics['target']}" if "target" in metrics else ""),
        "metrics": metrics,
        "metric": metric,
        "classes": task.classes,
        "unit": next((unit_of(metrics[split]) for split in splits), "images"),
        "results": results,
        "remarks": {
            _SPLIT_NAMES[split]: remarks_on(metrics[split], [metric]) for split in splits if "last_epoch" not in split
        },
        "advice": advise(run, settings if any(histories) else {}),
        "scores": {_SPLIT_NAMES[split]: metrics[split] for split in splits},
        "curves": [_uri(plots.curves(histories, [name])) for name in curve_names],
    }


def _review(run: RunFolder, gallery: Gallery, split: str, command: str, first_suspect: int) -> dict[str, Any]:
    """The labels that the model doubts, and what the page needs to mend them."""
    if not gallery.inventory:
        return {}
    name = hashlib.sha256(run.predictions(split).read_bytes()).hexdigest()  # stays the same if the run is moved
    target, ranked = run.read_metrics().get("target", LONE), ranked_suspects(gallery.scored)
    shown = ranked[first_suspect - 1 :][:MOST_SUSPECTS]
    return {
        "review": review_settings(name, gallery.scored.tasks, gallery.inventory.listing, command, target=target),
        "suspect_rows": shown,
        "suspects": {"count": len(ranked), "first": first_suspect, "shown": len(shown)},
        "next_report": shlex.quote(f"run={run.path}") + f" first_suspect={first_suspect + MOST_SUSPECTS}",
    }


def _details(run: RunFolder, gallery: Gallery, per_class: dict[str, Any]) -> dict[str, Any]:
    """The views that depend on the task."""
    scored, task = gallery.scored, gallery.scored.task
    if not task.classes:
        scatter = plots.truth_against_prediction(scored.targets.numpy(), scored.predictions[:, 0].numpy())
        return {"scatter": _saved(scatter, run, "truth_against_prediction")}
    page: dict[str, Any] = {"per_class": views.classes_in_table(per_class)}
    page["absent"] = [name for name, own in per_class.items() if not own["count"]]
    if task.several_labels:
        page["outcomes"] = views.outcomes(scored, gallery)
    else:
        page["confusion"] = matrix = views.confusion(scored, gallery, page["per_class"])
        plots.save_figure(plots.confusion(matrix["counts"], matrix["classes"]), run.plots / "confusion_matrix")
    return page


def _confidence(run: RunFolder, splits: dict[str, Scored], split: str) -> dict[str, Any]:
    """Thresholds are chosen on `split`. Calibration is judged on the test images, or else by cross-fitting."""
    scored, test = splits[split], splits.get("test")
    groups, fold_of = read_groups([run], scored.ids), _fold_of(run)
    page: dict[str, Any] = {}
    if (new := without_second_shots([run], scored)).ids:
        page["levels"] = confidence.levels(new, read_groups([run], new.ids), None if split == "test" else test)
        page["recall"] = confidence.recall_choices(new, read_groups([run], new.ids)) if split != "test" else {}
    models = np.array([fold_of.get(image_id, 0) for image_id in scored.ids])
    if judged := test or confidence.cross_fitted(scored, groups, models):
        found = confidence.calibration(judged)
        figures = [plots.reliability(found[claim]["bins"], *_CLAIMS[claim]) for claim in found]
        figures.append(plots.coverage(*confidence.coverage(judged)))
        page["calibration"] = found | {"on_test": bool(test), "figures": [_uri(figure) for figure in figures]}
    return page


def _fold_of(run: RunFolder) -> dict[str, int]:
    rows = read_written_table(run.path / "folds.csv") if run.folds() else []
    return {row["image_id"]: int(row["fold"]) for row in rows}


def _saved(figure: Figure, run: RunFolder, name: str) -> str:
    plots.save_figure(figure, run.plots / name)
    return _uri(figure)


def _uri(figure: Figure) -> str:
    return data_uri(plots.as_svg(figure), "svg+xml")
