"""The kernels that sum each column's errors, and the deviations of its truth.

Both are taken and summed in float64, whatever the type of the input. A value that is not finite
makes its sums so too, and so the kernels need no test of any cell.
"""

import numpy as np

from fastmetrics._jit import simd
from fastmetrics._jit.launcher import kernel, runs_in_share, share
from fastmetrics._jit.marks import inlined
from fastmetrics._jit.simd import Vector
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.types import Array

_LANES = 16
# The tallies are read and written once for so many strips.
_STRIPS_OF_A_TILE = 4
# Rows that are narrower than this share a strip, which is then a whole number of vectors.
_LEAST_STRIP = 256
# Each position in a strip has two tallies of float64.
_TALLY_BYTES = 16


def _strip_for(columns: int) -> int:
    """Return the cells of a strip, which is one or more whole rows of so many columns."""
    if columns >= _LEAST_STRIP:
        return columns
    return columns * _LANES * max(1, _LEAST_STRIP // (columns * _LANES))


def error_sums(
    truth: Array, scores: Array, columns: int, most_threads: int | None
) -> tuple[Array, Array]:
    """Return each column's sum of squared errors, and its sum of absolute errors.

    `truth` and `scores` are the flat cells of rows with so many `columns`, in one float type.
    """
    strip = _strip_for(columns)
    threads = threads_for(most_threads, truth.nbytes + scores.nbytes, _TALLY_BYTES * strip)
    squared = np.zeros(threads * strip)
    absolute = np.zeros(threads * strip)
    _sum_errors(threads, truth, scores, strip, squared, absolute)
    return squared.reshape(-1, columns).sum(axis=0), absolute.reshape(-1, columns).sum(axis=0)


@inlined
def _errors_at(truth: Array, scores: Array, start: int) -> Vector:
    """Return the errors of a vector of cells, as float64."""
    simd.prefetch(truth, start + simd.READ_AHEAD, _LANES)
    simd.prefetch(scores, start + simd.READ_AHEAD, _LANES)
    true = simd.convert(simd.load(truth, start, _LANES), np.float64)
    predicted = simd.convert(simd.load(scores, start, _LANES), np.float64)
    return predicted - true


@kernel("squared", "absolute")
def _sum_errors(
    thread: int,
    threads: int,
    truth: Array,
    scores: Array,
    strip: int,
    squared: Array,
    absolute: Array,
) -> int:
    """Add each cell's errors to the thread's tallies for its position in a strip of whole rows."""
    cells = len(truth)
    tile = _STRIPS_OF_A_TILE * strip
    own = thread * strip
    zeros = simd.splat(0.0, _LANES)
    first, last = share((cells + tile - 1) // tile, thread, threads)
    for start in range(first * tile, last * tile, tile):
        stop = min(cells, start + tile)
        in_vectors = strip - strip % _LANES if stop - start == tile else 0
        for position in range(0, in_vectors, _LANES):
            squares = simd.load(squared, own + position, _LANES)
            sizes = simd.load(absolute, own + position, _LANES)
            for number in range(_STRIPS_OF_A_TILE):
                errors = _errors_at(truth, scores, start + number * strip + position)
                squares = squares + errors * errors
                sizes = sizes + simd.where(errors < 0.0, zeros - errors, errors)
            simd.store(squared, own + position, squares)
            simd.store(absolute, own + position, sizes)
        for strip_start in range(start, stop, strip):
            for position in range(in_vectors, min(strip, stop - strip_start)):
                cell = strip_start + position
                error = np.float64(scores[cell]) - np.float64(truth[cell])
                squared[own + position] += error * error
                absolute[own + position] += abs(error)
    return 0


@_sum_errors.in_numpy
def _sum_errors_in_numpy(
    thread: int,
    threads: int,
    *,
    truth: Array,
    scores: Array,
    strip: int,
    squared: Array,
    absolute: Array,
) -> int:
    own = slice(thread * strip, (thread + 1) * strip)
    strips = (len(truth) + strip - 1) // strip
    for run in runs_in_share(strips, thread, threads, width=strip):
        cells = slice(run.start * strip, run.stop * strip)
        errors = np.zeros((run.stop - run.start, strip))
        filled = errors.ravel()[: len(truth[cells])]
        np.subtract(scores[cells], truth[cells], out=filled, dtype=np.float64)
        absolute[own] += np.abs(errors, out=errors).sum(axis=0)
        squared[own] += np.square(errors, out=errors).sum(axis=0)
    return 0


def deviation_sums(truth: Array, origins: Array, most_threads: int | None) -> tuple[Array, Array]:
    """Return each column's sum of the flat `truth` less its origin, and the sum of the squares."""
    columns = len(origins)
    strip = _strip_for(columns)
    threads = threads_for(most_threads, truth.nbytes, _TALLY_BYTES * strip)
    sums = np.zeros(threads * strip)
    squares = np.zeros(threads * strip)
    _sum_deviations(threads, truth, np.tile(origins, strip // columns), sums, squares)
    return sums.reshape(-1, columns).sum(axis=0), squares.reshape(-1, columns).sum(axis=0)


@kernel("sums", "squares")
def _sum_deviations(
    thread: int, threads: int, truth: Array, origins: Array, sums: Array, squares: Array
) -> int:
    """Add each cell's deviation to the thread's tallies. `origins` has those of a whole strip."""
    strip = len(origins)
    own = thread * strip
    first, last = share((len(truth) + strip - 1) // strip, thread, threads)
    for start in range(first * strip, last * strip, strip):
        length = min(strip, len(truth) - start)
        in_vectors = length - length % _LANES
        for position in range(0, in_vectors, _LANES):
            true = simd.convert(simd.load(truth, start + position, _LANES), np.float64)
            deviations = true - simd.load(origins, position, _LANES)
            tally = own + position
            simd.store(sums, tally, simd.load(sums, tally, _LANES) + deviations)
            simd.store(squares, tally, simd.load(squares, tally, _LANES) + deviations * deviations)
        for position in range(in_vectors, length):
            deviation = np.float64(truth[start + position]) - origins[position]
            sums[own + position] += deviation
            squares[own + position] += deviation * deviation
    return 0


@_sum_deviations.in_numpy
def _sum_deviations_in_numpy(
    thread: int, threads: int, *, truth: Array, origins: Array, sums: Array, squares: Array
) -> int:
    strip = len(origins)
    own = slice(thread * strip, (thread + 1) * strip)
    for run in runs_in_share((len(truth) + strip - 1) // strip, thread, threads, width=strip):
        values = truth[run.start * strip : run.stop * strip]
        deviations = np.tile(origins, (run.stop - run.start, 1))  # A missing end then adds 0.
        deviations.ravel()[: len(values)] = values
        deviations -= origins
        sums[own] += deviations.sum(axis=0)
        squares[own] += np.square(deviations, out=deviations).sum(axis=0)
    return 0
