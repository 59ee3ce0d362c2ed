"""Bring each label's cells together."""

from typing import NamedTuple

import numpy as np

from fastmetrics._jit.compiler import inlined
from fastmetrics._jit.launcher import kernel, share
from fastmetrics._jit.simd import interleave, load, prefetch, scratch, store
from fastmetrics._support.types import Array

TILE_LABELS, _SIDE = 32, 16
_SQUARE, _ROWS_AHEAD = _SIDE * _SIDE, 32


class Spans(NamedTuple):
    """Where each series starts and stops among the cells, and where its weights start."""

    starts: Array
    stops: Array
    weight_starts: Array


@inlined
def _transpose_square(cells: Array, start: int, labels: int, tile: Array, row: int) -> None:
    """Four perfect shuffles of 16 × 16 cells transpose them, all in registers."""
    square, mixed = scratch(_SQUARE, cells.dtype), scratch(_SQUARE, cells.dtype)
    for nth in range(_SIDE):
        prefetch(cells, start + (nth + _ROWS_AHEAD) * labels, 1)
        prefetch(cells, start + (nth + _ROWS_AHEAD) * labels + _SIDE - 1, 1)
        store(square, _SIDE * nth, load(cells, start + nth * labels, _SIDE))
    for _ in range(4):
        for at in range(0, _SQUARE // 2, _SIDE):
            nth = load(square, at, _SIDE), load(square, at + _SQUARE // 2, _SIDE)
            store(mixed, 2 * at, interleave(*nth))
        square, mixed = mixed, square
    for nth in range(_SIDE):
        prefetch(tile[nth], row + 64, 1)
        store(tile[nth], row, load(square, _SIDE * nth, _SIDE))


@kernel("tile")
def transpose(thread: int, threads: int, cells: Array, labels: int, rows: int, tile: Array) -> int:
    """`tile[label, row]` of the first labels of flattened rows: whole squares, then the rest."""
    first, last = share(len(tile), thread, threads)
    for left in range(first, last, TILE_LABELS):
        right = min(last, left + TILE_LABELS)
        squared = rows - rows % _SIDE if right - first >= _SIDE else 0
        for row in range(0, squared, _SIDE):
            for column in range(left, right, _SIDE):
                corner = min(column, right - _SIDE)  # the last square overlaps the one before
                _transpose_square(cells, row * labels + corner, labels, tile[corner:], row)
        for row in range(np.uint64(squared), np.uint64(rows)):
            given = cells[np.int64(row) * labels :]
            prefetch(given, _ROWS_AHEAD * labels + left, 1)
            for column in range(np.uint64(left), np.uint64(right)):
                tile[column, row] = given[column]
    return 0
