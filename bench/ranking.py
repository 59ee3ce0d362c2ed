"""Metrics of scores: the top of each row, losses, AUC and tuning."""

from functools import partial
from typing import Any

import numpy as np

import fastmetrics as fm
from bench import data, peers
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
        "rapidstats": partial(peers.rapidstats, family),
        "scikit-learn": partial(scikit_learn, family),
        "torchmetrics": partial(torchmetrics, function),
    }


def _logits() -> data.Pair:
    """Of a language model: 504 tokens, and a vocabulary of 50,257."""
    random = np.random.default_rng(0)
    tokens, logits = (
        random.integers(0, 50_257, 504),
        3 * random.standard_normal((504, 50_257), np.float32),
    )
    logits[np.arange(504), tokens] += 11
    return tokens, logits


def torch_hits(tokens: Any, logits: Any) -> list[float]:
    import torch

    return [
        (torch.from_numpy(logits).topk(5).indices.numpy() == tokens[:, None]).sum() / len(tokens)
    ]


def torch_cross_entropy(tokens: Any, logits: Any) -> list[float]:
    import torch

    return [torch.nn.functional.cross_entropy(*map(torch.from_numpy, (logits, tokens))).item()]


def _with_outliers(scores: Any) -> Any:
    """The lowest positive of each label is far below the rest, and the highest far above."""
    scores, truth, labels = scores.copy(), data.main()[0], np.arange(data.LABELS)
    scores[truth.argmax(axis=0), labels] = -1e30
    scores[len(truth) - 1 - truth[::-1].argmax(axis=0), labels] = 1e30
    return scores


_AUC, _NUMPY = metrics("roc_auc"), {"lean NumPy": peers.numpy_auc}
_BESIDE_NUMPY = {"NumPy's AUC": peers.numpy_auc}
_HARD = {
    "constant scores": _changed(lambda scores: np.full_like(scores, 0.5)),
    "two distinct scores": _changed(np.round),
    "sorted scores": _changed(lambda scores: np.sort(scores, axis=None).reshape(scores.shape)),
}
_CROWDED = {
    "scores near 0": _changed(lambda scores: scores**8),
    "scores near 1": _changed(lambda scores: 1 - (1 - scores) ** 8 / 1000),
    "scores of two decimals": _changed(lambda scores: scores.round(2)),
    "outliers": _changed(_with_outliers),
}
_OF_MAIN = {"Main": lambda *_: _AUC(*data.main())}

CASES = [
    Case(
        "`precision@1`, `precision@5`, `ndcg@5`",
        data.main,
        metrics(*TOP),
        "3.3 R",
        {"torch.topk": torch_topk},
    ),
    Case("`log_loss`", data.main, metrics("log_loss"), "3.3 R", {"NumPy": numpy_log_loss}),
    Case("`pac_metric`", data.main, metrics("pac_metric"), "3.3 R"),
    Case("`brier` and `ece`", data.main, metrics("brier", "ece")),
    Case(
        "`f1`, `precision@5` and `log_loss`",
        data.main,
        metrics("f1", "precision@5", "log_loss"),
        "2.8 R",
    ),
    Case(
        "`hit@5` of 504 × 50,257 logits",
        _logits,
        metrics("hit@5", from_logits=True),
        "3×",
        {"torch.topk": torch_hits},
    ),
    Case(
        "`log_loss` of the same logits",
        _logits,
        metrics("log_loss", from_logits=True),
        "2×",
        {"cross_entropy": torch_cross_entropy},
    ),
    Case("`roc_auc`", data.main, _AUC, "NumPy 3.5×", _NUMPY | _ranking_peers("roc_auc", "auroc")),
    Case(
        "`average_precision`",
        data.main,
        metrics("average_precision"),
        "0.33 of NumPy's AUC",
        _ranking_peers("average_precision", "average_precision"),
        references=_BESIDE_NUMPY,
    ),
    Case("`tune_thresholds`", data.main, fm.tune_thresholds, "0.33", references=_BESIDE_NUMPY),
    Case("`roc_auc`, ten times the rows", _ten_times_the_rows, _AUC, "13", references=_OF_MAIN),
    *(
        Case(f"`roc_auc`, {name}", inputs, _AUC, "1.5", _NUMPY, references=_OF_MAIN)
        for name, inputs in (_HARD | _CROWDED).items()
    ),
    Case("`roc_auc`, multiclass logits", data.classes, metrics("roc_auc", from_logits=True)),
    Case("`roc_auc`, `bins=1024`", data.main, metrics("roc_auc", bins=1024), "10 R"),
    Case(
        "`roc_auc_micro`",
        data.main,
        metrics("roc_auc_micro"),
        "3×",
        {"lean NumPy": peers.numpy_pooled_auc},
    ),
    Case("`lrap`", data.main, metrics("lrap"), "12 R"),
    *(
        Case(
            f"`roc_auc`, 10 M rows × 1, {share:.0%} positive",
            partial(column, share),
            _AUC,
            "NumPy 3×",
            _NUMPY
            | {
                "rapidstats": partial(peers.rapidstats, "roc_auc"),
                "scikit-learn": partial(scikit_learn, "roc_auc"),
            },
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
    *(Case(f"the three `@k`, {name}", inputs, metrics(*TOP)) for name, inputs in _HARD.items()),
]
