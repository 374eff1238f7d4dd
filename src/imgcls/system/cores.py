"""`map` on several cores, for work such as decoding images."""

import multiprocessing
import os
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from .hardware import usable_cores
from .processes import exit_with

T = TypeVar("T")
R = TypeVar("R")
_QUICK_SECONDS = 0.0005  # to read an image
_CORES_FOR_THREADS = 4  # a fifth of reading a photo holds the GIL, so more threads would only wait for it
_ITEMS_WORTH_A_FORK = 1000
_MOST_WORKERS = 32
_inherited: list[Any] = []  # in a worker process: the function and the items


def in_parallel(function: Callable[[T], R], items: Iterable[T], may_fork: bool = False) -> Iterator[R]:
    """`map` in this thread for as long as the items are quick, and then on all cores.

    With `may_fork`, the function must return all that it finds, since what it changes in another process is lost.
    """
    remaining, done, seconds_to_spare = iter(items), 0, 0.1
    for item in remaining:
        started = time.perf_counter()
        result = function(item)
        seconds_to_spare += _QUICK_SECONDS - (time.perf_counter() - started)
        done += 1
        yield result
        if seconds_to_spare < 0:
            break
    can_fork = may_fork and sys.platform == "linux" and not multiprocessing.current_process().daemon
    is_long = isinstance(items, Sequence) and len(items) - done >= _ITEMS_WORTH_A_FORK
    if can_fork and is_long and usable_cores() > _CORES_FOR_THREADS:
        yield from in_processes(function, list(remaining))
    else:
        yield from in_threads(function, remaining)


def in_threads(function: Callable[[T], R], items: Iterable[T], chunk: int = 8) -> Iterator[R]:
    """`map` on all cores, for a function that mostly releases the GIL."""
    workers = min(usable_cores(), 16)
    return _in_order(ThreadPoolExecutor(workers), workers, partial(_map_all, function), items, chunk)


def in_processes(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map` in forked processes. They inherit the function and the items, so only the results are pickled."""
    workers, fork = min(usable_cores(), _MOST_WORKERS), multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(workers, fork, _start_worker, (function, items, os.getpid()))
    return _in_order(pool, workers, _map_inherited, range(len(items)), chunk=8)


def _in_order(
    pool: Executor, workers: int, map_part: Callable[[list[T]], list[R]], items: Iterable[T], chunk: int
) -> Iterator[R]:
    """The pool works only a little ahead of the reader, so that memory stays flat."""
    remaining = iter(items)
    with pool:
        pending: deque[Future[list[R]]] = deque()
        while part := list(islice(remaining, chunk)):
            pending.append(pool.submit(map_part, part))
            if len(pending) > 2 * workers:
                yield from pending.popleft().result()
        for future in pending:
            yield from future.result()


def _map_all(function: Callable[[T], R], items: list[T]) -> list[R]:
    return [function(item) for item in items]


def _start_worker(function: Callable[[T], R], items: Sequence[T], parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    exit_with(parent)  # or it would keep the cache's locks after a kill
    _inherited[:] = function, items


def _map_inherited(numbers: list[int]) -> list[Any]:
    function, items = _inherited
    return [function(items[number]) for number in numbers]
