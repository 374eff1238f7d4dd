"""From the name in `data.task` to its task."""

from ..spec import DataSpec
from .kinds import Binary, Multiclass, Multilabel, Ordinal, Regression, Task
from .several import SeveralTargets

TASKS: dict[str, type[Task]] = {
    "multiclass": Multiclass,
    "binary": Binary,
    "ordinal": Ordinal,
    "multilabel": Multilabel,
    "regression": Regression,
    "targets": SeveralTargets,
}


def task_for(spec: DataSpec) -> Task:
    if spec.targets:
        return SeveralTargets(spec, {name: task_for(own) for name, own in spec.targets.items()})
    return TASKS[spec.task](spec)
