"""Scores that can be compared across rows, as AUC and curves compare them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastmetrics._inputs.meaning import absent_score, needs_softmax
from fastmetrics._inputs.options import Options
from fastmetrics._kernels.softmax import LANES, log_odds
from fastmetrics._kernels.threads import plan_parts
from fastmetrics._statistics.plain import Plain
from fastmetrics._types import Array


def comparable(cells: Plain, task: str, options: Options) -> Iterator[tuple[Plain, Array | slice]]:
    """Sets of valid rows, and which of the given ones each set is."""
    from_logits = options.threshold.from_logits
    if cells.indices is not None:
        cells = replace(cells, absent_score=absent_score(from_logits))
    if not needs_softmax(task, from_logits):
        yield cells, slice(None)
        return
    parts, odds = plan_parts(options.threads, 32 * len(cells.scores)), np.empty(len(cells.scores))
    workspace = np.empty((parts, np.diff(cells.indptr).max() + 2 * LANES))
    log_odds(parts, cells.scores, cells.indptr, cells.labels, odds, workspace)
    logits, cells = cells.scores, replace(cells, scores=odds)
    if cells.indices is None:
        yield cells, slice(None)
        return
    # In a row without a finite logit all classes are equally likely, the absent ones too.
    even = np.maximum.reduceat(logits, cells.indptr[:-1]) == -np.inf
    if not even.all():
        yield (cells.only_rows(~even) if even.any() else cells), ~even
    if even.any():
        rows = cells.only_rows(even)
        yield replace(rows, absent_score=float(rows.scores[0])), even
