"""Which rows each model was scored on, and the doubt of models that were scored on different ones.

NaN or a mask in one model's scores leaves out rows that its rivals keep, and a difference then says
more about those rows than about the models. Equal counts do not show equal rows, so each model
keeps a digest of what it lacks. That takes a pass, but only if something was left out.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from fastmetrics._api.study_caveats import listed
from fastmetrics._engine.dask import is_lazy, on_workers
from fastmetrics._engine.pieces import blocks_of
from fastmetrics._engine.survey import runs_of_both
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.caveats import Caveat
from fastmetrics._inputs.findings import Census
from fastmetrics._inputs.target import CellTarget, RealTarget
from fastmetrics._support.types import Array

_CAUSES = ("ignored", "missing", "excluded")
# An odd number whose multiples spread over all 64 bits.
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HALF_OF_BITS = np.uint64(32)
_MIXING_ROUNDS = 3


class Gaps(NamedTuple):
    """Says what NaN or a mask left out of one model.

    Attributes
    ----------
    size, unit
        How many were left out, and whether those are rows or cells.
    emptied
        For each slice, or as one number for all, the rows of some weight that lost every cell.
    of_rows, of_cells
        Sums of hashes of where the gaps are. Sparse sides tell only the rows, and have no second.
    """

    size: int
    unit: str
    emptied: Array | int = 0
    of_rows: int = 0
    of_cells: int | None = 0

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """Return the gaps of all these parts of a batch."""
        of_cells = [part.of_cells for part in parts if part.of_cells is not None]
        return cls(
            size=sum(part.size for part in parts),
            unit=parts[0].unit,
            emptied=sum(part.emptied for part in parts),
            of_rows=sum(part.of_rows for part in parts) % 2**64,
            of_cells=sum(of_cells) % 2**64 if len(of_cells) == len(parts) else None,
        )


def find_gaps(batch: Batch, census: Census, codes: Array | None = None) -> Gaps:
    """Return the gaps of a valid batch that has this census. `codes` has each row's slice."""
    is_whole = batch.target.leaves_out_rows or batch.truth.columns == 1
    none = Gaps(0, "row" if is_whole else "cell")
    if not (census.missing or (census.ignored and _loses_cells(batch))):
        return none
    # Models may have the same labels in different orders.
    labels = batch.space.names or range(batch.truth.columns)
    label_hashes = _mixed(np.array(list(map(hash, labels)), np.int64))
    work = partial(_gaps_of_part, none, label_hashes, codes)
    batch = batch.with_options(progress=False)
    return on_workers(batch, work, Gaps.merge) if is_lazy(batch) else work(batch)


def scored_rows(batch: Batch, counts: Mapping[str, Array], gaps: Gaps) -> Array:
    """Return how many rows of each slice were scored, given the fields of `Census` by slice."""
    rows = counts["rows"] - counts.get("weightless", 0) - gaps.emptied
    if batch.target.leaves_out_rows:
        return rows - sum(counts.get(cause, 0) for cause in _CAUSES)
    return rows


def _loses_cells(batch: Batch) -> bool:
    """Return whether the batch's census counts the cells that are left out, and not the rows."""
    return isinstance(batch.target, CellTarget | RealTarget) and not batch.target.leaves_out_rows


def _gaps_of_part(none: Gaps, label_hashes: Array, codes: Array | None, batch: Batch) -> Gaps:
    """Return the gaps of some rows of a batch, by adding to the gaps of `none`."""
    parts = [none]
    emptied = [np.empty(0, np.intp)]
    for block in blocks_of(batch, as_read=True):
        for as_read, run in runs_of_both(block, batch.without_excluded(block)):
            causes = batch.target.left_out(as_read, run)
            if "missing" in causes:
                parts.append(_digested(causes["missing"], run.first_row, label_hashes, none.unit))
            if _loses_cells(batch):
                lost = sum(_by_row(causes[cause]) for cause in _CAUSES if cause in causes)
                is_emptied = lost >= batch.truth.columns
                if run.weights is not None:
                    is_emptied &= run.weights > 0
                emptied.append(run.first_row + np.flatnonzero(is_emptied))
    rows = np.concatenate(emptied)
    gaps = Gaps.merge(parts)
    if codes is None:
        return gaps._replace(emptied=len(rows))
    return gaps._replace(emptied=np.bincount(codes[rows], minlength=int(codes.max()) + 1))


def _digested(missing: Array, first_row: int, label_hashes: Array, unit: str) -> Gaps:
    """Return the gaps of a run of rows, given a mask of its missing cells or a count for each."""
    counts = _by_row(missing).astype(np.uint64)
    rows = np.flatnonzero(counts)
    row_hashes = _mixed(first_row + rows)
    of_cells = None
    if unit == "cell" and missing.ndim == 2:
        of_cells = int(row_hashes @ (missing[rows] @ label_hashes))
    of_rows = int(row_hashes @ counts[rows])
    return Gaps(int(counts.sum()), unit, of_rows=of_rows, of_cells=of_cells)


def _by_row(marked: Array) -> Array:
    return marked.sum(axis=1) if marked.ndim == 2 else marked


def _mixed(numbers: Array) -> Array:
    """Return a 64-bit hash of each integer."""
    hashes = numbers.astype(np.uint64) + _MULTIPLIER
    for _ in range(_MIXING_ROUNDS):
        hashes *= _MULTIPLIER
        hashes ^= hashes >> _HALF_OF_BITS
    return hashes


def caveats_of_gaps(of_models: Mapping[str, Gaps]) -> list[Caveat]:
    """Return a doubt if these models do not all lack the same rows and cells."""
    of_rows = {gaps.of_rows for gaps in of_models.values()}
    of_cells = {gaps.of_cells for gaps in of_models.values()} - {None}
    if len(of_rows) <= 1 and len(of_cells) <= 1:
        return []
    most_first = sorted(of_models, key=lambda name: -of_models[name].size)
    counts = listed(f"{of_models[name].size:,} for {name}" for name in most_first)
    unit = of_models[most_first[0]].unit
    text = (
        f"The models were scored on different {unit}s, so their values cannot be compared. The "
        f"{unit}s that NaN or a mask leaves out are {counts}. Keep only the {unit}s that every "
        "model scores, or fill in the missing scores."
    )
    return [Caveat("different_rows", text)]
