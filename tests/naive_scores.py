"""Slow, obvious references for the metrics that read scores and not only decisions."""

import re
from functools import partial

import numpy as np
import scipy.special

NAN, EPSILON = float("nan"), 1e-15
NO_PREDICTION = -1
OWN_NAMES = (
    "roc_auc|average_prec|lrap|ranking_loss|coverage|log_loss|perplexity|brier|ece|pac_|auc_|.*@|"
    "r_precision|ks|eer|fmax|smin|ndcg|map|mrr"
)


def covers(name):
    return bool(re.match(OWN_NAMES, name))


def stored(sparse):
    found = np.zeros(sparse.shape, bool)
    found[sparse.tocoo().coords] = True
    return found


def best_stored(scores, stored):
    """The column of each row's best stored score, or `NO_PREDICTION` if it has none."""
    best = np.where(stored, scores.clip(-1e300), -np.inf).argmax(axis=1)
    return np.where(stored.any(axis=1), best, NO_PREDICTION)


def filled(values, absent=0.0):
    if not hasattr(values, "toarray"):
        return np.asarray(values)
    return np.where(stored(values), values.toarray(), absent) if absent else values.toarray()


def log_odds(logits):
    """Of each class's softmax. Sorting makes rows that differ only in their order tie."""
    odds = np.empty(logits.shape)
    for row, label in np.ndindex(logits.shape):
        own, others = logits[row, label], np.delete(logits[row], label)
        with np.errstate(invalid="ignore"):
            gaps = np.sort(np.where(others == own, 0, others - own))
        odds[row, label] = -scipy.special.logsumexp(gaps)
    return odds


def cells(truth, scores, multiclass, sample_weight=None, ignore_index=None, from_logits=False, **_):
    """Dense truth, scores, which cells count, which have a score, and the rows' weights."""
    listed = stored(scores) if hasattr(scores, "toarray") and scores.shape[1] > 1 else True
    truth, scores = filled(truth), filled(scores, -np.inf if from_logits else 0)
    truth, scores = (a.reshape(len(a), -1).astype(np.float64) for a in (truth, scores))
    kept = ~np.isnan(truth) & ~np.isnan(scores) & (truth != ignore_index)
    if multiclass:
        truth, kept = truth == np.arange(scores.shape[1]), kept & kept.all(axis=1, keepdims=True)
    weights = np.ones(len(truth)) if sample_weight is None else np.asarray(sample_weight, float)
    rows = kept.any(axis=1) & (weights > 0)
    return (
        ((truth == 1) & kept)[rows],
        scores[rows],
        kept[rows],
        (kept & listed)[rows],
        weights[rows],
    )


def average(values, weights=None, empty=NAN):
    values = np.asarray(values, float)
    weights = (np.ones(len(values)) if weights is None else weights) * ~np.isnan(values)
    return float(np.nansum(values * weights) / weights.sum()) if weights.sum() else empty


def roc_auc(true, scores, weights):
    above, below = scores[true][:, None], scores[~true]
    wins = (above > below) + (above == below) / 2
    return average(wins.ravel(), np.outer(weights[true], weights[~true]).ravel())


def average_precision(true, scores, weights):
    precisions = [
        average(true[scores >= score], weights[scores >= score]) for score in scores[true]
    ]
    return average(precisions, weights[true])


def in_top(name, bound, true, scores, weights):
    """Each row is in the top by the share of its tie that there is room for."""
    total, positives = weights.sum(), weights[true].sum()
    if not total or (not positives and name != "precision@top"):
        return NAN
    size = min(total, bound * total if bound < 1 else bound)
    above, tied = (scores > scores[:, None]) @ weights, (scores == scores[:, None]) @ weights
    hits = ((size - above) / tied).clip(0, 1)[true] @ weights[true]
    if name == "recall@top":
        return hits / positives
    return hits / size * (total / positives if name == "lift@top" else 1)


def operating_point(name, true, scores, weights):
    name, _, bound = name.partition("=")
    positives, negatives, bound = weights[true].sum(), weights[~true].sum(), float(bound or 0)
    if name.endswith("@top"):
        return in_top(name, bound, true, scores, weights)
    if not positives or (not negatives and name not in ("recall@precision", "precision@recall")):
        return NAN
    passing = scores >= np.unique(scores)[::-1, None]
    tp, fp = (passing & true) @ weights, (passing & ~true) @ weights
    tpr, fpr, precision = tp / positives, fp / (negatives or 1), tp / (tp + fp)
    if name == "eer":
        fpr, tpr = np.append(0, fpr), np.append(0, tpr)
        return np.interp(1, fpr + tpr, fpr)
    if name == "specificity@recall":
        return 1 - np.append(0, fpr)[np.append(0, tpr) >= bound - 1e-13].min()
    if name == "roc_auc@fpr":
        fpr, tpr = np.append(0, fpr), np.append(0, tpr)
        inside = np.count_nonzero(fpr <= bound)
        last = np.interp(bound, fpr[inside - 1 : inside + 1], tpr[inside - 1 : inside + 1])
        area = np.trapezoid([*tpr[:inside], last], [*fpr[:inside], bound])
        return (1 + (area - bound**2 / 2) / (bound - bound**2 / 2)) / 2
    return {
        "ks": abs(tpr - fpr),
        "recall@fpr": tpr[fpr <= bound + 1e-13],
        "recall@specificity": tpr[1 - fpr >= bound - 1e-13],
        "recall@precision": tpr[precision >= bound - 1e-13],
        "precision@recall": precision[tpr >= bound - 1e-13],
    }[name].max(initial=0)


def of_thresholds(name, true, scores, kept, weights, zero_division, options):
    rows = true.any(axis=1)
    if not rows.any():
        return zero_division if name == "fmax" else NAN
    true, scores, kept, weights = true[rows], scores[rows], kept[rows], weights[rows]
    worth = options.get("label_weight", np.ones(true.shape[1]))
    values = []
    for threshold in np.arange(1, 100) / 100:
        cut = np.log(threshold / (1 - threshold))
        cut = cut if options.get("from_logits") else float(options["score_type"](threshold))
        predicted = kept & (scores > cut if options.get("strict") else scores >= cut)
        tp, fp, fn = (c @ worth for c in (predicted & true, predicted & ~true, ~predicted & true))
        with np.errstate(invalid="ignore"):
            precision = average(tp / (tp + fp), weights, empty=0)
            recall = average(np.nan_to_num(tp / (tp + fn)), weights)
        f = 2 * precision * recall / (precision + recall or 1)
        values.append(f if name == "fmax" else np.hypot(average(fn, weights), average(fp, weights)))
    return max(values) if name == "fmax" else min(values)


def lrap(true, scores, weights):
    return average_precision(true, scores, weights) if true.any() else 1.0


def ranking_loss(true, scores, weights):
    return average((scores[true][:, None] <= scores[~true]).ravel(), empty=0.0)


def coverage_error(true, scores, weights):
    return np.count_nonzero(scores >= scores[true].min()) if true.any() else 0


def top_labels(scores, stored, k, relevance=None):
    """For each row. With `relevance`, the more relevant of equal scores is last."""
    relevance = np.zeros(scores.shape) if relevance is None else relevance
    return [
        sorted(np.flatnonzero(own), key=lambda label: (-row[label], worth[label]))[:k]
        for row, own, worth in zip(scores, stored, relevance, strict=True)
    ]


def at_k(name, true, scores, stored, weights, zero_division, options):
    """Besides the caller's, `options` may have `grades`, and the `relevance` that orders ties."""
    family, _, k = name.partition("@")
    k = int(k or max(1, true.shape[1]))
    inverse_propensity = options.get("inverse_propensity")
    grades = np.maximum(options.get("grades", true), 0.0)
    relevance = options.get("relevance", grades) if options.get("ties") == "worst" else None
    tops = top_labels(scores, stored, k, relevance)
    if family == "coverage":
        found = {label for own, top in zip(true, tops, strict=True) for label in top if own[label]}
        return len(found) / true.any(axis=0).sum() if true.any() else zero_division

    def dcg(gains):
        return sum(gain / np.log2(rank + 2) for rank, gain in enumerate(gains))

    def ndcg(gains, top):
        return dcg(gains[top]) / (dcg(np.sort(gains)[::-1][:k]) or 1)

    total = most = 0.0
    for own, top, weight, graded in zip(true, tops, weights, grades, strict=True):
        if options.get("empty_rows") == "skip" and not own.any():
            continue
        hits, ideal = own[top], dcg([1] * min(k, own.sum())) or 1
        gains = own * (inverse_propensity if family.startswith("ps") else 1)
        best = np.sort(gains)[::-1][:k]
        ranks, count = np.flatnonzero(hits) + 1, max(1, own.sum())
        precisions = sum(hits[:rank].mean() for rank in ranks)
        term, limit = {
            "map": (precisions / min(k, count), 1),
            "map_trec": (precisions / count, 1),
            "mrr": (1 / ranks[0] if len(ranks) else 0, 1),
            "r_precision": (hits[:count].sum() / count, 1),
            "psrecall": (gains[top].sum() / count, best.sum() / count),
            "precision": (hits.sum(), k),
            "recall": (hits.sum() / max(1, own.sum()), 1),
            "hit": (hits.any(), 1),
            "ndcg": (ndcg(graded, top), 1),
            "ndcg_exp": (ndcg(2**graded - 1, top), 1),
            "ndcg_binary": (dcg(hits) / ideal, 1),
            "psp": (gains[top].sum(), best.sum()),
            "psndcg": (dcg(gains[top]) / ideal, dcg(best) / ideal),
        }[family]
        total, most = total + weight * term, most + weight * limit
    return total / most if most else zero_division


def surprise(chances):
    return -np.log(np.clip(chances, EPSILON, 1 - EPSILON))


def cross_entropy(true, chances):
    chances = np.clip(chances, EPSILON, 1 - EPSILON)
    return -true * np.log(chances) - (1 - true) * np.log(1 - chances)


def ece(true, chances, weights):
    bins = np.minimum(np.floor(chances * 15), 14)
    gaps = [abs(((true - chances) * weights)[bins == number].sum()) for number in range(15)]
    return sum(gaps) / weights.sum()


def normalized(raw, chance):
    return (raw - chance) / max(EPSILON, 1 - chance)


def of_class_probabilities(name, true, chances, best, weights):
    if name == "log_loss":
        return average(surprise(chances[true]), weights)
    if name == "brier":
        return average(((chances - true) ** 2).sum(axis=1), weights)
    if name == "ece":
        return ece(true.argmax(axis=1) == best, chances.max(axis=1), weights)
    loss = average(surprise(chances[true] / np.maximum(EPSILON, chances.sum(axis=1))), weights)
    shares = weights @ true / weights.sum()
    return normalized(np.exp(-loss), np.exp(-(shares * surprise(shares)).sum()))


def of_probabilities(name, true, chances, kept, weights):
    true, weights = true.astype(float), weights[:, None] * kept
    if name == "ece":
        return ece(true[kept], chances[kept], weights[kept])
    losses = (chances - true) ** 2 if name == "brier" else cross_entropy(true, chances)
    if name != "pac_metric":
        return average(losses[kept], weights[kept])
    columns = np.flatnonzero(kept.any(axis=0))
    raw = [np.exp(-average(losses[:, label], weights[:, label])) for label in columns]
    shares = np.array([average(true[:, label], weights[:, label]) for label in columns])
    return normalized(np.mean(raw), np.exp(-cross_entropy(shares, shares)).mean())


def metric(name, truth, scores, multiclass, zero_division=0.0, **options):
    if name == "perplexity":
        with np.errstate(over="ignore"):
            return np.exp(metric("log_loss", truth, scores, multiclass, **options))
    options["score_type"] = scores.dtype.type if hasattr(scores, "dtype") else float
    counted = cells(truth, scores, multiclass, **options)
    return of_cells(name, counted, multiclass, zero_division, options)


def of_cells(name, counted, multiclass, zero_division, options):
    """The value of a metric, from what `cells` returns."""
    true, scores, kept, stored, weights = counted
    if name in ("fmax", "smin"):
        return of_thresholds(name, true, scores, kept, weights, zero_division, options)
    if re.match("r_precision|ndcg|map|mrr", name) or ("@" in name and "=" not in name):
        return at_k(name, true, scores, stored, weights, zero_division, options)
    if name in ("log_loss", "brier", "ece", "pac_metric"):
        best = best_stored(scores, stored)
        if name == "log_loss" and options.get("from_logits"):
            odds = log_odds(scores) if multiclass else np.where(true, scores, -scores)
            counted = true if multiclass else kept
            return average(np.logaddexp(0, -odds[counted]), (weights[:, None] * kept)[counted])
        if options.get("from_logits") and multiclass:
            scores = scipy.special.softmax(scores.clip(-1e30, 1e30), axis=1)
        elif options.get("from_logits"):
            scores = scipy.special.expit(scores)
        if multiclass:
            return of_class_probabilities(name, true, scores, best, weights)
        return of_probabilities(name, true, scores, kept, weights)

    pattern = "(.*?)(?:_(macro|micro|weighted|samples))?(@.*)?"
    family, mean, condition = re.fullmatch(pattern, name).groups("")
    formula = globals().get(family, roc_auc)
    if condition or family in ("ks", "eer"):
        formula = partial(operating_point, family + condition)
    if mean == "samples" or family in ("lrap", "ranking_loss", "coverage_error"):
        rows = zip(true, scores, kept, strict=True)
        return average([formula(t[k], s[k], np.ones(k.sum())) for t, s, k in rows], weights)
    if multiclass:
        scores = log_odds(scores) if options.get("from_logits") else scores
        counted = np.arange(true.shape[1]) != options.get("ignore_index")
        true, scores, kept = true[:, counted], scores[:, counted], kept[:, counted]
    if mean == "micro":
        return formula(true[kept], scores[kept], (weights[:, None] * kept)[kept])
    columns = zip(true.T, scores.T, kept.T, strict=True)
    values = [formula(t[k], s[k], weights[k]) for t, s, k in columns]
    if name == "auc_metric":
        return 2 * np.mean(values) - 1
    return average(values, weights @ true if mean == "weighted" else None)
