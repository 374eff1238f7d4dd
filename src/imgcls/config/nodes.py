"""Between OmegaConf's nodes and plain values."""

import re
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ..errors import UserError


def plain(node: Any) -> Any:
    """Dicts, lists and values, with references resolved."""
    try:
        return OmegaConf.to_container(node, resolve=True, throw_on_missing=True) if OmegaConf.is_config(node) else node
    except OmegaConfBaseException as error:
        raise UserError(f"{error.full_key} has no value: {str(error).splitlines()[0]}. Set it.") from error


def set_text(cfg: DictConfig, key: str, value: Any) -> None:
    OmegaConf.update(cfg, key, as_text(value), merge=False)


def as_text(value: Any) -> Any:
    """Keep OmegaConf from reading a `${…}` in any text of the value as a reference."""
    if isinstance(value, dict):
        return {key: as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_text(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def texts_in(value: Any) -> list[str]:
    """At any depth."""
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return [value] if isinstance(value, str) else [text for item in items for text in texts_in(item)]


def flatten(node: Any, prefix: str = "") -> dict[str, Any]:
    """A nested dict, with dotted keys."""
    if not isinstance(node, dict) or not node:
        return {prefix[:-1]: node}
    return {key: value for name, child in node.items() for key, value in flatten(child, f"{prefix}{name}.").items()}
