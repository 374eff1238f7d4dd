"""Where a model's rules for joining a subject's images are kept."""

from dataclasses import replace
from pathlib import Path

from ..evaluation.subjects.scoring import stored_rules
from ..models.checkpoint import read_checkpoint, write_checkpoint
from ..runs.folder import RunFolder
from ..tasks.targets import Tasks


def with_rules(tasks: Tasks, entry: Path) -> Tasks:
    """`entry` is a checkpoint, or the folder of a run, a cross-validation or a blend. A folder's rules are for all of it."""
    settings = tasks.spec.decisions["subjects"]
    if entry.is_dir() or "rules" not in settings:
        settings = settings | {
            "rules": stored_rules(RunFolder(entry if entry.is_dir() else entry.parent.parent), tasks)
        }
    return Tasks(replace(tasks.spec, decisions=tasks.spec.decisions | {"subjects": settings}))


def store_rules_in_checkpoint(run: RunFolder, tasks: Tasks) -> None:
    """So that the file predicts the same without its folder."""
    content = read_checkpoint(run.model)
    content["classifier"]["spec"]["decisions"]["subjects"]["rules"] = stored_rules(run, tasks)
    write_checkpoint(run.model, content)
