"""The strongest peers found for ranking. They get as many threads as fastmetrics."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numba
import numpy as np

_COLUMNS, _ROWS = 16, 4096


def _auc(true: np.ndarray, scores: np.ndarray) -> float:
    """Sorts `scores` in place."""
    positives = np.sort(scores[true])
    scores.sort()
    ranks = (
        scores.searchsorted(positives, "left").sum() + scores.searchsorted(positives, "right").sum()
    ) / 2
    return (ranks - len(positives) ** 2 / 2) / len(positives) / (len(scores) - len(positives))


def _columns(matrix: np.ndarray, left: int) -> np.ndarray:
    """Copying a stretch of rows at a time is faster than NumPy's own transposition."""
    given = matrix[:, left : left + _COLUMNS]
    columns = np.empty(given.shape[::-1], matrix.dtype)
    for top in range(0, len(matrix), _ROWS):
        columns[:, top : top + _ROWS] = given[top : top + _ROWS].copy().T
    return columns


def _mean_over_columns(score: Any, truth: np.ndarray, scores: np.ndarray) -> list[float]:
    if scores.ndim == 1:
        return [score(truth.view(bool), scores.copy())]

    def of_columns(left: int) -> list[float]:
        return list(map(score, _columns(truth.view(bool), left), _columns(scores, left)))

    with ThreadPoolExecutor(numba.get_num_threads()) as pool:
        return [np.concatenate([*pool.map(of_columns, range(0, scores.shape[1], _COLUMNS))]).mean()]


numpy_auc = partial(_mean_over_columns, _auc)


def numpy_pooled_auc(truth: np.ndarray, scores: np.ndarray) -> list[float]:
    return numpy_auc(truth.ravel(), scores.ravel())


def rapidstats(function: str, truth: np.ndarray, scores: np.ndarray) -> list[float]:
    from rapidstats import metrics

    return _mean_over_columns(getattr(metrics, function), truth, scores)
