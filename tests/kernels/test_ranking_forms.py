"""The NumPy forms of the ranking kernels give what the compiled ones do, call by call."""

import copy
import inspect
from unittest import mock

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import fastmetrics as fm
from fastmetrics._families.ranking.kernels import (
    buckets,
    pivots,
    scores,
    series,
    uncertainty,
    walks,
)
from fastmetrics._jit import arithmetic
from fastmetrics._jit.launcher import Kernel
from fastmetrics._jit.payoff import Account, Worth
from tests.kernels.test_buckets import SPREADS, dtypes, problem
from tests.kernels.test_softmax import odds_of
from tests.support import around, randoms, tied_scores

MODULES = (buckets, pivots, scores, series, uncertainty, walks)
KERNELS = {k for module in MODULES for k in vars(module).values() if isinstance(k, Kernel)}
WORKSPACES = {"workspace", "spare"}
ROUNDED_APART = {uncertainty.sweep_ranks, scores.sum_histograms}
POINTS = ["ks", "recall@fpr=0.1", "recall@precision=0.4", "precision@recall=0.5", "roc_auc@fpr=0.3"]
POINTS += ["eer", "specificity@recall=0.7", "recall@top=0.3", "precision@top=5"]
run_kernel = Kernel.__call__


def in_both_forms(kernel, threads, *args, **named):
    if kernel not in KERNELS:
        return run_kernel(kernel, threads, *args, **named)
    names = list(inspect.signature(kernel._function).parameters)[2:]
    given = dict(zip(names, args, strict=False)) | named
    copies = copy.deepcopy(given)
    with mock.patch.object(Account, "fixed_worth", Worth.COMPILING):
        faults = run_kernel(kernel, threads, **given)
    with np.errstate(all="ignore"):
        flags = [kernel._numpy_form(thread, threads, **copies) for thread in range(threads)]
    assert faults == np.bitwise_or.reduce(flags)

    for name in given.keys() - WORKSPACES:
        message = f"{name} of {kernel._function.__name__}"
        if name == "moved":  # The order within a bucket is free, and `cursors` has their sizes.
            np.testing.assert_array_equal(np.sort(copies[name]), np.sort(given[name]), message)
        elif name == "sums" and kernel in ROUNDED_APART:
            np.testing.assert_allclose(copies[name], given[name], 1e-12, err_msg=message)
        else:
            np.testing.assert_equal(copies[name], given[name], message)
    return faults


def both_forms():
    return mock.patch.object(Kernel, "__call__", in_both_forms)


@given(randoms, around(3, 8, 300), dtypes, st.integers(-2, 3))
def test_log_odds_have_the_same_bits(random, classes, dtype, exponent):
    smooth = random.normal(0, 10.0**exponent, (50, classes))
    is_tied = random.random(smooth.shape) < random.random() ** 4
    with both_forms():
        odds_of(np.where(is_tied, tied_scores(random, smooth.shape), smooth).astype(dtype))


def test_exp_and_log_are_right_to_the_last_digit_or_two():
    x = -np.geomspace(1e-20, 708, 100_000)
    np.testing.assert_array_max_ulp(arithmetic.exp(x), np.exp(x), 2)
    for positive in (np.exp(x), 1 - x):
        np.testing.assert_array_max_ulp(arithmetic.log(positive), np.log(positive), 3)


@given(randoms, st.sampled_from(list(SPREADS)), dtypes, st.integers(2, 1024))
def test_a_partition_has_the_same_buckets(random, spread, dtype, count):
    _, cells = problem(random, (20_000,), spread, dtype)
    sample = np.unique(cells[: random.choice([1, 5, 4000])])
    cells[-3:] = np.nan
    cursors = np.zeros((1, count + buckets.EXTRA_BUCKETS), np.int64)
    with both_forms():
        buckets.partition(1, cells, sample, cursors, cells[:0].copy())
        buckets.partition(1, cells, sample, cursors.cumsum(1) - cursors, np.empty_like(cells))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("is_weighted", [False, True])
@given(randoms, around(40, 700), st.sampled_from(list(SPREADS)), st.booleans())
def test_every_call_of_a_ranking(is_weighted, random, rows, spread, is_sparse):
    truth, given = problem(random, (rows, 17), spread, np.float32)
    if is_sparse:
        given = scipy.sparse.csr_array(np.where(random.random(truth.shape) < 0.5, given, 0))
    options = {"sample_weight": np.exp(random.normal(0, 15, rows)) if is_weighted else None}
    names = ["roc_auc", "average_precision", "roc_auc_micro"]
    with both_forms():
        fm.evaluate(truth, given, [*names, *POINTS, "roc_auc_samples", "lrap"], **options)
        fm.evaluate(truth, given, names, bins=64, from_logits=True, **options)
        fm.curves(truth, given, **options)
        fm.bootstrap(truth, given, names, resamples=100, **options)
        fm.bootstrap(truth, given, ["roc_auc"], method="delong", **options)
