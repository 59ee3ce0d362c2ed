"""Measure each group of rows by itself, in one pass."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from fastmetrics._engine.dask import blocks_here, is_lazy, on_workers
from fastmetrics._engine.measure import checked_for, finish, measure, settle, signs_of
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.state import Layout, RunningTotal, State, merge
from fastmetrics._engine.statistic import Plan
from fastmetrics._engine.totals import Totals
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.caveats import NO_SIGNS
from fastmetrics._inputs.containers import as_matrix
from fastmetrics._inputs.groups import (
    Groups,
    check_group_count,
    in_order,
    read_groups,
    split_by_group,
)
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._support.limits import without_collecting
from fastmetrics._support.types import Array, Data


def measure_groups(batch: Batch, plan: Plan, groups: Groups | Matrix) -> dict[Any, State]:
    """Finished states. Groups that Dask computes are a matrix."""
    batch = checked_for(batch, plan)
    work, merged = partial(_measure_block, plan), partial(_merge_groups, batch.labels or 1)
    if isinstance(groups, Matrix):
        states = on_workers(batch, work, merged, groups)
    elif is_lazy(batch):
        check_group_count(len(groups.keys), batch.labels or 1)
        by_code = on_workers(batch, work, merged, as_matrix(groups.codes, "groups"))
        states = {groups.keys[code]: state for code, state in by_code.items()}
    else:
        states = _measure_here(batch, plan, groups, is_merged=False)
    signs = NO_SIGNS.union(*{state.signs for state in states.values()})  # they hold for all groups
    with without_collecting():
        for key, state in states.items():  # any scores that were kept are let go in turn
            state.signs = signs
            states[key] = finish(state, plan, batch.options)
    return states


def _measure_block(plan: Plan, batch: Batch, groups: Data) -> dict[Any, State]:
    return _measure_here(batch, plan, read_groups(groups, batch), is_merged=True)


def _merge_groups(labels: int, many: Sequence[dict[Any, State]]) -> dict[Any, State]:
    keys = in_order({key for states in many for key in states})
    check_group_count(len(keys), labels)
    return {key: merge([states[key] for states in many if key in states]) for key in keys}


def _measure_here(batch: Batch, plan: Plan, groups: Groups, *, is_merged: bool) -> dict[Any, State]:
    count, layout, signs = len(groups.keys), Layout.of(batch), NO_SIGNS
    check_group_count(
        count, max(batch.labels or 1, sum(statistic.least_size(batch) for statistic in plan))
    )
    offers = [
        (statistic, statistic.by_group(batch, count, is_merged=is_merged)) for statistic in plan
    ]
    accumulators = [accumulator for _, accumulator in offers if accumulator]
    if others := Plan(*(statistic for statistic, accumulator in offers if not accumulator)):
        accumulators.append(_OfCopies(batch, others, count))
    for block in blocks_here(batch):
        codes = groups.codes[block.first_row - batch.first_row :][: len(block)]
        for accumulator in accumulators:
            accumulator.add(Piece(batch, block), codes)
        signs |= signs_of(batch, block, plan)
    with without_collecting():
        of_each = zip(
            groups.keys, *(accumulator.totals() for accumulator in accumulators), strict=True
        )
        return {
            key: State(layout, functools.reduce(operator.or_, totals), signs)
            for key, *totals in of_each
        }


class _OfCopies:
    """The route that suits any statistic: each group's rows are copied out of the block."""

    def __init__(self, batch: Batch, plan: Plan, groups: int) -> None:
        self._plan = plan
        self._sums = [RunningTotal(partial(settle, plan, batch.options)) for _ in range(groups)]

    def add(self, piece: Piece, groups: Array) -> None:
        options = replace(piece.batch.options.quiet(), omit_nan=piece.block.omit_nan)
        batch = replace(piece.batch, options=options)
        for group, rows in split_by_group(piece.block, groups):
            try:
                state = measure(batch.with_rows(rows.truth, rows.scores, rows.weights), self._plan)
            except ValueError:
                piece.complain()  # names the caller's row
                raise
            for total in state.totals.values() if batch.labels is None else ():
                check_group_count(len(self._sums), getattr(total, "width", 1))
            self._sums[group].add(state)

    def totals(self) -> list[Totals]:
        return [state.totals for running in self._sums if (state := running.value())]
