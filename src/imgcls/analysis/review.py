"""What a page needs for reviewing labels. templates/review.js keeps the decisions and writes their files."""

import json
import os
import shlex
from collections.abc import Sequence
from typing import Any

from ..data.samples import Listing
from ..spec import LONE
from ..tasks.targets import Tasks
from .pictures import PICTURE_BYTES

_REPLACED_KEYS = ("data.corrections", "data.exclude", "resume")


def review_settings(
    name: str, tasks: Tasks, listing: Listing, command: str, spare: Sequence[str] = (), target: str = ""
) -> dict[str, Any]:
    """The browser stores decisions under `name`. The `spare` ids are excluded unless the reader keeps them."""
    program, name_of_command, *words = shlex.split(command)
    words = [word for word in words if word.partition("=")[0].lstrip("+~") not in _REPLACED_KEYS]
    folders = [os.path.dirname(sample.id) for sample in listing.samples if os.path.isabs(sample.id)]
    drives = {os.path.splitdrive(folder)[0] for folder in folders}
    return {
        "name": name,
        "classes": tasks.spec.classes,
        "separator": getattr(tasks.get(LONE), "separator", None),  # of several labels in one cell
        "command": shlex.join([program, "auto" if name_of_command == "auto" else "train", *words]),
        # The new files take the place of the earlier ones, so they must repeat what those said.
        "corrected": [(each.image_id, each.label) for each in listing.corrections if each.target == target],
        "can_relabel": LONE in tasks,  # the page of `check` is about no one column
        "target": target,  # under data.targets, the column that this page is about
        "of_other_targets": [
            (each.image_id, each.label, each.target) for each in listing.corrections if each.target != target
        ],
        "excluded": listing.excluded,
        "spare": spare,
        "id_folder": os.path.commonpath(folders) if len(drives) == 1 else "",  # of the ids that are absolute paths
    }


def room_for_pictures(review: dict[str, Any] | None) -> int:
    """In bytes. Long lists of ids leave less of the page to pictures."""
    return max(PICTURE_BYTES // 8, PICTURE_BYTES - len(json.dumps(review)))
