"""Turn Dask's collections into matrices whose rows stay paired.

Dask optimizes each collection by itself, and so computes twice what two of them share. Where that
has no fixed order, as after a merge, their rows then differ. So graphs are taken as they are, and
every block of every argument is computed in one of them.

Such a matrix can be read in two ways. Its `read` computes some rows and brings them to this
process. Its `lazy` gives delayed blocks, which the engine measures on Dask's workers.
"""

import bisect
import itertools
import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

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
from fastmetrics._support.types import Array, Data

# Turns one computed partition, and the name of its argument, into a matrix. It is passed in
# because the module that recognizes containers imports this one.
AsMatrix: TypeAlias = Callable[[Data, str], Matrix]
# A value that Dask has yet to compute. Dask is optional, so its class cannot be named.
Delayed: TypeAlias = Any

# Sizes are estimated as if every cell of a frame were a float64.
_FRAME_ITEMSIZE = 8


def from_dask_array(array: Data, argument: str) -> Matrix:
    """Return a matrix for a Dask array, computing the sizes of its chunks if they are unknown."""
    if any(math.isnan(length) for length in array.shape):
        array = array.copy().compute_chunk_sizes()  # which changes the array that it is called on
    check_dimensions(array.shape, argument)
    if array.ndim == 1:
        array = array[:, np.newaxis]
    rows, columns = map(int, array.shape)

    def read(start: int, stop: int) -> Array:
        return as_numbers(np.asarray(array[start:stop]), argument, first_row=start)

    def blocks(edges: list[int]) -> list[Delayed]:
        lengths = tuple(np.diff(edges).tolist())
        whole_rows = array.rechunk((lengths, -1))
        return list(whole_rows.to_delayed(optimize_graph=False).ravel())

    return Matrix(
        argument,
        rows,
        columns,
        read=read,
        block_rows=piece_rows(columns),
        nbytes=array.nbytes,
        lazy=Lazy(array.chunks, array.dtype.itemsize, blocks),
    )


def computed(arrays: dict[str, Data], frames: dict[str, Data]) -> dict[str, Data]:
    """Return Dask's arrays and frames as those of NumPy and pandas, computed in one graph."""
    chunks = {name: data.to_delayed(optimize_graph=False).tolist() for name, data in arrays.items()}
    partitions = {name: data.to_delayed(optimize_graph=False) for name, data in frames.items()}
    chunks, partitions = sys.modules["dask"].compute(chunks, partitions)
    wholes = {name: np.block(parts) for name, parts in chunks.items()}
    for name, parts in partitions.items():
        wholes[name] = sys.modules["pandas"].concat(parts)
    return wholes


class _Outline(NamedTuple):
    """What must be known of one partition of a frame before its rows are measured.

    Attributes
    ----------
    rows, columns, names, vocabulary
        The fields of these names in the partition's `Matrix`.
    index_token
        A hash of the keys of its rows, or None if they are the default numbering.
    """

    rows: int
    columns: int
    names: tuple[str, ...] | None
    index_token: str | None
    vocabulary: tuple[str, ...] | None


def from_dask_frames(frames: dict[str, Data], as_matrix: AsMatrix, *, hold: bool) -> list[Matrix]:
    """Return a matrix for each of the Dask `frames`, which are keyed by their argument's name.

    A frame does not know its length, so all are computed once here, in one graph, for an outline
    of each partition. With `hold` they are persisted first, so that each row keeps its number.
    """
    dask = sys.modules["dask"]
    partitions = [frame.to_delayed(optimize_graph=False) for frame in frames.values()]
    if hold:
        (partitions,) = dask.persist(partitions)

    outline = dask.delayed(partial(_outline, as_matrix))
    delayed_outlines = []
    for argument, its_partitions in zip(frames, partitions, strict=True):
        delayed_outlines.append([outline(partition, argument) for partition in its_partitions])
    (outlines,) = dask.compute(delayed_outlines)

    return [
        _from_partitions(argument, its_partitions, its_outlines, as_matrix)
        for argument, its_partitions, its_outlines in zip(frames, partitions, outlines, strict=True)
    ]


def _outline(as_matrix: AsMatrix, partition: Data, argument: str) -> _Outline:
    """Return the outline of a computed partition. This runs on a worker."""
    matrix = as_matrix(partition, argument)
    index_token = None
    if matrix.index is not None:
        keys = matrix.index.keys()
        if not is_default(keys):
            index_token = sys.modules["dask"].base.tokenize(keys)
    return _Outline(
        rows=matrix.rows,
        columns=matrix.columns,
        names=matrix.names,
        index_token=index_token,
        vocabulary=matrix.vocabulary,
    )


def _from_partitions(
    argument: str, partitions: list[Delayed], outlines: list[_Outline], as_matrix: AsMatrix
) -> Matrix:
    """Return the matrix of one frame, from its delayed `partitions` and their `outlines`."""
    lengths = tuple(outline.rows for outline in outlines)
    starts = [0, *itertools.accumulate(lengths)]
    rows = starts[-1]
    # An empty partition cannot show how wide a column of lists is.
    longest = max(outlines, key=lambda outline: outline.rows)
    vocabulary = {name for outline in outlines for name in outline.vocabulary or ()}

    def block(start: int, stop: int) -> Delayed:
        # Even a block without rows takes one partition, which gives it its columns.
        first = min(bisect.bisect_right(starts, start), len(partitions)) - 1
        end = max(bisect.bisect_left(starts, stop), first + 1)
        join = sys.modules["dask"].delayed(_join)
        return join(partitions[first:end], start - starts[first], stop - starts[first])

    def blocks(edges: list[int]) -> list[Delayed]:
        return [block(start, stop) for start, stop in itertools.pairwise(edges)]

    def read(start: int, stop: int) -> Rows:
        computed = block(start, stop).compute()
        return as_matrix(computed, argument).read(0, stop - start)

    return Matrix(
        argument,
        rows,
        longest.columns,
        read=read,
        block_rows=piece_rows(longest.columns),
        nbytes=_FRAME_ITEMSIZE * rows * longest.columns,
        names=longest.names,
        vocabulary=tuple(vocabulary) if vocabulary else None,
        index=_index_of(argument, partitions, outlines, as_matrix),
        lazy=Lazy((lengths, (longest.columns,)), _FRAME_ITEMSIZE, blocks),
    )


def _join(partitions: Sequence[Data], start: int, stop: int) -> Data:
    """Return the rows from `start` up to `stop` of computed partitions that lie end to end."""
    filled = [partition for partition in partitions if len(partition)]
    if not filled:
        whole = partitions[0]
    elif len(filled) == 1:
        whole = filled[0]
    else:
        whole = sys.modules["pandas"].concat(filled)
    return whole.iloc[start:stop]


def _index_of(
    argument: str, partitions: list[Delayed], outlines: list[_Outline], as_matrix: AsMatrix
) -> Index | None:
    """Return the index of a frame, or None if it says nothing of the order of the rows.

    Its source is the partitions' hashes, so the keys are fetched only if two frames' hashes differ.
    """
    tokens = [(outline.rows, outline.index_token) for outline in outlines if outline.rows]
    is_numbered_by_partition = len(tokens) != 1 and not any(token for _, token in tokens)
    if is_numbered_by_partition:
        return None

    def keys() -> Array:
        dask = sys.modules["dask"]
        keys_of = dask.delayed(partial(_keys, as_matrix))
        delayed_keys = [keys_of(partition, argument) for partition in partitions]
        return np.concatenate(dask.compute(*delayed_keys))

    return Index(tokens, keys)


def _keys(as_matrix: AsMatrix, partition: Data, argument: str) -> Array:
    """Return the keys of a computed partition's rows. This runs on a worker."""
    index = as_matrix(partition, argument).index
    assert index is not None
    return index.keys()
