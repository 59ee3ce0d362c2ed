"""The cells that a stream has kept, as a batch that can be read again."""

from dataclasses import replace

import numpy as np

from fastmetrics._engine.totals import State
from fastmetrics._families.ranking.kept import Kept, join
from fastmetrics._inputs.arguments import make_batch
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Cells
from fastmetrics._inputs.matrix import from_array, from_csr
from fastmetrics._inputs.options import Options, parse_options
from fastmetrics._inputs.rows import Csr
from fastmetrics._support.types import MULTICLASS


def batch_of(kept: Kept, state: State, options: Options) -> Batch:
    labels, is_sparse = state.space.width or 1, any(c.indices is not None for c in kept.chunks)
    cells = join([_listed(chunk) if is_sparse else chunk for chunk in kept.chunks])
    if cells.indices is None:
        truth, scores = (
            from_array(side.reshape(-1, labels), "the kept cells")
            for side in (cells.truth, cells.scores)
        )
    else:
        truth, scores = (
            from_csr(
                Csr(
                    cells.indptr,
                    cells.indices,
                    side,
                    labels,
                    side is cells.truth,
                    "the kept cells",
                    is_lists=True,
                )
            )
            for side in (cells.truth, cells.scores)
        )
    given = parse_options(
        task=state.target.task,
        strict=options.threshold.strict,
        from_logits=options.from_logits,
        ignore_index=None if state.target.task == MULTICLASS else state.target.ignored[:1],
        nan_policy="omit" if np.isnan(cells.scores.min(initial=0)) else "raise",
        threads=options.threads,
    )
    return make_batch(truth, scores, cells.weights, given)


def _listed(cells: Cells) -> Cells:
    if cells.indices is not None:
        return cells
    indices = np.tile(np.arange(cells.labels, dtype=np.int32), len(cells))
    return replace(cells, indices=indices, sparse_indptr=cells.indptr)
