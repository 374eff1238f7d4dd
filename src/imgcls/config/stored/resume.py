"""`resume=`: the stored config takes the place of a composed one."""

from collections.abc import Sequence

from omegaconf import DictConfig, OmegaConf

from ...errors import UserError, some
from ...runs.folder import RunFolder
from ...runs.outputs import vouch_for
from ...system.console import log
from ...system.files import absolute_path
from ..environment import note_references
from ..nodes import set_text
from ..overrides import PATH_KEYS, override_value, quote_override, split_override
from .config_file import RESUMABLE, load_config
from .received import require_harmless_to_resume

DATA_PATHS = (
    *("data.root", "data.table", "data.images", "data.exclude", "data.extra"),
    *("data.val_table", "data.test_table", "data.corrections"),
)
# What may change without changing what is learned, beside the run's length. Moved data is checked by content.
_MAY_CHANGE = {
    "train": (
        *("trainer.max_epochs", "trainer.accelerator", "trainer.devices", "trainer.precision", "note"),
        *("data.num_workers", "data.cache", "data.batch_size", "checkpoint_minutes"),
        *("data.on_device", "cuda_graph", "trainer.benchmark"),
        *DATA_PATHS,
        *("module.teacher", "module.unlabelled", "score_test", "check_predict"),
    ),
    "grid": ("queue.jobs",),
    "crossval": ("queue.jobs",),
    "tune": ("queue.jobs", "trials"),
    "auto": ("queue.jobs", "time_limit", "max_models", *DATA_PATHS),
}
# With another value of these, a resumed run is no longer what one unbroken command would give.
_AFFECT_THE_RESULT = ("trainer.max_epochs", "trainer.devices", "trainer.precision", "data.batch_size")


def resumed_config(command: str, arguments: Sequence[str]) -> DictConfig | None:
    """None unless the arguments ask to resume. The command that started the run may be repeated beside it."""
    asked = [argument for argument in arguments if split_override(argument)[0] == "resume"]
    if not asked or not (folder := override_value(asked[-1])):
        return None
    if command not in RESUMABLE:
        raise UserError(f"`imgcls {command}` has nothing to resume. Remove resume=.")
    run = RunFolder(absolute_path(OmegaConf.create({"path": str(folder)}).path))
    if run.path.suffix == ".ckpt":
        raise UserError(f"resume= takes a run's folder, such as {run.path.parents[1]}. For weights alone: init_from=.")
    if not run.config.exists():
        if asked[-1].replace("resume", "run_dir", 1) in arguments:  # one command both starts a run and resumes it
            log.info(f"There is nothing to resume in {run.path}, so the run starts afresh.")
            return None
        raise UserError(
            f"There is no run to resume in {run.path}. Check the path. If it was stopped while it read the "
            "images, it has to start afresh: repeat its command."
        )
    trusted = "trust=true" in arguments
    arguments = [argument for argument in arguments if argument not in ("trust=true", "trust=false")]
    cfg = load_config(run, trusted)
    if cfg.record.command not in RESUMABLE:
        raise UserError(f"{run.path} was written by `imgcls {cfg.record.command}`, which has nothing to resume.")
    allowed = _MAY_CHANGE[cfg.record.command]
    for argument in arguments:
        key = split_override(argument)[0]
        may_have_moved = key in allowed and key in PATH_KEYS  # the same relative path, from another folder
        if argument in asked or (argument in cfg.record.arguments and not may_have_moved):
            continue
        if key in allowed and OmegaConf.select(cfg, key, default=...) is not ...:
            if key in _AFFECT_THE_RESULT and override_value(argument) != OmegaConf.select(cfg, key):
                cfg.record.changed_part_way = [*cfg.record.get("changed_part_way", []), argument]
            OmegaConf.update(cfg, key, override_value(argument))
            cfg.record.arguments = [word for word in _raw(cfg) if split_override(word)[0] != key]
            cfg.record.arguments.append(quote_override(argument))
        elif "=" not in argument or override_value(argument) != cfg.record.choices.get(key, OmegaConf.select(cfg, key)):
            raise _refusal(argument, allowed)
    for key in ("resume", "run_dir"):
        set_text(cfg, key, str(run.path))
    note_references(cfg)
    if cfg.record.is_received:
        require_harmless_to_resume(cfg, run.path)
    for job_config in run.path.glob("*/config.yaml") if trusted else []:
        vouch_for(job_config)
    return cfg


def _raw(cfg: DictConfig) -> list[str]:
    return [str(word) for word in OmegaConf.to_container(cfg.record.arguments) or []]


def _refusal(argument: str, allowed: Sequence[str]) -> UserError:
    return UserError(
        f"{argument} differs from the run that is resumed. Only {some(allowed, 20)} may change. "
        "For other settings, start a new run from its weights with init_from=."
    )
