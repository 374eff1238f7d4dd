"""`data.input_columns`: from a table's cells to the numbers that a model is given, in training and prediction alike."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from ..errors import UserError, some
from ..spec import InputColumn
from ..tables.cells import TRUTHS, as_days, as_numbers, is_gap, is_missing, is_placeholder, same_name, why_no_number

Cells = Mapping[str, Sequence[str]]  # by the name of their column
Inputs = Mapping[str, Tensor]  # what a model is given beside the images: for each column, images × its features
_MOST_DEVIATIONS = 6  # a mistyped number must not swamp the image
_LARGEST = 1e30  # that float32 can work with
UNKNOWN = -1  # an empty cell among categories, or a category that training did not have


def encode_columns(columns: Sequence[InputColumn], cells: Cells) -> Tensor:
    """Images × columns: a number, or the place of a category."""
    if missing := [column.name for column in columns if column.name not in cells]:
        raise UserError(
            f"The model needs the column {some(missing)} beside each image. Give it a table that has "
            f"{some(column.name for column in columns)}: input=TABLE images=FOLDER, or columns= in Python."
        )
    values = [encode_column(column, cells[column.name]) for column in columns]
    return torch.tensor(values, dtype=torch.float32).t().contiguous()


def as_inputs(columns: Sequence[InputColumn], encoded: Tensor) -> dict[str, Tensor]:
    """A category becomes one-hot, or all zero if it is unknown. A number is standardised, beside a flag for empty."""
    inputs = {}
    for at, column in enumerate(columns):
        values = encoded[:, at, None]
        if column.categories:
            inputs[column.name] = (values == torch.arange(len(column.categories), device=values.device)).float()
        else:
            standardised = ((values - column.mean) / column.std).clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
            inputs[column.name] = torch.cat(
                [standardised.masked_fill(values.isnan(), 0), values.isnan().float()], dim=1
            )
    return inputs


def describe_gaps(columns: Sequence[InputColumn], cells: Cells) -> list[str]:
    """A line for each column that has empty cells, or categories that training did not have."""
    lines = []
    for column in columns:
        own = cells[column.name]
        gaps = [cell for cell, value in zip(own, encode_column(column, own), strict=True) if _is_gap(column, value)]
        unseen = [cell for cell in gaps if column.categories and not is_gap(cell) and cell not in column.missing]
        if gaps:
            new = f", and {len(unseen):,} have a category that training lacks ({some(sorted(set(unseen)), 4)})"
            lines.append(
                f"The column {column.name}: {len(gaps) - len(unseen):,} of {len(own):,} cells are empty"
                f"{new if unseen else ''}. The model is told that their value is unknown."
            )
    return lines


def _is_gap(column: InputColumn, value: float) -> bool:
    return value == UNKNOWN if column.categories else math.isnan(value)


def encode_column(column: InputColumn, cells: Sequence[str]) -> list[float]:
    if not column.categories:
        return read_values(column, cells)
    places = {name: float(place) for place, name in enumerate(column.categories)}
    retyped = {same_name(name): place for name, place in places.items()}
    found = {cell: places.get(cell, retyped.get(same_name(cell), UNKNOWN)) for cell in set(cells)}
    return [found[cell] for cell in cells]


def read_values(column: InputColumn, cells: Sequence[str]) -> list[float]:
    """Of a column of numbers or dates, with NaN for a gap."""
    missing = set(map(same_name, column.missing))
    cells = ["" if is_missing(cell) or (missing and same_name(cell) in missing) else cell for cell in cells]
    cells, values = [TRUTHS.get(cell.lower(), cell) for cell in cells], []
    for cell, number in zip(cells, as_numbers(cells, column.decimal_mark), strict=True):
        value = as_days(cell) if column.is_date else float(number) if number else None
        if not cell or (number and number[0] == "-" and is_placeholder(number, column.mean, column.std)):
            value = math.nan
        if value is None or abs(value) > _LARGEST:
            fault = f"{cell!r} is not a date such as 2024-12-31" if column.is_date else why_no_number(cell)
            raise UserError(
                f"The column {column.name} is read as {column.kind}s, and {fault}. Mend that cell, or empty it."
            )
        values.append(value)
    return values
