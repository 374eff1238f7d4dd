"""The scores of each task, from torchmetrics, over a whole split at once.

A class with no image in the split is left out of every average over classes; torchmetrics would count it as 0.
"""

import math
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torchmetrics.functional import classification as tmc

from ..errors import UserError, some
from ..spec import DataSpec
from ..tasks.kinds import Task, task_for
from ..tasks.targets import Tasks
from .multilabel import Metric, multilabel_metrics
from .top_classes import TopClasses, has_too_many_probabilities

PER_CLASS = ("precision", "recall", "f1")


def _multiclass(count: int) -> dict[str, Metric]:
    def over_present_classes(function: Callable[..., Tensor]) -> Metric:
        def metric(predictions: Tensor, targets: Tensor) -> Tensor:
            return function(predictions, targets, count, average=None)[targets.unique()].mean()

        return metric

    def auroc(predictions: Tensor, targets: Tensor) -> Tensor:
        """It compares classes, so it needs two."""
        value = over_present_classes(tmc.multiclass_auroc)(predictions, targets)
        return value if len(targets.unique()) > 1 else torch.tensor(torch.nan)

    metrics: dict[str, Metric] = {
        "accuracy": partial(tmc.multiclass_accuracy, num_classes=count, average="micro"),
        "balanced_accuracy": over_present_classes(tmc.multiclass_recall),
        "macro_f1": over_present_classes(tmc.multiclass_f1_score),
        "auroc": auroc,
        "quadratic_kappa": partial(tmc.multiclass_cohen_kappa, num_classes=count, weights="quadratic"),
        "precision": partial(tmc.multiclass_precision, num_classes=count, average=None),
        "recall": partial(tmc.multiclass_recall, num_classes=count, average=None),
        "f1": partial(tmc.multiclass_f1_score, num_classes=count, average=None),
    }
    if count > 5:
        metrics["top5_accuracy"] = partial(metrics["accuracy"], top_k=5)  # type: ignore[call-arg]
    return metrics


def _regression() -> dict[str, Metric]:
    return {
        "mae": lambda predictions, targets: (predictions[:, 0].double() - targets).abs().mean(),
        "rmse": lambda predictions, targets: (predictions[:, 0].double() - targets).square().mean().sqrt(),
    }


def _ordinal(spec: DataSpec) -> dict[str, Metric]:
    """The answer is not the likeliest grade, so all but the AUROC are given the answers."""
    task, metrics = task_for(spec), _multiclass(len(spec.classes))

    def of_answers(metric: Metric) -> Metric:
        return lambda predictions, targets: metric(task.decide(predictions), targets)

    metrics.pop("top5_accuracy", None)
    return {name: metric if name == "auroc" else of_answers(metric) for name, metric in metrics.items()}


def _several(spec: DataSpec) -> dict[str, Metric]:
    """Each column's metrics, as in `kind_accuracy`, over the images that have its label. And `mean_score`."""
    tasks = Tasks(spec)

    def columns(predictions: Tensor, targets: Tensor) -> list[tuple[Task, Tensor, Tensor]]:
        own, truths = tasks.split_predictions(predictions), tasks.split_targets(targets)
        return [(tasks[name], own[name][known], truth[known]) for name, (truth, known) in truths.items()]

    def of_column(place: int, metric: Metric, predictions: Tensor, targets: Tensor) -> Tensor:
        _, own, truth = columns(predictions, targets)[place]
        return metric(own, truth) if len(truth) else torch.tensor(torch.nan)

    def mean_score(predictions: Tensor, targets: Tensor) -> Tensor:
        return torch.tensor([_unit_score(*column) for column in columns(predictions, targets)]).nanmean()

    metrics: dict[str, Metric] = {"mean_score": mean_score}
    for place, (column, own) in enumerate(spec.targets.items()):
        metrics |= {f"{column}_{name}": partial(of_column, place, _metrics(own)[name]) for name in metric_names(own)}
    return metrics


def _unit_score(task: Task, predictions: Tensor, targets: Tensor) -> float:
    """The task's first metric. In regression, the share of the error of always guessing the median that is avoided."""
    if not len(targets):
        return math.nan
    name = task.headline[0]
    value = score(task.spec, predictions, targets, [name])[name]
    return value if task.classes else 1 - value / (score_of_guessing(task, targets, name) or math.nan)


def _metrics(spec: DataSpec) -> dict[str, Metric]:
    by_task: dict[str, Callable[[], dict[str, Metric]]] = {
        "multiclass": partial(_multiclass, len(spec.classes)),
        "binary": partial(_multiclass, len(spec.classes)),
        "ordinal": partial(_ordinal, spec),
        "multilabel": multilabel_metrics,
        "regression": _regression,
        "targets": partial(_several, spec),
    }
    return by_task[spec.task]()


def is_lower_better(metric: str) -> bool:
    """Also for one column's, such as `age_mae`."""
    return metric == "loss" or metric.rpartition("_")[2] in ("mae", "rmse")


def metric_names(spec: DataSpec) -> list[str]:
    meaningless = () if spec.has_ordered_classes else ("quadratic_kappa",)
    return [name for name in _metrics(spec) if name not in (*PER_CLASS, *meaningless)]


def score(spec: DataSpec, predictions: Any, targets: Tensor, names: Iterable[str]) -> dict[str, Any]:
    """The named metrics: a number each, or a number for each class. NaN where one is undefined."""
    metrics = _metrics(spec)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about absent classes, which are handled above
        if not isinstance(predictions, Tensor):  # but TopClasses
            return {name: predictions.score(name, metrics[name], targets).tolist() for name in names}
        return {name: metrics[name](predictions, targets).tolist() for name in names}


def constant_guess(task: Task, targets: Tensor) -> Any:
    """Predictions that give every image the commonest answer, or in regression the median."""
    guess = (task.class_counts(targets) / len(targets)).double() if task.classes else targets.median()[None]
    if has_too_many_probabilities(task.spec, len(targets)):
        return TopClasses.of(guess[None])[targets.new_zeros(len(targets))]
    return guess.repeat(len(targets), 1)


def score_of_guessing(task: Task, targets: Tensor, metric: str) -> float:
    """The best score of giving every image the same answer. For F1, that may be to give it every label."""
    guesses = [constant_guess(task, targets)]
    if task.several_labels:
        guesses.append(constant_guess(task, targets.new_ones(targets.shape)))
    scores = [score(task.spec, guess, targets, [metric])[metric] for guess in guesses]
    return max(scores, key=lambda value: gain(metric, value))


def choose_metric(tasks: Tasks, metric: str, mode: str | None) -> tuple[str, str]:
    """The name, without `val_`, of what picks the best epoch; and whether its `max` or its `min` is best."""
    name = tasks.headline[0] if metric == "auto" else str(metric).removeprefix("val_")
    ours = [*metric_names(tasks.spec), "loss"]
    if name not in ours and name in _metrics(tasks.spec) and name not in PER_CLASS:
        raise UserError(
            f"metric={name} counts how many grades apart two classes are, and the names {some(tasks.spec.classes)} do not "
            "say that. Give their order, as in data.class_order=[LOWEST,…,HIGHEST]."
        )
    if name not in ours and mode not in ("max", "min"):
        raise UserError(
            f"metric={metric} is not possible here. Choose {', '.join(ours)}. For a val_{name} that your own module "
            "logs, add metric_mode=max or metric_mode=min."
        )
    own_mode = "min" if is_lower_better(name) else "max"
    if name in ours and mode not in (None, own_mode):
        raise UserError(f"metric_mode={mode} contradicts metric={name}, whose {own_mode} is best. Remove metric_mode.")
    return name, mode or own_mode


def gain(metric: str, value: float, mode: str | None = None) -> float:
    """The value, signed so that more is better. A metric of the user's own needs its `mode`."""
    return -value if mode == "min" or (mode is None and is_lower_better(metric)) else value
