"""Measure a batch: the passes over its rows, and the routes that one pass can take.

`measure` is what a call with all its rows uses. `measure_once` is a single pass, whose state still
merges. It runs on Dask's workers, on a GPU, on a batch that is cut down to each row's shortlist or
to its labels in use, or plainly here. Every route but the GPU's ends in `add_up`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np

from fastmetrics._engine.dask import is_lazy, on_workers
from fastmetrics._engine.device import read_on_device, suits_device
from fastmetrics._engine.pieces import Piece, blocks_of, pieces_of
from fastmetrics._engine.renumbering import renumber
from fastmetrics._engine.shortlists.batches import shortlisted
from fastmetrics._engine.stages import add_together
from fastmetrics._engine.statistic import (
    AddsUpOnDevice,
    Finishes,
    FirstPass,
    Plan,
    ReadsTwice,
    RunsOnDevice,
    UsesDevice,
)
from fastmetrics._engine.survey import Observer, survey_on_device
from fastmetrics._engine.totals import FinishedState, Results, RunningState, State, Totals, merge
from fastmetrics._inputs.batch import Batch, Scrutiny
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.findings import Findings
from fastmetrics._inputs.options import Options
from fastmetrics._jit.payoff import begin_job


def measure(batch: Batch, plan: Plan) -> FinishedState:
    """Return the results of a batch whose rows can be read as often as the plan needs."""
    batch = plan.accept(batch)
    if plan.offering(ReadsTwice):
        plan = _first_passes(plan, batch.options)
    return in_passes(partial(_one_pass, batch), plan, batch.options)


def _first_passes(plan: Plan, options: Options) -> Plan:
    statistics = [
        statistic.first_pass(options) if isinstance(statistic, ReadsTwice) else statistic
        for statistic in plan
    ]
    return Plan(*statistics)


def in_passes(one_pass: Callable[[Plan], State], plan: Plan, options: Options) -> FinishedState:
    """Make the pass of a plan, then the second pass of those statistics that have one, and finish.

    `one_pass` reads the rows for a plan. They are a batch's, or the ones that a stream has kept.
    """
    state = one_pass(plan)
    first_passes = plan.offering(FirstPass)
    if not first_passes:
        return finish(state, plan, options)

    second_plan = Plan(*(statistic.second_pass(state, options) for statistic in first_passes))
    for statistic in first_passes:
        for name in statistic.replaces:
            del state.totals[name]  # They can be large, and the second pass needs the room.
    state = state.with_totals(one_pass(second_plan).totals)
    return finish(state, [*plan, *second_plan], options)


def finish(state: State, statistics: Iterable[object], options: Options) -> FinishedState:
    """Return the results that formulas read, from the totals of these statistics."""
    state = state.without_spare()
    results: Results = dict(state.totals)
    for statistic in statistics:
        if isinstance(statistic, Finishes):
            for name in statistic.replaces:
                results.pop(name, None)
            results |= statistic.finish(state, options)
    return FinishedState(state.target, state.space, results, state.findings)


def measure_once(batch: Batch, plan: Plan) -> State:
    """Return the totals of one pass over a batch."""
    return _one_pass(plan.accept(batch), plan)


def _one_pass(batch: Batch, plan: Plan) -> State:
    """Take the route that suits a batch, which the plan has accepted."""
    if is_lazy(batch):
        # A task that returns large totals must read as much, to be worth it.
        least_cells = plan.least_size(batch.space, batch.options)
        return on_workers(batch, partial(_one_pass, plan=plan), merge, least_cells=least_cells)
    cut_down = shortlisted(batch, plan)
    if cut_down is not batch:
        return add_up(cut_down, plan, blocks_of(cut_down, as_read=True))
    if suits_device(batch) and _all_use_device(batch, plan):
        return _on_device(batch, plan)
    if plan.may_renumber:
        state = _renumbered(batch, plan)
        if state is not None:
            return state
    return add_up(batch, plan, blocks_of(batch, as_one=plan.takes_all_rows, as_read=True))


def add_up(batch: Batch, plan: Plan, blocks: Iterable[Block]) -> State:
    """Give an accepted batch's blocks, as read, to new accumulators, and return their state."""
    begin_job(batch.cells)
    accumulators = [statistic.start(batch) for statistic in plan]
    most_rows = min([statistic.most_rows(batch) for statistic in plan])
    observer = Observer(batch, plan)
    for as_read in blocks:
        block = batch.without_excluded(as_read)
        feed(batch, block, plan, accumulators, most_rows)
        observer.add(as_read, block)
    totals: Totals = {}
    for accumulator in accumulators:
        totals |= accumulator.totals()
    return State(batch.target, batch.space, totals, observer.findings(totals))


class TakesPieces(Protocol):
    """An accumulator or a resampler."""

    def add(self, piece: Piece) -> None:
        """Take in some more rows."""


def feed(
    batch: Batch, block: Block, plan: Plan, takers: Sequence[TakesPieces], most_rows: int
) -> None:
    """Give a block, piece by piece, to the taker of each of the plan's statistics."""
    for piece in pieces_of(batch, block, most_rows, as_cells=plan.reads_cells):
        served = add_together(piece, takers)
        for statistic, taker in zip(plan.statistics, takers, strict=True):
            if taker in served:
                continue
            if not statistic.traits.reads_cells:
                taker.add(piece)
            elif len(piece.cells):
                # Weights that overflow are reported when a score is asked for.
                with np.errstate(over="ignore"):
                    taker.add(piece)


def _renumbered(batch: Batch, plan: Plan) -> State | None:
    """Measure a small batch over just the labels that it uses, or return None if it is not one."""
    small = renumber(batch)
    if small is None:
        return None
    allowing = Plan(*(statistic for statistic in plan if statistic.traits.allows_renumbering))
    totals = small.restored(add_up(small.batch, allowing, blocks_of(small.batch)).totals)
    others = Plan(*(statistic for statistic in plan if not statistic.traits.allows_renumbering))
    if others:
        totals |= add_up(replace(batch, scrutiny=Scrutiny.NONE), others, [small.block]).totals
    observer = Observer(batch, plan, may_use_totals=False)
    observer.add(small.as_read, small.block)
    return State(batch.target, batch.space, totals, observer.findings(totals))


def _all_use_device(batch: Batch, plan: Plan) -> bool:
    """Return whether every statistic of a plan can measure this batch on its GPU."""
    return all(isinstance(each, UsesDevice) and each.can_use_device(batch) for each in plan)


def _on_device(batch: Batch, plan: Plan) -> State:
    running = RunningState(partial(plan.compacted, batch.options))
    for block_state in _device_states(batch, plan):
        running.add(block_state)
    state = running.value()
    assert state is not None
    if state.totals:
        return state
    return state.with_totals(add_up(batch, plan, blocks=()).totals)  # No row has counted.


def _device_states(batch: Batch, plan: Plan) -> Iterator[State]:
    """Yield the state of each block of scores on a GPU. The kernels take a suspect block.

    The totals that have been added up on the device come last, in a state of their own.
    """
    accumulators = [statistic.start_on_device() for statistic in plan.offering(AddsUpOnDevice)]
    for start, stop in batch.spans(min(batch.truth.block_rows, batch.scores.block_rows)):
        rows = read_on_device(batch, start, stop)
        if not rows.are_sound:
            yield add_up(batch, plan, [batch.read(start, stop)])
            continue
        totals: Totals = {}
        signs = batch.match.signs | rows.signs()
        if len(rows):
            for statistic in plan.offering(RunsOnDevice):
                its_totals, its_signs = statistic.on_device(rows)
                totals |= its_totals
                signs |= its_signs
            for accumulator in accumulators:
                accumulator.add(rows)
        findings = Findings(signs, rows.census(), batch.match.forms)
        # A first pass fetches scores in any case, so it can afford a sample of the rows.
        if rows.are_surveyed and plan.offering(FirstPass):
            findings = Findings.merge([findings, survey_on_device(rows, plan)])
        yield State(batch.target, batch.space, totals, findings)
    for accumulator in accumulators:
        yield State(batch.target, batch.space, accumulator.totals())
