"""What the models of `checkpoint=` predicted for images that they had not learned from, and what is chosen by that."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import UserError
from ..evaluation.basis import without_second_shots
from ..evaluation.blending import blend, choose_weights
from ..evaluation.recall import level_for, positives_needed, recall_levels
from ..evaluation.scored import Scored, read_predictions
from ..evaluation.top_classes import as_dense
from ..runs.folder import RunFolder
from ..runs.groups import read_groups
from ..system.console import log
from ..system.files import existing_path
from ..tasks.targets import Tasks, find_class

Entries = Sequence[str | Path]


def shared_predictions(entries: Entries, key: str, last_epoch: bool = False) -> list[Scored]:
    """Each entry's validation or out-of-fold predictions, for the images that they all have, in one order."""
    found = []
    for run in scored_runs(entries):
        split = next((name for name in ("oof", "val") if run.predictions(name).exists() and run.metrics.exists()), None)
        if not split:
            raise UserError(
                f"{key} needs the validation or out-of-fold predictions of a finished run, and {run.path} has none. "
                "Give the folder of a run that had a validation split."
            )
        scored = read_predictions(run, f"{split}_last_epoch" if last_epoch else split)
        found.append(scored._replace(predictions=as_dense(scored.predictions)))
    shared = sorted(set.intersection(*(set(scored.ids) for scored in found)))
    fewest, found = min(len(scored.ids) for scored in found), [scored.of_images(shared) for scored in found]
    truths = [scored.tasks.decode(scored.targets) for scored in found]
    if 2 * len(shared) < fewest or any(truth != truths[0] for truth in truths):
        raise UserError(
            f"{key} needs runs that were validated on the same images and labels, and these share {len(shared):,} "
            "images. Train them on the same data with one data.split_seed, or cross-validate them."
        )
    return found


def fitted_weights(entries: Entries) -> list[float]:
    """`weights=auto`."""
    models = shared_predictions(entries, "weights=auto")
    weights = choose_weights(models)
    log.info(
        f"weights=[{','.join(f'{each:.3g}' for each in weights)}], fitted to {len(models[0].ids):,} held-out images"
    )
    return weights


def with_min_recall(
    tasks: Tasks, entries: Entries, weights: Sequence[float], recall: object, positive: object
) -> Tasks:
    """The tasks, which now answer `positive` wherever that is needed to find this share of it."""
    if not (isinstance(recall, float) and 0 < recall < 1 and positive is not None):
        raise UserError("min_recall takes a share between 0 and 1, and a class: min_recall=0.98 positive=defect.")
    target, name = find_class(str(positive), {name: task.classes for name, task in tasks.items()}, "positive")
    scored = blend(shared_predictions(entries, "min_recall"), weights).by_target()[target]
    scored = without_second_shots(scored_runs(entries), scored)
    levels = recall_levels(scored, name, read_groups(scored_runs(entries), scored.ids) if scored.ids else None)
    if not (level := level_for(levels, recall)):
        most = f" They can promise min_recall={int(1000 * levels[0].promised) / 1000:g}." if levels else ""
        raise UserError(
            f"min_recall={recall:g} takes {positives_needed(recall):,} held-out images of {name!r} to be sure of, and "
            f"there are {len(levels):,}. A group of images is worth less than as many single ones, and second shots of "
            f"training images do not count.{most} `imgcls crossval` holds out every image."
        )
    log.info(
        f"min_recall={recall:g}: the answer is {name!r} wherever its probability is {level.threshold:g} or more. Of "
        f"{level.negatives:,} other held-out images, that makes {level.false_alarms:,} false alarms "
        f"({level.false_alarms / max(1, level.negatives):.1%}), in place of {level.usual_false_alarms:,}."
    )
    return tasks.favouring(target, name, level.threshold)


def scored_runs(entries: Entries) -> list[RunFolder]:
    """A file stands for its run only if it is the one that was scored."""
    paths = [existing_path(entry, "checkpoint") for entry in entries]
    return [RunFolder(path.parent.parent if path == RunFolder(path.parent.parent).model else path) for path in paths]
