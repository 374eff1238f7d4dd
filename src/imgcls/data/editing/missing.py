"""`data.missing_values`: cells such as -999, which say that a value is missing."""

from collections.abc import Iterable

from ...system.console import log
from ...tables.cells import placeholders, same_name
from ..samples import Listing


def drop_missing_labels(listing: Listing) -> None:
    """An image that is left with no label is left out."""
    for name in listing.target_names:
        if listing.missing_values is None and listing.targets.get(name, listing).has_classes:
            continue
        with listing.editing(name) as target:
            labels = [label for sample in target.samples for label in sample.labels]
            missing = listing.missing_values
            if missing is None:
                missing = find_placeholders(name or "of labels", labels)
            dropped = {label for label in set(labels) if same_name(label) in set(map(same_name, missing))}
            target.samples = [sample for sample in target.samples if dropped.isdisjoint(sample.labels)]


def find_placeholders(column: str, numbers: Iterable[str]) -> tuple[str, ...]:
    """-999 far below a column's other numbers is no measurement. 999 far above them may still be one, as a price is."""
    found = placeholders(numbers)
    for number in found:
        if number.startswith("-"):
            log.warning(
                f"The column {column}: {number} is read as a gap. If it is a value, set data.missing_values=[]."
            )
        else:
            log.warning(
                f"The column {column}: {number} is read as a value. If it is a gap, set data.missing_values=[{number}]."
            )
    return tuple(number for number in found if number.startswith("-"))
