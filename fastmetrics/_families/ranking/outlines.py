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


def lazy_outlines(
    auc: Array, starts: Array, tallies: Array, true: Array | None
) -> Callable[[], Outlines]:
    """A small table costs less to keep than to outline."""
    outline = partial(_outlines, auc, starts, tallies, true)
    return outline if len(tallies) <= _PIVOTS_KEPT else outline().copy


def _outlines(auc: Array, starts: Array, tallies: Array, true: Array | None = None) -> Outlines:
    spans = {series: slice(starts[series], starts[series + 1]) for series in series_to_draw(auc)}
    return {
        series: _outline(tallies[span], None if true is None else true[span])
        for series, span in spans.items()
    }


def _outline(tallies: Array, true: Array | None) -> Array:
    columns = [*tallies.T] if true is None else [*tallies.T, true]
    if is_long := len(tallies) > _POINTS:
        edges = np.arange(_POINTS) * len(tallies) // _POINTS
        columns = [np.add.reduceat(column, edges, dtype=column.dtype) for column in columns]
    if true is not None:
        columns = [columns[0], 0 * columns[0], columns[1] - columns[2], columns[2]]
    table = np.array(columns)
    steps = table[:2] + table[2:] if is_long else table.T.reshape(-1, 2).T
    return steps[:, ::-1].cumsum(axis=1, dtype=np.float64)
