"""The tests run thousands of commands in one process. This spares each the work that is the same for all of them."""

import pickle
from contextlib import ExitStack
from functools import cache
from importlib.metadata import entry_points
from io import StringIO
from pathlib import Path
from unittest.mock import patch

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra
from omegaconf import OmegaConf

_load, _merge, _merged = OmegaConf.load, ConfigLoaderImpl._compose_config_from_defaults_list, {}


@cache
def _parsed(text):
    return pickle.dumps(_load(StringIO(text)))


def _load_once(file):
    return pickle.loads(_parsed(file.read() if hasattr(file, "read") else Path(file).read_text("utf-8")))


def _merge_once(loader, defaults, repo):
    """The typed keys are applied after this, so it depends only on which files there are, and on what they hold."""
    files = [(each.config_path, each.package, each.primary, repo.load_config(each.config_path)) for each in defaults]
    key = repr([(*names, OmegaConf.to_container(loaded.config)) for *names, loaded in files])
    if key not in _merged:
        _merged[key] = pickle.dumps(_merge(loader, defaults, repo))
    return pickle.loads(_merged[key])


def take_shortcuts():
    """Until the returned context ends."""
    stack = ExitStack()
    # Hydra composes each config a second time only to read `hydra.mode`, which no config or test sets.
    stack.enter_context(patch.object(Hydra, "get_mode", return_value=None))
    stack.enter_context(patch.object(OmegaConf, "load", _load_once))
    stack.enter_context(patch.object(ConfigLoaderImpl, "_compose_config_from_defaults_list", _merge_once))
    # Each Trainer would search all the installed packages for plug-ins.
    stack.enter_context(patch("lightning_fabric.utilities.registry.entry_points", cache(entry_points)))
    return stack
