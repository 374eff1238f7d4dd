"""The one road to a score that is stored: of a run, folds, a blend or `evaluate`. Grids and `compare` read those."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..errors import AllSeenError, some
from ..runs.folder import SPLITS, RunFolder
from ..runs.groups import read_groups, read_subjects
from ..spec import LONE
from ..tasks.targets import Tasks
from .basis import basis_of, describe_basis, unit_of
from .intervals import paired_interval
from .metrics import PER_CLASS, gain, metric_names, score
from .scored import Scored, write_predictions
from .top_classes import Predictions, TopClasses, as_dense, join_predictions

_ROWS_AT_ONCE = 1000


class Model(NamedTuple):
    """One of the models whose predictions are averaged."""

    has_seen: np.ndarray  # for each image, whether the model has learned from it
    weight: float = 1.0
    entry: int = 0  # which the folds of one cross-validation share


class FairScore(NamedTuple):
    """What `score_unseen` gives."""

    scored: Scored
    left_out: int  # images that a model has learned from
    is_out_of_fold: bool  # whether some image is predicted by only some of the folds


def score_unseen(
    tasks: Tasks,
    ids: Sequence[str],
    targets: Tensor,
    models: Sequence[Model],
    predict: Callable[[list[int], Tensor], Predictions],
    left_out: int = 0,
) -> FairScore:
    """Leave out the images that any model has seen. Of a cross-validation, the folds that have not seen one predict it.

    `predict` is given the rows that stay, and each model's share of each row. `left_out` images are gone already.
    """
    shares = torch.tensor([model.weight for model in models], dtype=torch.float64).repeat(len(ids), 1)
    entries = defaultdict(list)
    for at, model in enumerate(models):
        if model.weight:
            entries[model.entry].append(at)
    for folds in entries.values():
        is_unseen = torch.from_numpy(~np.stack([models[at].has_seen for at in folds], axis=1)).double()
        shares[:, folds] *= is_unseen / is_unseen.mean(dim=1, keepdim=True)  # NaN where every fold has seen it
    rows = shares.isfinite().all(dim=1).nonzero()[:, 0].tolist()
    if not rows:
        raise AllSeenError(f"The model has learned from all {len(ids):,} of these images. Score it on other images.")
    scored = Scored(tasks, [ids[row] for row in rows], predict(rows, shares[rows]), targets[rows])
    is_out_of_fold = any(model.weight and model.has_seen[rows].any() for model in models)
    return FairScore(scored, left_out + len(ids) - len(rows), is_out_of_fold)


def score_folds(tables: Sequence[Scored], images: int) -> FairScore:
    """From each fold's stored predictions, which are of images that it has not seen. The split has `images` in all."""
    places = [{image_id: at for at, image_id in enumerate(table.ids)} for table in tables]
    ids = [image_id for table in tables for image_id in table.ids]
    kept = list({image_id: at for at, image_id in enumerate(ids)}.values())
    ids, tasks = [ids[at] for at in kept], tables[0].tasks
    targets = torch.cat([table.targets for table in tables])[kept]

    def average(rows: list[int], shares: Tensor) -> Predictions:
        total, is_top = torch.zeros(len(rows), tasks.width, dtype=torch.float64), False
        for table, own, share in zip(tables, places, shares.T, strict=True):
            block = table.predictions[[own.get(ids[row], 0) for row in rows]]
            is_top |= isinstance(block, TopClasses)
            total += share[:, None] * as_dense(block)
        return TopClasses.of(tasks.rounded(total)) if is_top else tasks.rounded(total)

    def in_blocks(rows: list[int], shares: Tensor) -> Predictions:
        """As the classes that a `TopClasses` left out must be filled in."""
        blocks = [slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(rows), _ROWS_AT_ONCE)]
        return join_predictions([average(rows[block], shares[block]) for block in blocks])

    models = [Model(np.array([image_id not in own for image_id in ids]), 1 / len(tables)) for own in places]
    return score_unseen(tasks, ids, targets, models, in_blocks, images - len(ids))


def save_score(run: RunFolder, split: str, result: FairScore, columns_alone: Scored | None = None) -> dict[str, Any]:
    """Write the split's predictions, and return its entry for metrics.json. The run has its lists of groups by now.

    `columns_alone` has what the input columns predict with no picture, for these images at least.
    """
    if not (subjects := read_subjects(run)):
        return _save_score(run, split, result, columns_alone, {})
    from .subjects.scoring import by_subject, one_image_each

    write_predictions(run, f"{split}_images", images := result.scored, {})
    joined, plain_mean, rules = by_subject(run, split, images, subjects)
    entry = _save_score(run, split, result._replace(scored=joined), columns_alone, subjects)
    pooling = {name: rule["kind"] for name, rule in rules.items()}
    others = {"one_image": _scores(one_image_each(images, subjects)), "plain_mean": _scores(plain_mean)}
    return entry | {"images": len(images.ids), "pooling": pooling.get(LONE, pooling)} | others


def _save_score(
    run: RunFolder, split: str, result: FairScore, columns_alone: Scored | None, subjects: Mapping[str, str]
) -> dict[str, Any]:
    tasks, ids, predictions, targets = scored = result.scored
    write_predictions(run, split, scored, subjects)
    entry: dict[str, Any] = {"count": len(ids), "left_out": result.left_out} | _scores(scored)
    entry["rests_on"], new_rows = basis_of(run, ids, result.left_out)
    entry["rests_on"] |= {"unit": "subjects"} if subjects else {}
    if 0 < len(new_rows) < len(ids):
        entry["without_second_shots"] = {"count": len(new_rows)} | _scores(scored.select(new_rows))
    alone = columns_alone.of_images(ids) if columns_alone else None
    if alone:
        entry["columns_alone"] = _scores(alone)
    if alone and not tasks.spec.targets:
        metric = tasks.headline[0]
        bounds = paired_interval(metric, alone, scored, read_groups([run], ids))[1:]
        entry["pictures_help"] = all(gain(metric, bound) > gain(metric, 0) for bound in bounds)
    if tasks.spec.targets:  # each also gets the files that a model of its own would have
        alone_by_target = alone.by_target() if alone else {}
        entry["targets"] = {
            name: _save_score(
                run.of_target(number), split, result._replace(scored=own), alone_by_target.get(name), subjects
            )
            for number, (name, own) in enumerate(scored.by_target().items())
            if own.ids
        }
    elif classes := scored.task.classes:
        counts = scored.task.class_counts(targets).tolist()
        columns = {"count": counts, **score(tasks.spec, predictions, targets, PER_CLASS)}
        entry["per_class"] = {name: {key: columns[key][at] for key in columns} for at, name in enumerate(classes)}
        for own in entry["per_class"].values():
            if not own["count"]:  # these are undefined, and a 0 would rank the class as the worst
                own |= dict.fromkeys(PER_CLASS)
    if "good_only" in tasks.spec.decisions:
        entry["false_alarms"] = tasks.spec.decisions["good_only"]["false_alarms"]
    return entry


def summarise(metrics: dict[str, Any], names: Sequence[str]) -> list[str]:
    """A line for each scored split, those that no choice has lifted first. Then what they leave out."""
    lines, remarks = [], []
    for split in SPLITS:
        if not (entry := metrics.get(split)):
            continue
        is_fair = entry.get("rests_on", {}).get("is_fair", True)
        line = (
            f"{split}: {_figures(entry, names) if is_fair else 'no fair score'} on {entry['count']:,} {unit_of(entry)}"
        )
        if entry.get("left_out"):
            line += f"; {entry['left_out']:,} more{' images' * ('pooling' in entry)} are left out, as the model has learned from them"
        if is_fair and split == "val" and "blend" in metrics:
            line += " (no image helped to choose the models that scored it)"
        elif is_fair and (split == "oof" or (split == "val" and "best_epoch" in metrics)):
            epoch = f"epoch {metrics['best_epoch']}" if "best_epoch" in metrics else "each fold's best epoch"
            line += f" (at {epoch}, which these images picked, so it may flatter)"
        lines.append(line)
        if split.endswith("last_epoch"):  # the picked epoch has the same images
            continue
        remarks += [f"{split}: {remark}" for remark in remarks_on(entry, names)]
        absent = [name for name, own in entry.get("per_class", {}).items() if not own["count"]]
        if absent and "false_alarms" not in entry:
            remarks.append(f"{split}: these classes have no image, and count in no average: {some(absent)}.")
    return lines + remarks


def remarks_on(entry: dict[str, Any], names: Sequence[str]) -> list[str]:
    """What a split's score rests on, and the scores to set beside it. Runs of earlier releases have none."""
    if not (basis := entry.get("rests_on")):
        return []
    remarks = [describe_basis(basis, entry["count"], entry["left_out"])]
    if (others := entry.get("without_second_shots")) and basis["is_fair"]:
        remarks[0] += f" On the other {others['count']:,}, the score is {_figures(others, names)}."
    if "pooling" in entry and basis["is_fair"]:
        kinds = entry["pooling"].values() if isinstance(entry["pooling"], dict) else [entry["pooling"]]
        remarks.append(
            f"The subjects' {entry['images']:,} images are joined by the {' and the '.join(sorted(set(kinds)))}. "
            f"One image of each gives {_figures(entry['one_image'], names)}, and their mean with no calibration gives {_figures(entry['plain_mean'], names)}."
        )
    if "false_alarms" in entry:
        remarks.append(_describe_alarms(entry))
    if alone := entry.get("columns_alone"):
        remarks.append(f"The columns alone, with no picture, give {_figures(alone, names)}.")
        if not any(own["pictures_help"] for own in entry.get("targets", {"": entry}).values()):
            remarks[-1] += " That is as good, so the pictures add nothing that these images can show."
    return remarks


def _describe_alarms(entry: dict[str, Any]) -> str:
    """For `model=good_only`."""
    (_, good), (_, others) = entry["per_class"].items()
    text = f"The threshold is set so that about {entry['false_alarms']:.1%} of new good images are called unusual."
    if good["count"]:
        text += f" Of these {good['count']:,} good ones, {1 - good['recall']:.1%} are."
    if not others["count"]:
        return f"{text} No image here is a known defect, so nothing shows how many of those it finds."
    auroc = f" The AUROC is {entry['auroc']:.4f}." if entry["auroc"] is not None else ""
    return f"{text} Of the {others['count']:,} others, it finds {others['recall']:.1%}.{auroc}"


def _scores(scored: Scored) -> dict[str, float | None]:
    spec = scored.tasks.spec
    scores = score(spec, scored.predictions, scored.targets, metric_names(spec))
    return {name: value if math.isfinite(value) else None for name, value in scores.items()}


def _figures(entry: dict[str, Any], names: Sequence[str]) -> str:
    return ", ".join(f"{name} {_figure(entry[name])}" for name in dict.fromkeys(names) if entry.get(name) is not None)


def _figure(value: float) -> str:
    """An error in the user's units may be tiny."""
    return f"{value:.3g}" if 0 < abs(value) < 0.001 else f"{value:.4f}"
