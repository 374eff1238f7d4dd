"""The groups of copies, of look-alikes and of second shots that `check`'s page shows side by side."""

import random
from collections import defaultdict
from typing import Any

import numpy as np

from ..data.preparing.inventory import Inventory
from ..runs.groups import connected_groups, pairs_of
from ..spec import LONE
from ..system.cores import in_threads
from ..tasks.targets import Tasks
from .pictures import original_picture

# On the page, and of one group.
_MOST_PICTURES = {"copies": (1000, 100), "look-alikes": (300, 100), "groups": (200, 12), "second-shots": (60, 6)}


def groups_of(count: int, pairs: np.ndarray) -> list[list[int]]:
    """The sets of two or more positions that the pairs join."""
    members: dict[int, list[int]] = defaultdict(list)
    for at, group in enumerate(connected_groups(count, pairs).tolist()):
        members[group].append(at)
    return [group for group in members.values() if len(group) > 1]


def groups_for_the_page(inventory: Inventory, copies: np.ndarray, spare: set[str], room: int) -> dict[str, Any]:
    """The cards of each group, with pictures that fill at most `room` bytes."""
    samples, task = inventory.samples, Tasks(inventory.spec).get(LONE)
    picture_of = connected_groups(len(samples), copies)
    shots = inventory.second_shots(inventory.splits)
    look_alikes = groups_of(len(samples), inventory.grouping.alike)
    found = {
        "copies": groups_of(len(samples), copies),
        "look-alikes": [group for group in look_alikes if len(set(picture_of[group])) > 1],
        "groups": _other_groups(inventory),
        "second-shots": groups_of(len(samples), np.array([*shots.items()], int).reshape(-1, 2)),
    }
    shown = {kind: _most_urgent(inventory, groups, spare, *_MOST_PICTURES[kind]) for kind, groups in found.items()}
    chosen = sorted({at for groups in shown.values() for group in groups for at in group["rows"]})

    def card(at: int) -> dict[str, Any]:
        sample, facts = samples[at], inventory.store.facts[inventory.rows[at]]
        return {
            "id": sample.id,
            "given": task.decode(task.encode([sample.labels]))[0] if task else "",
            "truth": ", ".join(sample.all_labels) or "none",
            "facts": f"{inventory.splits[at] or 'unused'}, {facts.width}×{facts.height}",
            **original_picture(inventory, at, 512, room // len(chosen)),
        }

    return {
        "cards": dict(zip(chosen, in_threads(card, chosen), strict=True)),
        "groups": shown,
        "counts": {kind: len(groups) for kind, groups in found.items()},
    }


def _other_groups(inventory: Inventory) -> list[list[int]]:
    """Those that are more than look-alikes. They are shuffled, so that the first few stand for all."""
    count, alike = len(inventory.samples), connected_groups(len(inventory.samples), inventory.grouping.alike)
    held = [group for group in groups_of(count, pairs_of(inventory.groups)) if len(set(alike[group])) > 1]
    random.Random(0).shuffle(held)
    return held


def _most_urgent(
    inventory: Inventory, groups: list[list[int]], spare: set[str], pictures: int, of_a_group: int
) -> list[dict[str, Any]]:
    """Groups whose labels differ come first, and then those that the split parts. The kept image leads its group."""
    described: list[dict[str, Any]] = [
        {
            "count": len(group),
            "shares": inventory.grouping.kinds[group[0]],
            "labels_differ": len({inventory.samples[at].all_labels for at in group}) > 1,
            "splits_differ": len({"train" if at in inventory.withheld else inventory.splits[at] for at in group} - {""})
            > 1,
            "rows": sorted(group, key=lambda at: inventory.samples[at].id in spare)[:of_a_group],
        }
        for group in groups
    ]
    described.sort(key=lambda group: (not group["labels_differ"], not group["splits_differ"]))
    pictures_so_far = np.cumsum([len(group["rows"]) for group in described])
    return described[: (pictures_so_far <= pictures).sum()]
