"""`predict like=`: following a competition's sample submission."""

from pathlib import Path

from ..data.detection.columns import NoFilesError
from ..data.detection.id_finder import ImageFinder
from ..data.samples import Sample
from ..errors import UserError, some
from ..evaluation.columns import title_of
from ..spec import LONE
from ..system.console import log
from ..tables.reader import Table
from ..tables.writer import NUMBER
from ..tasks.kinds import Task
from ..tasks.targets import Tasks
from .inputs import locate_rows


def follow_sample(
    table: Table, inputs: list[Sample], folder: Path, tasks: Tasks, id_column: str | None, probabilities: bool
) -> tuple[list[Sample], list[str]]:
    """The images in the sample's order, and which of our columns fills each of its columns."""
    files = {Path(sample.path).relative_to(folder).as_posix() for sample in inputs if sample.path}
    try:
        samples, position = locate_rows(table, ImageFinder(folder, sorted(files)), id_column)
    except NoFilesError as error:
        raise UserError(
            f"No column of {table.path} names an image of input=. Its first row is {some(table.rows[0])}, and the "
            f"images are {some(sorted(files), 3)}. Check input= and like=."
        ) from error
    if not table.has_header or len(samples) != len(table.rows) or position >= len(table.header):
        raise UserError(f"like={table.path} needs a header, and commas between its columns: image_id,label")
    wanted = {sample.path for sample in samples}
    if faults := [sample.fault.detail for sample in samples if sample.fault]:
        lines = "\n  ".join(faults[:20])
        raise UserError(f"{len(faults):,} ids of {table.path} do not match. Check input= and like=.\n  {lines}")
    if unused := [sample.id for sample in inputs if sample.path not in wanted]:
        log.warning(f"{len(unused):,} images are not in {table.path.name}, and are left out: {some(unused, 4)}")

    inputs_of = {sample.path: sample.inputs for sample in inputs}
    for sample, typed in zip(samples, table.column(position), strict=True):
        sample.id, sample.inputs = typed, inputs_of[sample.path]
    return samples, columns_to_fill(table, position, tasks, probabilities)


def columns_to_fill(table: Table, position: int, tasks: Tasks, probabilities: bool) -> list[str]:
    """For a sample submission whose ids are at this position."""
    others = [at for at in range(len(table.header)) if at != position]
    if LONE not in tasks:
        columns = [_target_column(table, at, tasks) for at in others]
    elif len(others) == 1:
        columns = [_only_column(table, others[0], tasks[LONE], probabilities)]
    else:
        columns = _class_columns(table, others, tasks[LONE])
    return [*columns[:position], "image_id", *columns[position:]]


def _target_column(table: Table, position: int, tasks: Tasks) -> str:
    """Under `data.targets` a column is named for a target, or for one target's class as in `kind_rust`."""
    title = table.header[position]
    if title in tasks:
        return title_of(title, _only_column(table, position, tasks[title], probabilities=False))
    found = [
        f"{name}_p_{own}"
        for name, part in tasks.items()
        for own in part.classes
        if title in (own, f"{name}_{own}", f"{name}_p_{own}")
    ]
    if len(found) != 1:
        raise UserError(
            f"{table.path} has the column {title!r}, which is not one of the model's targets ({some(tasks)}), nor "
            "a class of just one of them. Check like= and checkpoint=."
        )
    return found[0]


def _class_columns(table: Table, positions: list[int], task: Task) -> list[str]:
    titles = [table.header[at] for at in positions]
    if titles and sorted(titles) == sorted(task.classes):
        return [f"p_{title}" for title in titles]
    raise UserError(
        f"{table.path} needs, beside its ids, one label column or a column for each class. It has "
        f"{some([title for title in titles if title not in task.classes])} that the model lacks, and lacks "
        f"{some([name for name in task.classes if name not in titles])}. Check like= and checkpoint=."
    )


def _only_column(table: Table, position: int, task: Task, probabilities: bool) -> str:
    title, cells = table.header[position], set(table.column(position)) - {""}
    unknown = sorted({name for cell in cells for name in task.parse(cell)} - set(task.classes))
    if probabilities and len(task.classes) != 2:
        raise UserError(f"{table.path} has one column to fill: probabilities=true needs two classes. Remove it.")
    if not probabilities and (not task.classes or not unknown):
        return "label"
    fractions = len(task.classes) == 2 and all(NUMBER.fullmatch(cell) and 0 <= float(cell) <= 1 for cell in cells)
    if probabilities or (fractions and (title in task.classes or any(0 < float(cell) < 1 for cell in cells))):
        name = title if title in task.classes else task.classes[1]
        log.info(f"{title} holds probabilities: writing that of {name!r}")
        return f"p_{name}"
    mismatch = f"{table.path} has {some(unknown)} under {title!r}, and the model's classes are {some(task.classes)}."
    if len(cells) > 1:
        raise UserError(f"{mismatch} Check like= and checkpoint=, or train with the competition's labels.")
    log.warning(f"{mismatch} It is taken for a placeholder.")
    return "label"
