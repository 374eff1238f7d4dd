"""Labels that models which never saw them disagree with."""

from ..data.exclusion import write_exclusions
from ..data.tables import write_table
from ..inference.columns import as_rows, prediction_columns
from ..inference.scored import Scored
from ..runs import RunFolder

_EXCLUDED_BELOW = 0.2  # the given label's probability, as a share of a blind guess's


def save_suspects(folder: RunFolder, oof: Scored, excluded: list[str]) -> None:
    """label_issues.csv ranks every mistake; exclude.txt adds to `excluded` those hardest to blame on the model."""
    task, mistakes = oof.task, oof.mistakes()
    suspects = oof.select(mistakes)
    answers = prediction_columns(task, suspects.predictions)
    columns = {"image_id": suspects.ids, "truth": task.decode(suspects.targets), "label": answers["label"]}
    columns["confidence"] = answers.get("confidence", [""] * len(mistakes))
    write_table(folder.path / "label_issues.csv", list(columns), as_rows(task, columns))
    answers_possible = 2 if task.several_labels else max(2, len(task.classes))
    unlikely = 1 - task.surprise(oof.predictions, oof.targets) < _EXCLUDED_BELOW / answers_possible
    if not (path := folder.path / "exclude.txt").exists():  # users edit it
        write_exclusions(path, [*excluded, *(oof.ids[at] for at in mistakes if unlikely[at])])
