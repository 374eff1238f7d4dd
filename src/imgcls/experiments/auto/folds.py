"""Which images each model of `imgcls auto` learns from, and which it is scored on."""

from dataclasses import replace

import numpy as np

from ...data.copies.stored_sketches import save_sketches
from ...data.options import DataOptions
from ...data.preparing.inventory import Inventory
from ...data.preparing.split_files import save_grouping, save_split
from ...data.preparing.splits import count_own_folds, strata
from ...runs.folder import RunFolder


class Folds:
    """Each array has a split for each sample.

    The first of `held_out` is the run's own split, which tuned models have too. Folds score the other images, each once.
    `final` is that of the model that is kept and tested.
    """

    def __init__(self, inventory: Inventory, options: DataOptions, refit: bool) -> None:
        self.inventory, self.refit, self.count = inventory, refit, _count_folds(inventory, options)
        own = np.array(inventory.splits, "U5")
        self.final = np.where(own == "val", "train" if refit else "", own)
        self.held_out = [np.where(own == "test", "", own)]
        for fold in range(self.count):
            drawn = np.array(inventory.split(replace(options, fold=fold, folds=self.count))[0], "U5")
            is_used = (own == "train") | ((own == "val") & (drawn == "train"))
            self.held_out.append(np.where(is_used, drawn, ""))

    @property
    def all(self) -> list[list[str]]:
        """Those that have images to learn from and images to score."""
        every = [splits.tolist() for splits in (*self.held_out, self.final)]
        return [splits for splits in every if "train" in splits and ("val" in splits or "test" in splits)]

    def save(self, run: RunFolder) -> None:
        """The files of `save_split`, with the second shots of all that the models learn from."""
        inventory = self.inventory
        save_split(run, inventory)
        save_grouping(run, inventory, self.all)
        save_sketches(run, inventory.grouping, np.flatnonzero(self.final == "train"), inventory.listing)


def _count_folds(inventory: Inventory, options: DataOptions) -> int:
    """`data.folds`, but no more than the usual class has groups of images."""
    dealt = [at for at, split in enumerate(inventory.splits) if split in ("train", "val")]
    samples = [inventory.samples[at] for at in dealt]
    classes = strata(samples, inventory.listing) if inventory.listing.has_classes else [""] * len(dealt)
    groups = set(zip(classes, inventory.groups[dealt], strict=True))
    sizes = np.unique([name for name, _ in groups], return_counts=True)[1]
    return count_own_folds(inventory.samples) or min(options.folds, max(2, int(np.median(sizes))))
