"""The extras.py that goes beside the script of a model with input columns, boxes or subjects.

It is a copy of the very code that `predict` uses for those, so that the two cannot come to differ.
"""

import ast
import inspect
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

from ...spec import DataSpec, InputColumn
from .. import column_reader

_TITLE = (
    '"""The parts of predict.py that only some models need. They are copied from the code that trained this one."""'
)


def extras_source(spec: DataSpec, columns: Sequence[InputColumn]) -> str:
    """Empty for a model that needs none."""
    imports: set[str] = set()
    definitions: dict[str, str] = {}
    if columns:
        _collect(column_reader, "column_inputs", imports, definitions)
        definitions["COLUMNS"] = "COLUMNS = [\n" + "".join(f"    {column!r},\n" for column in columns) + "]"
    for part in (part for part in ("boxes", "subjects") if part in spec.decisions):
        module = import_module(f".{part}", __package__)
        for name in module.FOR_THE_SCRIPT:
            _collect(module, name, imports, definitions)
    opening = _TITLE + "\n\n" + "\n".join(sorted(imports))
    return "\n\n\n".join([opening, *definitions.values()]) + "\n" if definitions else ""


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
