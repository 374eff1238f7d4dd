"""Training goes on while a checkpoint is written, and the file holds the moment at which it was asked for."""

import threading
from pathlib import Path

import pytest
import torch

from imgcls.training import checkpoint_io
from imgcls.training.checkpoint_io import AtomicCheckpointIO


def test_a_later_step_does_not_reach_the_file(monkeypatch):
    may_write, write = threading.Event(), checkpoint_io.write_checkpoint
    monkeypatch.setattr(checkpoint_io, "write_checkpoint", lambda *given: may_write.wait(60) and write(*given))
    plugin, weight = AtomicCheckpointIO(), torch.zeros(3)
    with plugin.in_background():
        plugin.save_checkpoint({"state_dict": {"weight": weight}}, "last.ckpt")
    weight += 1
    assert not Path("last.ckpt").exists()
    may_write.set()
    plugin.wait()
    assert torch.load("last.ckpt")["state_dict"]["weight"].tolist() == [0, 0, 0]


def test_a_failed_write_is_raised_and_holds_back_the_next_file(monkeypatch):
    def fail_on_best(path, _):
        if path.stem == "best":
            raise OSError("No space left on device")
        path.touch()

    monkeypatch.setattr(checkpoint_io, "write_checkpoint", fail_on_best)
    plugin = AtomicCheckpointIO()
    with plugin.in_background():
        plugin.save_checkpoint({}, "best.ckpt")
        plugin.save_checkpoint({}, "last.ckpt")
    with pytest.raises(OSError, match="No space"):
        plugin.wait()
    assert not Path("last.ckpt").exists()
