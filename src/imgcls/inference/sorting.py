"""`predict sort_into=`: a copy of each image, in a folder for its answer."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from unicodedata import normalize

from ..containers.paths import read_bytes, split_at_container
from ..data.samples import Sample
from ..errors import UserError
from ..evaluation.columns import title_of
from ..system.console import log
from ..system.files import leftover_partials, write_atomically
from ..tasks.targets import Tasks

UNSURE, UNREADABLE, NO_LABEL = "_unsure", "_unreadable", "_no_label"
# What leads out of a folder or hides it, and what Windows forbids.
_UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|]|^[. ]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)).', re.IGNORECASE)
_LONGEST_NAME = 200  # bytes


class Sorter:
    """Copies and nothing else. A copy appears only when it is whole, so a second run adds just what is missing."""

    def __init__(self, folder: Path, source: Path, tasks: Tasks, min_confidence: Mapping[str, float]) -> None:
        """`source` is the folder that the images' ids lead from."""
        self.tasks = {name: task for name, task in tasks.items() if task.classes}
        if not self.tasks:
            raise UserError("sort_into needs a model with classes, and this one predicts a number. Remove it.")
        self.folder, self.source, self.min_confidence = folder, source, min_confidence
        self.target_folders = folder_names(self.tasks)
        self.class_folders = {name: folder_names(task.classes) for name, task in self.tasks.items()}
        self.counts: Counter[str] = Counter()
        self._tidied: set[Path] = set()

    def without_copies(self, samples: list[Sample]) -> list[Sample]:
        """The folder may lie inside the input, and then an earlier run's copies are not sorted again."""
        inside = self.folder.resolve()
        kept = [
            each for each in samples if not Path(each.path).parent.resolve().is_relative_to(inside) or not each.path
        ]
        if self.folder.is_file() or not kept:
            raise UserError(f"sort_into={self.folder} is a file, or holds the images to sort. Name a new folder.")
        if len(kept) < len(samples):
            log.info(
                f"{len(samples) - len(kept):,} images in {self.folder} are left out, as that is the sorted folder."
            )
        return kept

    def add(self, images: Sequence[Sequence[Sample]], columns: Mapping[str, Sequence[Any]]) -> None:
        """A batch: the images that each row answers for, and the columns of its predictions."""
        for at, sample in ((at, sample) for at, own in enumerate(images) for sample in own):
            try:
                content = read_bytes(sample.path)
            except OSError:  # `predict` lists it among those that it could not read
                continue
            row = {title: cells[at] for title, cells in columns.items()}
            for answer in [UNREADABLE] if sample.fault else self._answers(row):
                self._copy(sample, content, self.folder / answer / self._relative_path(sample))
                self.counts[answer] += 1

    def summary(self) -> str:
        largest = ", ".join(f"{name} {count:,}" for name, count in self.counts.most_common(12))
        return f"Sorted into {self.folder}: {largest or 'nothing'}{', …' * (len(self.counts) > 12)}"

    def _answers(self, row: Mapping[str, Any]) -> list[str]:
        """A folder for each of the image's labels, below one for their target if there are several."""
        answers = []
        for target, task in self.tasks.items():
            label, confidence = (row[title_of(target, column)] for column in ("label", "confidence"))
            names = [self.class_folders[target][name] for name in task.parse(label)] if label else [NO_LABEL]
            is_unsure = confidence < self.min_confidence.get(target, 0) or row.get("unknown") == "1"
            parent = self.target_folders[target] if target else ""
            answers += [Path(parent, name).as_posix() for name in ([UNSURE] if is_unsure else names)]
        return answers

    def _relative_path(self, sample: Sample) -> Path:
        path = Path(sample.path)
        parts = path.parts[len(self.source.parts) :] if path.is_relative_to(self.source) else (path.name,)
        # A name inside an archive may hold anything, and a path from another drive starts with that drive.
        is_plain = not split_at_container(path)[1] and self.source.parts
        return Path(*(part if is_plain and part != ".." else _escaped(part) for part in parts))

    def _copy(self, sample: Sample, content: bytes, wanted: Path) -> None:
        """Where another file has that name, the copy becomes `name (2).jpg`."""
        if wanted.parent not in self._tidied:
            self._tidied.add(wanted.parent)
            for leftover in leftover_partials(wanted.parent):
                leftover.unlink()
        for number in itertools.count(1):
            path = wanted.with_stem(f"{wanted.stem} ({number})") if number > 1 else wanted
            if not os.path.lexists(path):
                break
            if path.is_file() and path.read_bytes() == content:
                return
        with write_atomically(path, binary=True) as file:
            file.write(content)
        original = os.stat(split_at_container(sample.path)[0])
        os.utime(path, ns=(original.st_atime_ns, original.st_mtime_ns))  # photos are often ordered by their dates


def folder_names(names: Iterable[str]) -> dict[str, str]:
    """A folder of its own for each, even on a disk that ignores the case of letters."""
    folders, taken = {}, {UNSURE, UNREADABLE, NO_LABEL}
    for name in names:
        safe = _escaped(name).encode()[:_LONGEST_NAME].decode(errors="ignore").rstrip(". ")
        choices = (f"{safe} ({number})" if number > 1 else safe for number in itertools.count(1))
        folders[name] = next(each for each in choices if normalize("NFC", each).casefold() not in taken)
        taken.add(normalize("NFC", folders[name]).casefold())
    return folders


def _escaped(name: str) -> str:
    """As in a URL: `a/b` becomes `a%2Fb`."""
    return _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", name)
