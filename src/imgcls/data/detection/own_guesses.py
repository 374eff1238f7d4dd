"""Tables of a model's answers. They look like labels, and only `data.extra` may take them for that."""

import re
from pathlib import Path

from ...errors import UserError
from ...runs.folder import RunFolder
from ...runs.outputs import is_own_output

_WITH_PROBABILITIES = re.compile(rb'\W*image_id,.*confidence,"?([^,]*_)?p_')


def holds_guesses(path: Path) -> bool:
    """Whether a run or `predict` wrote it. Without its probabilities, a file that was edited since is the user's."""
    if path.suffix.lower() != ".csv" or not path.is_file():
        return False
    # A run has predictions/val.csv, or predictions/TARGET/val.csv. A round of labelling has two files at its top.
    runs = [folder.parent for folder in path.parents[:2] if folder.name == "predictions"]
    runs += [path.parent] if path.name in ("predictions.csv", "queue.csv") else []
    with path.open("rb") as file:
        has_probabilities = bool(_WITH_PROBABILITIES.match(file.readline(100_000)))
    return has_probabilities or any(map(is_run, runs)) or is_own_output(path)


def is_run(folder: Path) -> bool:
    return RunFolder(folder).config.exists() and RunFolder(folder).log.exists()


def refuse_guesses(path: Path, fix: str = "To train on them beside true labels, give the file to data.extra.") -> None:
    if holds_guesses(path):
        raise UserError(
            f"{path} holds a model's guesses, which are no labels. {fix} If you have checked them, save the ids and "
            "the labels alone in a new file."
        )
