"""Number strings, and put lists of labels in order."""

from typing import NamedTuple

import numpy as np

from fastmetrics._jit.codes import BAD_INDEX, SUSPECT
from fastmetrics._jit.launcher import kernel, share
from fastmetrics._support.types import Array

_MIXER = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio
_MOST_PROBES = 128


@kernel("table", "firsts", "codes")
def number_strings(
    thread: int, threads: int, characters: Array, table: Array, firsts: Array, codes: Array
) -> int:
    """`codes[row]` in order of appearance, and each code's first row, on one thread.

    `table` is a hash table of -1s, whose length is a power of two. If it gets crowded or `firsts`
    runs out, the result is BAD_INDEX.
    """
    width, mask, found = np.uint64(len(characters) // len(codes)), np.uint64(len(table) - 1), 0
    for row in range(np.uint64(len(codes))):
        digest = np.uint64(0)
        for at in range(width):
            digest = (digest ^ characters[row * width + at]) * np.uint64(_MIXER)
        code = -1
        for probe in range(np.uint64(_MOST_PROBES)):
            place = ((digest >> np.uint64(40)) + probe) & mask
            if table[place] < 0 and found < len(firsts):
                table[place], firsts[found], found = found, row, found + 1
            if table[place] < 0:
                break
            other, differences = np.uint64(firsts[np.uint64(table[place])]) * width, 0
            for at in range(width):
                differences |= characters[row * width + at] ^ characters[other + at]
            if not differences:
                code = table[place]
                break
        if code < 0:
            return BAD_INDEX
        codes[row] = code
    return 0


@kernel("packed")
def sort_lists(thread: int, threads: int, indptr: Array, labels: Array, packed: Array) -> int:
    """Each row's labels, ascending, with each one's place in its row in the low 32 bits.

    Padding and repeats leave -1s at the row's end. A repeat keeps its place, and gives SUSPECT.
    """
    faults = 0
    first, last = share(len(indptr) - 1, thread, threads)
    for row in range(first, last):
        found, count = packed[indptr[row] : indptr[row + 1]], 0
        for label in labels[indptr[row] : indptr[row + 1]]:
            found[np.uint64(count)] = np.int64(label) << 32 | count
            count += label >= 0
        gap = 1
        while 9 * gap < count:
            gap = 3 * gap + 1
        while gap:  # Shell's sort
            for unsorted in range(gap, count):
                value, place = found[np.uint64(unsorted)], unsorted
                while place >= gap and found[np.uint64(place - gap)] > value:
                    found[np.uint64(place)], place = found[np.uint64(place - gap)], place - gap
                found[np.uint64(place)] = value
            gap //= 3
        kept, previous = 0, -1
        for value in found[:count]:
            found[np.uint64(kept)] = value
            kept, previous = kept + (value >> 32 != previous), value >> 32
        faults |= SUSPECT if kept < count else 0
        for place in range(kept, len(found)):
            found[place] = -1
    return faults


class SparseRows(NamedTuple):
    """CSR, as kernels take it."""

    indptr: Array
    indices: Array
    values: Array


@kernel("found", "unscored")
def locate_truth(
    thread: int,
    threads: int,
    truth: SparseRows,
    scores: SparseRows,
    found: Array,
    unscored: Array,
) -> int:
    """Each truth entry's position among its row's sorted scores, or -1; and each row's -1s."""
    (truth_indptr, truth_indices, _), (indptr, indices, _) = truth, scores
    first, last = share(len(unscored), thread, threads)
    for row in range(first, last):
        scored, missing = indices[indptr[row] : indptr[row + 1]], 0
        for entry in range(np.uint64(truth_indptr[row]), np.uint64(truth_indptr[row + 1])):
            label, position, span = truth_indices[entry], 0, len(scored)
            while span > 1:
                position += (span >> 1) & -(scored[np.uint64(position + (span >> 1))] <= label)
                span -= span >> 1
            present = span > 0 and scored[np.uint64(position)] == label
            found[entry] = position if present else -1
            missing += not present
        unscored[row] = missing
    return 0


@kernel("united", "all_truth")
def unite(
    thread: int,
    threads: int,
    truth: SparseRows,
    found: Array,
    scored: SparseRows,
    absent: float,
    united: SparseRows,
    all_truth: Array,
) -> int:
    """Each row's scored entries, then its other truth entries. Those not true become NaN."""
    (truth_indptr, truth_indices, true), (indptr, indices, scores) = truth, scored
    all_indptr, all_indices, all_scores = united
    first, last = share(len(indptr) - 1, thread, threads)
    for row in range(first, last):
        begin = tail = np.uint64(all_indptr[row])
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            all_indices[tail], all_scores[tail], all_truth[tail] = indices[entry], scores[entry], 0
            tail += np.uint64(1)
        for entry in range(np.uint64(truth_indptr[row]), np.uint64(truth_indptr[row + 1])):
            place = begin + np.uint64(found[entry])
            if found[entry] < 0:
                place, tail = tail, tail + np.uint64(1)
                all_indices[place], all_scores[place] = truth_indices[entry], absent
            all_truth[place] = true[entry]
            if not true[entry]:
                all_scores[place] = np.nan
    return 0
