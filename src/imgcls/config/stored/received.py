"""A run that came from someone else. Its config may build only what fits each place, and may read no secret."""

import importlib.util
import os
import re
import sys
from collections.abc import Iterable, Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from hydra.utils import get_object
from omegaconf import DictConfig, OmegaConf

from ...errors import UserError
from ...system.files import CONFIGS, PACKAGE, absolute_path
from ..environment import CALLS_A_RESOLVER
from ..nodes import as_text, flatten, plain, set_text, texts_in
from ..overrides import PATH_KEYS

# The base class, by its package and its name, that a `_target_` must have in each place of the config.
_KINDS = {
    "data": f"{PACKAGE.name} ImageDataModule",
    "augment": f"{PACKAGE.name} Augmentation",
    "module": f"{PACKAGE.name} ClassifierModule",
    "mixing": "torch Module",
    "loss": "torch Module",
    "optimizer": "torch Optimizer",
    "scheduler": "torch LRScheduler",
    "callbacks": "pytorch_lightning Callback",
    "logger": "lightning_fabric Logger",
    "trainer": "pytorch_lightning Trainer",
}
_ARGUMENT_KINDS = {
    *("torch Module", "torch Optimizer", "torch LRScheduler", f"{PACKAGE.name} Augmentation"),
    *("albumentations BasicTransform", "albumentations BaseCompose"),
    *("pytorch_lightning Strategy", "pytorch_lightning Profiler"),
}
_WHY = "This run was not started by you on this machine, or its config.yaml has been edited"
_IF_TRUSTED = "If you have read that file and trust it, resume the run with trust=true."


def disarm(cfg: DictConfig) -> None:
    """Turn each `${oc.env:…}` and the like into plain text. One that leads to the data on this machine may stay."""
    set_text(cfg, "record.disarmed", list(_disarm(cfg, "")))


def _disarm(node: DictConfig, prefix: str) -> Iterator[str]:
    children: Any = OmegaConf.to_container(node)
    for name, written in children.items():
        key = f"{prefix}{name}"
        if isinstance(written, dict):
            yield from _disarm(node[name], f"{key}.")
        elif any(map(CALLS_A_RESOLVER.search, texts_in(written))):
            path = key in PATH_KEYS and OmegaConf.select(node, name, throw_on_resolution_failure=False)
            if not (isinstance(path, str) and os.path.exists(absolute_path(path))):
                node[name] = as_text(written)
                yield key


def require_harmless_to_resume(cfg: DictConfig, folder: Path) -> None:
    """Refuse a received config that would run other code, read a variable, or send the results somewhere."""
    for key in cfg.record.disarmed:
        if key != "note" and "${" in str(plain(OmegaConf.select(cfg, key))):
            raise _refusal(f"{key} would read a value from this machine, such as an environment variable")
    for key, value in flatten({place: plain(cfg.get(place)) for place in ("logger", "callbacks", "queue")}).items():
        has_address = any(re.match(r"(?!sqlite:///|file:///)[\w+]+:(//|$)", text) for text in texts_in(value))
        if has_address or (key, value) == ("logger.offline", False):
            raise _refusal(f"{key} would send the results to a server")
        if key.startswith("queue.submitit.") and texts_in(value):
            raise _refusal(f"{key} would go into the script of a cluster's job")
    if cfg.record.command == "auto":
        raise _refusal("its candidates can name any code")
    if cfg.record.command == "tune":  # it composes each trial from these
        words = [*plain(cfg.record.arguments), *flatten(space := plain(cfg.get("space")) or {}), *texts_in(space)]
        if unsafe := [word for word in words if re.match(r"-|[+~]*hydra\b", word) or "${" in word]:
            raise _refusal(f"its trials would be composed with {unsafe[0]}")
    require_fitting_targets(cfg, [place for place in map(str, cfg) if place not in ("model", "record")], folder)


def require_fitting_targets(cfg: DictConfig, places: Iterable[str], folder: Path) -> None:
    """Each `_target_` must be of its place's kind, or be named for that place by this project's own configs."""
    if not cfg.record.get("is_received"):
        return
    if (folder.parent / "config.yaml").exists():  # a job came with its queue's folder
        folder = folder.parent
    for place in places:
        node = plain(cfg.get(place))
        for key, target in _targets(node, place):
            is_outermost = key.count(".") == (place == "callbacks")
            if not _is_in_own_configs(target, place):
                _require_kind(key, target, {_KINDS.get(place, "")} if is_outermost else _ARGUMENT_KINDS, folder)


def _targets(node: Any, key: str) -> Iterator[tuple[str, str]]:
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else []
    for name, child in children:
        yield from [(key, str(child))] if name == "_target_" else _targets(child, f"{key}.{name}")


def _is_in_own_configs(target: str, place: str) -> bool:
    files = (
        [CONFIGS / "train.yaml"] if place == "report" else (CONFIGS / place).glob("*.yaml") if place in _KINDS else []
    )
    return any(re.search(rf"_target_: {re.escape(target)}(?![\w.])", file.read_text("utf-8")) for file in files)


def _require_kind(key: str, target: str, kinds: set[str], folder: Path) -> None:
    parts = target.split(".")
    if parts[0] in sys.stdlib_module_names or not all(part.isidentifier() and "__" not in part for part in parts):
        raise _refusal(f"{key} names {target}, which does not belong there")
    if parts[0] != PACKAGE.name and any(file.is_relative_to(folder.resolve()) for file in _files_imported(parts)):
        raise _refusal(f"{key} names {target}, whose code came with the run")
    try:
        found = get_object(target)
    except ImportError as error:
        raise UserError(f"The run's {key} is {target}, which cannot be imported here. Add its code.") from error
    bases = {f"{base.__module__.partition('.')[0]} {base.__name__}" for base in getattr(found, "__mro__", ())}
    if not bases & kinds:
        raise _refusal(f"{key} names {target}, which does not belong there")


def _files_imported(parts: list[str]) -> Iterator[Path]:
    """The files that importing this dotted name would run, found without running any."""
    spec = importlib.util.find_spec(parts[0])
    for part in parts[1:]:
        if spec is None:
            return
        if spec.origin:
            yield Path(spec.origin).resolve()
        spec = PathFinder.find_spec(part, list(spec.submodule_search_locations or []))
    if spec and spec.origin:
        yield Path(spec.origin).resolve()


def _refusal(problem: str) -> UserError:
    return UserError(f"{_WHY}, and {problem}. Nothing was run. {_IF_TRUSTED}")
