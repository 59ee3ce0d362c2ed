"""Doubts that valid input is a segmentation mask, which was read as something else.

A mask of two axes is also a valid multilabel matrix, and 255 is also a valid class id, so neither
can be refused. Each doubt needs several signs at once that other data seldom has.
"""

from collections.abc import Iterator

import numpy as np

from fastmetrics._engine.metric import Metrics
from fastmetrics._engine.totals import FinishedState, LabelSums
from fastmetrics._families.counts.views import COUNTS
from fastmetrics._inputs.caveats import Caveat
from fastmetrics._inputs.options import Options
from fastmetrics._jit.codes import FN, FP, TP
from fastmetrics._support.errors import Message, option, say
from fastmetrics._support.types import BINARY, MULTICLASS, MULTILABEL

# The names under which segmentation knows its metrics.
_METRICS_OF_MASKS = ("dice", "iou")
# A matrix with fewer rows or columns than this is no image.
_LEAST_SIDE = 8
# The columns of a mask change between empty and filled no more often than this.
_MOST_EDGES = 8
# In images of bytes, this marks the object or else the pixels to leave out.
_WHITE = 255
# Where the ids from here up to white are in use too, white is a class like any other.
_FIRST_UNUSED_ID = 224

_ONE_MASK = Caveat(
    "one_mask",
    say(
        "Each column was scored as a label of its own, and some are empty. If the arrays are one "
        "mask, pass ",
        option("task", BINARY),
        ". If not, pass ",
        option("task", MULTILABEL),
        ".",
    ),
    may_be_refuted=True,
)
_WHITE_AS_A_CLASS = Caveat(
    "white",
    say(
        f"{_WHITE} was scored as a class, but is never predicted, and is far from the other ids. "
        "If it marks what to leave out, pass ",
        option("ignore_index", _WHITE),
        ". If it marks the object, ",
        Message("pass `truth > 0` and ", "save it as 1, and pass "),
        option("task", BINARY),
        ".",
    ),
    may_be_refuted=True,
)


def doubts_of_masks(state: FinishedState, metrics: Metrics, options: Options) -> Iterator[Caveat]:
    """Yield a doubt if the counts look like those of a misread mask."""
    task = state.target.task
    if options.labels is not None or state.space.names or COUNTS not in state:
        return
    if task == MULTICLASS and _has_stray_white(state[COUNTS]):
        yield _WHITE_AS_A_CLASS
    is_assumed = task == MULTILABEL and options.task is None and options.label_axis is None
    if is_assumed and _may_be_one_mask(state, metrics):
        yield _ONE_MASK


def _has_stray_white(sums: LabelSums) -> bool:
    """Return whether the last class is true and never predicted, with none in use just below it."""
    table = sums.table
    ids = range(table.shape[1]) if sums.ids is None else sums.ids
    if not len(ids) or ids[-1] != _WHITE:
        return False
    is_just_below = np.asarray(ids[:-1]) >= _FIRST_UNUSED_ID
    if table[[TP, FP, FN], :-1][:, is_just_below].any():
        return False
    return bool(table[FN, -1]) and not table[[TP, FP], -1].any()


def _may_be_one_mask(state: FinishedState, metrics: Metrics) -> bool:
    """Return whether a metric of masks meets truth that is a few objects on a background.

    The background leaves the first or the last column empty. Rare labels may do so too, but they
    are scattered among the others.
    """
    if not any(metric.identity in _METRICS_OF_MASKS for metric in metrics.values()):
        return False
    if state.space.follows_rows:  # The labels came as lists.
        return False
    table = state[COUNTS].table
    if min(state.findings.census.rows, table.shape[1]) < _LEAST_SIDE:
        return False
    is_filled = table[TP] + table[FN] > 0
    edges = np.count_nonzero(is_filled[1:] != is_filled[:-1])
    return bool(0 < edges <= _MOST_EDGES and not (is_filled[0] and is_filled[-1]))
