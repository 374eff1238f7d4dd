"""Hydra's `instantiate`, where a mistake in a key is a one-line error and a bug in the code keeps its traceback."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import hydra.utils

from ..errors import UserError
from .mistakes import mistake_in_keys
from .nodes import plain


def instantiate(node: Any, key: str, /, **arguments: Any) -> Any:
    """Call what the node's `_target_` names, with its other keys and `arguments`. `key` is its place in the config."""
    target = instantiate_partial(node, key)
    with checking_keys(key, node):
        return target(**arguments)


def instantiate_partial(node: Any, key: str) -> partial[Any]:
    """The node's `_target_` with its keys, not yet called. Nodes inside it are instantiated."""
    keys = plain(node)
    if "_target_" not in keys:
        raise UserError(f"{key} has no _target_, so nothing reads it. Is the key misspelt?")
    # Hydra would resolve these a second time, and so take a `${` in a path for a reference.
    literal = {name: value for name, value in keys.items() if "${" in repr(value)}
    with checking_keys(key, keys):
        rest = {name: value for name, value in keys.items() if name not in literal}
        made = hydra.utils.instantiate(rest, _partial_=True, _convert_="all")
        return partial(made.func, *made.args, **made.keywords, **literal)


@contextmanager
def checking_keys(key: str, node: Any) -> Iterator[None]:
    """Around a call of the node's `_target_`."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        if mistake := mistake_in_keys(error, key, plain(node)):
            raise mistake from error
        raise
