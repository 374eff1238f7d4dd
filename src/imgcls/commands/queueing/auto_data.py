"""How `imgcls auto` reads its data: first a glance, by which it chooses a size, and then every image once, at that size."""

import copy
import logging
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from omegaconf import DictConfig, OmegaConf

from ...config.instantiate import instantiate_datamodule
from ...config.nodes import plain, set_text
from ...config.stored.config_file import load_config, save_config, typed_keys
from ...config.stored.resume import DATA_PATHS
from ...data.augment import Augmentation
from ...data.datamodule import ImageDataModule
from ...data.samples import class_names
from ...data.store.images import decode
from ...errors import UserError
from ...experiments.auto.speed import Counts
from ...runs.folder import RunFolder
from ...spec import Preprocess, Size
from ...system.hardware import usable_cores
from ...tasks.interface import ModelNeeds

_GLANCED_AT = 24


class Glance(NamedTuple):
    """What the listing and a few of the images show."""

    counts: Counts
    aspect: float  # the usual image's width over its height
    area: float


def glance_at(cfg: DictConfig) -> Glance:
    data = instantiate_datamodule(cfg)
    if 3 not in data.channel_choices:
        raise UserError("auto needs pictures, and this data has none. Use `imgcls train`.")
    logging.disable(logging.WARNING)  # the real reading says it all again
    try:
        listing = data.make_listing()
    finally:
        logging.disable(logging.NOTSET)
    samples, facts, seconds = [sample for sample in listing.samples if not sample.fault], [], []
    for sample in samples[:: len(samples) // _GLANCED_AT + 1]:
        began = time.perf_counter()
        facts.append(decode(data.source(sample), Preprocess((224, 224)), [(224, 224)])[0])
        seconds.append(time.perf_counter() - began)
    shapes = [(each.height, each.width) for each in facts if not each.error] or [(1, 1)]

    test = sum(sample.split == "test" for sample in samples)
    val, outputs = round(0.2 * (len(samples) - test)), len(class_names(listing)) or 1
    # Checking, grouping and storing an image take about as long as decoding a small one.
    reading = (median(seconds or [0]) + 0.001) / min(usable_cores(), 4)
    counts = Counts(len(samples) - test - val, val, test if cfg.score_test else 0, outputs, data.options.folds, reading)
    return Glance(counts, median(width / height for height, width in shapes), median(h * w for h, w in shapes))


def read_data(cfg: DictConfig, size: Size) -> ImageDataModule:
    """A run that is resumed keeps its split."""
    own = copy.deepcopy(cfg)
    own.augment = {"_target_": f"{Augmentation.__module__}.Augmentation"}  # with no margin for crops
    own.data.update(image_size=list(size), can_flip=False, normalize="none")
    data = instantiate_datamodule(own, _stored_split(Path(cfg.resume)) if cfg.resume else None)
    data.connect(ModelNeeds(Preprocess(size)))
    if not data.prepared.count("val"):
        raise UserError("auto chooses its models by a validation split. Raise data.val_fraction above 0.")
    data.prepared.require_digest(cfg.record.get("digest", data.prepared.digest))
    cfg.record.digest = data.prepared.digest
    return data


def _stored_split(folder: Path) -> dict[str, str] | None:
    """An older folder has it only in its candidates, and not at all if those were cross-validated."""
    files = [*folder.glob("split.csv"), *sorted(folder.glob("*/split.csv"))]
    return RunFolder(files[0].parent).read_splits() if files else None


def copy_data_paths(cfg: DictConfig, job: DictConfig) -> bool:
    """Returns whether the job had others."""
    paths = {key: plain(OmegaConf.select(cfg, key)) for key in DATA_PATHS if key in typed_keys(cfg)}
    moved = {key: path for key, path in paths.items() if path and path != plain(OmegaConf.select(job, key))}
    for key, path in moved.items():
        set_text(job, key, path)
    return bool(moved)


def follow_moved_data(cfg: DictConfig, folder: RunFolder) -> None:
    """The candidates' own configs say where the data is, for their resumes and for `evaluate`."""
    for file in (*folder.path.glob("*/config.yaml"), *folder.path.glob("*/fold_*/config.yaml")):
        if copy_data_paths(cfg, job := load_config(run := RunFolder(file.parent))):
            save_config(job, run, resolve=False)
