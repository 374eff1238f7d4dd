"""Finds images that look alike in a small thumbnail: copies, video frames, and parts under a fixed camera.

A k-d tree over each thumbnail's coarsest frequencies proposes a few candidates. Two of them are alike if they
differ far less than their own fine detail, so two leaves on one white background stay apart. A split keeps
look-alikes together. copies.py goes on to ask which of them are surely copies.
"""

import hashlib

import numpy as np
from scipy.spatial import KDTree

from ...images.fingerprints import THUMBNAIL_SIZE
from ...runs.groups import connected_groups

LARGEST_NEAR_GROUP = 50  # a group up to this size is held together even in a small data set
_CANDIDATES, _ROUNDS = 6, 4
_SEARCH_RADIUS = 4.0  # in grey levels
_DIFFERENCE_TO_DETAIL = 0.3
_LARGEST_DIFFERENCE = 24  # in grey levels, anywhere: a spot on one of two like objects tells them apart
_CHUNK = 2048
_THOROUGH_UP_TO = 25_000  # images; a search as thorough of a million would take many minutes


def find_duplicates(thumbnails: np.ndarray, rows: np.ndarray, short_sides: np.ndarray) -> np.ndarray:
    """Pairs of positions in `rows`, enough to connect each set of look-alikes.

    The search of a large set may miss the more distant ones, so that its time stays linear.
    """
    first_seen: dict[bytes, int] = {}
    firsts = np.array(
        [first_seen.setdefault(hashlib.sha1(thumbnails[row]).digest(), at) for at, row in enumerate(rows)], int
    )
    positions = np.arange(len(rows))
    pairs = np.stack([firsts, positions], axis=1)[firsts != positions]
    searched = asking = positions[firsts == positions]
    if len(searched) < 2:
        return pairs

    points = _coarse_frequencies(thumbnails, rows)
    slack = max(1, (len(searched) / _THOROUGH_UP_TO) ** 0.5)
    for _ in range(_ROUNDS):
        candidates = _nearest(points, searched, asking, slack)
        alike = [
            _look_alike(thumbnails[rows[part[:, 0]]], thumbnails[rows[part[:, 1]]], short_sides[part].max(axis=1))
            for part in _chunks(candidates)
        ]
        found = candidates[np.concatenate(alike)]
        pairs = np.concatenate([pairs, found])
        # In a burst of frames every near neighbour is from that burst. One frame of each burst searches again.
        _, searched, sizes = np.unique(connected_groups(len(rows), pairs), return_index=True, return_counts=True)
        asking = searched[sizes > _CANDIDATES]
        if not (len(found) and len(asking)):
            break
    return pairs


def _chunks(array: np.ndarray) -> list[np.ndarray]:
    return np.array_split(array, len(array) // _CHUNK + 1)


def _coarse_frequencies(thumbnails: np.ndarray, rows: np.ndarray) -> np.ndarray:
    side = THUMBNAIL_SIZE[0]
    waves = np.cos(np.pi * np.outer(np.arange(4), np.arange(side) + 0.5) / side).astype(np.float32)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True) * np.sqrt(side)
    grey = np.full(3, 1 / 3, np.float32)
    # Mirroring only changes the signs of cosine coefficients.
    return np.concatenate([abs(waves @ (thumbnails[part] @ grey) @ waves.T).reshape(-1, 16) for part in _chunks(rows)])


def _nearest(points: np.ndarray, searched: np.ndarray, asking: np.ndarray, slack: float) -> np.ndarray:
    """Pairs of each position in `asking` with its nearest in `searched`, to within a factor of 1 + `slack`."""
    tree = KDTree(points[searched])
    in_tree_order = searched[tree.indices]  # neighbours then ask in turn, which is twice as fast
    asking = in_tree_order[np.isin(in_tree_order, asking)]
    _, nearest = tree.query(points[asking], _CANDIDATES + 1, eps=slack, distance_upper_bound=_SEARCH_RADIUS, workers=-1)
    in_reach = nearest.ravel() < len(searched)
    pairs = np.stack([np.repeat(asking, _CANDIDATES + 1)[in_reach], searched[nearest.ravel()[in_reach]]], axis=1)
    return np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]], axis=1), axis=0)


def _look_alike(first: np.ndarray, second: np.ndarray, short_sides: np.ndarray) -> np.ndarray:
    first, second = first.astype(np.float32), second.astype(np.float32)
    detail = np.hypot(_rms(np.diff(first, axis=1)), _rms(np.diff(first, axis=2))) / np.sqrt(2)
    # Tiny pictures have too little in them to differ much, so they must agree more closely.
    allowed = detail * _DIFFERENCE_TO_DETAIL * np.minimum(1, short_sides / 64)
    alike = np.zeros(len(first), bool)
    for view in (second, second[:, :, ::-1], second[:, ::-1]):
        difference = first - view
        close = _rms(difference) < allowed
        alike[close] |= abs(difference[close].mean(axis=3)).max(axis=(1, 2), initial=0) < _LARGEST_DIFFERENCE
    return alike


def _rms(images: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("nhwc,nhwc->n", images, images) / np.prod(images.shape[1:]))
