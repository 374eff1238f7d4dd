"""A module with its own `configure_optimizers`: what it really uses, and which keys it leaves unread."""

import copy
from collections.abc import Collection
from typing import Any

from omegaconf import DictConfig
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment

from ..data.datamodule import ImageDataModule
from ..errors import UserError
from ..models.module import ClassifierModule
from ..runs.folder import RunFolder
from ..system.files import absolute_path
from .nodes import set_text
from .stored.config_file import typed_keys


class _ConfiguredError(Exception):
    """Ends a trial before its first step. It carries the optimisers and schedules, in words."""


class _StopWhenConfigured(Callback):
    """Lightning has called `configure_optimizers` by the time that this runs."""

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        """Say what it returned."""
        optimizers = []
        for optimizer in trainer.optimizers:
            rates = {group.get("max_lr", group.get("initial_lr", group.get("lr"))) for group in optimizer.param_groups}
            optimizers.append(f"{type(optimizer).__name__} at {' and '.join(sorted(map(str, rates)))}")
        schedules = [type(config.scheduler).__name__ for config in trainer.lr_scheduler_configs] or ["no"]
        raise _ConfiguredError(f"{', '.join(optimizers)}, {' and '.join(schedules)} schedule")


def require_keys_are_read(
    cfg: DictConfig, module: ClassifierModule, data: ImageDataModule, searched: Collection[str] = ()
) -> None:
    """Refuse a typed or `searched` key that would change nothing. Record the true recipe, and the unread keys."""
    if type(module).configure_optimizers is ClassifierModule.configure_optimizers:
        return

    def configured(**changes: Any) -> str:
        trial = copy.deepcopy(module)
        vars(trial).update(changes)
        trial.hparams.update({name: value for name, value in changes.items() if name in trial.hparams})
        quiet: Any = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
        parts: Any = {"callbacks": [_StopWhenConfigured()], "plugins": [LightningEnvironment()]}
        trainer = Trainer(accelerator="cpu", devices=1, max_epochs=cfg.trainer.max_epochs, **quiet, **parts)
        try:
            trainer.fit(trial, copy.copy(data))
        except _ConfiguredError as description:
            return str(description)
        except Exception:
            if not changes:
                raise
        return "it failed without what was changed"

    recipe, unread = configured(), []
    if configured(make_optimizer=NotImplemented) == recipe:
        unread += ["optimizer"]
    if configured(make_scheduler=NotImplemented) == recipe:
        unread += ["scheduler"]
    reads_rate = "optimizer" not in unread or configured(lr=2 * module.lr + 1e-4) != recipe
    if not reads_rate:
        unread += ["model.adamw_lr"]
    if configured(head_lr_scale=2 * module.head_lr_scale + 1) == recipe:
        unread += ["model.head_lr_scale"]
    set_text(cfg, "record.own_optimizer", {"recipe": recipe, "unread": unread, "reads_rate": reads_rate})

    has_begun = cfg.resume and RunFolder(absolute_path(cfg.resume)).last.exists()
    for key in sorted({*searched, *(() if has_begun else typed_keys(cfg))}):
        if is_unread(cfg, key):
            fix = f"Add ~space.{key}" if key in searched else "Remove it"
            raise UserError(
                f"{key} would change nothing: {type(module).__name__}.configure_optimizers makes {recipe}. {fix}, or "
                "let that method use self.lr, self.make_optimizer and self.make_scheduler."
            )


def is_unread(cfg: DictConfig, key: str) -> bool:
    own = cfg.record.get("own_optimizer")
    if not own or (key == "optimizer.lr" and own.reads_rate):
        return False
    return any(f"{key}.".startswith(f"{unread}.") for unread in own.unread)
