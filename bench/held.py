"""Data as people hold it: tensors, ranked ids and lists of names."""

from typing import Any

import numpy as np

import fastmetrics as fm
from bench import data
from bench.case import Case
from bench.ranking import TOP, metrics


def _segmentation() -> data.Pair:
    random = np.random.default_rng(0)
    return random.integers(0, 19, (16, 512, 512)), random.standard_normal(
        (16, 19, 512, 512), np.float32
    )


def numpy_iou(masks: Any, logits: Any) -> list[float]:
    import torch

    guesses = torch.from_numpy(logits).max(1).indices.numpy()
    table = np.bincount((masks * 19 + guesses).ravel()).reshape(19, 19)
    return [np.mean(table.diagonal() / (table.sum(0) + table.sum(1) - table.diagonal()))]


def _neighbours() -> tuple[Any, ...]:
    truth, scores = data.extreme(scored=10)
    order = np.argsort(-scores.data.reshape(-1, 10), axis=1, kind="stable")
    ids = np.take_along_axis(scores.indices.reshape(-1, 10), order, axis=1)
    return truth, scores, ids, fm.ranked(ids)


def _names() -> tuple[Any, ...]:
    """Truth and predictions of 1 M rows, with 5 of 50,000 names in each."""
    import pyarrow as pa

    words = pa.array([f"label {number}" for number in range(50_000)])
    truth, scores = data.extreme(labels=50_000, scored=5)
    columns = [
        pa.ListArray.from_arrays(side.indptr, words.take(side.indices)) for side in (truth, scores)
    ]
    return *columns, [column.to_pylist() for column in columns]


def f1_of_names(truth: Any, predicted: Any, _: Any) -> float:
    return fm.evaluate(fm.label_lists(truth), fm.label_lists(predicted), "f1")["f1"]


def binarizer(_: Any, __: Any, lists: Any) -> float:
    """From Python lists that are already made."""
    from sklearn.metrics import f1_score
    from sklearn.preprocessing import MultiLabelBinarizer

    both = MultiLabelBinarizer(sparse_output=True).fit_transform(lists[0] + lists[1])
    return f1_score(both[: len(lists[0])], both[len(lists[0]) :], average="macro")


_top = metrics(*TOP)
_AS_CSR = {"the same as CSR": lambda truth, scores, *_: _top(truth, scores)}

CASES = [
    Case(
        "`iou` of 16 × 19 × 512 × 512, channels first",
        _segmentation,
        metrics("iou", label_axis=1),
        "2 R",
        {"PyTorch and NumPy": numpy_iou},
    ),
    Case(
        "three `@k` of `ranked` ids, 1 M × 10",
        _neighbours,
        lambda truth, _, __, best: _top(truth, best),
        "1×",
        _AS_CSR,
        against_read=False,
    ),
    Case(
        "the same, with the call of `ranked`",
        _neighbours,
        lambda truth, _, ids, __: _top(truth, fm.ranked(ids)),
        "",
        _AS_CSR,
        against_read=False,
    ),
    Case(
        "`f1` of Arrow lists of 10 M names",
        _names,
        f1_of_names,
        "5×",
        {"`MultiLabelBinarizer`": binarizer},
        against_read=False,
    ),
]
