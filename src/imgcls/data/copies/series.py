"""Series: the images that seem to show one object or scene, by a column, by their paths or by their pictures.

A split that we draw holds a series together, unless it has nearly all of its class. Where a split does part one, the
scores say so. Test and extra images have no say in the groups of the others, so adding some changes no split.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from ...runs.groups import connected_groups, numbered, pairs_of
from ...tasks.kinds import Labels
from ..samples import Listing, Sample
from .path_groups import groups_in_paths
from .second_shots import NEIGHBOURS, find_second_shots

_SCENE = "an object or scene"
_NEARLY_ALL = 0.9
_LARGEST_LIKELY_SHARE = 2 / 3  # of a class, for a group of shots that are only likely

Links = list[tuple[str, np.ndarray]]  # what some pairs have in common, and those pairs


class Series(NamedTuple):
    """What `find_series` gives. Pairs are positions in the list of samples."""

    numbers: np.ndarray  # each sample's series
    likely: np.ndarray  # further pairs of second shots, the nearest first. A long chain of these proves nothing
    held: Links  # what a split holds together
    sketches: np.ndarray

    def shots_among(self, is_known: np.ndarray, counts_likely: np.ndarray) -> dict[int, int]:
        """Each other sample that has a second shot among the known ones, with that shot."""
        known = dict(zip(self.numbers[is_known].tolist(), np.flatnonzero(is_known).tolist(), strict=True))
        others = np.flatnonzero(np.isin(self.numbers, self.numbers[is_known]) & ~is_known)
        pairs = np.stack([self.likely, self.likely[:, ::-1]], axis=1).reshape(-1, 2)
        across = pairs[counts_likely[pairs[:, 0]] & ~is_known[pairs[:, 0]] & is_known[pairs[:, 1]]]
        return {at: known[self.numbers[at]] for at in others.tolist()} | dict(across[::-1].tolist())


def find_series(
    samples: list[Sample], sketches: np.ndarray, listing: Listing, close: np.ndarray, alike: np.ndarray
) -> Series:
    """`close` numbers the groups that are held together already, and `alike` has all the pairs of look-alikes."""
    is_test = np.array([sample.split == "test" for sample in samples])
    is_dealt = np.array([sample.split not in ("test", "extra") for sample in samples])
    in_a_column = pairs_of(numbered(sample.series or at for at, sample in enumerate(samples)))
    evident = [(listing.series_kind, in_a_column), (_SCENE, _frames_of_still_videos(samples, alike))]

    labels = list(map(listing.classes_of, samples))
    sure, likely = _link(samples, sketches, labels, is_dealt)
    all_sure, all_likely = (
        (sure, likely) if is_dealt.all() else _link(samples, sketches, labels, np.ones_like(is_dealt))
    )
    classes, class_sizes = _rarest_classes(labels, is_dealt)
    held = _hold(evident + sure, likely, is_dealt, close, classes, class_sizes)
    if len(set(_components(len(samples), [*held, ("", pairs_of(close))])[is_dealt])) <= 2:
        held = []  # two groups cannot be split, and a guess must not stop a run
    held += _hold(evident + all_sure, all_likely, is_test, close, classes, np.full(len(samples), np.inf))
    numbers = _components(len(samples), evident + sure + all_sure)
    return Series(numbers, np.concatenate([likely, all_likely[~is_dealt[all_likely].all(axis=1)]]), held, sketches)


def _link(
    samples: list[Sample], sketches: np.ndarray, labels: list[Labels], is_chosen: np.ndarray
) -> tuple[Links, np.ndarray]:
    """The sure links among the chosen samples, and the likely ones. The order of a table's rows changes neither."""
    chosen = np.array(sorted(np.flatnonzero(is_chosen).tolist(), key=lambda at: samples[at].id), int)
    if not len(chosen):
        return [], np.zeros((0, 2), int)
    sketches, classes = sketches[chosen], numbered(labels[at] for at in chosen)
    shots = find_second_shots(sketches, classes)
    in_paths = groups_in_paths([samples[at].path or samples[at].id for at in chosen], sketches, classes)
    sure = [*in_paths, (_SCENE, shots.pairs[shots.is_sure])]
    return [(kind, chosen[pairs]) for kind, pairs in sure], chosen[shots.pairs]


def _frames_of_still_videos(samples: list[Sample], alike: np.ndarray) -> np.ndarray:
    """Crowds of look-alikes, each with a label of its own. A fixed camera has one crowd, or mixes the labels in them."""
    crowds = connected_groups(len(samples), alike)
    sizes = np.bincount(crowds)
    labels_of: dict[int, Counter[Labels]] = defaultdict(Counter)
    for at in np.flatnonzero(sizes[crowds] > NEIGHBOURS):
        labels_of[crowds[at]][samples[at].all_labels] += 1
    commonest = {crowd: counts.most_common(1)[0] for crowd, counts in labels_of.items()}
    videos = {crowd: labels for crowd, (labels, count) in commonest.items() if count >= _NEARLY_ALL * sizes[crowd]}
    return alike[np.isin(crowds[alike[:, 0]], list(videos) if len(set(videos.values())) > 1 else [])]


def _rarest_classes(labels: list[Labels], is_dealt: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A number for each sample's rarest class, and how many dealt images have that. Numbers are all of one class."""
    classes = [own or ("",) for own in labels]
    counts = Counter(name for own, dealt in zip(classes, is_dealt, strict=True) if dealt for name in own)
    rarest = [own[0] if len(own) == 1 else min(own, key=counts.__getitem__) for own in classes]
    return numbered(rarest), np.array([counts[name] for name in rarest])


def _hold(
    sure: Links,
    likely: np.ndarray,
    is_member: np.ndarray,
    close: np.ndarray,
    classes: np.ndarray,
    class_sizes: np.ndarray,
) -> Links:
    """The links among the members that swallow no class."""
    count, members = len(is_member), np.flatnonzero(is_member)
    if not len(members):
        return []
    held: Links = []
    for kind, pairs in sure:
        pairs = members[pairs_of(connected_groups(count, pairs)[members])]
        groups = _components(count, [*held, (kind, pairs)])
        cells = np.unique(groups.astype(int) * count + classes, return_inverse=True)[1]
        has_its_class = np.bincount(cells)[cells] >= _NEARLY_ALL * class_sizes
        swallows = 2 * np.bincount(groups, has_its_class) > np.bincount(groups)
        held.append((kind, pairs[~swallows[groups[pairs[:, 0]]]]))

    groups = _components(count, [*held, ("", members[pairs_of(close[members])])])
    largest = np.minimum(NEIGHBOURS, _LARGEST_LIKELY_SHARE * class_sizes)
    return [*held, (_SCENE, _join_nearest_first(likely[is_member[likely].all(axis=1)], groups, largest))]


def _join_nearest_first(pairs: np.ndarray, groups: np.ndarray, largest: np.ndarray) -> np.ndarray:
    """Those of the pairs that join groups, as long as no group gets larger than its images allow."""
    joined, sizes, kept = DisjointSet(np.unique(groups[pairs]).tolist()), np.bincount(groups).tolist(), []
    for at, (ends, limit) in enumerate(zip(groups[pairs].tolist(), largest[pairs[:, 0]].tolist(), strict=True)):
        one, other = joined[ends[0]], joined[ends[1]]
        if one != other and (size := sizes[one] + sizes[other]) <= limit:
            joined.merge(one, other)
            sizes[joined[one]] = size
            kept.append(at)
    return pairs[kept]


def _components(count: int, links: Links) -> np.ndarray:
    return connected_groups(count, np.concatenate([pairs for _, pairs in links]))
