"""Counts of one small dense batch after another, with all but the kernel's call prepared."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from fastmetrics._engine.totals import LabelSums, Totals
from fastmetrics._families.counts.by_label import drop_ignored
from fastmetrics._families.counts.kernels.dense import count_by_rows, row_workspace
from fastmetrics._families.counts.operands import (
    as_cycle,
    cuts_for,
    score_values,
    truth_bits,
    truth_rule,
)
from fastmetrics._families.counts.views import COUNTS
from fastmetrics._inputs.batch import Batch
from fastmetrics._jit.codes import NAN_SCORE
from fastmetrics._support.types import Array


class RepeatedCounts:
    def __init__(self, batch: Batch) -> None:
        self._batch, self._labels = batch, batch.scores.columns
        self._idle: dict[Hashable, tuple[Any, ...]] = {}  # by types; a thread takes one to use it

    def __call__(self, truth: Array, scores: Array) -> Totals | None:
        """None for a batch that needs the usual care."""
        if not (truth.flags.c_contiguous and scores.flags.c_contiguous):
            return None
        types, options = (truth.dtype, scores.dtype), self._batch.options
        bits, (values, half) = truth_bits(truth).ravel(), score_values(scores.ravel())
        counts = np.zeros((1, self._labels, 4), np.int64)
        if (prepared := self._idle.pop(types, None)) is None:
            cuts, widen = cuts_for(self._batch, scores.dtype)
            if widen:
                return None
            rule, cuts = (
                truth_rule(truth.dtype, self._batch.target.marker, options.omit_nan),
                as_cycle(cuts),
            )
            workspace = row_workspace(1, self._batch.rows, self._labels, weighted=False)
            count = count_by_rows.for_types_of(
                bits, None, rule, values, half, cuts, None, counts, None, workspace
            )
            prepared = count, rule, cuts, tuple(workspace)
        count, rule, cuts, workspace = prepared
        faults = count(0, 1, bits, None, rule, values, half, cuts, None, counts, None, workspace)
        self._idle[types] = prepared
        if faults & ~(NAN_SCORE if options.omit_nan else 0):
            return None
        return {COUNTS: LabelSums(drop_ignored(counts[0].T, self._batch.target.marker))}
