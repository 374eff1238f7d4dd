"""What the input columns predict with no picture, which says what the pictures add."""

from collections.abc import Sequence

import numpy as np
import torch

from ...evaluation.scored import Scored
from ...system.console import log
from ...tasks.input_columns import as_inputs
from ...tasks.kinds import Task
from .prepared import PreparedData

_MOST_OUTPUTS = 100  # each has trees of its own
_MOST_ROWS = 20_000  # to learn from


def predict_from_columns(data: PreparedData, folds: Sequence[Sequence[str]]) -> Scored | None:
    """`folds` has the splits of each model. A sample gets the mean of those that score it, by boosted trees."""
    if not data.input_columns:
        return None
    if data.tasks.width > _MOST_OUTPUTS:
        log.info(f"The columns alone are not scored, as there are more than {_MOST_OUTPUTS} classes.")
        return None
    inputs = torch.cat(list(as_inputs(data.input_columns, data.inputs).values()), dim=1).numpy()
    total, counts = np.zeros((len(inputs), data.tasks.width)), np.zeros(len(inputs))
    for splits in map(np.array, folds):
        is_scored, parts = np.isin(splits, ["val", "test"]), []
        for name, (targets, has_label) in data.tasks.split_targets(data.targets).items():
            rows = np.random.default_rng(0).permutation(np.flatnonzero((splits == "train") & has_label.numpy()))
            rows = rows[:_MOST_ROWS]
            parts.append(_predict(data.tasks[name], inputs[rows], targets.numpy()[rows], inputs[is_scored]))
        total[is_scored] += np.hstack(parts)
        counts += is_scored
    predictions = data.tasks.rounded(torch.from_numpy(total / counts.clip(min=1)[:, None]).to(data.tasks.dtype))
    return Scored(data.tasks, [sample.id for sample in data.samples], predictions, data.targets)


def _predict(task: Task, inputs: np.ndarray, targets: np.ndarray, new_inputs: np.ndarray) -> np.ndarray:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    def settings(rows: int) -> dict[str, object]:
        """Its own leaves of 20 rows would let a small table learn nothing."""
        return {"min_samples_leaf": min(20, 1 + rows // 20), "max_depth": 4, "early_stopping": False, "random_state": 0}

    def probabilities(inputs: np.ndarray, labels: np.ndarray, width: int) -> np.ndarray:
        present, found = np.unique(labels), np.zeros((len(new_inputs), width))
        if len(present) > 1:
            trees = HistGradientBoostingClassifier(**settings(len(labels)), l2_regularization=1).fit(inputs, labels)
            found[:, present] = trees.predict_proba(new_inputs)
        else:
            found[:, present] = 1
        return found

    if not task.classes:
        return HistGradientBoostingRegressor(**settings(len(targets))).fit(inputs, targets).predict(new_inputs)[:, None]
    if task.several_labels:  # an uncertain label is -1
        return np.stack([probabilities(inputs[own >= 0], own[own >= 0], 2)[:, 1] for own in targets.T], axis=1)
    return probabilities(inputs, targets, task.width)
