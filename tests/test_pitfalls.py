"""Inputs on which metric libraries have gone wrong."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import fastmetrics as fm
from tests.support import assert_values

IDS = {"task": "multiclass"}
STORED_ZERO = scipy.sparse.csr_array(([0, 1, 1], [0, 2, 1], [0, 2, 3]))
FRAME = pd.DataFrame({"a": [1, 0, 1], "b": [0, 1, 0]})

CASES = {
    "on the threshold": ([1, 1, 0], [0.5, 0.75, 0.25], {}, {"f1": 1}),
    "on a strict threshold": ([1, 1, 0], [0.5, 0.75, 0.25], {"strict": True}, {"f1": 2 / 3}),
    "threshold type": ([1, 1], np.float32([0.7, 0.9]), {"threshold": 0.7}, {"recall": 1}),
    "NaN": ([0, 0, 0, 1], [np.nan, np.nan, 0.25, 0.75], {"nan_policy": "omit"}, {"accuracy": 1}),
    "small logits": ([1, 1], [0.125, 0.375], {"from_logits": True}, {"accuracy": 1}),
    "constant model": ([0, 0, 1, 2], np.full((4, 3), 0.25), {}, {"accuracy": 0.5}),
    "unused classes": ([0, 3, 3], [0, 3, 3], IDS | {"num_classes": 5}, {"f1_macro": 1}),
    "ignored class": ([0, 1, 1, 2], [1, 1, 0, 2], IDS | {"ignore_index": 0}, {"recall": 0.75}),
    "all wrong": ([1, 1, 0, 0], [0, 0, 0, 1], {"zero_division": 1.0}, {"f1": 0}),
    "constant predictor": ([1, 1, 1, 0], [1, 1, 1, 1], {}, {"mcc": 0}),
    "mean of F1": ([0, 0, 0, 1], [0, 1, 1, 1], IDS, {"f1_macro": 0.5}),
    "below chance": ([1, 1, 0, 0], [0, 0, 0, 1], {}, {"bac_metric": -0.5}),
    "empty label": ([[1, 0], [0, 0]], [[0, 0], [1, 0]], {}, {"f1_metric": 0, "f1_macro": 0}),
    "column order": (FRAME, FRAME[["b", "a"]], {}, {"f1_micro": 1}),
    "large logits": (
        [0, 0, 1, 1],
        np.float32([21, 23, 25, 27]),
        {"from_logits": True},
        {"roc_auc": 1},
    ),
    "constant top k": ([0, 0, 1, 2], np.full((4, 3), 0.25), {}, {"hit@2": 0.75}),
    "tied ranks": ([1, 0, 0, 1, 0], [0.5] * 4 + [0.25], {}, {"roc_auc": 2 / 3}),
    "tied precision": ([1, 0, 0, 0], [0.5] * 4, {}, {"average_precision": 0.25}),
    "small scores": ([0, 0, 1, 1], [0.001, 0.002, 0.003, 0.004], {"bins": 1024}, {"roc_auc": 1}),
    "undefined AUC": ([1, 1, 1], [0.1, 0.2, 0.3], {}, {"roc_auc": np.nan}),
    "best first": (
        [[0, 1, 0, 0]],
        [[0.25, 0.875, 0.5, 0.125]],
        {},
        {f"precision@{k}": 1 / k for k in (1, 2, 3)},
    ),
    "stored zero": (STORED_ZERO, [[0, 0, 1], [0, 1, 0]], {}, {"f1_micro": 1}),
}


@pytest.mark.parametrize("case", CASES)
def test_one_call(case):
    truth, scores, options, expected = CASES[case]
    assert_values(fm.evaluate(truth, scores, list(expected), **options), expected)


def test_counters_do_not_stall():
    ones = np.ones(2**24, np.uint8)
    total = sum([fm.confusion([1], [1])] * 3, fm.confusion(ones, ones))
    assert (total.tp + total.tn).tolist() == [16_777_219]


def test_products_of_counts_do_not_overflow():
    assert fm.Confusion(70_000, 10_000, 10_000, 70_000).mcc() == pytest.approx(0.75)
    assert fm.Confusion(3 * 10**9, 10**9, 10**9, 3 * 10**9).kappa() == pytest.approx(0.5)
    assert fm.Confusion(3e300, 1e300, 1e300, 3e300).mcc() == pytest.approx(0.5)


def test_counts_are_added_and_not_scores():
    assert (fm.confusion([1] * 3, [0.75] * 3) + fm.confusion([1, 0], [0.25] * 2)).f1() == 6 / 7
