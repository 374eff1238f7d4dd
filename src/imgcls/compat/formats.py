"""Runs of format 1."""

import numpy as np

from ..data.duplicates import LARGEST_NEAR_GROUP, connect, find_duplicates


def look_alikes_of_format_1(
    thumbnails: np.ndarray, rows: np.ndarray, short_sides: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that look alike, and which of them a split held together: none in a group of over 50."""
    pairs = find_duplicates(thumbnails, rows, short_sides, rounds=1, thorough=True)
    equal = np.array([np.array_equal(*thumbnails[rows[pair]]) for pair in pairs], bool)
    groups = connect(len(rows), pairs[~equal])
    return pairs, equal | (np.bincount(groups)[groups[pairs[:, 0]]] <= LARGEST_NEAR_GROUP)
