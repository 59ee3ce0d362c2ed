"""Kernels for the confusion counts of dense scores against thresholds, in one pass.

Each thread takes a range of rows. It classifies a tile that fits the cache, and counts it at once,
with the helpers of `tiles`. Most input is clean: its truth is plain zeros and ones, and no score is
NaN. If only unweighted counts of labels are wanted, a quicker loop assumes so and checks
afterwards, and the tiles take over from where it fails.

The kernels have these arguments in common:

- `truth` is viewed as signed integers, and `truth_rule` has the items of `TruthPatterns`.
- `scores` has a type that Numba knows. Half types are viewed as int16, with the bits of their
  infinity in `half_infinity`, which is otherwise None.
- `cuts` has the lowest positive scores, in the form that `comparable` gives to scores.
- `weights[row]` is float64, or `weights` is None.
- `counts[thread, label, outcome]` is added to. It is int64, or float64 with weights.
- `streams` says how the quicker loop reads memory, which changes no count.
- `row_counts[outcome, row]` gets each row's unweighted counts added, unless it is None.
"""

from typing import NamedTuple

import numpy as np

from fastmetrics._families.counts.kernels.tiles import (
    BYTE_CAPACITY,
    CODES_PER_PREFETCH,
    LANES,
    OUTCOMES,
    PADDING,
    WEIGHED_ROWS,
    WIDTH,
    any_nan,
    classify,
    clear_lanes,
    comparable,
    flush_lanes,
    in_registers,
    mark_sparse_truth,
    tally_across,
    tally_along,
    tally_each,
    watch_for_nan,
    weigh_across,
    weigh_along,
)
from fastmetrics._families.counts.kernels.whole_arrays import (
    classify_cells,
    count_into,
    cuts_of_labels,
    mark_cells,
    tally_codes,
)
from fastmetrics._inputs.kernels import SparseRows
from fastmetrics._jit.codes import FN, FP, LEFT_OUT, TN, TP
from fastmetrics._jit.launcher import kernel, runs_in_share, share
from fastmetrics._jit.marks import helper
from fastmetrics._jit.pacing import Streams
from fastmetrics._jit.simd import (
    READ_AHEAD,
    bitmask,
    convert,
    count_bits,
    load,
    prefetch,
    scratch,
    splat,
    store,
    where,
)
from fastmetrics._support.types import Array

TILE_CELLS = 1 << 15

_FEWEST_STRIPS = 4  # of a tile, however wide its rows are
_CLEAN_LANES = 32  # with more, the clean loops do not fit in the registers of AVX2
_SHORTEST_STREAM = 8192  # cells
# Marking sparse truth is taken to prefetch one score for every so many cells.
_CELLS_PER_MARK_PREFETCH = 5

_COLUMN_TILE = 1 << 14
_COLUMN_SCRATCH = _COLUMN_TILE + PADDING
_CUT_SCRATCH = 2 * LANES

# A NumPy form takes wider rows as if they had so many labels, so that a run has several of them.
_WIDEST_ROW = 1 << 13


# Scores that lie by rows


class RowWorkspace(NamedTuple):
    """The memory of `count_by_rows`, and the shape of its tiles."""

    codes: Array  # `[thread, cell]`: a tile for each thread
    lanes: Array  # `[thread, outcome, position]`: byte tallies of a strip, clear between calls
    labels: int
    tile_rows: int
    fold: int  # the rows in a strip


def row_workspace(threads: int, rows: int, labels: int, *, weighted: bool) -> RowWorkspace:
    """Return a workspace with which `count_by_rows` can count up to `rows` rows a call."""
    fold = max(1, WIDTH // labels)  # narrow rows share a strip, to fill a vector
    if weighted:
        tile_rows = WEIGHED_ROWS * max(1, TILE_CELLS // (WEIGHED_ROWS * labels))
        positions = 0
    else:
        strips = max(_FEWEST_STRIPS, TILE_CELLS // (fold * labels))
        tile_rows = fold * min(strips, BYTE_CAPACITY)
        positions = fold * labels + PADDING
    codes = np.empty((threads, min(tile_rows, rows) * labels + PADDING), np.uint8)
    lanes = np.zeros((threads, OUTCOMES, positions), np.uint8)
    return RowWorkspace(codes, lanes, labels, tile_rows, fold)


@kernel("counts", "row_counts", "workspace")
def count_by_rows(
    thread: int,
    threads: int,
    truth: Array | None,
    sparse_truth: SparseRows | None,
    truth_rule: Array,
    scores: Array,
    half_infinity: int | None,
    cuts: Array,
    weights: Array | None,
    counts: Array,
    row_counts: Array | None,
    workspace: RowWorkspace,
    streams: Streams,
) -> int:
    """Count the outcomes of each label, for a matrix of scores in C order.

    A vector of cells at a time goes into byte tallies, which are flushed before they overflow.
    Weighted rows go through the tables of `weigh_across`.

    - `scores` is flattened, and `cuts` is a cycle, as `classify` reads it.
    - Either `truth` is flattened likewise, or `sparse_truth` has marks of TRUE and LEFT_OUT. The
      other one is None.
    - `workspace` comes from `row_workspace`. The module describes the other arguments.

    Return BAD_TRUTH, NAN_SCORE, BAD_WEIGHT and, for sparse truth, BAD_INDEX.
    """
    codes, lanes, labels, tile_rows, fold = workspace
    totals = counts[thread, :labels]
    tile = codes[thread]
    first, last = share(len(scores) // labels, thread, threads)
    if truth is not None and weights is None and row_counts is None:
        first = _count_while_clean(
            truth=truth,
            one=in_registers(truth_rule).one,
            scores=scores,
            half_infinity=half_infinity,
            cuts=cuts,
            first=first,
            last=last,
            fold=fold,
            totals=totals,
            lanes=lanes[thread],
            streams=streams,
        )

    faults = 0
    unflushed = 0  # strips
    for start in range(first, last, tile_rows):
        stop = min(last, start + tile_rows)
        cells = scores[start * labels : stop * labels]
        faults |= classify(
            truth=truth,
            truth_start=start * labels,
            truth_rule=truth_rule,
            scores=cells,
            half_infinity=half_infinity,
            cuts=cuts,
            codes=tile,
        )
        # Each step below prefetches the scores that follow those of the step before.
        upcoming = scores[stop * labels + READ_AHEAD :]

        if sparse_truth is not None:
            indptr, indices, marks = sparse_truth
            faults |= mark_sparse_truth(
                indptr[start : stop + 1], indices, marks, labels, codes=tile, upcoming=upcoming
            )
            upcoming = upcoming[len(cells) // _CELLS_PER_MARK_PREFETCH :]

        if row_counts is not None:
            for row in range(start, stop):
                offset = (row - start) * labels
                tally_along(tile, offset, labels, counts=row_counts[:, row], upcoming=upcoming)
            upcoming = upcoming[len(cells) // CODES_PER_PREFETCH :]

        if weights is None:
            # The last strip may lack some rows, which must count for nothing.
            store(tile, len(cells), splat(np.uint8(LEFT_OUT), WIDTH))
            strips = (stop - start + fold - 1) // fold
            tally_across(tile, strips, fold * labels, lanes=lanes[thread], upcoming=upcoming)
            tile_strips = tile_rows // fold
            unflushed += tile_strips
            if unflushed + tile_strips > BYTE_CAPACITY or stop == last:
                flush_lanes(lanes[thread], fold * labels, totals)
                unflushed = 0
        else:
            for row in range(start, stop, WEIGHED_ROWS):
                faults |= weigh_across(
                    codes=tile[(row - start) * labels :],
                    weights=weights[row : min(stop, row + WEIGHED_ROWS)],
                    counts=totals,
                    upcoming=scores[(row + tile_rows) * labels :],
                )
    return faults


@count_by_rows.in_numpy
def _count_by_rows_in_numpy(
    thread: int,
    threads: int,
    *,
    truth: Array | None,
    sparse_truth: SparseRows | None,
    truth_rule: Array,
    scores: Array,
    half_infinity: int | None,
    cuts: Array,
    weights: Array | None,
    counts: Array,
    row_counts: Array | None,
    workspace: RowWorkspace,
    **_unused: object,
) -> int:
    """Classify a run of rows at a time, and sum a mask for each outcome."""
    labels = workspace.labels
    matrix = scores.reshape(-1, labels)
    cuts = cuts_of_labels(cuts, labels)
    faults = 0
    for rows in runs_in_share(len(matrix), thread, threads, width=min(labels, _WIDEST_ROW)):
        true = None if truth is None else truth.reshape(-1, labels)[rows]
        codes, flags = classify_cells(true, truth_rule, matrix[rows], half_infinity, cuts)
        faults |= flags
        if sparse_truth is not None:
            faults |= mark_cells(codes, sparse_truth, rows)
        faults |= tally_codes(codes.T, rows, weights, counts[thread, :labels], row_counts)
    return faults


@helper
def _count_while_clean(
    truth: Array,
    one: int,
    scores: Array,
    half_infinity: int | None,
    cuts: Array,
    first: int,
    last: int,
    fold: int,
    totals: Array,
    lanes: Array,
    streams: Streams,
) -> int:
    """Add rows from `first` toward `last` to `totals[label, outcome]`, while they are clean.

    `one` has the bits of a true cell. Only whole strips of `fold` rows are counted, and none so
    near the end that a vector would be read past it. Return the first row that was not counted.
    """
    labels = len(totals)
    pitch = fold * labels
    while True:
        readable = (len(scores) - LANES - first * labels) // pitch
        strips = min(BYTE_CAPACITY, (last - first) // fold, readable)
        if strips < 1:
            break
        is_clean = _count_clean_strips(
            truth=truth[first * labels :],
            one=one,
            scores=scores[first * labels :],
            half_infinity=half_infinity,
            cuts=cuts,
            strips=strips,
            pitch=pitch,
            lanes=lanes,
            streams=streams,
        )
        if not is_clean:
            clear_lanes(lanes, pitch)
            break
        flush_lanes(lanes, pitch, totals)
        first += strips * fold
    return first


@helper
def _count_clean_strips(
    truth: Array,
    one: int,
    scores: Array,
    half_infinity: int | None,
    cuts: Array,
    strips: int,
    pitch: int,
    lanes: Array,
    streams: Streams,
) -> bool:
    """Do the work of `classify` and `tally_across` in one loop, as if all cells were clean.

    The strips are split into the stretches of `streams`, which are read side by side. Each is read
    in order, which hardware prefetchers reward. Up to LANES cells past the last strip are read.

    `lanes` must be clear. Return whether all cells were clean. If not, `lanes` is spoilt.
    """
    # Until the end, two of the tallies include the true positives.
    predicted_lanes = lanes[FP]
    true_lanes = lanes[FN]
    tp_lanes = lanes[TP]
    watch = splat(scores.dtype.type(0), _CLEAN_LANES)
    odd = splat(truth.dtype.type(0), _CLEAN_LANES)
    period = len(cuts) - LANES
    stretches, ahead = streams
    stretch = (strips + stretches - 1) // stretches * pitch
    for strip_start in range(0, stretch, pitch):
        for start in range(0, pitch, _CLEAN_LANES):
            cut = load(cuts, start if start < period else 0, _CLEAN_LANES)
            predicted = load(predicted_lanes, start, _CLEAN_LANES)
            trues = load(true_lanes, start, _CLEAN_LANES)
            tp = load(tp_lanes, start, _CLEAN_LANES)
            cell = strip_start + start
            while cell - start < strips * pitch:  # once for each stream
                prefetch(scores, cell + ahead, _CLEAN_LANES)
                prefetch(truth, cell + ahead, _CLEAN_LANES)
                given = load(scores, cell, _CLEAN_LANES)
                bits = load(truth, cell, _CLEAN_LANES)
                values, _ = comparable(given, half_infinity)
                positive = values >= cut
                true = bits == one
                watch = watch_for_nan(watch, given, half_infinity)
                odd |= where(true, 0, bits)
                predicted += convert(positive, np.uint8)
                trues += convert(true, np.uint8)
                tp += convert(positive & true, np.uint8)
                cell += stretch
            store(predicted_lanes, start, predicted)
            store(true_lanes, start, trues)
            store(tp_lanes, start, tp)

    # These tallies are whole numbers, so the other outcomes follow exactly by subtraction.
    for start in range(0, pitch, LANES):
        tp = load(tp_lanes, start, LANES)
        fp = load(predicted_lanes, start, LANES) - tp
        fn = load(true_lanes, start, LANES) - tp
        store(predicted_lanes, start, fp)
        store(true_lanes, start, fn)
        store(lanes[TN], start, splat(np.uint8(strips), LANES) - tp - fp - fn)
    unclean = any_nan(watch, half_infinity) | bitmask(odd != 0)
    return not unclean


class GroupWorkspace(NamedTuple):
    """The memory of `count_by_groups`, and the height of its tiles."""

    codes: Array  # `[thread, cell]`: a tile for each thread
    lanes: Array  # `[thread, group, outcome, position]`: byte tallies; empty for narrow rows
    unflushed: Array  # `[thread, group]`: how many rows the byte tallies hold
    tile_rows: int


@kernel("counts", "workspace")
def count_by_groups(
    thread: int,
    threads: int,
    truth: Array,
    truth_rule: Array,
    scores: Array,
    half_infinity: int | None,
    cuts: Array,
    groups: Array,
    counts: Array,
    workspace: GroupWorkspace,
) -> int:
    """Count the outcomes of each label in each group of rows, without weights.

    Rows are read in the order that they lie, and each adds to its group's byte tallies, so no
    slice is copied out. Rows that are too narrow for vectors are counted a cell at a time.

    - `truth` and `scores` are flattened from C order, and `cuts` is a cycle.
    - `groups[row]` is the number of the row's group.
    - `counts[thread, group, label, outcome]` is added to. The byte tallies of `workspace` are
      flushed only when they are full, so the caller must add what is left in them at the end.

    Return BAD_TRUTH and NAN_SCORE.
    """
    codes, lanes, unflushed, tile_rows = workspace
    labels = len(scores) // len(groups)
    tile = codes[thread]
    totals = counts[thread, :, :labels]
    waiting = unflushed[thread]
    faults = 0
    first, last = share(len(groups), thread, threads)
    for start in range(first, last, tile_rows):
        stop = min(last, start + tile_rows)
        faults |= classify(
            truth=truth,
            truth_start=start * labels,
            truth_rule=truth_rule,
            scores=scores[start * labels : stop * labels],
            half_infinity=half_infinity,
            cuts=cuts,
            codes=tile,
        )
        for row in range(start, stop):
            group = np.uint64(groups[np.uint64(row)])
            offset = (row - start) * labels
            row_codes = tile[offset:]
            if not lanes.size:
                for label in range(np.uint64(labels)):
                    code = row_codes[label]
                    totals[group, label, code & TP] += code != LEFT_OUT  # which adds 0 to TN
                continue
            upcoming = scores[stop * labels + READ_AHEAD + offset // CODES_PER_PREFETCH :]
            tally_across(row_codes, 1, labels, lanes=lanes[thread, group], upcoming=upcoming)
            waiting[group] += 1
            if waiting[group] == BYTE_CAPACITY:
                flush_lanes(lanes[thread, group], labels, totals[group])
                waiting[group] = 0
    return faults


@count_by_groups.in_numpy
def _count_by_groups_in_numpy(
    thread: int,
    threads: int,
    *,
    truth: Array,
    truth_rule: Array,
    scores: Array,
    half_infinity: int | None,
    cuts: Array,
    groups: Array,
    counts: Array,
    **_unused: object,
) -> int:
    """Classify a run of rows at a time, and add each cell straight to `counts`."""
    truth = truth.reshape(len(groups), -1)
    scores = scores.reshape(truth.shape)
    labels = truth.shape[1]
    cuts = cuts_of_labels(cuts, labels)
    label_starts = OUTCOMES * np.arange(labels)
    faults = 0
    for rows in runs_in_share(len(groups), thread, threads, width=labels):
        codes, flags = classify_cells(truth[rows], truth_rule, scores[rows], half_infinity, cuts)
        faults |= flags
        group_starts = groups[rows, np.newaxis].astype(np.intp) * counts[thread, 0].size
        tallies = group_starts + label_starts + codes
        if codes.max() == LEFT_OUT:
            tallies = tallies[codes != LEFT_OUT]
        count_into(counts[thread].ravel(), tallies)
    return faults


# Scores that lie by columns


@kernel("counts", "row_counts")
def count_by_columns(
    thread: int,
    threads: int,
    truth: Array,
    truth_rule: Array,
    scores: Array,
    half_infinity: int | None,
    cuts: Array,
    weights: Array | None,
    counts: Array,
    row_counts: Array | None,
    streams: Streams,
) -> int:
    """Count the outcomes of each label, for a vector of scores or a matrix in Fortran order.

    All cells of a vector belong to one label, so they are counted as the bits of a mask. Once a
    label has an unclean cell, the rest go through tiles too, so that at most one is read twice.

    - `truth[label, row]` and `scores[label, row]` are transposed, and contiguous along the rows.
    - `cuts` has one cut for all labels, or one for each. The module describes the other arguments.

    Return BAD_TRUTH, NAN_SCORE and BAD_WEIGHT.
    """
    codes = scratch(_COLUMN_SCRATCH, np.uint8)
    label_cuts = scratch(_CUT_SCRATCH, cuts.dtype)
    first, last = share(scores.shape[1], thread, threads)
    whole_vectors = slice(first, last - (last - first) % LANES)
    truth_gap = truth.strides[0] // truth.itemsize - (last - first)
    scores_gap = scores.strides[0] // scores.itemsize - (last - first)
    faults = 0
    is_clean = True
    for label in range(len(scores)):
        cut = cuts[min(label, len(cuts) - 1)]
        store(label_cuts, 0, splat(cut, _CUT_SCRATCH))

        begin = first
        if weights is None and row_counts is None and is_clean:
            is_clean = _count_clean_run(
                truth=truth[label][whole_vectors],
                one=in_registers(truth_rule).one,
                scores=scores[label][whole_vectors],
                half_infinity=half_infinity,
                cuts=label_cuts,
                counts=counts[thread, label],
                truth_gap=truth_gap,
                scores_gap=scores_gap,
                streams=streams,
            )
            if is_clean:
                begin = whole_vectors.stop

        for start in range(begin, last, _COLUMN_TILE):
            cells = scores[label, start : min(last, start + _COLUMN_TILE)]
            faults |= classify(
                truth=truth[label],
                truth_start=start,
                truth_rule=truth_rule,
                scores=cells,
                half_infinity=half_infinity,
                cuts=label_cuts,
                codes=codes,
            )
            if row_counts is not None:
                tally_each(codes, start, len(cells), row_counts)
            if weights is None:
                upcoming = scores[label, start + _COLUMN_TILE + READ_AHEAD :]
                tally_along(codes, 0, len(cells), counts=counts[thread, label], upcoming=upcoming)
            else:
                tile_weights = weights[start : start + len(cells)]
                faults |= weigh_along(codes, tile_weights, counts[thread, label])
    return faults


@count_by_columns.in_numpy
def _count_by_columns_in_numpy(
    thread: int,
    threads: int,
    *,
    truth: Array,
    truth_rule: Array,
    scores: Array,
    half_infinity: int | None,
    cuts: Array,
    weights: Array | None,
    counts: Array,
    row_counts: Array | None,
    **_unused: object,
) -> int:
    """Classify a long run of a few labels at a time, and sum a mask for each outcome."""
    faults = 0
    for rows in runs_in_share(scores.shape[1], thread, threads):
        for labels in runs_in_share(len(scores), 0, 1, width=rows.stop - rows.start):
            its_cuts = cuts if len(cuts) == 1 else cuts[labels, np.newaxis]
            codes, flags = classify_cells(
                truth[labels, rows], truth_rule, scores[labels, rows], half_infinity, its_cuts
            )
            faults |= flags | tally_codes(codes, rows, weights, counts[thread, labels], row_counts)
    return faults


@helper
def _count_clean_run(
    truth: Array,
    one: int,
    scores: Array,
    half_infinity: int | None,
    cuts: Array,
    counts: Array,
    truth_gap: int,
    scores_gap: int,
    streams: Streams,
) -> bool:
    """Add whole vectors of one label's cells to `counts[outcome]`, if they are all clean.

    Return whether they were. Only a long run is split into several `streams`. The gaps say how
    many cells after this run the next label's starts, so that prefetching can carry on there.
    """
    watch = splat(scores.dtype.type(0), _CLEAN_LANES)
    odd = splat(truth.dtype.type(0), _CLEAN_LANES)
    cut = splat(cuts[0], _CLEAN_LANES)
    predicted = trues = tp = 0
    most_stretches, stream_ahead = streams
    stretches = min(most_stretches, 1 + len(scores) // _SHORTEST_STREAM)
    stretch = (len(scores) // _CLEAN_LANES + stretches - 1) // stretches * _CLEAN_LANES
    ahead = stream_ahead if stretches > 1 else READ_AHEAD
    for start in range(0, stretch, _CLEAN_LANES):
        cell = start
        while cell < len(scores):  # once for each stream
            wanted = cell + ahead
            is_beyond = wanted >= len(scores)
            prefetch(truth, wanted + (truth_gap if is_beyond else 0), _CLEAN_LANES)
            prefetch(scores, wanted + (scores_gap if is_beyond else 0), _CLEAN_LANES)
            given = load(scores, cell, _CLEAN_LANES)
            bits = load(truth, cell, _CLEAN_LANES)
            values, _ = comparable(given, half_infinity)
            positive = bitmask(values >= cut)
            true = bits == one
            watch = watch_for_nan(watch, given, half_infinity)
            odd |= where(true, 0, bits)
            predicted += count_bits(positive)
            trues += count_bits(bitmask(true))
            tp += count_bits(positive & bitmask(true))
            cell += stretch
    if any_nan(watch, half_infinity) | bitmask(odd != 0):
        return False
    counts[TN] += len(scores) - predicted - trues + tp
    counts[FP] += predicted - tp
    counts[FN] += trues - tp
    counts[TP] += tp
    return True


# Outcomes that are not counted yet


@kernel("codes")
def classify_all(
    thread: int,
    threads: int,
    truth: Array,
    truth_rule: Array,
    scores: Array,
    cuts: Array,
    codes: Array,
) -> int:
    """Write the outcome of each cell to `codes`, on one thread, as resampling needs them.

    `truth` and `scores` are flat, and the scores are not of a half type. `cuts` is a cycle, and
    `codes` has LANES bytes to spare. Return BAD_TRUTH and NAN_SCORE.
    """
    return classify(
        truth=truth,
        truth_start=0,
        truth_rule=truth_rule,
        scores=scores,
        half_infinity=None,
        cuts=cuts,
        codes=codes,
    )


@classify_all.in_numpy
def _classify_all_in_numpy(
    thread: int,
    threads: int,
    *,
    truth: Array,
    truth_rule: Array,
    scores: Array,
    cuts: Array,
    codes: Array,
) -> int:
    """Repeat the cycle of cuts along all cells, and classify them at once."""
    cuts = np.resize(cuts[:-LANES], len(scores))
    codes[: len(scores)], faults = classify_cells(truth, truth_rule, scores, None, cuts)
    return faults
