"""What a score rests on: how many independent groups, of what kind, and whether that is enough to call it fair."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from ..runs.folder import RunFolder
from ..runs.groups import read_group_kinds, read_groups, read_second_shots
from .scored import Scored

_FEWEST_GROUPS, _LARGE_GROUP = 3, 5  # a few single images have a wide interval, and deceive nobody
_LEAST_NEW = 0.1  # of a split. A smaller rest is what escaped our search, and no fair sample


def basis_of(run: RunFolder, ids: Sequence[str], left_out: int) -> tuple[dict[str, Any], list[int]]:
    """`rests_on` for metrics.json, and the rows that have no second shot in training."""
    groups, shots, kind_of = read_groups([run], ids), read_second_shots([run]), read_group_kinds(run)
    numbers = list(range(len(ids))) if groups is None else groups.tolist()
    sizes, new_rows = Counter(numbers), [row for row, image_id in enumerate(ids) if image_id not in shots]
    kinds = {group: kind_of[image_id] for image_id, group in zip(ids, numbers, strict=True) if sizes[group] > 1}

    new_groups = len({numbers[row] for row in new_rows})
    is_fair = len(new_rows) >= _LEAST_NEW * (len(ids) + left_out)
    is_fair &= new_groups >= _FEWEST_GROUPS or len(new_rows) < _LARGE_GROUP * new_groups
    basis = {"groups": len(sizes), "shared": dict(Counter(kinds.values()).most_common())}
    return basis | {"second_shots_in_training": len(ids) - len(new_rows), "is_fair": is_fair}, new_rows


def without_second_shots(runs: Sequence[RunFolder], scored: Scored) -> Scored:
    """For a promise about new images, which the second shots of training images cannot back."""
    shots = read_second_shots(runs)
    return scored.select([row for row, image_id in enumerate(scored.ids) if image_id not in shots]) if shots else scored


def unit_of(entry: dict[str, Any]) -> str:
    """What a split's `count` counts."""
    return entry.get("rests_on", {}).get("unit", "images")


def describe_basis(basis: dict[str, Any], count: int, left_out: int) -> str:
    groups, shots, unit = basis["groups"], basis["second_shots_in_training"], basis.get("unit", "images")
    if groups == count:
        text = f"The score rests on {count:,} {unit}, no two of which are known to show the same thing."
    else:
        parts = [f"{number:,} whose images share {kind}" for kind, number in basis["shared"].items()]
        if unit != "images":  # what they have in common would be `a subject`, which says nothing here
            parts = [f"{sum(basis['shared'].values()):,} of several {unit}"]
        parts += [f"{single:,} of one {unit[:-1]}"] if (single := groups - sum(basis["shared"].values())) else []
        text = f"The score rests on {groups:,} independent group{'s' * (groups > 1)}: {', '.join(parts)}."
    if shots:
        text += f" {shots:,} of the {count:,} {unit} look like second shots of training images (see second_shots.csv)."
    if basis["is_fair"]:
        return text
    if count < _LEAST_NEW * (count + left_out):
        return (
            f"The model has learned from all but {count:,} of these {count + left_out:,} images, and so small a rest "
            "is no fair sample. Score it on new images alone."
        )
    if shots:
        text = f"{shots:,} of the {count:,} {unit} look like second shots of training images (see second_shots.csv)."
    return (
        f"{text} That leaves too little to tell how the model does on anything new. Add images of other objects or "
        "scenes, several for each class. If these do show different things, set data.group_shots=false."
    )
