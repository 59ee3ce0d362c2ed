"""Cut a batch down to some of its labels.

A small batch over millions of labels is cut down to the ones that it uses, so that its cost follows
its size. A slice is cut down likewise where the labels are those in use, so that it equals a
separate call.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastmetrics._engine.totals import LabelSums, Totals
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.labels import Choice, LabelSpace, is_among
from fastmetrics._inputs.matrix import Rows
from fastmetrics._inputs.rows import Csr, widen
from fastmetrics._inputs.target import Decision
from fastmetrics._support.arrays import offsets
from fastmetrics._support.limits import MAX_LABELS
from fastmetrics._support.types import Array

_FEWEST_LABELS = 1 << 14
# With more bytes of input than this for each label, sorting the ids costs more than whole tables.
_BYTES_PER_LABEL = 2


class SmallBatch(NamedTuple):
    """A batch over just the labels that another uses, and one more that stands for all the others.

    Attributes
    ----------
    batch
        That batch.
    used, width
        The ids of the labels in use, and the number of all the labels.
    as_read, block
        The rows in the caller's columns, before and after `exclude` was taken out.
    """

    batch: Batch
    used: Array
    width: int
    as_read: Block
    block: Block

    def restored(self, totals: Totals) -> Totals:
        """Return the totals of the small batch as those of the whole."""
        restored = dict(totals)
        for name, total in totals.items():
            if isinstance(total, LabelSums):
                restored[name] = LabelSums(
                    table=total.table[:, :-1],
                    rest=total.table[:, -1],
                    ids=self.used,
                    labels=self.width,
                    unbounded=total.unbounded,
                )
        return restored


def renumber(batch: Batch) -> SmallBatch | None:
    """Return the batch over the labels that it uses, or None if that is not worthwhile."""
    nbytes = batch.truth.nbytes + batch.scores.nbytes
    if (batch.space.width or MAX_LABELS) < max(_FEWEST_LABELS, nbytes // _BYTES_PER_LABEL):
        return None
    if not _can_be_renumbered(batch):
        return None
    as_read = batch.read(0, batch.rows)
    block = batch.without_excluded(as_read)
    if batch.space.width is None and _largest_id(block) < max(_FEWEST_LABELS, nbytes):
        return None
    batch.check(block)  # Errors can still name the caller's columns.
    in_all_columns = block

    target = batch.target
    if not isinstance(block.truth, Csr):
        block = _with_nan_for_ignored(block, target.marker)
        target = replace(target, ignored=(), has_exclusions=False)
    elif target.decision is Decision.ARG_MAX and not _are_plain_one_hot(block, target.marker):
        return None
    true_ids = _ids_in(block.truth)
    used, positions = np.unique(
        np.concatenate([true_ids, _ids_in(block.scores)]), return_inverse=True
    )
    used = used.astype(np.int64)
    width = batch.space.width or int(used.max(initial=-1)) + 1
    if not 0 < len(used) < width:
        return None

    space = batch.space.for_small_batch(used, width)
    small = _with_space(batch, space, np.append(used, 0))
    small.target = target
    block = replace(
        block,
        truth=_with_ids(block.truth, positions[: len(true_ids)], width=len(used) + 1),
        scores=_with_ids(block.scores, positions[len(true_ids) :], width=len(used) + 1),
    )
    return SmallBatch(small.with_block(block), used, width, as_read, in_all_columns)


def _can_be_renumbered(batch: Batch) -> bool:
    """Return whether a batch is one block of ids, and one label can stand for all unused ones."""
    for side in batch.truth, batch.scores:
        if not (side.sparse or (side.is_vector and side.mask is None)):
            return False
    predicts_absent = batch.threshold.predicts_absent
    return batch.rows <= batch.block_rows() and predicts_absent.any() == predicts_absent.all()


def _are_plain_one_hot(block: Block, marker: int | None) -> bool:
    """Return whether one-hot rows ignore no class, and are beside scores that are sparse too."""
    return marker is None and isinstance(block.scores, Csr)


def _largest_id(block: Block) -> float:
    vectors = [side for side in (block.truth, block.scores) if not isinstance(side, Csr)]
    return max(float(np.fmax.reduce(widen(vector), axis=None)) for vector in vectors)


def _with_nan_for_ignored(block: Block, marker: int | None) -> Block:
    """Return a block of true ids in which a row that is left out has NaN for each of its ids."""
    assert not isinstance(block.truth, Csr)
    truth = widen(block.truth).astype(np.float64)
    truth[truth == marker] = np.nan
    scores = block.scores
    if not isinstance(scores, Csr):
        scores = widen(scores).astype(np.float64)
        truth[np.isnan(scores)] = np.nan
        scores[np.isnan(truth)] = np.nan
    return replace(block, truth=truth, scores=scores, omit_nan=True)


def _ids_in(side: Rows) -> Array:
    if isinstance(side, Csr):
        return side.indices
    return side[~np.isnan(side)]


def _with_ids(side: Rows, ids: Array, *, width: int) -> Rows:
    """Return a side with other ids in place of those that `_ids_in` gives."""
    if isinstance(side, Csr):
        return replace(side, indices=ids, columns=width, is_lists=True)
    renumbered = widen(side).astype(np.float64)
    renumbered[~np.isnan(renumbered)] = ids
    return renumbered


def _with_space(batch: Batch, space: LabelSpace, columns: Array | slice) -> Batch:
    """Return a batch, still with its old rows, in a space that is made of these of its columns."""
    options = batch.options.only(columns, uses_threshold=batch.decision is Decision.THRESHOLD)
    return replace(batch, options=options, space=space)


def with_labels(batch: Batch, columns: Array) -> Batch:
    """Return a batch without rows whose labels are these ascending columns, as if no other existed.

    `block_among` gives it rows. Without any column, it has a spare one, as a call would.
    """
    whole = batch.space
    if len(columns):
        space = replace(whole.only(columns), follows_rows=True, is_open=whole.is_open)
        narrow = _with_space(batch, space, columns)
    else:
        space = LabelSpace(1, follows_rows=True, is_open=whole.is_open, spare=1)
        narrow = _with_space(batch, space, np.zeros(1, np.int64))
    narrow.target = batch.target.among(columns)
    return narrow.without_data()


def with_first_labels(batch: Batch, count: int) -> Batch:
    """Return `with_labels` of the first so many ids, in time that does not follow their number."""
    whole = batch.space
    if not count:
        return with_labels(batch, np.empty(0, np.int64))
    chosen = None if whole.chosen is None else Choice(whole.columns_of(whole.chosen, "labels"))
    space = LabelSpace(
        width=count,
        chosen=chosen,
        ignored=tuple(column for column in whole.ignored if column < count),
        follows_rows=True,
        is_open=whole.is_open,
    )
    return _with_space(batch, space, slice(count)).without_data()


def block_within(block: Block, count: int) -> Block:
    """Return `block_among` the first so many ids, which include all that its sides have."""
    width = max(1, count)
    exclude = block.exclude
    if exclude is not None:
        exclude = _sparse_within(_only_entries(exclude, exclude.indices < count), width)
    truth, scores = (
        _sparse_within(side, width) if isinstance(side, Csr) else side
        for side in (block.truth, block.scores)
    )
    return replace(block, truth=truth, scores=scores, exclude=exclude)


def _sparse_within(rows: Csr, width: int) -> Csr:
    return replace(rows, columns=width, is_lists=True)


def _only_entries(rows: Csr, is_kept: Array) -> Csr:
    return rows if is_kept.all() else rows._with_entries(offsets(is_kept)[rows.indptr], is_kept)


def block_among(block: Block, columns: Array, width: int) -> Block:
    """Return a block whose labels are numbered by their positions among these ascending columns.

    Its sparse matrices get `width` columns, and lose the entries of other labels. A vector keeps a
    value that is no such label, since that is left out or refused.
    """
    exclude = None if block.exclude is None else _sparse_among(block.exclude, columns, width)
    return replace(
        block,
        truth=_side_among(block.truth, columns, width),
        scores=_side_among(block.scores, columns, width),
        exclude=exclude,
    )


def _side_among(side: Rows, columns: Array, width: int) -> Rows:
    if isinstance(side, Csr):
        return _sparse_among(side, columns, width)
    ids = widen(side)
    return np.where(is_among(ids, columns), columns.searchsorted(ids), ids)


def _sparse_among(rows: Csr, columns: Array, width: int) -> Csr:
    positions = columns.searchsorted(rows.indices)
    is_kept = np.append(columns, -1)[positions] == rows.indices
    rows = _only_entries(rows, is_kept)
    # As lists, it stays a matrix even if one column is left.
    return replace(rows, indices=positions[is_kept], columns=width, is_lists=True)
