"""Resamples on Dask's workers against those in memory."""

import numpy as np
import pytest

import fastmetrics as fm
from fastmetrics._engine import pieces
from tests.test_dask import SCORES, TRUTH, WEIGHTS, client, lazy  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore")

ROWS = np.arange(len(TRUTH))
CLASSES = np.sort(SCORES[:, ::-1].argmax(axis=1))
PROBLEMS = {
    "labels": (TRUTH, SCORES, ["f1_macro", "f1_samples", "log_loss", "ece", "ndcg@3", "lrap"], {}),
    "classes": (CLASSES, np.roll(CLASSES, 30), ["mcc", "kappa_linear"], {"task": "multiclass"}),
    "numbers": (1e9 + SCORES[:, 0].astype(float), 1e9 + WEIGHTS, ["r2", "mae"], {}),
}
DESIGNS = [
    {"resamples": 70, "seed": 1},
    {
        "resamples": 9,
        "seed": 2,
        "groups": ROWS % 90,
        "stratify": ROWS % 3,
        "sample_weight": WEIGHTS,
    },
    {"resamples": [ROWS[:100], ROWS[::-2]]},
]


def assert_same_intervals(truth, scores, names, **options):
    found = fm.bootstrap(truth, lazy(scores, 300, *scores.shape[1:]), names, **options)
    expected = fm.bootstrap(truth, scores, names, **options)
    for name in names:
        np.testing.assert_allclose(found[name][:3], expected[name][:3], rtol=1e-9, err_msg=name)


@pytest.fixture
def no_fetching(monkeypatch):
    monkeypatch.setattr(pieces, "fetched_parts", lambda batch: pytest.fail("Rows were fetched."))


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("problem", PROBLEMS)
def test_sums_are_resampled_on_the_workers(problem, design, no_fetching):
    truth, scores, names, options = PROBLEMS[problem]
    assert_same_intervals(truth, scores, names, **options, **design)


def test_slices_are_resampled_on_the_workers(no_fetching):
    options = {"by": ROWS // 450 + 3 * (ROWS % 2), "groups": ROWS // 5, "resamples": 9, "seed": 0}
    found, expected = (
        fm.table(TRUTH, {"model": scores}, ["f1_macro", "brier"], **options).to_pandas()
        for scores in (lazy(SCORES, 300, 12), SCORES)
    )
    numbers = ["value", "rows", "positives", "low", "high"]
    np.testing.assert_allclose(found[numbers], expected[numbers], rtol=1e-9)


def test_a_cluster_resamples_sums_beside_a_ranking(client):  # noqa: F811
    assert_same_intervals(TRUTH, SCORES, ["f1_macro", "roc_auc", "log_loss"], **DESIGNS[1])
