"""Columns of ordinary types from pandas, Polars and Arrow, beside integers and floats."""

import functools
from typing import Any

import numpy as np

import fastmetrics as fm
from bench.case import Case

ROWS = 2_000_000
GROUPS = 100
DIGITS = 6
LIBRARIES = ("pandas", "Polars", "Arrow")


@functools.cache
def numbers() -> tuple[Any, ...]:
    """Return the truth, scores of a few digits, and the number of each row's group."""
    random = np.random.default_rng(0)
    scores = random.random(ROWS).round(DIGITS)
    return random.random(ROWS) < scores, scores, random.integers(GROUPS, size=ROWS)


def in_library(library: str, series: Any) -> Any:
    """Return a pandas Series as a column of this library."""
    import pyarrow

    if library == "Polars":
        import polars

        return polars.from_arrow(pyarrow.array(series))
    return series if library == "pandas" else pyarrow.array(series)


def typed_groups(library: str, kind: str) -> tuple[Any, ...]:
    import pandas

    names = pandas.Index([f"segment {number:02}" for number in range(GROUPS)])
    keys = {
        "strings": names,
        "categories": pandas.CategoricalIndex(names),
        "periods": pandas.period_range("2020-01", periods=GROUPS, freq="M"),
        "zoned dates": pandas.date_range("2020-01-01", periods=GROUPS, tz="Europe/Paris"),
    }
    return (in_library(library, pandas.Series(keys[kind].take(numbers()[2]))),)


def decimal_scores(library: str) -> tuple[Any, ...]:
    import pandas
    import pyarrow

    decimals = pyarrow.array(numbers()[1]).cast(pyarrow.decimal128(DIGITS + 3, DIGITS))
    return (in_library(library, pandas.Series(pandas.arrays.ArrowExtensionArray(decimals))),)


def by_group(groups: Any) -> list[float]:
    truth, scores, _ = numbers()
    reports = fm.evaluate_by(groups, truth, scores, "roc_auc")
    return [report["roc_auc"] for report in reports.values()]


def of_scores(scores: Any) -> float:
    return fm.evaluate(numbers()[0], scores, "roc_auc")["roc_auc"]


GROUP_TYPES = [
    ("pandas", "periods"),
    *(
        (library, kind)
        for kind in ("strings", "categories", "zoned dates")
        for library in LIBRARIES
    ),
]
CASES = [
    Case(
        f"AUC of 2 M rows by {kind} of {library}",
        functools.partial(typed_groups, library, kind),
        by_group,
        target="≤ 2× integers",
        against_read=False,
        references={"integers": lambda _: by_group(numbers()[2])},
    )
    for library, kind in GROUP_TYPES
]
CASES += [
    Case(
        f"AUC of 2 M decimal scores of {library}",
        functools.partial(decimal_scores, library),
        of_scores,
        target="≤ 2× floats",
        against_read=False,
        references={"floats": lambda _: of_scores(numbers()[1])},
    )
    for library in LIBRARIES
]
