"""Finds second shots: further photos of one object, shelf or scene, in other light or from a little aside.

Two images of one class are second shots if their sketches are much nearer to each other than to their other
neighbours. scripts/benchmarks/second_shots.py measures what that finds.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...images.sketches import squared_distances, standardise

NEIGHBOURS = 20  # the last of these says how near an unrelated image gets. More shots of one thing hide each other
_LIKELY, _SURE = 0.7, 0.35  # the squared distance of two shots, as a share of that
_ALL_PAIRS_UP_TO, _BLOCK = 4096, 768  # images. A larger set is searched in blocks, so that the time stays linear
_CHUNK = 16_384


class Shots(NamedTuple):
    """Pairs of positions, the nearest first."""

    pairs: np.ndarray
    is_sure: np.ndarray  # so near that a chain of such pairs, as along a video, is still one scene


def find_second_shots(sketches: np.ndarray, classes: np.ndarray) -> Shots:
    """`classes` has a number for each sketch."""
    if len(sketches) < 3:
        return Shots(np.zeros((0, 2), int), np.zeros(0, bool))
    points = standardise(sketches)
    reach = _reach_in_small_classes(points, classes)
    found = []
    for block in _blocks(points, classes):
        distances = squared_distances(points[block], points[block])
        rank = min(NEIGHBOURS, len(block) * 2 // 3)
        own = reach[block] = np.minimum(reach[block], np.partition(distances, rank)[:, rank])
        # Of two images that are joined, this holds for the one with the longer reach.
        one, other = np.nonzero(distances < _LIKELY * own[:, None].astype(np.float32))
        kept = (one != other) & (classes[block[one]] == classes[block[other]])
        one, other = one[kept], other[kept]
        found.append(np.stack([block[one], block[other], distances[one, other].astype(int)], axis=1))

    candidates = np.concatenate(found)
    pairs = np.sort(candidates[:, :2], axis=1)
    once = np.unique(pairs @ [len(points), 1], return_index=True)[1]
    pairs = pairs[once]
    ratios = candidates[once, 2] / np.sqrt(reach[pairs].prod(axis=1)).clip(min=1)
    order = ratios.argsort(kind="stable")[: (ratios < _LIKELY).sum()]
    return Shots(pairs[order], ratios[order] < _SURE)


def _reach_in_small_classes(points: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """A small class may stand apart as a whole, as in a colour of its own. Its shots must stand out within it too."""
    reach = np.full(len(points), np.inf)
    for members in np.split(classes.argsort(kind="stable"), np.bincount(classes).cumsum()):
        if 0 < len(members) <= 2 * NEIGHBOURS:
            reach[members] = _LIKELY * squared_distances(points[members], points[members]).max(axis=1)
    return reach


def _blocks(points: np.ndarray, classes: np.ndarray) -> Iterator[np.ndarray]:
    """Each image is in three blocks of similar images: one of any class, and two that keep the classes whole."""
    everything, random = np.arange(len(points)), np.random.default_rng(0)
    if len(points) <= _ALL_PAIRS_UP_TO:
        yield everything
        return

    def halve(block: np.ndarray, by_class: bool) -> Iterator[np.ndarray]:
        if len(block) <= _BLOCK:
            yield block
            return
        own, middle = classes[block], len(block) // 2
        borders = np.flatnonzero(own[1:] != own[:-1]) + 1 if by_class else block[:0]
        borders = borders[(borders > 2 * NEIGHBOURS) & (borders < len(block) - 2 * NEIGHBOURS)]
        if len(borders):
            middle = borders[abs(borders - middle).argmin()]
        else:
            block, by_class = block[_along_main_axis(points, block, random).argsort(kind="stable")], False
        yield from halve(block[:middle], by_class)
        yield from halve(block[middle:], by_class)

    yield from halve(everything, by_class=False)
    for _ in range(2):
        yield from halve(classes.argsort(kind="stable"), by_class=True)


def _along_main_axis(points: np.ndarray, block: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Where each point lies in a direction in which a few of them differ much. A cut across it parts few pairs."""
    few = points[random.choice(block, 64)].astype(np.int64)
    order = (few @ (few[0] - few[1])).argsort(kind="stable")
    axis = ((few[order[32:]] - few[order[:32]]).sum(axis=0) // 32).astype(np.float32)
    return np.concatenate([points[part] @ axis for part in np.array_split(block, len(block) // _CHUNK + 1)])
