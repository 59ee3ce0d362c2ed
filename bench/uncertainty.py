"""Bootstrap intervals and slices."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fastmetrics as fm
from bench import data, peers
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
    return [report["f1"] for report in fm.evaluate_by(_SLICES, truth, scores, ["f1"]).values()]


def separate_calls(truth: Any, scores: Any) -> list[float]:
    masks = (group == _SLICES for group in range(100))
    return [fm.evaluate(truth[rows], scores[rows], ["f1"])["f1"] for rows in masks]


def coin_flips() -> data.Pair:
    """Half of all cells are false positives, which is the most that a bootstrap must list."""
    return data.main()[0], np.random.default_rng(0).random((data.ROWS, data.LABELS), np.float32)


def _queries() -> tuple[Any, ...]:
    truth, scores = (side[:1000].ravel() for side in data.main())
    return truth, scores, np.random.default_rng(0).integers(0, 20_000, len(truth))


def auc_by_group(truth: Any, scores: Any, groups: Any) -> list[float]:
    return [
        report["roc_auc"] for report in fm.evaluate_by(groups, truth, scores, "roc_auc").values()
    ]


def customers() -> tuple[Any, ...]:
    """Two million rows, of which one in twenty is true, with their amounts and their customers."""
    random = np.random.default_rng(0)
    rows = 2_000_000
    truth = random.random(rows) < 0.05
    scores = (random.normal(size=rows) + 1.5 * truth).astype(np.float32)
    return truth, scores, random.lognormal(size=rows), random.integers(0, 200_000, rows)


def _resampled(metric: str, is_plain: bool, truth: Any, scores: Any, amounts: Any, ids: Any) -> Any:
    options = {} if is_plain else {"sample_weight": amounts, "groups": ids}
    return fm.bootstrap(truth, scores, metric, resamples=256, seed=0, **options)


def _point_case(metric: str, *, is_plain: bool) -> Case:
    """Return the case of a point's resamples, which may take 1.5 times as long as AUC's."""
    how = "" if is_plain else ", with weights and groups"
    return Case(
        f"256 resamples of `{metric}` on 2 M rows{how}",
        customers,
        partial(_resampled, metric, is_plain),
        "1.5",
        against_read=False,
        references={"those of `roc_auc`": partial(_resampled, "roc_auc", is_plain)},
    )


_f1 = partial(fm.bootstrap, metrics="f1_macro", seed=0)

CASES = [
    Case(
        "PTB-XL, 100 resamples of `roc_auc`",
        *(ptbxl, auc_interval, "50×", {"a scikit-learn loop": scikit_learn_loop}),
        against_read=False,
    ),
    Case("1,000 resamples of `f1_macro`", data.main, _f1, "200 R"),
    Case("the same for uniformly random scores", coin_flips, _f1),
    Case("1,000 resamples of `roc_auc`", data.main, partial(_f1, metrics="roc_auc"), "300 R"),
    _point_case("recall@fpr=0.01", is_plain=True),
    _point_case("recall@fpr=0.01", is_plain=False),
    _point_case("eer", is_plain=True),
    _point_case("precision@recall=0.8", is_plain=False),
    _point_case("lift@top=0.1", is_plain=False),
    Case("100 interleaved slices", data.main, slices, "3.9 R", {"separate calls": separate_calls}),
    Case(
        "`roc_auc` of 1 M rows in 20,000 groups",
        _queries,
        auc_by_group,
        "25",
        against_read=False,
        references={"NumPy's ungrouped AUC": lambda *sides: peers.numpy_auc(*sides[:2])},
    ),
]
