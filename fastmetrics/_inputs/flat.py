"""Read `queries=`, and bring the lines of each query together.

Lines that are together already, in any order of the queries, are read where they lie. Others are
copied by a counting sort, which is stable, so that a tie still goes to the caller's earlier line.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import dense
from fastmetrics._inputs.conflicts import Fact, facts_of, refuse_conflicts
from fastmetrics._inputs.containers import as_matrix
from fastmetrics._inputs.frames import factorize, holds_text
from fastmetrics._inputs.grouping import sorted_by_owner, starts_of_owners, starts_of_stretches
from fastmetrics._inputs.groups import (
    as_key_column,
    index_of,
    number_groups,
    shape_of_keys,
)
from fastmetrics._inputs.integers import hash_integers
from fastmetrics._inputs.libraries import as_array, first_row
from fastmetrics._inputs.matrix import Matrix, check_row_order, from_array
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.queries import Queries
from fastmetrics._inputs.rows import Csr
from fastmetrics._inputs.target import shapes_of
from fastmetrics._support.errors import InputError, option
from fastmetrics._support.types import Array, Data

# Shuffled lines show that among so many of the first, which spares a look at them all.
_SAMPLED_LINES = 1 << 12


class Lines(NamedTuple):
    """The arguments of a call with `queries`, in which each query's lines lie together."""

    truth: Matrix
    scores: Matrix
    weights: Matrix | None
    exclude: Matrix | None
    queries: Queries


def read_lines(
    truth: Matrix,
    scores: Matrix,
    *,
    sample_weight: Data,
    exclude: Data,
    queries: Data,
    options: Options,
) -> Lines:
    """Check that every argument has a value for each line, and put them in the queries' order."""
    given = options.given_for_metrics()
    refuse_conflicts(facts_of(Fact.QUERIES, options.task or Fact.QUERIES, *given))
    _check_flat(truth, scores)
    codes, names = _read_keys(queries, truth, scores)
    weights = _read_column(sample_weight, "sample_weight", truth.rows)
    excluded = _read_column(exclude, "exclude", truth.rows)

    cursors = None
    starts = _starts_if_together(codes, options.threads)
    if starts is not None:
        found = Queries(starts, codes[starts[:-1]], names)
    else:
        owners, code_of_owner = _as_owners(codes)
        starts, cursors = starts_of_owners(owners, len(code_of_owner), options.threads)
        used = np.flatnonzero(np.diff(starts))
        found = Queries(np.append(starts[used], len(codes)), code_of_owner[used], names, owners)
    return Lines(
        truth=_in_order(truth, found, cursors),
        scores=_in_order(scores, found, cursors),
        weights=None if weights is None else _in_order(weights, found, cursors),
        exclude=None if excluded is None else _in_order(excluded, found, cursors),
        queries=found,
    )


def check_weights_of_queries(batch: Batch) -> None:
    """Refuse weights that differ within a query. One that is no weight at all is refused later."""
    weights = batch.read_weights(0, batch.rows)
    if weights is None or batch.queries is None:
        return
    row = batch.queries.first_change(weights)
    if row is not None and not np.isnan(weights).any():
        earlier, later = weights[row - 1 : row + 1].tolist()
        raise batch.queries.differing("sample_weight", row, earlier, later)


def _check_flat(truth: Matrix, scores: Matrix) -> None:
    """Refuse sides that are not columns. As in any binary task, scores may be of both classes."""
    has_lists = truth.lists is not None or scores.lists is not None
    if has_lists or truth.sparse or scores.sparse:
        problem = "Lists, dicts and sparse matrices have a row for each query already"
    elif truth.columns != 1 or scores.columns > 2:
        problem = shapes_of(truth, scores)
    else:
        return
    raise InputError(
        f"{problem}, but ", option("queries"), " is for flat columns, with a line for each cell."
    )


def _read_column(given: Data, argument: str, lines: int) -> Matrix | None:
    """Return an optional argument that must have a value for each of so many lines."""
    if given is None:
        return None
    if hasattr(given, "_as_matrix"):
        raise ValueError(f"Beside queries, {argument} needs a value for each line, and not lists.")
    column = as_matrix(given, argument)
    if column.shape != (lines,):
        raise ValueError(
            f"{argument} has shape {column.shape}, but beside queries it needs a value for each of "
            f"the {lines} lines."
        )
    return column


def _read_keys(given: Data, truth: Matrix, scores: Matrix) -> tuple[Array, Sequence[Any] | None]:
    """Return an integer for each line, and the key of each integer unless they are the keys."""
    column = as_key_column(given)
    shape = shape_of_keys(column)
    if shape != (truth.rows,):
        raise InputError(
            option("queries"),
            f" has shape {shape}, but needs a key for each of the {truth.rows} lines of "
            f"{truth.argument}.",
        )
    for side in truth, scores:
        check_row_order(side, replace(side, argument="queries", index=index_of(given)))
    if len(column) and not isinstance(given, list | tuple) and holds_text(column):
        with suppress(ValueError):  # Some keys are not text.
            codes, names = factorize(column, "queries")  # The names need no sorting.
            if codes.min() >= 0:
                return codes, names
    elif as_array(first_row(column)).dtype.kind in "iu":
        values = as_array(column)
        if values.dtype.kind in "iu":  # There is no null.
            return np.ascontiguousarray(values, values.dtype.newbyteorder("=")), None
    keys, codes = number_groups(column, "queries", unit="row")
    return codes, keys


def _starts_if_together(codes: Array, most_threads: int | None) -> Array | None:
    """Return where each query starts and where the last stops, or None if some query is apart."""
    for some in codes[:_SAMPLED_LINES], codes:
        starts = starts_of_stretches(np.ascontiguousarray(some), most_threads)
        keys = np.sort(some[starts])
        if (keys[1:] == keys[:-1]).any():
            return None
    return np.append(starts, len(codes))


def _as_owners(codes: Array) -> tuple[Array, Array]:
    """Return a small number for each line's query, and the code that each number stands for."""
    highest = int(codes.max())
    if highest < len(codes) and codes.min() >= 0:
        return codes, np.arange(highest + 1)
    return hash_integers(codes)


def _in_order(column: Matrix, queries: Queries, cursors: Array | None) -> Matrix:
    """Return an argument in this process's memory, with its lines in the order of the queries.

    `cursors` are those of `starts_of_owners`, or None if the lines are in that order already.
    """
    if cursors is None and column.in_memory:
        return column
    rows = column.read(0, column.rows)
    if isinstance(rows, Csr) and column.argument != "exclude":
        raise ValueError(
            f"{column.argument} is sparse, but beside queries every line needs a value. Pass a "
            "dense column, and leave out the lines that do not exist."
        )
    values = dense(rows)
    mask = column.mask
    if cursors is not None and queries.owners is not None:
        values = sorted_by_owner(values, queries.owners, cursors)
        mask = None if mask is None else sorted_by_owner(mask, queries.owners, cursors)
    return replace(
        from_array(values, column.argument),
        mask=mask,
        names=column.names,
        index=column.index,
        vocabulary=column.vocabulary,
        from_file=column.from_file,
        origin=column.origin,
        in_memory=column.vocabulary is None,  # An error must not give the new row of a name.
    )
