"""Score each row by itself."""

from typing import Unpack

import numpy as np

from fastmetrics._engine.metric import Metrics
from fastmetrics._engine.passes import measure
from fastmetrics._engine.pieces import blocks_of, pieces_of
from fastmetrics._families.catalog import MetricNames, lookup, parse_metrics, plan_for
from fastmetrics._inputs.arguments import read_batch
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.caveats import warn_of
from fastmetrics._inputs.matrix import piece_rows
from fastmetrics._inputs.options import OptionValues, parse_options, parse_zero_division
from fastmetrics._support.types import MULTILABEL, Array, Data, Task


def evaluate_rows(
    y_true: Data,
    y_score: Data,
    metrics: MetricNames = None,
    *,
    sample_weight: Data = None,
    exclude: Data = None,
    zero_division: float = 0.0,
    **options: Unpack[OptionValues],
) -> dict[str, Array]:
    """One value a row for each metric, in the rows' shape. A row that is left out gets NaN.

    Parameters
    ----------
    metrics
        Those that are means over rows: `_samples` averages, `@k` metrics, the order of each row,
        `accuracy`, `subset_accuracy`, `hamming_loss`, `log_loss`, `perplexity` and `brier`.
    y_true, y_score, sample_weight, exclude, zero_division, **options
        As in `evaluate`. A weight only matters if it is 0, which leaves the row out.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> fm.evaluate_rows([[1, 0], [1, 1]], [[0.9, 0.2], [0.1, 0.3]], ["f1_samples", "recall@1"])
    {'f1_samples': array([1., 0.]), 'recall@1': array([1. , 0.5])}
    """
    wanted, zero_division = parse_metrics(metrics), parse_zero_division(zero_division)
    for key, metric in (wanted or {}).items():
        if not metric.per_row:
            raise ValueError(
                f"{key} is no mean over rows, so a row has no value of its own. Ask for one such "
                "as "
                "f1_samples, accuracy, ndcg@5 or log_loss."
            )
    batch = read_batch(
        y_true, y_score, sample_weight, parse_options(**options), exclude=exclude, hold=True
    )
    wanted = wanted or row_defaults(batch.task)
    plan = plan_for(wanted, batch.options)
    warn_of(measure(batch, plan).caveats())  # which checks the cells
    plan.warn_of_unread(batch)
    return values_of_rows(batch, wanted, zero_division)


def row_defaults(task: Task) -> Metrics:
    of_labels = ["precision_samples", "recall_samples", "f1_samples"] if task == MULTILABEL else []
    return {name: lookup(name) for name in ("accuracy", *of_labels)}


def values_of_rows(batch: Batch, wanted: Metrics, zero_division: float) -> dict[str, Array]:
    """Of a valid batch."""
    found = {key: np.full(batch.rows, np.nan) for key in wanted}
    for block in blocks_of(batch):
        for key, metric in wanted.items():
            assert metric.per_row is not None
            (statistic,), as_cells = metric.plan, metric.plan.reads_cells
            most_rows = min(
                statistic.most_rows(batch),
                piece_rows(16 if batch.scores.sparse else 1 + batch.scores.columns // 4),
            )
            for piece in pieces_of(batch, block, most_rows, as_cells=as_cells):
                if not as_cells or len(piece.cells):
                    rows, values = metric.per_row(piece, zero_division)
                    found[key][rows] = values
            if block.weights is not None:
                found[key][block.first_row + np.flatnonzero(block.weights == 0)] = np.nan
    return {key: values.reshape(batch.row_shape or -1) for key, values in found.items()}
