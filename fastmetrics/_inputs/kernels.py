"""Kernels that read input: they number keys, sort lists of labels and join sparse sides.

Each does in one pass what its NumPy form does by sorting or searching a run of rows. As in all
kernels, indices are made unsigned in inner loops, which spares Numba's test for a negative index.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastmetrics._jit.codes import BAD_INDEX, SUSPECT
from fastmetrics._jit.launcher import kernel, runs_in_share, share
from fastmetrics._jit.marks import inlined
from fastmetrics._jit.simd import prefetch
from fastmetrics._support.types import Array

_MIXER = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio
_POOR_BITS = 40  # the low bits of a product, which depend on few bits of its factors
_MOST_PROBES = 128
_HALF_BITS = 32
_KEYS_AHEAD = 16  # The slot of a key is fetched so many keys before it is needed.
_SAMPLED_KEYS = 1 << 13  # So many keys show whether there are few distinct ones,
_MOST_SEARCHED = 1 << 10  # which is up to so many.
_RANK_BITS = 32
_LABEL_BITS = 32  # of a cell's key


class SparseRows(NamedTuple):
    """A CSR matrix, as kernels take it."""

    indptr: Array
    indices: Array
    values: Array


@inlined
def entries_of(indptr: Array, row: int) -> range:
    """Return the unsigned positions of the entries of one row of a CSR matrix."""
    begin = np.uint64(indptr[np.uint64(row)])
    end = np.uint64(indptr[np.uint64(row + 1)])
    return range(begin, end)


# Sparse rows in whole arrays, for the NumPy forms of kernels


def sparse_runs(thread: int, threads: int, *indptrs: Array) -> Iterator[slice]:
    """Yield a thread's share of the rows of some CSR matrices, in runs that suit their entries."""
    rows = len(indptrs[0]) - 1
    entries = sum(int(indptr[-1]) for indptr in indptrs)
    return runs_in_share(rows, thread, threads, width=entries // max(1, rows))


def entries_in(indptr: Array, rows: slice) -> tuple[slice, Array]:
    """Return the entries of a run of rows, and the row of each, counted from the run's first."""
    bounds = indptr[rows.start : rows.stop + 1].astype(np.intp)
    lengths = bounds[1:] - bounds[:-1]
    return slice(bounds[0], bounds[-1]), np.arange(len(lengths)).repeat(lengths)


def cell_keys(owners: Array, labels: Array) -> Array:
    """Return a key for each cell of a run, which sorts by its row and then by its valid label."""
    return owners << _LABEL_BITS | labels.astype(np.int64, copy=False)


def split_keys(keys: Array) -> tuple[Array, Array]:
    """Return the rows and the labels that `cell_keys` joined."""
    return keys >> _LABEL_BITS, keys & ((1 << _LABEL_BITS) - 1)


def starts_of_equals(values: Array) -> Array:
    """Return the position at which each stretch of equal values starts."""
    is_first = np.empty(len(values), bool)
    is_first[:1] = True
    np.not_equal(values[1:], values[:-1], out=is_first[1:])
    return is_first.nonzero()[0]


def ranks_among_equals(values: Array) -> Array:
    """Return the position of each value within its stretch of equal values."""
    starts = starts_of_equals(values)
    own_starts = np.zeros(len(values), np.intp)
    own_starts[starts] = starts
    return np.arange(len(values)) - np.maximum.accumulate(own_starts)


# The kernels


@kernel("table", "firsts", "codes")
def number_strings(
    thread: int, threads: int, characters: Array, table: Array, firsts: Array, codes: Array
) -> int:
    """Number the distinct strings of an array in the order of their appearance, on one thread.

    A hash table with linear probing finds each string's earlier copy, which is then compared in
    full. So the strings are neither sorted nor made into Python objects.

    - `characters` has the uint32 code points of the strings, all of one width, end to end.
    - `table` is the hash table of codes. It must be all -1, and its length a power of two.
    - `firsts[code]` gets the first row with that code.
    - `codes[row]` gets the number of the row's string.

    Return BAD_INDEX, with the work unfinished, if the table gets crowded or `firsts` runs out.
    """
    width = np.uint64(len(characters) // len(codes))
    mask = np.uint64(len(table) - 1)
    distinct = 0
    for row in range(np.uint64(len(codes))):
        digest = np.uint64(0)
        for offset in range(width):
            digest = (digest ^ characters[row * width + offset]) * np.uint64(_MIXER)

        code = -1
        for probe in range(np.uint64(_MOST_PROBES)):
            slot = ((digest >> np.uint64(_POOR_BITS)) + probe) & mask
            if table[slot] < 0 and distinct < len(firsts):
                table[slot] = distinct
                firsts[distinct] = row
                distinct += 1
            if table[slot] < 0:
                break
            other = np.uint64(firsts[np.uint64(table[slot])]) * width
            differences = 0
            for offset in range(width):
                differences |= characters[row * width + offset] ^ characters[other + offset]
            if not differences:
                code = table[slot]
                break
        if code < 0:
            return BAD_INDEX
        codes[row] = code
    return 0


@number_strings.in_numpy
def _number_strings_in_numpy(
    thread: int, threads: int, *, characters: Array, firsts: Array, codes: Array, **_unused: object
) -> int:
    """Number the strings by their digests, which sort far faster, and then compare them in full.

    Two strings with one digest give BAD_INDEX, as a crowded table does.
    """
    strings = characters.reshape(len(codes), -1)
    width = strings.shape[1]
    powers = np.full(width, _MIXER, np.uint64).cumprod()
    digests = np.einsum("rc,c->r", strings, powers)
    ascending = np.sort(digests)
    distinct = ascending[starts_of_equals(ascending)]
    if len(distinct) > len(firsts):
        return BAD_INDEX

    numbers = distinct.searchsorted(digests)
    first_rows = np.full(len(distinct), len(codes))
    np.minimum.at(first_rows, numbers, np.arange(len(codes)))
    for rows in runs_in_share(len(codes), 0, 1, width=width):
        if (strings.take(first_rows[numbers[rows]], axis=0) != strings[rows]).any():
            return BAD_INDEX
    by_appearance = first_rows.argsort()
    firsts[: len(distinct)] = first_rows[by_appearance]
    codes[:] = by_appearance.argsort()[numbers]
    return 0


@inlined
def _first_slot(key: int, mask: int) -> int:
    """Return the even position at which the search for a key starts. All its bits count."""
    mixed = np.uint64(key) * np.uint64(_MIXER)
    mixed = (mixed ^ (mixed >> np.uint64(_HALF_BITS))) * np.uint64(_MIXER)
    return np.int64(mixed >> np.uint64(_HALF_BITS)) & mask


@kernel("table", "distinct", "codes")
def number_integers(
    thread: int, threads: int, keys: Array, table: Array, distinct: Array, codes: Array
) -> int:
    """Number the distinct int64 `keys` from 0, in no promised order, on one thread.

    - `table` is a hash table with linear probing, whose slots are a key and one more than its code.
      It must be all 0, its length a power of two, and its slots more than `distinct` has room for.
    - `distinct[code]` gets the key of that code.
    - `codes[position]` gets the code of each key.

    Return BAD_INDEX, with the work unfinished, if `distinct` runs out.
    """
    mask = len(table) - 2
    count = 0
    for position in range(len(keys)):
        ahead = keys[np.uint64(min(position + _KEYS_AHEAD, len(keys) - 1))]
        prefetch(table, _first_slot(ahead, mask), 1)
        key = keys[np.uint64(position)]
        slot = _first_slot(key, mask)
        while table[np.uint64(slot)] != key and table[np.uint64(slot + 1)]:
            slot = (slot + 2) & mask
        if not table[np.uint64(slot + 1)]:
            if count == len(distinct):
                return BAD_INDEX
            distinct[count] = key
            count += 1
            table[slot] = key
            table[slot + 1] = count
        codes[np.uint64(position)] = table[np.uint64(slot + 1)] - 1
    return 0


@number_integers.in_numpy
def _number_integers_in_numpy(
    thread: int, threads: int, *, keys: Array, distinct: Array, codes: Array, **_unused: object
) -> int:
    """Number the keys by sorting them. Among a few, each key's position is searched for."""
    if len(np.unique(keys[:_SAMPLED_KEYS])) <= _MOST_SEARCHED:
        ascending = np.sort(keys)
        ascending = ascending[starts_of_equals(ascending)]
        positions = ascending.searchsorted(keys)
    else:
        ascending, positions = np.unique(keys, return_inverse=True)
    if len(ascending) > len(distinct):
        return BAD_INDEX
    distinct[: len(ascending)] = ascending
    codes[:] = positions
    return 0


@inlined
def _shell_sort(values: Array, count: int) -> None:
    """Sort `values[:count]` by Shell's method, with Knuth's gaps.

    It needs no memory, is a plain insertion sort for short rows, and is not quadratic for long.
    """
    gap = 1
    while 9 * gap < count:
        gap = 3 * gap + 1
    while gap:
        for unsorted in range(gap, count):
            value = values[np.uint64(unsorted)]
            position = unsorted
            while position >= gap and values[np.uint64(position - gap)] > value:
                values[np.uint64(position)] = values[np.uint64(position - gap)]
                position -= gap
            values[np.uint64(position)] = value
        gap //= 3


@kernel("packed")
def sort_lists(thread: int, threads: int, indptr: Array, labels: Array, packed: Array) -> int:
    """Sort each row's list of labels, drop padding and repeats, and keep each label's rank.

    A label's rank is its position in its list, not counting padding. Label and rank share one
    integer, so one sort moves both, and brings the best rank of a repeated label first.

    - `indptr[row]` says where a row's list starts in `labels`, whose negative ids are padding.
    - `packed`, as long as `labels`, gets `label << 32 | rank` in each row, and then -1s.

    Return SUSPECT if some row repeats a label. A repeat still takes up a rank.
    """
    faults = 0
    first, last = share(len(indptr) - 1, thread, threads)
    for row in range(first, last):
        # Both filters always write, and move on only if the value is kept. That needs no branch.
        values = packed[indptr[row] : indptr[row + 1]]
        count = 0
        for label in labels[indptr[row] : indptr[row + 1]]:
            values[np.uint64(count)] = (np.int64(label) << _RANK_BITS) | count
            count += label >= 0

        _shell_sort(values, count)

        kept = 0
        previous = -1
        for value in values[:count]:
            values[np.uint64(kept)] = value
            sorted_label = value >> _RANK_BITS
            kept += sorted_label != previous
            previous = sorted_label
        if kept < count:
            faults |= SUSPECT
        for position in range(kept, len(values)):
            values[position] = -1
    return faults


@sort_lists.in_numpy
def _sort_lists_in_numpy(
    thread: int, threads: int, *, indptr: Array, labels: Array, packed: Array
) -> int:
    """Sort a run of lists at once by the keys of their cells, and keep the first of each key."""
    faults = 0
    for rows in sparse_runs(thread, threads, indptr):
        entries, owners = entries_in(indptr, rows)
        is_label = labels[entries] >= 0
        owners = owners[is_label]
        ranks = ranks_among_equals(owners)
        keys, firsts = np.unique(cell_keys(owners, labels[entries][is_label]), return_index=True)
        if len(keys) < len(owners):
            faults |= SUSPECT

        owners, kept = split_keys(keys)
        positions = indptr[rows][owners] + ranks_among_equals(owners)
        packed[entries] = -1
        packed[positions] = kept << _RANK_BITS | ranks[firsts]
    return faults


@kernel("found", "unscored")
def locate_truth(
    thread: int,
    threads: int,
    truth: SparseRows,
    scores: SparseRows,
    found: Array,
    unscored: Array,
) -> int:
    """Find each entry of sparse truth among its row's scored labels, as `unite` needs.

    The binary search uses a mask where others branch, since the CPU cannot predict its steps.

    - `truth` and `scores` have the same rows. The indices of `scores` must be sorted.
    - `found[entry]` gets a truth entry's position within its row of `scores`, or -1.
    - `unscored[row]` gets the number of -1s in that row.

    No flags are returned.
    """
    truth_indptr, truth_indices, _ = truth
    indptr, indices, _ = scores
    first, last = share(len(unscored), thread, threads)
    for row in range(first, last):
        scored = indices[indptr[row] : indptr[row + 1]]
        missing = 0
        for entry in entries_of(truth_indptr, row):
            label = truth_indices[entry]
            position = 0
            span = len(scored)
            while span > 1:
                half = span >> 1
                is_in_upper_half = scored[np.uint64(position + half)] <= label
                position += half & -is_in_upper_half
                span -= half
            present = span > 0 and scored[np.uint64(position)] == label
            found[entry] = position if present else -1
            missing += not present
        unscored[row] = missing
    return 0


@locate_truth.in_numpy
def _locate_truth_in_numpy(
    thread: int,
    threads: int,
    *,
    truth: SparseRows,
    scores: SparseRows,
    found: Array,
    unscored: Array,
) -> int:
    """Search a whole run of rows at once, by the keys of their cells."""
    for rows in sparse_runs(thread, threads, truth.indptr, scores.indptr):
        scored, owners = entries_in(scores.indptr, rows)
        keys = cell_keys(owners, scores.indices[scored])
        entries, owners = entries_in(truth.indptr, rows)
        wanted = cell_keys(owners, truth.indices[entries])

        positions = keys.searchsorted(wanted)
        is_missing = np.append(keys, -1)[positions] != wanted
        row_starts = scores.indptr[rows][owners] - scored.start
        found[entries] = np.where(is_missing, -1, positions - row_starts)
        unscored[rows] = np.bincount(owners[is_missing], minlength=rows.stop - rows.start)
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
    """Join sparse truth and scores into one matrix, with an entry wherever either has one.

    A row has its scored entries first, and then the truth entries that have no score. So nothing
    is merged, and a reader can tell the two apart by position.

    - `truth` has the value 1 for a true cell, and 0 for a cell that is left out.
    - `found` is what `locate_truth` gave for `truth` and `scored`.
    - `absent` is the score of a cell without an entry in `scored`.
    - `united` has its `indptr` filled in, and gets the indices and scores. A cell that is left
      out gets the score NaN.
    - `all_truth` gets 1 or 0 for each entry of `united`.

    No flags are returned.
    """
    truth_indptr, truth_indices, is_true = truth
    indptr, indices, scores = scored
    all_indptr, all_indices, all_scores = united
    first, last = share(len(indptr) - 1, thread, threads)
    for row in range(first, last):
        begin = np.uint64(all_indptr[row])
        end = begin
        for entry in entries_of(indptr, row):
            label = indices[entry]
            score = scores[entry]
            all_indices[end] = label
            all_scores[end] = score
            all_truth[end] = 0
            end += np.uint64(1)
        for entry in entries_of(truth_indptr, row):
            position = begin + np.uint64(found[entry])
            if found[entry] < 0:
                position = end
                end += np.uint64(1)
                all_indices[position] = truth_indices[entry]
                all_scores[position] = absent
            all_truth[position] = is_true[entry]
            if not is_true[entry]:
                all_scores[position] = np.nan
    return 0


@unite.in_numpy
def _unite_in_numpy(
    thread: int,
    threads: int,
    *,
    truth: SparseRows,
    found: Array,
    scored: SparseRows,
    absent: float,
    united: SparseRows,
    all_truth: Array,
) -> int:
    """Write the scored entries of a run of rows, then those without a score, and then the truth."""
    for rows in sparse_runs(thread, threads, united.indptr):
        starts = united.indptr[rows]
        entries, owners = entries_in(scored.indptr, rows)
        shifts = starts - scored.indptr[rows]
        positions = np.arange(entries.start, entries.stop) + shifts[owners]
        united.indices[positions] = scored.indices[entries]
        united.values[positions] = scored.values[entries]
        all_truth[positions] = 0

        entries, owners = entries_in(truth.indptr, rows)
        is_missing = found[entries] < 0
        missing_owners = owners[is_missing]
        scored_stops = scored.indptr[1:][rows] + shifts
        appended = scored_stops[missing_owners] + ranks_among_equals(missing_owners)
        united.indices[appended] = truth.indices[entries][is_missing]
        united.values[appended] = absent

        positions = starts[owners] + found[entries]
        positions[is_missing] = appended
        all_truth[positions] = truth.values[entries]
        united.values[positions[truth.values[entries] == 0]] = np.nan
    return 0
