"""Joins the predictions for a subject's images, by a rule. The exported script gets a copy of this code.

A rule has a `kind`, mean or max. Its `scales` and `shifts` then calibrate what that gives.
"""

from typing import Any

import numpy as np

Rule = dict[str, Any]
_LEAST = 1e-6  # the smallest probability that a table holds


def plain_rule(kind: str = "mean") -> Rule:
    return {"kind": kind, "scales": [1.0], "shifts": [0.0]}


def join(predictions: np.ndarray, subjects: np.ndarray, task: str, rule: Rule) -> np.ndarray:
    """From a row for each image to a row for each subject. `subjects` numbers each image's, from 0 and with no gap."""
    evidence = evidence_of(predictions, subjects, task, rule["kind"])
    return activate(evidence * rule["scales"] + rule["shifts"], task)


def evidence_of(predictions: np.ndarray, subjects: np.ndarray, task: str, kind: str) -> np.ndarray:
    """The mean or the maximum, on the scale of logits."""
    order, counts = np.argsort(subjects, kind="stable"), np.bincount(subjects)
    rows, starts = predictions[order].astype(float), np.cumsum(counts) - counts
    pooled = np.maximum.reduceat(rows, starts) if kind == "max" else np.add.reduceat(rows, starts) / counts[:, None]
    if task == "regression":
        return pooled
    pooled = pooled.clip(_LEAST, 1 - _LEAST)
    return np.log(pooled / (1 - pooled)) if task == "multilabel" else np.log(pooled)


def activate(logits: np.ndarray, task: str) -> np.ndarray:
    if task == "regression":
        return logits
    if task == "multilabel":
        return 0.5 + 0.5 * np.tanh(logits / 2)  # the sigmoid, with no overflow
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)
