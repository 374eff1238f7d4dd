"""How a callback steps into a method of the module or the data, which then need not know of it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any


@contextmanager
def wrapping(owner: object, method: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """In here, a call of the method goes to `wrapper`, with the method itself as the first argument."""
    earlier = vars(owner).get(method)
    vars(owner)[method] = partial(wrapper, getattr(owner, method))
    try:
        yield
    finally:
        del vars(owner)[method]
        if earlier:
            vars(owner)[method] = earlier
