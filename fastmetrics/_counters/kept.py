"""Keep scores that can be read only once, and turn them into ranks or histograms."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fastmetrics._counters.comparable import comparable
from fastmetrics._counters.histograms import count_bins
from fastmetrics._counters.plain import Piece
from fastmetrics._counters.ranks import find_candidates, summarize
from fastmetrics._counters.scores import RankMeter, ignored_class, make_keys
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.options import Options
from fastmetrics._plan import Plan
from fastmetrics._statistics.bins import rank_histograms
from fastmetrics._statistics.kept import Kept, join
from fastmetrics._statistics.parts import LabelSums
from fastmetrics._statistics.plain import Plain
from fastmetrics._statistics.ranks import BY_LABEL, POOLED, Candidates, Keys
from fastmetrics._statistics.state import BINS, KEPT, Layout, Statistics


class KeepingMeter:
    """Copies the cells. With `bins`, they go into the histograms once they outgrow those."""

    def __init__(self, batch: Batch) -> None:
        self._options, self._labels, self._task = batch.options, batch.scores.columns, batch.task
        self._parts: dict[str, Any] = {KEPT: Kept([])}
        self._held = 0

    def add(self, piece: Piece) -> None:
        piece.check()
        self._held += len(piece.cells.scores)
        if self._options.bins and self._held > 2 * self._options.bins * self._labels:
            self._parts[KEPT].chunks.append(piece.cells)
            self._parts, self._held = (
                into_bins(self._parts, self._task, self._labels, self._options),
                0,
            )
        else:
            self._parts[KEPT].chunks.append(join([piece.cells]))

    def parts(self) -> dict[str, Any]:
        return self._parts


def _count_kept(
    kept: Kept, keys: dict[str, Keys], layout: Layout, options: Options
) -> dict[str, Any]:
    weighted = any(chunk.weights is not None for chunk in kept.chunks)
    meter = RankMeter(keys, layout, sum(map(len, kept.chunks)), weighted, options)
    for chunk in kept.chunks:
        meter.add_cells(chunk)
    return meter.parts()


def _comparable(kept: Kept, task: str, options: Options) -> Iterator[Plain]:
    return (cells for chunk in kept.chunks for cells, _ in comparable(chunk, task, options))


def into_bins(parts: dict[str, Any], task: str, labels: int, options: Options) -> dict[str, Any]:
    """The parts with their kept cells moved into the histograms, if there are to be any."""
    if not options.bins or KEPT not in parts or (BINS in parts and not parts[KEPT].chunks):
        return parts
    weighted = any(chunk.weights is not None for chunk in parts[KEPT].chunks)
    dtype = np.dtype(np.float64 if weighted else np.int64)
    if BINS in parts:
        table = parts[BINS].table.T.astype(np.result_type(dtype, parts[BINS].table), order="C")
    else:
        table = np.zeros((labels, 2 * options.bins), dtype)
    count_bins(_comparable(parts[KEPT], task, options), table, options)
    return parts | {KEPT: Kept([]), BINS: LabelSums(table.T)}


def settle(options: Options, state: Statistics) -> Statistics:
    task, labels = state.layout[:2]
    return replace(state, parts=into_bins(state.parts, task, labels or 0, options))


def with_rankings(state: Statistics, plan: Plan, options: Options) -> Statistics:
    """The state with a `Ranking` for each scope, made from its kept cells or histograms."""
    if not plan.rankings:
        return state
    labels = state.layout.labels or 0
    if options.bins:
        table = settle(options, state).parts[BINS].table
        counted = np.arange(labels) != ignored_class(state.layout)
        tables = {BY_LABEL: table, POOLED: table.sum(axis=1, keepdims=True, where=counted)}
        rankings = {scope: rank_histograms(tables[scope]) for scope in plan.rankings}
    else:
        kept = state.parts[KEPT]
        candidates = Candidates.merge(
            [
                find_candidates(cells, options.threads)
                for cells in _comparable(kept, state.layout.task, options)
            ]
        )
        keys = make_keys(candidates, plan.rankings, labels, options.threads)
        slots = _count_kept(kept, keys, state.layout, options)
        rankings = {s: summarize(keys[s], slots[s].table, options.threads) for s in keys}
    parts = {name: part for name, part in state.parts.items() if name != KEPT}
    return replace(state, parts=parts | rankings)
