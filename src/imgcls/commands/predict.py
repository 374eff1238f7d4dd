"""`imgcls predict`."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from omegaconf import DictConfig

from ..config.nodes import plain
from ..config.values import require_bool, require_choice, require_int
from ..data.detection.pixel_order import settle_pixel_order
from ..data.preparing.input_columns import cells_of
from ..errors import UserError
from ..evaluation.columns import answer_header, as_rows, prediction_columns
from ..inference.answers import Answers, answer_samples
from ..inference.inputs import input_paths, input_table, list_inputs
from ..inference.predictor import Predictor
from ..inference.sorting import Sorter
from ..inference.submission import follow_sample
from ..inference.unknown import UnknownDetector
from ..runs.outputs import protected_output
from ..system.console import log
from ..system.files import absolute_path, existing_path
from ..tables.reader import read_table
from ..tables.writer import write_table
from ..tasks.input_columns import describe_gaps
from ..tasks.targets import Tasks

if TYPE_CHECKING:  # either part may have been deleted
    from ..inference.boxes import DetectedBoxes
    from ..inference.subjects import Subjects


def run(cfg: DictConfig) -> Path:
    sources, output = input_paths(plain(cfg.input)), absolute_path(cfg.output or ".")
    images, like = (existing_path(cfg[key], key) if cfg[key] else None for key in ("images", "like"))
    if output.suffix.lower() != ".csv" or any(
        path and output.exists() and output.samefile(path) for path in (*sources, like)
    ):
        raise UserError(f"output={cfg.output} must name a .csv file of its own, such as submission.csv.")
    if unread := set(cfg.data) - {"batch_size", "on_bad_image", "on_lost_content", "encoding", "sheet"}:
        raise UserError(f"predict does not read data.{unread.pop()}: the checkpoint says how images are prepared.")
    skip = require_choice(cfg, "data.on_bad_image", ["error", "skip"]) == "skip"
    batch_size = require_int(cfg, "data.batch_size", 1)
    allows_loss = require_choice(cfg, "data.on_lost_content", ["error", "warn"]) == "warn"
    predictor = Predictor(
        plain(cfg.checkpoint),
        cfg.device,
        cfg.precision,
        require_bool(cfg, "tta"),
        plain(cfg.weights),
        batch_size,
        allows_loss=allows_loss,
        min_recall=cfg.min_recall,
        positive=cfg.positive,
    )
    names = [column.name for column in predictor.inputs]
    subjects, boxes = _subjects_and_boxes(cfg, predictor, sources, images)
    readers = [reader for reader in (subjects and subjects.reader, boxes) if reader]
    id_column = subjects.reader.views[0] if subjects and subjects.reader and subjects.reader.views else cfg.id_column
    samples, folder = list_inputs(sources, images, id_column, cfg.data.encoding, cfg.data.sheet, names, readers)
    min_confidence, sorter = _min_confidence(cfg, predictor), None
    if cfg.sort_into:
        sorter = Sorter(absolute_path(cfg.sort_into), folder, predictor.tasks, min_confidence)
        samples = sorter.without_copies(samples)
    if order := predictor.tasks.spec.decisions.get("pixel_order"):
        settle_pixel_order(samples, order, is_typed=False)
    for line in describe_gaps(predictor.inputs, cells_of(samples, names)):
        log.warning(line)

    answers = answer_header(predictor.tasks, require_bool(cfg, "probabilities"), 0 if like else len(samples))
    header = columns = ["image_id", *answers]
    detector = None
    if require_bool(cfg, "unknown"):
        if like:
            raise UserError("unknown=true adds a column, and like= fixes the columns. Remove one of the two.")
        detector = UnknownDetector(predictor)
        header = columns = [*columns, "unknown"]
    if subjects:
        subjects.name(samples)
        header = ["subject", *header[1:]]
    if like:
        table = read_table(like, cfg.data.encoding)
        header = table.header
        if subjects:
            columns = subjects.follow_sample(table, cfg.probabilities)
        else:
            samples, columns = follow_sample(table, samples, folder, predictor.tasks, id_column, cfg.probabilities)

    # The boxes of a picture follow each other, so that it is decoded once.
    batches = answer_samples(predictor, sorted(samples, key=lambda each: each.path) if boxes else samples, detector)
    batches = subjects.join(batches) if subjects else batches
    rows = _rows(predictor.tasks, batches, columns, _thresholds(cfg, predictor), min_confidence, sorter)
    if boxes and not subjects:
        header, rows = boxes.give_back(samples, header, rows)
    with protected_output(output) as file:
        escaped = write_table(file, header, rows, exact=require_bool(cfg, "exact") or bool(like))
    if escaped:
        log.warning(
            f"{escaped:,} cells got a leading ', lest a spreadsheet run them. exact=true or like= writes them as typed."
        )
    if detector:
        log.info(detector.verdict())
    if sorter:
        log.info(sorter.summary())

    if faults := [sample.fault.detail for sample in samples if sample.fault]:
        outcome = "count in no subject's answer" if subjects else "have an empty label"
        listed = "\n  ".join([f"{len(faults):,} images {outcome} in {output}:", *faults[:50]])
        if not skip:
            raise UserError(f"{listed}\nMend them, or accept that with data.on_bad_image=skip.")
        log.warning(listed)
    averaged = f", the average of {len(predictor.members)} models," if len(predictor.members) > 1 else ""
    log.info(f"Wrote {len(subjects.order if subjects else samples):,} rows{averaged} to {output}")
    return output


def _subjects_and_boxes(
    cfg: DictConfig, predictor: Predictor, sources: list[Path], images: Path | None
) -> tuple["Subjects | None", "DetectedBoxes | None"]:
    """What the keys name. Under `auto`, what the model learned from."""
    learned, subjects, boxes = predictor.tasks.spec.decisions, None, None
    column, pattern, corners = (plain(cfg.get(key)) for key in ("subject_column", "subject_pattern", "box_columns"))
    has_views = isinstance(plain(cfg.id_column), list)
    wants_subjects = pattern or has_views or ("subjects" in learned if column == "auto" else column)
    wants_boxes = "boxes" in learned if corners == "auto" else corners
    table = input_table(sources, images, cfg.data.encoding, cfg.data.sheet) if wants_subjects or wants_boxes else None
    if wants_subjects:
        from ..inference.subjects import find_subjects

        subjects = find_subjects(predictor.tasks, table, column, pattern, plain(cfg.id_column))
    if wants_boxes:
        from ..inference.boxes import find_boxes

        boxes = find_boxes(predictor, table, corners)

    if (cfg.min_recall or cfg.thresholds) and bool(subjects) != ("subjects" in learned):
        fix = "so it needs subject_column or subject_pattern" if "subjects" in learned else "and not for subjects"
        raise UserError(f"This model's thresholds hold for what it was scored on, {fix}.")
    if subjects and cfg.unknown:
        raise UserError("unknown=true judges single images. Remove it, or set subject_column=null.")
    if boxes and (cfg.sort_into or (cfg.like and not subjects)):
        raise UserError("sort_into= and like= are for whole images, and these are boxes. Remove that key.")
    return subjects, boxes


def _rows(
    tasks: Tasks,
    batches: Iterator[Answers],
    columns: list[str],
    thresholds: list[float],
    min_confidence: dict[str, float],
    sorter: Sorter | None,
) -> Iterator[list[str]]:
    for batch in batches:
        values = prediction_columns(tasks, batch.predictions, thresholds, min_confidence, wanted=columns)
        values["image_id"] = batch.ids
        if batch.unknown:
            values["unknown"] = ["" if flag is None else str(int(flag)) for flag in batch.unknown]
        if sorter:
            sorter.add(batch.images, values)
        yield from as_rows(tasks.spec, {name: values[name] for name in columns})


def _thresholds(cfg: DictConfig, predictor: Predictor) -> list[float]:
    if not require_bool(cfg, "thresholds"):
        return []
    if cfg.min_recall:
        raise UserError("thresholds=true and min_recall both set thresholds. Remove one of the two.")
    if predictor.tasks.spec.task == "multilabel" and "subjects" in predictor.tasks.spec.decisions:
        from ..inference.subjects import subject_thresholds

        return subject_thresholds(plain(cfg.checkpoint))
    if not all(member.classifier.thresholds for member in predictor.members):
        raise UserError("thresholds=true needs a multi-label model that was trained with a validation split.")
    weighted = ([member.weight * cut for cut in member.classifier.thresholds] for member in predictor.members)
    return [sum(cuts) for cuts in zip(*weighted, strict=True)]


def _min_confidence(cfg: DictConfig, predictor: Predictor) -> dict[str, float]:
    """For each target. `0.9` holds for all that have classes, and `kind:0.9` for that one alone."""
    target, _, number = str(cfg.min_confidence or 0).rpartition(":")
    targets = [name for name, task in predictor.tasks.items() if task.classes and target in ("", name)]
    if target and not targets:
        raise UserError(f"min_confidence={cfg.min_confidence}: the model has no target {target!r} with classes.")
    value = float(number) if re.fullmatch(r"\d*\.?\d+(e-\d+)?", number) else math.nan
    if not 0 <= value <= 1 or (value and not targets):
        raise UserError(f"min_confidence={cfg.min_confidence} must be from 0 to 1, and needs a model with classes.")
    if value and len(targets) > 1:
        log.info(f"min_confidence empties unsure answers of every target. For one alone, write {targets[0]}:{number}.")
    if value and cfg.min_recall:
        raise UserError("min_confidence would leave out answers that min_recall needs. Remove one of the two.")
    return dict.fromkeys(targets, value)
