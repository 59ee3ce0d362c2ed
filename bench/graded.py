"""Graded truth, the uncut metrics, and the worst order of ties."""

from typing import Any

import numpy as np

from bench import data
from bench.case import Case
from bench.ranking import metrics

_MOST_GRADE = 4


def graded_main() -> data.Pair:
    """Main, with a grade from 1 to 4 in each true cell."""
    truth, scores = data.main()
    grades = np.random.default_rng(1).integers(1, _MOST_GRADE + 1, truth.shape, np.uint8)
    return truth * grades, scores


def numpy_mrr(truth: Any, scores: Any) -> list[float]:
    """Count the scores above each row's best true one. Main has hardly a tie there."""
    best = np.where(truth, scores, -np.inf).max(axis=1, keepdims=True)
    return [np.mean(1 / (1 + (scores > best).sum(axis=1)))]


def scikit_learn_ndcg(k: int | None) -> Any:
    def ndcg(grades: Any, scores: Any) -> list[float]:
        from sklearn.metrics import ndcg_score

        return [ndcg_score(grades, scores, k=k, ignore_ties=True)]

    return ndcg


CASES = [
    Case("uncut `mrr`, Main", data.main, metrics("mrr"), "2 R", {"NumPy": numpy_mrr}, 1e-4),
    Case("uncut `map` and `ndcg`, Main", data.main, metrics("map", "ndcg")),
    Case('`ndcg@10` with `ties="worst"`, Main', data.main, metrics("ndcg@10", ties="worst")),
    Case(
        "graded `ndcg@10`, Main",
        graded_main,
        metrics("ndcg@10", min_grade=1),
        peers={"scikit-learn": scikit_learn_ndcg(10)},
        tolerance=1e-4,
        peer_slice=10,
    ),
    Case(
        "graded uncut `ndcg`, Main",
        graded_main,
        metrics("ndcg", min_grade=1),
        peers={"scikit-learn": scikit_learn_ndcg(None)},
        tolerance=1e-4,
        peer_slice=10,
    ),
]
