"""What the adapters share: the flat values that loggers take.

A logger wants one number under each key, so a label's value gets a key of its own, such as
"f1/cat". Every adapter names them here, so that a dashboard reads the same under each framework.
"""

import numpy as np

from fastmetrics._api.report import Report
from fastmetrics._engine.metric import Metrics
from fastmetrics._families.catalog import implied_task, or_defaults
from fastmetrics._inputs.options import check_choice
from fastmetrics._support.types import BINARY, MULTILABEL


def columns_to_log(metrics: Metrics | None, per_label: bool) -> tuple[str, ...]:
    """Return the columns of `Report.per_label` that an adapter's arguments ask for.

    They are those of the `metrics`, or of the usual ones. `per_label` is refused if there is none.
    """
    if not check_choice("per_label", per_label, (False, True)):
        return ()
    wanted = or_defaults(metrics, implied_task(metrics, None) or MULTILABEL)
    columns = [metric.per_label[0] for metric in wanted.values() if metric.per_label]
    if not columns:
        raise ValueError(
            f"per_label=True needs a metric that has a value for each label, such as f1 or "
            f"roc_auc; got {list(wanted)}."
        )
    return tuple(dict.fromkeys(columns))


def values_to_log(report: Report, columns: tuple[str, ...]) -> dict[str, float]:
    """Return a report's values, and then each label's in these `columns` as "column/label"."""
    values = report.to_dict()
    for column in columns:
        if column not in report.per_label:  # There are no rows, or it is not usual for the task.
            continue
        by_label = report.per_label[column]
        for label, name in _labels_to_log(report, len(by_label)).items():
            values[f"{column}/{name}"] = float(by_label[label])
    return values


def _labels_to_log(report: Report, count: int) -> dict[int, str]:
    """Return the name of each of `count` labels that `labels` and `ignore_index` leave in."""
    assert report._origin is not None
    state, _ = report._origin
    labels = np.flatnonzero(state.space.covers(np.arange(count))).tolist()
    names = report.label_names
    if names:
        return {label: names[label] for label in labels}
    if report.task == BINARY:
        return {0: "1"}  # The only column is that of the positive class.
    return {label: str(label) for label in labels}
