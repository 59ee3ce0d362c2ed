"""Sparse scores."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import fastmetrics as fm
from tests import naive
from tests.support import (
    around,
    assert_counts,
    randoms,
    scrambled_csr,
    small_blocks,
    some_weights,
    tied_scores,
)


@given(randoms, around(2, 60, 1024), around(3, 64), st.sampled_from([0, 0.1, 1]), st.data())
def test_against_dense(random, rows, labels, density, data):
    truth = (random.random((rows, labels)) < 0.2).astype(np.float32)
    scores = random.choice([-1, 0.25, 0.5, 0.7, np.inf], truth.shape).astype(np.float32)
    scores[random.random(truth.shape) >= density] = 0
    per_label = random.choice([-1, 0, 0.5, 0.7], labels)
    options = {
        "threshold": data.draw(st.sampled_from([0.5, 0.7, 0.0, -0.5, per_label])),
        "strict": data.draw(st.booleans()),
    }
    if data.draw(st.booleans()):
        options["sample_weight"] = some_weights(random, rows)
    if (ignored := data.draw(st.sampled_from([None, None, -1, 0, 1]))) is not None:
        truth[random.random(truth.shape) < 0.1] = options["ignore_index"] = ignored
    if data.draw(st.booleans()):
        options["nan_policy"] = "omit"
        for side in (truth, scores):
            side[random.random(side.shape) < 0.05] = np.nan
    given_truth = data.draw(st.sampled_from([scrambled_csr(random, truth, split=False), truth]))
    with small_blocks(data.draw(st.booleans())):
        counts = fm.confusion(given_truth, scrambled_csr(random, scores, split=True), **options)
    assert_counts(counts, naive.label_counts(truth, scores, **options))


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
def test_every_format(form, kind):
    random = np.random.default_rng(0)
    truth = (random.random((12, 8)) < 0.3).astype(int)
    scores = random.random((12, 8)) * (random.random((12, 8)) < 0.5)
    make, expected = getattr(scipy.sparse, f"{form}_{kind}"), naive.label_counts(truth, scores)
    for pair in [(make(truth), scores), (truth, make(scores)), (make(truth), make(scores))]:
        assert_counts(fm.confusion(*pair), expected)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64])
def test_hard_decisions_with_wide_indices(dtype):
    truth, decisions = np.random.default_rng(1).random((2, 30, 7)) < 0.3
    sparse = scipy.sparse.csr_array(decisions.astype(dtype))
    sparse.indices = sparse.indices.astype(np.int64)
    counts = fm.confusion(scipy.sparse.csr_array(truth), sparse)
    assert_counts(counts, naive.label_counts(truth, decisions))


def test_a_matrix_too_large_to_densify():
    diagonal = scipy.sparse.eye_array(2_000_000, format="csr")
    counts = fm.confusion(diagonal, diagonal)
    assert (counts.tp == 1).all()
    assert (counts.tn == 1_999_999).all()


@pytest.mark.parametrize("index", [7, -1, 2**31 - 1])
@pytest.mark.parametrize("task", ["multilabel", "multiclass"])
@pytest.mark.parametrize("other", [np.asarray, scipy.sparse.csr_array])
def test_an_index_out_of_range_is_an_error(index, task, other):
    good = np.array([[1.0, 0, 0], [0, 1, 0]])
    bad = scipy.sparse.csr_array(good)
    bad.indices[1] = index
    with pytest.raises(ValueError, match=f"y_true has column index {index} at row 1"):
        fm.confusion(bad, other(good), task=task)
    with pytest.raises(ValueError, match=f"y_score has column index {index} at row 1"):
        fm.confusion(other(good), bad, task=task)


def test_damaged_structure_is_an_error():
    rows, columns = scipy.sparse.csr_array(np.eye(3)), scipy.sparse.csc_array(np.eye(3))
    rows.indptr[1], columns.indices[1] = 99, 99
    with pytest.raises(ValueError, match="damaged sparse matrix"):
        fm.confusion(rows, np.eye(3))
    with pytest.raises(ValueError, match="row index 99"):
        fm.confusion(columns, np.eye(3))


def test_scrambled_input_is_left_as_it_was():
    sparse = scrambled_csr(np.random.default_rng(2), np.eye(40), split=False)
    before = [array.copy() for array in (sparse.data, sparse.indices, sparse.indptr)]
    fm.confusion(sparse, sparse)
    np.testing.assert_equal([sparse.data, sparse.indices, sparse.indptr], before)


@given(randoms, around(32, 64, 512, 700), st.sampled_from([0.02, 0.3, 1]), st.booleans())
def test_sorted_rows_around_the_vector_limits(random, labels, density, weighted):
    truth = random.random((90, labels)) < random.random((90, 1)) ** 3
    scores = np.where(random.random(truth.shape) < density, tied_scores(random, truth.shape), 0)
    options = {"sample_weight": some_weights(random, 90) if weighted else None}
    counts = fm.confusion(*map(scipy.sparse.csr_array, (truth, scores)), **options)
    assert_counts(counts, naive.label_counts(truth, scores, **options))
