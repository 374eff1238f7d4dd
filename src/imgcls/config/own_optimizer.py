"""What a module's `configure_optimizers` really uses, and which keys it leaves unread."""

import copy
from collections.abc import Collection
from typing import Any

from omegaconf import DictConfig
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment

from ..data.datamodule import ImageDataModule
from ..errors import UserError
from ..models.module import ClassifierModule
from ..runs.folder import RunFolder
from ..system.files import absolute_path
from .nodes import set_text
from .stored.config_file import typed_keys

_READ_THROUGH = {  # each key, and the attributes of the module that it reaches
    "optimizer": {"make_optimizer"},
    "scheduler": {"make_scheduler"},
    "model.adamw_lr": {"make_optimizer", "lr", "hparams"},
    "model.head_lr_scale": {"head_lr_scale", "hparams"},
    "model.layer_decay": {"layer_decay", "hparams"},
}


class _IdleTrainer(Trainer):
    """One that never fits, and so has no loader to count the steps of."""

    estimated_stepping_batches = 1000


def _try_configuring(module: ClassifierModule, data: ImageDataModule, epochs: int) -> tuple[set[str], str]:
    """The attributes that `configure_optimizers` reads, and what it makes, in words."""
    read = set()

    def noting(self: ClassifierModule, name: str) -> Any:
        read.add(name)
        return object.__getattribute__(self, name)

    trial: Any = copy.copy(module)
    trial.__class__ = type(type(module).__name__, (type(module),), {"__getattribute__": noting})
    trainer: Any = _IdleTrainer(
        accelerator="cpu", devices=1, max_epochs=epochs, logger=False, plugins=[LightningEnvironment()]
    )
    trial.trainer, trainer.datamodule = trainer, data
    trainer.strategy.connect(trial)
    trainer.strategy.setup_optimizers(trainer)

    optimizers = []
    for optimizer in trainer.optimizers:
        rates = {group.get("max_lr", group.get("initial_lr", group.get("lr"))) for group in optimizer.param_groups}
        words = f"{type(optimizer).__name__} at {' and '.join(sorted(map(str, rates)))}"
        optimizers.append(words if rates else "idle optimizer")
    schedules = [type(config.scheduler).__name__ for config in trainer.lr_scheduler_configs] or ["no"]
    return read, f"{', '.join(optimizers)}, {' and '.join(schedules)} schedule"


def require_keys_are_read(
    cfg: DictConfig, module: ClassifierModule, data: ImageDataModule, searched: Collection[str] = ()
) -> None:
    """Refuse a typed or `searched` key that would change nothing. Record the true recipe, and the unread keys."""
    try:
        read, recipe = _try_configuring(module, data, cfg.trainer.max_epochs)
    except Exception:  # it may need more of a fit. If it has a fault, the fit shows that
        return
    if not (unread := [key for key, attributes in _READ_THROUGH.items() if not read & attributes]):
        return
    set_text(
        cfg, "record.own_optimizer", {"recipe": recipe, "unread": unread, "reads_rate": "model.adamw_lr" not in unread}
    )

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
