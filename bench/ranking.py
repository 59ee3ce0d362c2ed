"""Metrics of scores: the top of each row, losses, AUC and tuning."""

from functools import partial
from typing import Any

import numpy as np

import fastmetrics as fm
from bench import data
from bench.case import Call, Case

TOP = ["precision@1", "precision@5", "ndcg@5"]


def metrics(*names: str, **options: Any) -> Call:
    return lambda truth, scores: list(fm.evaluate(truth, scores, names, **options).values())


def torch_topk(truth: Any, scores: Any) -> list[float]:
    import torch

    hits = np.take_along_axis(truth, torch.from_numpy(scores).topk(5).indices.numpy(), axis=1)
    discounts = 1 / np.log2(np.arange(2, 7))
    # Every row of Main has five true labels or more.
    return [hits[:, 0].mean(), hits.mean(), (hits @ discounts).mean() / discounts.sum()]


def numpy_log_loss(truth: Any, scores: Any) -> list[float]:
    chances = np.where(truth, scores, 1 - scores).clip(1e-15)
    return [-np.log(chances).mean(dtype=np.float64)]


def scikit_learn(family: str, truth: Any, scores: Any) -> list[float]:
    import sklearn.metrics

    return [getattr(sklearn.metrics, f"{family}_score")(truth, scores)]


def torchmetrics(function: str, truth: Any, scores: Any) -> list[float]:
    import torch
    from torchmetrics.functional import classification

    metric = getattr(classification, f"multilabel_{function}")
    return [metric(torch.from_numpy(scores), torch.from_numpy(truth), truth.shape[1]).item()]


def napkinxc(truth: Any, scores: Any) -> list[float]:
    from napkinxc.metrics import ndcg_at_k, precision_at_k
    from scipy.sparse import csr_matrix

    sides = csr_matrix(truth), csr_matrix(scores)
    return [*precision_at_k(*sides, k=5)[[0, 4]], ndcg_at_k(*sides, k=5)[4]]


def column(share: float) -> data.Pair:
    random = np.random.default_rng(0)
    truth = (random.random(10_000_000) < share).view(np.uint8)
    return truth, 1.5 * random.standard_normal(len(truth), np.float32) - 4 * (1 - truth)


def _changed(change: Call) -> Call:
    return lambda: (data.main()[0], change(data.main()[1]))


def _ten_times_the_rows() -> data.Pair:
    """Ten copies, each with its scores scaled a little so that they do not tie."""
    truth, scores = data.main()
    scales = np.float32(1 - np.arange(10) / 1e3)[:, np.newaxis, np.newaxis]
    return np.tile(truth, (10, 1)), (scores * scales).reshape(-1, data.LABELS)


def _ranking_peers(family: str, function: str) -> dict[str, Call]:
    return {
        "scikit-learn": partial(scikit_learn, family),
        "torchmetrics": partial(torchmetrics, function),
    }


_AUC = metrics("roc_auc")
_BESIDE_ONE = {"target": "1.5 of one", "references": {"`roc_auc`": _AUC}}
_HARD = {
    "constant scores": _changed(lambda scores: np.full_like(scores, 0.5)),
    "two distinct scores": _changed(np.round),
    "sorted scores": _changed(lambda scores: np.sort(scores, axis=None).reshape(scores.shape)),
    "ten times the rows": _ten_times_the_rows,
}

CASES = [
    Case(
        "`precision@1`, `precision@5`, `ndcg@5`",
        data.main,
        metrics(*TOP),
        "2.5 R",
        {"torch.topk": torch_topk},
    ),
    Case("`log_loss`", data.main, metrics("log_loss"), "2.5 R", {"NumPy": numpy_log_loss}),
    Case("`pac_metric`", data.main, metrics("pac_metric"), "2.5 R"),
    Case("`brier` and `ece`", data.main, metrics("brier", "ece")),
    Case("`roc_auc`", data.main, _AUC, "25×", _ranking_peers("roc_auc", "auroc")),
    Case(
        "`average_precision`",
        data.main,
        metrics("average_precision"),
        "25×",
        _ranking_peers("average_precision", "average_precision"),
    ),
    Case("both together", data.main, metrics("roc_auc", "average_precision"), **_BESIDE_ONE),
    Case("`tune_thresholds`", data.main, fm.tune_thresholds, **_BESIDE_ONE),
    Case("`roc_auc`, `bins=1024`", data.main, metrics("roc_auc", bins=1024)),
    Case("`roc_auc_micro`", data.main, metrics("roc_auc_micro")),
    Case("`lrap`", data.main, metrics("lrap")),
    *(
        Case(
            f"`roc_auc`, 10 M rows × 1, {share:.0%} positive",
            partial(column, share),
            _AUC,
            "8×",
            {"scikit-learn": partial(scikit_learn, "roc_auc")},
        )
        for share in (0.05, 0.5)
    ),
    Case(
        "the three `@k`, CSR 1 M × 500,000",
        data.extreme,
        metrics(*TOP),
        "200×",
        {"napkinXC": napkinxc},
        peer_slice=20,
    ),
    Case("`roc_auc`, CSR 1 M × 500,000", data.extreme, _AUC),
    *(Case(f"`roc_auc`, {name}", inputs, _AUC) for name, inputs in _HARD.items()),
    *(Case(f"the three `@k`, {name}", inputs, metrics(*TOP)) for name, inputs in _HARD.items()),
]
