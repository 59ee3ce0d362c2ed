"""One pass over a batch."""

from fastmetrics._counters.compact import compact, expand
from fastmetrics._counters.confusion import ConfusionMeter
from fastmetrics._inputs.batch import Batch
from fastmetrics._plan import Plan
from fastmetrics._progress import with_bar
from fastmetrics._statistics.parts import LabelSums, Part
from fastmetrics._statistics.state import Layout, Statistics
from fastmetrics._types import MULTILABEL


def measure(batch: Batch, plan: Plan) -> Statistics:
    check_plan(batch, plan)
    layout = Layout(
        batch.task, batch.labels, batch.label_names, batch.column_names, batch.options.ignore_index
    )
    compacted = compact(batch)
    if compacted is None:
        return Statistics(layout, _parts(batch, plan))
    small, ids, labels = compacted
    parts = {
        name: expand(part, ids, labels) if isinstance(part, LabelSums) else part
        for name, part in _parts(small, plan).items()
    }
    return Statistics(layout, parts)


def check_plan(batch: Batch, plan: Plan) -> None:
    if plan.multilabel_only and batch.task != MULTILABEL:
        raise ValueError(
            f"{min(plan.multilabel_only)} averages over the rows of a multilabel task, but this "
            f"task is {batch.task}. Use _macro, _micro or _weighted."
        )


def _parts(batch: Batch, plan: Plan) -> dict[str, Part]:
    meter = ConfusionMeter(batch, plan)
    blocks = batch.blocks()
    for block in with_bar(blocks, batch.truth.rows) if batch.options.progress else blocks:
        meter.add(block)
    return meter.parts()
