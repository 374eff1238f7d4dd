"""Which images a run used, and how: split.csv, groups.csv, skipped.csv and corrections.csv."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..data.duplicates import connect
from ..data.samples import Correction, Finding
from ..data.table_writer import read_written_table, write_table
from .folder import RunFolder

if TYPE_CHECKING:
    from ..data.inventory import Inventory

_WITHHELD = ("extra_is_held_out", "leak")


def save_split(run: RunFolder, inventory: "Inventory") -> None:
    used = ((sample.id, split) for sample, split in zip(inventory.samples, inventory.splits, strict=True) if split)
    write_table(run.split, ["image_id", "split"], used)
    save_groups(run, [sample.id for sample in inventory.samples], inventory.groups)
    save_skipped(run, inventory.faults + [found for found in inventory.findings if found.kind in _WITHHELD])
    save_corrections(run, inventory.corrections)


def save_corrections(run: RunFolder, corrections: Sequence[Correction]) -> None:
    """A resumed run has the file already, and the user may have edited it since."""
    path = run.path / "corrections.csv"
    if corrections and not path.exists():
        write_table(path, Correction._fields, corrections)


def save_skipped(run: RunFolder, faults: Sequence[Finding]) -> None:
    if faults:
        rows = ((fault.image_id, fault.detail) for fault in faults)
        write_table(run.path / "skipped.csv", ["image_id", "reason"], rows)


def save_groups(run: RunFolder, ids: Sequence[str], groups: np.ndarray) -> None:
    """The images that share a group with another, which intervals need."""
    sizes = np.bincount(groups)
    if rows := [(image_id, int(group)) for image_id, group in zip(ids, groups, strict=True) if sizes[group] > 1]:
        write_table(run.groups, ["image_id", "group"], rows)


def read_groups(runs: Sequence[RunFolder], ids: Sequence[str]) -> np.ndarray | None:
    """A number from 0 for each id, shared by those that any of the runs groups. None if no two share one."""
    position = {image_id: at for at, image_id in enumerate(ids)}
    pairs = []
    for run in runs:
        file = (run.folds() or [run])[0].groups
        first: dict[str, int] = {}
        for row in read_written_table(file) if file.exists() else []:
            if (at := position.get(row["image_id"])) is not None:
                pairs.append((first.setdefault(row["group"], at), at))
    groups = connect(len(ids), np.array(pairs, int).reshape(-1, 2))
    return groups if groups.max() + 1 < len(ids) else None
