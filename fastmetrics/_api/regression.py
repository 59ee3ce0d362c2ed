"""ChaLearn's regression scores, in two passes."""

import warnings
from collections.abc import Callable, Iterator

import numpy as np

from fastmetrics._engine.dask import blocks_here
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import dense
from fastmetrics._inputs.rows import widen
from fastmetrics._support.types import Array


def _finite_runs(batch: Batch) -> Iterator[Array]:
    """Float64 copies `[side, column, row]`, in which NumPy sums rows pairwise."""
    for run in (run for block in blocks_here(batch) for run in block.runs()):
        sides = np.array([widen(dense(s)).T for s in (run.truth, run.scores)], np.float64)
        if not np.isfinite(sides).all():
            row, column, side = np.argwhere(~np.isfinite(sides.T))[0]
            raise ValueError(
                f"{('solution', 'prediction')[side]} has {sides[side, column, row]} at row "
                f"{run.first_row + row}, column {column}. Replace it, as sanitize_array does."
            )
        yield sides


def explained(batch: Batch, size: Callable[[Array], Array]) -> float:
    """The mean over columns of 1 - the size of the errors / the size of the truth's deviations."""
    # Measured from the first row, a constant column has no spread at all, whatever the rounding.
    origin = next(_finite_runs(batch))[0, :, :1]
    center = sum((truth - origin).sum(axis=1, keepdims=True) for truth, _ in _finite_runs(batch))
    errors, spread = np.zeros((2, len(origin)))
    for truth, predicted in _finite_runs(batch):
        errors += size(predicted - truth).sum(axis=1)
        spread += size(truth - origin - center / batch.truth.rows).sum(axis=1)
    if not spread.all():
        warnings.warn("A column of the solution is constant: its score is undefined.", stacklevel=3)
    with np.errstate(divide="ignore", invalid="ignore"):
        return float((1 - errors / spread).mean())
