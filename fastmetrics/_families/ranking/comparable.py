"""Scores that can be compared across rows, as AUC and curves compare them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastmetrics._families.ranking.formulas import POOLED
from fastmetrics._families.ranking.kernels.scores import LANES, log_odds
from fastmetrics._inputs.block import Cells
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.target import Target
from fastmetrics._inputs.threshold import absent_score
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.types import Array


def comparable(
    cells: Cells, target: Target, options: Options
) -> Iterator[tuple[Cells, Array | slice]]:
    """Sets of valid rows, and which of the given ones each set is."""
    from_logits = options.from_logits
    if cells.indices is not None:
        cells = replace(cells, absent_score=absent_score(from_logits))
    if not target.needs_softmax(from_logits):
        yield cells, slice(None)
        return
    threads, odds = (
        threads_for(options.threads, 32 * len(cells.scores)),
        np.empty(len(cells.scores)),
    )
    workspace = np.empty((threads, np.diff(cells.indptr).max() + 2 * LANES))
    log_odds(threads, cells.scores, cells.indptr, cells.labels, odds, workspace)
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


def in_scope(cells: Cells, scope: str, space: LabelSpace) -> Cells:
    """Pooled, only the labels that averages cover count."""
    if scope != POOLED or space.covered is None:
        return cells
    return cells.only_labels(space.covered, space.covered_count)
