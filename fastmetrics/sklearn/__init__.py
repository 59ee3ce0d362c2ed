"""All of `sklearn.metrics`, with the classification metrics of scikit-learn 1.9 made faster.

Change `from sklearn.metrics import ...` to `from fastmetrics.sklearn import ...`. The functions
that are defined here have scikit-learn's signatures, results and warnings, and hand invalid input
and a few rare options to it; docs/moving.md lists them. Every other name is scikit-learn's own,
which is imported when one is first used.
"""

# The imports are this module's exports, though `__all__` is only found on request.
# ruff: noqa: F401

from typing import Any

from fastmetrics.sklearn import _others
from fastmetrics.sklearn._decisions import (
    accuracy_score,
    balanced_accuracy_score,
    cohen_kappa_score,
    confusion_matrix,
    hamming_loss,
    matthews_corrcoef,
    zero_one_loss,
)
from fastmetrics.sklearn._probability import brier_score_loss, log_loss
from fastmetrics.sklearn._ranking import (
    average_precision_score,
    coverage_error,
    label_ranking_average_precision_score,
    label_ranking_loss,
    precision_recall_curve,
    roc_auc_score,
    roc_curve,
    top_k_accuracy_score,
)
from fastmetrics.sklearn._ratios import (
    classification_report,
    f1_score,
    fbeta_score,
    jaccard_score,
    multilabel_confusion_matrix,
    precision_recall_fscore_support,
    precision_score,
    recall_score,
)

# The functions that are defined here. `__init__.pyi` lists the others too.
_OWN_NAMES = [
    "accuracy_score",
    "average_precision_score",
    "balanced_accuracy_score",
    "brier_score_loss",
    "classification_report",
    "cohen_kappa_score",
    "confusion_matrix",
    "coverage_error",
    "f1_score",
    "fbeta_score",
    "hamming_loss",
    "jaccard_score",
    "label_ranking_average_precision_score",
    "label_ranking_loss",
    "log_loss",
    "matthews_corrcoef",
    "multilabel_confusion_matrix",
    "precision_recall_curve",
    "precision_recall_fscore_support",
    "precision_score",
    "recall_score",
    "roc_auc_score",
    "roc_curve",
    "top_k_accuracy_score",
    "zero_one_loss",
]


def __getattr__(name: str) -> Any:
    """Return a name of scikit-learn's, or `__all__`, which depends on whether it is installed."""
    if name == "__all__":
        return sorted({*_OWN_NAMES, *_others.public_names()})
    return _others.look_up(name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_others.public_names()})
