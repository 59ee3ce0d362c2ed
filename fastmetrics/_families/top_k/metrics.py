"""The names that end in `@k`, and `r_precision`."""

import re
from functools import partial

import numpy as np

from fastmetrics._engine.metric import WITH_COLUMNS, Metric, Score
from fastmetrics._engine.row_sums import row_values
from fastmetrics._engine.statistic import Plan
from fastmetrics._engine.totals import FinishedState, Key, LabelSums, Sums
from fastmetrics._families.top_k.formulas import COVERAGE, FORMULAS, R_PRECISION
from fastmetrics._families.top_k.statistic import TopK
from fastmetrics._support.arrays import check_finite

_STEMS = (*FORMULAS, COVERAGE)


def names() -> list[str]:
    """With 1 and 5 standing for any k."""
    return [*(f"{stem}@{k}" for stem in _STEMS for k in (1, 5)), R_PRECISION]


def find(name: str) -> Metric | None:
    stem, at, k = name.partition("@")
    if name == R_PRECISION:
        k = "1"  # its rows say how much deeper to go
    elif not at or stem not in _STEMS:
        return None
    if not re.fullmatch(r"[1-9][0-9]{0,8}", k):
        raise ValueError(f"In {name!r:.60}, k must be a whole number from 1, as in {stem}@5.")
    statistic = TopK({name: (stem, int(k))})
    plan = Plan(statistic, tasks={name: WITH_COLUMNS})
    if stem == COVERAGE:
        return Metric(plan, partial(_coverage, name))
    return Metric(plan, partial(_at_k, name), per_row=partial(row_values, statistic))


def _at_k(name: str, state: FinishedState, zero_division: float) -> Score:
    total, most = check_finite(state[Key[Sums](name)].values)
    return Score(float(total / most) if most else zero_division)


def _coverage(name: str, state: FinishedState, zero_division: float) -> Score:
    found, true = np.count_nonzero(state[Key[LabelSums](name)].whole(), axis=1)
    return Score(float(found / true) if true else zero_division)
