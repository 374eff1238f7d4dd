"""`imgcls evaluate`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from omegaconf import DictConfig, OmegaConf

from ..config.environment import references
from ..config.instantiate import instantiate_datamodule
from ..config.nodes import as_text, plain, set_text
from ..config.resolve import resolve_devices
from ..config.stored.config_file import load_config, typed_keys
from ..config.stored.received import require_fitting_targets
from ..config.stored_data import run_of
from ..config.values import require_bool, require_choice, require_int
from ..data.copies.groups import Grouping, find_groups
from ..data.copies.stored_sketches import shots_of_training_images
from ..data.datamodule import ImageDataModule
from ..data.preparing.input_columns import cells_of
from ..data.preparing.preparation import survey
from ..data.preparing.split_files import save_corrections, save_skipped, save_subjects_and_boxes
from ..data.samples import Finding, Listing, Sample, raise_or_warn
from ..data.store.cache import load_thumbnails
from ..data.store.images import ImageStore
from ..errors import UserError, did_you_mean, some
from ..evaluation.advice import advise
from ..evaluation.scored import describe_tasks
from ..evaluation.scorer import save_score, summarise
from ..images.fingerprints import TrainingRecord
from ..inference.predictor import Predictor
from ..runs.folder import RunFolder, new_run
from ..runs.groups import read_second_shots, save_groups, save_second_shots
from ..system.console import keep_quiet, log
from ..system.files import absolute_path, write_json
from ..tables.writer import read_written_table
from ..tasks.input_columns import describe_gaps
from ..training.devices import share_with_ranks
from .steps.lifecycle import announce, recording, write_report
from .steps.scoring_files import models_of, score_files

_SPLIT_KEYS = {"data.fold", "data.folds", "data.val_fraction", "data.split_seed"}
_FIXED_BY_THE_CHECKPOINT = {
    *("model", "augment", "data.image_size", "data.channels", "data.resize", "data.normalize"),
    *("data.value_range", "data.bands", "data.box_margin", "data.pooling"),
}


def run(cfg: DictConfig) -> Path:
    if fixed := typed_keys(cfg) & _FIXED_BY_THE_CHECKPOINT:
        raise UserError(f"evaluate takes {some(sorted(fixed))} from the checkpoint. Remove it.")
    precision = cfg.trainer.precision  # for the predictor, `auto` is full precision
    devices = resolve_devices(cfg)
    if not devices.is_global_zero:
        keep_quiet()
    device = str(devices.strategy.root_device).replace("mps:0", "mps")
    batch_size = require_int(cfg, "data.batch_size", 1)
    allows_loss = require_choice(cfg, "data.on_lost_content", ["error", "warn"]) == "warn"
    predictor = Predictor(
        plain(cfg.checkpoint),
        device,
        precision,
        require_bool(cfg, "tta"),
        plain(cfg.weights),
        batch_size,
        allows_loss=allows_loss,
    )
    data, listing, samples, split = _choose_samples(cfg, predictor)
    usable = [sample for sample in samples if not sample.fault]
    raise_or_warn(_unknown_classes(usable, listing, predictor.tasks.spec.all_classes), skip_bad_images=False)
    lost = set(predictor.classes) - set(listing.classes)
    if predictor.tasks.spec.task == "multilabel" and listing.classes and lost:
        raise UserError(f"The labels have no column for {some(sorted(lost))}. Name them all in data.label_column.")
    store = _thumbnails(data, usable, predictor)
    for sample, facts in zip(usable, store.facts if store else [], strict=bool(store)):
        if facts.error:
            sample.mark("unreadable", facts.error)
    faults = [sample.fault for sample in samples if sample.fault]
    raise_or_warn(listing.findings + faults, data.options.on_bad_image == "skip")
    rows = np.flatnonzero([not sample.fault for sample in usable])
    if not len(rows):
        raise UserError(f"There are no labelled images to score. {listing.layout_help}")

    readable = [usable[row] for row in rows]
    models = models_of(predictor, readable, store, rows)
    share_with_ranks(devices, None)
    score = score_files(predictor, data, readable, models, devices)
    ids, tasks = score.scored.ids, predictor.tasks
    row_of = {usable[row].id: row for row in rows}
    rows = np.array([row_of[image_id] for image_id in ids])
    scored = [usable[row] for row in rows]
    for line in describe_gaps(predictor.inputs, cells_of(scored, listing.input_columns)):
        log.warning(line)
    if not devices.is_global_zero:
        return Path()

    split = "oof" if score.is_out_of_fold else split
    with new_run(cfg.run_dir, f"evaluate_{data.name}", listing.class_parents) as folder, recording(cfg, folder):
        save_skipped(folder, faults)
        save_corrections(folder, listing.corrections)
        save_subjects_and_boxes(folder, scored, listing)
        if store:
            grouping = find_groups([replace(each, split="test") for each in scored], store, rows, listing, data.options)
            save_groups(folder, ids, grouping.numbers, grouping.kinds)
            save_second_shots(folder, _second_shots(cfg, predictor, grouping, listing, score.is_out_of_fold))
        metrics = describe_tasks(tasks.spec) | {"metric": tasks.headline[0], split: save_score(folder, split, score)}
        write_json(folder.metrics, metrics)
        write_report(cfg, folder, data, checkpoint=plain(cfg.checkpoint), weights=plain(cfg.weights))
        result = [*summarise(metrics, tasks.headline), *_unpicked_scores(plain(cfg.checkpoint), ids, tasks.headline)]
        if cfg.weights == "auto" and any(line.startswith("Images of these names") for line in result):
            result.append("They also chose the weights, which flatters the score further.")
        announce(cfg, folder, [*result, *advise(folder, {})])
    return folder.path


def _thumbnails(data: ImageDataModule, samples: list[Sample], predictor: Predictor) -> ImageStore | None:
    preprocess = predictor.members[0].classifier.preprocess
    return None if preprocess.takes_points else load_thumbnails([data.source(each) for each in samples], preprocess)


def _second_shots(
    cfg: DictConfig, predictor: Predictor, grouping: Grouping, listing: Listing, is_out_of_fold: bool
) -> dict[str, str]:
    """Of the models' training images. For its own data, a run has listed them."""
    named = [RunFolder(absolute_path(entry)) for entry in _entries(plain(cfg.checkpoint))]
    runs = named + [run for member in predictor.members if (run := run_of(member.path))]
    if is_out_of_fold or not any(key.partition(".")[0] == "data" for key in typed_keys(cfg) - {"data.batch_size"}):
        return read_second_shots(runs)
    shots = shots_of_training_images(runs, grouping, listing)
    if grouping.series and "subjects" in listing.decisions:
        from ..data.subjects import namesakes_in_training

        shots |= namesakes_in_training(runs, grouping.samples)
    return shots


def _entries(checkpoint: str | list[str]) -> list[str]:
    return checkpoint if isinstance(checkpoint, list) else [checkpoint]


def _unpicked_scores(checkpoint: str | list[str], ids: list[str], names: Sequence[str]) -> Iterator[str]:
    """Where these images picked a model's epoch, its run has a score on them that involves no such choice."""
    for entry in _entries(checkpoint):
        run = run_of(absolute_path(entry)) or RunFolder(absolute_path(entry))
        for split in ("val", "oof"):
            picked = (
                {row["image_id"] for row in read_written_table(file)}
                if (file := run.image_predictions(split)).exists()
                else ()
            )
            if run.metrics.exists() and 2 * sum(image_id in picked for image_id in ids) > len(ids):
                last = {name: scores for name, scores in run.read_metrics().items() if name == f"{split}_last_epoch"}
                choice = "blend" if run.read_blend() else "epoch"
                remark = f"Images of these names picked the {choice} of {run.path.name}, which may flatter it."
                yield " ".join(
                    [remark, *(f"Without that choice, it scored {line}." for line in summarise(last, names))]
                )


def _choose_samples(cfg: DictConfig, predictor: Predictor) -> tuple[ImageDataModule, Listing, list[Sample], str]:
    """The test split, else the validation split, else everything, which counts as a test. With no data=, the run's own."""
    own_run = None if "_target_" in cfg.data else run_of(predictor.members[0].path)
    if own_run:
        typed = {key: value for key, value in cfg.data.items_ex(resolve=False) if f"data.{key}" in typed_keys(cfg)}
        stored = load_config(own_run)
        require_fitting_targets(stored, ["data"], own_run.path)
        cfg.data = OmegaConf.merge(as_text(plain(stored.data)), typed)
        inherited = {key: text for key, text in references(stored).items() if key.startswith("data.")}
        inherited = {key: text for key, text in inherited.items() if key not in typed_keys(cfg)}
        set_text(cfg, "record.from_environment", [list(pair) for pair in (inherited | references(cfg)).items()])
    elif "_target_" not in cfg.data:
        raise UserError("Name the data to score, such as data=folder data.root=photos.")
    if cfg.data.task == "auto":
        cfg.data.task = predictor.tasks.spec.task
    if {cfg.data.task, predictor.tasks.spec.task} not in ({predictor.tasks.spec.task}, {"multiclass", "binary"}):
        raise UserError(f"data.task={cfg.data.task}, but the model is {predictor.tasks.spec.task}. Remove data.task.")
    data = instantiate_datamodule(cfg)
    model = predictor.members[0].classifier.needs()
    model = replace(model, spec=replace(predictor.tasks.spec, inputs=tuple(predictor.inputs)))

    splits: dict[str, str] = {}
    if typed_keys(cfg) & _SPLIT_KEYS:
        inventory = survey(data, replace(model, record=TrainingRecord()))
        listing = inventory.listing
        splits = {sample.id: split for sample, split in zip(inventory.samples, inventory.splits, strict=True)}
    else:
        listing = data.make_listing(model)
        splits = own_run.read_splits() if own_run else {}
        if own_run and sum(member.entry == 0 for member in predictor.members) > 1:
            for fold in RunFolder(own_run.path.parent).folds():  # a cross-validation has validated on every fold
                splits |= {image_id: split for image_id, split in fold.read_splits().items() if split == "val"}
    by_split: dict[str | None, list[Sample]] = {}
    for sample in listing.samples:
        by_split.setdefault(splits.get(sample.id, sample.split), []).append(sample)
    # A cross-validation has cut its folds from the training and validation images alike.
    has_folds = len(predictor.members) > len({member.entry for member in predictor.members})
    held_out = ("test", "val") if splits or not has_folds else ("test",)
    name = next((split for split in held_out if split in by_split), None)
    log.info(
        f"Scoring the {name} split" if name else "Scoring all the images, as they have no test or validation split"
    )
    if listing.targets.keys() != predictor.tasks.spec.targets.keys():
        raise UserError(f"The model is {predictor.tasks.spec.describe()}. Give it a table with those targets.")
    listed = {sample.id for sample in listing.samples}
    if gone := [image_id for image_id, split in splits.items() if split == name and image_id not in listed]:
        log.warning(f"{len(gone):,} images of that split are no longer in the data: {some(gone, 4)}")
    unplaced = [sample for sample in by_split.get(None, []) if sample.fault]  # any of them may belong to it
    return data, listing, by_split[name] + unplaced if name else listing.samples, name or "test"


def _unknown_classes(samples: list[Sample], listing: Listing, classes: list[str]) -> list[Finding]:
    known = set(classes)
    strangers = {
        name: sample for sample in samples for name in listing.classes_of(sample) if known and name not in known
    }
    return [
        Finding(
            "unknown_class",
            f"{sample.row or sample.path}: the model has no class {name!r}; it has {some(classes)}."
            f"{did_you_mean(name, classes)} Rename it, or leave those images out with data.exclude.",
            severity="fatal",
        )
        for name, sample in strangers.items()
    ]
