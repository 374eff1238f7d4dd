"""Keeps best.ckpt and last.ckpt, each always whole."""

import math
from pathlib import Path
from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins import TorchCheckpointIO

from ..errors import UserError, some
from ..evaluation.metrics import gain
from ..models.checkpoint import write_checkpoint
from ..runs.folder import RunFolder
from ..system.console import log


class Checkpoints(Checkpoint):
    """In place of ModelCheckpoint, which forgets the best score when a run's folder is moved."""

    def __init__(self, floor: float | None = None) -> None:
        self.floor = floor
        self.best = (-math.inf, -math.inf)

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        """Lightning would carry on a run that had stopped early."""
        if any(callback.stopped_epoch for callback in trainer.early_stopping_callbacks):
            log.info("This run has stopped early, so it trains no further.")
            trainer.should_stop = True

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        """Write to checkpoints/ in the Trainer's `default_root_dir`."""
        run = RunFolder(Path(trainer.default_root_dir))
        # Best first: a run killed between the two repeats this epoch, and writes both again.
        if trainer.strategy.broadcast(self._is_best(trainer, module)):
            trainer.save_checkpoint(run.best, weights_only=True)
        trainer.save_checkpoint(run.last, weights_only=False)

    def _is_best(self, trainer: Trainer, module: Any) -> bool:
        scores, name = module.epoch_scores(), f"val_{module.metric}"
        if "val_loss" not in scores:
            return not sum(trainer.num_val_batches)  # with no validation, the last epoch is the best
        if name not in scores:
            raise UserError(f"metric={module.metric}, but the module logged no {name}. It logged {some(scores, 20)}.")
        value = gain(module.metric, scores[name], module.metric_mode)
        rank = (-math.inf if math.isnan(value) else value, -scores["val_loss"])  # the loss breaks ties
        floor = -math.inf if self.floor is None else gain(module.metric, self.floor, module.metric_mode)
        if rank <= self.best or rank[0] < floor:
            return False
        self.best = rank
        return True

    def state_dict(self) -> dict[str, Any]:
        """The best score so far goes into last.ckpt."""
        return {"best": self.best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """So a resumed run replaces best.ckpt only with a better one."""
        self.best = state_dict["best"]


class AtomicCheckpointIO(TorchCheckpointIO):
    """A plug-in under which a kill or a full disk leaves the earlier checkpoint whole."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        """Write beside the file, and rename."""
        write_checkpoint(Path(path), checkpoint)
