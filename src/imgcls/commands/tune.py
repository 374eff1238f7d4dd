"""`imgcls tune`."""

import json
import shlex
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from ..config.environment import references
from ..config.nodes import flatten, plain
from ..config.overrides import split_override
from ..config.own_optimizer import require_keys_are_read
from ..config.resolve import resolve_seed
from ..config.stored import make_paths_absolute, typed_keys
from ..config.values import require_bool, require_int
from ..errors import UserError
from ..experiments.queue import Queue
from ..experiments.results import Settings, ranking, save_results
from ..experiments.search import Search, Space, read_space
from ..runs.folder import RunFolder
from ..runs.outputs import protected_output
from ..system.console import log
from ..system.files import PACKAGE, write_text
from .job_queue import build_slots, compose_job, dry_run, job_arguments, open_folder, require_same_data, write_job
from .lifecycle import announce, recording

# In the order of train.yaml. The experiment names each choice, so it stands without the command line.
_GROUPS = ("module", "loss", "optimizer", "scheduler", "augment", "trainer", "logger", "model", "data")


def run(cfg: DictConfig) -> Path:
    resolve_seed(cfg)
    make_paths_absolute(cfg)
    trials, prune, space = require_int(cfg, "trials", 1), require_bool(cfg, "prune"), _free_space(cfg)
    data, module = dry_run(cfg)
    if not data.count("val"):
        raise UserError("tune needs a validation split. Raise data.val_fraction above 0.")
    require_same_data(cfg, data, module)
    require_keys_are_read(cfg, module, data, searched=space)
    untuned = {key: cfg.record.choices.get(key, OmegaConf.select(cfg, key)) for key in space}
    for key, values in space.items():  # a misspelt key or choice is refused before any trial
        for value in getattr(values, "choices", [untuned[key]]):
            _trial_config(cfg, {key: value})
    slots = build_slots(cfg, min(trials, 4))  # with more at once, too few could learn from earlier ones

    name = f"tune_{cfg.record.choices.model}_{data.name}"
    with (
        open_folder(cfg, name, data.listing.class_parents, ["trial_[0-9]*", "experiment"]) as folder,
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
            with protected_output(folder.path / "experiment/best.yaml") as file:  # the user may have edited it
                write_text(file, _experiment(cfg, best))
            command = shlex.join([PACKAGE.name, "train", "experiment=best", "--config-dir", str(folder.path)])
            result.append(f"To train the best: {command}")
        announce(cfg, folder, result)
        queue.raise_failures("They count as failed trials.")
    return folder.path


def _free_space(cfg: DictConfig) -> Space:
    """A typed key is held fixed, and so is a group when one of its keys is typed."""
    typed, space = typed_keys(cfg), read_space(plain(cfg.get("space")) or {})
    free = {key: values for key, values in space.items() if not any(f"{word}.".startswith(f"{key}.") for word in typed)}
    if not free:
        raise UserError("There is nothing to search: every key of `space` is set on the command line. Remove some.")
    if splitting := [key for key in free if key in ("metric", "seed", "data.fold", "data.val_fraction")]:
        raise UserError(f"space.{splitting[0]} would score the trials in different ways. Remove it.")
    return free


def _as_overrides(settings: Settings) -> list[str]:
    return [f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in settings.items()]


def _trial_config(cfg: DictConfig, settings: Settings, *more: str) -> DictConfig:
    own = [word for word in job_arguments(cfg) if split_override(word)[0] != "score_test"]
    return compose_job(cfg, [*_as_overrides(settings), *more, *own])


def _experiment(cfg: DictConfig, best: Settings) -> str:
    """The chosen groups, and every key that differs from what they give."""
    tuned = _trial_config(cfg, best)
    choices = {group: tuned.record.choices[group] for group in _GROUPS}
    flags = [word for word in job_arguments(cfg) if "=" not in word and not word.startswith("~")]
    plain_choices = compose_job(cfg, [*(f"{group}={choice}" for group, choice in choices.items()), *flags])
    before, after = (flatten(OmegaConf.to_container(each)) | references(each) for each in (plain_choices, tuned))
    content: Any = OmegaConf.create({"defaults": [{f"override /{group}": name} for group, name in choices.items()]})
    for key, value in after.items():
        if not key.startswith(("record.", "note")) and (key in best or before.get(key, ...) != value):
            OmegaConf.update(content, key, value)
    return f"# @package _global_\n# The best setting that `{PACKAGE.name} tune` found.\n{OmegaConf.to_yaml(content)}"
