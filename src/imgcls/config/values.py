"""Reads a key that a command uses itself, and refuses a value of the wrong kind.

pydantic checks the keys under `data`. Here it would accept `no` and `"3"`, which other readers of the key get as text.
"""

import re
from typing import Any

from omegaconf import DictConfig, OmegaConf

from ..errors import UserError


def require_int(cfg: DictConfig, key: str, least: int) -> int:
    value = OmegaConf.select(cfg, key)
    if type(value) is not int or value < least:
        raise UserError(f"{key}={value} must be a whole number, {least} or more.")
    return value


def require_number(cfg: DictConfig, key: str, example: str = "such as 1", least: float | None = 0) -> float:
    value = OmegaConf.select(cfg, key)
    if type(value) not in (int, float) or (least is not None and value < least):
        raise UserError(f"{key}={value} must be a number, {example}.")
    return value


def require_bool(cfg: DictConfig, key: str) -> bool:
    """Hydra reads `no` and `off` as text, which would count as true."""
    value = OmegaConf.select(cfg, key)
    if value not in (True, False):
        raise UserError(f"{key}={value} must be true or false.")
    return bool(value)


def require_choice(cfg: DictConfig, key: str, choices: list[Any]) -> Any:
    value = OmegaConf.select(cfg, key)
    if value not in choices:
        raise UserError(f"{key}={value} is not possible here. Choose {', '.join(map(str, choices))}.")
    return value


def require_duration(cfg: DictConfig, key: str) -> float:
    """In seconds."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?(s|m|min|h|)", str(value := OmegaConf.select(cfg, key)))
    if not found:
        raise UserError(f"{key}={value} must be a time, such as 90s, 10m or 2h.")
    return float(found[1]) * {"m": 60, "min": 60, "h": 3600}.get(found[2], 1)
