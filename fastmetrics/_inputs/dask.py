"""Dask collections as matrices whose rows stay paired.

Dask optimizes each collection by itself, and so computes twice what two of them share. Where that
has no fixed order, as after a merge, their rows then differ. So graphs are taken as they are, and
every block of every argument is computed in one of them.
"""

import bisect
import itertools
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._inputs.matrix import (
    Index,
    Lazy,
    Matrix,
    Rows,
    check_dimensions,
    is_default,
    piece_rows,
)
from fastmetrics._inputs.rows import as_numbers
from fastmetrics._support.types import Array

AsMatrix = Callable[[Any, str], Matrix]


def from_dask_array(array: Any, argument: str) -> Matrix:
    if any(length != length for length in array.shape):
        array = array.copy().compute_chunk_sizes()
    check_dimensions(array.shape, argument)
    array = array[:, np.newaxis] if array.ndim == 1 else array
    rows, columns = map(int, array.shape)

    def read(start: int, stop: int) -> Array:
        return as_numbers(np.asarray(array[start:stop]), argument, start)

    def blocks(edges: list[int]) -> list[Any]:
        chunks = (tuple(np.diff(edges).tolist()), -1)
        return list(array.rechunk(chunks).to_delayed(optimize_graph=False).ravel())

    lazy = Lazy(array.chunks, array.dtype.itemsize, blocks)
    return Matrix(argument, rows, columns, read, piece_rows(columns), array.nbytes, lazy=lazy)


class _Outline(NamedTuple):
    """Of one partition."""

    rows: int
    columns: int
    names: tuple[str, ...] | None
    index_token: str | None  # None for the default numbering
    vocabulary: tuple[str, ...] | None


def from_dask_frames(frames: dict[str, Any], as_matrix: AsMatrix, *, hold: bool) -> list[Matrix]:
    """Frames by argument. With `hold` they are persisted, so that each row keeps its number."""
    dask = sys.modules["dask"]
    partitions = [frame.to_delayed(optimize_graph=False) for frame in frames.values()]
    if hold:
        (partitions,) = dask.persist(partitions)
    outline = dask.delayed(partial(_outline, as_matrix))
    (outlines,) = dask.compute(
        [
            [outline(partition, name) for partition in side]
            for name, side in zip(frames, partitions, strict=True)
        ]
    )
    sides = zip(frames, partitions, outlines, strict=True)
    return [_from_partitions(*side, as_matrix) for side in sides]


def _outline(as_matrix: AsMatrix, partition: Any, argument: str) -> _Outline:
    matrix, token = as_matrix(partition, argument), None
    if matrix.index and not is_default(keys := matrix.index.keys()):
        token = sys.modules["dask"].base.tokenize(keys)
    return _Outline(matrix.rows, matrix.columns, matrix.names, token, matrix.vocabulary)


def _from_partitions(
    argument: str, partitions: list[Any], outlines: list[_Outline], as_matrix: AsMatrix
) -> Matrix:
    dask, lengths = sys.modules["dask"], tuple(outline.rows for outline in outlines)
    starts = [0, *itertools.accumulate(lengths)]
    _, columns, names, *_ = max(outlines, key=lambda outline: outline.rows)

    def block(start: int, stop: int) -> Any:
        first, last = bisect.bisect_right(starts, start) - 1, bisect.bisect_left(starts, stop)
        span = start - starts[first], stop - starts[first]
        return dask.delayed(_join)(partitions[first:last], *span)

    def read(start: int, stop: int) -> Rows:
        return as_matrix(block(start, stop).compute(), argument).read(0, stop - start)

    def keys() -> Array:
        of_partition = dask.delayed(partial(_keys, as_matrix))
        return np.concatenate(dask.compute(*map(of_partition, partitions)))

    # Numbers that start again in each partition say nothing of a row's place.
    tokens = [(outline.rows, outline.index_token) for outline in outlines if outline.rows]
    has_index = len(tokens) == 1 or any(token for _, token in tokens)
    return Matrix(
        *(argument, starts[-1], columns, read, piece_rows(columns), 8 * starts[-1] * columns),
        names=names,
        vocabulary=tuple({word for outline in outlines for word in outline.vocabulary or ()})
        or None,
        index=Index(tokens, keys) if has_index else None,
        lazy=Lazy(
            (lengths, (columns,)),
            8,
            lambda edges: list(itertools.starmap(block, itertools.pairwise(edges))),
        ),
    )


def _join(partitions: Sequence[Any], start: int, stop: int) -> Any:
    filled = [partition for partition in partitions if len(partition)] or partitions[:1]
    whole = filled[0] if len(filled) == 1 else sys.modules["pandas"].concat(filled)
    return whole.iloc[start:stop]


def _keys(as_matrix: AsMatrix, partition: Any) -> Array:
    index = as_matrix(partition, "").index
    assert index is not None
    return index.keys()
