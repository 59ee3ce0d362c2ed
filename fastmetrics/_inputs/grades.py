"""Truth that holds grades of relevance, of which those from `min_grade` up are true.

A batch's truth, and the blocks read from it, hold the grades themselves. So whatever moves rows or
leaves cells out needs to know nothing of them. Only as a block becomes a `Piece` is it `decided`:
statistics then find 0/1 truth there as always, and the grades beside it.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fastmetrics._inputs.block import Block, Cells
from fastmetrics._inputs.conflicts import Fact, facts_of
from fastmetrics._inputs.lists import has_values
from fastmetrics._inputs.matrix import Matrix, Rows
from fastmetrics._inputs.rows import Csr, widen
from fastmetrics._support.types import Array


def facts_of_grades(min_grade: float, truth: Matrix) -> dict[str, str]:
    """Return what holds of graded truth as it was given, for the table of conflicts."""
    facts = facts_of(Fact.GRADES)
    if min_grade <= 0:
        facts[Fact.ZERO_IS_TRUE] = ""
    if min_grade > 1:
        facts[Fact.ONE_IS_FALSE] = ""
    names_labels = truth.lists is not None or truth.vocabulary is not None
    if names_labels and not has_values(truth):
        facts[Fact.TRUTH_WITHOUT_NUMBERS] = ""
    return facts


def as_grades(truth: Matrix) -> Matrix:
    """Return truth in which the repeated entries of a sparse matrix add up, as they do in SciPy."""
    if not truth.sparse:
        return truth
    return truth.then(partial(Matrix.reading, change=_with_sums))


def _with_sums(rows: Rows) -> Rows:
    return replace(rows, is_truth=False) if isinstance(rows, Csr) else rows


def decided(block: Block, min_grade: float, marker: int | None) -> Block:
    """Return a block of grades with 0/1 truth, and with the grades beside that.

    A grade that is `marker`, NaN or infinite stays as it is, to be left out or refused as any such
    truth is.
    """
    grades = block.truth
    if not isinstance(grades, Csr):
        grades = widen(grades)
        return replace(block, truth=_truth_of(grades, min_grade, marker), grades=grades)
    grades = replace(grades.canonical(), is_canonical=True)
    truth = replace(grades, data=_truth_of(grades.data, min_grade, marker), is_truth=True)
    return replace(block, truth=truth, grades=grades)


def _truth_of(grades: Array, min_grade: float, marker: int | None) -> Array:
    """Return 1 where a grade reaches `min_grade` and 0 where not, but for the odd ones."""
    grades = _as_numbers(grades)
    is_odd = None
    if grades.dtype.kind == "f":
        truth = (grades >= min_grade).view(np.uint8)
        is_finite = np.isfinite(grades)
        if not is_finite.all():
            is_odd = ~is_finite
    else:  # Integers are compared far sooner with an integer.
        truth = (grades >= math.ceil(min_grade)).view(np.uint8)
    if marker is not None:
        is_marked = grades == (np.float64(marker) if grades.dtype.kind == "f" else marker)
        is_odd = is_marked if is_odd is None else is_odd | is_marked
    if is_odd is None or not is_odd.any():
        return truth
    return np.where(is_odd, grades, truth)


def _as_numbers(grades: Array) -> Array:
    """Return grades with bytes in place of booleans."""
    return grades.view(np.uint8) if grades.dtype.kind == "b" else grades


def _stored(rows: Rows) -> Array:
    return rows.data if isinstance(rows, Csr) else rows


def with_grades(block: Block, convert: Callable[[Rows], Cells]) -> Cells:
    """Return the cells of a decided block, with their grades.

    `convert` gives the cells of some 0/1 truth beside the block's scores. Those that it leaves out
    may still have any grade here.
    """
    grades = block.grades
    assert grades is not None
    if not isinstance(block.scores, Csr):
        cells = convert(block.truth)
        cells.grades = of_every_cell(grades)
        return cells

    # A cell with a gain must be listed even if it is neither true nor scored.
    truth = _stored(block.truth)
    is_relevant = np.where((truth == 0) & (_stored(grades) > 0), 1, truth)
    relevant = replace(grades, data=is_relevant) if isinstance(grades, Csr) else is_relevant
    cells = convert(relevant)
    entries = cells.true_entries()
    positions = _positions_in(grades, cells, entries)
    cells.truth[entries] = truth[positions]
    cells.grades = np.zeros(len(cells.scores), _as_numbers(_stored(grades)).dtype)
    cells.grades[entries] = _stored(grades)[positions]
    return cells


def of_every_cell(grades: Rows) -> Array:
    """Return the grade of every cell, row after row. Sparse ones are made small first."""
    if not isinstance(grades, Csr):
        return _as_numbers(grades).ravel()
    gains = np.maximum(_as_numbers(grades.data), 0)
    with np.errstate(invalid="ignore"):
        as_bytes = gains.astype(np.uint8)
    narrowest = as_bytes if (as_bytes == gains).all() else gains
    return replace(grades, data=narrowest).to_dense().ravel()


def _positions_in(grades: Rows, cells: Cells, entries: Array) -> tuple[Array, ...]:
    """Return the index that finds some ascending entries of `cells` among the stored grades."""
    rows = np.arange(len(cells)).repeat(np.diff(entries.searchsorted(cells.indptr)))
    labels = cells.labels_of(entries)
    if not isinstance(grades, Csr):
        return rows, labels
    stored = grades.entry_rows() * grades.columns + grades.indices
    return (stored.searchsorted(rows * grades.columns + labels),)
