"""`imgcls evaluate`."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from omegaconf import DictConfig, OmegaConf

from ..data.cache import load_images
from ..data.datamodule import ImageDataModule
from ..data.duplicates import THUMBNAIL_SIZE, connect
from ..data.groups import find_groups, own_pairs
from ..data.samples import Finding, Listing, Sample, raise_or_warn
from ..data.table_writer import read_written_table
from ..data.targets import encode_targets
from ..errors import UserError, did_you_mean, some
from ..evaluation.advice import advise
from ..evaluation.scored import Scored, save_predictions, summarise
from ..evaluation.top_classes import keep_top_classes
from ..inference.columns import has_too_many_probabilities
from ..inference.predictor import Predictor
from ..models.parallel import gather
from ..runs.folder import RunFolder, new_run
from ..runs.splits import save_corrections, save_groups, save_skipped
from ..spec import Preprocess
from ..system.console import keep_quiet, log, progress
from ..system.files import write_json
from ..tasks import TASKS
from ..training.devices import share_with_ranks
from .config.stored import load_config, plain, typed_keys
from .config.values import require_bool, require_int
from .instantiate import (
    instantiate_datamodule,
)
from .lifecycle import announce, recording
from .resolve import resolve_devices
from .stored_data import instantiate_stored_data

_SPLIT_KEYS = {"data.fold", "data.folds", "data.val_fraction", "data.split_seed"}
_FIXED_BY_THE_CHECKPOINT = {
    *("model", "augment", "data.image_size", "data.channels", "data.resize", "data.normalize"),
    *("data.value_range", "data.bands"),
}


def run(cfg: DictConfig) -> Path:
    if fixed := typed_keys(cfg) & _FIXED_BY_THE_CHECKPOINT:
        raise UserError(f"evaluate takes {some(sorted(fixed))} from the checkpoint. Remove it.")
    precision = cfg.trainer.precision  # the predictor resolves it, from how each model was trained
    devices = resolve_devices(cfg)
    if not devices.is_global_zero:
        keep_quiet()
    device = str(devices.strategy.root_device).replace("mps:0", "mps")
    batch_size = require_int(cfg, "data.batch_size", 1)
    predictor = Predictor(
        plain(cfg.checkpoint), device, precision, require_bool(cfg, "tta"), plain(cfg.weights), batch_size
    )
    data, listing, samples = _choose_samples(cfg, predictor)
    usable = [sample for sample in samples if not sample.fault]
    raise_or_warn(_unknown_classes(usable, predictor.classes), skip_bad_images=False)
    if predictor.task.several_labels and listing.classes and (lost := set(predictor.classes) - set(listing.classes)):
        raise UserError(f"The labels have no column for {some(sorted(lost))}. Name them all in data.label_column.")
    _warn_if_trained_on(cfg, predictor, usable)

    share_with_ranks(devices, None)
    # Whole batches are shared out, so that each image is computed alike for any number of ranks.
    own = [at for at in range(len(usable)) if at // batch_size % devices.world_size == devices.global_rank]
    sources = (data.source(usable[at]) for at in progress(own, "Scoring"))
    if own and has_too_many_probabilities(predictor.task, len(usable)):
        shards: list[Any] = gather([(own, *keep_top_classes(predictor.stream(sources)))])
    else:
        shards = gather([(own, *predictor.predict_all(sources))])
    if not devices.is_global_zero:
        return Path()
    for positions, _, errors in shards:
        for at, error in zip(positions, errors, strict=True):
            if error:
                usable[at].mark("unreadable", error)
    faults = [sample.fault for sample in samples if sample.fault]
    raise_or_warn(listing.findings + faults, data.options.on_bad_image == "skip")
    scored = [sample for sample in usable if not sample.fault]
    if not scored:
        raise UserError(f"There are no labelled images to score. {listing.layout_help}")
    order = torch.tensor([at for positions, _, _ in shards for at in positions]).argsort()
    predictions = torch.cat([part for _, part, _ in shards])[order][[not sample.fault for sample in usable]]

    task = predictor.task
    with new_run(cfg.run_dir, f"evaluate_{data.name}", listing.class_parents) as folder, recording(cfg, folder):
        save_skipped(folder, faults)
        save_corrections(folder, listing.corrections)
        ids, targets = [sample.id for sample in scored], encode_targets(task, scored)
        save_groups(folder, ids, _groups(data, scored, predictor.members[0].classifier.preprocess))
        scores = save_predictions(folder, "test", Scored(task, ids, predictions, targets))
        metrics = {"task": task.spec.task, "classes": task.classes, "metric": task.headline[0], "test": scores}
        write_json(folder.metrics, metrics)
        announce(cfg, folder, [*summarise(metrics, task.headline), *advise(folder, {})])
    return folder.path


def _choose_samples(cfg: DictConfig, predictor: Predictor) -> tuple[ImageDataModule, Listing, list[Sample]]:
    """The test split, else the validation split, else everything. With no data=, the run's own."""
    own_run = None if "_target_" in cfg.data else _run_of(predictor.members[0].path)
    if own_run:
        typed = {key: value for key, value in cfg.data.items_ex(resolve=False) if f"data.{key}" in typed_keys(cfg)}
        cfg.data = OmegaConf.merge(load_config(own_run).data, typed)
    elif "_target_" not in cfg.data:
        raise UserError("Name the data to score, such as data=folder data.root=photos.")
    if cfg.data.task == "auto":
        cfg.data.task = predictor.task.spec.task
    if cfg.data.task not in TASKS or TASKS[cfg.data.task].headline != predictor.task.headline:
        raise UserError(f"data.task={cfg.data.task}, but the model is {predictor.task.spec.task}. Remove data.task.")
    data = instantiate_stored_data(cfg) if own_run else instantiate_datamodule(cfg)
    data.follow(predictor.task.spec, predictor.members[0].classifier.preprocess)

    splits: dict[str, str] = {}
    if typed_keys(cfg) & _SPLIT_KEYS:
        inventory = data.survey(predictor.members[0].classifier.preprocess)
        listing = data.listing
        splits = {sample.id: split for sample, split in zip(inventory.samples, inventory.splits, strict=True)}
    else:
        listing = data.make_listing()
        splits = _splits_of(own_run) if own_run else {}
    by_split: dict[str | None, list[Sample]] = {}
    for sample in listing.samples:
        by_split.setdefault(splits.get(sample.id, sample.split), []).append(sample)
    name = next((split for split in ("test", "val") if split in by_split), None)
    log.info(
        f"Scoring the {name} split" if name else "Scoring all the images, as they have no test or validation split"
    )
    listed = {sample.id for sample in listing.samples}
    if gone := [image_id for image_id, split in splits.items() if split == name and image_id not in listed]:
        log.warning(f"{len(gone):,} images of that split are no longer in the data: {some(gone, 4)}")
    unplaced = [sample for sample in by_split.get(None, []) if sample.fault]  # any of them may belong to it
    return data, listing, by_split[name] + unplaced if name else listing.samples


def _groups(data: ImageDataModule, samples: list[Sample], preprocess: Preprocess) -> np.ndarray:
    """The user's groups and the look-alikes, which `compare` needs for its intervals."""
    if not data.options.group_duplicates:
        return connect(len(samples), own_pairs(samples))
    thumbnails = Preprocess(THUMBNAIL_SIZE, value_range=preprocess.value_range, bands=preprocess.bands)
    store = load_images([data.source(sample) for sample in samples], thumbnails, "none")
    return find_groups(samples, store, np.arange(len(samples)), data.options).numbers


def _run_of(checkpoint: Path) -> RunFolder | None:
    folder = RunFolder(checkpoint.parent.parent)
    return folder if checkpoint.parent == folder.best.parent and folder.split.exists() else None


def _splits_of(folder: RunFolder) -> dict[str, str]:
    return {row["image_id"]: row["split"] for row in read_written_table(folder.split)}


def _unknown_classes(samples: list[Sample], classes: list[str]) -> list[Finding]:
    known = set(classes)
    strangers = {name: sample for sample in samples for name in sample.labels if known and name not in known}
    return [
        Finding(
            "unknown_class",
            f"{sample.row or sample.path}: the model has no class {name!r}; it has {some(classes)}."
            f"{did_you_mean(name, classes)} Rename it, or leave those images out with data.exclude.",
            severity="fatal",
        )
        for name, sample in strangers.items()
    ]


def _warn_if_trained_on(cfg: DictConfig, predictor: Predictor, samples: list[Sample]) -> None:
    trained: set[str] = set()
    for folder in filter(None, (_run_of(member.path) for member in predictor.members)):
        theirs = load_config(folder).data
        if all(theirs.get(key) == cfg.data.get(key) for key in ("_target_", "root", "images")):
            trained |= {image_id for image_id, split in _splits_of(folder).items() if split == "train"}
    if seen := sum(sample.id in trained for sample in samples):
        log.warning(f"The model was trained on {seen:,} of these {len(samples):,} images, which flatters the score.")
