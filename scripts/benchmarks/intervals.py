"""How often each 95% interval holds the true score, on made-up predictions, and how wide it is.

A setting is a task, a weak or a near-perfect model, even or uneven classes (in regression, the tails of the errors),
and single images or groups of about four that share most of their luck. The true score is that of 200,000 images.
A paired interval compares the model with a slightly worse one that shares most of its luck too, or with a far worse one.
Among so many settings some look poor by chance, so an interval below 92% is measured anew with six times the trials.

torchmetrics would take hours over so many trials, so NumPy computes the scores here. The first trial of each setting
checks that they are the same. A trial whose score is undefined has no interval, and is not counted.
"""

import argparse
import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from scipy import special, stats

from imgcls.evaluation import intervals
from imgcls.evaluation.metrics import metric_names
from imgcls.evaluation.scored import Scored
from imgcls.spec import DataSpec
from imgcls.tasks.kinds import task_for
from imgcls.tasks.targets import Tasks

ERRORS = {"normal": stats.norm(), "laplace": stats.laplace(), "t4": stats.t(4)}


class Setting(NamedTuple):
    """A kind of data, and of model."""

    task: str
    classes: int
    model: str
    shape: str
    grouped: bool
    far_worse: bool = False


def settings() -> Iterator[Setting]:
    for grouped in (False, True):
        for task, classes in [("multiclass", 2), ("multiclass", 4), ("multiclass", 10), ("multilabel", 4)]:
            for model, shape in itertools.product(("weak", "near-perfect"), ("even", "uneven")):
                yield Setting(task, classes, model, shape, grouped)
        for shape in ERRORS:
            yield Setting("regression", 0, "any", shape, grouped)
        for task, classes, shape in [("multiclass", 4, "uneven"), ("multilabel", 4, "uneven"), ("regression", 0, "t4")]:
            yield Setting(task, classes, "near-perfect", shape, grouped, far_worse=True)


def draw(setting: Setting, count: int, random: np.random.Generator) -> tuple[Scored, Scored, np.ndarray | None]:
    """A worse model, the model, and the groups."""
    groups = np.unique(random.integers(count // 4, size=count), return_inverse=True)[1]
    task = task_for(DataSpec(setting.task, tuple(map(str, range(setting.classes)))))

    def luck(*shape: int) -> np.ndarray:
        own = random.normal(size=(count, *shape))
        return 0.6 * own + 0.8 * random.normal(size=own.shape)[groups] if setting.grouped else own

    columns = max(setting.classes, 1)
    noise = luck(columns)
    noises = [0.8 * noise + 0.6 * luck(columns), noise]
    skill = np.array([0.25 if setting.far_worse else 0.85, 1]) * (1 if setting.model == "weak" else 4)
    fall = np.geomspace(1, 1 if setting.shape == "even" else 1 / 9, columns)  # the rarest class is a ninth as common
    if setting.task == "regression":
        targets = luck()
        errors = [ERRORS[setting.shape].ppf(special.ndtr(each)) for each in noises]
        predictions = [targets[:, None] + each * skill[1] / s for s, each in zip(skill, errors, strict=True)]
    elif setting.task == "multilabel":
        targets = (special.ndtr(luck(columns)) < 0.45 * fall).astype(np.uint8)
        predictions = [special.expit(1.2 * s * (targets - 0.5) + n) for s, n in zip(skill, noises, strict=True)]
    else:
        targets = np.searchsorted(np.cumsum(fall / fall.sum())[:-1], special.ndtr(luck()))
        signal, prior = np.eye(columns)[targets], np.log(fall) / 3
        predictions = [special.softmax(s * signal + n + prior, axis=1) for s, n in zip(skill, noises, strict=True)]
    worse, model = (
        Scored(Tasks(task.spec), [""] * count, torch.tensor(each), torch.tensor(targets)) for each in predictions
    )
    return worse, model, groups if setting.grouped else None


def scores(metric: str, scored: Scored, kept: np.ndarray) -> np.ndarray:
    """A score for each row of `kept`, which has a 1 for each image that counts."""
    predictions, targets, task = scored.predictions.numpy(), scored.targets.numpy(), scored.task
    if metric in ("mae", "rmse"):
        power = 1 if metric == "mae" else 2
        return (kept @ abs(predictions[:, 0] - targets) ** power / kept.sum(1)) ** (1 / power)
    one_hot = np.eye(len(task.classes))
    truth = targets.astype(float) if task.several_labels else one_hot[targets]
    given = (predictions > 0.5) * 1.0 if task.several_labels else one_hot[predictions.argmax(1)]
    total, positives = kept.sum(1, keepdims=True), kept @ truth
    counted = positives > 0
    if metric in ("accuracy", "top5_accuracy"):
        beaten_by = (predictions > (predictions * truth).sum(1, keepdims=True)).sum(1)
        return kept @ (beaten_by < (1 if metric == "accuracy" else 5)) / total[:, 0]
    if metric == "quadratic_kappa":
        cost = np.subtract.outer(*[np.arange(len(one_hot))] * 2) ** 2
        by_chance = (positives @ cost * (kept @ given) / total).sum(1)
        return 1 - kept @ cost[targets, predictions.argmax(1)] / by_chance
    if metric == "balanced_accuracy":
        by_class = kept @ (truth * given) / positives
    elif metric == "macro_f1":
        by_class = 2 * kept @ (truth * given) / (positives + kept @ given)
    else:
        order = (-predictions.T).argsort(1)
        weights = kept[:, order]
        hits = weights * np.take_along_axis(truth.T, order, 1)
        found = hits.cumsum(2)
        if metric == "auroc":
            by_class = np.nan_to_num(((weights - hits) * found).sum(2) / positives / (total - positives))
        else:
            by_class = (hits * found / weights.cumsum(2).clip(min=1)).sum(2) / positives
        if task.several_labels:
            counted &= positives < total
    return np.where(counted, by_class, 0).sum(1) / counted.sum(1)


def value(metric: str, scored: Scored) -> float:
    return scores(metric, scored, np.ones((1, len(scored.ids))))[0]


def without_each_part(metric: str, scored: Scored, parts: np.ndarray) -> np.ndarray:
    return scores(metric, scored, (parts != np.arange(parts.max() + 1)[:, None]) * 1.0)


def simulate(
    setting: Setting, sizes: list[int], trials: int, seed: int, only: str = ""
) -> Iterator[tuple[int, str, float, float]]:
    """For each size and each interval: the share of the trials in which it held, and its mean width."""
    random = np.random.default_rng(seed)
    worse, model, _ = draw(setting, 200_000, random)
    metrics = [only] if only else metric_names(model.task.spec)
    truths = {metric: (value(metric, worse), value(metric, model)) for metric in metrics}
    for size in sizes:
        results = defaultdict(list)
        for trial in range(trials):
            worse, model, groups = draw(setting, size, random)
            for metric, (before, truth) in truths.items():
                with patch.multiple(intervals, _value=value, _without_each_part=without_each_part):
                    single = intervals.interval(metric, model, groups)
                    paired = intervals.paired_interval(metric, worse, model, groups)[1:]
                if not trial:
                    np.testing.assert_allclose(single, intervals.interval(metric, model, groups), atol=1e-3)
                for kind, (low, high), true in [("", single, truth), (" paired", paired, truth - before)]:
                    if not np.isnan(low):
                        results[metric + kind].append((low <= true <= high, high - low))
        for name, outcomes in results.items():
            yield size, name, *np.mean(outcomes, axis=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=150)
    parser.add_argument("--sizes", type=int, nargs="+", default=[20, 40, 400])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    np.seterr(invalid="ignore", divide="ignore")  # in the classes that have no image
    table = defaultdict(list)
    for setting in settings():
        for size, name, held, width in simulate(setting, options.sizes, options.trials, options.seed):
            if held < 0.92:
                anew = simulate(setting, [size], 6 * options.trials, options.seed + 1, only=name.split()[0])
                held, width = next(result[2:] for result in anew if result[1] == name)
            table[size, f"{setting.task} {name}"].append((held, width, setting.grouped))
            if held < 0.9:
                print(f"Below 90%: {name} held in {held:.1%} of the trials on {size} images of {setting}", flush=True)
    print(f"{'images':>6}  {'interval':36} lowest   mean   width  in groups")
    for (size, name), rows in sorted(table.items()):
        held, width, grouped = np.array(rows).T
        widths = f"{width[grouped == 0].mean():6.3f}  {width[grouped == 1].mean():6.3f}"
        print(f"{size:6}  {name:36} {held.min():6.1%} {held.mean():6.1%}  {widths}")
