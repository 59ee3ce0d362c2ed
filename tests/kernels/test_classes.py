"""Arg-max, one-hot truth and pairs of class ids."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import fastmetrics as fm
from tests import naive
from tests.support import (
    ALL_TYPES,
    LAYOUTS,
    always_renumbering,
    around,
    assert_counts,
    layouts,
    randoms,
    scrambled_csr,
    small_blocks,
    some_weights,
    tied_scores,
)

CLASSES = around(3, 16, 32, 64, 200)


def check(truth, scores, **options):
    counts = fm.confusion(truth, scores, task="multiclass", **options)
    assert_counts(counts, naive.class_counts(truth, scores, **options))


@given(randoms, around(2, 40, 300), CLASSES, layouts, st.data())
def test_arg_max(random, rows, classes, layout, data):
    ids = random.integers(0, classes, rows)
    scores = tied_scores(random, (rows, classes), data.draw(st.sampled_from(["f4", "f2"])))
    scores[random.random(scores.shape) < data.draw(st.sampled_from([0, 0.9, 1]))] = -np.inf
    options = {"ignore_index": data.draw(st.sampled_from([None, 0, 1]))}
    if data.draw(st.booleans()):
        options["sample_weight"] = some_weights(random, rows)
    if data.draw(st.booleans()):
        scores[random.random(scores.shape) < 0.2 / classes] = np.nan
        options["nan_policy"] = "omit"
    one_hot = np.eye(classes, dtype=np.uint8)[ids]
    truth = data.draw(st.sampled_from([ids, one_hot, scipy.sparse.csr_array(one_hot)]))
    with small_blocks(data.draw(st.booleans())):
        check(truth, LAYOUTS[layout](scores), **options)


@pytest.mark.parametrize("dtype", ALL_TYPES, ids=str)
def test_every_type(dtype):
    random = np.random.default_rng(0)
    ids = random.integers(0, 2 if dtype.kind == "b" else 19, 90)
    check(ids, tied_scores(random, (90, 19), dtype))
    check(np.eye(19)[ids].astype(dtype), ids[::-1])
    check(ids.astype(dtype), ids[::-1].astype(dtype))


@given(randoms, around(2, 100, 4096, 9000), around(2, 64, 400), layouts, st.data())
def test_pairs_of_ids(random, rows, classes, layout, data):
    truth, guesses = random.integers(0, classes, (2, rows))
    guesses = np.where(random.random(rows) < 0.5, truth, guesses)
    if data.draw(st.booleans()):  # the largest ids come after the rows that size the tables
        truth[:-9] %= 3
        guesses[:-5] %= 3
    options = {"num_classes": data.draw(st.sampled_from([None, classes + 2]))}
    if (ignored := data.draw(st.sampled_from([None, -100, 0, 5000]))) is not None:
        truth[random.random(rows) < 0.2] = options["ignore_index"] = ignored
    if data.draw(st.booleans()):
        options["sample_weight"] = some_weights(random, rows)
    if data.draw(st.booleans()):
        truth, guesses = (np.where(random.random(rows) < 0.1, np.nan, i) for i in (truth, guesses))
        options["nan_policy"] = "omit"
    with small_blocks(data.draw(st.booleans())):
        check(LAYOUTS[layout](truth), guesses, **options)


@given(randoms, around(2, 200), around(3, 30), st.sampled_from([0.1, 0.9, 1]), st.booleans())
def test_sparse_arg_max_is_among_the_stored_scores(random, rows, classes, density, small):
    scores = random.choice([-2.0, -1.0, 0.5, 0.5, 2.0], (rows, classes), p=[0.4, 0.4, 0.1, 0, 0.1])
    scores[random.random(scores.shape) > density] = 0
    with small_blocks(small):
        check(random.integers(0, classes, rows), scrambled_csr(random, scores, split=True))


@given(randoms, around(2, 200), around(3, 30), st.booleans(), st.booleans(), st.booleans())
def test_rows_without_a_stored_score(random, rows, classes, weighted, small, renumbers):
    truth = random.integers(0, classes, rows)
    scores = random.choice([-1.0, 0.0, 0.0, 2.0], (rows, classes))
    scores[random.random(rows) < 0.5] = 0
    weights = some_weights(random, rows) if weighted else None
    with small_blocks(small), always_renumbering(renumbers):
        check(truth, scipy.sparse.csr_array(scores), sample_weight=weights, ignore_index=1)


def test_memory_is_linear_in_the_classes():
    ids = np.arange(1_000_000)
    fm.confusion(ids, ids, task="multiclass")  # compiles
    tracemalloc.start()
    report = fm.evaluate(ids, ids, ["f1_macro", "mcc", "kappa"], task="multiclass")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert dict(report) == pytest.approx({"f1_macro": 1, "mcc": 1, "kappa": 1})
    assert peak < 250 * len(ids)


def test_a_tiny_weight_survives_beside_a_huge_one():
    counts = fm.confusion([0, 1], [0, 1], task="multiclass", sample_weight=[1e9, 1e-9])
    assert counts.tn.tolist() == pytest.approx([1e-9, 1e9], rel=1e-12, abs=0)
