"""Keeps copies and groups of the scored images out of training, and says what else is wrong with them."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ...errors import some
from ...runs.groups import connected_groups
from ..samples import Finding, Sample
from .confirm import confirm_copies
from .groups import Grouping, own_pairs

_FEW_LOOK_ALIKES = 0.1  # of the images. More are parts under a fixed camera, which training cannot do without


def tied_to(grouping: Grouping, is_scored: np.ndarray) -> dict[int, int]:
    """The other samples that would give a scored one away, each with that one: its copies, and its group."""

    def in_groups_of_scored(groups: np.ndarray) -> dict[int, int]:
        scored = dict(zip(groups[is_scored].tolist(), np.flatnonzero(is_scored).tolist(), strict=True))
        others = np.flatnonzero(np.isin(groups, groups[is_scored]) & ~is_scored)
        return {at: scored[groups[at]] for at in others.tolist()}

    count, alike, own = len(is_scored), grouping.alike, own_pairs(grouping.samples)
    has_own_split = any(sample.split in ("val", "test") or sample.fold is not None for sample in grouping.samples)
    if not in_groups_of_scored(grouping.close) and not has_own_split:
        return {}
    tied = in_groups_of_scored(connected_groups(count, np.concatenate([alike, own])))
    if len(tied) <= _FEW_LOOK_ALIKES * (~is_scored).sum():
        return tied
    copies = confirm_copies(grouping.store, grouping.rows, alike[np.isin(alike, list(tied)).any(axis=1)])
    return in_groups_of_scored(connected_groups(count, np.concatenate([copies, grouping.identical, own])))


def withhold_extra_copies(grouping: Grouping, splits: list[str]) -> Iterator[Finding]:
    """An image of `data.extra` that looks like a scored one, or is a second shot of a validation image, is taken out of training."""
    samples, groups = grouping.samples, grouping.close
    held_out = {groups[at]: at for at, split in enumerate(splits) if split in ("val", "test")}
    is_extra = np.array([sample.split == "extra" for sample in samples], bool)
    shots = grouping.series.shots_among(np.array(splits) == "val", is_extra) if grouping.series else {}
    for at in np.flatnonzero(is_extra).tolist():
        if splits[at] and (scored := held_out.get(groups[at], shots.get(at))) is not None:
            splits[at] = ""
            sample, other = samples[at], samples[scored].id
            detail = f"The extra image {sample.id!r} is left out: it looks like {other!r}, which is scored"
            yield Finding("extra_is_held_out", detail, sample.id, other)


def copy_findings(grouping: Grouping, splits: list[str], withheld: dict[int, int]) -> Iterator[Finding]:
    samples = grouping.samples
    yield from conflicts(samples, grouping.identical)
    for one, other in withheld.items():
        detail = f"{samples[one].id} is withheld: it looks like {placed(samples, splits, other)}, or is in its group"
        yield Finding("leak", detail, samples[one].id, samples[other].id)
    for one, other in across_splits(splits, grouping.close):
        detail = f"{placed(samples, splits, one)} looks like {placed(samples, splits, other)}"
        yield Finding("alike_across_splits", detail, samples[one].id, samples[other].id)
    if grouping.unheld and not any(sample.group for sample in samples):
        detail = (
            f"{grouping.unheld:,} images look alike, too many to keep on one side of the split. Under a fixed "
            "camera that does no harm. If they are frames of a video or shots of one object, the validation "
            "score is too high: name each one's scene with data.group_pattern, or in a table with data.group_column."
        )
        yield Finding("many_alike", detail)


def conflicts(samples: list[Sample], copies: np.ndarray) -> Iterator[Finding]:
    """The pairs of copies whose labels differ."""
    for first, second in copies:
        one, other = samples[second], samples[first]
        if one.by_target != other.by_target:
            detail = f"{one.id} is {some(one.all_labels)}, but its copy {other.id} is {some(other.all_labels)}"
            yield Finding("conflicting_labels", detail, one.id, other.id)


def across_splits(splits: list[str], groups: np.ndarray) -> Iterator[tuple[int, int]]:
    """Each sample whose group reaches into a later split, with a sample from there."""
    members: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    sizes = np.bincount(groups)
    for at, (group, split) in enumerate(zip(groups, splits, strict=True)):
        if sizes[group] > 1 and split:
            members[group][split].append(at)
    for by_split in members.values():
        *earlier, last = (split for split in ("train", "val", "test") if split in by_split)
        yield from ((at, by_split[last][0]) for split in earlier for at in by_split[split])


def placed(samples: list[Sample], splits: list[str], at: int) -> str:
    return f"{samples[at].id} ({splits[at] or 'withheld'})"
