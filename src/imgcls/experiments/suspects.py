"""Labels that models which never saw them disagree with."""

from ..data.editing.exclusion import write_exclusions
from ..evaluation.columns import answer_columns, as_rows
from ..evaluation.label_support import label_support, ranked_suspects
from ..evaluation.scored import Scored
from ..runs.folder import RunFolder
from ..runs.outputs import protected_output
from ..tables.writer import write_table

_EXCLUDED_BELOW = 0.2  # the given label's support, as a share of a blind guess's
_MOST_OF_A_CLASS = 0.5


def save_suspects(folder: RunFolder, oof: Scored, excluded: list[str], subjects: dict[str, str]) -> None:
    """label_issues.csv ranks every mistake; exclude.txt adds to `excluded` those hardest to blame on the model."""
    rows: list[list[str]] = []
    doubted = []
    for name, own in oof.by_target().items():
        task, mistakes = own.task, ranked_suspects(own)
        suspects = own.select(mistakes)
        answers = answer_columns(task, suspects.predictions)
        ids = {"subject": [subjects[each] for each in suspects.ids]} if subjects else {"image_id": suspects.ids}
        columns = {**ids, "truth": task.decode(suspects.targets), "label": answers["label"]}
        columns["confidence"] = answers.get("confidence", [""] * len(mistakes))
        if name:
            columns["target"] = [name] * len(mistakes)
        rows += as_rows(task.spec, columns)
        doubted += [own.ids[at] for at in _to_exclude(own, mistakes)]
    if subjects:
        names = {subjects[image_id] for image_id in doubted}
        doubted = [image_id for image_id, name in subjects.items() if name in names]
    with protected_output(folder.path / "label_issues.csv") as file:  # users edit both of these files
        write_table(file, list(columns), rows)
    if not (path := folder.path / "exclude.txt").exists():
        write_exclusions(path, [*excluded, *dict.fromkeys(doubted)])


def _to_exclude(oof: Scored, mistakes: list[int]) -> list[int]:
    task, support = oof.task, label_support(oof)
    answers_possible = 2 if task.several_labels else max(2, len(task.classes))
    room = task.class_counts(oof.targets) * _MOST_OF_A_CLASS
    chosen = []
    for at in mistakes:
        taken = task.class_counts(oof.targets[at : at + 1])
        if support[at] < _EXCLUDED_BELOW / answers_possible and (taken <= room).all():
            room -= taken
            chosen.append(at)
    return chosen
