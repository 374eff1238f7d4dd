"""`imgcls predict`."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from omegaconf import DictConfig

from ..config.nodes import plain
from ..config.values import require_bool, require_choice, require_int
from ..data.detection.pixel_order import settle_pixel_order
from ..data.preparing.input_columns import cells_of
from ..data.samples import Sample
from ..errors import UserError
from ..evaluation.columns import answer_header, as_rows, prediction_columns
from ..inference.inputs import input_paths, list_inputs
from ..inference.predictor import Predictor
from ..inference.sorting import Sorter
from ..inference.submission import follow_sample
from ..inference.unknown import UnknownDetector
from ..runs.outputs import protected_output
from ..system.console import log, progress
from ..system.files import absolute_path, existing_path
from ..tables.reader import read_table
from ..tables.writer import write_table
from ..tasks.input_columns import describe_gaps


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
    samples, folder = list_inputs(sources, images, cfg.id_column, cfg.data.encoding, cfg.data.sheet, names)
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
    if like:
        table = read_table(like, cfg.data.encoding)
        header = table.header
        samples, columns = follow_sample(table, samples, folder, predictor.tasks, cfg.id_column, cfg.probabilities)
    rows = _rows(predictor, samples, columns, _thresholds(cfg, predictor), min_confidence, detector, sorter)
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
        listed = "\n  ".join([f"{len(faults):,} images have an empty label in {output}:", *faults[:50]])
        if not skip:
            raise UserError(f"{listed}\nMend them, or accept that with data.on_bad_image=skip.")
        log.warning(listed)
    averaged = f", the average of {len(predictor.members)} models," if len(predictor.members) > 1 else ""
    log.info(f"Wrote {len(samples):,} rows{averaged} to {output}")
    return output


def _rows(
    predictor: Predictor,
    samples: list[Sample],
    columns: list[str],
    thresholds: list[float],
    min_confidence: dict[str, float],
    detector: UnknownDetector | None,
    sorter: Sorter | None,
) -> Iterator[list[str]]:
    done = 0
    cells = cells_of(samples, [column.name for column in predictor.inputs])
    batches = predictor.outputs([sample.path for sample in samples], detector is not None, cells=cells)
    for outputs in progress(batches, "Predicting batches", math.ceil(len(samples) / predictor.batch_size)):
        predictions, errors = outputs.predictions, outputs.errors
        batch, done = samples[done : done + len(errors)], done + len(errors)
        for sample, error in zip(batch, errors, strict=True):
            if error and not sample.fault:
                sample.mark("unreadable", error)
        values = prediction_columns(predictor.tasks, predictions, thresholds, min_confidence, wanted=columns)
        values["image_id"] = [sample.id for sample in batch]
        if detector:
            values["unknown"] = ["" if flag is None else str(int(flag)) for flag in detector.flags_of(outputs)]
        if sorter:
            sorter.add(batch, values)
        yield from as_rows(predictor.tasks.spec, {name: values[name] for name in columns})


def _thresholds(cfg: DictConfig, predictor: Predictor) -> list[float]:
    if not require_bool(cfg, "thresholds"):
        return []
    if cfg.min_recall:
        raise UserError("thresholds=true and min_recall both set thresholds. Remove one of the two.")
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
