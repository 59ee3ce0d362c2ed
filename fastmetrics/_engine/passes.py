"""Measure a batch: the passes over its rows, and the routes that one pass can take.

`measure` is what a call with all its rows uses. `measure_once` is a single pass, whose state still
merges. It runs on Dask's workers, on a GPU, on a batch that is cut down to its labels in use, or
plainly here. Every route but the GPU's ends in `add_up`.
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
from fastmetrics._engine.statistic import (
    Finishes,
    FirstPass,
    HasSigns,
    Plan,
    ReadsTwice,
    RunsOnDevice,
)
from fastmetrics._engine.totals import FinishedState, Results, RunningState, State, Totals, merge
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.caveats import NO_FINDINGS, Findings, Signs
from fastmetrics._inputs.options import Options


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
    if suits_device(batch) and len(plan.offering(RunsOnDevice)) == len(plan):
        return _on_device(batch, plan)
    if plan.may_renumber:
        state = _renumbered(batch, plan)
        if state is not None:
            return state
    return add_up(batch, plan, blocks_of(batch, as_one=plan.takes_all_rows))


def add_up(
    batch: Batch, plan: Plan, blocks: Iterable[Block], *, looks_for_signs: bool = True
) -> State:
    """Give some blocks of an accepted batch to new accumulators, and return what they add up to."""
    accumulators = [statistic.start(batch) for statistic in plan]
    most_rows = min([statistic.most_rows(batch) for statistic in plan])
    signs = batch.match.signs
    excluded_rows = 0
    for block in blocks:
        feed(batch, block, plan, accumulators, most_rows)
        excluded_rows += block.excluded_rows
        if looks_for_signs:
            signs |= signs_of(batch, block, plan)
    totals: Totals = {}
    for accumulator in accumulators:
        totals |= accumulator.totals()
    findings = Findings(signs, excluded_rows) if signs or excluded_rows else NO_FINDINGS
    return State(batch.target, batch.space, totals, findings)


class TakesPieces(Protocol):
    """An accumulator or a resampler."""

    def add(self, piece: Piece) -> None:
        """Take in some more rows."""


def feed(
    batch: Batch, block: Block, plan: Plan, takers: Sequence[TakesPieces], most_rows: int
) -> None:
    """Give a block, piece by piece, to the taker of each of the plan's statistics."""
    for piece in pieces_of(batch, block, most_rows, as_cells=plan.reads_cells):
        for statistic, taker in zip(plan.statistics, takers, strict=True):
            if not statistic.traits.reads_cells:
                taker.add(piece)
            elif len(piece.cells):
                # Weights that overflow are reported when a score is asked for.
                with np.errstate(over="ignore"):
                    taker.add(piece)


def signs_of(batch: Batch, block: Block, plan: Plan) -> Signs:
    """Return the signs that a block does not mean what the batch and the plan read it as."""
    signs = batch.signs(block)
    for statistic in plan.offering(HasSigns):
        signs |= statistic.signs(batch, block)
    return signs


def _renumbered(batch: Batch, plan: Plan) -> State | None:
    """Measure a small batch over just the labels that it uses, or return None if it is not one."""
    small = renumber(batch)
    if small is None:
        return None
    allowing = Plan(*(statistic for statistic in plan if statistic.traits.allows_renumbering))
    state = small.restored(add_up(small.batch, allowing, blocks_of(small.batch)))
    others = Plan(*(statistic for statistic in plan if not statistic.traits.allows_renumbering))
    if not others:
        return state
    more = add_up(batch, others, blocks_of(batch.with_options(progress=False)))
    signs = state.findings.signs | more.findings.signs
    return replace(state.with_totals(more.totals), findings=replace(state.findings, signs=signs))


def _on_device(batch: Batch, plan: Plan) -> State:
    running = RunningState(partial(plan.compacted, batch.options))
    for state in _device_states(batch, plan):
        running.add(state)
    return running.value() or add_up(batch, plan, blocks=())


def _device_states(batch: Batch, plan: Plan) -> Iterator[State]:
    """Yield the state of each block of scores on a GPU. The kernels take a suspect block."""
    for start, stop in batch.spans(min(batch.truth.block_rows, batch.scores.block_rows)):
        rows = read_on_device(batch, start, stop)
        if not rows.are_sound:
            yield add_up(batch, plan, [batch.read(start, stop)])
        elif len(rows):
            totals: Totals = {}
            signs = batch.match.signs
            for statistic in plan.offering(RunsOnDevice):
                its_totals, its_signs = statistic.on_device(rows)
                totals |= its_totals
                signs |= its_signs
            yield State(batch.target, batch.space, totals, Findings(signs))
