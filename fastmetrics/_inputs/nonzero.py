"""List the cells of a large, dense matrix that are not 0, on all threads."""

import numpy as np

from fastmetrics._inputs.kernels import SparseRows
from fastmetrics._inputs.matrix import Rows
from fastmetrics._inputs.rows import Csr, widen
from fastmetrics._jit.launcher import kernel, runs_in_share, share
from fastmetrics._jit.simd import (
    READ_AHEAD,
    bitmask,
    count_bits,
    first_bits,
    load_padded,
    lowest_bit,
    prefetch,
)
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.types import Array

_LANES = 64


def canonical_rows(truth: Rows, most_threads: int | None) -> Csr:
    """Return rows of truth in the form of `Csr.canonical`. A cell that is 0 gets no entry."""
    if isinstance(truth, Csr):
        return truth.canonical()
    rows, labels = truth.shape
    values = np.ascontiguousarray(widen(truth)).ravel()
    if values.dtype == bool:
        values = values.view(np.uint8)
    threads = threads_for(most_threads, values.nbytes)
    indptr = np.zeros(rows + 1, np.int64)
    list_nonzero(threads, values, SparseRows(indptr, np.empty(0, np.int32), values[:0].copy()))

    np.cumsum(indptr, out=indptr)
    found = SparseRows(indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1], values.dtype))
    if len(found.indices):
        list_nonzero(threads, values, found)
    return Csr(*found, columns=labels, is_truth=True, argument="truth", is_canonical=True)


@kernel("found")
def list_nonzero(thread: int, threads: int, cells: Array, found: SparseRows) -> int:
    """Copy the flat `cells` that are not 0 to sparse rows. No flags are returned.

    It is called twice. The first call has no room for entries, and writes each row's number of them
    to `indptr[row + 1]`. The second takes the running sums of those.
    """
    indptr, indices, values = found
    rows = len(indptr) - 1
    labels = len(cells) // rows
    only_counts = len(indices) == 0
    first, last = share(rows, thread, threads)
    for row in range(first, last):
        begin = row * labels
        cursor = 0 if only_counts else indptr[row]
        for start in range(0, labels, _LANES):
            prefetch(cells, begin + start + READ_AHEAD, _LANES)
            bits = bitmask(load_padded(cells, begin + start, _LANES) != 0)
            bits &= first_bits(labels - start)
            if only_counts:
                cursor += count_bits(bits)
                continue
            while bits:
                label = start + lowest_bit(bits)
                bits &= bits - 1
                indices[np.uint64(cursor)] = label
                values[np.uint64(cursor)] = cells[np.uint64(begin + label)]
                cursor += 1
        if only_counts:
            indptr[row + 1] = cursor
    return 0


@list_nonzero.in_numpy
def _list_nonzero_in_numpy(thread: int, threads: int, *, cells: Array, found: SparseRows) -> int:
    """Search a run of rows at a time."""
    matrix = cells.reshape(len(found.indptr) - 1, -1)
    for run in runs_in_share(len(matrix), thread, threads, width=matrix.shape[1]):
        positions = np.flatnonzero(matrix[run] != 0)
        rows, labels = np.divmod(positions, matrix.shape[1])
        if not len(found.indices):
            found.indptr[1:][run] = np.bincount(rows, minlength=run.stop - run.start)
            continue
        entries = slice(found.indptr[run.start], found.indptr[run.stop])
        found.indices[entries] = labels
        found.values[entries] = matrix[run].ravel()[positions]
    return 0
