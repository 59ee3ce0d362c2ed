"""Metrics of the top k of each row, as a numerator and a denominator that add over rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastmetrics._support.types import Array


class Top(NamedTuple):
    """Arrays are `[rank, row]` or `[row]`. Ranks that no row reaches may be missing."""

    hits: Array
    true_counts: Array
    gains: Array  # the inverse propensity of each hit
    best_gains: Array  # of the row's true labels, highest first


def _discounts(ranks: int) -> Array:
    return 1 / np.log2(np.arange(ranks) + 2)


def _discounted(gains: Array, top: Top, k: int) -> Array:
    """Each row's discounted sum over its unweighted ideal, or 0 if it has no true label."""
    ideal = _discounts(min(k, top.true_counts.max())).cumsum()
    scale = np.append(0, 1 / ideal).take(top.true_counts, mode="clip")
    return np.einsum("i,ij->j", _discounts(len(gains[:k])), gains[:k]) * scale


def _found(top: Top, k: int) -> Array:
    return top.hits[:k].sum(axis=0, dtype=np.int32)


# Each gives the rows' numerators and denominators.
FORMULAS: dict[str, Callable[[Top, int], tuple[Array, Array | float]]] = {
    "precision": lambda top, k: (_found(top, k), float(k)),
    "recall": lambda top, k: (_found(top, k) / np.maximum(1, top.true_counts), 1.0),
    "ndcg": lambda top, k: (_discounted(top.hits, top, k), 1.0),
    "hit": lambda top, k: (_found(top, k) > 0, 1.0),
    "psp": lambda top, k: (top.gains[:k].sum(axis=0), top.best_gains[:k].sum(axis=0)),
    "psndcg": lambda top, k: (_discounted(top.gains, top, k), _discounted(top.best_gains, top, k)),
}
COVERAGE = "coverage"
PROPENSITY_SCORED = ("psp", "psndcg")
