"""`dot_scores`, and the shortlists that also serve dense scores with `exclude`.

Embeddings are small whole numbers, so that products are exact in any order and ties are common.
The reference is the whole matrix, on the route that makes no shortlist.
"""

import pickle
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest import mock

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
import threadpoolctl
import torch

import fastmetrics as fm
from fastmetrics._engine.shortlists.filling import Filler
from fastmetrics._inputs.products import DeviceProducts, Products
from fastmetrics._jit.blas import _ONE_THREAD, _libraries
from tests.support import BFLOAT16, always_shortlisting, assert_values, constants, run_python

pytestmark = pytest.mark.filterwarnings("ignore::fastmetrics.ReadingWarning")

ROWS, ITEMS = 45, 333
AT_K = ["ndcg@10", "recall@3", "map@7", "mrr@10", "precision@1", "coverage@5"]


@contextmanager
def in_small_tiles(**more):
    """Yield a list that gets an entry for each pass that makes shortlists."""
    passes, start = [], Filler.__init__

    def note(filler, *args):
        passes.append(args)
        start(filler, *args)

    sizes = {"TILE_QUERIES": 7, "TILE_ITEMS": 70, "_STRETCH_CELLS": 600, "_BLOCK_QUERIES": 20}
    with (
        always_shortlisting(),
        constants(PIECE_CELLS=7000, **sizes, **more),
        mock.patch.object(Filler, "__init__", note),
    ):
        yield passes


class Job:
    def __init__(self, seed=0):
        random = self.random = np.random.default_rng(seed)
        self.queries = random.integers(-3, 4, (ROWS, 4)).astype(np.float32)
        self.queries[3] = 0
        self.items = random.integers(-3, 4, (ITEMS, 4)).astype(np.float32)
        self.bias = random.integers(-2, 3, ITEMS)
        self.whole = (self.queries @ self.items.T + self.bias).astype(np.float32)
        is_high = self.whole >= np.quantile(self.whole, 0.95, axis=1, keepdims=True)
        self.truth = random.random(self.whole.shape) < np.where(is_high, 0.2, 0.005)
        self.truth[5] = False
        self.seen = random.random(self.whole.shape) < np.where(is_high, 0.3, 0.05)
        self.ids = (self.whole + 4 * random.normal(size=self.whole.shape)).argmax(axis=1)
        self.seen[30] = True
        self.seen[31, 4:] = True

    def scores(self, convert=np.asarray):
        return fm.dot_scores(convert(self.queries), convert(self.items), bias=self.bias)

    def truth_as(self, form):
        return {
            "dense": self.truth,
            "sparse": scipy.sparse.csr_array(self.truth),
            "lists": fm.label_lists([np.flatnonzero(row) for row in self.truth]),
            "ids": self.ids,
            "ignoring": np.where(self.whole % 7 == 0, -1, self.truth),
        }[form]


@pytest.mark.parametrize("form", ["dense", "sparse", "lists", "ids", "ignoring"])
@pytest.mark.parametrize("excludes", [False, True])
@pytest.mark.parametrize("names", [AT_K, ["f1_macro", "precision_micro", "accuracy", "hit@2"]])
def test_shortlists_give_the_values_of_the_whole_matrix(form, excludes, names):
    job = Job()
    options = {"exclude": scipy.sparse.csr_array(job.seen) if excludes else None}
    if form == "ignoring":
        options["ignore_index"] = -1
    if form == "sparse":
        options["sample_weight"] = np.arange(ROWS) % 3
    if names is not AT_K and form != "ids":
        options["top_k"] = 4
    with constants(PIECE_CELLS=7000):
        expected = fm.evaluate(job.truth_as(form), job.whole, names, **options)
    ways = [(job.scores(), ITEMS), (job.whole, ITEMS), (job.whole, 0)]
    for scores, most_copied in ways if excludes else ways[:1]:
        with in_small_tiles(_MOST_COPIED_COLUMNS=most_copied) as passes:
            found = fm.evaluate(job.truth_as(form), scores, names, **options)
        assert passes
        assert_values(found, expected, 1e-12)
    if excludes:
        assert (found.reading, found.notes) == (expected.reading, expected.notes)


def test_tall_tiles_give_the_values_of_the_whole_matrix():
    job = Job()
    expected = fm.evaluate(job.truth, job.whole, AT_K, exclude=job.seen)
    with in_small_tiles(_TILES_PER_CORE=0) as passes:
        found = fm.evaluate(job.truth, job.scores(), AT_K, exclude=job.seen)
    assert passes
    assert_values(found, expected, 1e-12)


@pytest.mark.parametrize("min_grade", [0, 1, 2])
@pytest.mark.parametrize("ties", ["first", "worst"])
def test_grades_ties_and_empty_rows(min_grade, ties):
    job = Job()
    grades = job.truth * job.random.integers(-1, 4, job.truth.shape)
    options = {"exclude": job.seen, "min_grade": min_grade, "ties": ties, "empty_rows": "skip"}
    for names in [*AT_K, "ndcg_exp@4"], ["mrr", "ndcg"]:
        expected = fm.evaluate(grades, job.whole, names, **options)
        for scores in job.scores(), job.whole:
            with in_small_tiles() as passes:
                assert_values(fm.evaluate(grades, scores, names, **options), expected, 1e-12)
            assert bool(passes) == (min_grade > 0 and "mrr" not in names)


def test_metrics_of_whole_rows():
    job = Job()
    names = ["roc_auc", "average_precision", "f1", "r_precision", "ndcg@10", "log_loss"]
    options = {"exclude": job.seen, "from_logits": True}
    expected = fm.evaluate(job.truth, job.whole, names, **options)
    with in_small_tiles() as passes:
        assert_values(fm.evaluate(job.truth, job.scores(), names, **options), expected, 1e-9)
    assert not passes


def test_a_product_has_the_same_bits_however_its_rows_are_read():
    random = np.random.default_rng(0)
    scores = fm.dot_scores(*(random.normal(size=(n, 67)).astype(np.float32) for n in (300, 9000)))
    whole = scores._as_matrix("scores").read(0, 300)
    read = scores._as_matrix("scores").read
    read.threads = 2
    for start, stop in (7, 8), (250, 263), (0, 0), (299, 300):
        assert np.array_equal(read(start, stop), whole[start:stop])


def test_every_function_takes_them():
    job = Job()
    truth, names, groups = job.truth_as("sparse"), ["ndcg@10", "f1_micro"], np.arange(ROWS) % 3
    options = {"exclude": scipy.sparse.csr_array(job.seen), "top_k": 3}

    def values(scores):
        evaluator = fm.Evaluator(names, top_k=3)
        evaluator.update(truth, scores, exclude=options["exclude"])
        slices = fm.evaluate_by(groups, truth, scores, names, **options)
        kinds = fm.evaluate_by_label(np.arange(ITEMS) % 2, truth, scores, AT_K)
        reports = [
            pickle.loads(pickle.dumps(evaluator)).result(),
            *slices.values(),
            *kinds.values(),
        ]
        rows = fm.evaluate_rows(truth, scores, ["ndcg@10", "f1_samples"], **options)
        intervals = fm.bootstrap(truth, scores, names, resamples=20, seed=0, **options)
        return np.concatenate(
            [
                *(list(report.values()) for report in reports),
                *rows.values(),
                *([each.low, each.high] for each in intervals.values()),
            ]
        )

    expected = values(job.whole)
    for scores in job.scores(), job.whole:
        with in_small_tiles():
            np.testing.assert_allclose(values(scores), expected, 1e-12)


@pytest.mark.parametrize("names", [AT_K, ["roc_auc", "ndcg@10"]])
def test_containers(names, tmp_path):
    job = Job()
    truth = job.truth_as("lists")
    expected = fm.evaluate(truth, job.whole, names, exclude=job.seen)

    def mapped(values):
        np.save(tmp_path / f"{len(values)}.npy", values)
        return np.load(tmp_path / f"{len(values)}.npy", mmap_mode="r")

    conversions = [
        mapped,
        np.asfortranarray,
        scipy.sparse.csr_array,
        lambda values: values.astype(np.float16),
        lambda values: values.astype(BFLOAT16),
        lambda values: values.astype(np.int8),
        lambda values: torch.tensor(values, requires_grad=True),
    ]
    lazy = fm.dot_scores(da.from_array(job.queries, (16, 2)), job.items, bias=job.bias)
    cases = [(truth, job.scores(convert)) for convert in conversions]
    cases += [(truth, lazy), (da.from_array(job.truth, (20, -1)), job.scores())]
    with in_small_tiles():
        for its_truth, scores in cases:
            assert_values(fm.evaluate(its_truth, scores, names, exclude=job.seen), expected, 1e-12)
        rows = fm.evaluate_rows(truth, lazy, ["ndcg@10"], exclude=job.seen)
    assert np.nanmean(rows["ndcg@10"]) == pytest.approx(expected["ndcg@10"])


@pytest.mark.filterwarnings("ignore:threshold changes nothing")
@pytest.mark.parametrize(("names", "excludes"), [(AT_K, True), (["roc_auc", "f1"], False)])
def test_tensors_are_multiplied_on_their_device(names, excludes):
    job = Job()
    exclude = job.seen if excludes else None
    expected = fm.evaluate(job.truth, job.whole, names, exclude=exclude)
    fetch = DeviceProducts.__call__

    def fetch_nothing(read, start, stop):
        assert start == stop
        return fetch(read, start, stop)

    with (
        in_small_tiles(_IN_MEMORY=(), DEVICE_CELLS=400, _SAMPLED_CELLS=1000),
        mock.patch.object(DeviceProducts, "__call__", fetch_nothing),
        mock.patch.object(Products, "_fill", None),
        torch.autocast("cpu"),
    ):
        items = torch.tensor(job.items).half()
        for queries in job.queries, torch.tensor(job.queries).bfloat16():
            scores = fm.dot_scores(queries, items, bias=torch.tensor(job.bias + 1000))
            found = fm.evaluate(job.truth, scores, names, exclude=exclude, threshold=1000.5)
            assert_values(found, expected, 1e-12)


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
def test_cosines_of_zero_and_tiny_vectors(convert):
    items = np.array([[-1, 0], [0, 0], [3e-30, 4e-30], [9e9, 0]], np.float32)
    with constants(_IN_MEMORY=()):
        scores = fm.dot_scores(convert(items[[3, 1]]), convert(items), cosine=True)
        found = scores._as_matrix("scores").read(0, 2)
    np.testing.assert_allclose(found, [[-1, 0, 0.6, 1], [0, 0, 0, 0]], 1e-6)


@pytest.mark.parametrize("names", [["ndcg@10"], ["roc_auc"]])
@pytest.mark.parametrize(("value", "shown"), [(np.nan, "NaN"), (-np.inf, "-inf"), (1e30, "1e.30")])
def test_a_bad_value_is_named(names, value, shown):
    for argument, row, convert in [
        ("queries", 41, lambda values: da.from_array(values, (16, -1))),
        ("items", 300, np.asarray),
        ("items", 300, torch.tensor),
    ]:
        job = Job()
        given = {"queries": job.queries, "items": job.items}
        given[argument][row, 2] = value
        given[argument] = convert(given[argument])
        with (
            in_small_tiles(_IN_MEMORY=()),
            pytest.raises(ValueError, match=f"{argument} has {shown} at row {row}, column 2"),
        ):
            fm.evaluate(job.truth, fm.dot_scores(**given), names)


@pytest.mark.parametrize(
    ("queries", "items", "bias", "message"),
    [
        ((2, 3), (4, 5), None, "queries has embeddings of width 3, but items of width 5"),
        ((2, 3), (3, 4), None, "transpose"),
        ((3,), (4, 3), None, r"queries has shape \(3,\)"),
        ((2, 3), (4, 1, 3), None, r"items has shape \(4, 1, 3\)"),
        ((2, 3), (0, 3), None, "items is empty"),
        ((2, 3), (4, 3), [1, 2], r"bias has shape \(2,\)"),
        ((2, 3), (4, 3), [0, 0, -np.inf, 0], "bias has -inf at row 2.*exclude"),
    ],
)
def test_bad_arguments(queries, items, bias, message):
    with pytest.raises(ValueError, match=message):
        fm.evaluate([0, 1], fm.dot_scores(np.ones(queries), np.ones(items), bias=bias), "hit@1")


@pytest.mark.parametrize("form", ["sparse", "ids"])
def test_nan_and_infinite_scores_beside_exclude(form):
    job = Job()
    truth, scores = job.truth_as(form), job.whole
    scores[job.seen] = np.nan
    scores[7] = -np.inf
    scores[8, ::2] = np.inf
    expected = fm.evaluate(truth, scores, AT_K, exclude=job.seen)
    with in_small_tiles():
        assert_values(fm.evaluate(truth, scores, AT_K, exclude=job.seen), expected, 1e-12)
        job.seen[40] = False
        column = np.isnan(scores[40]).argmax()
        with pytest.raises(ValueError, match=f"NaN at row 40, column {column}"):
            fm.evaluate(truth, scores, AT_K, exclude=job.seen)


@pytest.mark.parametrize("items", [2000, 9000])
def test_a_constant_model_is_doubted(items):
    scores = fm.dot_scores(np.ones((600, 2), np.float32), np.ones((items, 2), np.float32))
    with pytest.warns(fm.ReadingWarning, match="Ties decide ndcg@10"):
        assert fm.evaluate(np.zeros(600, int), scores, "ndcg@10")["ndcg@10"] == 1


def test_true_items_low_in_the_top_are_not_doubted():
    random = np.random.default_rng(0)
    queries, items = (random.normal(size=(n, 8)).astype(np.float32) for n in (400, 5000))
    tenth = np.argpartition(-queries @ items.T, 9, axis=1)[:, 9]
    with warnings.catch_warnings(action="error"):
        assert fm.evaluate(tenth, fm.dot_scores(queries, items), "hit@12")["hit@12"] == 1


def test_memory_does_not_follow_the_items():
    items = np.random.default_rng(0).normal(size=(1_000_000, 2)).astype(np.float32)
    truth, scores = fm.label_lists(np.arange(40)[:, None]), fm.dot_scores(items[:40], items)
    fm.evaluate(truth, scores, "ndcg@10")
    tracemalloc.start()
    fm.evaluate(truth, scores, "ndcg@10", exclude=truth)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3_000_000


def test_concurrent_calls_restore_the_threads_of_blas():
    job = Job()
    before = threadpoolctl.threadpool_info()
    with in_small_tiles(_FEWEST_SHARED_MULTIPLICATIONS=0), ThreadPoolExecutor(3) as pool:
        reports = list(pool.map(lambda _: fm.evaluate(job.ids, job.scores(), AT_K), range(6)))
    assert all(dict(report) == dict(reports[0]) for report in reports)
    assert threadpoolctl.threadpool_info() == before


def test_the_thread_that_limited_blas_need_not_be_the_last_to_leave():
    before = threadpoolctl.threadpool_info()
    first, second = _ONE_THREAD.held(), _ONE_THREAD.held()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        assert {each["num_threads"] for each in other.submit(_libraries().info).result()} <= {1}
        other.submit(second.__exit__, None, None, None).result()
    assert threadpoolctl.threadpool_info() == before


def test_a_small_call_does_not_import_numba():
    script = """
import os, sys
os.environ["FASTMETRICS_COMPILE"] = "auto"
import numpy as np, fastmetrics as fm
items = np.random.default_rng(0).normal(size=(5000, 32))
report = fm.evaluate(np.arange(300), fm.dot_scores(items[:300], items, cosine=True), "hit@1")
print(report["hit@1"], "numba" in sys.modules)
"""
    assert run_python("-c", script) == "1.0 False\n"
