"""A run's config.yaml, and the record in it of how the run was started."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from ...errors import UserError
from ...runs.folder import FORMAT_VERSION, RunFolder
from ...runs.outputs import is_vouched_for, vouch_for
from ...system.files import PACKAGE, absolute_path, write_text
from ..environment import note_references, references
from ..nodes import as_text, plain, set_text
from ..overrides import PATH_KEYS, is_override, split_override
from .migration import migrate_config
from .received import disarm

RESUMABLE = ("train", "grid", "crossval", "tune", "auto")


def add_record(
    cfg: DictConfig, command: str, arguments: Sequence[str], choices: dict[str, str], grid: Sequence[str] | None = None
) -> None:
    record = {"format_version": FORMAT_VERSION, "package": PACKAGE.name, "command": command}
    started = {"arguments": list(arguments), "grid_arguments": grid and list(grid), "folder": str(Path.cwd())}
    with open_dict(cfg):
        cfg.record = as_text(record | started | {"choices": choices})
    note_references(cfg)


def typed_keys(cfg: DictConfig) -> set[str]:
    return {split_override(argument)[0] for argument in cfg.record.arguments if is_override(argument)}


def _typed_command(cfg: DictConfig) -> str:
    return cfg.record.get("grid_of", "train") if cfg.record.command == "grid" else cfg.record.command


def repeat_command(cfg: DictConfig) -> str:
    """It leaves out run_dir, which is taken, and gives the seed that was drawn."""
    drawn = {"seed=null": f"seed={cfg.get('seed')}"}
    arguments = [drawn.get(word, word) for word in cfg.record.arguments if split_override(word)[0] != "run_dir"]
    return shlex.join([PACKAGE.name, _typed_command(cfg), *arguments])


def resume_command(cfg: DictConfig, run: RunFolder) -> str:
    return shlex.join([PACKAGE.name, _typed_command(cfg), f"resume={run.path}"])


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
    content = OmegaConf.create(as_text(plain(cfg)) if resolve else OmegaConf.to_container(cfg))
    for key, written in references(cfg).items():
        OmegaConf.update(content, key, written, merge=False)
    write_text(run.config, OmegaConf.to_yaml(content))
    if not cfg.record.get("is_received"):
        vouch_for(run.config)


def load_config(run: RunFolder, trusted: bool = False) -> DictConfig:
    """A config that this user's commands did not write may be a stranger's, and is marked `record.is_received`."""
    try:
        cfg = OmegaConf.load(run.config)
        raw: Any = OmegaConf.to_container(cfg)
        version, package = int(raw["record"]["format_version"]), raw["record"]["package"]
    except (OSError, ValueError, KeyError, TypeError, yaml.YAMLError, OmegaConfBaseException) as error:
        raise UserError(f"{run.path} is not a run's folder: it has no config.yaml of ours. Give runs/NAME.") from error
    if version > FORMAT_VERSION:
        raise UserError(
            f"{run.path} has format {version}, newer than the {FORMAT_VERSION} that this code reads. Update it."
        )
    # The project may have been renamed since.
    cfg = OmegaConf.create(OmegaConf.to_yaml(cfg).replace(f"_target_: {package}.", f"_target_: {PACKAGE.name}."))
    assert isinstance(cfg, DictConfig)
    cfg.record.package, cfg.record.is_received = PACKAGE.name, not (trusted or is_vouched_for(run.config))
    if cfg.record.is_received:
        disarm(cfg)
    migrate_config(cfg, version)
    note_references(cfg)
    return cfg
