"""Groups of images that belong together, such as copies or one patient's, and a run's lists of them."""

from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..tables.writer import read_written_table, write_table
from .folder import RunFolder


def save_groups(run: RunFolder, ids: Sequence[str], groups: np.ndarray, kinds: Sequence[str]) -> None:
    """The images that share a group with another, which intervals need."""
    if shared := np.flatnonzero(np.bincount(groups)[groups] > 1).tolist():
        write_table(
            run.groups, ["image_id", "group", "shares"], ((ids[at], int(groups[at]), kinds[at]) for at in shared)
        )


def save_second_shots(run: RunFolder, shots: Mapping[str, str]) -> None:
    """The scored images that have a second shot in training, each with that shot."""
    if shots:
        write_table(run.second_shots, ["image_id", "in_training"], shots.items())


def read_second_shots(runs: Sequence[RunFolder]) -> dict[str, str]:
    """A subject goes by its first image, which is listed if any of its images is."""
    files = [each.second_shots for run in runs for each in run.folds() or [run] if each.second_shots.exists()]
    shots = {row["image_id"]: row["in_training"] for file in files for row in read_written_table(file)}
    subjects = read_subjects(runs[0]) if shots else {}
    first = first_images(subjects)
    return {first[subjects[image_id]]: shot for image_id, shot in shots.items() if image_id in subjects} | shots


def read_subjects(run: RunFolder) -> dict[str, str]:
    """Each image's subject. Most runs have none."""
    file = (run.folds() or [run])[0].subjects
    return {row["image_id"]: row["subject"] for row in read_written_table(file)} if file.exists() else {}


def first_images(subjects: Mapping[str, str]) -> dict[str, str]:
    """Each subject's. Its id stands for the subject in a `Scored`, and so finds its group, its fold and its picture."""
    return {subjects[image_id]: image_id for image_id in sorted(subjects, reverse=True)}


def read_boxes(run: RunFolder) -> dict[str, dict[str, str]]:
    """Each box's corners, under the titles of their columns. Most runs have none."""
    file = (run.folds() or [run])[0].boxes
    return {row.pop("image_id"): row for row in read_written_table(file)} if file.exists() else {}


def read_group_kinds(run: RunFolder) -> dict[str, str]:
    """What each image that is in a group shares with the others."""
    return {row["image_id"]: row.get("shares", "a group") for row in _rows_of_groups(run)}


def read_groups(runs: Sequence[RunFolder], ids: Sequence[str]) -> np.ndarray | None:
    """A number from 0 for each id, shared by those that any of the runs groups. None if no two share one."""
    position = {image_id: at for at, image_id in enumerate(ids)}
    pairs = []
    for run in runs:
        first: dict[str, int] = {}
        for row in _rows_of_groups(run):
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


def numbered(keys: Iterable[Hashable]) -> np.ndarray:
    """A group number from 0 for each key, shared by equal ones."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)


def pairs_of(groups: np.ndarray) -> np.ndarray:
    """The inverse of `connected_groups`: pairs of each further item with the first of its group."""
    _, firsts, places = np.unique(groups, return_index=True, return_inverse=True)
    pairs = np.stack([firsts[places], np.arange(len(groups))], axis=1)
    return pairs[pairs[:, 0] != pairs[:, 1]]


def _rows_of_groups(run: RunFolder) -> Iterable[dict[str, str]]:
    file = (run.folds() or [run])[0].groups
    return read_written_table(file) if file.exists() else []
