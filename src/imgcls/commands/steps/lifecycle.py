"""What every command with a run's folder does at its start and at its end."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from omegaconf import DictConfig

from ...config.environment import references, shareable
from ...config.nodes import set_text
from ...config.stored.config_file import RESUMABLE, load_config, repeat_command, resume_command, save_config
from ...config.targets import instantiate_partial
from ...data.datamodule import ImageDataModule
from ...errors import JobsFailedError
from ...models.accelerators import describe_hardware
from ...runs.folder import RunFolder
from ...runs.provenance import save_provenance, save_readme
from ...system.console import log, save_log_to
from ...system.processes import Stopped


@contextmanager
def recording(cfg: DictConfig, folder: RunFolder, resolve: bool = True) -> Iterator[None]:
    """Start the folder's files. If the command is then stopped, it says how to carry on."""
    resumable = cfg.record.command in RESUMABLE
    try:
        folder.metrics.unlink(missing_ok=True)
        set_text(cfg, "run_dir", str(folder.path))
        if resumable:
            cfg.resume = None
        save_config(cfg, folder, resolve)
        save_log_to(folder.log)
        log.info(f"Writing to {folder.path}")
        if resumable:
            save_provenance(folder, describe_hardware())
        save_readme(folder, repeat_command(cfg), cfg.record.folder, shareable_note(cfg), [])
        yield
    except (Stopped, OSError, JobsFailedError) as error:
        if resumable and folder.config.exists():
            error.add_note(f"To carry on: {resume_command(cfg, folder)}")
        raise


def shareable_note(cfg: DictConfig) -> str | None:
    return references(cfg).get("note") or cfg.get("note")


def write_report(cfg: DictConfig, folder: RunFolder, data: ImageDataModule, **models: Any) -> None:
    """`models` are the `checkpoint` and `weights` that were scored, unless the folder holds those itself."""
    if cfg.get("report"):
        try:
            settings = shareable(load_config((folder.folds() or [folder])[0]))
            instantiate_partial(cfg.report, "report")(folder, settings, repeat_command(cfg), data, **models)
            log.info(f"Report: {folder.report}")
        except Exception as error:  # the run is done, and a report can be written again
            log.warning(f"The report failed ({error!r}). The run is whole; `imgcls report` shows the cause.")


def announce(cfg: DictConfig, folder: RunFolder, result: Sequence[str]) -> None:
    if changes := " ".join(cfg.record.get("changed_part_way", [])):
        result = [*result, f"The run was resumed with {changes}, so a repeat in one go may give other figures."]
    save_readme(folder, repeat_command(cfg), cfg.record.folder, shareable_note(cfg), result)
    for line in result:
        log.info(line)
    log.info(f"Saved in {folder.path}")
