"""`predict box_columns=`: takes a detector's table, and gives it back with the answers."""

from collections.abc import Iterable, Iterator

from ..data.boxes.rows import BoxRows
from ..data.samples import Sample
from ..errors import UserError
from ..system.console import log
from ..tables.reader import Table
from .predictor import Predictor
from .shipping.boxes import WHOLE_IMAGES, box_titles, titles_given_back


class DetectedBoxes(BoxRows):
    """Also keeps the table's own columns."""

    def read(self, table: Table, samples: list[Sample]) -> None:
        super().read(table, samples)
        self.header = table.header
        for sample, row in zip(samples, table.rows, strict=True):
            sample.kept = tuple(row)

    def give_back(
        self, samples: list[Sample], header: list[str], rows: Iterable[list[str]]
    ) -> tuple[list[str], Iterator[list[str]]]:
        """The table's columns go between the id and the answers, and the rows get the order of the samples."""

        def in_order() -> Iterator[list[str]]:
            answers = {row[0]: row[1:] for row in rows}
            yield from ([sample.id, *sample.kept, *answers[sample.id]] for sample in samples)

        return [header[0], *titles_given_back(self.header, header), *header[1:]], in_order()


def find_boxes(predictor: Predictor, table: Table | None, typed: object) -> DetectedBoxes | None:
    """`typed` is `auto` only for a model that learned from boxes. Any other gets them with no margin."""
    settings = predictor.tasks.spec.decisions.get("boxes", {"columns": (), "margin": 0})
    if typed == "auto" and table is None:
        log.warning(WHOLE_IMAGES)
        return None
    if table is None or not (typed == "auto" or isinstance(typed, list)):
        raise UserError("box_columns takes four columns of the table in input=, as in [xmin,ymin,xmax,ymax].")
    how_to_name = "Set box_columns=[LEFT,TOP,RIGHT,BOTTOM], or box_columns=null if the images are cut out already."
    titles = typed if isinstance(typed, list) else box_titles(table.header, settings["columns"], how_to_name)
    return DetectedBoxes(titles, settings["margin"], "box_columns")
