"""Image classification on PyTorch Lightning and Hydra.

Heavy libraries are imported inside the functions, so `import imgcls` is instant.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .inference.predictor import Predictor

os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")  # or its import goes to the network


def train(*overrides: str) -> Path:
    """Train with the overrides that `imgcls train` takes, and return the run's folder."""
    from .commands.cli import execute

    folder = execute("train", overrides)
    if folder is None:
        raise ValueError("Flags that only print, such as --help and --cfg, belong on the command line.")
    return folder


def load(
    checkpoint: str | Path | Sequence[str | Path], device: str = "auto", precision: str = "auto", tta: bool = False
) -> Predictor:
    """Open a checkpoint file, a run's folder, a cross-validation or a list of these, to predict with."""
    from .inference.predictor import Predictor

    return Predictor(checkpoint, device, precision, tta)
