"""`imgcls tune`."""

import json
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from ..config.nodes import plain
from ..config.overrides import split_override
from ..config.own_optimizer import require_keys_are_read
from ..config.resolve import resolve_seed
from ..config.stored.config_file import make_paths_absolute, typed_keys
from ..config.stored_data import split_to_resume
from ..config.values import require_bool, require_int, require_number
from ..errors import UserError
from ..experiments.queue import Queue
from ..experiments.results import Settings, ranking, save_results
from ..experiments.search import Search, Space, read_space
from ..runs.folder import RunFolder
from ..system.console import log
from ..system.files import PACKAGE
from .queueing.job_queue import (
    build_slots,
    compose_job,
    dry_run,
    job_arguments,
    open_folder,
    require_same_data,
    write_experiment,
    write_job,
)
from .steps.lifecycle import announce, recording

_RATE_FACTOR = "lr_factor"  # no key of train: it multiplies the rate that the trial's own model has


def run(cfg: DictConfig) -> Path:
    resolve_seed(cfg)
    make_paths_absolute(cfg)
    trials, prune, space = require_int(cfg, "trials", 1), require_bool(cfg, "prune"), _free_space(cfg)
    data, module = dry_run(cfg, split_to_resume(cfg))
    if not data.prepared.count("val"):
        raise UserError("tune needs a validation split. Raise data.val_fraction above 0.")
    require_same_data(cfg, data, module)
    require_keys_are_read(
        cfg,
        module,
        data,
        searched={"optimizer.lr" if key == _RATE_FACTOR else key: values for key, values in space.items()},
    )
    untuned = {key: cfg.record.choices.get(key, OmegaConf.select(cfg, key)) for key in space}
    untuned |= {_RATE_FACTOR: 1.0} if _RATE_FACTOR in space else {}
    for key, values in space.items():  # a misspelt key or choice is refused before any trial
        for value in getattr(values, "choices", [untuned[key]]):
            _trial_config(cfg, {key: value})
    slots = build_slots(cfg, min(trials, 4))  # with more at once, too few could learn from earlier ones

    name = f"tune_{cfg.record.choices.model}_{data.name}"
    with (
        open_folder(cfg, name, data.prepared.inventory.listing.class_parents, ["trial_[0-9]*", "experiment"]) as folder,
        recording(cfg, folder, resolve=False),
    ):
        search = Search(folder, space, module.metric, cfg.trainer.max_epochs, prune, cfg.seed, module.metric_mode)
        search.start_from(untuned)

        def prepare(job: RunFolder, settings: Settings) -> None:
            log.info(f"{job.path.name}: {' '.join(_as_overrides(settings))}")
            write_job(_trial_config(cfg, settings, "score_test=false"), job)

        def on_epoch(job: RunFolder) -> bool:
            save_results(folder, search.settings())
            return search.should_prune(job)

        queue = Queue(slots, trials, cfg.trainer.max_epochs, on_epoch, search.record, done=search.count_ended())
        queue.run(search.jobs(trials, prepare))
        save_results(folder, search.settings())
        result = ranking(folder, search.settings())
        if best := search.best():
            about = f"The best setting that `{PACKAGE.name} tune` found."
            command = write_experiment(cfg, folder, _trial_config(cfg, best), about, best)
            result.append(f"To train the best: {command}")
        announce(cfg, folder, result)
        queue.raise_failures("They count as failed trials.")
    return folder.path


def _free_space(cfg: DictConfig) -> Space:
    """A typed key is held fixed, and so is a group when one of its keys is typed."""
    typed, space = typed_keys(cfg), read_space(plain(cfg.get("space")) or {})
    free = {key: values for key, values in space.items() if not any(f"{word}.".startswith(f"{key}.") for word in typed)}
    if "optimizer.lr" in {*typed, *space}:
        free.pop(_RATE_FACTOR, None)
    if not free:
        raise UserError("There is nothing to search: every key of `space` is set on the command line. Remove some.")
    if splitting := [key for key in free if key in ("metric", "seed", "data.fold", "data.val_fraction")]:
        raise UserError(f"space.{splitting[0]} would score the trials in different ways. Remove it.")
    return free


def _as_overrides(settings: Settings) -> list[str]:
    return [f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in settings.items()]


def _trial_config(cfg: DictConfig, settings: Settings, *more: str) -> DictConfig:
    own = [word for word in job_arguments(cfg) if split_override(word)[0] != "score_test"]
    keys = {key: value for key, value in settings.items() if key != _RATE_FACTOR}
    job = compose_job(cfg, [*_as_overrides(keys), *more, *own])
    if _RATE_FACTOR not in settings:
        return job
    rate = require_number(job, "optimizer.lr", f"which space.{_RATE_FACTOR} can multiply") * settings[_RATE_FACTOR]
    return _trial_config(cfg, keys | {"optimizer.lr": float(f"{rate:.3g}")}, *more)
