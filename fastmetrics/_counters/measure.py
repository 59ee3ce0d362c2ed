"""One pass over a batch."""

from fastmetrics._counters.classes import ClassCounter
from fastmetrics._counters.labels import DenseCounter, SparseCounter
from fastmetrics._inputs.batch import Batch
from fastmetrics._statistics.confusion import Confusion
from fastmetrics._types import MULTICLASS


def count_confusion(batch: Batch) -> Confusion:
    counter: ClassCounter | SparseCounter | DenseCounter
    if batch.task == MULTICLASS:
        counter = ClassCounter(batch)
    elif batch.truth.sparse and batch.scores.sparse:
        counter = SparseCounter(batch)
    else:
        counter = DenseCounter(batch)
    for block in batch.blocks():
        counter.add(block)
    return Confusion._of(
        counter.counts(), batch.task, batch.label_names, batch.options.ignore_index
    )
