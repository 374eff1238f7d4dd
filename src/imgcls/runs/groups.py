"""Groups of images that belong together, such as copies or one patient's, and a run's groups.csv."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..tables.writer import read_written_table, write_table
from .folder import RunFolder


def save_groups(run: RunFolder, ids: Sequence[str], groups: np.ndarray) -> None:
    """The images that share a group with another, which intervals need."""
    sizes = np.bincount(groups)
    if rows := [(image_id, int(group)) for image_id, group in zip(ids, groups, strict=True) if sizes[group] > 1]:
        write_table(run.groups, ["image_id", "group"], rows)


def read_groups(runs: Sequence[RunFolder], ids: Sequence[str]) -> np.ndarray | None:
    """A number from 0 for each id, shared by those that any of the runs groups. None if no two share one."""
    position = {image_id: at for at, image_id in enumerate(ids)}
    pairs = []
    for run in runs:
        file = (run.folds() or [run])[0].groups
        first: dict[str, int] = {}
        for row in read_written_table(file) if file.exists() else []:
            if (at := position.get(row["image_id"])) is not None:
                pairs.append((first.setdefault(row["group"], at), at))
    groups = connected_groups(len(ids), np.array(pairs, int).reshape(-1, 2))
    return groups if groups.max() + 1 < len(ids) else None


def deal_groups(groups: np.ndarray, parts: int) -> np.ndarray:
    """Deals whole groups, numbered from 0, into parts at random but always alike. Gives each image's part."""
    return np.random.default_rng(0).permutation(groups.max() + 1)[groups] % parts


def connected_groups(count: int, pairs: np.ndarray) -> np.ndarray:
    """A group number for each of `count` items, shared by those that the pairs join."""
    graph = coo_array((np.ones(len(pairs), bool), (pairs[:, 0], pairs[:, 1])), shape=(count, count))
    return connected_components(graph, directed=False)[1]
