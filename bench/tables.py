"""`fm.table` on one frame of predictions, beside the loops that it replaces."""

from functools import partial
from typing import Any

import numpy as np

import fastmetrics as fm
from bench.case import Case

_ROWS = 2_000_000
_MODELS = ["old", "new"]
_METRICS = ["roc_auc", "average_precision", "f1", "log_loss"]


def _predictions() -> dict[str, Any]:
    random = np.random.default_rng(0)
    truth = (random.random(_ROWS) < 0.2).astype(np.int8)
    columns: dict[str, Any] = {"truth": truth}
    for skill, model in enumerate(_MODELS, 1):
        columns[model] = 1 / (1 + np.exp(1 - random.normal(skill * truth)))
    return columns


def _in_groups(count: int) -> tuple[Any]:
    import polars as pl

    groups = np.random.default_rng(1).integers(0, count, _ROWS)
    return (pl.DataFrame(_predictions() | {"group": groups}),)


def _auc(frame: Any) -> Any:
    return fm.table("truth", "old", "roc_auc", data=frame, by="group")["value"]


def _polars_ranks(frame: Any) -> Any:
    """Return each group's AUC from the sum of its positives' ranks."""
    import polars as pl

    positives = pl.col("truth").sum().cast(pl.Float64)
    ranks = (pl.col("old").rank() * pl.col("truth")).sum()
    auc = (ranks - positives * (positives + 1) / 2) / (positives * (pl.len() - positives))
    return frame.group_by("group").agg(auc=auc).sort("group")["auc"].to_numpy()


def _by_month_and_segment() -> tuple[Any]:
    import pandas as pd

    random = np.random.default_rng(1)
    months = pd.period_range("2025-01", periods=12, freq="M")[random.integers(0, 12, _ROWS)]
    segments = np.array(["app", "branch", "phone", "shop", "web"])[random.integers(0, 5, _ROWS)]
    return (pd.DataFrame(_predictions() | {"month": months, "segment": segments}),)


def _table(frame: Any) -> Any:
    return fm.table("truth", _MODELS, _METRICS, data=frame, by=["month", "segment"])["value"]


def _pandas_loop(frame: Any) -> list[float]:
    from sklearn import metrics

    values = []
    for _, rows in frame.groupby(["month", "segment"]):
        for model in _MODELS:
            values += [
                metrics.roc_auc_score(rows["truth"], rows[model]),
                metrics.average_precision_score(rows["truth"], rows[model]),
                metrics.f1_score(rows["truth"], rows[model] >= 0.5),
                metrics.log_loss(rows["truth"], rows[model]),
            ]
    return values


CASES = [
    Case(
        f"`fm.table` of `roc_auc`, 2 M rows in {count:,} groups",
        partial(_in_groups, count),
        _auc,
        "3×",
        {"Polars' ranks": _polars_ranks},
        against_read=False,
    )
    for count in (100, 20_000)
] + [
    Case(
        "`fm.table` of 2 models × 60 slices × 4 metrics, 2 M rows",
        _by_month_and_segment,
        _table,
        "10×",
        {"a pandas `groupby` over scikit-learn": _pandas_loop},
        against_read=False,
    )
]
