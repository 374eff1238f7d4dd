"""A run's report.html and plots/, made from its files and, where they are at hand, its images."""

import hashlib
import shlex
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch.utils.flop_counter import FlopCounterMode

from ..data.batching.batches import plain_batches
from ..data.datamodule import ImageDataModule
from ..data.preparing.prepared import PreparedData
from ..evaluation.advice import advise
from ..evaluation.basis import without_second_shots
from ..evaluation.label_support import ranked_suspects
from ..evaluation.metrics import metric_names
from ..evaluation.scored import Scored, read_predictions, tasks_of
from ..evaluation.scorer import remarks_on
from ..models.checkpoint import read_checkpoint, restore_classifier
from ..models.classifier import Classifier
from ..runs.folder import RunFolder
from ..runs.groups import read_groups
from ..spec import LONE
from ..tables.writer import read_written_table
from . import confidence, plots, views
from .board import add_pictures
from .gallery import MOST_SUSPECTS, Gallery
from .heatmaps import among_all_logits, grad_cam, overlay
from .page import data_uri, write_page
from .pictures import augmented_samples, pixels_of, thumbnail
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
    run: RunFolder, settings: dict[str, Any], command: str, data: ImageDataModule | None, first_suspect: int = 1
) -> None:
    """`first_suspect` is the rank, from 1, at which the page's suspect labels start."""
    for view in run.targets().values():
        _write_page(view, settings, command, data, first_suspect)


def _write_page(
    run: RunFolder, settings: dict[str, Any], command: str, data: ImageDataModule | None, first_suspect: int
) -> None:
    """Under `data.targets`, each column has a page of its own."""
    metrics, trained, whole = run.read_metrics(), run.folds() or [run], RunFolder(run.path)
    model, task = _model_of(trained[0]), tasks_of(metrics)[LONE]
    metric = metrics["metric"] if metrics["metric"] in metric_names(task.spec) else task.headline[0]
    splits = {split: read_predictions(run, split) for split in _SPLIT_NAMES if split in metrics}
    histories, curve_names = [each.read_history() for each in trained], ["loss", task.headline[0]]
    if any(histories):  # a head of `auto` has no epochs
        plots.save_figure(plots.curves(histories, curve_names), run.plots / "curves")
    page: dict[str, Any] = {
        "title": run.path.name + (f": {metrics['target']}" if "target" in metrics else ""),
        "targets": {name: view.report.name for name, view in whole.targets().items() if name},
        "picked_by": whole.read_metrics()["metric"],
        "bands": model.preprocess.bands,
        "metrics": metrics,
        "metric": metric,
        "classes": task.classes,
        "results": {
            _SPLIT_NAMES[split]: views.headline(scored, metric, read_groups([run], scored.ids))
            | {"picked": split in _PICKED and any(histories), "left_out": metrics[split].get("left_out", 0)}
            | {"is_fair": metrics[split].get("rests_on", {}).get("is_fair", True)}
            for split, scored in splits.items()
        },
        "remarks": {
            _SPLIT_NAMES[split]: remarks_on(metrics[split], [metric]) for split in splits if "last_epoch" not in split
        },
        "advice": advise(run, settings),
        "scores": {_SPLIT_NAMES[split]: metrics[split] for split in splits},
        "curves": [_uri(plots.curves(histories, [name])) for name in curve_names if any(histories)],
        "model": _describe(model, trained, metrics.get("target", LONE)),
        "note": settings.get("note"),
        "command": command,
        "checkpoint": shlex.quote(f"checkpoint={run.path}"),
        "config": settings,
        "images_are_gone": data is None,
    }
    samples = None
    if data and model.preprocess.takes_points and not model.own_forward:
        page["regions"] = _saved(_decision_regions(model, data.prepared), run, "decision_regions")
    elif data and not model.preprocess.takes_points:
        samples, labels = augmented_samples(data.prepared, data.augmentation)
        page["augmented"] = [(thumbnail(pixels), label) for pixels, label in zip(samples, labels, strict=True)]
    if splits:  # validation where there is one: studying the test mistakes is tuning on them
        split = next(split for split in (*_PICKED, *splits) if split in splits)
        gallery = Gallery(splits[split], data.prepared.inventory if data and samples is not None else None)
        page |= {"split": _SPLIT_NAMES[split]} | _details(run, gallery, metrics[split].get("per_class", {}))
        if task.classes:
            page |= _confidence(run, splits, split)
        review, suspects = None, []
        if data and gallery.inventory and split != "test":
            name = hashlib.sha256(run.predictions(split).read_bytes()).hexdigest()  # stays the same if the run is moved
            review = review_settings(
                name, gallery.scored.tasks, gallery.inventory.listing, command, target=metrics.get("target", "")
            )
            ranked = ranked_suspects(gallery.scored)
            suspects = ranked[first_suspect - 1 :][:MOST_SUSPECTS]
            page["suspects"] = {"count": len(ranked), "first": first_suspect, "shown": len(suspects)}
            page["next_report"] = shlex.quote(f"run={run.path}") + f" first_suspect={first_suspect + MOST_SUSPECTS}"
        worst = views.worst_mistakes(gallery.scored)
        page["gallery"] = gallery.for_the_script([*suspects, *worst], room_for_pictures(review))
        page["gallery"] |= {"suspects": suspects, "mistakes": worst, "heat": _heat_maps(run, worst, gallery, model)}
        page["review"] = review
    write_page(run.report, "report.html", settings["record"].get("folder"), **page)
    add_pictures(run, samples, metrics.get("best_epoch", 0))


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


def _heat_maps(run: RunFolder, rows: list[int], gallery: Gallery, model: Classifier) -> dict[int, str]:
    """After a cross-validation each comes from the fold that made the mistake."""
    scored, inventory, maps = gallery.scored, gallery.inventory, {}
    folds, fold_of = run.folds(), _fold_of(run)
    for fold in sorted({fold_of.get(scored.ids[row], 0) for row in rows}):
        own = {
            row: position
            for row in rows
            if fold_of.get(scored.ids[row], 0) == fold and (position := gallery.positions[row]) is not None
        }
        if not own or not inventory or model.own_forward:  # the network alone would explain other answers
            continue
        model = _model_of(folds[fold]) if fold else model
        pixels, wrong, task = pixels_of(inventory, list(own.values())), scored.select(list(own)), scored.task
        # What raised the answer given, over the true one.
        directions = task.loss_targets(task.decide(wrong.predictions)) - task.loss_targets(wrong.targets)
        directions = directions.nan_to_num(0)  # an uncertain label
        directions = among_all_logits(directions, model.tasks, run.read_metrics().get("target", LONE))
        for at, row in enumerate(own):  # one at a time, as large images need much memory
            if (heat := grad_cam(model, pixels[at : at + 1], directions[at : at + 1])) is not None:
                maps[row] = thumbnail(overlay(pixels[at], heat[0]))
    return maps


def _model_of(run: RunFolder) -> Classifier:
    path = run.model
    return restore_classifier(read_checkpoint(path), path).requires_grad_(False)


def _describe(model: Classifier, trained: list[RunFolder], target: str) -> dict[str, Any]:
    with FlopCounterMode(display=False) as counter:
        model.image_logits(torch.zeros(1, *model.preprocess.input_shape))
    parameters = sum(parameter.numel() for parameter in model.parameters())
    seconds = [row["epoch_seconds"] for run in trained for row in run.read_history()]
    facts = {
        "Network": model.network.arguments.get("name") or model.network.name,
        "Input": "×".join(map(str, model.preprocess.input_shape)),
        "Parameters": f"{parameters:,} ({parameters * 4 / 1e6:,.1f} MB)",
        "Multiply-adds an image": f"{counter.get_total_flops() // 2:,}",
        "Training": f"{len(seconds)} epochs in {sum(seconds):,.0f} s, {model.precision}",
    }
    one_model = len(trained) == 1
    return {
        "facts": facts,
        "temperature": one_model and model.temperatures[list(model.tasks).index(target)],
        "thresholds": one_model and dict(zip(model.tasks.spec.classes, model.thresholds, strict=False)),
    }


def _decision_regions(model: Classifier, data: PreparedData) -> Figure:
    training = data.indices("train")
    points = next(plain_batches(data, training, len(training))).images.reshape(-1, 2).numpy()
    reach = 1.1 * float(abs(points).max())
    grid = np.stack(np.meshgrid(*[np.linspace(-reach, reach, 200, dtype=np.float32)] * 2), axis=-1)
    probability = model.activate(model(torch.from_numpy(grid).reshape(-1, 2, 1, 1)))[:, -1].reshape(200, 200)
    return plots.decision_regions(probability.numpy(), reach, points, data.targets[training].numpy())


def _saved(figure: Figure, run: RunFolder, name: str) -> str:
    plots.save_figure(figure, run.plots / name)
    return _uri(figure)


def _uri(figure: Figure) -> str:
    return data_uri(plots.as_svg(figure), "svg+xml")
