"""What `predict input=` names: a folder, one image, a table of ids, or containers."""

import os
from collections.abc import Sequence
from pathlib import Path

from ..containers.paths import is_folder, members_below
from ..data.detection.columns import find_ids
from ..data.detection.id_finder import ImageFinder
from ..data.detection.shards import shards_at
from ..data.detection.sources import table_sources
from ..data.finder import find_images, packed_folder, walk_files
from ..data.samples import Sample, raise_or_warn
from ..errors import UserError, some
from ..system.file_names import is_image_name
from ..tables.reader import Table


def list_inputs(
    path: Path, images: Path | None, id_column: str | None, encoding: str, columns: Sequence[str] = ()
) -> tuple[list[Sample], Path]:
    """The images, and the folder that their ids lead from. Each sample's `inputs` are its cells in the `columns`."""
    folder, shards = shards_at(path)
    is_table = not is_folder(path) and not is_image_name(path.name)
    if columns and not is_table:
        raise UserError(
            f"The model needs the columns {some(columns)} beside each image. Give input=TABLE images=FOLDER."
        )
    if shards and not columns and not (shards == [path] and is_folder(path)):  # a single archive is read as a folder
        if images:
            raise UserError(f"input={path} holds the pictures itself. Remove images=.")
        return _packed_inputs(path, folder, shards), path if shards == [path] else folder
    if is_table:
        sheets = table_sources(path, images, None, encoding, sheet=None)
        rows = [locate_rows(sheet.table, sheet.images, id_column, columns)[0] for sheet in sheets]
        return [sample for samples in rows for sample in samples], sheets[0].images
    if images:
        raise UserError(f"images= goes with a table, and input={path} is not one. Remove images=.")
    if not is_folder(path):
        return [Sample(path.name, str(path), ())], path.parent
    path = packed_folder(path)
    names, findings = find_images(path)
    if not names:
        raise UserError(f"{path} holds no images. It holds {some(walk_files(path))}. Check input=.")
    raise_or_warn(findings, skip_bad_images=False)
    return [Sample(name, os.path.join(path, name), ()) for name in names], path


def _packed_inputs(path: Path, folder: Path, shards: list[Path]) -> list[Sample]:
    """With the ids that training gives them."""
    samples = []
    for shard in shards:
        prefix = "" if shards == [path] else f"{shard.relative_to(folder).as_posix()}/"
        names = find_images(shard)[0] if is_folder(shard) else members_below(shard) or []
        samples += [Sample(prefix + name, os.path.join(shard, name), ()) for name in names]
    return samples


def locate_rows(
    table: Table, folder: Path, id_column: str | None, columns: Sequence[str] = ()
) -> tuple[list[Sample], int]:
    """A sample for each row, with its file or its fault; and the position of the ids' column."""
    finder = ImageFinder(folder)
    table, position = find_ids(table, finder, id_column, "id_column")
    samples = [Sample(cell, "", (), row=table.where(at)) for at, cell in enumerate(table.column(position))]
    needed = [table.position(name, "The model's input column") for name in columns]
    for sample, row in zip(samples, table.rows, strict=True):
        sample.inputs = tuple(row[at] for at in needed)
    finder.locate_all(samples, table.path)
    fatal = [sample.fault for sample in samples if sample.fault and sample.fault.severity == "fatal"]
    raise_or_warn(fatal, skip_bad_images=False)
    return samples, position
