"""What only an evaluator needs: a short cut for the usual stream, and the other ranks of a job."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from fastmetrics._engine.passes import add_up
from fastmetrics._engine.statistic import Plan, Repeats, ShortCut
from fastmetrics._engine.survey import can_count_from_totals, census_of, with_ignored_from_totals
from fastmetrics._engine.totals import State, Totals
from fastmetrics._inputs.batch import Batch, Scrutiny
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.containers import is_on_device, tensor_to_array
from fastmetrics._inputs.findings import NO_FINDINGS, Census, Findings
from fastmetrics._inputs.rows import is_ready
from fastmetrics._support.types import TAGGING, Array, Data

# This is what `torch.distributed.new_group` returns to the ranks that are not in the group.
_OUTSIDE_GROUP = -100

_SURVEYED_BATCHES = frozenset(8**power for power in range(10))


class Repeater:
    """Measures batch after batch of arrays or tensors that are like a first one.

    Deciding the target and the labels costs more than counting a small batch, and would come out
    the same each time.
    """

    def __init__(self, first: Batch, plan: Plan) -> None:
        self._batch = replace(plan.accept(first).without_data(), scrutiny=Scrutiny.SURVEY)
        self._unseen_batch = replace(self._batch, scrutiny=Scrutiny.NONE)
        self._counts_from_totals = can_count_from_totals(first, plan)
        self._plain_findings = NO_FINDINGS
        self._plan = plan
        self._batches_seen = 0
        self._short_cut: ShortCut | None = None
        # The short cut neither counts NaN that is left out, nor decides grades.
        is_plain = len(plan) == 1 and not first.options.omit_nan and first.target.min_grade is None
        if is_plain and isinstance(plan.statistics[0], Repeats):
            self._short_cut = plan.statistics[0].short_cut(self._batch)

    @staticmethod
    def suits(batch: Batch, y_true: Data, y_score: Data) -> bool:
        """Return whether a batch is one block that is read just as these arguments are given."""
        for given in y_true, y_score:
            is_numbers = isinstance(given, np.ndarray) and given.dtype.kind in "biuf"
            if type(given).__name__ != ("ndarray" if is_numbers else "Tensor"):
                return False
        if batch.weights is not None or batch.exclude is not None or batch.row_shape:
            return False
        if batch.queries is not None or batch.task == TAGGING:
            return False
        return (
            batch.space.width == batch.scores.columns
            and batch.match.scores is None
            and len(batch.target.ignored) < 2
            and batch.rows <= batch.block_rows()
            and not is_on_device(y_score)
        )

    def measure(self, y_true: Data, y_score: Data) -> State | None:
        """Return a batch's state, or None unless it has the first's columns and no more rows."""
        batch = self._batch
        truth = _as_block_side(y_true)
        scores = _as_block_side(y_score)
        if truth is None or scores is None:
            return None
        rows = len(truth)
        if not 0 < rows <= batch.truth.rows:
            return None
        if truth.shape != (rows, batch.truth.columns) or scores.shape != (
            rows,
            batch.scores.columns,
        ):
            return None

        self._batches_seen += 1
        is_surveyed = is_due_for_survey(self._batches_seen)
        if self._short_cut is not None and not is_surveyed:
            totals = self._short_cut(truth, scores)
            if totals is not None:
                return State(batch.target, batch.space, totals, self._findings(rows, totals))
        block = Block(truth, scores, None, 0, batch.options.omit_nan)
        if is_surveyed:
            return add_up(batch, self._plan, [block])
        state = add_up(self._unseen_batch, self._plan, [block])
        if batch.options.omit_nan or (batch.target.ignored and not self._counts_from_totals):
            state.findings = state.findings._replace(census=census_of(batch, block, block))
        else:
            state.findings = self._findings(rows, state.totals)
        return state

    def _findings(self, rows: int, totals: Totals) -> Findings:
        """Return the findings of rows that nothing but `ignore_index` can have left out."""
        findings = self._plain_findings  # Another thread may replace it meanwhile.
        if rows != findings.census.rows:
            findings = Findings(census=Census(rows), forms=self._batch.match.forms)
            self._plain_findings = findings
        if not self._counts_from_totals:
            return findings
        census = with_ignored_from_totals(findings.census, self._batch, self._plan, totals)
        return findings._replace(census=census)


def is_due_for_survey(batches: int) -> bool:
    """Return whether a stream's batch of this number is searched for signs.

    That costs several small updates, so it is done at each power of eight.
    """
    return batches in _SURVEYED_BATCHES


def _as_block_side(data: Data) -> Array | None:
    """Return a plain array or CPU tensor as kernels take it, or None for anything else."""
    if type(data) is not np.ndarray:
        torch = sys.modules.get("torch")
        if torch is None or type(data) is not torch.Tensor:
            return None
        if data.layout is not torch.strided or is_on_device(data):
            return None
        data = tensor_to_array(data)
    if data.ndim == 0 or not is_ready(data):
        return None
    return data[:, np.newaxis] if data.ndim == 1 else data


def rank_count(group: Any = None) -> int:
    """Return how many processes a group of `torch.distributed` has, or 1 if none was started."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not (distributed.is_available() and distributed.is_initialized()):
        return 1
    return distributed.get_world_size(group)


def is_outside(sync: Any) -> bool:
    """Return whether the value of a `sync` argument is a group that this rank is not in."""
    return isinstance(sync, int) and sync == _OUTSIDE_GROUP


def from_each_rank(mine: Any, sync: Any) -> list[Any]:
    """Return the object that each rank gives. `sync` is True for all ranks, or a process group.

    All the ranks of the group must call this. A rank outside it waits for nobody.
    """
    if is_outside(sync):
        return [mine]
    group = None if isinstance(sync, int) else sync
    everyones = [mine] * rank_count(group)
    if len(everyones) > 1:
        sys.modules["torch.distributed"].all_gather_object(everyones, mine, group)
    return everyones
