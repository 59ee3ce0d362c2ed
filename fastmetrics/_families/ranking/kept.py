"""What a stream holds for its ranking metrics: a copy of its cells, or their histograms.

A stream cannot be read twice, so an exact ranking keeps its cells and makes both passes over them
at the end. With `bins`, cells are kept only until they outgrow the histograms, whose memory is
fixed. The values then come with bounds that hold for any order within a bin.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from fastmetrics._engine.checkpoint import Stored, are_totals, expect_sound
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.totals import Key, LabelSums, State, Totals
from fastmetrics._families.ranking.formulas import POOLED, Ranking, Scope, series_to_draw
from fastmetrics._families.ranking.kernels.scores import (
    BINNED_NEGATIVES,
    BINNED_POSITIVES,
    HISTOGRAM_SUMS,
    PAIRS_IN_ONE_BIN,
    PAIRS_NOT_RIGHT,
    PRECISIONS_AT_BEST,
    PRECISIONS_AT_WORST,
    PRECISIONS_IF_TIED,
    REACH,
    bin_series,
    sum_histograms,
)
from fastmetrics._families.ranking.series import comparable, series_of, shares_of
from fastmetrics._families.ranking.tallies import READS_PER_WALK
from fastmetrics._inputs.arguments import make_batch, silent
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Cells
from fastmetrics._inputs.matrix import Matrix, from_array, from_csr
from fastmetrics._inputs.options import Options, parse_options
from fastmetrics._inputs.rows import Csr
from fastmetrics._inputs.target import CellTarget
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.arrays import check_finite, divide, offsets, unit_for
from fastmetrics._support.types import Array

# Smaller chunks are joined, since each costs a visit to every label.
_CHUNK_CELLS = 1 << 22
# The arrays of `Cells` that a checkpoint has.
_STORED = ("truth", "scores", "weights", "indices", "sparse_indptr")
_KEPT_ARGUMENT = "the kept cells"

_BINNED_TILE_ROWS = 1 << 13
# What is added to a value and to its low and high bounds, so that they hold despite rounding.
_ROUNDING_MARGINS = np.array([[0], [-1e-12], [1e-12]])


# Kept cells.


def join(chunks: Sequence[Cells]) -> Cells:
    """Return one copy of chunks that are all dense or all sparse, without `scored_stops`."""
    weights = None
    if any(chunk.weights is not None for chunk in chunks):
        weights = np.concatenate([_weights_or_ones(chunk) for chunk in chunks])
    first = chunks[0]
    joined = Cells(
        truth=np.concatenate([chunk.truth for chunk in chunks]),
        scores=np.concatenate([chunk.scores for chunk in chunks]),
        weights=weights,
        labels=first.labels,
        width=first.width,
    )
    if first.indices is not None:
        indices = [chunk.indices for chunk in chunks if chunk.indices is not None]
        row_lengths = [np.diff(chunk.indptr) for chunk in chunks]
        joined.indices = np.concatenate(indices)
        joined.sparse_indptr = offsets(np.concatenate(row_lengths))
        joined.absent_score = min(chunk.absent_score for chunk in chunks)
    return joined


def _weights_or_ones(cells: Cells) -> Array:
    return np.ones(len(cells)) if cells.weights is None else cells.weights


@dataclass(slots=True)
class Kept:
    """The total that is a copy of valid cells, in chunks of rows."""

    kind: ClassVar[str] = "kept"
    chunks: list[Cells]

    @property
    def weight(self) -> float:
        """A bound on any sum of weights in it."""
        return sum(chunk.total_weight() for chunk in self.chunks)

    @property
    def size(self) -> int:
        """About how many numbers it holds."""
        return sum(len(chunk.scores) + len(chunk) for chunk in self.chunks)

    @property
    def is_weighted(self) -> bool:
        """Whether any of its rows were given weights."""
        return any(chunk.weights is not None for chunk in self.chunks)

    @classmethod
    def merge(cls, totals: Sequence[Self]) -> Self:
        """Return the cells of all these rows. Small chunks are joined, dense and sparse apart."""
        chunks: list[Cells] = []
        # By whether they are dense: small chunks, and the number of their cells.
        waiting: dict[bool, tuple[list[Cells], int]] = {}
        for chunk in (chunk for total in totals for chunk in total.chunks):
            if len(chunk.scores) >= _CHUNK_CELLS:
                chunks.append(chunk)
                continue
            is_dense = chunk.indices is None
            alike, cells = waiting.pop(is_dense, ([], 0))
            alike.append(chunk)
            cells += len(chunk.scores)
            if cells < _CHUNK_CELLS:
                waiting[is_dense] = alike, cells
            else:
                chunks.append(join(alike))
        for alike, _ in waiting.values():
            chunks.append(join(alike) if len(alike) > 1 else alike[0])
        return cls(chunks)

    def to_arrays(self) -> dict[str, Array]:
        """Return the arrays that a checkpoint stores."""
        arrays = {"widths": np.array([(chunk.labels, chunk.width) for chunk in self.chunks])}
        for number, chunk in enumerate(self.chunks):
            for name in _STORED:
                array = getattr(chunk, name)
                if array is not None:
                    arrays[f"{number}/{name}"] = array
            if chunk.absent_score:
                arrays[f"{number}/absent_is_lowest"] = np.ones(1, np.uint8)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], labels: int | None) -> Self:
        """Return the total that `to_arrays` stored, and refuse one that kernels could not trust."""
        chunks = []
        for number, (its_labels, width) in enumerate(arrays["widths"].tolist()):
            chunk = Cells(
                truth=arrays[f"{number}/truth"],
                scores=arrays[f"{number}/scores"],
                weights=arrays.get(f"{number}/weights"),
                labels=its_labels,
                width=width,
                indices=arrays.get(f"{number}/indices"),
                sparse_indptr=arrays.get(f"{number}/sparse_indptr"),
                absent_score=-np.inf if f"{number}/absent_is_lowest" in arrays else 0.0,
            )
            is_sound = (
                _has_sound_shape(chunk, labels)
                and _has_sound_sides(chunk)
                and _has_sound_indices(chunk)
                and _has_sound_weights(chunk)
            )
            expect_sound(is_sound, "kept scores")
            chunks.append(chunk)
        return cls(chunks)


def _has_sound_shape(chunk: Cells, labels: int | None) -> bool:
    """Return whether a chunk has so many labels, and some rows that cover its entries in order."""
    if type(chunk.labels) is not int or type(chunk.width) is not int:
        return False
    if chunk.labels != labels or chunk.width not in (0, labels) or len(chunk) <= 0:
        return False
    indptr = chunk.indptr
    if indptr.dtype != np.int64 or indptr.ndim != 1:
        return False
    covers_entries = indptr[0] == 0 and indptr[-1] == len(chunk.scores)
    return bool(covers_entries and (np.diff(indptr) >= 0).all())


def _has_sound_sides(chunk: Cells) -> bool:
    """Return whether each entry has a truth of 0 or 1 and a score, in the kernels' types."""
    truth = chunk.truth
    scores = chunk.scores
    if truth.dtype != np.uint8 or scores.dtype not in (np.float32, np.float64):
        return False
    return truth.ndim == 1 and truth.shape == scores.shape and truth.max(initial=0) <= 1


def _has_sound_indices(chunk: Cells) -> bool:
    """Return whether a chunk is wholly dense, or has a label in range for each entry."""
    indices = chunk.indices
    if indices is None or chunk.sparse_indptr is None:
        return indices is None and chunk.sparse_indptr is None
    if indices.shape != chunk.scores.shape or indices.dtype not in (np.int32, np.int64):
        return False
    return bool(((indices >= 0) & (indices < chunk.labels)).all())


def _has_sound_weights(chunk: Cells) -> bool:
    """Return whether a chunk has no weights, or a valid one for each row."""
    weights = chunk.weights
    if weights is None:
        return True
    return weights.shape == (len(chunk),) and weights.dtype == np.float64 and are_totals(weights)


KEPT = Key[Kept]("kept")
# The histograms, as `[2 * bin + truth, label]`.
BINS = Key[LabelSums]("bins")


class Keeper:
    """The accumulator that copies cells. With `bins`, it bins them once they outgrow the bins."""

    def __init__(self, batch: Batch) -> None:
        self._state = State(batch.target, batch.space, {KEPT: Kept([])})
        self._kept_cells = 0

    def add(self, piece: Piece) -> None:
        """Take in some more rows."""
        cells = piece.cells
        options = piece.batch.options
        chunks = self._state[KEPT].chunks
        self._kept_cells += len(cells.scores)
        if not options.bins or self._kept_cells <= 2 * options.bins * cells.labels:
            chunks.append(join([piece.checked_cells()]))
            return

        # These cells are binned at once, so they need no copy. The kernel checks them as it does.
        if piece.batch.target.needs_softmax(options.from_logits):
            piece.checked_cells()
        chunks.append(cells)
        binned = into_bins(self._state, options, on_faults=piece.after_kernel)
        self._state = self._state.with_totals(binned)
        self._kept_cells = 0

    def totals(self) -> Totals:
        """Return the kept cells, and the histograms if there are any yet."""
        return self._state.totals


def restore_kept(stored: Stored) -> Totals:
    """Return the kept cells of a checkpoint, and its histograms if it has any."""
    kept = Kept.from_arrays(stored.arrays(KEPT, Kept), stored.space.width)
    if stored.is_first_release and stored.options.from_logits:
        # That release stores 0 for a true cell without a score, which as a logit is not the least.
        for chunk in kept.chunks:
            if chunk.indices is not None:
                is_unscored = (chunk.truth == 1) & (chunk.scores == 0)
                chunk.scores = np.where(is_unscored, -np.inf, chunk.scores)
    totals: Totals = {KEPT: kept}
    if stored.options.bins and BINS in stored.kinds:
        totals[BINS] = stored.label_sums(BINS, 2 * stored.options.bins)
    return totals


def batch_of_kept(state: State, options: Options) -> Batch:
    """Return the cells that a stream has kept as one batch, over the stream's own labels."""
    chunks = state[KEPT].chunks
    if any(chunk.indices is not None for chunk in chunks):
        chunks = [_as_sparse(chunk) for chunk in chunks]
    cells = join(chunks)
    # Ignored rows are gone, and ignored cells are NaN. Only an ignored 0 also covers absent cells.
    ignored = state.target.ignored[:1] if isinstance(state.target, CellTarget) else None
    has_nan = np.isnan(cells.scores.min(initial=0))
    replay_options = parse_options(
        task=state.target.task,
        strict=options.threshold.strict,
        from_logits=options.from_logits,
        ignore_index=ignored,
        nan_policy="omit" if has_nan else "raise",
        threads=options.threads,
    )
    truth = _as_side(cells, is_truth=True)
    scores = _as_side(cells, is_truth=False)
    batch = silent(make_batch(truth, scores, cells.weights, replay_options))
    return replace(batch, space=state.space)


def _as_sparse(cells: Cells) -> Cells:
    """Return cells in sparse form. Dense rows then list every label."""
    if cells.indices is not None:
        return cells
    indices = np.tile(np.arange(cells.labels, dtype=np.int32), len(cells))
    return replace(cells, indices=indices, sparse_indptr=cells.indptr)


def _as_side(cells: Cells, *, is_truth: bool) -> Matrix:
    """Return the truth or the scores of cells as a matrix. One sparse column stays sparse."""
    values = cells.truth if is_truth else cells.scores
    if cells.indices is None:
        return from_array(values.reshape(-1, cells.labels), _KEPT_ARGUMENT)
    rows = Csr(
        indptr=cells.indptr,
        indices=cells.indices,
        data=values,
        columns=cells.labels,
        is_truth=is_truth,
        argument=_KEPT_ARGUMENT,
        absent=0.0 if is_truth else cells.absent_score,
        is_lists=True,
    )
    return from_csr(rows)


# Histograms.


def upper_edges(bins: int, from_logits: bool) -> Array:
    """Return the highest score of each bin. The edges are evenly spaced as log-odds.

    Saved histograms rest on them, so they must never change.
    """
    edges = np.linspace(-REACH, REACH, bins + 1)[1:-1]
    if not from_logits:
        edges = 1 / (1 + np.exp(-edges))
    return np.append(edges, np.inf)


def into_bins(
    state: State, options: Options, *, on_faults: Callable[[int], None] | None = None
) -> Totals:
    """Return the totals with the kept cells moved into the histograms, or none if nothing moves.

    `on_faults` gets the kernel's fault flags, where some of the cells are not checked yet.
    """
    kept = state[KEPT]
    binned = state.get(BINS)
    if not options.bins or (binned is not None and not kept.chunks):
        return {}
    dtype = np.float64 if kept.is_weighted else np.int64
    if binned is None:
        counts = np.zeros((state.space.width or 0, 2 * options.bins), dtype)
    else:
        counts = binned.table.T.astype(np.result_type(dtype, binned.table), order="C")
    ranked = (
        cells for chunk in kept.chunks for cells, _ in comparable(chunk, state.target, options)
    )
    faults = _count_bins(ranked, counts, options)
    if on_faults is not None:
        on_faults(faults)
    return {KEPT: Kept([]), BINS: LabelSums(counts.T)}


def _count_bins(chunks: Iterable[Cells], counts: Array, options: Options) -> int:
    """Add comparable cells to `counts[label, 2 * bin + truth]`, and return fault flags."""
    edges = upper_edges(counts.shape[1] // 2, options.from_logits)
    faults = 0
    for cells in chunks:
        runs = series_of(
            cells, is_pooled=False, most_rows=_BINNED_TILE_ROWS, most_threads=options.threads
        )
        for run in runs:
            truth, scores = run.sides
            shares = shares_of(run.spans, options.threads)
            faults |= bin_series(
                len(shares) - 1,
                shares=shares,
                truth=truth,
                scores=scores,
                weights=run.weights,
                spans=run.spans,
                edges=edges,
                from_logits=int(options.from_logits),
                counts=counts[run.labels],
            )
        if cells.indices is not None:
            absent = cells.absent_by_label(np.bincount(cells.indices, minlength=len(counts)))
            absent_bin = np.searchsorted(edges, cells.absent_score)
            counts[:, 2 * absent_bin] += absent.astype(counts.dtype)
    return faults


def histograms_of(state: State, scope: Scope) -> Array:
    """Return the histogram of each series of a scope, as `[2 * bin + truth, series]`."""
    table = state[BINS].table
    if scope != POOLED:
        return table
    covered = state.space.covered
    return table.sum(axis=1, keepdims=True, where=True if covered is None else covered)


def rank_histograms(table: Array, most_threads: int | None) -> Ranking:
    """Return the ranking of histograms `table[2 * bin + truth, series]`, with its bounds."""
    unit = unit_for(table)
    sums = np.empty((HISTOGRAM_SUMS, table.shape[1]))
    threads = threads_for(most_threads, READS_PER_WALK * table.nbytes)
    sum_histograms(threads, counts=table.T, unit=unit, sums=sums)

    positives = sums[BINNED_POSITIVES]
    pairs = positives * sums[BINNED_NEGATIVES]
    lowest_auc = 1 - divide(sums[PAIRS_NOT_RIGHT], pairs)
    undecided = divide(sums[PAIRS_IN_ONE_BIN], pairs)
    auc = np.array([lowest_auc + undecided / 2, lowest_auc, lowest_auc + undecided])
    precisions = sums[[PRECISIONS_IF_TIED, PRECISIONS_AT_WORST, PRECISIONS_AT_BEST]]
    metrics = {
        "roc_auc": np.clip(auc + _ROUNDING_MARGINS, 0, 1),
        "average_precision": np.clip(divide(precisions, positives) + _ROUNDING_MARGINS, 0, 1),
    }

    outlines = {}
    for series in series_to_draw(metrics["roc_auc"][0]):
        descending_bins = table[:, series].reshape(-1, 2)[::-1]
        outlines[series] = descending_bins.T.cumsum(axis=1, dtype=np.float64)
    with np.errstate(over="ignore"):
        support = check_finite(positives / unit).astype(table.dtype)
    return Ranking(support, metrics, exact=False, outlines=outlines.copy)
