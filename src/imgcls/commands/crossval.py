"""`imgcls crossval`."""

import copy
from dataclasses import replace
from pathlib import Path

from omegaconf import DictConfig

from ..config.environment import shareable
from ..config.nodes import set_text
from ..config.resolve import resolve_seed
from ..config.stored.config_file import load_config, make_paths_absolute, typed_keys
from ..config.stored_data import split_to_resume
from ..data.datamodule import ImageDataModule
from ..data.preparing.columns_alone import predict_from_columns
from ..data.preparing.split_files import save_corrections
from ..data.preparing.splits import count_own_folds
from ..errors import UserError
from ..evaluation.advice import advise
from ..evaluation.scorer import summarise
from ..experiments.crossval import pool_folds, which_to_report
from ..experiments.queue import Queue
from ..runs.folder import RunFolder
from ..system.console import log
from ..system.files import write_json
from .queueing.job_queue import build_slots, dry_run, job_arguments, open_folder, require_same_data, write_job
from .steps.lifecycle import announce, recording, write_report


def run(cfg: DictConfig) -> Path:
    if typed := typed_keys(cfg) & {"data.fold", "data.val_fraction"}:
        raise UserError(f"crossval validates on every fold in turn. Remove {typed.pop()}; data.folds says how many.")
    resolve_seed(cfg)
    make_paths_absolute(cfg)
    data, module = dry_run(_fold_config(cfg, 0), split_to_resume(cfg))
    require_same_data(cfg, data, module)
    inventory, count = data.prepared.inventory, _count_folds(cfg, data)
    slots = build_slots(cfg, count)
    name = f"crossval_{cfg.record.choices.model}_{data.name}"
    with (
        open_folder(cfg, name, inventory.listing.class_parents, ["fold_[0-9]*"]) as folder,
        recording(cfg, folder, resolve=False),
    ):
        save_corrections(folder, inventory.listing.corrections)
        folds = [RunFolder(folder.path / f"fold_{number}") for number in range(count)]
        for number, fold in enumerate(folds):
            if not fold.config.exists():
                write_job(_fold_config(cfg, number), fold)
        log.info(f"Cross-validating over {count} folds; the counts above are fold 0's")
        queue = Queue(slots, count, cfg.trainer.max_epochs)
        queue.run(folds)
        queue.raise_failures("Resuming tries them again.")

        dealt = zip(inventory.samples, inventory.is_seen, strict=True)
        learned = sum(is_seen and each.split not in ("test", "extra") and each.fold is None for each, is_seen in dealt)
        splits = [[own.get(each.id, "") for each in inventory.samples] for own in map(RunFolder.read_splits, folds)]
        metrics = pool_folds(
            folder, inventory.listing.excluded, int(learned), predict_from_columns(data.prepared, splits)
        )
        write_json(folder.metrics, metrics)
        write_report(cfg, folder, data)
        names = list(dict.fromkeys([*data.prepared.tasks.headline, metrics["metric"]]))
        spreads = [
            f"folds: {name} {over['mean']:.4f} ± {over['std']:.4f} (mean ± sd of {count})"
            for name in names
            if (over := metrics["folds"].get(name)) and metrics["oof"]["rests_on"]["is_fair"]
        ]
        hint = "Suspect labels are ranked in label_issues.csv; data.exclude takes exclude.txt."
        to_report = which_to_report(metrics, "early_stopping" in cfg.callbacks)
        advice = advise(folder, shareable(load_config(folds[0])))
        announce(cfg, folder, [*summarise(metrics, names), *spreads, to_report, *advice, hint])
    return folder.path


def _fold_config(cfg: DictConfig, number: int) -> DictConfig:
    job = copy.deepcopy(cfg)
    job.data.fold, job.record.command, job.resume = number, "train", None
    set_text(job, "record.arguments", [*job_arguments(cfg), f"data.fold={number}"])
    return job


def _count_folds(cfg: DictConfig, data: ImageDataModule) -> int:
    inventory = data.prepared.inventory
    own = count_own_folds(inventory.samples)
    if own and "data.folds" in typed_keys(cfg) and cfg.data.folds != own:
        raise UserError(f"data.folds={cfg.data.folds}, but data.split_column has {own} folds. Remove one of the keys.")
    for fold in range(count := own or cfg.data.folds):
        splits, _ = inventory.split(replace(data.options, fold=fold))
        if "train" not in splits or "val" not in splits:
            raise UserError(f"There are too few images, or groups of them, to fill {count} folds. Lower data.folds.")
    return count
