"""Which images a round shows: some at random, and otherwise those that would teach the most."""

import warnings
from collections.abc import Collection, Iterable
from itertools import chain

import numpy as np
import torch
from sklearn.cluster import KMeans

from .pool import Pool

_RANDOM_SHARE, _UNEXPLORED_SHARE = 0.2, 0.15  # of a round
_DOUBTFUL_FOR_EACH = 4  # the least certain images that a round's varied ones are picked from
_COPY = 0.95  # the cosine of two images' features
_MOST_CLUSTERED = 5000


def choose_round(pool: Pool, skipped: Collection[int], count: int) -> list[int]:
    """Rows, the most useful first. None is a copy of another, or of an image that was labelled or skipped."""
    directions = torch.nn.functional.normalize(pool.features).numpy()
    seen, chosen = [*pool.labels, *skipped], []
    others = np.setdiff1d(np.arange(len(pool.ids)), [*seen, *pool.random_order]).astype(int)

    def take(rows: Iterable[int], most: int) -> list[int]:
        taken: list[int] = []
        for row in rows:
            if len(taken) < most and row not in seen and not (directions[seen] @ directions[row] > _COPY).any():
                seen.append(int(row))
                taken.append(int(row))
        return taken

    at_random = take(pool.random_order, round(_RANDOM_SHARE * count))
    wanted = count - len(at_random)
    if pool.probabilities is None or len(set(pool.labels.values())) < 2:
        chosen += take(_centres(directions, others, wanted), wanted)
        in_reserve = others
    else:
        # The centres that are least like any labelled image are where an unmet class would be.
        centres = _centres(directions, others, min(len(pool.labels), 200) + wanted)
        likeness = (directions[centres] @ directions[list(pool.labels)].T).max(axis=1)
        unexplored = take(centres[likeness.argsort()], round(_UNEXPLORED_SHARE * count))
        in_reserve = others[_certainty(pool)[others].argsort(kind="stable")]
        doubtful = _centres(directions, in_reserve[: _DOUBTFUL_FOR_EACH * wanted], wanted - len(unexplored))
        chosen += [*take(doubtful, wanted - len(unexplored)), *unexplored]
    chosen += take(chain(in_reserve, pool.random_order), wanted - len(chosen))
    # The random ones are spread evenly, so that a round which is left half done has its share of them.
    places = [(at / len(rows), row) for rows in (chosen, at_random) for at, row in enumerate(rows)]
    return [row for _, row in sorted(places, key=lambda place: place[0])]


def _certainty(pool: Pool) -> np.ndarray:
    """The lead of the likeliest class over the next; with several labels, how sure the least sure one is."""
    assert pool.probabilities is not None
    if pool.task.several_labels:
        return pool.task.confidence(pool.probabilities).numpy()
    first, second = pool.probabilities.topk(2).values.T
    return (first - second).numpy()


def _centres(directions: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """The image nearest to the middle of each cluster of these rows, the largest cluster first."""
    if len(rows) <= count or count < 1:
        return rows
    rows = np.random.default_rng(0).permutation(rows)[: max(_MOST_CLUSTERED, count)]
    with warnings.catch_warnings(action="ignore"):  # that copies leave fewer clusters
        clusters = KMeans(count, n_init=1, random_state=0).fit(directions[rows])
    nearest = rows[(clusters.cluster_centers_ @ directions[rows].T).argmax(axis=1)]
    return nearest[np.argsort(-np.bincount(clusters.labels_, minlength=count), kind="stable")]
