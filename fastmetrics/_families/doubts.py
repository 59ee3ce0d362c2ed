"""Doubts that only the results can raise, and so catch misreadings that nobody foresaw.

A false alarm teaches users to ignore the rest. So each doubt needs both a large effect and enough
rows that it is no accident, and a model that is merely at chance raises none.
"""

import re
from collections.abc import Iterator

import numpy as np

from fastmetrics._engine.metric import Metrics, split_suffix
from fastmetrics._engine.survey import FEWEST_ROWS_FOR_CHANCE, SURPRISE, is_far_below_chance
from fastmetrics._engine.totals import FinishedState, Key, LabelSums, Sums
from fastmetrics._families.catalog import or_defaults, orders_classes, usual_name
from fastmetrics._families.counts.ordered import doubts_of_scale
from fastmetrics._families.counts.views import COUNTS
from fastmetrics._families.masks import doubts_of_masks
from fastmetrics._families.ranking.formulas import BY_LABEL
from fastmetrics._families.top_k.metrics import COVERAGE, TopK
from fastmetrics._inputs.caveats import NEVER_RIGHT, WORSE_THAN_CHANCE, Caveat
from fastmetrics._inputs.findings import (
    LABELS_ARE_ITEMS,
    OFF_SUMS,
    SEVERAL_AXES,
    UNLISTED_CANDIDATES,
    WEIGHTED,
)
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.target import Decision
from fastmetrics._jit.codes import FN, FP, TP
from fastmetrics._support.errors import Message, option, say
from fastmetrics._support.types import MULTICLASS, Array

STRAY_CLASSES = "stray_classes"

# No more labels than this are looked at, so that the cost does not follow their number.
_MOST_LABELS = 2048
# A mean AUC below this is far worse than chance.
_LOW_AUC = 0.4
# Rows along several axes, such as pixels, resemble their neighbours, so that chance varies far more
# than their number says. They raise a doubt only below this share of what chance gives.
_SHARE_OF_CHANCE_IN_IMAGES = 0.3
# A class is predicted often from this many rows, and from this share of a mean class's rows.
_OFTEN_ROWS = 10
_OFTEN_SHARE = 0.25
# An untrained model may predict many classes that are never true, where a misreading adds few.
_MOST_STRAY_CLASSES = 2
_RAREST_SUPPORT = 3
_RAREST_SUPPORT_WITHOUT_SKILL = 15
# A model has skill if it has this many times the hits that chance gives.
_SKILL = 1.7
# Bounds that are further apart than this are of no use.
_WIDE_BOUNDS = 0.1
# A class with this share of the truth, if it is never predicted, may stand for no answer.
_NEARLY_ALL = 0.9

_SEVERAL_MODELS = Caveat(
    STRAY_CLASSES,
    say(
        "Every column was scored as a class, but the truth has only 0 and 1, and the scores do not "
        "sum to 1. If they are several models, pass one column",
        Message(".", " as FILE:COLUMN."),
        " If they are the classes' scores, pass ",
        option("task", MULTICLASS),
        ".",
    ),
)
# These are averaged over the labels unless their name says otherwise.
_RANKED_BY_LABEL = ("average_precision", "roc_auc")
# These change with the number of false cells that rank last and are not predicted.
_COUNT_TRUE_NEGATIVES = frozenset(
    [
        "roc_auc",
        "ks",
        "eer",
        "npv",
        "ranking_loss",
        "specificity",
        "accuracy",
        "hamming_loss",
        "balanced_accuracy",
        "mcc",
        "kappa",
        "log_loss",
        "perplexity",
        "brier",
        "ece",
        "bac_metric",
        "acc_metric",
        "auc_metric",
        "pac_metric",
    ]
)
# So do the points at a rate of the false cells, a lift, and a top that is a share of all cells.
_POINTS_OF_TRUE_NEGATIVES = re.compile(r"@fpr=|specificity|^lift@|@top=(0?\.|.*e-)")


def review(state: FinishedState, metrics: Metrics | None, options: Options) -> list[Caveat]:
    """Return all that the user should know: the caveats of the input, and doubts of the results."""
    caveats = {caveat.subject: caveat for caveat in state.caveats()}
    for doubt in doubts_of(state, metrics, options):
        caveats.setdefault(doubt.subject, doubt)
    return list(caveats.values())


def doubts_of(state: FinishedState, metrics: Metrics | None, options: Options) -> Iterator[Caveat]:
    """Yield the doubts of a state's results, with one at most for predictions that look wrong."""
    yield from doubts_of_masks(state, metrics or {}, options)
    if state.space.chosen is not None and orders_classes(metrics or {}):
        yield from doubts_of_scale(state)
    if LABELS_ARE_ITEMS in state.findings.signs:
        yield from _means_over_items(metrics or {})
    if UNLISTED_CANDIDATES in state.findings.signs:
        yield from _unlisted_as_negatives(or_defaults(metrics, state.target.task))
    if state.findings.census.rows < FEWEST_ROWS_FOR_CHANCE:
        return
    doubt = _doubt_of_predictions(state, metrics or {}, options)
    if doubt is not None:
        yield doubt
    if options.bins:
        yield from _wide_bounds(state, metrics or {})


def _means_over_items(metrics: Metrics) -> Iterator[Caveat]:
    """Yield a doubt of the first metric that is a mean over documents, and does not say so."""
    for key, metric in metrics.items():
        name = usual_name(metric.identity) if isinstance(metric.identity, str) else None
        if name in _RANKED_BY_LABEL:
            text = (
                f"{key} ranks the rows for each label and averages over the labels, but these look "
                "like documents or items that are ranked for each query. For the mean over "
                f"queries, ask for {name}_samples, or for trec_eval's MAP, map_trec@k. If the mean "
                f"over labels is meant, ask for {name}_macro."
            )
            yield Caveat(LABELS_ARE_ITEMS, text)
            return


def _unlisted_as_negatives(metrics: Metrics) -> Iterator[Caveat]:
    """Yield a doubt of the first metric that is flattered by cells which no file lists."""
    for key, metric in metrics.items():
        name = usual_name(metric.identity) if isinstance(metric.identity, str) else ""
        stem, _ = split_suffix(name)
        if stem in _COUNT_TRUE_NEGATIVES or _POINTS_OF_TRUE_NEGATIVES.search(stem):
            text = (
                f"{key} counts every label that a key has no line for as a true negative, such as "
                "an item that a user never saw. If only the listed candidates exist, read the "
                "lines as a flat table instead: FILE:TRUTH FILE:SCORE --queries KEY."
            )
            yield Caveat(UNLISTED_CANDIDATES, text)
            return


def _doubt_of_predictions(
    state: FinishedState, metrics: Metrics, options: Options
) -> Caveat | None:
    if _may_be_several_models(state):
        return _SEVERAL_MODELS
    if _has_no_hit_in_top(state, metrics):
        return NEVER_RIGHT
    has_classes = COUNTS in state and state.target.decision is Decision.ARG_MAX
    if COUNTS in state and _counts_are_below_chance(state):
        is_ever_right = state[COUNTS].table[TP].any()
        return NEVER_RIGHT if has_classes and not is_ever_right else WORSE_THAN_CHANCE
    if BY_LABEL in state and _rankings_are_below_chance(state):
        return WORSE_THAN_CHANCE
    if has_classes and options.top_k is None:
        return _stray_classes(state) or _class_without_answers(state)
    return None


def _rows_per_weight(state: FinishedState) -> float:
    """Return what turns a sum of weights into the number of rows that would be as certain.

    It is 0 if that is not known, which silences every doubt.
    """
    census = state.findings.census
    if census.weight:
        return census.effective_rows / census.weight
    is_weighted = any(WEIGHTED in form.details for form in state.findings.forms)
    return 0.0 if is_weighted or census.uncounted_states else 1.0


def _has_images(state: FinishedState) -> bool:
    details = (detail for form in state.findings.forms for detail in form.details)
    return any(detail.startswith(SEVERAL_AXES) for detail in details)


def _some_labels(table: Array) -> Array:
    return table[..., :: 1 + table.shape[-1] // _MOST_LABELS]


def _chance_hits(table: Array) -> float:
    """Return the true positives that the same predictions would have in shuffled rows."""
    with np.errstate(all="ignore"):
        share_predicted = (table[TP] + table[FP]) / table.sum(axis=0)
        return float(np.nansum((table[TP] + table[FN]) * share_predicted))


def _counts_are_below_chance(state: FinishedState) -> bool:
    """Return whether the true positives are far fewer than chance gives."""
    with np.errstate(all="ignore"):
        table = _some_labels(state[COUNTS].table) * _rows_per_weight(state)
    true = table[TP] + table[FN]
    chance_hits = _chance_hits(table)
    hits = table[TP].sum()
    if _has_images(state) and hits > _SHARE_OF_CHANCE_IN_IMAGES * chance_hits:
        return False
    if state.target.decision is Decision.ARG_MAX:  # A row is one trial, whatever the classes.
        return is_far_below_chance(hits, chance_hits, true.sum())
    return is_far_below_chance(hits, chance_hits, true.sum(), cells=table.sum())


def _rankings_are_below_chance(state: FinishedState) -> bool:
    """Compare the mean AUC with 0.5. Each label weighs as much as its AUC is certain."""
    ranking = state[BY_LABEL]
    census = state.findings.census
    highest_auc = _some_labels(ranking.metrics["roc_auc"][-1])  # Of bins, it is the upper bound.
    limit = _SHARE_OF_CHANCE_IN_IMAGES / 2 if _has_images(state) else _LOW_AUC
    if not (highest_auc < limit).any():
        return False
    rows_per_weight = _rows_per_weight(state)
    rows = (census.weight or census.rows) * rows_per_weight
    cells_per_row = 1 if state.target.leaves_out_rows else state.space.width or 1
    rows *= max(0, 1 - census.lost / (census.rows * cells_per_row))
    positives = _some_labels(ranking.support) * rows_per_weight
    is_known = ~np.isnan(highest_auc) & (positives > 0) & (positives < rows)
    if not is_known.any():
        return False
    # This is one over the variance of an AUC at chance.
    certainty = (12 * positives * (1 - positives / rows))[is_known]
    mean_auc = np.average(highest_auc[is_known], weights=certainty)
    surprise = (0.5 - mean_auc) ** 2 * certainty.sum() / 2
    if state.target.decision is Decision.ARG_MAX:
        surprise /= 2  # Two classes tell one thing twice.
    return bool(mean_auc < limit and surprise > SURPRISE)


def _has_no_hit_in_top(state: FinishedState, metrics: Metrics) -> bool:
    """Return whether no `@k` metric has a hit, although chance would give many."""
    if state.findings.census.chance_hits < SURPRISE:
        return False
    numerators = [
        state[Key[Sums](name)].values[0]
        for metric in metrics.values()
        for statistic in metric.plan.offering(TopK)
        for name, (stem, _) in statistic.wanted.items()
        if stem != COVERAGE
    ]
    return bool(numerators) and not any(numerators)


def _stray_classes(state: FinishedState) -> Caveat | None:
    """Return any doubt of classes that are predicted often, and are never true."""
    sums: LabelSums = state[COUNTS]
    scale = _rows_per_weight(state)
    false_positives = sums.table[FP] * scale
    is_often = false_positives >= _OFTEN_ROWS
    if not is_often.any() or _has_images(state):
        return None
    support = (sums.table[TP] + sums.table[FN]) * scale
    true_support = support[support > 0]
    if len(true_support) < 2:  # A test of one class is meant to lack the others.
        return None
    if true_support.min() < _rarest_support_for_strays(state):
        return None
    is_often &= false_positives >= _OFTEN_SHARE * true_support.mean()
    positions = np.flatnonzero(is_often & (support == 0))
    classes = positions if sums.ids is None else sums.ids[positions]
    classes = classes[state.space.covers(classes)].tolist()
    if not 0 < len(classes) <= _MOST_STRAY_CLASSES:
        return None
    names = state.space.names
    listed = " and ".join(f"{names[id_]!r:.60}" if names else str(id_) for id_ in classes)
    subject = f"The class {listed} is" if len(classes) == 1 else f"The classes {listed} are"
    return Caveat(
        STRAY_CLASSES,
        say(
            f"{subject} predicted often, and never true. The two sides may spell or number their "
            "classes differently, or a column of the scores may be no class",
            Message(".", " (see --ignore-columns)."),
            " If this is meant, choose the classes to average with ",
            option("labels"),
            ".",
        ),
    )


def _rarest_support_for_strays(state: FinishedState) -> int:
    """Return how many rows every true class needs before one without any is doubted.

    Where some class is rare, another may well be missing by chance. A model without skill would
    predict that one as readily as any, so it gets more benefit of the doubt.
    """
    table = _some_labels(state[COUNTS].table)
    has_skill = table[TP].sum() > _SKILL * _chance_hits(table)
    return _RAREST_SUPPORT if has_skill else _RAREST_SUPPORT_WITHOUT_SKILL


def _may_be_several_models(state: FinishedState) -> bool:
    """Return whether columns that are no distribution stand beside truth of just 0 and 1."""
    if OFF_SUMS not in state.findings.signs:
        return False
    if COUNTS in state:
        table = state[COUNTS].whole()
        support = table[TP] + table[FN]
    elif BY_LABEL in state:
        support = state[BY_LABEL].support
    else:
        return False
    return bool(support[:2].all() and not support[2:].any())


def _class_without_answers(state: FinishedState) -> Caveat | None:
    """Return a doubt if nearly all the truth is one name, which varied predictions never have."""
    sums: LabelSums = state[COUNTS]
    names = state.space.names
    if not (names and state.space.follows_rows) or state.space.chosen is not None:
        return None
    support = sums.table[TP] + sums.table[FN]
    predicted = sums.table[TP] + sums.table[FP]
    commonest = int(support.argmax())
    if predicted[commonest] or support[commonest] <= _NEARLY_ALL * support.sum():
        return None
    if np.count_nonzero(predicted) < 2:
        return None
    name = names[commonest if sums.ids is None else sums.ids[commonest]]
    text = (
        f"The class {name!r:.60} is nearly all of the truth, and is never predicted. If it marks "
        "rows without an answer, leave those out."
    )
    return Caveat(STRAY_CLASSES, text)


def _wide_bounds(state: FinishedState, metrics: Metrics) -> Iterator[Caveat]:
    """Yield a doubt of the first value from bins whose bounds are too wide to use."""
    for key, metric in metrics.items():
        bounds = metric.score(state, 0.0).bounds if metric.has_value else None
        if bounds is not None and bounds[1] - bounds[0] > _WIDE_BOUNDS:
            text = say(
                f"{key} is only known to be from {bounds[0]:.3f} to {bounds[1]:.3f}, because many "
                "scores share a bin. The bins suit probabilities, or logits with ",
                option("from_logits", True),
                ". Use more of them, or for the exact value leave out ",
                option("bins"),
                ".",
            )
            yield Caveat("wide_bounds", text)
            return
