"""Makes the object that a config node names, and blames the node's key when that fails."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf
from pydantic import ValidationError

from ...errors import UserError
from ..config.stored import plain


@contextmanager
def blaming(key: str, *kinds: type[Exception]) -> Iterator[None]:
    blamed: tuple[type[Exception], ...] = (InstantiationException, TypeError, ValueError, ImportError, *kinds)
    try:
        yield
    except ValidationError as error:
        faults = {f"{key}.{fault['loc'][0]}={fault['input']}": fault["msg"] for fault in error.errors() if fault["loc"]}
        raise UserError(
            "\n".join(f"{setting}: {why}." for setting, why in faults.items()) or f"{key}: {error}"
        ) from error
    except blamed as error:
        cause = error
        while isinstance(cause, InstantiationException) and isinstance(cause.__cause__, Exception):
            cause = cause.__cause__
        if isinstance(cause, UserError):
            raise cause from None
        raise UserError(f"{key}: {cause}\nCheck the keys under {key}; --cfg job prints them.") from error


def make(node: DictConfig, key: str, without: tuple[str, ...] = (), **arguments: Any) -> Any:
    settings = {name: value for name, value in plain(node).items() if name not in without}
    if "_target_" not in settings:
        raise UserError(f"{key} has no _target_, so nothing reads it. Is the key misspelt?")
    with blaming(key):
        return instantiate(OmegaConf.create(settings), _convert_="all", **arguments)


def whole_number(cfg: DictConfig, key: str, least: int) -> int:
    value = OmegaConf.select(cfg, key)
    if type(value) is not int or value < least:
        raise UserError(f"{key}={value} must be a whole number, {least} or more.")
    return value


def switch(cfg: DictConfig, key: str) -> bool:
    """Hydra reads `no` and `off` as text, which would count as true."""
    value = OmegaConf.select(cfg, key)
    if value not in (True, False):
        raise UserError(f"{key}={value} must be true or false.")
    return bool(value)


def one_of(cfg: DictConfig, key: str, choices: list[Any]) -> Any:
    value = OmegaConf.select(cfg, key)
    if value not in choices:
        raise UserError(f"{key}={value} is not possible here. Choose {', '.join(map(str, choices))}.")
    return value
