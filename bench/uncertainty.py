"""Bootstrap intervals and slices."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fastmetrics as fm
from bench import data
from bench.case import Case

_SLICES = np.arange(data.ROWS) % 100


def ptbxl() -> tuple[Any, ...]:
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("FASTMETRICS_TEST_DATA", default)) / "ptbxl"
    names = ("y_test", "y_test_pred", "test_bootstrap_ids")
    return tuple(np.load(folder / f"{name}.npy") for name in names)


def auc_interval(truth: Any, scores: Any, drawn: Any) -> tuple[float, ...]:
    return fm.bootstrap(truth, scores, "roc_auc", resamples=drawn, confidence=0.9)["roc_auc"][1:]


def scikit_learn_loop(truth: Any, scores: Any, drawn: Any) -> Any:
    from sklearn.metrics import roc_auc_score

    return np.quantile([roc_auc_score(truth[rows], scores[rows]) for rows in drawn], [0.05, 0.95])


def slices(truth: Any, scores: Any) -> list[float]:
    return [own["f1"] for own in fm.evaluate_by(_SLICES, truth, scores, ["f1"]).values()]


def separate_calls(truth: Any, scores: Any) -> list[float]:
    masks = (group == _SLICES for group in range(100))
    return [fm.evaluate(truth[rows], scores[rows], ["f1"])["f1"] for rows in masks]


def coin_flips() -> data.Pair:
    """Half of all cells are false positives, which is the most that a bootstrap must list."""
    return data.main()[0], np.random.default_rng(0).random((data.ROWS, data.LABELS), np.float32)


_f1 = partial(fm.bootstrap, metrics="f1_macro", seed=0)

CASES = [
    Case(
        "PTB-XL, 100 resamples of `roc_auc`",
        *(ptbxl, auc_interval, "50×", {"a scikit-learn loop": scikit_learn_loop}),
        against_read=False,
    ),
    Case("1,000 resamples of `f1_macro`", data.main, _f1, "200 R"),
    Case("the same for uniformly random scores", coin_flips, _f1),
    Case("1,000 resamples of `roc_auc`", data.main, partial(_f1, metrics="roc_auc")),
    Case("100 interleaved slices", data.main, slices, "3 R", {"separate calls": separate_calls}),
]
