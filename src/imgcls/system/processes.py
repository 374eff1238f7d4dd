"""Stopping cleanly: signals, and leaving no process behind."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

import psutil

PARENT = "IMGCLS_PARENT"  # set for the ranks and jobs that we start
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Stopped(BaseException):
    """Ctrl-C or SIGTERM. Not a KeyboardInterrupt, which Lightning would turn into status 1."""

    def __init__(self, number: int) -> None:
        self.number = number


def _stop(number: int, _: FrameType | None) -> None:
    raise Stopped(number)


def handle_signals() -> None:
    parent = os.environ.pop(PARENT, None)
    # The first rank answers a signal for all of them.
    follower = parent and os.environ.get("LOCAL_RANK", "0") != "0"
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN if follower else _stop)
    if parent:
        threading.Thread(target=_exit_with, args=(int(parent),), daemon=True).start()


def _exit_with(parent: int) -> None:
    with suppress(psutil.Error):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    os._exit(1)


@contextmanager
def children_follow_us() -> Iterator[None]:
    """Commands started in here exit when this process does, even if it is killed."""
    os.environ[PARENT] = str(os.getpid())
    try:
        yield
    finally:
        del os.environ[PARENT]


def kill_children(pid: int | None = None) -> bool:
    """Kill all that descends from the process, this one by default; returns whether anything did."""
    children = []
    with suppress(psutil.Error):
        children = psutil.Process(pid).children(recursive=True)
    for child in children:
        with suppress(psutil.Error):
            child.kill()
    return bool(children)
