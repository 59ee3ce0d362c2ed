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
from fastmetrics._inputs.run_signs import (
    FEWEST_RISES,
    FIRST_LINES,
    are_ranks,
    are_whole,
    steps_within_keys,
)
from fastmetrics._support.types import Array

ADVICE = "Pass --lower-is-better if lower values are better, or --no-lower-is-better if not."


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


def check_no_gaps(view: FileView, keys: Array, values: Array) -> None:
    """Refuse a run whose values could be MS MARCO's ranks, with some missing or repeated."""
    if not are_whole(values):
        return
    steps = steps_within_keys(keys, values)
    if (steps > 0).any() and not (steps < 0).any():
        raise ValueError(
            f"The values in {view.name} rise along each query's lines as ranks do, but some ranks "
            f"are missing or repeated. {ADVICE} Only their order then counts, where MS MARCO's "
            "script would leave a missing rank empty."
        )


def check_lines(view: FileView, keys: Array, values: Array, reading: Reading) -> None:
    """Refuse a long table's values if they are ranks, and doubt them if they only rise."""
    first_values = values[:FIRST_LINES]
    if are_ranks(keys, values):
        raise ValueError(
            f"The values in {view.name} number each key's lines, as ranks do, but a higher one "
            f"would be taken for better. {ADVICE}"
        )
    if (steps_within_keys(keys[:FIRST_LINES], first_values) < 0).any():
        return
    steps = steps_within_keys(keys, values)
    if np.count_nonzero(steps > 0) >= FEWEST_RISES and not (steps < 0).any():
        reading.doubt(
            f"The values in {view.name} rise along each key's lines, as ranks and distances do, "
            f"but a higher one is taken for better. {ADVICE}",
            view.name,
        )
