"""Renumber the labels of a small batch, so that its cost does not follow the number of labels."""

from dataclasses import replace

import numpy as np

from fastmetrics._engine.totals import LabelSums, Total
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.matrix import Matrix, from_array, from_csr
from fastmetrics._inputs.rows import Csr, widen
from fastmetrics._support.limits import MAX_LABELS
from fastmetrics._support.types import MULTICLASS, Array

_FEWEST_LABELS = 1 << 14
_BYTES_PER_LABEL = 2  # of input; above this, sorting the ids costs more than whole tables


def renumber(batch: Batch) -> tuple[Batch, Array, int] | None:
    """The batch over the labels it uses, their ids, and the full number; None if not worthwhile.

    One more label, the last, stands for all the others.
    """
    sides = (batch.truth, batch.scores)
    nbytes = batch.truth.nbytes + batch.scores.nbytes
    if (
        (batch.labels or MAX_LABELS) < max(_FEWEST_LABELS, nbytes // _BYTES_PER_LABEL)
        or not all(side.sparse or (side.columns == 1 and side.mask is None) for side in sides)
        or batch.options.labels is not None
        or batch.truth.rows > batch.block_rows()
        or batch.threshold.predicts_absent.any() != batch.threshold.predicts_absent.all()
    ):
        return None
    block = next(batch.blocks())
    if batch.labels is None and _largest_id(block) < max(_FEWEST_LABELS, nbytes):
        return None
    batch.rules.check(block)  # while errors can still name the caller's columns
    ignored = batch.options.ignore_index
    truth, scores = (s if isinstance(s, Csr) else _ids(s) for s in (block.truth, block.scores))
    options = batch.options
    if isinstance(truth, np.ndarray):
        truth[truth == ignored] = np.nan
        options = replace(options, omit_nan=True, ignore_index=None)
        if isinstance(scores, np.ndarray):
            truth[np.isnan(scores)] = np.nan
            scores[np.isnan(truth)] = np.nan
    elif batch.task == MULTICLASS and (ignored is not None or isinstance(scores, np.ndarray)):
        return None
    used = [s.indices if isinstance(s, Csr) else s[~np.isnan(s)] for s in (truth, scores)]
    if batch.task == MULTICLASS and isinstance(scores, Csr):
        used.append(np.zeros(1))  # the arg-max of a row without scores
    ids, numbers = np.unique(np.concatenate(used).astype(np.int64), return_inverse=True)
    labels = batch.labels or int(ids.max(initial=-1)) + 1
    if not 0 < len(ids) < labels:
        return None
    by_side = np.split(numbers, np.cumsum([len(side) for side in used[:2]]))
    renumbered = [_with_numbers(s, by_side[n], len(ids) + 1) for n, s in enumerate((truth, scores))]
    columns = np.append(ids, 0)
    thresholded = batch.task != MULTICLASS and options.top_k is None
    small = replace(
        batch,
        truth=renumbered[0],
        scores=renumbered[1],
        options=options.only(columns),
        exclude=None,
        labels=len(columns),
        widths=(renumbered[0].columns, renumbered[1].columns),
        unlisted_labels=labels - len(columns),
        threshold=batch.threshold.only(columns) if thresholded else batch.threshold,
        rules=replace(batch.rules, classes=len(columns), ignore_index=options.ignore_index),
    )
    return small, ids, labels


def _with_numbers(side: Array | Csr, numbers: Array, labels: int) -> Matrix:
    if isinstance(side, Csr):
        return from_csr(replace(side, indices=numbers, columns=labels, is_canonical=False))
    side[~np.isnan(side)] = numbers
    return from_array(side, "ids")


def with_all_labels(total: Total, ids: Array, labels: int) -> Total:
    if not isinstance(total, LabelSums):
        return total
    return LabelSums(total.table[:, :-1], total.table[:, -1], ids, labels, total.unbounded)


def _ids(column: Array) -> Array:
    return widen(column)[:, 0].astype(np.float64)


def _largest_id(block: Block) -> float:
    sides = [side for side in (block.truth, block.scores) if not isinstance(side, Csr)]
    return max(float(np.fmax.reduce(widen(side), axis=None)) for side in sides)
