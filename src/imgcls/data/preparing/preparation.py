"""The steps from a data source to `PreparedData`: list, decode, group, split, and measure."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Protocol

from ...images.fingerprints import ImageSet
from ...runs.groups import connected_groups
from ...spec import Preprocess
from ...system.console import log
from ...tasks.interface import ModelNeeds
from ..augment import Augmentation
from ..copies.groups import own_pairs
from ..options import DataOptions
from ..samples import Listing, Sample, raise_or_warn
from ..store.images import ImageStore
from .flip_test import why_not_flip
from .inventory import Inventory
from .prepared import PreparedData
from .preprocessing import channel_statistics, choose_input, choose_preprocess, choose_reading, require_fit
from .splits import assign_splits


class Source(Protocol):
    """What preparing uses of a DataModule. `ImageDataModule` has all of it, and explains it."""

    options: DataOptions
    augmentation: Augmentation
    flips_to_test: list[str]
    stored_split: Mapping[str, str] | None
    channel_choices: tuple[int, ...]

    def make_listing(self, model: ModelNeeds | None = None) -> Listing: ...

    def read_images(
        self, samples: list[Sample], preprocess: Preprocess, is_scored: Callable[[], list[bool]]
    ) -> ImageStore: ...


def prepare(source: Source, model: ModelNeeds, earlier: PreparedData | None = None) -> PreparedData:
    """The data for this model, or a refusal with all that is wrong. What was prepared `earlier` is kept if it fits."""
    data = earlier
    if not (data and model.spec and model.preprocess.accepts(data.preprocess)):
        data = measure(source, model, _accepted(survey(source, model), source))
    if not model.spec:
        return data
    require_fit(data.tasks.spec, data.preprocess, model.spec, model.preprocess)

    # The model may have learned from images that this split does not allow for.
    record, seen = model.record, data.inventory.seen
    learned = seen | (record.inherited if record.data_digest == data.digest else record.images)
    if len(learned) > len(seen):
        inventory = _read_and_split(source, model, data.preprocess, learned)
        data = replace(data, inventory=_accepted(inventory, source))
    return data if data.input_columns == model.spec.inputs else replace(data, input_columns=model.spec.inputs)


def survey(source: Source, model: ModelNeeds) -> Inventory:
    """List, decode, group and split the images. Nothing is refused: what is wrong is in the findings."""
    chosen = choose_input(vars(source.options), model.preprocess, model.has_weights)
    preprocess = choose_preprocess(chosen, model.preprocess, source.augmentation, source.channel_choices)
    return _read_and_split(source, model, preprocess, model.record.inherited)


def measure(source: Source, model: ModelNeeds, inventory: Inventory) -> PreparedData:
    """Add what the training images show: whether they may be mirrored, and their mean and deviation."""
    preprocess, can_flip = inventory.store.preprocess, source.options.can_flip is not False
    if source.flips_to_test:
        if reason := why_not_flip(inventory, source.flips_to_test):
            flips = tuple(flip for flip in preprocess.flips if flip not in source.flips_to_test)
            preprocess, can_flip = replace(preprocess, flips=flips), False
            log.info(f"data.can_flip=auto: no image is mirrored, as {reason}")
        else:
            log.info("data.can_flip=auto: images are mirrored, as a test shows no harm in that")
    if source.options.normalize == "data" or (source.options.normalize == "auto" and not model.has_weights):
        mean, std = channel_statistics(inventory)
        preprocess = replace(preprocess, mean=mean, std=std)
    return PreparedData(inventory, preprocess, inventory.spec.inputs, can_flip)


def _read_and_split(source: Source, model: ModelNeeds, preprocess: Preprocess, seen: ImageSet) -> Inventory:
    listing = source.make_listing(model)
    samples, options = [sample for sample in listing.samples if not sample.fault], source.options

    def is_scored() -> list[bool]:
        """By the split that there would be with no copies and no unreadable files, which only reading shows."""
        groups = connected_groups(len(samples), own_pairs(samples)).tolist()
        return [split != "train" for split in assign_splits(samples, groups, listing, options)]

    store = source.read_images(samples, choose_reading(preprocess, samples, options), is_scored)
    return Inventory(listing, store, options, seen, source.stored_split, model.input_columns)


def _accepted(inventory: Inventory, source: Source) -> Inventory:
    raise_or_warn(inventory.findings, source.options.on_bad_image == "skip")
    log.info(inventory.describe())
    store = inventory.store
    for split in ("train", "val", "test"):
        size = store.preprocess.train_size if split == "train" else store.preprocess.size
        store.keep(inventory.rows[inventory.indices(split)], size)
    return inventory
