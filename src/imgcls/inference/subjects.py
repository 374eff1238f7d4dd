"""`predict subject_column=` and `subject_pattern=`: one row for each subject."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import torch

from ..data.samples import Sample
from ..data.subjects import SubjectRows, subjects_in_ids, views_in
from ..errors import UserError, some
from ..evaluation.subjects.scoring import join_targets
from ..models.calibration import best_thresholds
from ..runs.groups import numbered
from ..system.console import log
from ..tables.reader import Table
from ..tasks.targets import Tasks
from .answers import Answers
from .held_out import shared_predictions
from .submission import columns_to_fill


class Subjects:
    """Which images belong together, by a table's `reader` or by a `pattern`, and their joined answers."""

    def __init__(self, tasks: Tasks, reader: SubjectRows | None, pattern: str | None) -> None:
        self.tasks, self.reader, self.pattern = tasks, reader, pattern
        self.order: list[str] = []  # of the rows that are written

    def name(self, samples: list[Sample]) -> None:
        if self.pattern:
            names = subjects_in_ids([sample.id for sample in samples], self.pattern, "subject_pattern")
            for sample, name in zip(samples, names, strict=True):
                sample.subject = name
        self.order = list(dict.fromkeys(str(sample.subject) for sample in samples))

    def follow_sample(self, table: Table, probabilities: bool) -> list[str]:
        """`like=`. Take its order, and return which of our columns fills each of its columns."""
        known = set(self.order)
        position = max(range(len(table.header)), key=lambda at: len(known.intersection(table.column(at))))
        if missing := [name for name in table.column(position) if name not in known]:
            raise UserError(
                f"{table.path} asks for {some(missing, 4)}, and the subjects are {some(self.order, 4)}. Check input= "
                "and like=."
            )
        self.order = table.column(position)
        return columns_to_fill(table, position, self.tasks, probabilities)

    def join(self, batches: Iterable[Answers]) -> Iterator[Answers]:
        """An image that cannot be read counts for nothing. A subject with no other gets NaN."""
        images: dict[str, list[Sample]] = defaultdict(list)
        names, parts = [], []
        for batch in batches:
            for (sample,) in batch.images:
                images[str(sample.subject)].append(sample)
            is_read = [not sample.fault for (sample,) in batch.images]
            names += [sample.subject for (sample,) in batch.images if not sample.fault]
            parts.append(batch.predictions[is_read])
        rules = self.tasks.spec.decisions.get("subjects", {}).get("rules", {})
        kinds = {rule["kind"] for rule in rules.values()} or {"mean"}
        log.info(
            f"Joining {len(names):,} images into {len(images):,} subjects, by the {' and the '.join(sorted(kinds))}"
        )
        joined = join_targets(self.tasks, torch.cat(parts), numbered(names), rules) if names else torch.cat(parts)
        joined = torch.cat([joined, joined.new_full((1, self.tasks.width), torch.nan)])
        row_of = {name: row for row, name in enumerate(dict.fromkeys(names))}
        rows = [row_of.get(name, -1) for name in self.order]
        yield Answers(self.order, [images[name] for name in self.order], joined[rows])


def subject_thresholds(checkpoint: str | list[str]) -> list[float]:
    """`thresholds=true`: each label's best on the held-out subjects of the run whose rules are used."""
    (scored,) = shared_predictions(checkpoint[:1] if isinstance(checkpoint, list) else [checkpoint], "thresholds=true")
    return best_thresholds(scored.predictions, scored.targets)


def find_subjects(
    tasks: Tasks, table: Table | None, column: str | None, pattern: str | None, id_column: object
) -> Subjects | None:
    """Under `subject_column=auto`, a table is read as the model's own was, where it has those columns."""
    settings, header = tasks.spec.decisions.get("subjects", {}), table.header if table else []
    views = list(map(str, id_column)) if isinstance(id_column, list) else []
    if not (id_column or pattern):
        views = views_in(header, settings)
    if column == "auto":
        column = settings.get("column") if settings.get("column") in header and not pattern else None
    if (column or views) and (pattern or not table):
        raise UserError("subject_column and several id columns go with a table in input=, and with no subject_pattern.")
    if column or views or pattern:
        return Subjects(tasks, None if pattern else SubjectRows(column, views, prefix=""), pattern)
    log.info("Each image gets an answer of its own. For one a subject, set subject_column or subject_pattern.")
    return None
