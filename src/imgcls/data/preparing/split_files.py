"""Which images a run used, and how: its split.csv, skipped.csv and corrections.csv."""

from collections.abc import Sequence

from ...runs.folder import RunFolder
from ...runs.groups import save_groups, save_second_shots
from ...tables.writer import write_table
from ..copies.stored_sketches import save_sketches
from ..samples import Correction, Finding, Listing, Sample
from .inventory import Inventory

_WITHHELD = ("extra_is_held_out", "leak")


def save_split(run: RunFolder, inventory: Inventory) -> None:
    used = ((sample.id, split) for sample, split in zip(inventory.samples, inventory.splits, strict=True) if split)
    write_table(run.split, ["image_id", "split"], used)
    save_grouping(run, inventory, [inventory.splits])
    save_subjects_and_boxes(run, inventory.samples, inventory.listing)
    save_sketches(run, inventory.grouping, inventory.indices("train"), inventory.listing)
    withheld = [found for found in inventory.findings if found.kind in _WITHHELD]
    withheld += [
        Finding("only_scored", "its class is never learned from, and another fold scores it", sample.id)
        for sample, split in zip(inventory.samples, inventory.splits, strict=True)
        if not split and sample.labels and sample.labels == inventory.listing.only_scored
    ]
    save_skipped(run, inventory.faults + withheld)
    save_corrections(run, inventory.listing.corrections)


def save_grouping(run: RunFolder, inventory: Inventory, folds: Sequence[Sequence[str]]) -> None:
    """What the run's scores rest on. `folds` has the splits of each model that it trains."""
    ids = [sample.id for sample in inventory.samples]
    save_groups(run, ids, inventory.groups, inventory.grouping.kinds)
    shots = {ids[at]: ids[other] for splits in folds for at, other in inventory.second_shots(splits).items()}
    save_second_shots(run, shots)


def save_subjects_and_boxes(run: RunFolder, samples: Sequence[Sample], listing: Listing) -> None:
    if "subjects" in listing.decisions:
        write_table(
            run.subjects, ["image_id", "subject"], ((each.id, each.subject) for each in samples if each.subject)
        )
    if boxes := listing.decisions.get("boxes"):
        rows = ((each.id, *(f"{value:.10g}" for value in each.box.corners)) for each in samples if each.box)
        write_table(run.boxes, ["image_id", *boxes["columns"]], rows)


def save_corrections(run: RunFolder, corrections: Sequence[Correction]) -> None:
    """A resumed run has the file already, and the user may have edited it since."""
    path = run.path / "corrections.csv"
    if corrections and not path.exists():
        width = 4 if corrections[0].target else 3
        write_table(path, Correction._fields[:width], (each[:width] for each in corrections))


def save_skipped(run: RunFolder, faults: Sequence[Finding]) -> None:
    if faults:
        rows = ((fault.image_id, fault.detail) for fault in faults)
        write_table(run.path / "skipped.csv", ["image_id", "reason"], rows)
