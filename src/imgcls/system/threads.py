"""`map` on several cores, for work that releases the GIL, such as decoding images."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from .hardware import usable_cores

T = TypeVar("T")
R = TypeVar("R")
_QUICK_SECONDS = 0.0005  # to read an image


def in_threads(function: Callable[[T], R], items: Iterable[T], chunk: int = 8) -> Iterator[R]:
    """`map` on all cores, in order, and only a little ahead of the reader, so that memory stays flat."""
    threads, remaining = min(usable_cores(), 16), iter(items)
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[list[R]]] = deque()
        while part := list(islice(remaining, chunk)):
            pending.append(pool.submit(list, map(function, part)))
            if len(pending) > 2 * threads:
                yield from pending.popleft().result()
        for future in pending:
            yield from future.result()


def in_threads_if_slow(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """The same, but in this thread for as long as the items are quick. On tiny images threads only fight for the GIL."""
    remaining, seconds_to_spare = iter(items), 0.1
    for item in remaining:
        started = time.perf_counter()
        result = function(item)
        seconds_to_spare += _QUICK_SECONDS - (time.perf_counter() - started)
        yield result
        if seconds_to_spare < 0:
            break
    yield from in_threads(function, remaining)
