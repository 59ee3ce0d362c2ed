"""`fmax` and `smin`, which are the best that any of 99 thresholds gives.

Both read one total: sums over the rows that have a true label, at each hundredth from 0.01 to 0.99.
Its size does not depend on the labels, so labels may join a stream later. A threshold decides here
exactly as it would if it were given as `threshold=`, so the one that is reported can be used.
"""

import functools
from collections.abc import Set
from dataclasses import dataclass

import numpy as np

from fastmetrics._engine.checkpoint import Stored
from fastmetrics._engine.metric import Metric, Score
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.statistic import Accumulator, Plan, Statistic, Traits
from fastmetrics._engine.totals import FinishedState, Key, Sums, Totals
from fastmetrics._families.cafa.kernels import (
    GRID,
    MISSED,
    PRECISION,
    PREDICTING,
    RECALL,
    ROWS,
    THRESHOLDS,
    WRONG,
    Grid,
    sweep_rows,
)
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.conflicts import Fact, facts_of
from fastmetrics._inputs.rows import Csr, is_float, is_half
from fastmetrics._inputs.threshold import Threshold
from fastmetrics._jit.codes import NOT_PROBABILITY, SUSPECT
from fastmetrics._jit.threads import SPARE, threads_for
from fastmetrics._support.arrays import check_finite, divide
from fastmetrics._support.types import MULTILABEL, Array

# The sums as `[quantity, threshold]`. The kernel's module names the quantities.
SWEEP = Key[Sums]("threshold_sweep")
HUNDREDTHS = np.arange(1, THRESHOLDS + 1) / 100
_QUANTITIES = ROWS + 1

_ROWS_AT_ONCE = 1 << 16  # Longer sums would drift.
# A cell and a row cost about as much as reading so many bytes.
_WORK_OF_A_CELL = 16
_WORK_OF_A_ROW = 1000
# Rows are summed in parts that depend only on the work, so that threads change no digit.
_WORK_OF_A_PART = 1 << 18
_MOST_PARTS = 64
# The weight by which the kernel knows a label that is not covered.
_NOT_COVERED = -1
# Sums over rows are rounded, so values that are closer than this share are equally good.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class ThresholdSweep(Statistic):
    """The sums behind `fmax` and `smin`, at every threshold."""

    traits = Traits(
        checks_cells=True,
        needs_probabilities=True,
        allows_renumbering=True,
        reads_only_choices=True,
        facts=facts_of(Fact.READS_PROBABILITIES) | {Fact.TELLS_LABELS_APART: "fmax, like smin,"},
    )

    def options_read(self, batch: Batch) -> Set[str]:
        """Return the options that it reads. `threshold` is not one, since all are tried."""
        return {"labels", "label_weight", "strict"}

    def most_rows(self, batch: Batch) -> int:
        """Return the most rows of a piece, whose sums are plain ones."""
        return _ROWS_AT_ONCE

    def start(self, batch: Batch) -> Accumulator:
        """Return a new accumulator for the rows of this batch."""
        return _SweepAccumulator(batch)

    def restore(self, stored: Stored) -> Totals:
        """Return its total from a checkpoint."""
        return {SWEEP: stored.sums(SWEEP, _QUANTITIES, THRESHOLDS)}


class _SweepAccumulator:
    """Adds up the sums of one batch."""

    def __init__(self, batch: Batch) -> None:
        self._sums = np.zeros((_QUANTITIES, THRESHOLDS))
        self._label_weights = _label_weights(batch)
        self._threshold = batch.threshold
        self._threads = batch.options.threads

    def add(self, piece: Piece) -> None:
        """Take in some more rows, whose values are checked on the way."""
        cells = piece.cells
        scores, grid = self._scores_and_grid(piece)
        work = _WORK_OF_A_CELL * len(scores) + _WORK_OF_A_ROW * len(cells)
        parts = min(_MOST_PARTS, 1 + work // _WORK_OF_A_PART)
        sums = np.zeros((parts, _QUANTITIES, THRESHOLDS + SPARE))
        count_type = np.int32 if self._label_weights is None else np.float64
        faults = sweep_rows(
            min(parts, threads_for(self._threads, work)),
            truth=cells.truth,
            scores=scores,
            indptr=cells.indptr,
            indices=cells.indices,
            weights=cells.weights,
            label_weights=self._label_weights,
            grid=grid,
            strict=int(self._threshold.strict),
            zero=np.zeros(1, count_type),
            sums=sums,
        )
        piece.after_kernel(faults & SUSPECT)
        if faults & NOT_PROBABILITY and not self._threshold.from_logits:
            piece.complain()
        self._sums += sums.sum(axis=0)[:, :THRESHOLDS]

    def totals(self) -> Totals:
        """Return what all the rows add up to."""
        return {SWEEP: Sums(self._sums)}

    def _scores_and_grid(self, piece: Piece) -> tuple[Array, Grid | None]:
        """Return the flat scores, and their cuts unless those are the hundredths in their type.

        The cuts follow the type in which the caller gave the scores, which may have been widened.
        """
        scores = piece.cells.scores
        given = piece.block.scores
        given_type = given.data.dtype if isinstance(given, Csr) else given.dtype
        if not is_float(given_type):
            given_type = np.dtype(np.float64)
            scores = scores.astype(np.float64)
        strict = self._threshold.strict
        from_logits = self._threshold.from_logits
        if from_logits or is_half(given_type):
            return scores, _grid(given_type, scores.dtype, strict=strict, from_logits=from_logits)
        return scores, None


def _label_weights(batch: Batch) -> Array | None:
    """Return each label's weight as the kernel takes it, or None if all count alike."""
    weights = batch.options.label_weight
    is_covered = batch.space.covered
    if is_covered is None:
        return weights
    return np.where(is_covered, 1.0 if weights is None else weights, _NOT_COVERED)


@functools.lru_cache(maxsize=16)
def _grid(
    given_type: np.dtype[np.generic],
    read_type: np.dtype[np.generic],
    *,
    strict: bool,
    from_logits: bool,
) -> Grid:
    """Return the cuts for scores that were given in one type, and that a kernel reads in another.

    Each hundredth decides as it would if it were given as a Python number. The steps of the cuts
    are found in float32, exactly as the kernel finds those of the scores.
    """
    threshold = Threshold(HUNDREDTHS, weak=True, strict=strict, from_logits=from_logits)
    cuts = threshold.float64_cuts(given_type)
    start = np.float32(cuts[0])
    steps_per_unit = np.float32((GRID - 2) / max(cuts[-1] - cuts[0], 1))
    steps = ((cuts.astype(np.float32) - start) * steps_per_unit).astype(np.int64)
    below = steps.searchsorted(np.arange(GRID))
    return Grid(
        start=float(start),
        steps_per_unit=float(steps_per_unit),
        below=below.astype(np.uint8),
        cuts=np.append(cuts, np.nan)[below].astype(read_type),
    )


def _at_best(values: Array, best: float) -> Score:
    """Return the value at the highest of the thresholds that are as good as `best`."""
    position = np.flatnonzero(abs(values - best) <= _ROUNDING * best)[-1]
    return Score(float(values[position]), threshold=float(HUNDREDTHS[position]))


def _fmax(state: FinishedState, zero_division: float) -> Score:
    """Return the highest harmonic mean of the rows' mean precision and their mean recall.

    As in CAFA, precision is a mean over only the rows that predict something.
    """
    sums = check_finite(state[SWEEP].values)
    rows = sums[ROWS, 0]
    if not rows:
        return Score(zero_division, undefined=1)
    precision = divide(sums[PRECISION], sums[PREDICTING])
    recall = sums[RECALL] / rows
    values = np.nan_to_num(divide(2 * precision * recall, precision + recall))
    return _at_best(values, values.max())


def _smin(state: FinishedState, zero_division: float) -> Score:
    """Return the least Euclidean length of a row's mean weights of missed and of wrong labels."""
    sums = check_finite(state[SWEEP].values)
    rows = sums[ROWS, 0]
    if not rows:
        return Score(np.nan, undefined=1, left_out=True)
    values = np.hypot(sums[MISSED] / rows, sums[WRONG] / rows)
    return _at_best(values, values.min())


_METRICS = {
    "fmax": Metric(Plan(ThresholdSweep(), tasks={"fmax": (MULTILABEL,)}), _fmax),
    "smin": Metric(
        Plan(ThresholdSweep(), tasks={"smin": (MULTILABEL,)}),
        _smin,
        higher_is_better=False,
        is_ratio=False,
    ),
}


def names() -> list[str]:
    """Return the names of these metrics."""
    return list(_METRICS)


def find(name: str) -> Metric | None:
    """Return the metric of a name, or None if it is not of this family."""
    return _METRICS.get(name)
