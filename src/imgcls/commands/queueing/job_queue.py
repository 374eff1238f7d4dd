"""What crossval, grids and tune share: checking a config before any job starts, and the queue for it."""

import re
import shlex
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, chdir
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from ...config.compose import compose_jobs
from ...config.environment import references
from ...config.nodes import flatten, plain
from ...config.overrides import split_override
from ...config.resolve import resolve_devices
from ...config.stored.config_file import make_paths_absolute, save_config
from ...config.values import require_choice, require_int
from ...data.datamodule import ImageDataModule
from ...errors import UserError
from ...experiments.launchers import ClusterSlot, Slot, local_slots
from ...models.module import ClassifierModule
from ...runs.folder import RunFolder, new_run
from ...runs.outputs import protected_output
from ...system.files import PACKAGE, write_text
from ...system.hardware import usable_cores
from ...training.devices import choose_accelerator, choose_gpus
from ..train import at_unit_rate, build

_ONE_GPU = ("cuda", "auto", 1)
# In the order of train.yaml. An experiment names each choice, so it stands without the command line.
_GROUPS = ("module", "loss", "optimizer", "scheduler", "augment", "trainer", "logger", "model", "data")
_NOT_FOR_JOBS = re.compile(
    r"run_dir|resume|trials|prune|time_limit|max_models|cross_validate|refit|(queue|space|candidates)(\..*)?"
)


def dry_run(cfg: DictConfig, stored_split: dict[str, str] | None = None) -> tuple[ImageDataModule, ClassifierModule]:
    """Instantiate all that a job will, so that a mistake is refused once, and the cache and weights are ready."""
    cfg = at_unit_rate(cfg)
    if not cfg.queue.cluster:  # a login node lacks the GPUs
        resolve_devices(cfg, take_gpu=False)
    cfg.resume = None  # a queue's folder holds no checkpoint of its own
    data, module, _ = build(cfg, None, stored_split)
    return data, module


def require_same_data(cfg: DictConfig, data: ImageDataModule, module: ClassifierModule) -> None:
    """Finished jobs are not opened again, so they cannot notice a change themselves."""
    digest = data.prepared.digest
    data.prepared.require_digest(cfg.record.get("digest", digest))
    module.require_same_inputs(cfg.record.get("inputs_digest"))
    cfg.record.digest, cfg.record.inputs_digest = digest, module.inputs_digest


def open_folder(
    cfg: DictConfig, name: str, class_parents: Sequence[Path], also_writes: Sequence[str] = ()
) -> AbstractContextManager[RunFolder]:
    if cfg.resume:
        return RunFolder(Path(cfg.resume)).held()
    return new_run(cfg.run_dir, name, class_parents, also_writes)


def job_arguments(cfg: DictConfig) -> list[str]:
    """The command's own, as `imgcls train` takes them, with the seed that was drawn."""
    kept = [word for word in cfg.record.arguments if not _NOT_FOR_JOBS.fullmatch(split_override(word)[0])]
    return [f"seed={cfg.seed}" if word == "seed=null" else word for word in kept]


def compose_job(cfg: DictConfig, arguments: Sequence[str]) -> DictConfig:
    if not Path(cfg.record.folder).is_dir():
        raise UserError(f"This began in {cfg.record.folder}, where its relative paths start. Make that folder again.")
    with chdir(cfg.record.folder):
        (job,) = compose_jobs("train", arguments)
        job.record.is_received = cfg.record.get("is_received", False)
        make_paths_absolute(job)
    return job


def write_job(job: DictConfig, folder: RunFolder) -> RunFolder:
    make_paths_absolute(job)
    save_config(job, folder, resolve=False)  # each job settles its own `auto` values, on its own device
    return folder


def write_experiment(
    cfg: DictConfig, folder: RunFolder, job: DictConfig, about: str, chosen: Collection[str] = ()
) -> str:
    """experiment/best.yaml, with the job's groups and every key that differs from them. Returns the command to run it."""
    choices = {group: job.record.choices.get(group) for group in _GROUPS}  # None after ~logger
    flags = [word for word in job_arguments(cfg) if "=" not in word and not word.startswith("~")]
    plain_choices = compose_job(
        cfg, [*(f"{group}={name}" if name else f"~{group}" for group, name in choices.items()), *flags]
    )
    before, after = (flatten(OmegaConf.to_container(each)) | references(each) for each in (plain_choices, job))
    content: Any = OmegaConf.create({"defaults": [{f"override /{group}": name} for group, name in choices.items()]})
    for key, value in after.items():
        if not key.startswith(("record.", "note")) and (key in chosen or before.get(key, ...) != value):
            OmegaConf.update(content, key, value)
    with protected_output(folder.path / "experiment/best.yaml") as file:  # the user may have edited it
        write_text(file, f"# @package _global_\n# {about}\n{OmegaConf.to_yaml(content)}")
    return shlex.join([PACKAGE.name, "train", "experiment=best", "--config-dir", str(folder.path)])


def build_slots(cfg: DictConfig, total: int, same_trainer: bool = True) -> Sequence[Slot]:
    at_once = None if cfg.queue.jobs == "auto" else require_int(cfg, "queue.jobs", 1)
    if cluster := require_choice(cfg, "queue.cluster", [None, "slurm", "local"]):
        if any(cfg.queue.submitit.get(key, 1) != 1 for key in ("nodes", "tasks_per_node")):
            raise UserError("A job of the queue is one task, which starts its own ranks. Set only its gpus_per_node.")
        return [ClusterSlot(cluster, plain(cfg.queue.submitit))] * (at_once or total)
    trainer = cfg.trainer
    # A job that names its own devices, or takes them all, must see every GPU.
    spread = same_trainer and (choose_accelerator(trainer.accelerator), trainer.strategy, trainer.devices) == _ONE_GPU
    if cfg.queue.gpus != "auto" and not spread:
        raise UserError("queue.gpus needs GPUs, and jobs that take one each. Remove it, or the trainer's device keys.")
    gpus = choose_gpus(plain(cfg.queue.gpus), "queue.gpus") if spread else []
    return local_slots(gpus, min(at_once or len(gpus), total), usable_cores())
