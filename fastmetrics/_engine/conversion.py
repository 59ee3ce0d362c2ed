"""Bring blocks of any form into the form of `Cells`."""

from collections.abc import Callable

import numpy as np

from fastmetrics._engine.cells import Cells, ClassCells
from fastmetrics._engine.marks import sparse_one_hot, truth_marks
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block, dense
from fastmetrics._inputs.kernels import SparseRows, locate_truth, unite
from fastmetrics._inputs.rows import Csr, as_csr, widen
from fastmetrics._jit.codes import NO_CLASS, TRUE
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.arrays import offsets
from fastmetrics._support.types import MULTICLASS, Array


def as_floats(scores: Array) -> Array:
    scores = widen(scores)
    return np.ascontiguousarray(scores, np.result_type(scores.dtype, np.float32)).ravel()


def convert_block(batch: Batch, raw: Block, complain: Callable[[], None]) -> tuple[Cells, Array]:
    """The cells, and which of their rows count."""
    multiclass, labels = batch.task == MULTICLASS, batch.scores.columns
    ignored = batch.options.ignore_index
    rows_kept = np.ones(len(raw), bool) if raw.weights is None else raw.weights > 0
    truth = raw.truth
    if multiclass:
        truth, ignored = _one_hot(batch, raw, complain), None
        rows_kept &= np.diff(truth.indptr) > 0
    if isinstance(raw.scores, Csr):
        cells, excused = _sparse(batch, truth, raw.scores, ignored, raw.omit_nan, complain)
    else:
        cells, excused = _dense(truth, raw.scores, ignored, raw.omit_nan, complain)
    cells.weights = raw.weights
    if ignored in (0, 1):
        cells.scores = np.where(cells.truth == ignored, np.nan, cells.scores)
        cells.width *= ignored
    if np.isnan(cells.scores.min(initial=0)):
        nan = np.isnan(cells.scores)
        if not (raw.omit_nan or excused):
            complain()
        cells.truth = cells.truth & ~nan
        left_out = np.diff(offsets(nan)[cells.indptr]) if labels > 1 else None
        if left_out is None:
            rows_kept &= ~nan
        else:
            rows_kept &= left_out < (1 if multiclass else np.diff(cells.indptr) + cells.absent())
    elif cells.width == 0:
        rows_kept &= np.diff(cells.indptr) > 0
    return cells, rows_kept


def _dense(
    truth: Array | Csr,
    given: Array,
    ignored: int | None,
    omit_nan: bool,
    complain: Callable[[], None],
) -> tuple[Cells, bool]:
    """The cells, and whether the scores were free of NaN before any cell was left out."""
    values, scores = widen(dense(truth)).ravel(), as_floats(given)
    true, clean = values == 1, not np.isnan(scores.min())
    if np.count_nonzero(true) != np.count_nonzero(values != 0):
        odd = ~true & (values != 0)
        excused = (values != values) & omit_nan
        if ignored is not None:
            excused |= values == np.float64(ignored)
        if (odd & ~excused).any():
            complain()
        scores = np.where(odd, np.nan, scores)
    return Cells(true.view(np.uint8), scores, None, given.shape[1], given.shape[1]), clean


def _sparse(
    batch: Batch,
    truth: Array | Csr,
    scores: Csr,
    ignored: int | None,
    omit_nan: bool,
    complain: Callable[[], None],
) -> tuple[Cells, bool]:
    scores = scores.canonical()
    values = as_floats(scores.data)
    truth, marks, faults = truth_marks(as_csr(truth).canonical(), ignored, omit_nan)
    if faults:
        complain()
    indptr, indices = truth.indptr, truth.indices
    if not marks.all():
        indptr, indices, marks = offsets(marks != 0)[indptr], indices[marks != 0], marks[marks != 0]
    threads = threads_for(batch.options.threads, 16 * (len(values) + len(marks)))
    found, unscored = np.empty(len(marks), np.int32), np.empty(len(scores), np.int64)
    listed = SparseRows(indptr, indices, (marks == TRUE).view(np.uint8))
    scored = SparseRows(scores.indptr, scores.indices, values)
    locate_truth(threads, listed, scored, found, unscored)
    starts = scores.indptr + offsets(unscored)
    united = [np.empty(starts[-1], dtype) for dtype in (np.int32, values.dtype, np.uint8)]
    unite(threads, listed, found, scored, scores.absent, SparseRows(starts, *united[:2]), united[2])
    stops = starts[1:] - unscored
    widths = (scores.columns, scores.columns + batch.unlisted_labels)
    cells = Cells(united[2], united[1], None, *widths, united[0], starts, stops, scores.absent)
    if scores.ranks is not None:
        cells.ranks = np.full(starts[-1], -1)
        cells.ranks[np.arange(len(values)) + offsets(unscored)[scores.entry_rows()]] = scores.ranks
    return cells, not np.isnan(values.min(initial=0))


def _one_hot(batch: Batch, raw: Block, complain: Callable[[], None]) -> Csr:
    """Multiclass truth with one entry in each row that counts."""
    ids, kept = _true_classes(batch, raw, complain)
    return Csr(offsets(kept), ids, np.ones(len(ids), np.uint8), batch.scores.columns, True, "truth")


def class_cells(batch: Batch, raw: Block, complain: Callable[[], None]) -> tuple[Cells, Array]:
    """For dense multiclass scores, which are left unchecked: the cells, and the rows that count."""
    ids, kept = _true_classes(batch, raw, complain)
    rows = slice(None) if kept.all() else kept
    weights = None if raw.weights is None else raw.weights[rows]
    return ClassCells.of(
        ids, as_floats(dense(raw.scores)[rows]), weights, batch.scores.columns
    ), kept


def _true_classes(batch: Batch, raw: Block, complain: Callable[[], None]) -> tuple[Array, Array]:
    """The class of each row that has one, and which rows those are."""
    classes = batch.scores.columns
    if isinstance(raw.truth, Csr) or raw.truth.shape[1] > 1:
        ids = sparse_one_hot(as_csr(raw.truth), batch.options.ignore_index, raw.omit_nan)
        excused = ids == NO_CLASS
    else:
        ids = widen(raw.truth)[:, 0].astype(np.float64)
        excused = np.isnan(ids) & raw.omit_nan
    kept = ~excused & (ids != batch.ignored_id)
    ids = ids[kept]
    if not ((ids >= 0) & (ids < classes) & (ids == np.floor(ids))).all():
        complain()
    return ids.astype(np.int64), kept
