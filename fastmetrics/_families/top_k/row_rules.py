"""What the metrics of each row's top and of whole rows share: empty rows, and the doubt of ties.

An *empty* row has no true label. Every one of these metrics treats the same rows as empty, so one
count serves them all.
"""

from typing import TypeAlias

import numpy as np

from fastmetrics._engine.by_group import GroupScores, GroupSums, Scoring, quotients
from fastmetrics._engine.metric import Score
from fastmetrics._engine.pieces import RowSet
from fastmetrics._engine.row_sums import RowSink
from fastmetrics._engine.totals import NOTED, FinishedState, Key, Sums
from fastmetrics._inputs.caveats import FEWEST_ROWS
from fastmetrics._inputs.options import Options
from fastmetrics._support.arrays import check_finite
from fastmetrics._support.errors import option, say
from fastmetrics._support.types import Array

# What some rows add to a metric: their numerators, and their denominators or one for them all.
Ratios: TypeAlias = tuple[Array, Array | float]
# The total of a formula is its numerator and its denominator.
RATIO = (2,)
EMPTY_ROWS = Key[Sums](f"{NOTED}empty rows")
OPTIONS_READ = frozenset(["empty_rows", "ties"])

# Ties decide a value if their order can move it by this much, and by this share of it.
_LEAST_TIE_GAP = 0.05
_LEAST_TIE_SHARE = 0.2


class RatioSink:
    """Passes the ratios of some rows to a sink, less any that are skipped, and notes empty rows."""

    def __init__(self, sink: RowSink, rows: RowSet, true_counts: Array, options: Options) -> None:
        self._sink = sink
        self._rows = rows
        self._kept: Array | None = None
        empty_rows = len(true_counts) - int(np.count_nonzero(true_counts))
        if empty_rows:
            sink.note(EMPTY_ROWS, rows, true_counts == 0)
        if empty_rows and options.skips_empty_rows:
            self._kept = true_counts > 0
            self._rows = rows.only(self._kept)

    def add(self, name: str, numerators: Array, denominators: Array | float) -> None:
        """Take what each of the rows adds to the metric of this name."""
        if self._kept is not None:
            numerators = numerators[self._kept]
            if isinstance(denominators, np.ndarray):
                denominators = denominators[self._kept]
        self._sink.add(name, self._rows, numerators, denominators)


def ratio_of(key: Key[Sums], state: FinishedState, zero_division: float) -> Score:
    """Return the sum of the rows' numerators over that of their denominators."""
    total, most = check_finite(state[key].values)
    return Score(float(total / most) if most else zero_division)


def ratios_of(sums: GroupSums, scoring: Scoring) -> GroupScores:
    """Return `ratio_of` every group."""
    totals, most = check_finite(sums.values).T
    return GroupScores.of_values(quotients(totals, most, scoring.zero_division))


def note_of_empty_rows(state: FinishedState, options: Options) -> str:
    """Return the note that counts the empty rows of a state that has some."""
    count = int(state[EMPTY_ROWS].values[0])
    row, rows = ("query", "queries") if state.target.has_queries else ("row", "rows")
    subject = f"1 {row} has" if count == 1 else f"{count:,} {rows} have"
    if state.findings.census.uncounted_states:  # An earlier release measured some of the rows.
        subject = f"At least {subject}"
    start = f"{subject} no true label. The @k metrics and their uncut forms"
    if options.skips_empty_rows:
        return f"{start} skip such {rows}."
    return say(f"{start} count such {rows}, unless you pass ", option("empty_rows", "skip"), ".")


def ties_decide(best: Array, worst: Array) -> bool:
    """Return whether the rows' values differ much between the best and the worst order of ties."""
    gaps = best - worst
    is_large = gaps.mean() >= max(_LEAST_TIE_GAP, _LEAST_TIE_SHARE * best.mean())
    return bool(is_large and np.count_nonzero(gaps) >= FEWEST_ROWS)
