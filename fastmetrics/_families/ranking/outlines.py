"""A few labels' curves, in as much detail as a plot shows, so that a report stays small."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from fastmetrics._support.types import Array

# By series: `[false or true, point]`, the cells predicted as the threshold falls.
Outlines: TypeAlias = dict[int, Array]

_DRAWN, _POINTS, _PIVOTS_KEPT = 41, 1000, 1 << 16


def series_to_draw(auc: Array) -> list[int]:
    """Evenly spaced from the worst to the best."""
    defined = np.flatnonzero(~np.isnan(auc))
    ranks = np.linspace(0, len(defined) - 1, min(_DRAWN, len(defined))).round().astype(int)
    return defined[np.argsort(auc[defined])[ranks]].tolist()


def lazy_outlines(auc: Array, starts: Array, tallies: Array) -> Callable[[], Outlines]:
    """A small table costs less to keep than to outline."""
    outline = partial(_outlines, auc, starts, tallies)
    return outline if len(tallies) <= _PIVOTS_KEPT else outline().copy


def _outlines(auc: Array, starts: Array, tallies: Array) -> Outlines:
    return {
        series: _outline(tallies[starts[series] : starts[series + 1]])
        for series in series_to_draw(auc)
    }


def _outline(tallies: Array) -> Array:
    if len(tallies) <= _POINTS:
        steps = tallies.reshape(-1, 2).T
    else:
        edges = np.arange(_POINTS) * len(tallies) // _POINTS
        runs = np.array(
            [np.add.reduceat(column, edges, dtype=column.dtype) for column in tallies.T]
        )
        steps = runs[:2] + runs[2:]
    return steps[:, ::-1].cumsum(axis=1, dtype=np.float64)
