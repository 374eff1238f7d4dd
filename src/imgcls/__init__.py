"""Image classification on PyTorch Lightning and Hydra.

Heavy libraries are imported only when they are needed, so `import imgcls` is instant.
"""

import os
import sys

# `python -m imgcls` puts the current folder first on the path, and that may be downloaded data with a random.py in it.
# This comes before any import that Python has not made already.
if sys.argv[:1] == ["-m"] and sys.orig_argv[-len(sys.argv)].removeprefix("-m") == __name__ and not sys.flags.safe_path:
    del sys.path[0]

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import nn

    from .data.csv import CsvDataModule as CsvDataModule
    from .data.folder import FolderDataModule as FolderDataModule
    from .inference.predictor import Predictor
    from .models.module import ClassifierModule as ClassifierModule

# Or these libraries report to their makers, some as soon as they are imported. The user's own setting wins.
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
os.environ.setdefault("GRADIO_ANALYTICS_ENABLED", "False")

_HOMES = {"ClassifierModule": ".models.module", "CsvDataModule": ".data.csv", "FolderDataModule": ".data.folder"}


def train(*overrides: str) -> Path:
    """Train with the overrides that `imgcls train` takes, and return the run's folder."""
    from .commands.cli import execute

    folder = execute("train", overrides)
    if folder is None:
        raise ValueError("Flags that only print, such as --help and --cfg, belong on the command line.")
    return folder


def load(
    checkpoint: str | Path | Sequence[str | Path],
    device: str = "auto",
    precision: str = "auto",
    tta: bool = False,
    net: "nn.Module | None" = None,
    min_recall: float | None = None,
    positive: str | None = None,
) -> "Predictor":
    """Open a checkpoint file, a run's folder, a cross-validation or a list of these, to predict with.

    `net` is needed only where the model was trained from such an object, and not from a name.
    """
    from .inference.predictor import Predictor

    return Predictor(checkpoint, device, precision, tta, net=net, min_recall=min_recall, positive=positive)


def __getattr__(name: str) -> Any:
    """The Lightning classes are imported at their first use."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
