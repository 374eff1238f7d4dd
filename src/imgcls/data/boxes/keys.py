"""From the keys of a DataModule, and the model that it may be read for, to the reading of its boxes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ...spec import DataSpec
from ...system.console import log
from ..listing.tables import TableKeys, list_tables
from ..options import DataOptions
from ..samples import Listing
from .annotations import CORNERS, ID, annotation_source
from .corners import titles_for_model
from .rows import BoxRows


def with_boxes(
    keys: TableKeys, header: list[str], is_annotation: bool, titles: list[str], margin: float, model: DataSpec | None
) -> TableKeys:
    """With no `titles`, a model's own are taken, or else a usual set."""
    stored: dict[str, Any] = {"columns": (), "margin": 0 if model else margin}
    stored = model.decisions.get("boxes", stored) if model else stored
    if is_annotation:
        keys, titles = replace(keys, id_column=ID, label_column=keys.label_column or "label"), CORNERS
    titles = titles or titles_for_model(header, stored["columns"])
    if not titles:
        log.warning(
            "The model learned from boxes, so each image is taken for one. Else set data.box_columns or data.boxes."
        )
        return keys
    return replace(keys, row_readers=[*keys.row_readers, BoxRows(titles, stored["margin"])])


def list_annotated_folder(root: Path, options: DataOptions, model: DataSpec | None) -> Listing:
    source, keys = annotation_source(root, None, None, options.encoding), TableKeys(finds_splits=True)
    return list_tables(
        [source], options.task, with_boxes(keys, source.table.header, True, [], options.box_margin, model)
    )
