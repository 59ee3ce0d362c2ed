"""Classification metrics for huge prediction matrices, as fast as memory can be read."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastmetrics import chalearn
    from fastmetrics._curves import Curve, curves
    from fastmetrics._evaluator import Evaluator, create_metrics
    from fastmetrics._extreme import inverse_propensity, sparse_scores
    from fastmetrics._intervals import Comparison, Interval
    from fastmetrics._one_shot import confusion, evaluate
    from fastmetrics._report import Report
    from fastmetrics._scorer import scorer
    from fastmetrics._slices import evaluate_by
    from fastmetrics._statistics.confusion import Confusion
    from fastmetrics._thresholds import tune_thresholds
    from fastmetrics._uncertainty import bootstrap, compare
    from fastmetrics.chalearn import (
        BINARY_CLASSIFICATION,
        MULTICLASS_CLASSIFICATION,
        MULTILABEL_CLASSIFICATION,
        REGRESSION,
        f1_metric,
    )

__version__ = "0.1.0"
__all__ = [
    "BINARY_CLASSIFICATION",
    "MULTICLASS_CLASSIFICATION",
    "MULTILABEL_CLASSIFICATION",
    "REGRESSION",
    "Comparison",
    "Confusion",
    "Curve",
    "Evaluator",
    "Interval",
    "Report",
    "bootstrap",
    "chalearn",
    "compare",
    "confusion",
    "create_metrics",
    "curves",
    "evaluate",
    "evaluate_by",
    "f1_metric",
    "inverse_propensity",
    "scorer",
    "sparse_scores",
    "tune_thresholds",
]

# Names load on first use, so that `fastmetrics --help` need not wait for Numba.
_HOMES = {
    "confusion": "_one_shot",
    "evaluate": "_one_shot",
    "evaluate_by": "_slices",
    "bootstrap": "_uncertainty",
    "compare": "_uncertainty",
    "Interval": "_intervals",
    "Comparison": "_intervals",
    "Evaluator": "_evaluator",
    "create_metrics": "_evaluator",
    "Curve": "_curves",
    "curves": "_curves",
    "inverse_propensity": "_extreme",
    "sparse_scores": "_extreme",
    "tune_thresholds": "_thresholds",
    "scorer": "_scorer",
    "Report": "_report",
    "Confusion": "_statistics.confusion",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'fastmetrics' has no attribute {name!r}")
    module = importlib.import_module(f"fastmetrics.{_HOMES.get(name, 'chalearn')}")
    value = globals()[name] = module if name == "chalearn" else getattr(module, name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
