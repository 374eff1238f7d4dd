"""Image classification on PyTorch Lightning and Hydra.

Heavy libraries are imported only when they are needed, so `import imgcls` is instant.
"""

from __future__ import annotations

import os
import sys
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

os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")  # or its import goes to the network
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
    net: nn.Module | None = None,
) -> Predictor:
    """Open a checkpoint file, a run's folder, a cross-validation or a list of these, to predict with.

    `net` is needed only where the model was trained from such an object, and not from a name.
    """
    from .inference.predictor import Predictor

    return Predictor(checkpoint, device, precision, tta, net=net)


def __getattr__(name: str) -> Any:
    """The Lightning classes are imported at their first use."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


class _EarlierImportPaths:
    """Python asks this last, for a module of ours that it cannot find. compat/ knows where earlier ones went."""

    def find_spec(self, name: str, *_: Any) -> Any:
        if not name.startswith(f"{__name__}.") or name.startswith(f"{__name__}.compat"):
            return None
        return import_module(".compat.imports", __name__).find_moved(name)


sys.meta_path.append(_EarlierImportPaths())
