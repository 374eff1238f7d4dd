"""The columns.py that goes beside the script of a model with input columns.

It is a copy of the very code with which `predict` reads cells, so that the two cannot come to differ.
"""

import ast
import inspect
import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from types import ModuleType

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


def columns_source(columns: Sequence[InputColumn]) -> str:
    imports: set[str] = set()
    definitions: dict[str, str] = {}
    _collect(sys.modules[__name__], "column_inputs", imports, definitions)
    definitions["COLUMNS"] = "COLUMNS = [\n" + "".join(f"    {column!r},\n" for column in columns) + "]"
    title = '"""Reads the cells of the input columns for predict.py, with the code that read them in training."""'
    return "\n\n\n".join([title + "\n\n" + "\n".join(sorted(imports)), *definitions.values()]) + "\n"


def _collect(module: ModuleType, name: str, imports: set[str], definitions: dict[str, str]) -> None:
    """Add the source of a name in the module, after that of all the names which it uses."""
    lines = inspect.getsource(module).splitlines()
    for node in ast.parse("\n".join(lines)).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in (alias for alias in node.names if name == (alias.asname or alias.name)):
                if isinstance(node, ast.Import):
                    imports.add(f"import {ast.unparse(alias)}")
                elif node.level:
                    origin = import_module("." * node.level + (node.module or ""), module.__package__)
                    _collect(origin, alias.name, imports, definitions)
                else:
                    imports.add(f"from {node.module} import {ast.unparse(alias)}")
        elif name == _defined_by(node) and name not in definitions:
            for used in sorted({part.id for part in ast.walk(node) if isinstance(part, ast.Name)} - {name}):
                _collect(module, used, imports, definitions)
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            definitions[name] = "\n".join(lines[first - 1 : node.end_lineno])


def _defined_by(node: ast.stmt) -> str:
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
    return node.name if isinstance(node, ast.FunctionDef | ast.ClassDef) else ""
