"""The log and progress bars: on the screen, and in a run's log.txt."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")
log = logging.getLogger(__name__.partition(".")[0])


class _RunLog(logging.Handler):
    """Prints each line, and holds the lines for log.txt until the command has made its folder."""

    def __init__(self) -> None:
        super().__init__()
        self.start = time.time()
        self.unsaved: list[str] = []
        self.file: Path | None = None

    def emit(self, record: logging.LogRecord) -> None:
        label = "Warning: " if record.levelno == logging.WARNING else ""
        line = f"[{timedelta(seconds=int(record.created - self.start))}] {label}{self.format(record)}"
        if record.levelno < logging.ERROR:  # the command line shows errors in its own way
            say(line)
        self.unsaved.append(line + "\n")
        if self.file:
            # On a full disk the lines wait, and the next checkpoint reports it.
            with suppress(OSError), self.file.open("a", encoding="utf-8", errors="backslashreplace") as file:
                file.writelines(self.unsaved)
                file.flush()
                self.unsaved.clear()


@contextmanager
def command_log() -> Iterator[None]:
    handler = _RunLog()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.propagate = True


def save_log_to(file: Path) -> None:
    for handler in log.handlers:
        if isinstance(handler, _RunLog):
            handler.file = file


def keep_quiet() -> None:
    """For every rank but the first, so that there is one log."""
    log.setLevel(logging.CRITICAL)


@contextmanager
def silence() -> Iterator[None]:
    """For work that is only a trial."""
    was_disabled, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = was_disabled


def say(text: str) -> None:
    """Print, above any progress bar. What the output's encoding lacks is escaped, as Python does on stderr."""
    encoding = sys.stdout.encoding or "utf-8"
    tqdm.write(text.encode(encoding, "backslashreplace").decode(encoding))
    sys.stdout.flush()


def as_table(rows: Sequence[Mapping[str, object]]) -> list[str]:
    """Lines of aligned columns, below a header."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    cells = [columns, *([str(row.get(column, "")) for column in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in cells if line]


def progress(items: Iterable[T], action: str, total: int | None = None) -> Iterator[T]:
    """A bar on a terminal; elsewhere, a line every ten seconds."""
    total = len(items) if total is None and isinstance(items, Sized) else total
    last_line = time.monotonic()
    for done, item in enumerate(tqdm(items, action, total, leave=False, disable=None, delay=0.5), 1):
        yield item
        if time.monotonic() - last_line > 10 and not sys.stderr.isatty():
            log.info(f"{action}: {done:,} of {total:,}")
            last_line = time.monotonic()
