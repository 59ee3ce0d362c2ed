"""Metrics of the top k of each row, as a numerator and a denominator that add over rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastmetrics._families.top_k.kernels import add_precisions
from fastmetrics._support.arrays import offsets
from fastmetrics._support.types import Array


class Selection(NamedTuple):
    """The top of some rows. The labels are there only if a metric needs them."""

    hits: Array  # [rank, row]
    true_counts: Array
    hit_labels: Array = np.empty(0)  # [rank, row]; any label where there is no hit
    true_labels: Array = np.empty(0)  # row after row

    def only(self, labels: Array) -> "Selection":
        """As if only the labels of this mask could be true."""
        kept = labels[self.true_labels]
        counts = np.diff(offsets(kept)[offsets(self.true_counts)])
        hits = self.hits & labels[self.hit_labels]
        return Selection(hits, counts, self.hit_labels, self.true_labels[kept])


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


def _precisions(top: Top, k: int) -> Array:
    """Each row's sum of the precisions at its hits."""
    sums, found = np.zeros(top.hits.shape[1]), np.zeros(top.hits.shape[1], np.int32)
    add_precisions(1, np.ascontiguousarray(top.hits[:k]).view(np.uint8), found, sums)
    return sums


def _reciprocal_rank(top: Top, k: int) -> Array:
    hits = top.hits[:k]
    countdown = np.arange(len(hits), 0, -1, dtype=np.min_scalar_type(len(hits)))
    first = (hits.view(np.uint8) * countdown[:, np.newaxis]).max(axis=0)
    return np.append(0, 1 / countdown.astype(np.float64)).take(first)


def _per_true_label(values: Array, top: Top, most: int | None = None) -> Array:
    return values / top.true_counts.clip(1, most)


# Each gives the rows' numerators and denominators.
FORMULAS: dict[str, Callable[[Top, int], tuple[Array, Array | float]]] = {
    "precision": lambda top, k: (_found(top, k), float(k)),
    "recall": lambda top, k: (_per_true_label(_found(top, k), top), 1.0),
    "ndcg": lambda top, k: (_discounted(top.hits, top, k), 1.0),
    "hit": lambda top, k: (_found(top, k) > 0, 1.0),
    "map": lambda top, k: (_per_true_label(_precisions(top, k), top, k), 1.0),
    "map_trec": lambda top, k: (_per_true_label(_precisions(top, k), top), 1.0),
    "mrr": lambda top, k: (_reciprocal_rank(top, k), 1.0),
    "psrecall": lambda top, k: (
        _per_true_label(top.gains[:k].sum(axis=0), top),
        _per_true_label(top.best_gains[:k].sum(axis=0), top),
    ),
    "psp": lambda top, k: (top.gains[:k].sum(axis=0), top.best_gains[:k].sum(axis=0)),
    "psndcg": lambda top, k: (_discounted(top.gains, top, k), _discounted(top.best_gains, top, k)),
}
COVERAGE, R_PRECISION = "coverage", "r_precision"
PROPENSITY_SCORED = ("psp", "psndcg", "psrecall")
