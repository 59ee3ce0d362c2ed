"""The histograms behind `bins=`."""

import functools
from collections.abc import Iterable

import numpy as np

from fastmetrics._inputs.options import Options
from fastmetrics._kernels.histograms import GUIDE_SHIFT, bin_columns, bin_entries
from fastmetrics._kernels.threads import plan_parts
from fastmetrics._statistics.bins import upper_edges
from fastmetrics._statistics.plain import Plain
from fastmetrics._types import Array

_BYTES_PER_CELL = 32  # binning a cell costs about what reading this much does


@functools.lru_cache(maxsize=4)
def _edges_and_guide(bins: int, from_logits: bool) -> tuple[Array, Array]:
    edges = upper_edges(bins, from_logits)
    tops = np.arange(1 << 32 - GUIDE_SHIFT, dtype=np.uint32) << GUIDE_SHIFT
    with np.errstate(all="ignore"):
        ends = np.array([tops, tops + (2**GUIDE_SHIFT - 1)]).view(np.float32)
        # One step lower, for a float64 score that was rounded up.
        lowest = np.nextafter(np.where(np.isnan(ends), ends[0], ends).min(axis=0), -np.inf)
        guide = np.where(np.isnan(lowest), 0, np.searchsorted(edges, lowest))
    return edges, guide.astype(np.int32)


def count_bins(chunks: Iterable[Plain], table: Array, options: Options) -> None:
    """Add to `table[label, 2 * bin + true]`."""
    labels, bins = len(table), table.shape[1] // 2
    edges, guide = _edges_and_guide(bins, options.threshold.from_logits)
    shared = edges, guide, table.ravel()
    for cells in chunks:
        if cells.indices is None:
            parts = min(labels, plan_parts(options.threads, _BYTES_PER_CELL * len(cells.scores)))
            bin_columns(parts, cells.truth, cells.scores, cells.weights, labels, *shared)
        else:
            bin_entries(1, cells.truth, cells.scores, cells.entry_weights(), cells.indices, *shared)
            absent = cells.absent_by_label(np.bincount(cells.indices, minlength=labels))
            table[:, 2 * np.searchsorted(edges, cells.absent_score)] += absent.astype(table.dtype)
