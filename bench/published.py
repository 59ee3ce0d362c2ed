"""The metrics that fields publish, beside those whose work they share."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numba
import numpy as np

import fastmetrics as fm
from bench import data
from bench.case import Case
from bench.ranking import column, metrics


def cafaeval(truth: Any, scores: Any) -> list[float]:
    """Its counting alone, on as many threads as ours."""
    from cafaeval.evaluation import compute_confusion_matrix

    true, thresholds = truth.view(bool), (np.arange(1, 100) / 100).astype(scores.dtype)
    count = partial(compute_confusion_matrix, g=true, pred=scores, n_gt=true.sum(axis=1))
    with ThreadPoolExecutor(threads := numba.get_num_threads()) as pool:
        predicting, _, wrong, missed, precision, recall = np.vstack(
            [*pool.map(count, np.array_split(thresholds, threads))]
        ).T
    precision, recall = precision / np.maximum(1, predicting), recall / len(true)
    return [
        np.max(2 * precision * recall / (precision + recall)),
        np.hypot(wrong, missed).min() / len(true),
    ]


def _two_models(share: float) -> tuple[Any, ...]:
    truth, scores = (side[:1_000_000] for side in column(share))
    return truth, scores, np.float32(0.8) * scores + np.float32(0.2) * scores[::-1]


_AUC = metrics("roc_auc")

CASES = [
    *(
        Case(
            f"`map@10` and `mrr@10` with `ndcg@10`{name}",
            inputs,
            metrics("ndcg@10", "map@10", "mrr@10"),
            "1.1",
            references={"`ndcg@10`": metrics("ndcg@10")},
        )
        for name, inputs in [("", data.main), (", CSR", data.extreme)]
    ),
    Case(
        "`fmax` and `smin`",
        data.main,
        metrics("fmax", "smin"),
        "6 R, 100×",
        {"cafaeval": cafaeval},
        peer_slice=10,
    ),
    *(
        Case(
            f"`{name}` with `roc_auc`",
            data.main,
            metrics("roc_auc", name),
            "1.2",
            references={"`roc_auc`": _AUC},
        )
        for name in ("recall@fpr=0.01", "precision@recall=0.8", "ks")
    ),
    *(
        Case(
            f"DeLong's paired test, 1 M rows, {share:.0%} positive",
            partial(_two_models, share),
            partial(fm.compare, method="delong"),
            "4",
            against_read=False,
            references={"`roc_auc`": lambda *sides: _AUC(*sides[:2])},
        )
        for share in (0.05, 0.5)
    ),
]
