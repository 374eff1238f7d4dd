"""Finds copies of one picture (renamed, resized, saved again, mirrored) from small thumbnails.

A k-d tree over each thumbnail's coarsest frequencies proposes a few candidates. A candidate is a copy only
if the two thumbnails differ far less than their own fine detail, so two leaves on one white background stay
apart. scripts/benchmarks/duplicates.py measures the thresholds.
"""

import hashlib

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

THUMBNAIL_SIZE = (32, 32)
LARGEST_NEAR_GROUP = 50  # more near-copies than this are a fixed camera's look-alikes, not one photo
_CANDIDATES = 6
_SEARCH_RADIUS = 4.0  # in grey levels
_DIFFERENCE_TO_DETAIL = 0.3
_LARGEST_DIFFERENCE = 24  # in grey levels, anywhere: a spot on one of two like objects tells them apart
_CHUNK = 2048


def find_duplicates(thumbnails: np.ndarray, rows: np.ndarray, short_sides: np.ndarray) -> np.ndarray:
    """Pairs of positions in `rows`, enough to connect all the copies of each picture."""
    first_seen: dict[bytes, int] = {}
    firsts = np.array(
        [first_seen.setdefault(hashlib.sha1(thumbnails[row]).digest(), at) for at, row in enumerate(rows)], int
    )
    positions = np.arange(len(rows))
    exact = np.stack([firsts, positions], axis=1)[firsts != positions]
    distinct = positions[firsts == positions]
    if len(distinct) < 2:
        return exact

    pairs = distinct[_candidates(thumbnails, rows[distinct])]
    alike = [
        _are_copies(thumbnails[rows[part[:, 0]]], thumbnails[rows[part[:, 1]]], short_sides[part].max(axis=1))
        for part in _chunks(pairs)
    ]
    near = pairs[np.concatenate(alike)]
    groups = connect(len(rows), near)
    return np.concatenate([exact, near[np.bincount(groups)[groups[near[:, 0]]] <= LARGEST_NEAR_GROUP]])


def connect(count: int, pairs: np.ndarray) -> np.ndarray:
    """A group number for each of `count` items, shared by those that the pairs join."""
    graph = coo_array((np.ones(len(pairs), bool), (pairs[:, 0], pairs[:, 1])), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def _chunks(array: np.ndarray) -> list[np.ndarray]:
    return np.array_split(array, len(array) // _CHUNK + 1)


def _candidates(thumbnails: np.ndarray, rows: np.ndarray) -> np.ndarray:
    side = THUMBNAIL_SIZE[0]
    waves = np.cos(np.pi * np.outer(np.arange(4), np.arange(side) + 0.5) / side).astype(np.float32)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True) * np.sqrt(side)
    grey = np.full(3, 1 / 3, np.float32)
    # Mirroring only changes the signs of cosine coefficients.
    points = np.concatenate(
        [abs(waves @ (thumbnails[part] @ grey) @ waves.T).reshape(-1, 16) for part in _chunks(rows)]
    )
    _, nearest = KDTree(points).query(points, _CANDIDATES + 1, eps=1, distance_upper_bound=_SEARCH_RADIUS, workers=-1)
    pairs = np.stack([np.repeat(np.arange(len(rows)), _CANDIDATES + 1), nearest.ravel()], axis=1)
    return np.unique(np.sort(pairs[(pairs[:, 1] < len(rows)) & (pairs[:, 0] != pairs[:, 1])], axis=1), axis=0)


def _are_copies(first: np.ndarray, second: np.ndarray, short_sides: np.ndarray) -> np.ndarray:
    first, second = first.astype(np.float32), second.astype(np.float32)
    detail = np.hypot(_rms(np.diff(first, axis=1)), _rms(np.diff(first, axis=2))) / np.sqrt(2)
    # Tiny pictures have too little in them to differ much, so they must agree more closely.
    allowed = detail * _DIFFERENCE_TO_DETAIL * np.minimum(1, short_sides / 64)
    copies = np.zeros(len(first), bool)
    for view in (second, second[:, :, ::-1], second[:, ::-1]):
        difference = first - view
        close = _rms(difference) < allowed
        copies[close] |= abs(difference[close].mean(axis=3)).max(axis=(1, 2), initial=0) < _LARGEST_DIFFERENCE
    return copies


def _rms(images: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("nhwc,nhwc->n", images, images) / np.prod(images.shape[1:]))
