"""Copy a few labels of flattened rows into tiles that have one row a label."""

import numpy as np

from fastmetrics._jit.compiler import helper
from fastmetrics._jit.simd import interleave, load, prefetch, scratch, store
from fastmetrics._support.types import Array

TILE_LABELS = _SIDE = 16
_SQUARE, _ROWS_AHEAD = _SIDE * _SIDE, 32


@helper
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


@helper
def transpose(
    truth: Array,
    scores: Array,
    start: int,
    labels: int,
    rows: int,
    width: int,
    true: Array,
    tile: Array,
) -> None:
    """`rows` × `width` cells from `start` on: whole squares, and then the rest cell by cell."""
    squared = rows - rows % _SIDE if width == _SIDE else 0
    for row in range(0, squared, _SIDE):
        _transpose_square(scores, start + row * labels, labels, tile, row)
        _transpose_square(truth, start + row * labels, labels, true, row)
    for row in range(np.uint64(squared), np.uint64(rows)):
        cell = np.uint64(start + np.int64(row) * labels)
        prefetch(scores, cell + np.uint64(_ROWS_AHEAD * labels), 1)
        prefetch(truth, cell + np.uint64(_ROWS_AHEAD * labels), 1)
        for column in range(np.uint64(width)):
            tile[column, row], true[column, row] = scores[cell + column], truth[cell + column]
