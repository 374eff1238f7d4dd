"""`data.input_columns`: from a table's cells to the numbers that a model is given, in training and prediction alike."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from ..errors import UserError, some
from ..spec import InputColumn
from ..tables.writer import NUMBER

Cells = Mapping[str, Sequence[str]]  # by the name of their column
Inputs = Mapping[str, Tensor]  # what a model is given beside the images: for each column, images × its features
_MOST_DEVIATIONS = 6  # a mistyped number must not swamp the image
UNKNOWN = -1  # an empty cell among categories, or a category that training did not have
_EMPTY = frozenset({"", "na", "n/a", "nan", "null", "none", "#n/a", "<na>"})  # in a column of numbers


def as_number(cell: str) -> float | None:
    """NaN for an empty cell, and None for text."""
    if cell.lower() in _EMPTY:
        return math.nan
    return float(cell) if NUMBER.fullmatch(cell) and abs(float(cell)) < 1e30 else None


def encode_columns(columns: Sequence[InputColumn], cells: Cells) -> Tensor:
    """Images × columns: a number, or the place of a category."""
    if missing := [column.name for column in columns if column.name not in cells]:
        raise UserError(
            f"The model needs the column {some(missing)} beside each image. Give it a table that has "
            f"{some(column.name for column in columns)}: input=TABLE images=FOLDER, or columns= in Python."
        )
    return (
        torch.tensor([_encode(column, cells[column.name]) for column in columns], dtype=torch.float32).t().contiguous()
    )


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
        gaps = [cell for cell, value in zip(own, _encode(column, own), strict=True) if _is_gap(column, value)]
        unseen = [cell for cell in gaps if cell and column.categories]
        if gaps:
            new = f", and {len(unseen):,} have a category that training lacks ({some(sorted(set(unseen)), 4)})"
            lines.append(
                f"The column {column.name}: {len(gaps) - len(unseen):,} of {len(own):,} cells are empty"
                f"{new if unseen else ''}. The model is told that their value is unknown."
            )
    return lines


def _is_gap(column: InputColumn, value: float) -> bool:
    return value == UNKNOWN if column.categories else math.isnan(value)


def _encode(column: InputColumn, cells: Sequence[str]) -> list[float]:
    if column.categories:
        places = {name: float(place) for place, name in enumerate(column.categories)}
        # A spreadsheet or pandas may have saved the category 3 as 3.0, and true as True.
        resaved = {_resaved(name): place for name, place in places.items()}
        return [places.get(cell, resaved.get(_resaved(cell), UNKNOWN)) for cell in cells]
    numbers = [as_number(cell) for cell in cells]
    if None in numbers:
        raise UserError(
            f"The column {column.name} holds {cells[numbers.index(None)]!r}, and the model was trained on numbers in "
            "it. Write a plain number such as 1234.5, or leave the cell empty."
        )
    return [number for number in numbers if number is not None]


def _resaved(cell: str) -> str | float:
    return float(cell) if NUMBER.fullmatch(cell) else cell.casefold()
