"""`data.group_pattern`: the group is in the path, as in `patient12_slice3.jpg`."""

import os
import re
from pathlib import Path

from ...errors import UserError, some
from ..samples import Finding, Listing


def group_by_pattern(listing: Listing, group_pattern: str) -> None:
    """Images whose ids give the same match are one group. That is what the parentheses match, if there are any."""
    if listing.group_kind and not listing.guessed_groups:
        raise UserError("data.group_pattern and data.group_column both say what the groups are. Remove one of them.")
    try:
        pattern = re.compile(group_pattern)
    except re.error as error:
        raise UserError(f"data.group_pattern={group_pattern} is no regular expression: {error}.") from error
    matches = [pattern.search(sample.id) for sample in listing.samples]
    if listing.samples and not any(matches):  # a table's ids may leave out the folders
        root = os.path.commonpath([os.path.dirname(os.path.abspath(sample.path)) for sample in listing.samples])
        matches = [
            pattern.search(Path(os.path.relpath(sample.path or root, root)).as_posix()) for sample in listing.samples
        ]
    unmatched = [sample.id for sample, match in zip(listing.samples, matches, strict=True) if not match]
    if unmatched and not any(matches):
        raise UserError(
            f"data.group_pattern={group_pattern} matches none of the ids, such as {some(unmatched, 3)}. "
            "Put the pattern in single quotes, so that the shell leaves it alone."
        )
    if unmatched:
        detail = (
            f"data.group_pattern does not match {len(unmatched):,} ids ({some(unmatched, 3)}), so they have no group."
        )
        listing.findings.append(Finding("no_group", detail))
    for sample, match in zip(listing.samples, matches, strict=True):
        # A prefix, so that a match such as NA is not taken for a gap.
        sample.group = match and "/".join(["match", *(match.groups("") or [match[0]])])
    listing.group_kind, listing.guessed_groups = "a match of data.group_pattern", False
