"""Decide whether a batch is read as shortlists, and give it in that form.

Products gain because they need never be whole rows. Dense scores with `exclude` gain because
marking the excluded cells would copy both sides.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastmetrics._engine.dask import is_lazy
from fastmetrics._engine.pieces import PIECE_ROWS, BlockSource, parts_of
from fastmetrics._engine.shortlists.filling import Filler
from fastmetrics._engine.shortlists.kernels import VACANT, Skipped
from fastmetrics._engine.shortlists.whole_rows import Entries
from fastmetrics._engine.statistic import Plan, ReadsTop
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block, dense
from fastmetrics._inputs.conversion import as_floats, listed_cells
from fastmetrics._inputs.matrix import Matrix, Rows, piece_rows
from fastmetrics._inputs.nonzero import canonical_rows
from fastmetrics._inputs.products import Products
from fastmetrics._inputs.rows import Csr, as_csr, widen
from fastmetrics._support.arrays import offsets
from fastmetrics._support.types import Array

# A smaller batch is one block of whole rows, which needs fewer steps.
_MOST_CELLS_READ_WHOLE = 1 << 20
# An entry of a shortlist costs as much as so many cells of a whole row of products, and as so many
# of a dense row from which `exclude` is taken. A shortlist itself costs as much as so many entries.
_LEAST_SAVING = 32
_LEAST_SAVING_IF_DENSE = 8
_ENTRIES_OF_A_ROW = 4
# The queries of a block, for which every item is read once, and the most values that they have.
_BLOCK_QUERIES = 1 << 13
_QUERY_CELLS = 1 << 22
# The cells of a dense truth or `exclude` that are searched at once for those that are not 0.
_SEARCHED_CELLS = 1 << 25
_SAMPLED_CELLS = 1 << 16
_BYTES_PER_ENTRY = 8


def shortlisted(batch: Batch, plan: Plan) -> Batch:
    """Return a batch whose scores are shortlists, if those serve the plan and pay, or else this.

    Its rows can be read only through `blocks_of`.
    """
    if batch.exclude is None and not isinstance(batch.scores.read, Products):
        return batch
    if not _can_be_shortlisted(batch):
        return batch
    readers = plan.offering(ReadsTop)
    depths = [statistic.depth_read(batch) for statistic in readers]
    if len(readers) < len(plan) or None in depths:
        return batch
    k = min(max(filter(None, depths), default=1), batch.scores.columns)
    if not _pays(batch, k):
        return batch

    counts_excluded = any(statistic.counts_excluded(batch) for statistic in readers)
    source = _Shortlister(batch, k, counts_excluded=counts_excluded)
    scores = replace(
        batch.scores,
        read=source,
        nbytes=batch.rows * k * _BYTES_PER_ENTRY,
        sparse=True,
        in_memory=False,
    )
    truth = replace(batch.truth, sparse=not batch.truth.is_vector)
    return replace(batch, truth=truth, scores=scores)


def _can_be_shortlisted(batch: Batch) -> bool:
    """Return whether a batch is large, has a score in every cell, and leaves out none for NaN."""
    scores = batch.scores
    if (
        scores.sparse
        or scores.is_vector
        or batch.cells <= _MOST_CELLS_READ_WHOLE
        or batch.space.follows_rows
    ):
        return False
    if batch.target.min_grade is not None and batch.target.min_grade <= 0:
        return False  # Cells that the truth does not list are true.
    if batch.truth.mask is not None or scores.mask is not None:
        return False
    return isinstance(scores.read, Products) or not (batch.options.omit_nan or is_lazy(batch))


def _pays(batch: Batch, k: int) -> bool:
    """Return whether shortlists that are k deep cost less than whole rows."""
    columns = batch.scores.columns
    entries = k + _ENTRIES_OF_A_ROW
    if isinstance(batch.scores.read, Products):
        return entries * _LEAST_SAVING <= columns
    if not batch.target.leaves_out_rows:
        rows = min(batch.rows, max(1, _SAMPLED_CELLS // columns))
        entries += len(as_csr(batch.truth.read(0, rows)).data) // rows
    return entries * _LEAST_SAVING_IF_DENSE <= columns


class _Shortlister(BlockSource):
    """Reads a batch as blocks whose scores are shortlists, k deep.

    Unless a statistic `counts_excluded`, only the excluded cells that the truth lists can change a
    result, and the others are never marked.
    """

    def __init__(self, whole: Batch, k: int, *, counts_excluded: bool) -> None:
        self.whole = whole
        self._k = k
        self._counts_excluded = counts_excluded

    def blocks(self) -> Iterator[Block]:
        """Yield the blocks in order, as they are before `exclude` is taken out."""
        filler = Filler(self._k, self.whole.cells, self.whole.options.threads)
        for part in parts_of(self.whole):
            for start, stop in part.spans(self._block_rows(part)):
                yield self._block(part, start, stop, filler)

    def _block_rows(self, batch: Batch) -> int:
        """Return how many rows to read at once, so that the shortlists and any copy stay small."""
        scores = batch.scores
        limits = [PIECE_ROWS // self._k]
        if isinstance(scores.read, Products):
            limits += [_BLOCK_QUERIES, _QUERY_CELLS // scores.read.width]
        elif _is_read_in_place(dense(scores.read(0, min(2, scores.rows)))):
            limits.append(scores.block_rows)
        else:
            limits += [scores.block_rows, piece_rows(scores.columns)]
        for side in batch.truth, batch.exclude:
            if side is not None:
                limits.append(side.block_rows)
            if side is not None and not side.sparse:
                limits.append(_SEARCHED_CELLS // side.columns)
        return max(1, min(limits))

    def _block(self, batch: Batch, start: int, stop: int, filler: Filler) -> Block:
        """Return the rows from `start` up to `stop` of the whole, or of one of its parts."""
        threads = batch.options.threads
        truth = batch.read_side(batch.truth, start, stop)
        truth = dense(truth) if batch.truth.is_vector else canonical_rows(truth, threads)
        exclude = None if batch.exclude is None else as_csr(batch.exclude.read(start, stop))
        skipped = Skipped(*_listed(truth, batch.scores.columns), *_excluded(exclude, stop - start))

        read = batch.scores.read
        if isinstance(read, Products):
            kept = filler.of_products(read, start, stop, skipped)
        else:
            kept, has_nan = filler.of_scores(as_floats(dense(read(start, stop))), skipped)
            if has_nan:  # It is no fault in a cell that is left out.
                for run in batch.read(start, stop).runs():
                    batch.check(batch.without_excluded(run))

        scores = _as_sparse(kept, skipped, self._k, batch.scores)
        block = Block(
            truth=truth,
            scores=scores,
            weights=batch.read_weights(start, stop),
            first_row=batch.first_row + start,
            omit_nan=batch.options.omit_nan,
            exclude=exclude,
        )
        # Only all of a row's exclusions can show that it has no cell left.
        has_emptied_row = (np.diff(scores.indptr) == np.diff(skipped.listed_indptr)).any()
        if exclude is not None and not (self._counts_excluded or has_emptied_row):
            block.decisive_exclude = _listed_and_excluded(kept, skipped, exclude)
        return block


def _is_read_in_place(scores: Array) -> bool:
    return scores.dtype in (np.float32, np.float64) and scores.flags.c_contiguous


def _listed(truth: Rows, labels: int) -> tuple[Array, Array]:
    """Return the `indptr` and columns of the cells that the truth lists. Bad ids list none."""
    if isinstance(truth, Csr):
        return _for_kernel(truth.indptr, truth.indices)
    ids = widen(truth)[:, 0].astype(np.float64)
    is_label = (ids >= 0) & (ids < labels)
    return _for_kernel(offsets(is_label), ids[is_label])


def _excluded(exclude: Csr | None, rows: int) -> tuple[Array, Array]:
    """Return the `indptr` and the ascending columns of the excluded cells of so many rows."""
    if exclude is None:
        return _for_kernel(np.zeros(rows + 1), np.empty(0))
    if exclude.data.all():
        exclude = exclude.canonical()
        return _for_kernel(exclude.indptr, exclude.indices)
    cells = listed_cells(exclude)
    return _for_kernel(offsets(np.bincount(cells.rows, minlength=rows)), cells.columns)


def _for_kernel(indptr: Array, columns: Array) -> tuple[Array, Array]:
    return np.ascontiguousarray(indptr, np.int64), np.ascontiguousarray(columns, np.int32)


def _as_sparse(kept: Entries, skipped: Skipped, k: int, scores: Matrix) -> Csr:
    """Return shortlists that are k deep as rows of sparse scores."""
    indptr = skipped.listed_indptr + k * np.arange(len(skipped.listed_indptr))
    columns = kept.columns
    values = kept.scores
    is_filled = columns != VACANT
    if not is_filled.all():
        indptr = offsets(is_filled)[indptr]
        columns = columns[is_filled]
        values = values[is_filled]
    return Csr(
        indptr=indptr.astype(np.int32),
        indices=columns,
        data=values,
        columns=scores.columns,
        is_truth=False,
        argument=scores.argument,
        is_canonical=True,
    )


def _listed_and_excluded(kept: Entries, skipped: Skipped, exclude: Csr) -> Csr:
    """Return the part of `exclude` that the truth lists."""
    entries = np.flatnonzero(kept.is_excluded)
    return replace(
        exclude,
        indptr=entries.searchsorted(skipped.listed_indptr),
        indices=skipped.listed_columns[entries],
        data=np.ones(len(entries), np.uint8),
        ranks=None,
        is_canonical=True,
    )
