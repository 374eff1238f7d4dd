"""Import paths of release 4606fcc whose files have moved or been replaced."""

import sys
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType

from ..system.files import PACKAGE

_BUILDERS = ["compat.builders"]
# The first module of a list stands in for the old one. Any others add the names that it lacks.
MOVED = {
    "console": ["system.console"],
    "files": ["system.files"],
    "hardware": ["system.hardware"],
    "memory": ["system.memory"],
    "processes": ["system.processes"],
    "intervals": ["evaluation.intervals"],
    "metrics": ["evaluation.metrics"],
    "inference.scored": ["evaluation.scored"],
    "data.tables": ["data.table_reader", "data.table_writer"],
    "models.optimizers": ["compat.training"],
    "training.results": ["compat.training", "runs.splits"],
    "training.provenance": ["runs.provenance"],
    "commands.jobs": ["commands.job_queue", "compat.builders"],
    "commands.build": [],
    **{f"commands.build.{name}": _BUILDERS for name in ("data", "model", "module", "objects", "trainer", "training")},
}


def find_moved(name: str) -> ModuleSpec | None:
    homes = MOVED.get(name.partition(".")[2])
    return None if homes is None else ModuleSpec(name, _Redirect(homes), is_package=not homes)


class _Redirect(Loader):
    """Puts the new module in the old one's place, so that both paths give the very same objects."""

    def __init__(self, homes: list[str]) -> None:
        self.homes = homes

    def exec_module(self, module: ModuleType) -> None:
        if not self.homes:
            return
        first, *others = (import_module(f"{PACKAGE.name}.{home}") for home in self.homes)
        for other in others:
            for name, value in vars(other).items():
                vars(first).setdefault(name, value)
        sys.modules[module.__name__] = first
