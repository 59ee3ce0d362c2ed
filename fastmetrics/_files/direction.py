"""Whether higher or lower scores are better.

Every metric takes higher for better, so `--lower-is-better` negates the scores as they are read.
Without that flag or its opposite, scores that look like ranks or distances are asked about, since
they would give a plausible number upside down.
"""

from dataclasses import replace

import numpy as np

from fastmetrics._files.cells import DISTANCE_HEADING, RANK_HEADING
from fastmetrics._files.reading import FileView, Reading
from fastmetrics._inputs.matrix import Matrix, Rows
from fastmetrics._inputs.rows import Csr, widen
from fastmetrics._support.types import Array

ADVICE = "Pass --lower-is-better if lower values are better, or --no-lower-is-better if not."

# This many lines are looked at before all are. Most files are cleared by them.
_FIRST_LINES = 1000
# Fewer lines than this may rise by chance.
_FEWEST_RISES = 20


def negated(scores: Matrix) -> Matrix:
    """Return scores from a file in the opposite order, where an absent cell is still the worst."""
    origin = scores.origin
    assert origin is not None
    if origin.holds:
        raise ValueError(
            f"--lower-is-better needs numbers, but the scores in {scores.argument} are "
            f"{origin.holds}."
        )
    origin = origin._replace(holds="negated, since lower is better", is_negated=True)
    return scores.reading(_negated_rows, origin=origin)


def _negated_rows(rows: Rows) -> Rows:
    if not isinstance(rows, Csr):
        return _negated_values(rows)
    rows = rows.canonical()
    return replace(rows, data=_negated_values(rows.data), absent=-np.inf, ranks=None)


def _negated_values(values: Array) -> Array:
    values = widen(values)
    return np.negative(values, dtype=values.dtype if values.dtype.kind == "f" else np.float64)


def check_heading(view: FileView, column: int) -> None:
    """Refuse a column of scores whose heading is that of ranks or of distances."""
    heading = view.file.names[column] if view.file.names else ""
    if RANK_HEADING.fullmatch(heading) or DISTANCE_HEADING.fullmatch(heading):
        raise ValueError(
            f"{view.name} has {heading!r:.60} as its scores, but by default a higher value must "
            f"be better. {ADVICE}"
        )


def are_ranks(keys: Array, values: Array) -> bool:
    """Return whether a long table's values are each key's 1, 2, 3 …, in any order of lines.

    `keys` has the code of each line's key. Values that count down are scores, best first.
    """
    if not _are_whole(values[:_FIRST_LINES]):
        return False
    return _number_each_keys_lines(keys, values) and bool((_steps(keys, values) > 0).any())


def check_no_gaps(view: FileView, keys: Array, values: Array) -> None:
    """Refuse a run whose values could be MS MARCO's ranks, with some missing or repeated."""
    if not _are_whole(values):
        return
    steps = _steps(keys, values)
    if (steps > 0).any() and not (steps < 0).any():
        raise ValueError(
            f"The values in {view.name} rise along each query's lines as ranks do, but some ranks "
            f"are missing or repeated. {ADVICE} Only their order then counts, where MS MARCO's "
            "script would leave a missing rank empty."
        )


def _are_whole(values: Array) -> bool:
    return bool((np.floor(values) == values).all())


def check_lines(view: FileView, keys: Array, values: Array, reading: Reading) -> None:
    """Refuse a long table's values if they are ranks, and doubt them if they only rise."""
    first_values = values[:_FIRST_LINES]
    if are_ranks(keys, values):
        raise ValueError(
            f"The values in {view.name} number each key's lines, as ranks do, but a higher one "
            f"would be taken for better. {ADVICE}"
        )
    if (_steps(keys[:_FIRST_LINES], first_values) < 0).any():
        return
    steps = _steps(keys, values)
    if np.count_nonzero(steps > 0) >= _FEWEST_RISES and not (steps < 0).any():
        reading.doubt(
            f"The values in {view.name} rise along each key's lines, as ranks and distances do, "
            f"but a higher one is taken for better. {ADVICE}",
            view.name,
        )


def _steps(keys: Array, values: Array) -> Array:
    """Return how much each line's value is above that of the last line with the same key."""
    if np.count_nonzero(keys[1:] != keys[:-1]) >= keys.max() + 1:  # Some key's lines lie apart.
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        values = values[order]
    with np.errstate(invalid="ignore"):
        return np.diff(values.astype(np.float64))[keys[1:] == keys[:-1]]


def _number_each_keys_lines(keys: Array, values: Array) -> bool:
    """Return whether each key's values are the whole numbers from 0 or from 1, in any order."""
    lowest = values.min()
    if lowest not in (0, 1):
        return False
    lines = np.bincount(keys)
    ranks = values - lowest
    if (ranks >= lines[keys]).any() or (np.floor(ranks) != ranks).any():
        return False
    first_positions = lines.cumsum() - lines
    is_taken = np.zeros(len(keys), bool)
    is_taken[first_positions[keys] + ranks.astype(np.int64)] = True
    return bool(is_taken.all())
