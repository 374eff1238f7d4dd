"""Checkpoints within an epoch: every few minutes, and when the run is told to stop."""

import math
import time
from functools import partial
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Checkpoint

from ..models.parallel import gather, largest_of_ranks
from ..runs.folder import RunFolder
from ..system.console import log
from ..system.processes import Stopped, stop_signal
from .guards import require_finite_weights


class MidEpochCheckpoints(Checkpoint):
    """Writes last.ckpt between two steps, with each rank's random state and training scores. List it last."""

    def __init__(self, minutes: float | None = None) -> None:
        self.seconds = math.inf if minutes is None else 60 * minutes
        self.saved_at = 0.0
        self.ranks: list[dict[str, Any]] = []  # filled only while a checkpoint is written or taken up

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        """From here on a signal waits for a checkpoint. A run that resumes within an epoch takes that up."""
        self.saved_at = time.monotonic()
        stop_signal.defer()
        if self.ranks:
            # The module's hook comes after all callbacks, and may draw random numbers. No hook follows it.
            module.on_train_start = partial(self._take_up_epoch, trainer, module)

    def _take_up_epoch(self, trainer: Trainer, module: Any) -> None:
        del module.on_train_start
        module.on_train_start()
        for callback in trainer.callbacks:  # type: ignore[attr-defined]
            callback.on_train_epoch_start(trainer, module)  # which Lightning skips for such an epoch
        module.on_train_epoch_start()
        _restore_rank(module, self.ranks[trainer.global_rank])
        self.ranks = []

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        """Save if it is time. A checkpoint has no place for gradients, and Lightning's skips a pending validation."""
        if (batch_idx + 1) % trainer.accumulate_grad_batches or trainer.is_last_batch:
            return
        is_due = time.monotonic() - self.saved_at >= self.seconds
        signal, due = largest_of_ranks([stop_signal.pending, is_due], module.device)
        if signal or due:
            require_finite_weights(module)
            self.ranks = gather([_state_of_rank(module)])
            trainer.save_checkpoint(RunFolder(Path(trainer.default_root_dir)).last, weights_only=False)
            self.ranks = []
            self._after_saving(trainer, signal)

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        """`Checkpoints` has just saved."""
        self._after_saving(trainer, *largest_of_ranks([stop_signal.pending], module.device))

    def _after_saving(self, trainer: Trainer, signal: int) -> None:
        self.saved_at = time.monotonic()
        if signal:
            stop_signal.release()
            if trainer.is_global_zero:  # another rank got the signal. The ranks that we started end with this one
                raise Stopped(signal)

    def on_train_end(self, *_: Any) -> None:
        """A signal stops the process at once again."""
        stop_signal.release()

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        """The same. After a signal, a RuntimeError only says that a worker or a rank has ended first."""
        if not isinstance(exception, RuntimeError):
            stop_signal.pending = 0
        stop_signal.release()

    def on_save_checkpoint(self, trainer: Trainer, module: Any, checkpoint: dict[str, Any]) -> None:
        """Add what only a checkpoint within an epoch needs."""
        if self.ranks:
            checkpoint["mid_epoch"] = self.ranks

    def on_load_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        """Keep that for `on_train_start`, unless the epoch is now cut into other batches."""
        if "mid_epoch" not in checkpoint or trainer.state.fn != "fit":
            return
        _, batches_done = trainer.datamodule.resume_at
        if batches_done:
            self.ranks = checkpoint["mid_epoch"]
            return
        log.info("The batch size or the devices have changed, so the epoch starts again, from the saved weights.")
        loop = checkpoint["loops"]["fit_loop"]
        for epochs in loop["epoch_progress"].values():
            epochs["ready"] = epochs["started"] = epochs["processed"]
        loop["epoch_loop.batch_progress"]["total"]["completed"] += 1  # the batch at whose end it was saved


def _state_of_rank(module: Any) -> dict[str, Any]:
    random = {"cpu": torch.get_rng_state()}
    if module.device.type != "cpu":
        random[module.device.type] = torch.get_device_module(module.device).get_rng_state(module.device)
    return {"random": random, "train_steps": module.train_steps.columns()}


def _restore_rank(module: Any, state: dict[str, Any]) -> None:
    device, random = module.device, state["random"]
    torch.set_rng_state(random["cpu"])
    if device.type != "cpu" and device.type in random:
        torch.get_device_module(device).set_rng_state(random[device.type], device)
    if state["train_steps"]:
        module.train_steps.append(*(column.to(device) for column in state["train_steps"]))
