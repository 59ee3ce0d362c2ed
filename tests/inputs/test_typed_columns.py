"""Decimals and text are converted by their own library, to the values that Python would give."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastmetrics as fm
from fastmetrics._inputs.containers import as_dense
from tests.support import constants, run_python

CONTAINERS = {
    "arrow": lambda array: array,
    "chunks": lambda array: pa.chunked_array([array[:7], array[:0], array[7:]]),
    "table": lambda array: pa.table({"score": array}),
    "pandas": lambda array: pd.Series(pd.arrays.ArrowExtensionArray(array)),
    "frame": lambda array: pd.DataFrame({"score": pd.arrays.ArrowExtensionArray(array)}),
    "objects": lambda array: array.to_pandas(),
    "polars": lambda array: pl.Series(array.to_pylist(), dtype=pl.Decimal(38, array.type.scale)),
}
TYPES = [
    pa.decimal32(9, 6),
    pa.decimal64(18, 17),
    pa.decimal128(9, 6),
    pa.decimal128(38, 18),
    pa.decimal256(15, 6),
    pa.decimal128(30, 25),
]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_a_decimal_becomes_the_nearest_float(dtype, container):
    digits = np.random.default_rng(0).integers(10, size=(200, dtype.precision)).tolist()
    decimals = [Decimal((row % 2, its, -dtype.scale)) for row, its in enumerate(digits)]
    decimals[9] = None
    if dtype.precision > 20:  # Its lowest 64 bits alone look small.
        decimals = [*decimals[-3:], Decimal(2**64 + 1).scaleb(-dtype.scale), *decimals]
    with constants(_DECIMALS_AT_ONCE=16):
        for some in decimals[3:], decimals[3:4]:
            column = CONTAINERS[container](pa.array([0, *some], dtype)[1:])
            expected = [np.nan if value is None else float(value) for value in some]
            np.testing.assert_array_equal(as_dense(column, "scores").ravel(), expected)


@pytest.mark.parametrize("container", CONTAINERS)
def test_decimal_scores_on_a_threshold_and_as_truth_and_weights(container):
    def column(texts):
        return CONTAINERS[container](pa.array(map(Decimal, texts), pa.decimal128(9, 6)))

    sides = column("011"), column(["0.1", "0.35", "0.350001"])
    options = {"threshold": 0.35, "sample_weight": column(["1", "0.5", "1.5"])}
    assert fm.evaluate(*sides, "recall", **options)["recall"] == 1
    assert fm.evaluate(*sides, "recall", strict=True, **options)["recall"] == 0.75


@pytest.mark.parametrize(
    "column",
    [
        pl.Series(["b", "a", "b"], dtype=pl.Object),
        pa.array([Decimal(2), Decimal(1), Decimal(2)], pa.decimal32(5, 1)),
        pa.array([b"b" * 16, b"a" * 16, b"b" * 16], pa.uuid()),
        pa.DictionaryArray.from_arrays([0, 1, 2], ["b", "a", "b"]),
        pa.array(["b", "a", "b"], pa.string_view()),
    ],
)
def test_rare_types_of_keys(column):
    with constants(_MOST_DECODED=0):
        rows = fm.evaluate_rows([1, 0, 0], [0.9, 0.5, 0.1], "precision@1", queries=column)
    assert rows["precision@1"].tolist() == [0, 1]
    reports = fm.evaluate_by(column, [1, 0, 0], [0.9, 0.5, 0.1], "accuracy")
    assert [report["accuracy"] for report in reports.values()] == [0, 1]


def test_only_frames_need_narwhals_and_none_needs_pyarrow():
    program = """
import datetime, decimal, sys
sys.modules["pyarrow"] = None
import fastmetrics as fm
from fastmetrics._inputs.data import fetch_columns
from fastmetrics._inputs.keys import number_keys
fm.evaluate_by(["a", "b"], [0, 1], [0.2, 0.7], "accuracy")
print("narwhals" in sys.modules)
import pandas, polars
columns = {
    "name": ["b", "a"],
    "day": [datetime.datetime(2020, 1, day, tzinfo=datetime.UTC) for day in (2, 1)],
    "score": [decimal.Decimal("0.2"), decimal.Decimal("0.7")],
}
for frame in pandas.DataFrame(columns), polars.LazyFrame(columns):
    found = fetch_columns(frame, columns)
    print(*fm.evaluate_by(found["name"], [0, 1], found["score"], "accuracy"))
    assert fm.evaluate(found["name"], found["name"], "accuracy")["accuracy"] == 1
    for name, column in found.items():
        keys = number_keys(column, name)
        assert keys.to_pandas().tolist() == keys.to_polars().to_list() == columns[name]
"""
    assert run_python("-c", program).splitlines() == ["False", "a b", "a b"]
