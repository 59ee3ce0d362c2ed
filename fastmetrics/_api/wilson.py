"""Which metrics are one share of rows, and of how many, for Wilson's interval.

That interval holds only if each row is right or wrong by itself. A mean of several ratios is no
such share, and nor is a share of cells, since the cells of a row are not independent.
"""

from typing import NoReturn

from fastmetrics._api.intervals import ShareSpread
from fastmetrics._engine.metric import Metric, Metrics
from fastmetrics._engine.totals import FinishedState, Key, Sums
from fastmetrics._families.catalog import lookup, usual_name
from fastmetrics._families.counts.views import COUNTS
from fastmetrics._inputs.options import Options
from fastmetrics._jit.codes import FN, FP, TN, TP
from fastmetrics._support.errors import InputError, option
from fastmetrics._support.types import BINARY, MULTICLASS

_ALL_RIGHT = "subset_accuracy"
_OF_ALL_ROWS = ("accuracy", "hamming_loss", _ALL_RIGHT)
# The outcomes of the binary task that each metric is a share of.
_OUTCOMES = dict.fromkeys(_OF_ALL_ROWS, (TN, FP, FN, TP)) | {
    "precision": (FP, TP),
    "recall": (FN, TP),
    "specificity": (TN, FP),
    "npv": (TN, FN),
    "jaccard": (FP, FN, TP),
}


def check_shares(metrics: Metrics | None) -> Metrics:
    """Return the metrics, which are `accuracy` by default, or refuse one that is never a share."""
    if metrics is None:
        return {"accuracy": lookup("accuracy")}
    for key, metric in metrics.items():
        name = _name_of(metric)
        if name not in _OUTCOMES and not name.startswith("hit@"):
            _refuse(key)
    return metrics


def wilson_spread(
    key: str, metric: Metric, state: FinishedState, options: Options, zero_division: float
) -> ShareSpread:
    """Return a metric's spread on a state, or refuse it if it is no share of rows in this task."""
    name = _name_of(metric)
    task = state.target.task
    if name in state:  # It is a mean over rows, whose second sum is their number.
        rows = state[Key[Sums](name)].values[1]
    elif task == BINARY:
        rows = state[COUNTS].table[list(_OUTCOMES[name])].sum()
    elif task == MULTICLASS and name in _OF_ALL_ROWS and not options.top_k:
        rows = state[COUNTS].table[[FN, TP]].sum()
    else:
        _refuse(f"{key} on this {task} task")
    return ShareSpread(metric.score(state, zero_division).value, float(rows))


def _name_of(metric: Metric) -> str:
    return usual_name(str(metric.identity))


def _refuse(subject: str) -> NoReturn:
    raise InputError(
        option("method", "wilson"),
        f" is for one share of rows, and not for {subject}. Resample that. The shares are "
        "subset_accuracy and hit@k; with one class a row, accuracy and hamming_loss; and on the "
        "binary task, precision, recall, specificity, npv and jaccard too.",
    )
