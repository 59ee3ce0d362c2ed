"""Sort, search and sum many segments of a flat array at once, each apart from the others.

A Python loop over short segments is slow, and a running sum over all of them would let a large
weight in one round away the small weights of the next. So segments of similar length become the
padded rows of a matrix, along which NumPy works. No result depends on which segments share one.
"""

from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np

from fastmetrics._support.arrays import offsets
from fastmetrics._support.types import Array

# A matrix of up to so many items stays in the cache, with its temporary arrays.
MATRIX_ITEMS = 1 << 16
# So many searches go step by step together. Few are quicker one after another.
_SEARCHED_AT_ONCE = 1 << 14
_FEW_SEARCHES = 1 << 10
_FEW_ROWS = 16


def of_similar_length(lengths: Array, first: int, stop: int) -> Iterator[Array]:
    """Yield the numbers from `first` to `stop`, in sets whose segments make a small matrix.

    `lengths` has the length of every segment. A long segment comes alone.
    """
    own = lengths[first:stop]
    if len(own) == 0:
        return
    if len(own) * int(own.max()) <= MATRIX_ITEMS:
        yield np.arange(first, stop)
        return
    _, exponents = np.frexp(own)
    for exponent in np.flatnonzero(np.bincount(exponents)).tolist():
        numbers = first + np.flatnonzero(exponents == exponent)
        step = max(1, MATRIX_ITEMS >> exponent)
        for start in range(0, len(numbers), step):
            yield numbers[start : start + step]


class Padded:
    """The segments from `starts` to `stops` of flat arrays, as the rows of a matrix.

    Attributes
    ----------
    lengths
        The length of each segment.
    shape
        The shape of the matrix, which has at least one column.
    """

    def __init__(self, starts: Array, stops: Array) -> None:
        self.lengths = stops - starts
        self.shape = (len(starts), max(1, int(self.lengths.max())))
        self._is_full = self.lengths.min() == self.shape[1]
        self._positions: Array | slice
        if (starts[1:] == stops[:-1]).all():
            self._positions = slice(starts[0], stops[-1])
        elif self._is_full:
            self._positions = np.add.outer(starts, np.arange(self.shape[1])).ravel()
        else:
            packed = offsets(self.lengths)
            self._positions = np.arange(packed[-1]) + (starts - packed[:-1]).repeat(self.lengths)
        self._inside = None if self._is_full else self.inside()

    @classmethod
    def of(cls, indptr: Array, numbers: Array) -> "Padded":
        """Return the segments with these numbers, of those that lie end to end as `indptr` says."""
        return cls(indptr[numbers], indptr[numbers + 1])

    @classmethod
    def of_marked(cls, is_marked: Array) -> "Padded":
        """Return the segments of `matrix[is_marked]` that come from each row of the matrix."""
        indptr = offsets(np.count_nonzero(is_marked, axis=1))
        return cls(indptr[:-1], indptr[1:])

    def inside(self) -> Array:
        """Return which items of the matrix are not padding."""
        return np.arange(self.shape[1]) < self.lengths[:, np.newaxis]

    def read(self, flat: Array, fill: float) -> Array:
        """Return the matrix of the segments of `flat`, padded with `fill`. It may be a view."""
        items = flat[self._positions]
        if self._is_full:
            return items.reshape(self.shape)
        matrix = np.full(self.shape, fill, flat.dtype)
        matrix[self._inside] = items
        return matrix

    def write(self, flat: Array, matrix: Array) -> None:
        """Copy the rows of `matrix`, without their padding, to the segments of `flat`."""
        flat[self._positions] = self._items_of(matrix)

    def add(self, flat: Array, matrix: Array) -> None:
        """Add the rows of `matrix`, without their padding, to the segments of `flat`."""
        flat[self._positions] += self._items_of(matrix).astype(flat.dtype, copy=False)

    def _items_of(self, matrix: Array) -> Array:
        return matrix.ravel() if self._is_full else matrix[self._inside]


def sum_in_order(terms: Array) -> Array:
    """Return the sums along the last axis, added from first to last as a kernel's loop does.

    NumPy's own sum adds in pairs, so its rounding would depend on the padding.
    """
    return terms.cumsum(axis=-1)[..., -1]


def alternating(first: Array, second: Array) -> Array:
    """Return a matrix twice as wide, whose columns come from `first` and `second` in turn."""
    both = np.empty((len(first), 2 * first.shape[1]), first.dtype)
    both[:, 0::2] = first
    both[:, 1::2] = second
    return both


def bisect(is_before: Callable[[Array], Array], firsts: Array, length: int) -> Array:
    """Return where each of many searches ends, all of which halve their ranges together.

    A search covers `length` positions, at least one, from its entry in `firsts`. `is_before` takes
    a position for each search, and says whether that search ends after it.
    """
    found = firsts.astype(np.int64, order="C")
    while length > 1:
        half = length // 2
        found += half * is_before(found + (half - 1))
        length -= half
    return found + is_before(found)


def search_rows(ordered: Array, wanted: Array, side: Literal["left", "right"] = "left") -> Array:
    """Return what `np.searchsorted` gives for each row of `wanted` in that row of `ordered`.

    A single row of `ordered` serves all rows. It may end in NaN. If NaN is wanted, the result is
    some position from 0 to the row's length. A step for many searches has no branch to mispredict,
    which makes this several times quicker than NumPy's search.
    """
    rows, width = ordered.shape
    if rows == 1 and wanted.size <= _FEW_SEARCHES:
        return ordered[0].searchsorted(wanted, side)
    flat = ordered.ravel()
    row_starts = width * np.arange(rows)[:, np.newaxis]
    precedes = np.less if side == "left" else np.less_equal

    def search(some: Array) -> Array:
        firsts = np.broadcast_to(row_starts, some.shape)
        return bisect(lambda at: precedes(flat.take(at, mode="clip"), some), firsts, width)

    found = np.empty(wanted.shape, np.int64)
    step = wanted.shape[1] if len(wanted) > 1 else _SEARCHED_AT_ONCE
    for left in range(0, wanted.shape[1], step):
        columns = slice(left, left + step)
        found[:, columns] = search(wanted[:, columns]) - row_starts
    return found


def search_ties(ordered: Array, wanted: Array) -> tuple[Array, Array]:
    """Return what `search_rows` gives for the left side and for the right.

    Most values are in their row once at most, so only the others need a second search.
    """
    rows, width = ordered.shape
    if rows <= _FEW_ROWS:  # NumPy's search is the quicker for values that ascend.
        left = np.array(list(map(np.searchsorted, ordered, wanted)))
    else:
        left = search_rows(ordered, wanted)
    flat = ordered.ravel()
    row_starts = width * np.arange(rows)[:, np.newaxis]

    def is_wanted(columns: Array) -> Array:
        return (flat.take(row_starts + columns, mode="clip") == wanted) & (columns < width)

    right = left + is_wanted(left)
    repeats = np.flatnonzero(is_wanted(right))
    if len(repeats):
        values = wanted.take(repeats)
        firsts = repeats // wanted.shape[1] * width
        right.put(repeats, bisect(lambda at: flat[at] <= values, firsts, width) - firsts)
    return left, right


def edges_of_ties(ordered: Array, indptr: Array) -> Array:
    """Return where each stretch of equal values starts, and where the last one stops.

    `indptr` says the same of the sorted segments of `ordered`. No stretch spans two of them.
    """
    is_edge = np.empty(len(ordered) + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_edge[1:-1])
    is_edge[indptr] = True
    return np.flatnonzero(is_edge)


def count_numbers(ordered: Array) -> Array:
    """Return how many items of each sorted row are not NaN."""
    if not np.isnan(ordered[:, -1]).any():
        return np.full(len(ordered), ordered.shape[1])
    if ordered.size <= MATRIX_ITEMS:
        return ordered.shape[1] - np.isnan(ordered).sum(axis=1, dtype=np.int32).astype(np.int64)
    return search_rows(ordered, np.full((len(ordered), 1), np.inf, ordered.dtype), "right")[:, 0]
