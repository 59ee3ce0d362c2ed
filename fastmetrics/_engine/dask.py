"""Measure Dask collections where their blocks are, and merge the results in a tree."""

import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, redirect_stdout
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fastmetrics._engine.measure import checked_for, measure, shown
from fastmetrics._engine.state import State, merge
from fastmetrics._engine.statistic import Plan
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.matrix import Lazy, Matrix
from fastmetrics._support.errors import require
from fastmetrics._support.limits import BLOCK_BYTES

Result = TypeVar("Result")
_FAN_IN = 8


def is_lazy(batch: Batch) -> bool:
    return bool(_lazy_sides(batch))


def measure_anywhere(batch: Batch, plan: Plan) -> State:
    """`measure`, on Dask's workers if any argument is a Dask collection."""
    if not is_lazy(batch):
        return measure(batch, plan)
    checked_for(batch, plan)
    # A task that returns large totals must read as much, to be worth it.
    least_cells = sum(statistic.least_size(batch) for statistic in plan)
    return on_workers(batch, partial(measure, plan=plan), merge, least_cells=least_cells)


def on_workers(
    batch: Batch,
    work: Callable[..., Result],
    merge: Callable[[Sequence[Result]], Result],
    *extras: Matrix,
    least_cells: int = 0,
) -> Result:
    """Merge `work(batch of one block, the same rows of each extra)` over all the blocks."""
    delayed = require("dask", "Scoring Dask arrays").delayed
    edges = _row_edges(_lazy_sides(batch, *extras), batch.truth.rows)
    cells = batch.truth.rows * batch.scores.columns
    edges = [*edges[:-1][:: max(1, least_cells * len(edges) // cells)], edges[-1]]
    job = delayed(_Job(batch, work, merge), traverse=False)
    blocks = _all_blocks(batch, edges, delayed, *extras)
    tasks = [delayed(_work)(job, *block) for block in blocks]
    while len(tasks) > 1:
        runs = (tasks[at : at + _FAN_IN] for at in range(0, len(tasks), _FAN_IN))
        tasks = [delayed(_merge)(job, *run) for run in runs]
    outcome = _compute(tasks[0], batch.options.progress)
    if isinstance(outcome, ValueError):
        raise outcome
    return outcome


def blocks_here(batch: Batch) -> Iterator[Block]:
    """`batch.blocks()`, with those of Dask collections fetched one at a time, and any bar."""
    return shown(batch, _fetched(batch) if is_lazy(batch) else batch.blocks())


def _fetched(batch: Batch) -> Iterator[Block]:
    dask, job = require("dask", "Scoring Dask arrays"), _Job(batch)
    edges = _row_edges(_lazy_sides(batch), batch.truth.rows)
    for first_row, *blocks in _all_blocks(batch, edges, dask.delayed):
        yield from job.batch_of(first_row, dask.compute(*blocks)).blocks()


def _lazy_sides(batch: Batch, *extras: Matrix) -> list[Lazy]:
    sides = (batch.truth, batch.scores, batch.weights, batch.exclude, *extras)
    return [side.lazy for side in sides if side is not None and side.lazy is not None]


def _all_blocks(
    batch: Batch, edges: list[int], delayed: Any, *extras: Matrix
) -> Iterator[tuple[Any, ...]]:
    """Each block's first row, truth, scores, weights, exclusions and extras."""
    sides = (batch.truth, batch.scores, batch.weights, batch.exclude, *extras)
    return zip(edges, *(_blocks(side, edges, delayed) for side in sides), strict=False)


class _Job:
    """A batch without its data. Not a tuple or a dataclass, which Dask would take apart."""

    def __init__(self, batch: Batch, work: Any = None, merge: Any = None) -> None:
        self.work, self.merge = work, merge
        self._steps = [side.lazy.steps if side.lazy else () for side in (batch.truth, batch.scores)]
        self._exclude_steps = (
            batch.exclude.lazy.steps if batch.exclude and batch.exclude.lazy else ()
        )
        no_side: Any = None
        options = replace(batch.options, threads=1, progress=False)
        self._batch = replace(
            batch, truth=no_side, scores=no_side, weights=None, exclude=None, options=options
        )

    def batch_of(self, first_row: int, blocks: Sequence[Any]) -> Batch:
        truth, scores, weights, exclude = map(_unwrapped, blocks)
        batch = self._batch.with_rows(truth, scores, weights, first_row, exclude)
        for step in self._steps[0]:
            batch.truth = step(batch.truth)
        for step in self._steps[1]:
            batch.scores = step(batch.scores)
        for step in self._exclude_steps:
            batch.exclude = batch.exclude and step(batch.exclude)
        # Kernels trust shapes, and Dask does not check that a block has the one declared.
        rows = {
            side.rows for side in (batch.truth, batch.scores, batch.weights, batch.exclude) if side
        }
        if len(rows) > 1 or (batch.truth.columns, batch.scores.columns) != batch.widths:
            raise ValueError(f"The Dask blocks at row {first_row} lack the shape they declare.")
        return batch


def _row_edges(sides: list[Lazy], rows: int) -> list[int]:
    """Follow the largest side's chunks, splitting those that are too large as whole rows."""
    largest, most_rows = max(sides, key=lambda side: side.itemsize * sum(side.chunks[1])), rows
    for side in sides:
        if len(side.chunks[1]) > 1 or side is not largest:
            chunk_bytes = side.itemsize * max(side.chunks[0]) * max(side.chunks[1])
            row_bytes = side.itemsize * sum(side.chunks[1])
            most_rows = min(most_rows, max(1, max(chunk_bytes, BLOCK_BYTES) // row_bytes))
    bounds = [0, *itertools.accumulate(largest.chunks[0])]
    starts = (range(start, stop, most_rows) for start, stop in itertools.pairwise(bounds))
    return [*itertools.chain.from_iterable(starts), bounds[-1]]


def _blocks(side: Matrix | None, edges: list[int], delayed: Any) -> list[Any]:
    if side is None:
        return [None] * (len(edges) - 1)
    if side.lazy is not None:
        return side.lazy.blocks(edges)
    return [delayed(_Rows(side, *span), traverse=False) for span in itertools.pairwise(edges)]


class _Rows:
    """Rows of an argument that is in the caller's memory."""

    def __init__(self, side: Matrix, start: int, stop: int) -> None:
        self.values: Any = side.read(start, stop)
        if side.mask is not None:
            self.values = np.ma.masked_array(self.values, side.mask[start:stop])


def _unwrapped(block: Any) -> Any:
    return block.values if isinstance(block, _Rows) else block


def _work(job: _Job, first_row: int, *blocks: Any) -> Any:
    """An error travels as a value, so that the one from the first bad row always wins."""
    try:
        return job.work(job.batch_of(first_row, blocks[:4]), *map(_unwrapped, blocks[4:]))
    except ValueError as error:
        return error.with_traceback(None)


def _merge(job: _Job, *outcomes: Any) -> Any:
    return next((o for o in outcomes if isinstance(o, ValueError)), None) or job.merge(outcomes)


def _compute(task: Any, progress: bool) -> Any:
    bar: Any = nullcontext()
    if progress:
        try:
            client = sys.modules["distributed"].get_client()
        except (KeyError, ValueError):
            bar = require("dask.diagnostics", "progress").ProgressBar(out=sys.stderr)
        else:
            task = client.persist(task)
            with redirect_stdout(sys.stderr):
                sys.modules["distributed"].progress(task, notebook=False)
    with bar:
        return task.compute()
