"""The one way from a batch's rows to the accumulators."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np

from fastmetrics._engine.device import DeviceRows, suits_device
from fastmetrics._engine.pieces import Piece, pieces_of
from fastmetrics._engine.renumbering import renumber, with_all_labels
from fastmetrics._engine.state import Layout, RunningTotal, State
from fastmetrics._engine.statistic import Plan, Reread
from fastmetrics._engine.totals import Totals
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.caveats import NO_SIGNS, Signs
from fastmetrics._inputs.options import Options
from fastmetrics._support.output import with_bar
from fastmetrics._support.types import BINARY, MULTICLASS


class TakesPieces(Protocol):
    def add(self, piece: Piece) -> None: ...


def feed(
    batch: Batch, block: Block, takers: Mapping[int, TakesPieces], plan: Plan, most_rows: int
) -> None:
    """Give a block to the accumulators or resamplers of the plan's statistics, by their places."""
    for piece in pieces_of(batch, block, most_rows, as_cells=plan.reads_scores):
        for place, taker in takers.items():
            if not plan.statistics[place].reads_scores:
                taker.add(piece)
            elif len(piece.cells):
                with np.errstate(over="ignore"):  # of weights; reported when a score is asked for
                    taker.add(piece)


def measure_blocks(
    batch: Batch, plan: Plan, blocks: Iterable[Block], *, looks: bool = True
) -> tuple[Totals, Signs]:
    """The totals of a batch that is `checked_for` the plan, and if it `looks` the signs."""
    accumulators = dict(enumerate([statistic.start(batch) for statistic in plan]))
    most_rows, signs = min([statistic.most_rows(batch) for statistic in plan]), NO_SIGNS
    for block in blocks:
        feed(batch, block, accumulators, plan, most_rows)
        signs |= signs_of(batch, block, plan) if looks else batch.column_signs
    totals: Totals = {}
    for accumulator in accumulators.values():
        totals |= accumulator.totals()
    return totals, signs


def measure(batch: Batch, plan: Plan) -> State:
    """One pass over data that is in this process."""
    batch, layout = checked_for(batch, plan), Layout.of(batch)
    if suits_device(batch) and all(statistic.runs_on_device for statistic in plan):
        running = RunningTotal(partial(settle, plan, batch.options))
        for state in _on_device(batch, plan):
            running.add(state)
        return running.value() or State(layout, *measure_blocks(batch, plan, ()))
    allowed = [statistic for statistic in plan if statistic.allows_renumbering]
    if not (allowed and (renumbered := renumber(batch))):
        blocks = batch.blocks(as_one=all(statistic.takes_all_rows for statistic in plan))
        return State(layout, *measure_blocks(batch, plan, shown(batch, blocks)))
    small, ids, labels = renumbered
    totals, signs = measure_blocks(small, Plan(*allowed), shown(small, small.blocks()))
    totals = {name: with_all_labels(total, ids, labels) for name, total in totals.items()}
    if others := Plan(*(statistic for statistic in plan if not statistic.allows_renumbering)):
        more, more_signs = measure_blocks(batch, others, batch.blocks())
        totals, signs = totals | more, signs | more_signs
    return State(layout, totals, signs)


def _on_device(batch: Batch, plan: Plan) -> Iterator[State]:
    layout, step = Layout.of(batch), min(batch.truth.block_rows, batch.scores.block_rows)
    for start in range(0, batch.truth.rows, step):
        stop = min(start + step, batch.truth.rows)
        rows = DeviceRows(batch, start, stop)
        if not rows.are_sound:
            sides = (side.read(start, stop) for side in (batch.truth, batch.scores))
            here = batch.with_rows(next(sides), next(sides), batch.read_weights(start, stop), start)
            yield State(layout, *measure_blocks(here, plan, here.blocks()))
        elif len(rows):
            found = [statistic.on_device(rows) for statistic in plan]
            totals = {name: total for totals, _ in found for name, total in totals.items()}
            yield State(layout, totals, batch.column_signs.union(*(signs for _, signs in found)))


def shown(batch: Batch, blocks: Iterator[Block]) -> Iterator[Block]:
    return with_bar(blocks, batch.truth.rows) if batch.options.progress else blocks


def signs_of(batch: Batch, block: Block, plan: Plan) -> Signs:
    return batch.signs(block).union(*(statistic.signs(batch, block) for statistic in plan))


def checked_for(batch: Batch, plan: Plan) -> Batch:
    """The batch with any rule that the plan adds."""
    options = batch.options
    if options.top_k and batch.task == BINARY:
        raise ValueError("top_k chooses among a row's labels, but this task is binary.")
    plan.check(Layout.of(batch), options)
    if (
        batch.task == MULTICLASS
        and batch.scores.columns == 1
        and (plan.reads_scores or options.top_k)
    ):
        raise ValueError(
            f"{batch.scores.argument} holds class ids, but top_k and the metrics of ranks and "
            "probabilities need a score for each class."
        )
    if (
        batch.exclude is not None
        and batch.task == MULTICLASS
        and not all(s.reads_only_choices for s in plan)
    ):
        raise ValueError(
            "On the multiclass task, exclude works with the count and @k metrics. For others, "
            "give the truth as label_lists."
        )
    if plan.needs_probabilities and not batch.threshold.from_logits:
        return replace(batch, rules=replace(batch.rules, probabilities=True))
    return batch


def settle(plan: Plan, options: Options, state: State) -> State:
    for statistic in plan:
        state = state.updated(statistic.settle(state, options))
    return state


def finish(state: State, plan: Plan, options: Options, reread: Reread | None = None) -> State:
    """The state that formulas read."""
    for statistic in plan:
        state = state.updated(statistic.finish(state, options, reread))
    return state
