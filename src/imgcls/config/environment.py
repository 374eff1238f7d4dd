"""`${oc.env:NAME}` may be a password. A run's files and pages get the reference, and never its value."""

import copy
import re
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from .nodes import flatten, plain, set_text, texts_in

_START = r"(?<!\\)(?:\\\\)*\$\{"  # of a reference, and not of text that only looks like one
_ENVIRONMENT = re.compile(rf"{_START}\s*oc\.env\b")
_OTHER_KEY = re.compile(r"(?<!\\)\$\{(\.*)([\w.]+)\}")
CALLS_A_RESOLVER = re.compile(rf"{_START}(?![\w.]+\}})")


def note_references(cfg: DictConfig) -> None:
    """Record the keys whose text comes from the environment, directly or through another key, as they are written."""
    written = flatten(OmegaConf.to_container(cfg))
    written = {key: value for key, value in written.items() if not key.startswith(("record.", "run_dir"))}
    direct = [key for key, value in written.items() if any(map(_ENVIRONMENT.search, texts_in(value)))]
    found = []
    if direct:
        blind = copy.deepcopy(cfg)
        for key in direct:
            OmegaConf.update(blind, key, "???", merge=False)
        referring = [key for key, value in written.items() if "${" in str(value) and _value_of(blind, key) is ...]
        found = [
            [key, _spelt_out(written, key)] for key in referring if not isinstance(_value_of(cfg, key), int | float)
        ]
    set_text(cfg, "record.from_environment", found)


def _spelt_out(written: dict[str, Any], key: str) -> Any:
    """The key's text with that of each key that it refers to, so that it means the same in any config."""

    def other_text(match: re.Match[str]) -> str:
        dots, name = len(match[1]), match[2]
        other = ".".join([*key.split(".")[:-dots], name]) if dots else name
        return str(_spelt_out(written, other)) if isinstance(written.get(other), str | int | float) else match[0]

    return _OTHER_KEY.sub(other_text, written[key]) if isinstance(written[key], str) else written[key]


def references(cfg: DictConfig) -> dict[str, Any]:
    return dict(plain(cfg.record.get("from_environment")) or [])


def shareable(cfg: DictConfig) -> dict[str, Any]:
    """The config as plain values, to show or to log. What comes from the environment is left as its reference."""
    shown = copy.deepcopy(cfg)
    for key, written in references(cfg).items():
        set_text(shown, key, written)
    return plain(shown)


def _value_of(cfg: DictConfig, key: str) -> Any:
    """An ellipsis where it cannot be resolved."""
    try:
        value = OmegaConf.select(cfg, key, throw_on_missing=True)
        return (
            OmegaConf.to_container(value, resolve=True, throw_on_missing=True) if OmegaConf.is_config(value) else value
        )
    except OmegaConfBaseException:
        return ...
