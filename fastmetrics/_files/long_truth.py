"""What the values of a long table mean, where it is the truth, training truth or exclusions.

A value is a grade if `--min-grade` or the file's convention says so. Otherwise any value above 0
is just true. Ratings would then all count alike, so that is never done in silence.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastmetrics._files.cells import counted, listed
from fastmetrics._files.conventions import RUN
from fastmetrics._files.flags import Flags
from fastmetrics._files.long_table import NO_CODE, LongTable
from fastmetrics._inputs import trec
from fastmetrics._inputs.matrix import Matrix, from_csr
from fastmetrics._inputs.rows import Csr
from fastmetrics._support.types import MULTILABEL


class LongTruth(NamedTuple):
    """The truth's matrix, its lowest true grade if it has grades, and whether some were dropped."""

    matrix: Matrix
    min_grade: float | None = None
    has_lost_grades: bool = False


def read_truth(
    table: LongTable, rows: Mapping[str, int], columns: Mapping[str, int], flags: Flags
) -> LongTruth:
    """Return the truth as grades if it is said to have them, and otherwise as 0/1 cells."""
    convention = table.view.convention
    has_grades = table.count_grades() > 0
    is_graded = convention is not None and convention.is_graded and flags.task in (None, MULTILABEL)
    min_grade = flags.min_grade
    if min_grade is None and is_graded and has_grades:  # 0 and 1 are the same either way.
        min_grade = trec.MIN_GRADE
    if min_grade is not None and min_grade > 1 and table.values is None:
        raise ValueError(
            f"{table.view.name} has no column of grades, so no line would reach --min-grade. "
            f"Choose one with {table.view.file.path}:KEY,LABEL,VALUE."
        )
    if min_grade is not None:
        return LongTruth(table.matrix(rows, columns, is_truth=True), min_grade)

    if table.values is not None and (table.values > 1).any():
        table.reading.doubt(
            f"{table.view.name} has values above 1, which count as just true. If they are grades "
            "or ratings, pass --min-grade with the lowest that is relevant. If every line is "
            f"just true, choose {table.view.file.path}:KEY,LABEL."
        )
    return LongTruth(true_cells(table, rows, columns), has_lost_grades=has_grades)


def true_cells(table: LongTable, rows: Mapping[str, int], columns: Mapping[str, int]) -> Matrix:
    """Return a table as 0/1 cells, which are true where its value is above 0."""
    matrix = table.matrix(rows, columns, is_truth=True)
    if table.values is None:
        return matrix
    entries = matrix.read(0, matrix.rows)
    assert isinstance(entries, Csr)
    is_missing = np.isnan(entries.data)
    grades = np.count_nonzero((entries.data != 0) & (entries.data != 1) & ~is_missing)
    if grades:
        table.reading.note(
            f"{table.view.name} has {counted(int(grades), 'value')} other than 0 and 1. Those "
            "above 0 count as just true, and the others as false."
        )
    is_true = np.where(is_missing, np.nan, entries.data > 0)
    return from_csr(replace(entries, data=is_true.astype(np.float32)))


def excluded_cells(table: LongTable, rows: Mapping[str, int], columns: Mapping[str, int]) -> Matrix:
    """Return the cells that a table excludes, and count the lines that name none."""
    name = table.view.name
    if table.view.convention == RUN:  # It has retrieved a document whatever the score's sign.
        table = replace(table, values=None)
    has_row = table.keys.positions_in(rows) != NO_CODE
    unused = np.count_nonzero(~has_row | (table.labels.positions_in(columns) == NO_CODE))
    if not has_row.any():
        table.reading.doubt(
            f"{name} excludes nothing: it has the keys {listed(table.keys.texts, 3)}, and the "
            f"truth {listed(list(rows), 3)}. Beside long tables, each line is a key and a label."
        )
    elif unused:
        lines = counted(int(unused), "line")
        table.reading.note(f"{name}: left out {lines} whose key or label no other file has.")
    if table.values is not None and (table.values[table.labels.codes != NO_CODE] <= 0).any():
        table.reading.remark(
            f"{name}: a line whose value is not above 0 excludes nothing. To exclude every line, "
            f"choose just {table.view.file.path}:KEY,LABEL."
        )
    return true_cells(table, rows, columns)
