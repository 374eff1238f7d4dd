"""Groups in paths: a folder for each clip, or names such as `patient12_slice3.jpg`, where the pictures bear that out."""

import os
import re
from collections.abc import Iterator, Sequence

import numpy as np

from ...images.sketches import standardise
from ...runs.groups import connected_groups, numbered, pairs_of

_WORD = re.compile(r"[^\W\d_]*\d+|[^\W\d_]+")  # `patient12_left` has two
_MOST_PAIRS, _STRANGERS = 2000, 8
_NEARER = 0.8  # how often an image must be nearer to one of its group than to a classmate from another group
_NEARER_IF_NAMED = 0.95  # folders such as `dog/beagle` are more often kinds than clips
_BY_LUCK = 1.05  # over the root of the number of pairs: 3.5 standard errors of that share


def groups_in_paths(
    paths: Sequence[str], sketches: np.ndarray, classes: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """Each kind of group that the paths have, with pairs that join its groups. `classes` has a number for each."""
    found, points = np.arange(len(paths)), None
    candidates = [(kind, numbered(keys), least) for kind, keys, least in _candidates(paths)]
    # The smallest groups come first. A larger one must then show a likeness that those do not explain.
    for kind, groups, least in sorted(candidates, key=lambda candidate: -candidate[1].max()):
        one, other, strangers = _draw_comparisons(groups, found, classes)
        if not len(one):
            continue
        points = standardise(sketches) if points is None else points
        anchors = points[one].astype(np.int32)
        within = np.square(anchors - points[other]).sum(axis=1)
        nearer = np.mean([within < np.square(anchors - points[each]).sum(axis=1) for each in strangers.T])
        if nearer >= max(least, 0.5 + _BY_LUCK / len(one) ** 0.5):
            found = connected_groups(len(paths), np.concatenate([pairs_of(found), pairs_of(groups)]))
            yield kind, pairs_of(groups)


def _candidates(paths: Sequence[str]) -> Iterator[tuple[str, Sequence[object], float]]:
    """What to call it, a key for each path, and how clearly the pictures must agree."""
    folders, names = zip(*(path.replace(os.sep, "/").rpartition("/")[::2] for path in paths), strict=True)
    above = {folder: os.path.dirname(folder) for folder in set(folders)}
    for keys in (folders, [above[folder] for folder in folders]):
        is_numbered = all(re.search(r"\d", os.path.basename(key)) for key in set(keys))
        yield "a folder", keys, _NEARER if is_numbered else _NEARER_IF_NAMED

    words = [tuple(_WORD.findall(name.rpartition(".")[0] or name)) for name in names]
    longest = max(map(len, words))
    yield "a file name", words, _NEARER  # as in front/17.jpg and back/17.jpg
    for end in {1, 2, -1, -2} & set(range(1 - longest, longest)):
        starts = [own[:end] or own for own in words]
        yield "the start of a file name", list(zip(folders, starts, strict=True)), _NEARER
        yield "the start of a file name", starts, _NEARER


def _draw_comparisons(
    groups: np.ndarray, found: np.ndarray, classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pairs from one group that are not joined yet; and for the second of each, classmates from other groups."""
    random = np.random.default_rng(0)
    shuffled = random.permutation(len(groups))
    in_turn = shuffled[groups[shuffled].argsort(kind="stable")]
    one, other = in_turn[:-1], in_turn[1:]
    new = np.flatnonzero((groups[one] == groups[other]) & (found[one] != found[other]))
    one, other = (each[np.random.default_rng(0).permutation(new)[:_MOST_PAIRS]] for each in (one, other))

    by_class, sizes = classes.argsort(kind="stable"), np.bincount(classes)
    starts, own = sizes.cumsum() - sizes, classes[other, None]
    mates = by_class[starts[own] + random.integers(sizes[own], size=(len(one), 5 * _STRANGERS))]
    is_stranger = groups[mates] != groups[other, None]
    strangers = np.take_along_axis(mates, (~is_stranger).argsort(axis=1, kind="stable")[:, :_STRANGERS], axis=1)
    enough = is_stranger.sum(axis=1) >= _STRANGERS
    enough &= 2 * enough.sum() > len(one)  # else the groups are much the same as the classes
    return one[enough], other[enough], strangers[enough]
