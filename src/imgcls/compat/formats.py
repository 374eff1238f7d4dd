"""Runs of format 1."""

from typing import Any

import numpy as np

from ..data.duplicates import LARGEST_NEAR_GROUP, connect, find_duplicates
from ..system.files import PACKAGE


def migrate_config(cfg: Any) -> None:
    """Bring a run's config from format 1 to format 2, in place."""
    cfg.record.format_version = 2
    if "group_duplicates" in cfg.get("data", {}):
        cfg.data.grouping_version = 1  # so that its split stays what it was
    if "loss" in cfg:
        cfg.model.update(tune_top=None, fit_head=False, cache_frozen=False)
        # A loss's parameters were not trained then, and the stored optimiser has no state for them.
        shipped = str(cfg.loss.get("_target_")).startswith(("auto", "torch.", f"{PACKAGE.name}.models.losses."))
        module = "models.module.ClassifierModule" if shipped else "compat.training.FixedLossModule"
        cfg.module, cfg.metric_mode = {"_target_": f"{PACKAGE.name}.{module}"}, None
        cfg.record.choices.module = "default"


def look_alikes_of_format_1(
    thumbnails: np.ndarray, rows: np.ndarray, short_sides: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that look alike, and which of them a split held together: none in a group of over 50."""
    pairs = find_duplicates(thumbnails, rows, short_sides, rounds=1, thorough=True)
    equal = np.array([np.array_equal(*thumbnails[rows[pair]]) for pair in pairs], bool)
    groups = connect(len(rows), pairs[~equal])
    return pairs, equal | (np.bincount(groups)[groups[pairs[:, 0]]] <= LARGEST_NEAR_GROUP)
