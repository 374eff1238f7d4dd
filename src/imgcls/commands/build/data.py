"""The DataModule, and how its pictures become the network's input."""

import secrets
from dataclasses import replace
from typing import Any

from hydra.utils import get_object
from omegaconf import DictConfig

from ...data.datamodule import ImageDataModule
from ...errors import UserError, some
from ...spec import Preprocess, Size
from ...system.console import log
from ...system.files import PACKAGE
from ..config.stored import make_paths_absolute, plain
from .objects import blaming, make, one_of, switch, whole_number

MAX_IMAGE_SIDE = 4096
# Read here, and not by the DataModule.
_OUR_KEYS = ("image_size", "channels", "resize", "normalize", "can_flip", "batch_size", "num_workers")


def settle_seed(cfg: DictConfig) -> None:
    if cfg.seed is None:
        cfg.seed = secrets.randbelow(2**31)
        log.info(f"Drew seed={cfg.seed}")
    whole_number(cfg, "seed", 0)


def build_data(cfg: DictConfig) -> ImageDataModule:
    make_paths_absolute(cfg)
    # Not through instantiate, which would read `${` in a path as a reference.
    settings = {key: value for key, value in plain(cfg.data).items() if key not in _OUR_KEYS}
    with blaming("data"):
        return get_object(settings.pop("_target_"))(**settings)


def build_stored_data(cfg: DictConfig) -> ImageDataModule:
    """For a run that may be a stranger's: it can name one of our DataModules, and nothing else."""
    target = str(cfg.data._target_)
    with blaming("data"):
        source = get_object(target) if target.startswith(f"{PACKAGE.name}.data.") else None
    if not (isinstance(source, type) and issubclass(source, ImageDataModule)):
        raise UserError(f"The run's data source, {target}, is not in {PACKAGE.name}.data. Name the data with data=.")
    return build_data(cfg)


def settle_preprocess(cfg: DictConfig, data: ImageDataModule, expected: Preprocess) -> Preprocess:
    """The user's keys, else what the weights expect. It also gives the data its augmentation."""
    if cfg.data.channels == "auto":
        cfg.data.channels = expected.channels
    channels = one_of(cfg, "data.channels", [2] if data.name == "spirals" else [1, 3])
    size = expected.size if cfg.data.image_size == "auto" else _image_size(plain(cfg.data.image_size))
    cfg.data.image_size = list(size)
    switch(cfg, "data.can_flip")
    data.augmentation = make(cfg.augment, "augment")

    mean, std = expected.mean, expected.std
    if one_of(cfg, "data.normalize", ["auto", "weights", "data", "none"]) == "none":
        mean, std = (0.0,), (1.0,)
    if len(mean) != channels:
        mean, std = ((sum(values) / len(values),) * channels for values in (mean, std))
    if cfg.data.resize == "auto":
        cfg.data.resize = expected.resize
    resize = one_of(cfg, "data.resize", ["stretch", "pad", "crop"])
    preprocess = Preprocess(size, channels, resize, mean, std, data.augmentation.margin, data.augmentation.flips)
    if preprocess.takes_points and (preprocess.train_size, cfg.data.normalize) != ((1, 1), "none"):
        raise UserError("Points have no size, and take augment=none and data.normalize=none. Remove those keys.")
    return preprocess


def load_data(cfg: DictConfig, data: ImageDataModule, preprocess: Preprocess) -> Preprocess:
    data.seed = cfg.seed
    data.load(preprocess)
    if cfg.data.normalize == "data":
        mean, std = data.channel_statistics()
        data.preprocess = replace(preprocess, mean=tuple(mean), std=tuple(std))
    counts = {split: data.inventory.splits.count(split) for split in ("train", "val", "test")}
    classes = data.task.classes
    log.info(
        f"Data: {', '.join(f'{count:,} {split}' for split, count in counts.items() if count)}; {data.task.spec.task}"
        + (f", {len(classes):,} classes ({some(classes, 12)})" if classes else "")
    )
    cfg.data.task = data.task.spec.task
    return data.preprocess


def _image_size(value: Any) -> Size:
    sides = value if isinstance(value, list) else [value, value]
    if len(sides) != 2 or not all(type(side) is int and 0 < side <= MAX_IMAGE_SIDE for side in sides):
        raise UserError(f"data.image_size={value} must be a number or [height,width], from 1 to {MAX_IMAGE_SIDE}.")
    return sides[0], sides[1]
