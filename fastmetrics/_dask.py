"""Measure Dask arrays where their blocks are, and merge the results in a tree."""

import itertools
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, redirect_stdout
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from fastmetrics._counters.measure import check_plan, measure
from fastmetrics._extras import require
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._limits import BLOCK_BYTES
from fastmetrics._plan import Plan
from fastmetrics._progress import with_bar
from fastmetrics._statistics.state import Statistics, merge

_FAN_IN = 8
# An error travels as a value, so that the one from the first bad row always wins.
_Outcome: TypeAlias = Statistics | ValueError


def measure_anywhere(batch: Batch, plan: Plan) -> Statistics:
    """`measure`, on Dask's workers if any argument is a Dask collection."""
    if not (lazy := _lazy_sides(batch)):
        return measure(batch, plan)
    check_plan(batch, plan)
    delayed = require("dask", "Scoring Dask arrays").delayed
    edges = _row_edges(lazy, batch)
    # Each task of a second pass returns a table as large as the keys, so it must read as much.
    cells = batch.truth.rows * batch.scores.columns
    keys = sum(len(own.values) for own in plan.keys.values())
    edges = [*edges[:-1][:: max(1, 4 * keys * len(edges) // cells)], edges[-1]]
    no_side: Any = None
    options = replace(batch.options, threads=1, progress=False)
    bare = replace(batch, truth=no_side, scores=no_side, weights=None, options=options)
    job = delayed(_Job(bare, plan), traverse=False)
    tasks = [delayed(_measure_block)(job, *block) for block in _all_blocks(batch, edges, delayed)]
    while len(tasks) > 1:
        tasks = [delayed(_merge)(*tasks[at : at + _FAN_IN]) for at in range(0, len(tasks), _FAN_IN)]
    outcome = _compute(tasks[0], batch.options.progress)
    if isinstance(outcome, ValueError):
        raise outcome
    return outcome


def blocks_here(batch: Batch) -> Iterator[Block]:
    """`batch.blocks()`, with those of Dask collections fetched one at a time, and any bar."""
    blocks = _fetched(batch, lazy) if (lazy := _lazy_sides(batch)) else batch.blocks()
    return with_bar(blocks, batch.truth.rows) if batch.options.progress else blocks


def _fetched(batch: Batch, lazy: list[Any]) -> Iterator[Block]:
    dask = require("dask", "Scoring Dask arrays")
    for first_row, *blocks in _all_blocks(batch, _row_edges(lazy, batch), dask.delayed):
        yield from _batch_of(batch, first_row, dask.compute(*blocks)).blocks()


def _lazy_sides(batch: Batch) -> list[Any]:
    sides = (batch.truth, batch.scores, batch.weights)
    return [side.lazy for side in sides if side is not None and side.lazy is not None]


def _all_blocks(batch: Batch, edges: list[int], delayed: Any) -> Iterator[tuple[Any, ...]]:
    """Each block's first row, truth, scores and weights."""
    sides = (batch.truth, batch.scores, batch.weights)
    return zip(edges, *(_blocks(side, edges, delayed) for side in sides), strict=False)


class _Job:
    """Not a tuple or a dataclass, which Dask would take apart."""

    def __init__(self, batch: Batch, plan: Plan) -> None:
        self.batch, self.plan = batch, plan


def _row_edges(arrays: list[Any], batch: Batch) -> list[int]:
    """Follow the largest array's chunks, splitting those that are too large as whole rows."""
    largest = max(arrays, key=lambda array: array.nbytes)
    most_rows = batch.truth.rows
    for array in arrays:
        if len(array.chunks[1]) > 1 or array is not largest:
            chunk_bytes = array.dtype.itemsize * max(array.chunks[0]) * max(array.chunks[1])
            row_bytes = array.dtype.itemsize * array.shape[1]
            most_rows = min(most_rows, max(1, max(chunk_bytes, BLOCK_BYTES) // row_bytes))
    bounds = [0, *itertools.accumulate(largest.chunks[0])]
    starts = (range(start, stop, most_rows) for start, stop in itertools.pairwise(bounds))
    return [*itertools.chain.from_iterable(starts), bounds[-1]]


def _blocks(side: Matrix | None, edges: list[int], delayed: Any) -> list[Any]:
    if side is None:
        return [None] * (len(edges) - 1)
    if side.lazy is not None:
        chunks = (tuple(np.diff(edges).tolist()), -1)
        return list(side.lazy.rechunk(chunks).to_delayed().ravel())
    return [delayed(_Rows(side, *span), traverse=False) for span in itertools.pairwise(edges)]


class _Rows:
    """Rows of an argument that is in the caller's memory."""

    def __init__(self, side: Matrix, start: int, stop: int) -> None:
        self.values: Any = side.read(start, stop)
        if side.mask is not None:
            self.values = np.ma.masked_array(self.values, side.mask[start:stop])


def _batch_of(whole: Batch, first_row: int, blocks: Sequence[Any]) -> Batch:
    truth, scores, weights = (b.values if isinstance(b, _Rows) else b for b in blocks)
    batch = whole.with_rows(truth, scores, weights, first_row)
    # Kernels trust shapes, and Dask does not check that a block has the one declared.
    rows = {side.rows for side in (batch.truth, batch.scores, batch.weights) if side}
    if len(rows) > 1 or (batch.truth.columns, batch.scores.columns) != whole.widths:
        raise ValueError(f"The Dask blocks at row {first_row} lack the shape they declare.")
    return batch


def _measure_block(job: _Job, first_row: int, *blocks: Any) -> _Outcome:
    try:
        return measure(_batch_of(job.batch, first_row, blocks), job.plan)
    except ValueError as error:
        return ValueError(str(error))


def _merge(*outcomes: Any) -> _Outcome:
    return next((o for o in outcomes if isinstance(o, ValueError)), None) or merge(outcomes)


def _compute(task: Any, progress: bool) -> _Outcome:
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
