"""Count metrics in one call."""

from functools import partial
from typing import Any

import numpy as np

import fastmetrics as fm
from bench import compiled, data
from bench.case import Case
from bench.reading import plain_sum


def _normalized_f1(tp: Any, predicted: Any, true: Any, chance: float = 0.5) -> float:
    """ChaLearn's F1 for counts, which gives 1 to a label never true and never predicted."""
    f1 = np.where(predicted + true > 0, 2 * tp / np.maximum(predicted + true, 1e-15), 1)
    return (f1.mean() - chance) / (1 - chance)


def lean_numpy(truth: Any, scores: Any) -> float:
    true, predicted = truth == 1, scores >= 0.5
    if truth.dtype == np.int8:  # the case with ignored cells
        predicted &= truth >= 0
    masks = (true & predicted, predicted, true)
    return _normalized_f1(*(np.count_nonzero(mask, axis=0) for mask in masks))


def weighted_numpy(truth: Any, scores: Any, weights: Any) -> float:
    """A few rows at a time, so that the float32 copies stay in the cache."""
    sums, weights = np.zeros((3, truth.shape[1])), weights.astype(np.float32)
    for top in range(0, len(truth), 64):
        rows = slice(top, top + 64)
        true, predicted = truth[rows].view(bool), scores[rows] >= 0.5
        sums += weights[rows] @ np.array([true & predicted, predicted, true], np.float32)
    return _normalized_f1(*sums)


def float_matrices(truth: Any, scores: Any) -> float:
    """The formula that `f1_metric` replaces: products of float64 0/1 matrices."""
    true, predicted = truth.astype(np.float64), (scores >= 0.5).astype(np.float64)
    _tn, fp, fn, tp = (
        (left * right).sum(axis=0)
        for left in (1 - true, true)
        for right in (1 - predicted, predicted)
    )
    return _normalized_f1(tp, tp + fp, tp + fn)


def scikit_learn(truth: Any, scores: Any) -> float:
    from sklearn.metrics import f1_score

    return 2 * f1_score(truth, scores >= 0.5, average="macro", zero_division=1) - 1


def torchmetrics(truth: Any, scores: Any) -> float:
    import torch
    from torchmetrics.functional.classification import multilabel_f1_score

    f1 = multilabel_f1_score(torch.from_numpy(scores), torch.from_numpy(truth), truth.shape[1])
    return 2 * f1.item() - 1


def scipy_by_hand(truth: Any, scores: Any) -> float:
    predicted = scores >= 0.5
    masks = (truth.multiply(predicted), predicted, truth)
    return _normalized_f1(*(np.bincount(m.indices, minlength=truth.shape[1]) for m in masks))


def scipy_with_dense(truth: Any, scores: Any) -> float:
    predicted, entries = scores >= 0.5, truth.tocoo()
    tp = np.bincount(entries.col, predicted[entries.row, entries.col])
    return _normalized_f1(tp, np.count_nonzero(predicted, axis=0), np.bincount(entries.col))


def bincount(truth: Any, scores: Any) -> float:
    guesses = scores if scores.ndim == 1 else scores.argmax(axis=1)
    pairs = np.bincount(truth * data.LABELS + guesses, minlength=data.LABELS**2)
    table = pairs.reshape(data.LABELS, data.LABELS)
    return _normalized_f1(table.diagonal(), table.sum(0), table.sum(1), 1 / data.LABELS)


multilabel = partial(fm.f1_metric, task=fm.MULTILABEL_CLASSIFICATION)


def with_options(truth: Any, scores: Any, weights: Any = None, **options: Any) -> float:
    return fm.evaluate(truth, scores, ["f1_metric"], sample_weight=weights, **options)["f1_metric"]


NUMPY = {"lean NumPy": lean_numpy}
SLOWER = {
    "`torch.compile`": lambda *sides: _normalized_f1(*compiled.torch_counts(*sides)),
    "`jax.jit`": lambda *_: _normalized_f1(*compiled.jax_counts_of_main()),
    "float matrices": float_matrices,
    "torchmetrics": torchmetrics,
    "scikit-learn": scikit_learn,
}
_ids = partial(with_options, task="multiclass")
_ignoring = partial(with_options, ignore_index=-1)

CASES = [
    Case("a plain parallel sum of Main's bytes, for scale", data.main, plain_sum),
    Case("Main, `f1_metric`", data.main, multilabel, "1.15 R", NUMPY | SLOWER),
    *(
        Case(name, inputs, multilabel, target, NUMPY)
        for name, inputs, target in [
            ("float64 both sides", partial(data.main_as, float, float), "2 R"),
            ("int64 truth", partial(data.main_as, np.int64, np.float32), "2 R"),
            ("Fortran order", partial(data.main_as, np.uint8, np.float32, "F"), "2 R"),
            ("1 label", partial(data.main_with_labels, 1), "2 R"),
            ("10 labels", partial(data.main_with_labels, 10), "2 R"),
            ("100,000 labels", partial(data.main_with_labels, 100_000), "2.6 R"),
            ("float16", partial(data.main_as, np.uint8, np.float16), "2.6 R"),
            ("bfloat16", data.bfloat16, "2.6 R"),
        ]
    ),
    Case("arg-max", data.classes, _ids, "2 R", {"lean NumPy": bincount}),
    Case("CSR truth", data.csr_truth, multilabel, "2.6 R", {"SciPy": scipy_with_dense}),
    Case("weights", data.weighted, with_options, "2.6 R", {"lean NumPy": weighted_numpy}),
    Case("`ignore_index` in 10% of cells", data.ignored, _ignoring, "2.6 R", NUMPY),
    Case("20 M class-id pairs", data.id_pairs, _ids, "3.9 R", {"lean NumPy": bincount}),
    *(
        Case(f"CSR × CSR, {name}", inputs, multilabel, "5×", {"SciPy": scipy_by_hand})
        for name, inputs in {
            "1 M × 500,000": data.extreme,
            "the same, unsorted": partial(data.extreme, is_sorted=False),
            "20,000 rows of 1,000 scores": partial(data.extreme, 20_000, scored=1000),
        }.items()
    ),
]
