"""The errors of predicted numbers."""

from typing import Any

import numpy as np

from bench import data
from bench.case import Case
from bench.ranking import metrics


def real_main() -> data.Pair:
    """Main's float32 scores, and a truth of that type which lies near them."""
    _, scores = data.main()
    return scores + np.random.default_rng(1).standard_normal(scores.shape, np.float32), scores


def scikit_learn_errors(truth: Any, scores: Any) -> list[float]:
    from sklearn.metrics import mean_absolute_error, mean_squared_error

    return [mean_squared_error(truth, scores), mean_absolute_error(truth, scores)]


def scikit_learn_r2(truth: Any, scores: Any) -> list[float]:
    from sklearn.metrics import r2_score

    return [r2_score(truth, scores)]


CASES = [
    Case(
        "`mse` and `mae`, Main as float32",
        real_main,
        metrics("mse", "mae"),
        target="1.5 R",
        peers={"scikit-learn": scikit_learn_errors},
        tolerance=1e-3,
    ),
    Case(
        "`r2`, Main as float32",
        real_main,
        metrics("r2"),
        peers={"scikit-learn": scikit_learn_r2},
        tolerance=1e-3,
    ),
]
