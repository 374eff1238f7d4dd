"""The images of a round of labelling: a head that is fitted to those with labels, and how good it is by now."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ...evaluation.intervals import share_interval
from ...models.linear_probe import fit_linear, zero_layer
from ...tasks.kinds import Labels, Task

_RANDOM_POOL = 0.15  # of the images. They are shown only in a random order, and never with a suggestion
_PENALTY = 10  # over the number of labels
_PARTS = 10
_FEWEST_FOR_A_SCORE = 5


def mark_of(image_id: str) -> str:
    """Eight hex digits that stand for an id in a command, and also give it a fixed place in a random order."""
    return hashlib.sha256(ascii(image_id).encode()).hexdigest()[:8]


@dataclass
class Pool:
    """`embeddings` has a row for each of the `ids`, and `labels` an entry for each row that has been labelled."""

    ids: list[str]
    embeddings: np.ndarray
    labels: dict[int, Labels]
    task: Task
    groups: dict[int, int] = field(default_factory=dict)  # for labelled rows, the first of their group

    @cached_property
    def features(self) -> Tensor:
        """Standardised over all the images, which takes no label."""
        embeddings = torch.from_numpy(self.embeddings)
        spread = embeddings.std(dim=0, correction=0)
        return (embeddings - embeddings.mean(dim=0)) / spread.clamp(min=0.1 * spread.mean().item() + 1e-8)

    @cached_property
    def random_order(self) -> list[int]:
        """The rows of the random pool. Which they are follows from their ids, so a table of labels need not say."""
        draws = {row: int(mark_of(image_id), 16) / 16**8 for row, image_id in enumerate(self.ids)}
        return sorted((row for row, draw in draws.items() if draw < _RANDOM_POOL), key=draws.__getitem__)

    @cached_property
    def probabilities(self) -> Tensor | None:
        """For every image. None until there are labels."""
        return (
            self._predict(list(self.labels), list(range(len(self.ids)))) if self.labels and self.task.classes else None
        )

    def estimate(self) -> dict[str, float] | None:
        """The share of right answers on the random images, each by a head that was fitted without its group."""
        checked = [row for row in self.random_order if row in self.labels]
        group_of = {row: self.groups.get(row, row) for row in self.labels}
        groups = list(dict.fromkeys(group_of[row] for row in checked))
        if len(groups) < _FEWEST_FOR_A_SCORE or not self.task.classes:
            return None
        right: dict[int, bool] = {}
        for held_out in filter(None, (set(groups[start::_PARTS]) for start in range(_PARTS))):
            part = [row for row in checked if group_of[row] in held_out]
            predictions = self._predict([row for row in self.labels if group_of[row] not in held_out], part)
            right |= zip(part, (~self.task.is_wrong(predictions, self._targets(part))).tolist(), strict=True)
        hits = np.array([*right.values()], float)
        low, high = share_interval(hits, np.array([group_of[row] for row in right]))
        return {"accuracy": float(hits.mean()), "low": low, "high": high, "count": len(right)}

    def _targets(self, rows: list[int]) -> Tensor:
        return self.task.encode([self.labels[row] for row in rows])

    def _predict(self, labelled: list[int], rows: list[int]) -> Tensor:
        def loss(logits: Tensor, targets: Tensor) -> Tensor:
            return self.task.log_loss(logits, targets).sum() / len(logits)

        features, targets = self.features[labelled], self.task.loss_targets(self._targets(labelled))
        head = fit_linear(features, targets, loss, _PENALTY / len(labelled), zero_layer(features, self.task.outputs))
        with torch.no_grad():
            return self.task.rounded(self.task.activate(head(self.features[rows])))
