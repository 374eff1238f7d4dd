"""From a table's cells to the inputs of an ONNX file. The exported script gets a copy of this code."""

import sys
from collections.abc import Mapping, Sequence

import numpy as np

from ..errors import UserError, some
from ..spec import InputColumn
from ..tables.cells import same_name
from ..tasks.input_columns import describe_gaps, encode_column

COLUMNS: list[InputColumn] = []  # the copy has those of its model


def column_inputs(table: Mapping[str, Sequence[str]]) -> dict[str, np.ndarray]:
    """What the ONNX file takes for each column of the model, from a table's cells."""
    cells, inputs = {}, {}
    for column in COLUMNS:
        titles = [title for title in table if same_name(title) == same_name(column.name)]
        if column.name not in titles and len(titles) != 1:
            needed = some(each.name for each in COLUMNS)
            raise UserError(f"The model needs the column {column.name} beside each image. Give a table with {needed}.")
        cells[column.name] = table[column.name if column.name in titles else titles[0]]
        inputs[column.name] = as_onnx_input(column, np.array(encode_column(column, cells[column.name]), np.float32))
    for line in describe_gaps(COLUMNS, cells):
        print(line, file=sys.stderr)
    return inputs


def as_onnx_input(column: InputColumn, values: np.ndarray) -> np.ndarray:
    """The file takes each category as its text."""
    return np.array([*column.categories, ""], object)[values.astype(int)] if column.categories else values
