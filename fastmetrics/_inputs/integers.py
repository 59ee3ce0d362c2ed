"""Number the distinct integers of a long vector, without sorting it.

Keys of every type are turned into integers first, so this is where they all get their codes.
"""

import numpy as np

from fastmetrics._inputs.kernels import number_integers
from fastmetrics._support.types import Array

# Large integers are hashed into a table for so many keys, which stays in the cache, or else into
# tables that are larger and larger by a factor.
_FIRST_CAPACITY = 1 << 18
_GROWTH = 8
_SLOTS_PER_KEY = 2
# Fewer integers than this are sorted sooner than a hash table is made.
_FEWEST_HASHED = 1 << 14
# Each key is first sought among so many rows, since all of a few keys are usually there.
_FIRST_ROWS = 1 << 16


def number_whole_numbers(values: Array) -> tuple[Array, Array]:
    """Return the distinct integers in ascending order, and each value's position among them.

    Those of a narrow range are counted, and others are hashed, so only distinct ones are sorted.
    """
    if not len(values):
        return values, np.empty(0, np.int32)
    lowest = values.min()
    highest = int(values.max())
    if lowest >= 0 and highest <= len(values):
        positions = values.astype(np.intp, copy=False)
        occurs = np.bincount(positions) > 0
        code_of = occurs.cumsum(dtype=np.int32) - 1
        return np.flatnonzero(occurs).astype(values.dtype), code_of.take(positions)
    if len(values) < _FEWEST_HASHED:
        distinct = np.unique(values)
        return distinct, np.searchsorted(distinct, values).astype(np.int32)
    codes, unsorted = hash_integers(values)
    distinct, ranks = np.unique(unsorted, return_inverse=True)
    return distinct, ranks.astype(np.int32).take(codes)


def hash_integers(values: Array) -> tuple[Array, Array]:
    """Return a small code for each integer, and the integer that each code stands for."""
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    bits = values.view(np.int64) if values.itemsize == 8 else values.astype(np.int64)
    codes = np.empty(len(values), np.int32)
    capacity = _FIRST_CAPACITY
    while True:
        capacity = min(capacity, 1 << len(values).bit_length())
        table = np.zeros(2 * _SLOTS_PER_KEY * capacity, np.int64)
        distinct = np.empty(capacity, np.int64)
        has_overflowed = number_integers(1, bits, table, distinct, codes)
        if not has_overflowed:
            return codes, distinct[: codes.max() + 1].astype(values.dtype)
        capacity *= _GROWTH


def a_row_of_each(codes: Array, count: int) -> Array:
    """Return the number of some row for each of `count` codes, which all occur."""
    rows = np.full(count, -1)
    for some in codes[:_FIRST_ROWS], codes:
        rows[some] = np.arange(len(some))
        if rows.min(initial=0) >= 0:
            break
    return rows
