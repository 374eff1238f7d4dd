"""What `predict input=` names: a folder, one image, a table of ids, or containers."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from ..containers.paths import container_at, is_folder, members_below
from ..data.detection.columns import find_ids
from ..data.detection.id_finder import ImageFinder
from ..data.detection.shards import shards_at
from ..data.detection.sources import table_sources
from ..data.finder import find_images, packed_folder, walk_files
from ..data.samples import RowReader, Sample, raise_or_warn
from ..errors import UserError, some
from ..system.file_names import as_utf8, is_image_name
from ..system.files import existing_path
from ..tables.reader import Table


def input_paths(value: str | list[str] | None) -> list[Path]:
    """The key's one path, or its list of them."""
    if isinstance(value, list):
        return [existing_path(each, "input") for each in value or [""]]
    return [existing_path(value, "input")]


def input_table(paths: list[Path], images: Path | None, encoding: str, sheet: str | None) -> Table | None:
    """None for folders and images."""
    if len(paths) > 1 or is_folder(paths[0]) or is_image_name(paths[0].name):
        return None
    return table_sources(paths[0], images, None, encoding, sheet)[0].table


def list_inputs(
    paths: list[Path],
    images: Path | None,
    id_column: str | None,
    encoding: str,
    sheet: str | None = None,
    columns: Sequence[str] = (),
    readers: Sequence[RowReader] = (),
) -> tuple[list[Sample], Path]:
    """The images, and the folder that their ids lead from. Each sample's `inputs` are its cells in the `columns`."""
    if len(paths) == 1:
        samples, folder = _list_input(paths[0], images, id_column, encoding, sheet, columns, readers)
        return [replace(sample, id=as_utf8(sample.id)) for sample in samples], folder
    if tables := [path for path in paths if not (is_folder(path) or is_image_name(path.name) or container_at(path))]:
        raise UserError(f"A list in input= takes folders and images. Give {some(tables)} in a command of its own.")
    files = [each.path for path in paths for each in _list_input(path, images, id_column, encoding, sheet, columns)[0]]
    # The ids start where the paths part, so that two cards may each have an IMG_0001.JPG. Two drives share no folder.
    levels = zip(*(path.parent.parts for path in paths), strict=False)
    shared = [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]
    ids = {file: Path(*Path(file).parts[len(shared) :]).as_posix() for file in files}
    return [Sample(as_utf8(image_id), file, ()) for file, image_id in ids.items()], Path(*shared)


def _list_input(
    path: Path,
    images: Path | None,
    id_column: str | None,
    encoding: str,
    sheet: str | None,
    columns: Sequence[str],
    readers: Sequence[RowReader] = (),
) -> tuple[list[Sample], Path]:
    folder, shards = shards_at(path)
    is_table = not is_folder(path) and not is_image_name(path.name)
    if columns and not is_table:
        raise UserError(
            f"The model needs the columns {some(columns)} beside each image. Give input=TABLE images=FOLDER."
        )
    is_one_archive = shards == [path] and is_folder(path)  # which is read as a folder
    if shards and not (columns or readers or is_one_archive):
        if images:
            raise UserError(f"input={path} holds the pictures itself. Remove images=.")
        return _packed_inputs(path, folder, shards), path if shards == [path] else folder
    if is_table:
        sheets = table_sources(path, images, None, encoding, sheet)
        rows = [locate_rows(each.table, ImageFinder(each.images), id_column, columns, readers)[0] for each in sheets]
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
    table: Table,
    finder: ImageFinder,
    id_column: str | None,
    columns: Sequence[str] = (),
    readers: Sequence[RowReader] = (),
) -> tuple[list[Sample], int]:
    """A sample for each row, with its file or its fault; and the position of the ids' column."""
    for reader in readers:
        table = reader.reshape(table)
    table, position = find_ids(table, finder, id_column, "id_column")
    samples = [Sample(cell, "", (), row=table.where(at)) for at, cell in enumerate(table.column(position))]
    needed = [table.position(name, "The model's input column") for name in columns]
    for sample, row in zip(samples, table.rows, strict=True):
        sample.inputs = tuple(row[at] for at in needed)
    finder.locate_all(samples, table.path)
    for reader in readers:
        reader.read(table, samples)
    fatal = [sample.fault for sample in samples if sample.fault and sample.fault.severity == "fatal"]
    raise_or_warn(fatal, skip_bad_images=False)
    return samples, position
