"""Classification metrics for huge prediction matrices, as fast as memory can be read."""

import importlib
from typing import TYPE_CHECKING, Any

from fastmetrics._support.moved import keep_old_modules

if TYPE_CHECKING:
    from fastmetrics import chalearn
    from fastmetrics._api.builders import (
        dot_scores,
        inverse_propensity,
        label_lists,
        ranked,
        sparse_scores,
    )
    from fastmetrics._api.confusion_matrix import ConfusionMatrix, confusion_matrix
    from fastmetrics._api.curves import Curve, curves, tune_thresholds
    from fastmetrics._api.evaluator import Evaluator, create_metrics
    from fastmetrics._api.files import read
    from fastmetrics._api.intervals import Comparison, Interval
    from fastmetrics._api.label_kinds import evaluate_by_label
    from fastmetrics._api.metric_table import MetricTable
    from fastmetrics._api.one_shot import confusion, evaluate, evaluate_by, evaluate_rows
    from fastmetrics._api.report import Report
    from fastmetrics._api.scorer import scorer
    from fastmetrics._api.table import table
    from fastmetrics._api.uncertainty import bootstrap, compare
    from fastmetrics._families.counts.confusion import Confusion
    from fastmetrics._families.counts.metrics import count_metric
    from fastmetrics._support.errors import ReadingWarning
    from fastmetrics.chalearn import (
        BINARY_CLASSIFICATION,
        MULTICLASS_CLASSIFICATION,
        MULTILABEL_CLASSIFICATION,
        REGRESSION,
        f1_metric,
    )

keep_old_modules()

__version__ = "0.1.0"
__all__ = [
    "BINARY_CLASSIFICATION",
    "MULTICLASS_CLASSIFICATION",
    "MULTILABEL_CLASSIFICATION",
    "REGRESSION",
    "Comparison",
    "Confusion",
    "ConfusionMatrix",
    "Curve",
    "Evaluator",
    "Interval",
    "MetricTable",
    "ReadingWarning",
    "Report",
    "bootstrap",
    "chalearn",
    "compare",
    "confusion",
    "confusion_matrix",
    "count_metric",
    "create_metrics",
    "curves",
    "dot_scores",
    "evaluate",
    "evaluate_by",
    "evaluate_by_label",
    "evaluate_rows",
    "f1_metric",
    "inverse_propensity",
    "label_lists",
    "ranked",
    "read",
    "scorer",
    "sparse_scores",
    "table",
    "tune_thresholds",
]

# Names load on first use, so that `fastmetrics --help` need not wait for Numba. Those that
# are not listed here are ChaLearn's.
_HOMES = {
    "confusion": "_api.one_shot",
    "confusion_matrix": "_api.confusion_matrix",
    "ConfusionMatrix": "_api.confusion_matrix",
    "evaluate": "_api.one_shot",
    "evaluate_by": "_api.one_shot",
    "evaluate_by_label": "_api.label_kinds",
    "evaluate_rows": "_api.one_shot",
    "bootstrap": "_api.uncertainty",
    "compare": "_api.uncertainty",
    "table": "_api.table",
    "MetricTable": "_api.metric_table",
    "Interval": "_api.intervals",
    "Comparison": "_api.intervals",
    "Evaluator": "_api.evaluator",
    "create_metrics": "_api.evaluator",
    "Curve": "_api.curves",
    "curves": "_api.curves",
    "dot_scores": "_api.builders",
    "inverse_propensity": "_api.builders",
    "sparse_scores": "_api.builders",
    "tune_thresholds": "_api.curves",
    "scorer": "_api.scorer",
    "label_lists": "_api.builders",
    "ranked": "_api.builders",
    "read": "_api.files",
    "ReadingWarning": "_support.errors",
    "Report": "_api.report",
    "Confusion": "_families.counts.confusion",
    "count_metric": "_families.counts.metrics",
}


def __getattr__(name: str) -> Any:
    """Import a public name from its home, and keep it so that this is done once."""
    if name not in __all__:
        raise AttributeError(f"module 'fastmetrics' has no attribute {name!r}")
    value = importlib.import_module(f"fastmetrics.{_HOMES.get(name, 'chalearn')}")
    if name != "chalearn":
        value = getattr(value, name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
