"""Dense scores against thresholds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastmetrics as fm
from tests import naive
from tests.support import (
    ALL_TYPES,
    BFLOAT16,
    FLOATS,
    LAYOUTS,
    around,
    assert_counts,
    layouts,
    randoms,
    scrambled_csr,
    small_blocks,
    some_weights,
    tied_scores,
)

# Vectors of 32 and 64 cells, 32 weighed rows, byte counters, and tiles.
ROWS = around(2, 32, 64, 255, 510, 1020)
LABELS = around(2, 10, 16, 32, 64, 128, 256)
TYPE_PAIRS = [("u1", "f4"), ("f8", "f8"), ("i8", "f2")]


def check(truth, scores, **options):
    counts = fm.confusion(truth, scores, **options)
    assert_counts(counts, naive.label_counts(truth, scores, **options))


@given(randoms, ROWS, LABELS, st.sampled_from(TYPE_PAIRS), layouts, layouts, st.data())
def test_layouts_sizes_and_options(random, rows, labels, types, first, second, data):
    truth = (random.random((rows, labels)) < 0.4).astype(types[0])
    scores = tied_scores(random, truth.shape, types[1])
    options = {"strict": data.draw(st.booleans()), "from_logits": data.draw(st.booleans())}
    per_label = random.choice([0, 0.25, 0.3, 0.5, 0.7, 1], labels)
    options["threshold"] = data.draw(st.sampled_from([0.5, 0.7, 0.0, 1.0, per_label]))
    if data.draw(st.booleans()):
        options["sample_weight"] = some_weights(random, rows)
    if (ignored := data.draw(st.sampled_from([None, None, 0, 1, 100]))) is not None:
        truth[random.random(truth.shape) < 0.1] = options["ignore_index"] = ignored
    if data.draw(st.booleans()):
        options["nan_policy"] = "omit"
        for side in (truth, scores) if truth.dtype.kind == "f" else (scores,):
            side[random.random(side.shape) < 0.1] = np.nan
    with small_blocks(data.draw(st.booleans())):
        check(LAYOUTS[first](truth), LAYOUTS[second](scores), **options)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("labels", [1, 2, 3, 63, 65, 8191, 8193, 32769])
@pytest.mark.parametrize("outcome", range(4))
def test_one_outcome_fills_every_byte_counter(order, labels, outcome):
    rows = max(600, 70_000 // labels)
    truth = np.full((rows, labels), outcome in (0, 2), np.uint8, order)
    scores = np.full((rows, labels), outcome < 2, np.float32, order)
    expected = np.zeros((4, labels), np.int64)
    expected[outcome] = rows
    assert_counts(fm.confusion(truth, scores), expected)


@given(randoms, around(16_384, 32_768), st.integers(1, 3), st.sampled_from("CF"), st.booleans())
def test_long_columns(random, rows, labels, order, weighted):
    truth = np.asarray(random.random((rows, labels)) < 0.5, order=order)
    scores = np.asarray(random.random((rows, labels), np.float32), order=order)
    check(truth, scores, sample_weight=some_weights(random, rows) if weighted else None)


@pytest.mark.parametrize("dtype", ALL_TYPES, ids=str)
def test_every_type_of_truth(dtype):
    random = np.random.default_rng(0)
    truth, scores = (random.random((70, 9)) < 0.5).astype(dtype), tied_scores(random, (70, 9))
    if dtype in FLOATS:
        truth[0, 0] = -0.0
    check(truth, scores)
    if dtype.kind != "b":
        truth[::3, ::2] = ignored = 255 if dtype.kind == "u" else -100
        check(truth, scores, ignore_index=ignored)
        with pytest.raises(ValueError, match="at row 0, column 0"):
            fm.confusion(truth, scores, ignore_index=ignored + 256)


@pytest.mark.parametrize("dtype", ALL_TYPES, ids=str)
def test_every_type_of_score_decides_as_numpy_does(dtype):
    random = np.random.default_rng(1)
    truth, scores = random.random((70, 3)) < 0.5, tied_scores(random, (70, 3), dtype)
    weak = [0.5, 0.7, 0.3, 0.0, -0.0, 1.0, 2.0, -1.5, 300.0, 1e30, np.inf, -np.inf]
    for threshold in [*weak, np.float64(0.7), np.float32(0.3), np.array([0.7, 0.3, 1e-6])]:
        for strict in (False, True):
            check(truth, scores, threshold=threshold, strict=strict)


@pytest.mark.parametrize("dtype", [np.dtype(np.float16), BFLOAT16], ids=str)
@pytest.mark.parametrize("threshold", [0.0, 0.1, -0.3, 1e-7, 1e-40, 65520.0, np.float64(0.1)])
@pytest.mark.parametrize("strict", [False, True])
def test_every_half_value(dtype, threshold, strict):
    scores = np.arange(2**16, dtype=np.uint16).view(dtype).reshape(1, -1)
    truth = np.ones(scores.shape, bool)
    with np.errstate(invalid="ignore"):  # signalling NaN
        check(truth, scores, threshold=threshold, strict=strict, nan_policy="omit")


@given(randoms, ROWS, LABELS, layouts, st.booleans(), st.booleans(), st.booleans())
def test_sparse_truth(random, rows, labels, layout, weighted, ignoring, small):
    truth = (random.random((rows, labels)) < 0.1).astype(np.int8)
    scores = LAYOUTS[layout](tied_scores(random, truth.shape))
    options = {"sample_weight": some_weights(random, rows) if weighted else None}
    if ignoring:
        truth[random.random(truth.shape) < 0.05] = options["ignore_index"] = -1
    with small_blocks(small):
        counts = fm.confusion(scrambled_csr(random, truth, split=False), scores, **options)
    assert_counts(counts, naive.label_counts(truth, scores, **options))


def test_counts_are_the_same_for_any_thread_count():
    random = np.random.default_rng(2)
    truth, scores = random.random((9001, 301)) < 0.1, random.random((9001, 301), np.float32)
    expected = naive.label_counts(truth, scores)
    for threads in (1, 2, 3, 1000, None):
        assert_counts(fm.confusion(truth, scores, threads=threads), expected)


def test_a_bool_whose_byte_is_not_one_is_true():
    truth = np.array([0, 1, 2, 255], np.uint8).view(bool)
    assert fm.confusion(truth, truth).tp.tolist() == [3]
