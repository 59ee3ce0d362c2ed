"""Probability metrics from their sums.

The log losses are tables `[loss, true weight, kept weight]` by label; multiclass rows go under
their true class. Calibration is `[true, probability, squared error, kept weight]` by bin.
"""

import numpy as np

from fastmetrics._statistics.counts import Score, check_finite, divide
from fastmetrics._statistics.normalized import EPSILON, normalize
from fastmetrics._types import Array

LOG_LOSS, PAC, CALIBRATION = "log_loss", "pac", "calibration"


def _mean(total: Array, weight: Array) -> Score:
    with np.errstate(over="ignore"):
        return Score(float(divide(total.sum(), check_finite(weight.sum()))))


def log_loss(table: Array) -> Score:
    return _mean(table[0], table[2])


def brier(table: Array) -> Score:
    return _mean(table[2], table[3])


def ece(table: Array) -> Score:
    return _mean(np.abs(table[0] - table[1]), table[3])


def _surprise(chances: Array) -> Array:
    return -np.log(np.clip(chances, EPSILON, 1 - EPSILON))


def pac(table: Array, *, multiclass: bool) -> Score:
    """ChaLearn's probabilistic accuracy, normalized against predicting each label's share."""
    loss, true, kept = table[:, table[2] > 0]
    if not len(kept):
        return Score(np.nan)
    if multiclass:
        shares = true / true.sum()
        raw, chance = np.exp(-loss.sum() / kept.sum()), np.exp(-(shares * _surprise(shares)).sum())
        return Score(normalize(raw, chance))
    shares = true / kept
    entropy = shares * _surprise(shares) + (1 - shares) * _surprise(1 - shares)
    return Score(normalize(np.exp(-loss / kept).mean(), np.exp(-entropy).mean()))
