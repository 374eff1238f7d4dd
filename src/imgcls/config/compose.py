"""Lets Hydra compose the config. The command then runs outside Hydra, which would wrap its errors."""

import re
import sys
import tempfile
from collections.abc import Callable, Sequence

import hydra
from hydra.conf import HydraConf
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ..errors import UserError
from ..system.files import CONFIGS
from ..system.processes import setting_environment
from .groups import groups
from .hints import explain, unknown_key
from .overrides import is_override, quote_override, split_override
from .stored.config_file import add_record
from .stored.resume import resumed_config

_QUIET = ["hydra.run.dir=.", "hydra.output_subdir=null", "hydra/job_logging=none", "hydra/hydra_logging=none"]


def configs_for(command: str, arguments: Sequence[str]) -> list[DictConfig]:
    """How every command, job and call of `imgcls.train` gets its config: the stored one to resume, or Hydra's."""
    others = [argument for argument in arguments if not argument.startswith("resume=")]
    if stored := resumed_config(command, arguments):
        return [stored]
    return compose_jobs(command, others)


def compose_jobs(command: str, arguments: Sequence[str]) -> list[DictConfig]:
    """One config; one for each setting under -m; none where a flag such as --cfg only prints."""
    sweeping = bool({"-m", "--multirun"} & set(arguments))
    if sweeping and command not in ("train", "crossval"):
        raise UserError(
            f"-m goes with `imgcls train` and `imgcls crossval`. Run `imgcls {command}` once for each setting."
        )
    flags = [argument for argument in arguments if not is_override(argument)]
    if flags and not flags[0].startswith("-"):
        raise UserError(f"{flags[0]!r} is not of the form key=value. Put a path that has spaces in quotes.")
    overrides = [quote_override(argument, sweeping) for argument in arguments if is_override(argument)]
    _refuse_contradictions(overrides)
    jobs: list[DictConfig] = []

    def collect(cfg: DictConfig, state: HydraConf) -> None:
        job = OmegaConf.create(OmegaConf.to_container(cfg))
        assert isinstance(job, DictConfig)
        job.pop("hydra", None)
        _refuse_unread_keys(command, job)
        typed = [*state.overrides.task, *(f for f in flags if f not in ("-m", "--multirun"))] if sweeping else arguments
        choices = {group: choice for group, choice in state.runtime.choices.items() if "/" not in group and choice}
        add_record(job, "grid" if sweeping else command, typed, choices, arguments if sweeping else None)
        if sweeping:
            job.record.grid_of = command
        jobs.append(job)

    try:
        _run_hydra_main(command, overrides, flags, collect)
    except (HydraException, OmegaConfBaseException, ValueError) as error:
        raise UserError(explain(error, command, overrides)) from error
    return jobs


def _run_hydra_main(
    command: str, overrides: list[str], flags: list[str], collect: Callable[[DictConfig, HydraConf], None]
) -> None:
    """Hydra's own command line, which knows -m, --cfg and its other flags."""

    @hydra.main(str(CONFIGS), command, version_base="1.3")
    def main(cfg: DictConfig) -> None:
        collect(cfg, HydraConfig.get())

    with tempfile.TemporaryDirectory() as unused:
        argv = [f"imgcls {command}", *overrides, *_QUIET, quote_override(f"hydra.sweep.dir={unused}"), *flags]
        own_argv, sys.argv = sys.argv, argv  # hydra.main takes its arguments from nowhere else
        try:
            with setting_environment(HYDRA_FULL_ERROR="1"):
                main()
        except SystemExit as stop:
            if stop.code:  # argparse knows no such flag
                raise UserError(f"Keys take no dashes: write key=value. See `imgcls {command} --help`.") from None
        finally:
            sys.argv = own_argv
            HydraConfig.instance().cfg = None  # or Lightning would start DDP's ranks with Hydra's arguments


def _refuse_contradictions(overrides: list[str]) -> None:
    values: dict[str, str] = {}
    for override in overrides:
        key, value = split_override(override)
        if key not in groups() and values.setdefault(key, value) != value:
            raise UserError(f"{key} is set twice, to {values[key]} and to {value}. Keep one.")


def _refuse_unread_keys(command: str, cfg: DictConfig) -> None:
    """A key added inside a group reaches a constructor, which checks it. At the top nothing would."""
    added = set(cfg) - set(groups()) - _keys_of(command)
    if added:
        known, text = hydra.compose(command), OmegaConf.to_yaml(cfg)
        for key in map(str, added - set(known)):
            if not re.search(rf"\$\{{{re.escape(key)}\b", text):
                raise UserError(unknown_key(key, known))


def _keys_of(command: str) -> set[object]:
    """At the top of its file, and of train.yaml if it builds on that."""
    own = OmegaConf.load(CONFIGS / f"{command}.yaml")
    return set(own) | (_keys_of("train") if "train" in OmegaConf.select(own, "defaults", default=()) else set())
