"""Meters for metrics of the order of scores."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastmetrics._counters.comparable import comparable
from fastmetrics._counters.plain import Piece
from fastmetrics._counters.ranks import Ranker, find_candidates, keys_by_label, rank_rows
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.options import Options
from fastmetrics._plan import Plan
from fastmetrics._statistics.parts import Sums
from fastmetrics._statistics.plain import Plain, offsets
from fastmetrics._statistics.ranks import BY_LABEL, POOLED, Candidates, Keys, Slots
from fastmetrics._statistics.rows import sum_rows
from fastmetrics._statistics.state import CANDIDATES, Layout
from fastmetrics._types import MULTICLASS


class RowOrderMeter:
    def __init__(self, batch: Batch, plan: Plan) -> None:
        self._threads, self._formulas = batch.options.threads, plan.row_orders
        self._sums = {name: np.zeros(4) for name in self._formulas}

    def add(self, piece: Piece) -> None:
        piece.check()
        sums = rank_rows(piece.cells, self._threads)
        for name, formula in self._formulas.items():
            self._sums[name] += sum_rows(formula(sums), piece.cells.weights).values

    def parts(self) -> dict[str, Any]:
        return {name: Sums(sums) for name, sums in self._sums.items()}


class CandidateMeter:
    def __init__(self, batch: Batch) -> None:
        self._task, self._options, self._found = batch.task, batch.options, list[Candidates]()

    def add(self, piece: Piece) -> None:
        piece.check()
        for cells, _ in comparable(piece.cells, self._task, self._options):
            self._found.append(find_candidates(cells, self._options.threads))

    def parts(self) -> dict[str, Any]:
        return {CANDIDATES: Candidates.merge(self._found)}


class RankMeter:
    """For cells that an earlier pass has checked."""

    def __init__(
        self, keys: dict[str, Keys], layout: Layout, rows: int, weighted: bool, options: Options
    ) -> None:
        self._options = options
        self._layout, cells = layout, {BY_LABEL: rows, POOLED: rows * (layout.labels or 1)}
        self._rankers = {
            scope: Ranker(own, cells[scope], weighted=weighted, threads=options.threads)
            for scope, own in keys.items()
        }

    def add(self, piece: Piece) -> None:
        self.add_cells(piece.cells)

    def add_cells(self, given: Plain) -> None:
        for cells, _ in comparable(given, self._layout.task, self._options):
            for scope, ranker in self._rankers.items():
                ignored = ignored_class(self._layout) if scope == POOLED else None
                ranker.add(cells if ignored is None else without_label(cells, ignored))

    def parts(self) -> dict[str, Any]:
        return {scope: Slots(ranker.table) for scope, ranker in self._rankers.items()}


def ignored_class(layout: Layout) -> int | None:
    ignored, classes = layout.ignore_index, layout.labels or 0
    return ignored if layout.task == MULTICLASS and ignored in range(classes) else None


def without_label(cells: Plain, label: int) -> Plain:
    if cells.indices is None:
        scores = cells.scores.copy()
        scores[label :: cells.labels] = np.nan
        return replace(cells, scores=scores)
    kept = cells.indices != label
    entries = cells.indices[kept], offsets(kept)[cells.indptr]
    widths = cells.labels, cells.width - 1
    fewer = Plain(cells.truth[kept], cells.scores[kept], cells.weights, *widths, *entries)
    return replace(fewer, absent_score=cells.absent_score)


def make_keys(
    candidates: Candidates, scopes: frozenset[str], labels: int, threads: int | None
) -> dict[str, Keys]:
    return {
        scope: keys_by_label(candidates, labels if scope == BY_LABEL else 1, threads)
        for scope in scopes
    }
