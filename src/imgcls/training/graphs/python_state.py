"""What a replay would miss, as it skips all Python: settings that change, and whatever a call does beside computing."""

import pickle
import random
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import is_dataclass
from itertools import islice
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule, Trainer
from torch import Tensor, nn

_MOST_ITEMS = 100  # of a list or a dict
# Torch's and Lightning's own records, and the scores of the epoch, which change while no step does.
_NO_SETTINGS = {*vars(LightningModule()), "scores", "_hparams_initial"} - {"training", "_hparams"}


def settings_of(owners: Iterable[object]) -> list[object]:
    """Their attributes as plain values, to compare with a later look."""
    settings: list[object] = []
    for owner in owners:
        own = {name: _plain(value) for name, value in vars(owner).items() if name not in _NO_SETTINGS}
        settings += [id(owner), own]
        if isinstance(owner, nn.Module):  # a replay reads and changes these, so only their place matters
            settings += [tensor.data_ptr() for tensor in (*owner.buffers(False), *owner.parameters(False))]
    return settings


def _plain(value: object) -> object:
    if isinstance(value, int | float | str | np.generic):
        return value if value == value else "NaN"
    if isinstance(value, Tensor):
        return value.data_ptr(), value.is_inference() or value._version
    if isinstance(value, random.Random | np.random.Generator | np.random.RandomState | torch.Generator):
        return pickle.dumps(value)
    if isinstance(value, SimpleNamespace) or is_dataclass(value):
        return _plain(getattr(value, "__dict__", None))
    if isinstance(value, list | tuple | deque | Mapping):
        items = value.items() if isinstance(value, Mapping) else value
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
