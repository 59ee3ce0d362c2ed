"""Work on Dask collections where their blocks are, and merge the outcomes in a tree.

A worker gets a *part*: a batch of the rows of one Dask block, with the target, the labels and the
options of the whole.
"""

import itertools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext, redirect_stdout
from typing import Any, TypeVar

import numpy as np

from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.matrix import Lazy, Matrix
from fastmetrics._inputs.products import Products
from fastmetrics._support.errors import require
from fastmetrics._support.limits import BLOCK_BYTES

Result = TypeVar("Result")

# How many tasks' results one task merges.
_FAN_IN = 8
# The truth, the scores, the weights and `exclude`.
_ARGUMENTS = 4


def is_lazy(batch: Batch) -> bool:
    """Return whether any argument of a batch is a Dask collection."""
    for argument in _arguments_of(batch):
        if argument is not None and argument.lazy is not None:
            return True
    return False


def _arguments_of(batch: Batch) -> tuple[Matrix | None, ...]:
    return batch.truth, batch.scores, batch.weights, batch.exclude


def on_workers(
    batch: Batch,
    work: Callable[..., Result],
    merge: Callable[[Sequence[Result]], Result],
    *extras: Matrix,
    least_cells: int = 0,
) -> Result:
    """Return the merged results of `work` on every part of a batch.

    `work` takes a part, and the same rows of each of `extras`. Parts are joined until they have
    `least_cells`.
    """
    _, tasks = _tasks_of_parts(batch, work, extras, least_cells)
    result: Result = _merged(tasks, merge, progress=batch.options.progress)
    return result


def _delayed() -> Any:
    return require("dask", "Scoring Dask arrays").delayed


def _tasks_of_parts(
    batch: Batch, work: Callable[..., Any], extras: Sequence[Matrix], least_cells: int
) -> tuple[list[int], list[Any]]:
    """Return the first row of each part and the end, and a task that does `work` on each part."""
    delayed = _delayed()
    arguments = (*_arguments_of(batch), *extras)
    edges = _row_edges(arguments, batch.rows)
    joined = max(1, least_cells * len(edges) // (batch.rows * batch.scores.columns))
    if isinstance(batch.scores.read, Products):
        joined = 1  # Their last bits follow the parts, which must be the same in every pass.
    edges = [*edges[:-1:joined], edges[-1]]

    job = delayed(_Job(batch, work), traverse=False)
    tasks = [
        delayed(_work)(job, first_row, *blocks)
        for first_row, blocks in _delayed_blocks(arguments, edges, delayed)
    ]
    return edges, tasks


def _merged(tasks: list[Any], merge: Callable[..., Any], *, progress: bool) -> Any:
    """Compute tasks and merge their results in a tree, or raise the error of the first bad one."""
    delayed = _delayed()
    merging = delayed(_Function(merge), traverse=False)
    while len(tasks) > 1:
        runs = [tasks[first : first + _FAN_IN] for first in range(0, len(tasks), _FAN_IN)]
        tasks = [delayed(_merge)(merging, *run) for run in runs]
    result = _compute(tasks[0], progress=progress)
    if isinstance(result, ValueError):
        raise result
    return result


class HeldParts:
    """What `read` makes of each part of a valid batch, which stays on the workers.

    `read` is called as the `work` of `on_workers` is. `edges` has each part's first row, and the
    end.
    """

    def __init__(self, batch: Batch, read: Callable[..., Any], *extras: Matrix) -> None:
        self.edges, tasks = _tasks_of_parts(batch, read, extras, least_cells=0)
        self._held = require("dask", "Scoring Dask arrays").persist(*tasks)

    def work_on(
        self,
        make: Callable[[], Any],
        shares: Mapping[int, Callable[[Any], Any]],
        work: Callable[[Any, Any], Any],
        merge: Callable[..., Any],
    ) -> Any:
        """Return the merged results of `work` on what some parts hold, and on their shares.

        One task calls `make`. By the number of each part, `shares` has a function that takes that
        part's share of what was made, so that no more is sent to it.
        """
        delayed = _delayed()
        made = delayed(_apply)(_Function(make))
        tasks = [
            delayed(_apply)(
                _Function(work), self._held[part], delayed(_apply)(_Function(cut), made)
            )
            for part, cut in shares.items()
        ]
        return _merged(tasks, merge, progress=False)


class _Function:
    """A function with its arguments, wrapped so that Dask leaves them be."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function


def _apply(wrapped: _Function, *arguments: Any) -> Any:
    """Call a function. An error travels as a value, as in `_work`."""
    for argument in arguments:
        if isinstance(argument, ValueError):
            return argument
    try:
        return wrapped.function(*arguments)
    except ValueError as error:
        return error.with_traceback(None)


def fetched_parts(batch: Batch) -> Iterator[Batch]:
    """Yield the parts of a batch in this process, computing one at a time."""
    dask = require("dask", "Scoring Dask arrays")
    job = _Job(batch)
    arguments = _arguments_of(batch)
    edges = _row_edges(arguments, batch.rows)
    for first_row, blocks in _delayed_blocks(arguments, edges, dask.delayed):
        yield job.part(first_row, dask.compute(*blocks))


class _Job:
    """What a worker needs besides its blocks. Dask would take a tuple or a dataclass apart."""

    def __init__(self, batch: Batch, work: Any = None) -> None:
        self.work = work
        self._batch = batch.without_data().with_options(threads=1, progress=False)
        self._truth_steps = _steps_of(batch.truth)
        self._score_steps = _steps_of(batch.scores)
        self._exclude_steps = _steps_of(batch.exclude)

    def part(self, first_row: int, blocks: Sequence[Any]) -> Batch:
        """Return the batch of a block of each argument, in the columns of the whole."""
        truth, scores, weights, exclude = map(_unwrapped, blocks)
        whole = self._batch
        part = whole.with_rows(truth, scores, weights, exclude=exclude, first_row=first_row)
        for step in self._truth_steps:
            part.truth = step(part.truth)
        for step in self._score_steps:
            part.scores = step(part.scores)
        for step in self._exclude_steps:
            assert part.exclude is not None
            part.exclude = step(part.exclude)

        # Kernels trust shapes, and Dask does not check that a block has the one declared.
        heights = {argument.rows for argument in _arguments_of(part) if argument is not None}
        widths = (part.truth.columns, part.scores.columns)
        if len(heights) > 1 or widths != (whole.truth.columns, whole.scores.columns):
            raise ValueError(f"The Dask blocks at row {first_row} lack the shape they declare.")
        return part


def _steps_of(argument: Matrix | None) -> Sequence[Callable[[Matrix], Matrix]]:
    if argument is None or argument.lazy is None:
        return ()
    return argument.lazy.steps


def _row_edges(arguments: Sequence[Matrix | None], rows: int) -> list[int]:
    """Return the first row of each part, and the end.

    Parts follow the chunks of the largest argument, and are split where whole rows of some argument
    would be too large.
    """
    lazy = [each.lazy for each in arguments if each is not None and each.lazy is not None]
    largest = max(lazy, key=_row_bytes)
    most_rows = rows
    for argument in lazy:
        row_chunks, column_chunks = argument.chunks
        if len(column_chunks) > 1 or argument is not largest:
            chunk_bytes = argument.itemsize * max(row_chunks) * max(column_chunks)
            fitting_rows = max(chunk_bytes, BLOCK_BYTES) // _row_bytes(argument)
            most_rows = min(most_rows, max(1, fitting_rows))
    bounds = [0, *itertools.accumulate(largest.chunks[0])]
    edges: list[int] = []
    for start, stop in itertools.pairwise(bounds):
        edges += range(start, stop, most_rows)
    return [*edges, bounds[-1]]


def _row_bytes(argument: Lazy) -> int:
    return argument.itemsize * sum(argument.chunks[1])


def _delayed_blocks(
    arguments: Sequence[Matrix | None], edges: list[int], delayed: Any
) -> Iterator[tuple[int, tuple[Any, ...]]]:
    """Yield the first row of each part, and a delayed block of each argument."""
    by_argument = [_blocks_between(argument, edges, delayed) for argument in arguments]
    return zip(edges[:-1], zip(*by_argument, strict=True), strict=True)


def _blocks_between(argument: Matrix | None, edges: list[int], delayed: Any) -> list[Any]:
    if argument is None:
        return [None] * (len(edges) - 1)
    if argument.lazy is not None:
        return argument.lazy.blocks(edges)
    return [
        delayed(_LocalRows(argument, start, stop), traverse=False)
        for start, stop in itertools.pairwise(edges)
    ]


class _LocalRows:
    """Rows of an argument that is in the caller's memory, wrapped so that Dask leaves them be."""

    def __init__(self, argument: Matrix, start: int, stop: int) -> None:
        read = argument.read
        self.values: Any
        if isinstance(read, Products):
            self.values = read.unmultiplied(start, stop)
        else:
            self.values = read(start, stop)
        if argument.mask is not None:
            self.values = np.ma.masked_array(self.values, argument.mask[start:stop])


def _unwrapped(block: Any) -> Any:
    return block.values if isinstance(block, _LocalRows) else block


def _work(job: _Job, first_row: int, *blocks: Any) -> Any:
    """Do the job on one part. An error travels as a value, so that the first bad row's wins."""
    try:
        part = job.part(first_row, blocks[:_ARGUMENTS])
        return job.work(part, *map(_unwrapped, blocks[_ARGUMENTS:]))
    except ValueError as error:
        return error.with_traceback(None)


def _merge(merging: _Function, *results: Any) -> Any:
    for result in results:
        if isinstance(result, ValueError):
            return result
    return merging.function(results)


def _compute(task: Any, *, progress: bool) -> Any:
    """Compute a task, with the progress bar of whichever scheduler runs it."""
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
