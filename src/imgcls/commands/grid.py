"""`imgcls train -m` and `imgcls crossval -m`."""

import copy
import re
from pathlib import Path

from omegaconf import DictConfig

from ..config.nodes import plain, set_text
from ..config.overrides import is_override, override_value, split_override
from ..data.datamodule import ImageDataModule
from ..errors import UserError
from ..experiments.queue import Queue
from ..experiments.results import Settings, ranking, save_results
from ..runs.folder import RunFolder
from .queueing.job_queue import build_slots, dry_run, job_arguments, open_folder, write_job
from .steps.lifecycle import announce, recording

_DEVICE_KEYS = {"trainer", "trainer.accelerator", "trainer.devices", "trainer.strategy"}


def run(*configs: DictConfig) -> Path:
    """A config for each setting; or, to resume, the one that the grid stored."""
    cfg = copy.deepcopy(configs[0])
    jobs: dict[str, DictConfig] = {}
    name, class_parents = "grid", []
    if not cfg.resume:
        data = _first_that_builds(configs)
        name, class_parents = f"grid_{data.name}", data.prepared.inventory.listing.class_parents
        varied = _varied_settings(configs)
        jobs = {_job_name(number, settings): configs[number] for number, settings in enumerate(varied)}
        set_text(cfg, "record.jobs", dict(zip(jobs, varied, strict=True)))
        set_text(cfg, "record.arguments", plain(cfg.record.grid_arguments))
    runs: dict[str, Settings] = plain(cfg.record.jobs)
    slots = build_slots(cfg, len(runs), same_trainer=not any(_DEVICE_KEYS & set(each) for each in runs.values()))

    with open_folder(cfg, name, class_parents, list(jobs)) as folder:
        for job_name, job in jobs.items():
            job.record.command, job.record.grid_arguments = job.record.grid_of, None
            set_text(job, "record.arguments", job_arguments(job))
            write_job(job, RunFolder(folder.path / job_name))
        with recording(cfg, folder, resolve=False):

            def update(_: RunFolder) -> None:
                save_results(folder, runs)

            queue = Queue(slots, len(runs), cfg.trainer.max_epochs, on_epoch=update, on_end=update)
            queue.run(RunFolder(folder.path / job_name) for job_name in runs)
            announce(cfg, folder, ranking(folder, runs))
            queue.raise_failures("Resuming tries them again.")
    return folder.path


def _first_that_builds(configs: tuple[DictConfig, ...]) -> ImageDataModule:
    """A mistake that every setting shares is refused here. One setting's own fails that job alone."""
    errors = []
    for cfg in configs:
        try:
            return dry_run(cfg)[0]
        except UserError as error:
            errors.append(error)
    raise errors[0]


def _varied_settings(configs: tuple[DictConfig, ...]) -> list[Settings]:
    typed = [
        {split_override(word)[0]: override_value(word) for word in cfg.record.arguments if is_override(word)}
        for cfg in configs
    ]
    keys = [key for key in typed[0] if any(other.get(key) != typed[0][key] for other in typed)]
    if fixed := [key for key in keys if key.partition(".")[0] in ("run_dir", "queue")]:
        raise UserError(f"{fixed[0]} belongs to the whole grid. Give it one value, in quotes if it has a comma.")
    return [{key: settings[key] for key in keys} for settings in typed]


def _job_name(number: int, settings: Settings) -> str:
    parts = [f"{number:02}", *(f"{key.rpartition('.')[2]}-{Path(str(value)).name}" for key, value in settings.items())]
    return re.sub(r"[^\w.+-]+", "-", "_".join(parts))[:60].rstrip(".-")
