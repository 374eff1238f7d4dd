"""`data.merge_classes`, `data.drop_classes` and `data.class_order`."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from ...errors import UserError, did_you_mean, some
from ...system.console import log
from ...tables.cells import as_numbers, same_value
from ..samples import Listing, class_names, listed_classes


def merge_classes(listing: Listing, new_names: Mapping[str, str]) -> None:
    """Give classes their new names. Those that get the same name become one."""

    def renamed(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(new_names.get(name, name) for name in names))

    listing.classes = renamed(listing.classes)
    for sample in listing.samples:
        sample.labels = renamed(sample.labels)
        sample.uncertain = tuple(name for name in renamed(sample.uncertain) if name not in sample.labels)
        if sample.probabilities:
            merged = dict.fromkeys(renamed(sample.probabilities), 0.0)
            for name, share in sample.probabilities.items():
                new = new_names.get(name, name)
                merged[new] = max(merged[new], share) if listing.several_labels else merged[new] + share
            sample.set_probabilities(merged, listing.task)
    log.info(f"Classes: {some((f'{old} becomes {new}' for old, new in new_names.items()), 20)}")


def spell_alike(listing: Listing, known: Sequence[str]) -> None:
    """macOS may store é as two characters, and a spreadsheet saves True as TRUE or 1. `known` are a model's classes."""
    names = sorted(listed_classes(listing) - set(known))
    composed = {unicodedata.normalize("NFC", name): name for name in names}
    by_value = {same_value(name): name for name in known}
    if len(by_value) < len(known):  # the model tells 1 from 1.0
        by_value = {}
    spellings = {name: by_value.get(same_value(name), composed[unicodedata.normalize("NFC", name)]) for name in names}
    if new_names := {name: spelling for name, spelling in spellings.items() if name != spelling}:
        merge_classes(listing, new_names)


def drop_classes(listing: Listing, names: Sequence[str]) -> None:
    """Leave out the images of these classes. In multi-label the images stay, and lose those labels."""
    dropped, before = set(names), len(listing.samples)
    if not listing.several_labels:
        listing.samples = [sample for sample in listing.samples if dropped.isdisjoint(sample.labels)]
    listing.classes = tuple(name for name in listing.classes if name not in dropped)
    for sample in listing.samples:
        sample.labels = tuple(name for name in sample.labels if name not in dropped)
        sample.uncertain = tuple(name for name in sample.uncertain if name not in dropped)
        if sample.probabilities:
            kept = {name: share for name, share in sample.probabilities.items() if name not in dropped}
            total = 1.0 if listing.several_labels else sum(kept.values())
            sample.probabilities = {name: share / total for name, share in kept.items()}
    log.info(f"data.drop_classes leaves out {some(names, 20)}, and with them {before - len(listing.samples):,} images")


def order_classes(listing: Listing, order: Sequence[str] | str, must_be_whole: bool) -> None:
    """Make the classes grades. The order may have one that no image has, which still counts as a step."""
    if not listing.has_classes:
        raise UserError("data.class_order needs classes, and the task is regression. Remove it.")
    names = class_names(listing)
    numbers = [float(number) for number in as_numbers(list(names)) if number]
    if not order and len(numbers) < len(names):
        raise UserError(
            f"An ordinal task needs the order of its grades, and the names {some(names)} do not say it. Give it as "
            "data.class_order=[LOWEST,…,HIGHEST], or under data.targets as '{COLUMN:[LOWEST,…,HIGHEST]}'."
        )
    order = order or [name for _, name in sorted(zip(numbers, names, strict=True))]
    order = list(names if order == "natural" else order)
    if len(set(order)) < len(order):
        raise UserError(f"data.class_order names a class twice: {some(order, 30)}. Name each one once.")
    if must_be_whole and (missing := sorted(set(class_names(listing)) - set(order))):
        raise UserError(
            f"data.class_order lacks {some(map(repr, missing))}.{did_you_mean(missing[0], order)} List every class, "
            "from the lowest to the highest."
        )
    listing.classes, listing.decisions["class_order"] = tuple(order), order
