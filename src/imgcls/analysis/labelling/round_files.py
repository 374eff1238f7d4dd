"""What a round of labelling writes: its page, queue.csv and predictions.csv."""

import hashlib
import shlex
from typing import Any

from ...data.samples import Sample
from ...evaluation.columns import answer_columns, as_rows
from ...images.reader import read_image
from ...runs.folder import RunFolder
from ...system.cores import in_threads
from ...system.files import PACKAGE
from ...tables.writer import write_table
from ..page import write_page
from ..pictures import thumbnail_within
from ..review import room_for_pictures
from .pool import Pool, mark_of

_SIDE = 512
_MOST_EARLIER = 500  # images of earlier rounds, which the page shows so that their labels can be mended
_FILLED_IN = ("labels", "skipped", "classes", "run_dir")  # the keys that the page writes into the next command


def write_round(
    run: RunFolder, pool: Pool, samples: list[Sample], queue: list[int], skipped: list[str], command: str, folder: str
) -> dict[str, float] | None:
    """`samples` are those of the pool's ids, and `folder` holds them. Returns the pool's estimate."""
    task, suggestions, estimate = pool.task, {}, pool.estimate()
    if pool.probabilities is not None:
        answers = answer_columns(task, pool.probabilities)
        write_table(
            run.path / "predictions.csv", ["image_id", *answers], as_rows(task.spec, {"image_id": pool.ids} | answers)
        )
        suggestions = {row: answers["label"][row] for row in set(queue) - set(pool.random_order)}
    write_table(
        run.path / "queue.csv", ["image_id", "label"], ((pool.ids[row], suggestions.get(row, "")) for row in queue)
    )

    words = [word for word in shlex.split(command) if word.partition("=")[0] not in _FILLED_IN]
    data = ["data=csv", f"data.images={folder}", f"data.task={task.spec.task}"]
    labelled = [(pool.ids[row], labels) for row, labels in pool.labels.items()]
    review: dict[str, Any] = {
        "name": hashlib.sha256(ascii((folder, labelled, [pool.ids[row] for row in queue])).encode()).hexdigest(),
        "classes": task.classes,
        "several": task.several_labels,
        "labelled": labelled,
        "skipped": skipped,
        "next_round": shlex.join(words),
        "training": shlex.join([PACKAGE.name, "auto", *data, "time_limit=10m"]),
    }
    earlier = _earlier_rows(pool)
    share = room_for_pictures(review) // max(1, 2 * len(queue) + len(earlier))

    def card(row: int) -> dict[str, Any]:
        side, most_bytes = (_SIDE // 2, share) if row in pool.labels else (_SIDE, 2 * share)
        picture = thumbnail_within(read_image(samples[row].path, (side // 2, side // 2)).pixels, side, most_bytes)
        suggestion = task.parse(suggestions[row]) if row in suggestions else None
        return {"id": pool.ids[row], "mark": mark_of(pool.ids[row]), "image": picture, "suggestion": suggestion}

    write_page(
        run.report,
        "label.html",
        title=f"Label images: {run.path.name}",
        command=command,
        classes=task.classes,
        images=len(pool.ids),
        estimate=estimate,
        review=review,
        gallery={"cards": list(in_threads(card, queue)), "earlier": list(in_threads(card, earlier))},
    )
    return estimate


def _earlier_rows(pool: Pool) -> list[int]:
    """The labelled rows, class by class. Of very many, those whose labels the head finds the least likely."""
    rows = list(pool.labels)
    if pool.probabilities is not None:
        surprise = pool.task.surprise(pool.probabilities[rows], pool.task.encode(list(pool.labels.values())))
        rows = [rows[at] for at in surprise.argsort(descending=True, stable=True).tolist()]
    return sorted(rows[:_MOST_EARLIER], key=pool.labels.__getitem__)
