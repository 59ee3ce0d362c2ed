"""Slow, obvious references. They share no code with the package."""

import math
import re
from fractions import Fraction

import numpy as np

from tests import naive_scores

NAN = float("nan")
EPSILON = 1e-15


def matrix(values, absent=0.0):
    values = naive_scores.filled(values, absent)
    return values.reshape(len(values), -1)


def decide(scores, threshold=0.5, strict=False, from_logits=False):
    if from_logits:
        given = np.asarray(threshold, np.float64)
        with np.errstate(divide="ignore"):
            logit = np.log(given / (1 - given))
        threshold = logit
    if scores.dtype.name == "bfloat16":  # ml_dtypes would compare a Python float in float32
        if type(threshold) is float:
            threshold = np.float64(scores.dtype.type(threshold))
        scores = scores.astype(np.float64)
    with np.errstate(over="ignore"):
        return scores > threshold if strict else scores >= threshold


def kept_cells(truth, scores, ignore_index=None):
    truth, scores = truth.astype(np.float64), scores.astype(np.float64)
    return ~np.isnan(truth) & ~np.isnan(scores) & (truth != ignore_index)


def weight_vector(rows, sample_weight):
    return np.ones(rows, np.int64) if sample_weight is None else np.asarray(sample_weight, float)


def tally(true, predicted, kept, weights):
    """Rows tp, fp, fn and tn, with a column a label."""
    outcomes = (true & predicted, ~true & predicted, true & ~predicted, ~true & ~predicted)
    return np.array([((cells & kept) * weights[:, None]).sum(axis=0) for cells in outcomes])


def label_cells(truth, scores, *, ignore_index=None, nan_policy=None, **decision):
    truth, scores = matrix(truth), matrix(scores, -np.inf if decision.get("from_logits") else 0)
    return truth == 1, decide(scores, **decision), kept_cells(truth, scores, ignore_index)


def label_counts(truth, scores, *, sample_weight=None, **options):
    true, predicted, kept = label_cells(truth, scores, **options)
    return tally(true, predicted, kept, weight_vector(len(true), sample_weight))


def class_ids(values):
    if hasattr(values, "toarray") and values.shape[1] > 1:  # among the stored scores
        scores = matrix(values).astype(float)
        best = naive_scores.best_stored(scores, naive_scores.stored(values))
        return np.where(np.isnan(scores).any(axis=1), NAN, best)
    values = matrix(values).astype(np.float64)
    ids = values[:, 0] if values.shape[1] == 1 else values.argmax(axis=1)
    return np.where(np.isnan(values).any(axis=1), NAN, ids)


def class_counts(truth, scores, *, sample_weight=None, ignore_index=None, num_classes=None, **_):
    width = max(matrix(truth).shape[1], matrix(scores).shape[1])
    true, guess = class_ids(truth), class_ids(scores)
    kept = kept_cells(true, guess, ignore_index)
    classes = num_classes or (
        width if width > 1 else np.maximum(true, guess)[kept].max(initial=-1) + 1
    )
    every = np.arange(int(classes))
    weights = weight_vector(len(true), sample_weight)
    return tally(true[:, None] == every, guess[:, None] == every, kept[:, None], weights)


def ratio(numerator, denominator):
    return float(Fraction(numerator) / Fraction(denominator)) if denominator else NAN


def mean(values, zero_division, weights=None):
    values = [zero_division if math.isnan(value) else value for value in values]
    pairs = zip(values, [1] * len(values) if weights is None else weights, strict=True)
    pairs = [(value, weight) for value, weight in pairs if not math.isnan(value)]
    total = sum(weight for _, weight in pairs)
    return float(sum(v * weight for v, weight in pairs) / total) if total else zero_division


def label_ratio(family, tp, fp, fn, tn):
    if re.fullmatch(r"f[0-9.]+", family):
        square = Fraction(family[1:]) ** 2
        return ratio((1 + square) * tp, (1 + square) * tp + square * fn + fp)
    return ratio(
        *{
            "precision": (tp, tp + fp),
            "recall": (tp, tp + fn),
            "specificity": (tn, tn + fp),
            "npv": (tn, tn + fn),
            "jaccard": (tp, tp + fp + fn),
        }[family]
    )


def agreement(name, right, true_totals, predicted_totals):
    """The textbook forms, from the diagonal and the margins of a confusion matrix."""
    rows = sum(true_totals)
    by_chance = sum(t * p for t, p in zip(true_totals, predicted_totals, strict=True))
    if name == "kappa":
        return ratio(right * rows - by_chance, rows**2 - by_chance)
    spreads = [rows**2 - sum(t**2 for t in totals) for totals in (true_totals, predicted_totals)]
    if min(spreads) <= 1e-12 * rows**2:  # sums of weights are rounded
        return NAN
    return ratio(right * rows - by_chance, math.sqrt(spreads[0] * spreads[1]))


def chalearn(name, labels, multiclass):
    def bound(value):
        return max(EPSILON, value)

    raw = []
    for tp, fp, fn, tn in labels:
        recall, precision = bound(tp) / bound(tp + fn), bound(tp) / bound(tp + fp)
        hit, rejection = bound(tp) / (bound(tp) + fn), bound(tn) / (bound(tn) + fp)
        f1 = recall * precision / (0.5 * bound(recall + precision))
        raw.append(f1 if name == "f1_metric" else hit if multiclass else (hit + rejection) / 2)
    if name == "acc_metric":
        tp, fp, fn, tn = map(sum, zip(*labels, strict=True))
        raw = [tp / (tp + fn) if multiclass else (tp + tn) / (tp + fp + fn + tn)]
    chance = 1 / len(labels) if multiclass else 0.5
    return float((sum(raw) / len(raw) - chance) / bound(1 - chance))


def count_metric(name, counts, *, multiclass, zero_division=0.0, ignore_index=None):
    every = [[Fraction(count) for count in label] for label in counts.T.tolist()]
    labels = [c for n, c in enumerate(every) if not (multiclass and n == ignore_index)]
    tp, fp, fn, tn = map(sum, zip(*every, strict=True))
    if name.endswith("_metric"):
        return chalearn(name, labels, multiclass)
    if name == "accuracy":
        values = [ratio(tp, tp + fn) if multiclass else ratio(tp + tn, tp + fp + fn + tn)]
    elif name == "hamming_loss":
        values = [ratio(fn, tp + fn) if multiclass else ratio(fp + fn, tp + fp + fn + tn)]
    elif name == "balanced_accuracy" and multiclass:
        values = [label_ratio("recall", *c) for c in labels if c[0] + c[2]]
    elif name == "balanced_accuracy":
        halves = [[label_ratio(half, *c) for half in ("recall", "specificity")] for c in labels]
        values = [mean(pair, zero_division) for pair in halves]
    elif name in ("mcc", "kappa") and multiclass:
        # Rows without a prediction are like those of one more class, which is never true.
        true_totals = [c[0] + c[2] for c in every] + [0]
        predicted_totals = [c[0] + c[1] for c in every] + [max(0, fn - fp)]
        values = [agreement(name, tp, true_totals, predicted_totals)]
    elif name in ("mcc", "kappa"):
        values = [agreement(name, a + d, [a + c, b + d], [a + b, c + d]) for a, b, c, d in labels]
    else:
        family, _, average = name.partition("_")
        labels = [c for c in labels if not multiclass or sum(c[:3])]
        if average == "micro":
            labels = [[sum(c[outcome] for c in labels) for outcome in range(4)]]
        weights = [c[0] + c[2] for c in labels] if average == "weighted" else None
        return mean([label_ratio(family, *c) for c in labels], zero_division, weights)
    return mean(values, zero_division)


def row_metric(name, truth, scores, zero_division, sample_weight=None, **options):
    true, predicted, kept = label_cells(truth, scores, **options)
    by_row = tally(true.T, predicted.T, kept.T, np.ones(true.shape[1], int)).T.tolist()
    values = [
        float(c[1] + c[2] == 0) if name == "subset_accuracy" else label_ratio(name[:-8], *c)
        for c in by_row
    ]
    return mean(values, zero_division, weight_vector(len(true), sample_weight) * kept.any(axis=1))


def weighted_kappa(name, truth, scores, zero_division, sample_weight=None, ignore_index=None, **_):
    true, guess = class_ids(truth), class_ids(scores)
    weights = weight_vector(len(true), sample_weight)
    kept = kept_cells(true, guess, ignore_index) & (weights > 0)
    if (guess[kept] == naive_scores.NO_PREDICTION).any():
        return NAN
    _, steps = np.unique([true[kept], guess[kept]], return_inverse=True)
    (true, guess), weights = steps.reshape(2, -1), weights[kept]
    costs = abs(true[:, None] - guess) ** (2 if name == "kappa_quadratic" else 1)
    by_chance = weights @ costs @ weights
    return (
        1 - weights.sum() * (weights @ costs.diagonal()) / by_chance if by_chance else zero_division
    )


def metric(name, truth, scores, *, task, zero_division=0.0, **options):
    multiclass = task == "multiclass"
    if naive_scores.covers(name):
        return naive_scores.metric(name, truth, scores, multiclass, zero_division, **options)
    options.pop("inverse_propensity", None)
    if name.startswith("kappa_") and multiclass:
        return weighted_kappa(name, truth, scores, zero_division, **options)
    name = "kappa" if name.startswith("kappa_") else name
    if name == "subset_accuracy" and multiclass:
        name = "accuracy"
    if name == "subset_accuracy" or name.endswith("_samples"):
        return row_metric(name, truth, scores, zero_division, **options)
    counts = (class_counts if multiclass else label_counts)(truth, scores, **options)
    if task == "binary" and name.endswith(("_macro", "_weighted")):
        counts, multiclass = np.hstack([counts[::-1], counts]), True
    return count_metric(
        name,
        counts,
        multiclass=multiclass,
        zero_division=zero_division,
        ignore_index=options.get("ignore_index"),
    )


def entities_of(tags):
    """The first token, last token and type of each entity in one sequence."""
    found = []
    is_open = False
    for position, tag in enumerate(tags):
        prefix, _, type_ = tag.partition("-")
        if is_open and prefix in "IEL" and type_ == found[-1][2]:
            found[-1] = (found[-1][0], position, type_)
        elif tag != "O":
            found.append((position, position, type_))
        is_open = prefix in "BI"
    return set(found)


def of_tags(name, truth, guesses, weights=None):
    """An entity metric, or the accuracy of the tokens, of lists of tags."""
    weights = [1] * len(truth) if weights is None else weights
    rows = [row for row in zip(truth, guesses, weights, strict=True) if row[2]]
    if name == "accuracy":
        hits = sum(w * sum(map(str.__eq__, true, guess)) for true, guess, w in rows)
        return hits / (sum(w * len(true) for true, _, w in rows) or 1)
    counts = {}
    for true, guess, weight in rows:
        sides = entities_of(true), entities_of(guess)
        for quantity, entities in enumerate([*sides, sides[0] & sides[1]]):
            for *_, type_ in entities:
                counts.setdefault(type_, np.zeros(3))[quantity] += weight
    if not counts:
        return 0.0
    _, stem, *average = name.split("_")
    table = np.array(list(counts.values()))
    true, predicted, right = (table if average else table.sum(axis=0, keepdims=True)).T
    whole = {"precision": predicted, "recall": true, "f1": (true + predicted) / 2}[stem]
    values = right / np.where(whole, whole, 1)
    return values @ true / (true.sum() or 1) if average == ["weighted"] else values.mean()
