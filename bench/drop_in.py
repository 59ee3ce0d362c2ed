"""`fastmetrics.sklearn` beside scikit-learn."""

import importlib
from functools import partial
from typing import Any

import numpy as np

from bench import data, ranking
from bench.case import Call, Case


def call_from(module: str, name: str, options: dict[str, Any], *sides: Any) -> Any:
    weights = {"sample_weight": sides[2]} if len(sides) > 2 else {}
    return getattr(importlib.import_module(module), name)(*sides[:2], **weights, **options)


def _case(title: str, inputs: Call, target: str, name: str = "f1_score", **options: Any) -> Case:
    ours, theirs = (
        partial(call_from, module, name, options)
        for module in ("fastmetrics.sklearn", "sklearn.metrics")
    )
    return Case(title, inputs, ours, target, {"scikit-learn": theirs}, against_read=False)


def decisions(dtype: Any = np.uint8) -> data.Pair:
    truth, scores = data.main()
    return truth.astype(dtype), (scores >= 0.5).astype(dtype)


def ids(rows: int = 2_000_000, classes: int = 100) -> data.Pair:
    random = np.random.default_rng(0)
    truth, guesses = random.integers(0, classes, (2, rows))
    truth[:classes] = np.arange(classes)
    return truth, np.where(random.random(rows) < 0.7, truth, guesses)


def weighted_ids() -> tuple[Any, ...]:
    return *ids(), np.random.default_rng(1).random(2_000_000)


def signs() -> Any:
    return tuple(2 * side - 1 for side in ids(classes=2))


def strings(dtype: Any) -> Any:
    names = np.array([f"class {number}" for number in range(100)], dtype)
    return tuple(names[side] for side in ids(500_000))


def series(dtype: str) -> Any:
    import pandas

    return tuple(pandas.Series(side, dtype=dtype) for side in strings(object))


CASES = [
    _case("`f1_score`, Main", decisions, "100×", average="macro"),
    _case("`f1_score`, Main as int64", partial(decisions, np.int64), "100×", average="macro"),
    _case("`f1_score`, Main, samples average", decisions, "50×", average="samples"),
    _case("`f1_score`, 2 M class ids", ids, "50×", average="macro"),
    _case("with weights and `labels`", weighted_ids, "20×", average="macro", labels=range(1, 100)),
    _case("`f1_score`, 2 M labels of −1/1", signs, "20×"),
    _case("`f1_score`, 500,000 strings", partial(strings, str), "5×", average="macro"),
    _case("as objects", partial(strings, object), "5×", average="macro"),
    _case("as a categorical column", partial(series, "category"), "5×", average="macro"),
    _case("`average_precision_score`, Main", data.main, "10×", "average_precision_score"),
    *(
        _case(
            f"`roc_auc_score`, 10 M rows, {share:.0%} positive",
            partial(ranking.column, share),
            "8×",
            "roc_auc_score",
        )
        for share in (0.05, 0.5)
    ),
    _case("`f1_score`, 1,000 rows, binary", partial(ids, 1000, 2), "20×"),
    _case("`f1_score`, 1,000 rows, 10 classes", partial(ids, 1000, 10), "20×", average="macro"),
]
