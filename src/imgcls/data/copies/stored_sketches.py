"""A run's sketches.npz, by which `evaluate` finds second shots of the training images among new ones."""

from collections.abc import Sequence

import numpy as np

from ...runs.folder import RunFolder
from ...runs.groups import connected_groups, numbered
from ...system.files import write_atomically
from ..samples import Listing, Sample
from .groups import Grouping
from .second_shots import find_second_shots
from .series import Series

MOST_SKETCHES = 100_000  # about 15 MB. A run with more training images keeps none


def save_sketches(run: RunFolder, grouping: Grouping, trained: np.ndarray, listing: Listing) -> None:
    if grouping.series and len(trained) <= MOST_SKETCHES:
        samples, sketches = [grouping.samples[at] for at in trained], grouping.series.sketches[trained]
        with write_atomically(run.sketches, binary=True) as file:
            ids = [sample.id for sample in samples]
            np.savez_compressed(file, ids=ids, classes=_classes(samples, listing), sketches=sketches)


def shots_of_training_images(runs: Sequence[RunFolder], grouping: Grouping, listing: Listing) -> dict[str, str]:
    """The ids of the samples that have a second shot among what the runs trained on, each with that shot's id."""
    known: dict[bytes, tuple[str, str]] = {}  # by their sketches, as folds share most of their images
    for file in sorted({run.sketches for run in runs if run.sketches.exists()}):
        with np.load(file) as stored:
            for sketch, image_id, classes in zip(stored["sketches"], stored["ids"], stored["classes"], strict=True):
                known[sketch.tobytes()] = str(image_id), str(classes)
    if not (known and grouping.series):
        return {}
    ids = [image_id for image_id, _ in known.values()] + [sample.id for sample in grouping.samples]
    classes = numbered([own for _, own in known.values()] + _classes(grouping.samples, listing))
    sketches = np.frombuffer(b"".join([*known, grouping.series.sketches.tobytes()]), np.uint8).reshape(len(ids), -1)
    shots, is_known = find_second_shots(sketches, classes), np.arange(len(ids)) < len(known)
    series = Series(connected_groups(len(ids), shots.pairs[shots.is_sure]), shots.pairs, [], sketches)
    return {ids[at]: ids[other] for at, other in series.shots_among(is_known, counts_likely=~is_known).items()}


def _classes(samples: list[Sample], listing: Listing) -> list[str]:
    return ["|".join(sorted(listing.classes_of(sample))) for sample in samples]
