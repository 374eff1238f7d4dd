"""Stopping cleanly: signals, and leaving no process behind."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from types import FrameType

import psutil

PARENT = "IMGCLS_PARENT"  # set for the ranks and jobs that we start
# A Python that is started with -m or -c then imports nothing from the current folder. PYTHONPATH still counts.
SAFE_PATH = {"PYTHONSAFEPATH": "1"}
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Stopped(BaseException):
    """Ctrl-C or SIGTERM. Not a KeyboardInterrupt, which Lightning would turn into status 1."""

    def __init__(self, number: int) -> None:
        self.number = number


class StopSignal:
    """Raises `Stopped` for Ctrl-C and SIGTERM: at once, or while it is deferred, when it is released."""

    def __init__(self) -> None:
        self.is_handled = False  # only by the command; a program that imports us keeps its own handlers
        self.is_deferred = False
        self.pending = 0  # the number of the signal that waits
        self.latest = 0.0  # when the latest one came

    def handle(self, number: int, _: FrameType | None) -> None:
        if time.monotonic() < self.latest + 1:  # a launcher passes on a signal that the whole group has had
            return
        self.latest = time.monotonic()
        if not self.is_deferred or (self.pending and number == signal.SIGINT):
            self.pending = 0
            raise Stopped(number)
        self.pending = self.pending or number
        with suppress(OSError):  # print() is not safe in a handler
            os.write(2, b"\nStopping after the next checkpoint. Press Ctrl-C again to stop without it.\n")

    def defer(self) -> None:
        self.is_deferred = True

    def release(self) -> None:
        self.is_deferred = False
        number, self.pending = self.pending, 0
        if number:
            raise Stopped(number)


stop_signal = StopSignal()


def handle_signals() -> None:
    parent = os.environ.pop(PARENT, None)
    stop_signal.is_handled = True
    # The first rank answers a signal for all of them.
    follower = parent and os.environ.get("LOCAL_RANK", "0") != "0"
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN if follower else stop_signal.handle)
    if parent:
        exit_with(int(parent))


def ignore_signals(_worker: int = 0) -> None:
    """For loader workers. A terminal or a scheduler signals them too, and the last steps still need them."""
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def kill_loader_workers() -> None:
    """At exit Python would send them SIGTERM, which they ignore, and wait for ever."""
    if hasattr(signal, "SIGCHLD"):
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # torch's handler raises when a worker dies
    for worker in multiprocessing.active_children():
        if worker.daemon:
            worker.kill()


def exit_with(parent: int) -> None:
    """End this process when that one ends, even if it is killed."""
    threading.Thread(target=_wait_and_exit, args=(parent,), daemon=True).start()


def _wait_and_exit(parent: int) -> None:
    with suppress(psutil.Error):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    os._exit(1)


@contextmanager
def setting_environment(**variables: str) -> Iterator[None]:
    """Set environment variables for a while, as for a process that is about to be started."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


def children_follow_us() -> AbstractContextManager[None]:
    """Commands started in here exit when this process does, even if it is killed."""
    return setting_environment(**{PARENT: str(os.getpid())})


def kill_children(pid: int | None = None) -> bool:
    """Kill all that descends from the process, this one by default; returns whether anything did."""
    children = []
    with suppress(psutil.Error):
        children = psutil.Process(pid).children(recursive=True)
    for child in children:
        with suppress(psutil.Error):
            child.kill()
    return bool(children)
