"""How the exported script finds subjects, and joins the outputs of the ONNX file for their images."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...data.subjects import ROW, photos_in_rows, subjects_in_column, subjects_in_ids, views_in
from ...errors import UserError, some
from ...evaluation.subjects.pooling import join

FOR_THE_SCRIPT = ("with_a_row_a_photo", "subjects_in", "joined_outputs")
Columns = Mapping[str, list[str]]
Outputs = dict[str, np.ndarray]


def with_a_row_a_photo(table: Columns, about: dict[str, Any], id_column: str | None) -> tuple[Columns, str | None]:
    """Where each row has several views. Also returns the column of ids."""
    if id_column or not (views := views_in(list(table), about["subjects"])):
        return table, id_column
    rows, photos, names = zip(*photos_in_rows([table[title] for title in views]), strict=True)
    others = {title: [cells[row] for row in rows] for title, cells in table.items() if title not in views}
    return others | {views[0]: list(photos), ROW: list(names)}, views[0]


def subjects_in(
    table: Columns, ids: list[str], about: dict[str, Any], column: str | None, pattern: str | None
) -> list[str] | None:
    """Each image's subject, or None if nothing names them."""
    if pattern:
        return subjects_in_ids(ids, pattern, "--subject-pattern")
    if column and column not in table:
        raise UserError(f"--subject-column needs a table with the column {column}. This one has {some(table, 30)}.")
    if title := next((each for each in (column, about["subjects"].get("column"), ROW) if each in table), None):
        return subjects_in_column(ids, table[title], title)
    naming = "Name them with --subject-column or --subject-pattern"
    if any("positive" in task for task in about.get("targets", {"": about}).values()):
        raise UserError(f"The model's threshold holds only for subjects. {naming}.")
    print(
        f"The model joins the images of a subject, and here each gets an answer of its own. {naming}.", file=sys.stderr
    )
    return None


def joined_outputs(subjects: list[str], outputs: list[Outputs], about: dict[str, Any]) -> dict[str, Outputs]:
    """An image that could not be read has no outputs, and neither has a subject with only such images."""
    members: dict[str, list[Outputs]] = {name: [] for name in subjects}
    for name, own in zip(subjects, outputs, strict=True):
        members[name] += [own] if own else []
    return {name: _joined(own, about) if own else {} for name, own in members.items()}


def _joined(images: list[Outputs], about: dict[str, Any]) -> Outputs:
    outputs = {}
    for target, task in about.get("targets", {"": about}).items():
        prefix = target and f"{target}_"
        name = prefix + ("probabilities" if task["classes"] else "value")
        own = np.stack([each[name] for each in images])
        rows = own.astype(float).round(6) if task["classes"] else own
        (joined,) = join(rows, np.zeros(len(rows), int), task["task"], about["subjects"]["rules"][target])
        outputs[name] = joined if task["classes"] else joined.astype(own.dtype)
        if task["classes"]:
            outputs[prefix + "label"] = _decide(joined.round(6), task)
    return outputs


def _decide(shares: np.ndarray, task: dict[str, Any]) -> np.ndarray:
    """As the file does for a single image."""
    place = task["classes"].index(task["positive"]) if "positive" in task else -1
    is_favoured = place >= 0 and shares[place] >= task["positive_threshold"]
    if task["task"] == "multilabel":
        return (shares > 0.5) | (is_favoured & (np.arange(len(shares)) == place))
    if "cut_points" in task and not is_favoured:
        return np.sum(shares @ np.arange(len(shares)) > np.array(task["cut_points"]))
    return np.array(place if is_favoured else shares.argmax())
