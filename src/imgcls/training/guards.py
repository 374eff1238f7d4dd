"""Callbacks that every run has, so that it stops when it should."""

import signal
import threading
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer

from ..errors import DivergedError, UserError
from ..models.module import ClassifierModule

_STEPS_TO_MIX = 30  # a step may mix only now and then


class StopOnNan(Callback):
    """Raises before a checkpoint can be overwritten with NaN."""

    def on_train_start(self, trainer: Trainer, module: ClassifierModule) -> None:
        """Make room for the loss on the CPU."""
        self.latest = torch.zeros((), pin_memory=module.device.type == "cuda")

    def on_train_batch_end(
        self, trainer: Trainer, module: ClassifierModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        """Look at every fourth loss."""
        if batch_idx % 4 == 0 and outputs and "loss" in outputs:
            self.latest.copy_(outputs["loss"], non_blocking=module.device.type == "cuda")
            if not self.latest.isfinite():  # on a GPU this reads an earlier step's loss, and so never waits
                raise DivergedError(trainer.current_epoch)

    def on_train_epoch_end(self, trainer: Trainer, module: ClassifierModule) -> None:
        """Look at the weights, which the last step may have ruined."""
        require_finite_weights(module)


def require_finite_weights(module: ClassifierModule) -> None:
    if not torch.stack([parameter.detach().sum() for parameter in module.parameters()]).isfinite().all():
        raise DivergedError(module.current_epoch)


class RequireMixing(Callback):
    """Refuses a step that was given mixup or CutMix and does not use it."""

    def on_train_start(self, trainer: Trainer, module: ClassifierModule) -> None:
        """Watch for a call."""
        self.steps_left, self.is_used = _STEPS_TO_MIX, False
        if isinstance(module.mixing, torch.nn.Module):
            self.hook = module.mixing.register_forward_hook(self._note_use)

    def _note_use(self, *_: Any) -> None:
        self.is_used = True
        self.hook.remove()

    def on_train_batch_end(self, trainer: Trainer, module: ClassifierModule, *_: Any) -> None:
        """Give up after a few steps."""
        self.steps_left -= 1
        if hasattr(self, "hook") and not self.is_used and (self.steps_left <= 0 or trainer.is_last_batch):
            raise UserError(
                f"The keys under `mixing` would change nothing, as the step of {type(module).__name__} does not call "
                "self.mixing. Remove them, or mix as ClassifierModule.compute_loss does. To leave some epochs unmixed, "
                "set self.mixing.probability = 0 in those."
            )


class KeepSigtermHandler(Callback):
    """Lightning's handler saves nothing, exits with status 0, and under DDP waits for the other ranks."""

    def __init__(self) -> None:
        self.handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, *_: Any) -> None:
        """Put back the handler that the process had, which Lightning replaces at the start of each stage."""
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self.handler)

    def on_validation_start(self, *_: Any) -> None:
        """The same for this stage."""
        self.on_train_start()

    def on_test_start(self, *_: Any) -> None:
        """The same for this stage."""
        self.on_train_start()
