"""`data.targets`: each of several columns is read as the labels of a table of its own would be."""

from collections.abc import Mapping
from dataclasses import replace

from ...errors import UserError
from ...tables.reader import Table
from ..samples import Listing, Sample
from .labels import read_labels

_OUR_COLUMNS = ("image_id", "unknown")


def read_targets(listing: Listing, table: Table, tasks: Mapping[str, str]) -> None:
    """The table has a column for each target, in order, and a row for each of the listing's samples."""
    listing.task = "targets"
    for position, (name, task) in enumerate(tasks.items()):
        if not name or name in _OUR_COLUMNS:
            raise UserError(f"data.targets: a table of predictions cannot have a target named {name!r}. Rename it.")
        # Each row stands alone, so the copies have no path that they could share.
        own = Listing([Sample(str(at), "", (), row=sample.row) for at, sample in enumerate(listing.samples)])
        read_labels(own, table, [position], task, target=name)
        own.check_numbers()
        for sample, labelled in zip(listing.samples, own.samples, strict=True):
            sample.targets = (sample.targets or {}) | {name: labelled.labels}
            if labelled.fault:
                sample.fault = replace(labelled.fault, image_id=sample.id)
        listing.findings += own.findings
        listing.targets[name] = Listing([], own.task)
