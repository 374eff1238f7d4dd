"""What to say of a poor result, and what to try, given the settings that produced it."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import some
from ..runs.folder import RunFolder
from ..runs.groups import read_groups
from ..spec import about
from .basis import unit_of
from .intervals import interval
from .metrics import gain, score, score_of_guessing
from .scored import read_predictions, tasks_of

_BY_LUCK = 2.5  # standard errors; more than the usual 2, as the best of several epochs is scored
_RARE = 0.5  # of the size of an average class


def advise(run: RunFolder, settings: Mapping[str, Any]) -> list[str]:
    """Sentences about a finished run. `settings` is its config; without a model in it, nothing is suggested."""
    return [about(name, line) for name, view in run.targets().items() for line in _advise(view, settings)]


def _advise(run: RunFolder, settings: Mapping[str, Any]) -> list[str]:
    metrics = run.read_metrics()
    split = next((split for split in ("val", "oof", "test") if split in metrics), None)
    if not split:
        return []
    entry, per_class = metrics[split], metrics[split].get("per_class", {})
    missed = [name for name, own in per_class.items() if own["count"] and not own["recall"]]
    lines = _disagreement(run, metrics)
    if comparison := _no_better_than_guessing(run, split):
        lines.append(
            f"{split}: the model learned nothing that these {entry['count']:,} {unit_of(entry)} can show: {comparison}."
        )
    elif not missed:
        return lines
    if missed:
        lines.append(f"{split}: the model never recognised these classes: {some(missed)}.")
    if not settings.get("optimizer") or "good_only" in metrics:
        return lines

    mean_count = np.mean([own["count"] for own in per_class.values()] or [0])
    is_weighted = settings["data"]["balance"] or settings["loss"].get("class_weights")
    if any(per_class[name]["count"] < _RARE * mean_count for name in missed) and not is_weighted:
        lines.append("Some of those classes are rare. Try data.balance=true, with metric=macro_f1.")
    return [*lines, _what_to_try((run.folds() or [run])[0], settings)]


def _disagreement(run: RunFolder, metrics: dict[str, Any]) -> list[str]:
    """Where the validation score and the test score lie further apart than their intervals allow."""
    held_out = next((split for split in ("val", "oof") if split in metrics), None)
    if not held_out or "test" not in metrics:
        return []
    name = tasks_of(metrics).headline[0]
    values = [metrics[split][name] for split in (held_out, "test")]
    if None in values or values[0] == values[1]:
        return []
    bounds = []
    for split in (held_out, "test"):
        scored = read_predictions(run, split)
        bounds.append(interval(name, scored, read_groups([run], scored.ids)))
    if not (bounds[0][0] > bounds[1][1] or bounds[1][0] > bounds[0][1]):
        return []
    apart = f"The {held_out} and test scores disagree beyond their 95% intervals ({name} {values[0]:.4f} and {values[1]:.4f})."
    if gain(name, values[0]) < gain(name, values[1]):
        return [f"{apart} The test images are easier: they may have other shares of the classes, or cleaner labels."]
    return [
        f"{apart} That happens when the validation images share objects, people or scenes with the training images, "
        "or when the test images come from another camera, place or time. Believe the test score. To make validation "
        "as hard, name what the images share in data.group_column or data.group_pattern."
    ]


def _no_better_than_guessing(run: RunFolder, split: str) -> str:
    """The score beside that of a constant guess, if luck explains what little it gains."""
    _, ids, predictions, targets = scored = read_predictions(run, split)
    task = scored.task
    name, groups = task.headline[0], read_groups([run], ids)
    value = score(task.spec, predictions, targets, [name])[name]
    guessed = score_of_guessing(task, targets, name)
    independent = len(ids) if groups is None else groups.max() + 1
    if not task.classes:
        skill, luck = 1 - value / (guessed or math.nan), 0.02
    elif task.several_labels:
        skill = 2 * score(task.spec, predictions, targets, ["auroc"])["auroc"] - 1
        luck = _BY_LUCK / math.sqrt(independent)
    else:
        # Accuracy alone would wrong a model that finds a rare class at the cost of a few false alarms.
        present = len(targets.unique())
        if present < 2:
            return ""
        recall = score(task.spec, predictions, targets, ["balanced_accuracy"])["balanced_accuracy"]
        skill, luck = (recall * present - 1) / (present - 1), _BY_LUCK / math.sqrt(independent * (present - 1))
    if skill <= min(luck, 0.4):
        return f"its {name} of {value:.4f} may be luck, and always guessing the same answer gives {guessed:.4f}"
    return ""


def _what_to_try(run: RunFolder, settings: Mapping[str, Any]) -> str:
    history, model = run.read_history(), settings["model"]
    last = history[-1] if history else {}
    if settings["optimizer"]["lr"] == 0 and not model.get("fit_head"):
        return "With optimizer.lr=0 no weight changes. Remove that key."
    if settings["trainer"].get("limit_train_batches"):
        return "Each epoch was cut short by trainer.limit_train_batches, which the debug= presets set."
    if max(last.get("train_accuracy", 0), last.get("train_macro_f1", 0)) > 0.9:
        return (
            "It fits its training images, so more epochs will not help. Check that the labels belong to their "
            "images and can be seen in them, and add images if there are few."
        )
    losses, check = (
        [row["train_loss"] for row in history if "train_loss" in row],
        "check that the labels belong to their images.",
    )
    epochs = f"more epochs than trainer.max_epochs={settings['trainer']['max_epochs']}"
    if len(losses) < 3:
        return f"So short a run shows little. Try {epochs}."
    if losses[-1] > 1.1 * min(losses):
        return "The training loss rose, so the learning rate is too high. Try optimizer.lr=find."
    if losses[-1] < 0.9 * losses[len(losses) // 2 - 1]:
        return f"The training loss was still falling. Try {epochs}. If that does not help, {check}"

    ideas = ["optimizer.lr=find"] if losses[-1] > 0.95 * losses[0] else []
    if "data.can_flip=true" in settings["record"]["arguments"]:  # `auto` would have tested it
        ideas.append("data.can_flip=false, if a mirror can change the label")
    if model["head_only"]:
        ideas.append("model.head_only=false")
    elif model["frozen"] or model.get("tune_top"):
        ideas.append("model.frozen=[]" if model["frozen"] else "model.tune_top=null")
    if not (model["pretrained"] or settings.get("init_from")) and settings["data"]["channels"] != 2:
        ideas.append("pretrained weights (model=resnet18 model.pretrained=true)")
    trying = f"Try {', or '.join(ideas or ['a larger data.image_size'])}."
    return f"The training loss has stopped falling. {trying} If that does not help, {check}"
