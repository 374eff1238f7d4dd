"""Labels that can be read in two ways. The user must say which, as a wrong guess would go unnoticed."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator

from ...errors import some
from ...tables.cells import is_gap, same_name
from ..samples import Finding, Listing


def doubtful_classes(listing: Listing, target: str = "", can_edit: bool = True) -> Iterator[Finding]:
    """The listing is that of one target. `can_edit` says whether the keys that drop and merge classes may be offered."""
    prefix = target and f"{target}:"
    counts = Counter(name for sample in listing.samples for name in sample.labels)
    in_cells = {name for sample in listing.samples if sample.row for name in sample.labels} - set(listing.classes)
    if missing := sorted(name for name in in_cells if is_gap(name)):
        dropped = ",".join(_quoted(prefix + name) if target else name for name in missing)
        fix = (
            "For a class, set data.classes_as_typed=true. To leave it out, set "
            f"data.drop_classes={shlex.quote('[' + dropped + ']')}."
        )
        detail = f"The label {some(missing)} may be a class, or may mean that the label is missing. "
        detail += fix if can_edit else "To leave it out, empty those cells."
        yield Finding("class_spelling", detail, severity="fatal")

    negative = [name for name in in_cells if name.startswith("-")]
    if len(negative) == 1 and len(counts) > 2 and re.fullmatch(r"-(1|9{2,})", negative[0]) and can_edit:
        fix = f"set data.drop_classes=[{prefix}{negative[0]}]."
        if set(counts) == {"-1", "0", "1"} and not target:
            fix += " If it means uncertain, set data.uncertain=ignore, 0 or 1."
        yield Finding("task", f"{negative[0]} is read as a class. If it marks images that have no label, {fix}")

    are_flags = all(same_name(name) in (0, 1) for name in counts)  # only then is True the class 1
    by_meaning: dict[object, list[str]] = defaultdict(list)
    for name, _ in counts.most_common():
        meaning = same_name(name)
        by_meaning[meaning, name.isalpha() and meaning in (0, 1) and not are_flags].append(name)
    if groups := [names for names in by_meaning.values() if len(names) > 1]:
        pairs = ",".join(f"{_quoted(prefix + name)}:{_quoted(usual)}" for usual, *others in groups for name in others)
        fix = (
            "For several, set data.classes_as_typed=true. For one, set "
            f"data.merge_classes={shlex.quote('{' + pairs + '}')}"
        )
        detail = f"{some(' and '.join(map(repr, names)) for names in groups)} may be one class or several. "
        detail += fix if can_edit else "For one, spell them alike."
        yield Finding("class_spelling", detail, severity="fatal")


def _quoted(name: str) -> str:
    return name if name.isalnum() else f'"{name}"'
