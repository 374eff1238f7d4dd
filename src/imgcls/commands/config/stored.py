"""A run's config.yaml, and the record in it of how the run was started."""

import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from ...errors import UserError
from ...runs.folder import FORMAT_VERSION, RunFolder
from ...system.files import PACKAGE, absolute_path, write_text
from .overrides import PATH_KEYS, escape_interpolation, is_override, split_override

RESUMABLE = ("train", "grid", "crossval", "tune")


def add_record(
    cfg: DictConfig, command: str, arguments: Sequence[str], choices: dict[str, str], grid: Sequence[str] | None = None
) -> None:
    record = {"format_version": FORMAT_VERSION, "package": PACKAGE.name, "command": command}
    started = {"arguments": list(arguments), "grid_arguments": grid and list(grid), "folder": str(Path.cwd())}
    with open_dict(cfg):
        cfg.record = _on_text(record | started | {"choices": choices}, escape_interpolation)


def typed_keys(cfg: DictConfig) -> set[str]:
    return {split_override(argument)[0] for argument in cfg.record.arguments if is_override(argument)}


def repeat_command(cfg: DictConfig) -> str:
    """It leaves out run_dir, which is taken, and gives the seed that was drawn."""
    drawn = {"seed=null": f"seed={cfg.get('seed')}"}
    arguments = [drawn.get(word, word) for word in cfg.record.arguments if split_override(word)[0] != "run_dir"]
    return shlex.join([PACKAGE.name, cfg.record.command.replace("grid", "train"), *arguments])


def resume_command(cfg: DictConfig, run: RunFolder) -> str:
    return shlex.join([PACKAGE.name, cfg.record.command.replace("grid", "train"), f"resume={run.path}"])


def plain(node: Any) -> Any:
    """Dicts, lists and values, with references resolved."""
    try:
        return OmegaConf.to_container(node, resolve=True, throw_on_missing=True) if OmegaConf.is_config(node) else node
    except OmegaConfBaseException as error:
        raise UserError(f"{error.full_key} has no value: {str(error).splitlines()[0]}. Set it.") from error


def set_text(cfg: DictConfig, key: str, value: Any) -> None:
    OmegaConf.update(cfg, key, _on_text(value, escape_interpolation), merge=False)


def make_paths_absolute(cfg: DictConfig) -> None:
    def absolute(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: absolute(item) if key in ("table", "images") else item for key, item in value.items()}
        if isinstance(value, list):
            return [absolute(item) for item in value]
        return str(absolute_path(value)) if value and isinstance(value, str) else value

    for key in PATH_KEYS:
        if value := plain(OmegaConf.select(cfg, key)):
            set_text(cfg, key, absolute(value))


def save_config(cfg: DictConfig, run: RunFolder, resolve: bool = True) -> None:
    content = _on_text(plain(cfg), escape_interpolation) if resolve else cfg
    write_text(run.config, OmegaConf.to_yaml(content))


def load_config(run: RunFolder) -> DictConfig:
    try:
        cfg = OmegaConf.load(run.config)
        version, package = cfg.record.format_version, cfg.record.package
    except (OSError, ValueError, yaml.YAMLError, OmegaConfBaseException) as error:
        raise UserError(f"{run.path} is not a run's folder: it has no config.yaml of ours. Give runs/NAME.") from error
    if version > FORMAT_VERSION:
        raise UserError(
            f"{run.path} has format {version}, newer than the {FORMAT_VERSION} that this code reads. Update it."
        )
    # The project may have been renamed since.
    cfg = OmegaConf.create(OmegaConf.to_yaml(cfg).replace(f"_target_: {package}.", f"_target_: {PACKAGE.name}."))
    assert isinstance(cfg, DictConfig)
    cfg.record.package = PACKAGE.name
    if "image_size" in cfg.get("data", {}) and "value_range" not in cfg.data:
        cfg.data.value_range = None  # the run is from before deep images had a measured scale
    if version == 1:
        from ...compat.formats import migrate_config

        migrate_config(cfg)
    return cfg


def _on_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _on_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_on_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def flatten(node: Any, prefix: str = "") -> dict[str, Any]:
    """A nested dict, with dotted keys."""
    if not isinstance(node, dict) or not node:
        return {prefix[:-1]: node}
    return {key: value for name, child in node.items() for key, value in flatten(child, f"{prefix}{name}.").items()}
