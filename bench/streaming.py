"""Running metrics, and metrics of each row."""

import functools
from typing import Any

import numpy as np

import fastmetrics as fm
from bench import data
from bench.case import Case

UPDATES = 200


def _tensors() -> data.Pair:
    import torch

    return tuple(torch.tensor(side[:256, :100]) for side in data.main())


def _batches(truth: Any, scores: Any, varying: bool) -> list[data.Pair]:
    lengths = [256 - varying * (number % 8) for number in range(UPDATES)]
    return (
        [(truth[:rows], scores[:rows]) for rows in lengths]
        if varying
        else [(truth, scores)] * UPDATES
    )


def small_updates(truth: Any, scores: Any, varying: bool = False) -> list[float]:
    metrics = fm.create_metrics()
    for batch in _batches(truth, scores, varying):
        metrics.update(*batch)
    return list(metrics.result().values())


def frame_updates(truth: Any, scores: Any) -> list[float]:
    """No short cut applies to these."""
    import pandas

    return small_updates(pandas.DataFrame(truth.numpy()), pandas.DataFrame(scores.numpy()))


def metric_collection(truth: Any, scores: Any, varying: bool = False) -> list[float]:
    from torchmetrics import Accuracy, F1Score, MetricCollection, Precision, Recall

    kinds = {"1": Accuracy, "2": Precision, "3": Recall, "4": F1Score}
    options: Any = {"task": "multilabel", "num_labels": truth.shape[1], "average": "micro"}
    metrics = MetricCollection({key: kind(**options) for key, kind in kinds.items()})
    for true, given in _batches(truth, scores, varying):
        metrics.update(given, true)
    return [value.item() for value in metrics.compute().values()]


def in_batches(truth: Any, scores: Any) -> float:
    evaluator = fm.Evaluator(["f1_macro"])
    for start in range(0, len(truth), 1000):
        evaluator.update(truth[start : start + 1000], scores[start : start + 1000])
    return evaluator.result()["f1_macro"]


def one_call(truth: Any, scores: Any) -> float:
    return fm.confusion(truth, scores).f1()


def both_f1(truth: Any, scores: Any) -> list[float]:
    return list(fm.evaluate(truth, scores, ["f1_samples", "f1_macro"]).values())


def numpy_both_f1(truth: Any, scores: Any) -> list[float]:
    true, predicted = truth == 1, scores >= 0.5
    masks = (true & predicted, true, predicted)
    counts = [[np.count_nonzero(mask, axis) for mask in masks] for axis in (1, 0)]
    return [np.mean(2 * tp / np.maximum(1, t + p)) for tp, t, p in counts]


def sparse_updates(truth: Any, scores: Any) -> float:
    evaluator = fm.Evaluator(["f1_micro"])
    for _ in range(UPDATES):
        evaluator.update(truth, scores)
    return evaluator.last_batch()["f1_micro"]


CASES = [
    Case(
        f"{UPDATES} updates of 256 × 100 tensors, four metrics",
        _tensors,
        small_updates,
        "30×",
        {"torchmetrics": metric_collection},
        against_read=False,
    ),
    Case(
        "the same, with lengths that vary",
        _tensors,
        functools.partial(small_updates, varying=True),
        peers={"torchmetrics": functools.partial(metric_collection, varying=True)},
        against_read=False,
    ),
    Case(
        "the same, from frames",
        _tensors,
        frame_updates,
        peers={"torchmetrics, from tensors": metric_collection},
        against_read=False,
    ),
    Case("Main in batches of 1,000 rows", data.main, in_batches, "2.6 R", {"one call": one_call}),
    Case(
        "`f1_samples` with `f1_macro`", data.main, both_f1, "2.6 R", {"lean NumPy": numpy_both_f1}
    ),
    *(
        Case(
            f"{UPDATES} sparse updates of 256 rows × {labels:,} labels",
            functools.partial(data.extreme, 256, labels),
            sparse_updates,
            against_read=False,
        )
        for labels in (100_000, 1_000_000, 4_000_000)
    ),
]
