"""A radix sort of floats. NumPy's holds one core, and is slow on AMD's first AVX-512 chips."""

import numpy as np

from fastmetrics._jit.compiler import helper, inlined
from fastmetrics._jit.launcher import kernel
from fastmetrics._jit.simd import scratch
from fastmetrics._support.types import Array

_SHORT, _LONG = 40, 1 << 11


@inlined
def _ordered(bits: int, width: int) -> int:
    """An unsigned number that sorts as the float with these bits does."""
    signed = np.int64(bits)
    return np.uint64((signed ^ (signed >> 63 | 1 << (width - 1))) & ((2 << (width - 1)) - 1))


@helper
def _insertion_sort(bits: Array) -> None:
    width = 8 * bits.itemsize
    for unsorted in range(1, len(bits)):
        value, place = bits[unsorted], unsorted
        while place and _ordered(bits[np.uint64(place - 1)], width) > _ordered(value, width):
            bits[np.uint64(place)] = bits[np.uint64(place - 1)]
            place -= 1
        bits[np.uint64(place)] = value


@helper
def _radix_sort(bits: Array, spare: Array) -> None:
    width, digit = 8 * bits.itemsize, 8 if len(bits) < _LONG else 11
    cursors, mask = scratch(_LONG, np.int64), np.uint64((1 << digit) - 1)
    source, target, moves = bits, spare, 0
    for low in range(0, width, digit):
        shift = np.uint64(low)
        for bucket in range(1 << digit):
            cursors[bucket] = 0
        for position in range(np.uint64(len(bits))):
            cursors[_ordered(source[position], width) >> shift & mask] += 1
        if cursors[_ordered(source[0], width) >> shift & mask] == len(bits):
            continue
        total = 0
        for bucket in range(1 << digit):
            cursors[bucket], total = total, total + cursors[bucket]
        for position in range(np.uint64(len(bits))):
            pile = _ordered(source[position], width) >> shift & mask
            target[np.uint64(cursors[pile])] = source[position]
            cursors[pile] += 1
        source, target, moves = target, source, moves + 1
    for position in range(np.uint64(len(bits) * (moves & 1))):
        bits[position] = spare[position]


@kernel("bits", "spare")
def sort_series(
    thread: int, threads: int, shares: Array, bits: Array, indptr: Array, spare: Array
) -> int:
    """Sort each series of floats, viewed as integers. `spare` has a row as long as any series."""
    for series in range(shares[thread], shares[thread + 1]):
        run = bits[indptr[series] : indptr[series + 1]]
        if len(run) <= _SHORT:
            _insertion_sort(run)
        else:
            _radix_sort(run, spare[thread, : len(run)])
    return 0
