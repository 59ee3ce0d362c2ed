"""One pass over a batch."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastmetrics._counters.compact import compact, expand
from fastmetrics._counters.confusion import ConfusionMeter
from fastmetrics._counters.kept import KeepingMeter
from fastmetrics._counters.losses import LossMeter
from fastmetrics._counters.plain import plain_pieces
from fastmetrics._counters.scores import CandidateMeter, RankMeter, RowOrderMeter
from fastmetrics._counters.top import TopMeter
from fastmetrics._errors import InputError, Message
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.caveats import NO_SIGNS, Signs
from fastmetrics._limits import MAX_BINS
from fastmetrics._plan import Plan
from fastmetrics._progress import with_bar
from fastmetrics._statistics.losses import PAC
from fastmetrics._statistics.parts import LabelSums
from fastmetrics._statistics.state import Layout, Statistics
from fastmetrics._types import BINARY, MULTICLASS

_SELECTED_AT_ONCE = 1 << 21  # rows x k


def layout_of(batch: Batch) -> Layout:
    ignore_index = batch.options.ignore_index
    return Layout(batch.task, batch.labels, batch.label_names, batch.column_names, ignore_index)


def measure(batch: Batch, plan: Plan) -> Statistics:
    batch = checked_for(batch, plan)
    compacted = None if plan.keys or plan.candidates else compact(batch)
    if compacted is None:
        return Statistics(layout_of(batch), *_parts(batch, plan))
    small, ids, labels = compacted
    found, signs = _parts(small, replace(plan, rankings=frozenset()))
    parts = {
        name: expand(part, ids, labels) if isinstance(part, LabelSums) else part
        for name, part in found.items()
    }
    if plan.rankings:  # kept cells keep the caller's labels
        kept, ranked = _parts(batch, Plan(rankings=plan.rankings))
        parts, signs = parts | kept, signs | ranked
    return Statistics(layout_of(batch), parts, signs)


def signs_of(batch: Batch, block: Block, plan: Plan) -> Signs:
    ranks = bool(plan.rankings or plan.candidates or plan.row_orders)
    return batch.signs(block, counts=plan.counts, ranks=ranks)


def checked_for(batch: Batch, plan: Plan) -> Batch:
    """The batch with any rule that the plan adds."""
    check_plan(batch, plan)
    if plan.losses - {PAC} and not batch.threshold.from_logits:
        return replace(batch, rules=replace(batch.rules, probabilities=True))
    return batch


def check_plan(batch: Batch, plan: Plan) -> None:
    options, labels = batch.options, batch.scores.columns
    for name, tasks in plan.tasks.items():
        if batch.task not in tasks:
            raise ValueError(
                f"{name} looks along the rows of a {' or '.join(tasks)} task, but this task is "
                f"{batch.task}."
            )
    if options.top_k and batch.task == BINARY:
        raise ValueError("top_k chooses among a row's labels, but this task is binary.")
    if batch.task == MULTICLASS and labels == 1 and (plan.reads_scores or options.top_k):
        raise ValueError(
            f"{batch.scores.argument} holds class ids, but top_k and the metrics of ranks and "
            "probabilities need a score for each class."
        )
    if (weights := options.inverse_propensity) is not None and len(weights) != labels:
        raise ValueError(f"inverse_propensity has {len(weights)} values for {labels} labels.")
    if plan.rankings and (options.bins or 0) * labels > MAX_BINS:
        raise InputError(
            f"{options.bins:,} bins for each of {labels:,} labels is above the limit of "
            f"{MAX_BINS:,} in all. Use fewer",
            Message(", or bins=None.", "."),
        )


def _score_meters(batch: Batch, plan: Plan) -> list[Any]:
    """Those that check cells as they read them come first, which spares the others a scan."""
    meters: list[Any] = []
    if plan.top:
        meters.append(TopMeter(batch, plan.top))
    if plan.losses:
        meters.append(LossMeter(batch, plan.losses))
    if plan.row_orders:
        meters.append(RowOrderMeter(batch, plan))
    if plan.rankings:
        meters.append(KeepingMeter(batch))
    if plan.candidates:
        meters.append(CandidateMeter(batch))
    if plan.keys:
        rows, weighted = batch.truth.rows, batch.weights is not None
        meters.append(RankMeter(plan.keys, layout_of(batch), rows, weighted, batch.options))
    return meters


def _parts(batch: Batch, plan: Plan) -> tuple[dict[str, Any], Signs]:
    counter = ConfusionMeter(batch, plan) if plan.counts else None
    meters = _score_meters(batch, plan) if plan.reads_scores else []
    blocks, signs = batch.blocks(), NO_SIGNS
    for block in with_bar(blocks, batch.truth.rows) if batch.options.progress else blocks:
        if counter:
            counter.add(block)
        if meters:
            ranks = min(batch.scores.columns, max([1, *(k for _, k in plan.top.values())]))
            most_rows = max(1, _SELECTED_AT_ONCE // ranks) if not plan.keys else len(block)
            with np.errstate(over="ignore"):  # of weights; reported when a score is asked for
                for piece in plain_pieces(batch, block, most_rows):
                    for meter in meters:
                        meter.add(piece)
        signs |= signs_of(batch, block, plan)
    parts = counter.parts() if counter else {}
    for meter in meters:
        parts |= meter.parts()
    return parts, signs
