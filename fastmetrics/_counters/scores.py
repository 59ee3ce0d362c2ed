"""Meters for metrics of the order of scores, and the last step that turns kept scores to ranks."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastmetrics._counters.plain import Piece
from fastmetrics._counters.ranks import Ranker, find_candidates, keys_by_label, rank_rows, summarize
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.options import Options
from fastmetrics._plan import Plan
from fastmetrics._statistics.bins import rank_histograms, upper_edges
from fastmetrics._statistics.parts import LabelSums, Sums
from fastmetrics._statistics.plain import Kept, Plain, join, offsets
from fastmetrics._statistics.ranks import BY_LABEL, POOLED, Candidates, Keys, Slots
from fastmetrics._statistics.rows import sum_rows
from fastmetrics._statistics.state import BINS, CANDIDATES, KEPT, Layout, Statistics
from fastmetrics._types import MULTICLASS, Array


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
    def __init__(self, batch: Batch, plan: Plan) -> None:
        self._threads = batch.options.threads
        self._between, self._found = plan.between, list[Candidates]()

    def add(self, piece: Piece) -> None:
        piece.check()
        self._found.append(find_candidates(piece.cells, self._threads, self._between))

    def parts(self) -> dict[str, Any]:
        return {CANDIDATES: Candidates.merge(self._found)}


class RankMeter:
    """For cells that an earlier pass has checked."""

    def __init__(
        self, keys: dict[str, Keys], layout: Layout, rows: int, weighted: bool, threads: int | None
    ) -> None:
        self._layout, cells = layout, {BY_LABEL: rows, POOLED: rows * (layout.labels or 1)}
        self._rankers = {
            scope: Ranker(own, cells[scope], weighted=weighted, threads=threads)
            for scope, own in keys.items()
        }

    def add(self, piece: Piece) -> None:
        self.add_cells(piece.cells)

    def add_cells(self, cells: Plain) -> None:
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
    return Plain(cells.truth[kept], cells.scores[kept], cells.weights, *widths, *entries)


class KeepingMeter:
    """Copies the cells. With `bins`, they go into the histograms once they outgrow those."""

    def __init__(self, batch: Batch) -> None:
        self._options, self._labels = batch.options, batch.scores.columns
        self._parts: dict[str, Any] = {KEPT: Kept([])}
        self._held = 0

    def add(self, piece: Piece) -> None:
        piece.check()
        self._held += len(piece.cells.scores)
        if self._options.bins and self._held > 2 * self._options.bins * self._labels:
            self._parts[KEPT].chunks.append(piece.cells)
            self._parts, self._held = into_bins(self._parts, self._labels, self._options), 0
        else:
            self._parts[KEPT].chunks.append(join([piece.cells]))

    def parts(self) -> dict[str, Any]:
        return self._parts


def _count_kept(
    kept: Kept, keys: dict[str, Keys], layout: Layout, options: Options
) -> dict[str, Any]:
    weighted = any(chunk.weights is not None for chunk in kept.chunks)
    meter = RankMeter(keys, layout, sum(map(len, kept.chunks)), weighted, options.threads)
    for chunk in kept.chunks:
        meter.add_cells(chunk)
    return meter.parts()


def into_bins(parts: dict[str, Any], labels: int, options: Options) -> dict[str, Any]:
    """The parts with their kept cells moved into the histograms, if there are to be any."""
    if not options.bins or KEPT not in parts or (BINS in parts and not parts[KEPT].chunks):
        return parts
    edges = upper_edges(options.bins, options.threshold.from_logits)
    keys = {BY_LABEL: Keys(np.arange(labels + 1) * len(edges), np.tile(edges, labels))}
    slots: Array = _count_kept(parts[KEPT], keys, Layout("", labels, None, None, None), options)[
        BY_LABEL
    ].table
    table = np.add(slots[:, :2], slots[:, 2:], dtype=np.result_type(slots, np.int64))
    table = table.reshape(labels, -1).T
    return parts | {
        KEPT: Kept([]),
        BINS: LabelSums(table + parts[BINS].table if BINS in parts else table),
    }


def settle(options: Options, state: Statistics) -> Statistics:
    return Statistics(state.layout, into_bins(state.parts, state.layout.labels or 0, options))


def make_keys(
    candidates: Candidates, scopes: frozenset[str], labels: int, threads: int | None
) -> dict[str, Keys]:
    return {
        scope: keys_by_label(candidates, labels if scope == BY_LABEL else 1, threads)
        for scope in scopes
    }


def with_rankings(state: Statistics, plan: Plan, options: Options) -> Statistics:
    """The state with a `Ranking` for each scope, made from its kept cells or histograms."""
    if not plan.rankings:
        return state
    labels = state.layout.labels or 0
    if options.bins:
        table = into_bins(state.parts, labels, options)[BINS].table
        counted = np.arange(labels) != ignored_class(state.layout)
        tables = {BY_LABEL: table, POOLED: table.sum(axis=1, keepdims=True, where=counted)}
        rankings = {scope: rank_histograms(tables[scope]) for scope in plan.rankings}
    else:
        kept = state.parts[KEPT]
        candidates = Candidates.merge(
            [find_candidates(chunk, options.threads) for chunk in kept.chunks]
        )
        keys = make_keys(candidates, plan.rankings, labels, options.threads)
        slots = _count_kept(kept, keys, state.layout, options)
        rankings = {s: summarize(keys[s], slots[s].table, options.threads) for s in keys}
    parts = {name: part for name, part in state.parts.items() if name != KEPT}
    return Statistics(state.layout, parts | rankings)
