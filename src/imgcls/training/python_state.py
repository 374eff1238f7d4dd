"""What a replay would miss, as it skips all Python: settings that change, and whatever a call does beside computing."""

import pickle
import random
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule, Trainer
from torch import Tensor

_MOST_ITEMS = 100  # of a list or a dict
# Torch's and Lightning's own records, and the scores of the epoch, which change while no step does.
_NO_SETTINGS = {*vars(LightningModule()), "scores", "_hparams_initial"} - {"training", "_hparams"}


def settings_of(owners: Iterable[object]) -> list[object]:
    """Their attributes as plain values, to compare with a later look."""
    return [
        (id(owner), [(name, _plain(value)) for name, value in vars(owner).items() if name not in _NO_SETTINGS])
        for owner in owners
    ]


def _plain(value: object) -> object:
    if isinstance(value, int | float | str):
        return value if value == value else "NaN"
    if isinstance(value, Tensor):
        return value.data_ptr(), value.is_inference() or value._version
    if isinstance(value, list | tuple | deque | dict):
        items = value.items() if isinstance(value, dict) else value
        return len(value), *map(_plain, islice(items, _MOST_ITEMS))
    return type(value)


def random_state(device: torch.device) -> bytes:
    """Of every generator but the device's own, whose draws a replay does make anew."""
    of_torch = None if device.type == "cpu" else torch.get_rng_state().numpy()
    return pickle.dumps((random.getstate(), np.random.get_state(), of_torch))


class _WatchedTrainer:
    """Passes every question on to the Trainer, and notes it."""

    def __init__(self, trainer: Trainer) -> None:
        self.watched, self.asked = trainer, set[str]()

    def __getattr__(self, name: str) -> Any:
        self.asked.add(name)
        return getattr(self.watched, name)


@contextmanager
def questions_to_trainer(owner: Any) -> Iterator[set[str]]:
    """What a module or a DataModule asks its Trainer in here. `self.current_epoch` and `self.log` ask it too."""
    key = "_trainer" if isinstance(owner, LightningModule) else "trainer"
    vars(owner)[key] = watcher = _WatchedTrainer(owner.trainer)
    try:
        yield watcher.asked
    finally:
        vars(owner)[key] = watcher.watched
