"""Columns are fetched by name, and keys keep their type and their order in every library."""

import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastmetrics as fm
from fastmetrics._inputs.arguments import read_batch
from fastmetrics._inputs.data import fetch_columns
from fastmetrics._inputs.groups import read_slices
from fastmetrics._inputs.options import parse_options

PARIS = ZoneInfo("Europe/Paris")
ASCENDING = {
    "text": ["", "B", "a"],
    "integers": [-(2**62), 2**62, 2**62 + 1],
    "small": [0, 1, 3],
    "floats": [-1.5, 0.0, 2.0],
    "dates": [datetime.date(2020, month, 1) for month in (1, 2, 3)],
    "times": [datetime.datetime(2020, month, 1) for month in (1, 2, 3)],
    "zoned": [datetime.datetime(2020, month, 1, tzinfo=PARIS) for month in (1, 6, 12)],
    "spans": [datetime.timedelta(days) for days in (-1, 0, 9)],
    "decimals": [Decimal("-0.10"), Decimal("2.00"), Decimal("10.25")],
}
COLUMNS = {
    "list": list,
    "pandas": lambda keys: pd.Series(pd.array(keys)),
    "objects": lambda keys: pd.Series(keys, dtype=object),
    "pandas of arrow": lambda keys: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(keys))),
    "polars": pl.Series,
    "arrow": pa.array,
    "chunks": lambda keys: pa.chunked_array([pa.array(keys)[:2], pa.array(keys)[2:]]),
    "dictionary": lambda keys: pa.array(keys).dictionary_encode(null_encoding="encode"),
}
TRUTH = [0, 1, 1, 0, 1]
SCORES = [0.2, 0.9, 0.4, 0.1, 0.7]


def slices_by(**columns):
    return read_slices(columns, read_batch(TRUTH, SCORES, None, parse_options()))


def with_none(series):
    return [None if pd.isna(key) else key for key in series]


@pytest.mark.parametrize("container", COLUMNS)
@pytest.mark.parametrize("kind", ASCENDING)
def test_keys_keep_their_values_and_nulls_come_last(kind, container):
    low, middle, high = ASCENDING[kind]
    column = COLUMNS[container]([high, None, low, high, middle])
    slices = slices_by(key=column)
    keys = slices.columns["key"]
    assert slices.codes.tolist() == [2, 3, 0, 2, 1]
    for given in keys.to_list(), with_none(keys.to_pandas()), keys.to_polars().to_list():
        assert given == [low, middle, high, None]
    with pytest.raises(ValueError, match="groups has no value at row 1"):
        fm.evaluate_by(column, TRUTH, SCORES, "accuracy")


@pytest.mark.parametrize("container", COLUMNS)
@pytest.mark.parametrize("kind", ASCENDING)
def test_evaluate_by_has_the_keys_that_numpy_sees(kind, container):
    keys = [ASCENDING[kind][rank] for rank in (2, 0, 0, 2, 1)]
    column = COLUMNS[container](keys)
    found = fm.evaluate_by(column, TRUTH, SCORES, "accuracy")
    expected = fm.evaluate_by(np.asarray(column), TRUTH, SCORES, "accuracy")
    assert repr(found) == repr(expected)


SIZES = ["small", "unused", "medium", "large"]
SIZED = ["large", None, "small", "large", "medium"]


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(SIZED, SIZES, ordered=True),
        pl.Series(SIZED, dtype=pl.Enum(SIZES)),
        pa.array(pd.Categorical(SIZED, SIZES, ordered=True)),
    ],
)
def test_ordered_categories_keep_their_order(column):
    keys = slices_by(size=column).columns["size"]
    assert keys.to_list() == ["small", "medium", "large", None]
    assert with_none(keys.to_pandas().sort_values()) == keys.to_list()
    assert keys.to_polars().sort(nulls_last=True).to_list() == keys.to_list()


def test_several_keys_give_the_combinations_that_occur():
    months = pd.PeriodIndex(["2020-02", "2020-01", None, "2020-02", "2020-02"], freq="M")
    slices = slices_by(month=months, flag=pl.Series([None, True, False, True, None]))
    january, february = months[1], months[0]
    assert slices.tuples() == [(january, True), (february, True), (february, None), (None, False)]
    assert slices.codes.tolist() == [2, 0, 3, 1, 2]
    assert slices.columns["month"].to_pandas().dtype == months.dtype
    assert slices.columns["month"].to_polars().to_list() == ["2020-01", "2020-02", "2020-02", None]


@pytest.mark.parametrize(
    "as_groups", [pd.DataFrame, pl.DataFrame, pa.table, lambda keys: [*keys.values()]]
)
def test_evaluate_by_several_keys(as_groups):
    keys = {"site": ["b", "a", "b", "a", "b"], "year": [2, 1, 1, 1, 2]}
    expected = fm.evaluate_by(list(zip(*keys.values(), strict=True)), TRUTH, SCORES, "accuracy")
    assert repr(fm.evaluate_by(as_groups(keys), TRUTH, SCORES, "accuracy")) == repr(expected)
    keys["site"][3] = None
    with pytest.raises(ValueError, match="Column 0 of groups has no value at row 3"):
        fm.evaluate_by(as_groups(keys), TRUTH, SCORES, "accuracy")


def test_evaluate_by_several_keys_of_dask():
    days = pd.to_datetime(["2020-01-02", "2020-01-01"] * 2 + ["2020-01-02"])
    frame = pd.DataFrame({"day": days, "site": list("aabba"), "y": TRUTH, "score": SCORES})
    lazy = dd.from_pandas(frame, npartitions=2)
    expected = fm.evaluate_by(frame[["day", "site"]], frame.y, frame.score, "accuracy")
    assert len(expected) == 4
    for sides in frame, lazy:
        found = fm.evaluate_by(lazy[["day", "site"]], sides.y, sides.score, "accuracy")
        assert repr(found) == repr(expected)
    with pytest.raises(ValueError, match="several keys of Dask as one frame"):
        fm.evaluate_by([lazy.day, lazy.site], lazy.y, lazy.score, "accuracy")
    with pytest.raises(ValueError, match=r"groups has shape \(5, 2\)"):
        fm.bootstrap(lazy.y, lazy.score, "accuracy", groups=lazy[["day", "site"]])


TABLES = {
    "dict": dict,
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "arrow": pa.table,
    "batch": pa.record_batch,
    "duckdb": lambda columns: duckdb.from_arrow(pa.table(columns)),
    "dask": lambda columns: dd.from_pandas(pd.DataFrame(columns), npartitions=2),
}


@pytest.mark.parametrize("library", TABLES)
def test_columns_are_fetched_by_name(library):
    data = TABLES[library]({"y": TRUTH, "model 1.0": SCORES, "other": list("abcde")})
    columns = fetch_columns(data, ["model 1.0", "y", "y"])
    assert list(columns) == ["model 1.0", "y"]
    assert fm.evaluate(columns["y"], columns["model 1.0"], "accuracy")["accuracy"] == 0.8
    with pytest.raises(
        ValueError, match=r"no column 'z'. Its columns are 'y', 'model 1.0', 'other'"
    ):
        fetch_columns(data, ["y", "z"])


def test_columns_of_a_shuffled_dask_frame_stay_paired(tmp_path):
    truth = np.random.default_rng(0).integers(2, size=500)
    frame = pd.DataFrame({"y": truth, "score": truth / 1, "key": np.arange(500) % 7})
    dd.from_pandas(frame, npartitions=5).to_parquet(tmp_path, write_index=False)
    data = dd.read_parquet(tmp_path).shuffle("key", ignore_index=True)
    columns = fetch_columns(data, ["y", "score"])
    assert isinstance(columns["y"], dd.Series)
    assert fm.evaluate(columns["y"], columns["score"], "accuracy")["accuracy"] == 1


def test_what_is_no_table_is_refused():
    with pytest.raises(ValueError, match=r"data must be a dict of columns.*got ndarray"):
        fetch_columns(np.zeros((2, 2)), ["y"])
