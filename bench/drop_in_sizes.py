"""Every function of `fastmetrics.sklearn` beside scikit-learn, from tiny input up."""

import warnings
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

import fastmetrics.sklearn
from bench.case import best_seconds
from bench.drop_in import call_from, ids

SIZES = (10, 1_000, 100_000)
CLASSES = 10


def _forms(rows: int) -> dict[str, tuple[Any, Any]]:
    random = np.random.default_rng(0)
    truth, guesses = ids(rows, CLASSES)
    chances = random.dirichlet(np.ones(CLASSES), rows)
    matrix = (random.random(chances.shape) < 0.3).astype(np.int64) | np.eye(CLASSES, dtype=int)[
        truth
    ]
    return {
        "ids": (truth, guesses),
        "strings": (truth.astype(str), guesses.astype(str)),
        "indicators": (matrix, (chances > 0.1).astype(np.int64)),
        "column": (truth % 2, chances[:, 0].copy()),
        "classes": (truth, chances),
        "matrix": (matrix, chances),
    }


def _calls(name: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """The forms of input that a function takes, and the options that they need."""
    if name in ("roc_auc_score", "average_precision_score"):
        yield from [("column", {}), ("matrix", {})]
        yield "classes", {"multi_class": "ovr"} if name == "roc_auc_score" else {}
    elif name in ("log_loss", "brier_score_loss", "top_k_accuracy_score"):
        yield from [("column", {"k": 1} if name.startswith("top") else {}), ("classes", {})]
    elif name.endswith("curve"):
        yield "column", {}
    elif name.startswith(("label_ranking", "coverage")):
        yield "matrix", {}
    else:
        ratio = name.startswith(("precision", "recall", "f", "jaccard"))
        options: Any = {"average": "macro"} if ratio else {}
        options |= {"beta": 2} if name == "fbeta_score" else {}
        vectors_only = name.startswith(("balanced", "matthews", "cohen", "confusion"))
        yield from (
            (form, options) for form in ["ids", "strings", "indicators"][: 3 - vectors_only]
        )


def _lowest_ratio(name: str, rows: int) -> float:
    ratios, forms = [], _forms(rows)
    for form, options in _calls(name):
        for weights in [], [np.random.default_rng(1).random(rows)]:
            calls = {
                module: partial(call_from, module, name, options, *forms[form], *weights)
                for module in ("sklearn.metrics", "fastmetrics.sklearn")
            }
            calls["fastmetrics.sklearn"]()
            theirs, ours = best_seconds(calls, budget=0.1).values()
            ratios.append(theirs / ours)
    return min(ratios)


def rows() -> Iterator[tuple[str, str, str]]:
    """The smallest lead at each size, over every function, form of input and weighting."""
    if not find_spec("sklearn"):
        yield "every function", "skipped: needs scikit-learn", ""
        return
    for size in SIZES:
        with warnings.catch_warnings(action="ignore"):
            leads = {name: _lowest_ratio(name, size) for name in fastmetrics.sklearn._OWN_NAMES}
        lead, name = min(zip(leads.values(), leads, strict=True))
        measured = f"at least {lead:.1f}× (`{name}`), median {np.median([*leads.values()]):.1f}×"
        yield f"all {len(leads)} functions, {size:,} rows", measured, "1×"
