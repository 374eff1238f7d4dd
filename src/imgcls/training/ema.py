"""Validates and saves a moving average of the weights."""

from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from torch import Tensor

from ..errors import SettingError
from ..models.module import ClassifierModule


class Ema(Callback):
    """Lightning's WeightAveraging would leave the average out of best.ckpt, which holds only weights.

    The network holds the live weights while it trains and the average at all other times; `spare` holds
    the other set.
    """

    def __init__(self, decay: float = 0.999) -> None:
        if not 0 < decay < 1:
            raise SettingError(f"callbacks.ema.decay must lie between 0 and 1, not {decay}")
        self.decay = decay
        self.held: list[Tensor] = []
        self.spare: list[Tensor] = []
        self.showing_average = False
        self.step = 0

    def on_train_epoch_start(self, trainer: Trainer, module: ClassifierModule) -> None:
        """The average starts as a copy of the weights, once every callback has prepared them."""
        classifier = module.classifier
        self.held = [tensor for tensor in classifier.net.state_dict().values() if tensor.is_floating_point()]
        in_classifier = set(classifier.parameters())
        added = [weight for weight in module.parameters() if weight.requires_grad and weight not in in_classifier]
        self.held += [
            weight.detach() for weight in (*added, *(classifier.fusion.parameters() if classifier.fusion else ()))
        ]
        self.spare = [tensor.to(module.device, copy=True) for tensor in self.spare + self.held[len(self.spare) :]]
        self.step = trainer.global_step

    def on_train_batch_start(self, *_: Any) -> None:
        """Train the live weights."""
        self._show(average=False)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        """Move the average towards them."""
        if trainer.global_step > self.step:  # not while gradients accumulate
            self.step = trainer.global_step
            decay = min(self.decay, (1 + self.step) / (10 + self.step))  # so a short run forgets its start
            torch._foreach_lerp_(self.spare, self.held, 1 - decay)

    def on_validation_start(self, *_: Any) -> None:
        """Score the average."""
        self._show(average=True)

    def on_train_epoch_end(self, *_: Any) -> None:
        """Save the average."""
        self._show(average=True)

    def _show(self, average: bool) -> None:
        if average != self.showing_average:
            for held, spare in zip(self.held, self.spare, strict=True):
                kept = held.clone()
                held.copy_(spare)
                spare.copy_(kept)
            self.showing_average = average

    def state_dict(self) -> dict[str, Any]:
        """last.ckpt holds the average as its weights, and the live ones here."""
        return {"spare": self.spare, "showing_average": self.showing_average}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take up both sets."""
        self.spare, self.showing_average = state_dict["spare"], state_dict["showing_average"]
