"""`imgcls label`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from natsort import natsorted
from omegaconf import DictConfig

from ..analysis.labelling.choosing import choose_round
from ..analysis.labelling.embeddings import embed_once
from ..analysis.labelling.label_table import read_label_table
from ..analysis.labelling.pool import Pool, mark_of
from ..analysis.labelling.round_files import write_round
from ..config.nodes import plain
from ..config.pretrained import pretrained_classifier
from ..config.stored.config_file import repeat_command
from ..config.values import require_choice, require_int
from ..containers.paths import is_folder
from ..data.copies.groups import find_groups
from ..data.options import DataOptions
from ..data.samples import Listing, Sample
from ..data.store.cache import load_thumbnails
from ..errors import UserError, some
from ..inference.inputs import list_inputs
from ..inference.predictor import Predictor
from ..runs.folder import new_run
from ..runs.groups import connected_groups, pairs_of
from ..spec import DataSpec
from ..system.console import log
from ..system.files import existing_path, write_json
from ..tasks.kinds import Labels, task_for
from .steps.lifecycle import announce, recording

_MOST_IN_A_ROUND = 1000
_OWN_FILES = ("queue.csv", "predictions.csv", "estimate.json")


def run(cfg: DictConfig) -> Path:
    """Embed the images, fit a head to the labels so far, and write the page for the next ones."""
    if not is_folder(source := existing_path(cfg.input, "input")):
        raise UserError(f"input={cfg.input} must be a folder of images. A table of labels goes in labels=.")
    if (count := require_int(cfg, "count", 1)) > _MOST_IN_A_ROUND:
        raise UserError(f"count={count} is over the limit of {_MOST_IN_A_ROUND:,}. Short rounds teach more anyway.")
    kind, typed, marks = (
        require_choice(cfg, "task", ["multiclass", "multilabel"]),
        _texts(cfg.classes),
        _texts(cfg.skipped),
    )
    samples, folder = list_inputs([source], None, None, cfg.data.encoding)
    table = cfg.labels and existing_path(cfg.labels, "labels")
    labelled = read_label_table(table, folder, kind, cfg.data.encoding, typed) if table else []
    labels = {sample.path: sample.labels for sample in labelled}
    classes = dict.fromkeys([*typed, *natsorted({name for own in labels.values() for name in own})])
    if kind == "multilabel" and (joined := [name for name in classes if "|" in name]):
        raise UserError(f"A | stands between an image's labels, so rename the class {some(joined)}.")
    batch_size = require_int(cfg, "data.batch_size", 1)
    predictor = Predictor(pretrained_classifier(cfg), cfg.device, cfg.precision, batch_size=batch_size)

    with new_run(cfg.run_dir, f"label_{folder.name}", [folder], _OWN_FILES) as run_folder:
        embeddings = embed_once(predictor, [sample.path for sample in samples])
        is_read = ~np.isnan(embeddings[:, 0])
        if unread := [sample for sample, was_read in zip(samples, is_read, strict=True) if not was_read]:
            first = predictor.predict_all([unread[0].path])[1][0]
            problem = (
                f"{len(unread):,} images cannot be read ({some((each.id for each in unread), 3)}). The first: {first}."
            )
            if not is_read.any() or any(sample.path in labels for sample in unread):
                raise UserError(f"{problem} Mend them, or take them out of the folder and the labels.")
            log.warning(f"{problem} They are left out.")
        samples = [sample for sample, was_read in zip(samples, is_read, strict=True) if was_read]
        own_labels = {row: labels.pop(sample.path) for row, sample in enumerate(samples) if sample.path in labels}
        if labels:  # the download would lose them
            raise UserError(f"labels= names files that are not among the images of input=: {some(labels, 3)}.")
        task, groups = task_for(DataSpec(kind, tuple(classes))), _groups(samples, own_labels, kind, predictor)
        pool = Pool([sample.id for sample in samples], embeddings[is_read], own_labels, task, groups)
        skipped = [row for row, image_id in enumerate(pool.ids) if mark_of(image_id) in marks]
        queue = choose_round(pool, skipped, count)

        with recording(cfg, run_folder):
            estimate = write_round(run_folder, pool, samples, queue, marks, repeat_command(cfg), str(folder))
            write_json(run_folder.path / "estimate.json", {"labels": len(own_labels)} | (estimate or {}))
            result = [f"{len(own_labels):,} of {len(samples):,} images have labels."]
            if estimate:
                result.append(
                    "A head that is fitted to them gets {accuracy:.0%} of {count} random images right (95% interval "
                    "{low:.0%} to {high:.0%}).".format(**estimate)
                )
            announce(cfg, run_folder, [*result, f"Open {run_folder.report} to label the next {len(queue):,}."])
    return run_folder.path


def _groups(samples: list[Sample], labels: dict[int, Labels], kind: str, predictor: Predictor) -> dict[int, int]:
    """For each further labelled row of a group, the first. A series that training cannot hold counts too."""
    if not labels:
        return {}
    labelled = [replace(samples[row], labels=own) for row, own in labels.items()]
    store = load_thumbnails([sample.path for sample in labelled], predictor.members[0].classifier.preprocess)
    grouping = find_groups(labelled, store, np.arange(len(labelled)), Listing(labelled, kind), DataOptions())
    assert grouping.series
    pairs = np.concatenate([pairs_of(grouping.numbers), pairs_of(grouping.series.numbers)])
    rows = list(labels)
    return {rows[at]: rows[first] for first, at in pairs_of(connected_groups(len(rows), pairs))}


def _texts(value: object) -> list[str]:
    listed = plain(value)
    return [str(each) for each in (listed if isinstance(listed, list) else [listed]) if each is not None]
