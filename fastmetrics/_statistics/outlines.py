"""A few labels' curves, in as much detail as a plot shows, so that a report stays small."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from fastmetrics._types import Array

# By line: `[false or true, point]`, the cells predicted as the threshold falls.
Outlines: TypeAlias = dict[int, Array]

_LINES, _POINTS, _KEYS_KEPT = 41, 1000, 1 << 16


def lines_to_draw(auc: Array) -> list[int]:
    """Evenly spaced from the worst to the best."""
    defined = np.flatnonzero(~np.isnan(auc))
    ranks = np.linspace(0, len(defined) - 1, min(_LINES, len(defined))).round().astype(int)
    return defined[np.argsort(auc[defined])[ranks]].tolist()


def lazy_outlines(auc: Array, starts: Array, slots: Array) -> Callable[[], Outlines]:
    """A small table costs less to keep than to outline."""
    outline = partial(_outlines, auc, starts, slots)
    return outline if len(slots) <= _KEYS_KEPT else outline().copy


def _outlines(auc: Array, starts: Array, slots: Array) -> Outlines:
    return {line: _outline(slots[starts[line] : starts[line + 1]]) for line in lines_to_draw(auc)}


def _outline(slots: Array) -> Array:
    if len(slots) <= _POINTS:
        steps = slots.reshape(-1, 2).T
    else:
        edges = np.arange(_POINTS) * len(slots) // _POINTS
        runs = np.array([np.add.reduceat(column, edges, dtype=column.dtype) for column in slots.T])
        steps = runs[:2] + runs[2:]
    return steps[:, ::-1].cumsum(axis=1, dtype=np.float64)
