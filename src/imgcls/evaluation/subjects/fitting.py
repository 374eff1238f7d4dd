"""Chooses a rule for joining, and calibrates it, on held-out subjects."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.optimize import minimize

from ...runs.groups import deal_groups
from .pooling import Rule, activate, plain_rule

_PARTS = 5
_MOST_VALUES = 200_000  # a few numbers need no more to be fitted to
# How far each kind of number is expected to lie from doing nothing. So a few subjects can change little.
_SPREAD_OF_LOG_SCALE, _SPREAD_OF_OWN_SCALES, _SPREAD_OF_SHIFTS = 2.0, 1.0, 3.0


@dataclass
class HeldOut:
    """One target's labelled subjects. Each array has a row for each."""

    task: str
    evidence: dict[str, np.ndarray]  # for each kind that may be chosen
    truth: np.ndarray  # shaped like that: 0 and 1, or the number. NaN for an uncertain label
    groups: np.ndarray

    def choose(self, rows: np.ndarray) -> Rule:
        """The kind and the calibration whose answers are best on rows that did not calibrate them, fitted to all the rows."""
        kinds = list(self.evidence)
        rows = np.random.default_rng(0).permutation(rows)[: max(1000, _MOST_VALUES // self.truth.shape[1])]
        if len(set(self.groups[rows])) < _PARTS:
            return plain_rule(kinds[0])
        parts = deal_groups(np.unique(self.groups[rows], return_inverse=True)[1], _PARTS)

        def loss_of(choice: tuple[str, bool]) -> float:
            rules = [self._fit(*choice, rows[parts != part]) for part in range(_PARTS)]
            return sum(
                self._loss(self.answers(rule, rows[parts == part]), self.truth[rows[parts == part]])
                for part, rule in enumerate(rules)
            )

        return self._fit(*min(product(kinds, (False, True)), key=loss_of), rows)

    def answers(self, rule: Rule, rows: np.ndarray) -> np.ndarray:
        return activate(self.evidence[rule["kind"]][rows] * rule["scales"] + rule["shifts"], self.task)

    def _fit(self, kind: str, by_class: bool, rows: np.ndarray) -> Rule:
        """One temperature, and `by_class` a scale and a shift for each class too, which take more subjects to fit."""
        evidence, truth = self.evidence[kind][rows], self.truth[rows]
        centre, unit, width = 0.0, 1.0, truth.shape[1]
        if self.task == "regression":
            centre, unit = truth.mean(), truth.std() or 1.0
            evidence, truth = (evidence - centre) / unit, (truth - centre) / unit
        else:  # Platt's smoothing: a small set with no mistake is no proof of certainty
            doubt = 2 / (len(rows) + 2)
            truth = truth * (1 - doubt) + doubt / (2 if self.task == "multilabel" else width)
        spreads = np.repeat([_SPREAD_OF_LOG_SCALE, _SPREAD_OF_OWN_SCALES, _SPREAD_OF_SHIFTS], [1, width, width])
        spreads[1:] *= by_class

        def rule_of(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            shared, own, shifts = np.split(numbers * spreads, [1, 1 + width])
            return np.exp(shared + own), shifts

        def objective(numbers: np.ndarray) -> tuple[float, np.ndarray]:
            scales, shifts = rule_of(numbers)
            answers = activate(evidence * scales + shifts, self.task)
            errors = np.nan_to_num(answers - truth)  # the slope of each of the three losses
            by_scale = (errors * evidence).sum(axis=0) * scales
            slopes = np.concatenate([[by_scale.sum()], by_scale, errors.sum(axis=0)]) * spreads
            return self._loss(answers, truth) + numbers @ numbers / 2, slopes + numbers

        found = minimize(objective, np.zeros(len(spreads)), jac=True, bounds=[(-3, 3)] * len(spreads)).x
        scales, shifts = rule_of(found)
        return {"kind": kind, "scales": scales.tolist(), "shifts": (shifts * unit + centre * (1 - scales)).tolist()}

    def _loss(self, answers: np.ndarray, truth: np.ndarray) -> float:
        if self.task == "regression":
            return float(np.square(answers - truth).sum() / 2)
        losses = -truth * np.log(answers + 1e-300)
        if self.task == "multilabel":
            losses -= (1 - truth) * np.log(1 - answers + 1e-16)
        return float(np.nansum(losses))
