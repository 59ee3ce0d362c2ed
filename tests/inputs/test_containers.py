"""Every container gives the counts of the plain arrays inside it."""

import gc
import tracemalloc
import weakref

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import torch

import fastmetrics as fm
from tests import naive
from tests.support import BFLOAT16, assert_counts, run_python, small_blocks

RANDOM = np.random.default_rng(0)
TRUTH = (RANDOM.random((900, 5)) < 0.3).astype(np.uint8)
SCORES = RANDOM.choice(np.float32([0, 0.25, 0.5, 0.75]), TRUTH.shape)


def columns(matrix):
    return {name: matrix[:, number].copy() for number, name in enumerate("abcde")}


MATRICES = {
    "list": np.ndarray.tolist,
    "object array": lambda a: a.astype(object),
    "masked, nothing hidden": np.ma.masked_array,
    "pandas": pd.DataFrame,
    "pandas, mixed": lambda a: pd.DataFrame(columns(a)).astype({"a": float}),
    "pandas, nullable": lambda a: pd.DataFrame(a).convert_dtypes(),
    "pandas, Arrow": lambda a: pd.DataFrame(a).convert_dtypes(dtype_backend="pyarrow"),
    "pandas, column of rows": lambda a: pd.Series(list(a)),
    "polars": lambda a: pl.DataFrame(columns(a)),
    "arrow table": lambda a: pa.table(columns(a)),
    "arrow batch": lambda a: pa.record_batch(columns(a)),
    "torch": torch.tensor,
    "torch, gradient": lambda a: torch.tensor(a).float().requires_grad_() * 1,
    "torch, bfloat16": lambda a: torch.tensor(a).bfloat16(),
    "torch, transposed": lambda a: torch.tensor(a.T.copy()).T,
    "list of tensors": lambda a: list(torch.tensor(a)),
    "jax": jnp.asarray,
    "jax, bfloat16": lambda a: jnp.asarray(a, BFLOAT16),
    "csr_matrix": scipy.sparse.csr_matrix,
    **{
        form: lambda a, form=form: scipy.sparse.coo_array(a).asformat(form)
        for form in ("csr", "csc", "coo", "lil", "dok", "bsr")
    },
}
VECTORS = {
    "tuple": lambda a: tuple(a.tolist()),
    "column": lambda a: a[:, None],
    "pandas": pd.Series,
    "pandas, categorical": lambda a: pd.Series(a).astype("category"),
    "polars": lambda a: pl.Series(a.copy()),
    "arrow": pa.array,
    "arrow, chunked": lambda a: pa.chunked_array([a[:7], a[7:]]),
    "torch": torch.tensor,
    "sparse": scipy.sparse.coo_array,
}


@pytest.mark.parametrize("small", [False, True])
@pytest.mark.parametrize("container", MATRICES)
def test_matrices(container, small):
    wrap, expected = MATRICES[container], naive.label_counts(TRUTH, SCORES)
    with small_blocks(small):
        for truth, scores in (
            (wrap(TRUTH), SCORES),
            (TRUTH, wrap(SCORES)),
            map(wrap, (TRUTH, SCORES)),
        ):
            assert_counts(fm.confusion(truth, scores), expected)


@pytest.mark.parametrize("container", VECTORS)
def test_vectors_and_weights(container):
    wrap, truth, scores, weights = VECTORS[container], TRUTH[:, 0], SCORES[:, 0], SCORES[:, 1]
    counts = fm.confusion(wrap(truth), wrap(scores), sample_weight=wrap(weights))
    assert_counts(counts, naive.label_counts(truth, scores, sample_weight=weights))


def test_memory_maps(tmp_path):
    np.save(tmp_path / "scores.npy", SCORES)
    mapped = np.load(tmp_path / "scores.npy", mmap_mode="r")
    assert_counts(fm.confusion(TRUTH, mapped), naive.label_counts(TRUTH, SCORES))


def test_masked_cells_are_left_out_whatever_they_hold():
    truth = np.ma.masked_equal([[1, 7], [0, 1], [1, 1]], 7)
    scores = np.ma.masked_invalid([[0.9, 0.9], [np.nan, 0.9], [0.1, 0.9]])
    assert fm.confusion(truth, scores) == fm.Confusion([1, 2], [0, 0], [1, 0], [0, 0])
    with pytest.raises(ValueError, match="NaN at row 1, column 0"):
        fm.confusion(truth, scores.data)


@pytest.mark.parametrize("frame", [pl.DataFrame, pa.table, lambda c: pd.DataFrame(c, dtype="Int8")])
def test_nulls_are_nan(frame):
    truth, scores = frame({"a": [1, None], "b": [0, 1]}), [[1, 1], [1, 1]]
    assert fm.confusion(truth, scores, nan_policy="omit").fp.tolist() == [0, 1]
    with pytest.raises(ValueError, match="y_true has NaN at row 1, column 0"):
        fm.confusion(truth, scores)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_are_matched_by_name(frame):
    truth, scores = frame(columns(TRUTH)), columns(SCORES)
    counts = fm.confusion(truth, frame(dict(reversed(scores.items()))))
    assert_counts(counts, naive.label_counts(TRUTH, SCORES))
    assert counts.label_names == tuple("abcde")
    assert fm.confusion(truth, pd.DataFrame(SCORES)) == counts
    scores["z"] = scores.pop("c")
    with pytest.raises(ValueError, match=r"Only in y_true: \['c'\]. Only in y_score: \['z'\]"):
        fm.confusion(truth, frame(scores))


def test_shuffled_rows_are_refused():
    truth = pd.Series([1, 0], index=["x", "y"])
    with pytest.raises(ValueError, match=r"y_score.loc\[y_true.index\]"):
        fm.confusion(truth, truth[::-1])
    assert fm.confusion(truth, pd.Series([1, 0])).accuracy() == 1


def test_data_is_neither_changed_nor_kept():
    truth, scores = TRUTH.copy(), SCORES.copy()
    report = fm.evaluate(truth, scores)
    assert np.array_equal(truth, TRUTH)
    assert np.array_equal(scores, SCORES)
    references = [weakref.ref(truth), weakref.ref(scores)]
    del truth, scores
    gc.collect()
    assert [reference() for reference in references] == [None, None]
    assert report == fm.evaluate(TRUTH, SCORES)


@pytest.mark.parametrize("layout", [lambda a: a, np.asfortranarray, lambda a: a[:, ::2]])
def test_no_matrix_is_copied_whole(layout):
    truth, scores = np.zeros((40_000, 1000), np.uint8), np.zeros((40_000, 1000), np.float32)
    truth, scores = layout(truth), layout(scores)
    fm.confusion(truth, scores)
    tracemalloc.start()
    fm.confusion(truth, scores)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12e6


def test_no_optional_library_is_imported():
    optional = ["pandas", "polars", "pyarrow", "torch", "jax", "dask", "sklearn", "scipy.sparse"]
    program = f"""
import sys, fastmetrics as fm
print(fm.evaluate([[1, 0]], [[1.0, 0.0]])["accuracy"], [m for m in {optional} if m in sys.modules])
"""
    assert run_python("-c", program) == "1.0 []\n"
