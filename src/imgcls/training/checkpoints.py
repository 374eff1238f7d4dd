"""Saves a run, and takes it up again. best.ckpt and last.ckpt are always whole."""

import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Checkpoint

from ..data.datamodule import data_of
from ..errors import UserError, some
from ..evaluation.metrics import gain
from ..models.module import ClassifierModule
from ..models.parallel import gather, largest_of_ranks, start_vote
from ..runs.folder import RunFolder
from ..system.console import log
from ..system.processes import Stopped, stop_signal
from ..system.wrapping import wrapping
from .checkpoint_io import AtomicCheckpointIO
from .guards import require_finite_weights


class Checkpoints(Checkpoint):
    """In place of ModelCheckpoint, which forgets the best score when a run's folder is moved.

    It writes to checkpoints/ in the Trainer's `default_root_dir`, in this order:

    1. Between two steps it writes last.ckpt, every few `minutes` and when the run is told to stop.
    2. Once the module has scored an epoch, it writes best.ckpt if that is due, and then last.ckpt.
    3. Only after a checkpoint does it let Ctrl-C or SIGTERM stop the run.

    With the `AtomicCheckpointIO` plug-in, training goes on while the files are written.

    Lightning calls a `Checkpoint` after all other callbacks, wherever it is listed.
    """

    def __init__(self, floor: float | None = None, minutes: float | None = None) -> None:
        self.floor, self.seconds = floor, math.inf if minutes is None else 60 * minutes
        self.best = (-math.inf, -math.inf)
        self.saved_at = 0.0
        self.last_vote: Callable[[], list[int]] | None = None  # of the ranks, on whether to save
        self.ranks: list[dict[str, Any]] = []  # filled only while a checkpoint within an epoch is written or taken up
        self.until_restored = ExitStack()

    def on_train_start(self, trainer: Trainer, module: ClassifierModule) -> None:
        """From here on a signal waits for a checkpoint."""
        self.saved_at = time.monotonic()
        stop_signal.defer()
        if any(callback.stopped_epoch for callback in trainer.early_stopping_callbacks):  # Lightning would carry on
            log.info("This run has stopped early, so it trains no further.")
            trainer.should_stop = True
        if self.ranks:
            _start_the_epoch_again(trainer)
            # No hook of a callback comes just before a batch is augmented.
            restore = partial(self._restore_first, module, self.ranks[trainer.global_rank])
            self.until_restored.enter_context(wrapping(data_of(trainer), "for_training", restore))
            self.ranks = []

    def on_train_epoch_start(self, trainer: Trainer, module: ClassifierModule) -> None:
        """The epoch before is saved and logged, so the run may stop."""
        _stop_if_told(trainer, module)

    def on_train_batch_end(
        self, trainer: Trainer, module: ClassifierModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        """Save if it is time. A checkpoint has no place for gradients, and Lightning's skips a pending validation."""
        if (batch_idx + 1) % trainer.accumulate_grad_batches or trainer.is_last_batch:
            return
        is_due = time.monotonic() - self.saved_at >= self.seconds
        vote: Callable[[], list[int]] | None = start_vote([stop_signal.pending, is_due], module.device)
        if trainer.world_size > 1:  # read a step later, when the device has long finished it
            vote, self.last_vote = self.last_vote, vote
        signal, due = vote() if vote else (0, 0)
        _wait_for_files(trainer, only_if_done=True)
        if signal or due:
            require_finite_weights(module)
            self.ranks = gather([_state_of_rank(module)])
            with _in_background(trainer):
                self._save_last(trainer)
            self.ranks = []
        if signal:
            _stop_if_told(trainer, module)

    def on_train_epoch_end(self, trainer: Trainer, module: ClassifierModule) -> None:
        """Best first: a run that is killed between the two repeats this epoch, and writes both again."""
        with _in_background(trainer):
            if trainer.strategy.broadcast(self._is_best(trainer, module)):
                trainer.save_checkpoint(RunFolder(Path(trainer.default_root_dir)).best, weights_only=True)
            self._save_last(trainer)

    def on_train_end(self, trainer: Trainer, module: ClassifierModule) -> None:
        """A signal stops the process at once again. Every rank may now read the files."""
        _wait_for_files(trainer)
        _stop_if_told(trainer, module)
        stop_signal.release()

    def on_exception(self, trainer: Trainer, module: ClassifierModule, exception: BaseException) -> None:
        """The same. After a signal, a RuntimeError only says that a worker or a rank has ended first."""
        if not isinstance(exception, RuntimeError):
            stop_signal.pending = 0
        with suppress(OSError):  # the first error is the one to show
            _wait_for_files(trainer)
        stop_signal.release()

    def on_save_checkpoint(self, trainer: Trainer, module: ClassifierModule, checkpoint: dict[str, Any]) -> None:
        """Within an epoch, add each rank's random state and training scores."""
        if self.ranks:
            checkpoint["mid_epoch"] = self.ranks

    def on_load_checkpoint(self, trainer: Trainer, module: ClassifierModule, checkpoint: dict[str, Any]) -> None:
        """Keep those for `on_train_start`, unless the epoch is now cut into other batches."""
        if "mid_epoch" not in checkpoint or trainer.state.fn != "fit":
            return
        _, batches_done = data_of(trainer).resume_at
        if batches_done:
            self.ranks = checkpoint["mid_epoch"]
            return
        log.info("The batch size or the devices have changed, so the epoch starts again, from the saved weights.")
        loop = checkpoint["loops"]["fit_loop"]
        for epochs in loop["epoch_progress"].values():
            epochs["ready"] = epochs["started"] = epochs["processed"]
        loop["epoch_loop.batch_progress"]["total"]["completed"] += 1  # the batch at whose end it was saved

    def state_dict(self) -> dict[str, Any]:
        """The best score so far goes into last.ckpt."""
        return {"best": self.best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """So a resumed run replaces best.ckpt only with a better one."""
        self.best = state_dict["best"]

    def _restore_first(
        self, module: ClassifierModule, state: dict[str, Any], then: Callable[..., Any], batch: Any
    ) -> Any:
        self.until_restored.close()
        _restore_rank(module, state)
        return then(batch)

    def _save_last(self, trainer: Trainer) -> None:
        trainer.save_checkpoint(RunFolder(Path(trainer.default_root_dir)).last, weights_only=False)
        self.saved_at, self.last_vote = time.monotonic(), None

    def _is_best(self, trainer: Trainer, module: ClassifierModule) -> bool:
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


def _in_background(trainer: Trainer) -> AbstractContextManager[None]:
    plugin = trainer.strategy.checkpoint_io
    return plugin.in_background() if isinstance(plugin, AtomicCheckpointIO) else nullcontext()


def _wait_for_files(trainer: Trainer, only_if_done: bool = False) -> None:
    if isinstance(plugin := trainer.strategy.checkpoint_io, AtomicCheckpointIO):
        plugin.wait(only_if_done)


def _stop_if_told(trainer: Trainer, module: ClassifierModule) -> None:
    (signal,) = largest_of_ranks([stop_signal.pending], module.device)
    if signal:
        _wait_for_files(trainer)
        stop_signal.release()
        if trainer.is_global_zero:  # another rank got the signal. The ranks that we started end with this one
            raise Stopped(signal)


def _start_the_epoch_again(trainer: Trainer) -> None:
    """Or Lightning would call no `on_train_epoch_start` for it. Its count of the batches that are done stays."""
    loop: Any = trainer.fit_loop
    loop.reset_restart_stage()
    for epochs in (loop.epoch_progress.total, loop.epoch_progress.current):
        epochs.ready = epochs.started = epochs.processed


def _state_of_rank(module: ClassifierModule) -> dict[str, Any]:
    random = {"cpu": torch.get_rng_state()}
    if module.device.type != "cpu":
        random[module.device.type] = torch.get_device_module(module.device).get_rng_state(module.device)
    return {"random": random, "train_steps": module.train_steps.columns()}


def _restore_rank(module: ClassifierModule, state: dict[str, Any]) -> None:
    device, random = module.device, state["random"]
    torch.set_rng_state(random["cpu"])
    if device.type != "cpu" and device.type in random:
        torch.get_device_module(device).set_rng_state(random[device.type], device)
    if state["train_steps"]:
        module.train_steps.append(*(column.to(device) for column in state["train_steps"]))
