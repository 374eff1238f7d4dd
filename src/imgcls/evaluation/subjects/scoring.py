"""From the predictions for a split's images to those for its subjects."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...runs.folder import RunFolder
from ...runs.groups import deal_groups, first_images, numbered, read_groups
from ...system.files import write_json
from ...tasks.targets import Tasks
from ..scored import Scored
from ..top_classes import as_dense
from .fitting import HeldOut
from .pooling import Rule, evidence_of, join, plain_rule

_PARTS = 5
_DRAWS = 20_000  # of single images, so that the luck of the draw is small


def by_subject(
    run: RunFolder, split: str, images: Scored, subjects: Mapping[str, str]
) -> tuple[Scored, Scored, dict[str, Rule]]:
    """The subjects' answers, the same by the plain mean, and each target's rule. A subject has its first image's id.

    Validation subjects choose the run's rules, which go into its pooling.json and then serve its test subjects.
    """
    tasks = images.tasks
    first, numbers = first_images(subjects), numbered(subjects[image_id] for image_id in images.ids)
    predictions = as_dense(images.predictions)
    rows = np.unique(numbers, return_index=True)[1].tolist()
    means = join_targets(tasks, predictions, numbers, {})
    plain = Scored(tasks, [first[subjects[images.ids[row]]] for row in rows], means, images.targets[rows])

    settings = tasks.spec.decisions.get("subjects", {})
    if "rules" in settings or not settings or split == "test":  # `evaluate` has the rules of its model
        rules = settings.get("rules") or stored_rules(run, tasks)
        return plain._replace(predictions=join_targets(tasks, predictions, numbers, rules)), plain, rules

    groups, rules, blocks = read_groups([run], plain.ids), {}, []
    groups = np.arange(len(rows)) if groups is None else groups
    is_unpicked = split.endswith("_last_epoch") or run.blend.exists()  # these scores promise that no choice lifts them
    for name, own in tasks.split_predictions(predictions).items():
        held_out, has_label = _held_out(plain, name, own.numpy(), numbers, groups, settings["pooling"])
        rules[name] = held_out.choose(np.flatnonzero(has_label))
        answers, parts = held_out.answers(rules[name], np.arange(len(rows))), deal_groups(groups, _PARTS)
        for part in range(_PARTS) if is_unpicked else ():
            rule = held_out.choose(np.flatnonzero(has_label & (parts != part)))
            answers[parts == part] = held_out.answers(rule, np.flatnonzero(parts == part))
        blocks.append(torch.from_numpy(answers))
    if not split.endswith("_last_epoch"):
        write_json(run.pooling, rules)
    return plain._replace(predictions=tasks.rounded(torch.cat(blocks, dim=1))), plain, rules


def one_image_each(images: Scored, subjects: Mapping[str, str]) -> Scored:
    """Random images, equally many of each subject. A score of all images would favour the subjects that have most."""
    numbers = numbered(subjects[image_id] for image_id in images.ids)
    order, counts = np.argsort(numbers, kind="stable"), np.bincount(numbers)
    places = np.random.default_rng(0).integers(counts, size=(max(1, _DRAWS // len(counts)), len(counts)))
    return images.select(order[np.cumsum(counts) - counts + places].ravel().tolist())


def join_targets(tasks: Tasks, predictions: Tensor, subjects: np.ndarray, rules: Mapping[str, Rule]) -> Tensor:
    """A target with no rule gets the plain mean."""
    blocks = [
        join(own.numpy(), subjects, tasks[name].spec.task, rules.get(name, plain_rule()))
        for name, own in tasks.split_predictions(predictions).items()
    ]
    return tasks.rounded(torch.from_numpy(np.hstack(blocks)))


def stored_rules(run: RunFolder, tasks: Tasks) -> dict[str, Any]:
    """A run that had no validation split has none, and then nothing is calibrated."""
    if run.pooling.is_file():
        return json.loads(run.pooling.read_bytes())
    kind = tasks.spec.decisions.get("subjects", {}).get("pooling")
    return {name: plain_rule("max" if kind == "max" else "mean") for name in tasks}


def _held_out(
    subjects: Scored, target: str, predictions: np.ndarray, numbers: np.ndarray, groups: np.ndarray, pooling: str
) -> tuple[HeldOut, np.ndarray]:
    """Also which of the subjects have a label for this target."""
    task, (targets, has_label) = subjects.tasks[target], subjects.tasks.split_targets(subjects.targets)[target]
    truth = targets.numpy().astype(float)
    if task.several_labels:
        truth[truth < 0] = np.nan
    else:
        truth = (truth[:, None] == np.arange(task.width)).astype(float) if task.classes else truth[:, None]
    kinds = ("mean", "max") if pooling == "auto" else (pooling,)
    evidence = {kind: evidence_of(predictions, numbers, task.spec.task, kind) for kind in kinds}
    return HeldOut(task.spec.task, evidence, truth, groups), has_label.numpy()
