"""Keeps best.ckpt and last.ckpt, each always whole."""

import io
import math
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins import TorchCheckpointIO

from ..evaluation.metrics import gain
from ..runs.folder import RunFolder
from ..system.console import log
from ..system.files import write_atomically


class Checkpoints(Checkpoint):
    """In place of ModelCheckpoint, which forgets the best score when a run's folder is moved."""

    def __init__(self, floor: float | None = None) -> None:
        self.floor = floor
        self.best = (-math.inf, -math.inf)

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        if any(callback.stopped_epoch for callback in trainer.early_stopping_callbacks):
            log.info("This run has stopped early, so it trains no further.")
            trainer.should_stop = True

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        run = RunFolder(Path(trainer.default_root_dir))
        # Best first: a run killed between the two repeats this epoch, and writes both again.
        if self._is_best(trainer, module.scores, module.metric):
            trainer.save_checkpoint(run.best, weights_only=True)
        trainer.save_checkpoint(run.last, weights_only=False)

    def _is_best(self, trainer: Trainer, scores: dict[str, float], metric: str) -> bool:
        if "val_loss" not in scores:
            return not sum(trainer.num_val_batches)  # with no validation, the last epoch is the best
        value = gain(metric, scores[f"val_{metric}"])
        rank = (-math.inf if math.isnan(value) else value, -scores["val_loss"])  # the loss breaks ties
        if rank <= self.best or (self.floor is not None and rank[0] < gain(metric, self.floor)):
            return False
        self.best = rank
        return True

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict["best"]


class AtomicCheckpointIO(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        content = io.BytesIO()  # written straight to a file, a full disk would surface as an obscure error
        torch.save(checkpoint, content)
        with write_atomically(Path(path), binary=True) as file:
            file.write(content.getbuffer())
