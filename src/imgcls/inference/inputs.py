"""What `predict input=` names: a folder, one image, or a table of ids."""

import os
from pathlib import Path

from ..data.detection.columns import find_ids
from ..data.detection.id_finder import ImageFinder
from ..data.finder import find_images
from ..data.samples import Sample, raise_or_warn
from ..errors import UserError, some
from ..system.file_names import is_image_name
from ..tables.reader import Table, read_table


def list_inputs(path: Path, images: Path | None, id_column: str | None, encoding: str) -> tuple[list[Sample], Path]:
    """The images, and the folder that their ids lead from."""
    if path.is_file() and not is_image_name(path.name):
        folder = images or path.parent
        return locate_rows(read_table(path, encoding), folder, id_column)[0], folder
    if images:
        raise UserError(f"images= goes with a table, and input={path} is not one. Remove images=.")
    if path.is_file():
        return [Sample(path.name, str(path), ())], path.parent
    names, findings = find_images(path)
    if not names:
        raise UserError(f"{path} holds no images. It holds {some(sorted(os.listdir(path)))}. Check input=.")
    raise_or_warn(findings, skip_bad_images=False)
    return [Sample(name, os.path.join(path, name), ()) for name in names], path


def locate_rows(table: Table, folder: Path, id_column: str | None) -> tuple[list[Sample], int]:
    """A sample for each row, with its file or its fault; and the position of the ids' column."""
    finder = ImageFinder(folder)
    table, position = find_ids(table, finder, id_column, "id_column")
    samples = [Sample(cell, "", (), row=table.where(at)) for at, cell in enumerate(table.column(position))]
    finder.locate_all(samples, table.path)
    fatal = [sample.fault for sample in samples if sample.fault and sample.fault.severity == "fatal"]
    raise_or_warn(fatal, skip_bad_images=False)
    return samples, position
