"""Labels that models which never saw them disagree with."""

from ..data.exclusion import write_exclusions
from ..data.tables import write_table
from ..inference.columns import as_rows, prediction_columns
from ..inference.scored import Scored
from ..runs import RunFolder

_EXCLUDED_FROM = 0.9  # surprise: the given label has a probability under 10%


def save_suspects(folder: RunFolder, oof: Scored) -> None:
    """label_issues.csv ranks every mistake; exclude.txt has those that are hardest to put down to the model."""
    task, mistakes = oof.task, oof.mistakes()
    suspects = oof.select(mistakes)
    answers = prediction_columns(task, suspects.predictions)
    columns = {"image_id": suspects.ids, "truth": task.decode(suspects.targets), "label": answers["label"]}
    columns["confidence"] = answers.get("confidence", [""] * len(mistakes))
    write_table(folder.path / "label_issues.csv", list(columns), as_rows(task, columns))
    surprise = task.surprise(oof.predictions, oof.targets)
    write_exclusions(folder.path / "exclude.txt", (oof.ids[at] for at in mistakes if surprise[at] > _EXCLUDED_FROM))
