"""`table`: models, slices and metrics in one tidy result.

This module only reads the arguments, any of which may name the columns of a frame. `tabulation.py`
does the scoring.
"""

import numbers
import sys
from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np

from fastmetrics._api.metric_table import MetricTable
from fastmetrics._api.models import read_models
from fastmetrics._api.study import USUAL_RESAMPLES, Design, Method, Study, parse_method
from fastmetrics._api.tabulation import UNNAMED_KEY, Tabulation, check_baseline, check_headings
from fastmetrics._families.catalog import MetricNames, with_implied_task
from fastmetrics._inputs.data import fetch_columns, lists_columns
from fastmetrics._inputs.dicts import is_dict
from fastmetrics._inputs.libraries import columns_of, is_frame, is_instance, is_library_column
from fastmetrics._inputs.options import OptionValues, parse_options
from fastmetrics._support.errors import require, warn
from fastmetrics._support.types import Data

# What the only model is called if nothing names it.
_ONLY_MODEL = "model"


def table(
    y_true: Data,
    y_score: Data,
    metrics: MetricNames = None,
    *,
    data: Data = None,
    by: Data = None,
    baseline: str | None = None,
    resamples: Data = None,
    method: Method | None = None,
    confidence: float = 0.95,
    seed: Any = None,
    groups: Data = None,
    stratify: Data = None,
    sample_weight: Data = None,
    exclude: Data = None,
    queries: Data = None,
    zero_division: float = 0.0,
    **options: Unpack[OptionValues],
) -> MetricTable:
    """Return a line for each slice, model and metric, with any intervals and differences.

    Each value is what `evaluate` gives for that model alone, on the rows of that slice.

    Parameters
    ----------
    y_true
        The truth, or with `data` the name of its column, or a list of names for its labels.
    y_score
        One model's scores, or a dict of models by name. With `data`, a column's name or a list of
        them, each of which is a model. In a dict, a list of names is one model's columns.
    data
        A table of pandas, Polars, Arrow, DuckDB or Dask, or a dict of columns. `by`, `groups`,
        `stratify`, `sample_weight` and `queries` may name its columns too, and the first three
        may name several. Only those are fetched.
    by
        The keys of the slices: a column, a list of columns, a dict of them by name, or a frame.
        They keep their type and their order, and nulls are a slice of their own.
    baseline
        The name of the model that each difference is taken from, on the same resamples.
    resamples, method
        Either one asks for intervals, as in `bootstrap`. Each slice is resampled by itself.
    confidence, seed, groups, stratify
        These mean what they do in `bootstrap`.
    metrics, sample_weight, exclude, queries, zero_division, **options
        These mean what they do in `evaluate`.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> data = {"y": [0, 1, 1, 0], "old": [0.2, 0.9, 0.4, 0.1], "site": ["a", "a", "b", "b"]}
    >>> [(line["site"], line["value"]) for line in fm.table("y", "old", "f1", data=data, by="site")]
    [('a', 1.0), ('b', 0.0)]
    """
    if method is None and resamples is not None:
        method = "percentile"
    study = Study(
        metrics,
        method=None if method is None else parse_method(method),
        resamples=USUAL_RESAMPLES if resamples is None else resamples,
        seed=seed,
        confidence=confidence,
        zero_division=zero_division,
    )
    study.check_values()
    study.check_conflicts(is_paired=baseline is not None)
    parsed = with_implied_task(parse_options(**options), study.metrics)

    y_true = _as_names(y_true, data)
    groups = _as_key_names(groups, data)
    stratify = _as_key_names(stratify, data)
    for argument, given in ("sample_weight", sample_weight), ("queries", queries):
        if isinstance(_as_key_names(given, data), _Names):
            raise ValueError(f"{argument} takes the name of one column, and not a list of names.")
    models = _models_of(_as_names(y_score, data), y_true, has_data=data is not None)
    models = {name: _as_names(scores, data) for name, scores in models.items()}
    keys = _keys_of(_as_names(by, data), has_data=data is not None)
    check_baseline(baseline, list(models))
    check_headings(keys)
    others = [sample_weight, groups, stratify, queries]
    columns = _Columns(data, [y_true, *models.values(), *keys.values(), *others])
    rivals = read_models(
        columns.side(y_true, "y_true"),
        {_called(name, models): columns.side(scores, "y_score") for name, scores in models.items()},
        parsed,
        sample_weight=columns.vector(sample_weight, "sample_weight"),
        exclude=exclude,
        queries=columns.vector(queries, "queries"),
        design=Design(
            columns.side(groups, "groups"), columns.side(stratify, "stratify"), allows_several=True
        ),
        by={name: columns.vector(column, "by") for name, column in keys.items()},
    )

    tabulation = Tabulation(study, rivals.design, rivals.by)
    batches = list(rivals.batches.values())
    tabulation.add(dict(zip(models, batches, strict=True)))
    study.warn_of_unread(batches[0])
    if method is None and (groups is not None or stratify is not None):
        warn("groups and stratify only say what is resampled. Pass resamples, or for slices, by.")
    return tabulation.table(list(models), baseline=baseline)


class _Names(tuple[Any, ...]):
    """Holds the names of some columns of `data`, as opposed to a value for each row."""


def _is_name(given: Data, *, has_data: bool) -> bool:
    """Return whether an argument is the name of a column. Beside `data`, an integer is one."""
    is_integer = isinstance(given, numbers.Integral) and not isinstance(given, bool)
    return isinstance(given, str) or (has_data and is_integer)


def _as_names(given: Data, data: Data) -> Data:
    """Return an argument as `_Names` if it lists some columns of `data`, and else as it is."""
    if data is None:
        return given
    is_listed = isinstance(given, list | tuple) and len(given) > 0
    are_strings = is_listed and all(isinstance(item, str) for item in given)
    if are_strings or lists_columns(given, data):
        return _Names(given.tolist() if hasattr(given, "tolist") else given)
    return given


def _as_key_names(given: Data, data: Data) -> Data:
    """Do as `_as_names` does, but take a list in which something repeats for the rows' keys."""
    names = _as_names(given, data)
    return names if isinstance(names, _Names) and len(set(names)) == len(names) else given


def _models_of(y_score: Data, y_true: Data, *, has_data: bool) -> dict[str, Data]:
    """Return the scores of each model by its name, or the names of their columns."""
    if _is_name(y_score, has_data=has_data):
        return {y_score: y_score}
    if isinstance(y_score, _Names):
        return _by_name([(name, name) for name in y_score], "y_score")
    if not is_dict(y_score) or (is_dict(y_true) and not _are_runs(y_score)):
        return {_ONLY_MODEL: y_score}
    if not y_score:
        raise ValueError("y_score has no models. Give at least one, as {name: scores}.")
    return dict(y_score)


def _are_runs(given: Mapping[Any, Data]) -> bool:
    """Return whether a dict is `{model: {query: documents}}`, and not one model's own queries."""
    for run in given.values():
        if not is_dict(run):
            return False
        for documents in run.values():
            return (
                is_dict(documents) or isinstance(documents, list | tuple) or np.ndim(documents) > 0
            )
    return False


def _keys_of(by: Data, *, has_data: bool) -> dict[Any, Data]:
    """Return each column of keys by its name, or the names of those columns."""
    if by is None:
        return {}
    if _is_name(by, has_data=has_data):
        return {by: by}
    if isinstance(by, _Names):
        return _by_name([(name, name) for name in by], "by")
    if is_dict(by):
        # Beside a truth that is a dict, it may instead have the key of each query.
        has_columns = all(_is_column(key, has_data=has_data) for key in by.values())
        return dict(by) if has_columns else {UNNAMED_KEY: by}
    if is_frame(by):
        names = getattr(by, "column_names", by.columns)
        return _by_name(list(zip(names, columns_of(by), strict=True)), "by")
    has_columns = isinstance(by, list | tuple) and all(
        _is_column(key, has_data=has_data) for key in by
    )
    if not has_columns:
        return {_name_of(by, UNNAMED_KEY): by}
    named = [(_name_of(key, f"{UNNAMED_KEY}_{number}"), key) for number, key in enumerate(by)]
    return _by_name(named, "by")


def _is_column(given: Data, *, has_data: bool) -> bool:
    """Return whether an item of `by` is a column or its name, and not the key of one row."""
    if isinstance(given, str):
        return has_data
    return (
        isinstance(given, list | range) or getattr(given, "ndim", 0) > 0 or is_library_column(given)
    )


def _name_of(column: Data, default: str) -> Any:
    """Return the name that a column is given by, or its own, or else the `default`."""
    name = column if isinstance(column, str) else getattr(column, "name", None)
    is_graph_key = is_instance(column, "dask.array", "Array")
    return default if name is None or name == "" or is_graph_key else name


def _by_name(pairs: list[tuple[Any, Data]], argument: str) -> dict[Any, Data]:
    """Return the pairs as a dict, and refuse a name that is repeated."""
    found = {}
    for name, value in pairs:
        if name in found:
            raise ValueError(f"{argument} has {name!r} twice. Give each a name of its own.")
        found[name] = value
    return found


def _called(name: str, models: Mapping[str, Data]) -> str:
    """Return what errors call the scores of one of the `models`."""
    return "y_score" if list(models) == [_ONLY_MODEL] else f"y_score[{name!r}]"


class _Columns:
    """Fetches from `data`, in one query, the columns that the `arguments` name."""

    def __init__(self, data: Data, arguments: list[Data]) -> None:
        self._fetched: dict[Any, Data] | None = None
        if data is None:
            return
        names = [given for given in arguments if _is_name(given, has_data=True)]
        names += [name for given in arguments if isinstance(given, _Names) for name in given]
        self._fetched = fetch_columns(data, names)

    def vector(self, given: Data, argument: str) -> Data:
        """Return the column that an argument names, or else the argument itself."""
        if not _is_name(given, has_data=self._fetched is not None):
            return given
        if self._fetched is None:
            raise ValueError(
                f"{argument} names the column {given!r:.60}, so pass its table as data."
            )
        return self._fetched[given]

    def side(self, given: Data, argument: str) -> Data:
        """Return what `vector` does, or for a list of names a frame of those columns."""
        if self._fetched is None or not isinstance(given, _Names):
            return self.vector(given, argument)
        columns = _by_name([(name, self._fetched[name]) for name in given], argument)
        first = columns[given[0]]
        if is_instance(first, "dask.dataframe", "Series"):
            return sys.modules["dask.dataframe"].concat(list(columns.values()), axis=1)
        if is_instance(first, "polars", "Series"):
            return sys.modules["polars"].DataFrame(columns)
        if is_instance(first, "pyarrow", "Array", "ChunkedArray"):
            return sys.modules["pyarrow"].table(columns)
        return require("pandas", "A list of columns").DataFrame(columns)
