"""The statistic of `fmax` and `smin`."""

import functools
from collections.abc import Set
from dataclasses import dataclass, replace
from typing import Any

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
from fastmetrics._inputs.rows import Csr, is_float, is_half
from fastmetrics._inputs.threshold import Threshold
from fastmetrics._jit.codes import NOT_PROBABILITY, SUSPECT
from fastmetrics._jit.threads import SPARE, threads_for
from fastmetrics._support.arrays import check_finite, divide
from fastmetrics._support.types import MULTILABEL, Array

SWEEP = Key[Sums]("threshold_sweep")
HUNDREDTHS = np.arange(1, THRESHOLDS + 1) / 100
_SHAPE = ROWS + 1, THRESHOLDS
_ROWS_AT_ONCE = 1 << 16  # longer sums would drift
_MOST_RUNS, _WORK_OF_A_RUN = 64, 1 << 18  # of rows, summed apart so that threads change no digit


@dataclass(frozen=True)
class ThresholdSweep(Statistic):
    traits = Traits(
        checks_cells=True,
        needs_probabilities=True,
        allows_renumbering=True,
        reads_only_choices=True,
    )

    def options_read(self, batch: Batch) -> Set[str]:
        return {"labels", "label_weight", "strict"}

    def most_rows(self, batch: Batch) -> int:
        return _ROWS_AT_ONCE

    def start(self, batch: Batch) -> Accumulator:
        return _Sweeping(batch)

    def restore(self, stored: Stored) -> Totals:
        return {SWEEP: stored.sums(SWEEP, *_SHAPE)}


@functools.lru_cache(maxsize=16)
def _grid(given: np.dtype[Any], read: np.dtype[Any], strict: bool, from_logits: bool) -> Grid:
    """The thresholds decide as each would if it were given as a Python number."""
    threshold = Threshold(HUNDREDTHS, weak=True, strict=strict, from_logits=from_logits)
    cuts = threshold.float64_cuts(given)
    start = np.float32(cuts[0])
    steps_per_unit = np.float32((GRID - 2) / max(cuts[-1] - cuts[0], 1))
    steps = ((cuts.astype(np.float32) - start) * steps_per_unit).astype(np.int64)
    below = steps.searchsorted(np.arange(GRID))
    return Grid(
        float(start),
        float(steps_per_unit),
        below.astype(np.uint8),
        np.append(cuts, np.nan)[below].astype(read),
    )


class _Sweeping:
    def __init__(self, batch: Batch) -> None:
        self._sums, self._weights = np.zeros(_SHAPE), batch.options.label_weight
        if (counted := batch.space.covered) is not None:
            self._weights = np.where(counted, 1.0 if self._weights is None else self._weights, -1)

    def add(self, piece: Piece) -> None:
        cells, threshold, given = piece.cells, piece.batch.threshold, piece.block.scores
        given_type = (given.data if isinstance(given, Csr) else given).dtype
        if not is_float(given_type):
            given_type, cells = (
                np.dtype(np.float64),
                replace(cells, scores=cells.scores.astype(np.float64)),
            )
        grid = None
        if threshold.from_logits or is_half(given_type):
            grid = _grid(given_type, cells.scores.dtype, threshold.strict, threshold.from_logits)
        work = 16 * len(cells.scores) + 1000 * len(cells)
        runs = min(_MOST_RUNS, 1 + work // _WORK_OF_A_RUN)
        threads = min(runs, threads_for(piece.batch.options.threads, work))
        sums = np.zeros((runs, _SHAPE[0], THRESHOLDS + SPARE))
        zero = np.zeros(1, np.int32 if self._weights is None else np.float64)
        faults = sweep_rows(
            threads,
            cells.truth,
            cells.scores,
            cells.indptr,
            cells.indices,
            cells.weights,
            self._weights,
            grid,
            int(threshold.strict),
            zero,
            sums,
        )
        piece.after_kernel(faults & SUSPECT)
        if faults & NOT_PROBABILITY and not threshold.from_logits:
            piece.complain()
        self._sums += sums.sum(axis=0)[:, :THRESHOLDS]

    def totals(self) -> Totals:
        return {SWEEP: Sums(self._sums)}


# The formulas of `fmax` and `smin`.

_ROUNDING = 1e-12  # of sums over rows: closer values are equally good


def _at_best(values: Array, best: float) -> Score:
    """Of equally good thresholds, the highest."""
    at = np.flatnonzero(abs(values - best) <= _ROUNDING * best)[-1]
    return Score(float(values[at]), threshold=float(HUNDREDTHS[at]))


def _fmax(state: FinishedState, zero_division: float) -> Score:
    sums = check_finite(state[SWEEP].values)
    if not sums[ROWS, 0]:
        return Score(zero_division, 1)
    precision, recall = divide(sums[PRECISION], sums[PREDICTING]), sums[RECALL] / sums[ROWS, 0]
    values = np.nan_to_num(divide(2 * precision * recall, precision + recall))
    return _at_best(values, values.max())


def _smin(state: FinishedState, zero_division: float) -> Score:
    sums = check_finite(state[SWEEP].values)
    if not sums[ROWS, 0]:
        return Score(np.nan, 1, left_out=True)
    values = np.hypot(*(sums[[MISSED, WRONG]] / sums[ROWS, 0]))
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
names, find = _METRICS.keys, _METRICS.get
