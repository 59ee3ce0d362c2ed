"""The one answer to a problem, from dense tables and the formulas of `tests/naive*.py`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tests import naive, naive_scores
from tests.routes.problem import BINARY, MULTICLASS, MULTILABEL, SCORES_WITHOUT_VALUES

RANK_STEP = 2.0**-23  # A ranking's scores go down from 1 by this much.


@dataclass(frozen=True)
class Table:
    """A problem with its labels decided. Arrays have a column for each label of the report."""

    target: str
    labels: np.ndarray  # These are the problem's numbers for the columns.
    may_grow: bool  # Whether a row has more cells than those of the labels so far.
    true: np.ndarray
    grades: np.ndarray  # Without `min_grade`, these are the truth.
    relevance: np.ndarray  # These are the grades of all kinds of label, which order ties.
    scores: np.ndarray  # Thresholds, rankings and losses read these.
    preference: np.ndarray  # The top of a row goes by these.
    choosable: np.ndarray  # These cells can be in the top of a row.
    kept: np.ndarray  # These cells exist.
    weights: np.ndarray
    chosen: np.ndarray | None  # This marks the labels of `labels=`.
    ignored: np.ndarray  # This marks the labels that `ignore_index` names.
    options: dict

    def take(self, rows):
        """Return these rows, with the labels of the whole."""
        fields = ("true", "scores", "preference", "choosable", "kept", "weights")
        fields += ("grades", "relevance")
        return replace(self, **{name: getattr(self, name)[rows] for name in fields})

    def only(self, columns):
        """Return the table in which the other columns' cells do not exist."""
        return replace(self, true=self.true & columns, kept=self.kept & columns)

    def only_covered(self):
        """Return the table of the covered labels. Those that `labels=` lists never grow."""
        may_grow = self.may_grow and self.chosen is None
        return replace(self.only(self.covered), may_grow=may_grow)

    @property
    def counted(self):
        """Which rows count. One without a cell does only if the labels may grow."""
        has_cells = self.kept.any(axis=1) | (self.may_grow and self.target == MULTILABEL)
        return has_cells & (self.weights > 0)

    @property
    def zero_division(self):
        return self.options.get("zero_division", 0.0)

    @cached_property
    def predicted(self):
        """Which cells are predicted. A row with nothing to choose from predicts nothing."""
        top_k = self.options.get("top_k", 1 if self.target == MULTICLASS else None)
        if top_k is None:
            rule = {
                name: self.options[name]
                for name in ("threshold", "strict", "from_logits")
                if name in self.options
            }
            return naive.decide(self.scores, **rule)
        predicted = np.zeros(self.true.shape, bool)
        is_worst = self.options.get("ties") == "worst" and "top_k" in self.options
        relevance = self.relevance if is_worst else None
        tops = naive_scores.top_labels(self.preference, self.choosable, top_k, relevance)
        for row, top in enumerate(tops):
            predicted[row, top] = True
        return predicted

    @property
    def counts(self):
        return naive.tally(self.true, self.predicted, self.kept, self.weights)

    @property
    def covered(self):
        """Which labels an average covers."""
        if self.chosen is None:
            return ~self.ignored
        return self.chosen & ~self.ignored

    def cells(self):
        """Return the rows that count, as `naive_scores.of_cells` takes them."""
        rows = self.take(self.counted)
        return rows.true, rows.scores, rows.kept, rows.choosable, rows.weights


def _labels_of(problem):
    """Return the problem's labels in the order of the report."""
    if not problem.is_open:
        return np.arange(problem.width)
    true = problem.true if problem.padded is None else problem.true & ~problem.padded
    if problem.target == MULTICLASS:  # Only a row that counts puts its class in use.
        ignored = [id_ for id_ in problem.options.get("ignore_index", ()) if id_ > 0]
        true = true & ~np.isin(np.arange(problem.width), ignored)
    in_use = {*np.flatnonzero((true | problem.stored).any(axis=0))}
    in_use.update(problem.options.get("labels", ()))
    if problem.names:
        return np.array(sorted(in_use, key=problem.names.__getitem__), int)
    return np.arange(max(in_use, default=-1) + 1)


def _scores_of(problem):
    """Return the score of every cell, also of those for which none was given."""
    if problem.score_form not in SCORES_WITHOUT_VALUES:
        absent = -np.inf if problem.options.get("from_logits") else 0
        return np.where(problem.stored, problem.scores, absent)
    if problem.score_form != "ranked":
        return problem.stored.astype(float)
    is_ahead = problem.scores[:, None, :] > problem.scores[:, :, None]
    ranks = (is_ahead & problem.stored[:, None, :]).sum(axis=2)
    return np.where(problem.stored, 1 - ranks * RANK_STEP, 0)


def table_of(problem, *, is_streamed=False):
    """Return the table that a problem means, whatever its containers."""
    nowhere = np.zeros(problem.true.shape, bool)
    padded = nowhere if problem.padded is None else problem.padded
    excluded = nowhere if problem.excluded is None else problem.excluded
    ignored = np.isin(np.arange(problem.width), problem.options.get("ignore_index", ()))
    if problem.target == MULTICLASS:
        is_left_out = (problem.true & (padded | excluded | ignored)).any(axis=1, keepdims=True)
        kept = ~nowhere & ~is_left_out
    else:
        kept = ~padded & ~excluded
    labels = _labels_of(problem)
    chosen = problem.options.get("labels")
    grades = problem.true if problem.grades is None else problem.grades.clip(0)
    grades = (grades * (kept & ~ignored))[:, labels]
    return Table(
        target=problem.target,
        labels=labels,
        may_grow=problem.is_open and (is_streamed or not len(labels)),
        true=(problem.true & kept & ~ignored)[:, labels],
        grades=grades,
        relevance=grades,
        scores=_scores_of(problem)[:, labels],
        preference=problem.scores[:, labels],
        choosable=(problem.stored & kept & ~excluded)[:, labels],
        kept=kept[:, labels],
        weights=np.ones(len(problem)) if problem.weights is None else problem.weights,
        chosen=None if chosen is None else np.isin(labels, chosen),
        ignored=ignored[labels],
        options=problem.options,
    )


# The value of a metric of each family.


def _of_counts(name, counts, table, *, multiclass=False):
    if not counts.any():
        return table.zero_division
    return naive.count_metric(
        name, counts, multiclass=multiclass, zero_division=table.zero_division
    )


def _counts_by_label(name, table):
    counts = table.counts
    covered = table.covered
    is_multiclass = table.target == MULTICLASS
    if is_multiclass and table.chosen is None:
        covered = covered & counts[:3].any(axis=0)  # These are the classes that were seen.
    by_recall = is_multiclass and name == "balanced_accuracy"
    return _of_counts(name, counts[:, covered], table, multiclass=by_recall)


def _counts_of_classes(name, table):
    return _of_counts(name, table.counts, table, multiclass=True)


def _counts_by_row(name, table):
    within = table.only_covered()
    each_cell = np.ones(len(table.labels), int)
    rows = naive.tally(within.true.T, table.predicted.T, within.kept.T, each_cell).T.tolist()
    if name == "subset_accuracy":
        values = [float(fp + fn == 0) for _, fp, fn, _ in rows]
    else:
        values = [naive.label_ratio(name.removesuffix("_samples"), *row) for row in rows]
    return naive.mean(values, table.zero_division, table.weights * within.counted)


def _of_scores(name, table):
    options = table.options | {"score_type": float, "ignore_index": None}  # The table applied it.
    return naive_scores.of_cells(
        name, table.cells(), table.target == MULTICLASS, table.zero_division, options
    )


def _of_covered_scores(name, table):
    if table.target == MULTICLASS and table.options.get("from_logits"):
        # The softmax is over all classes, whichever of them are covered.
        table = replace(table, scores=naive_scores.log_odds(table.scores), options={})
    return _of_scores(name, table.only_covered())


def _loss(name, table):
    if not table.kept[table.counted].any():
        return np.nan
    if name == "ece" and table.target == MULTICLASS and not table.options.get("from_logits"):
        # Listed classes all score 1, and it is the first that is predicted.
        rows = replace(table.take(table.counted), options={})
        is_right = (rows.predicted & rows.true).any(axis=1)
        return naive_scores.ece(is_right, rows.scores.max(axis=1), rows.weights)
    return _of_scores(name, table)


def _top(name, table):
    rows = table.take(table.counted)
    options = table.options | {"grades": rows.grades, "relevance": rows.relevance}
    return _of_scores(name, replace(table, scores=table.preference, options=options))


class Family(NamedTuple):
    """Metrics that follow the same rules."""

    answer: Callable
    names: dict  # These are the metrics for each kind of truth.
    follows_labels: bool = False  # Whether `labels=` restricts them.
    reads_only_choices: bool = False  # Whether they need only know what each row chose.


_AVERAGES = ["f1_macro", "precision_micro", "recall_weighted", "specificity_macro", "jaccard_macro"]
_WHOLE = ["accuracy", "hamming_loss", "mcc", "kappa"]
_RANKINGS = ["roc_auc", "average_precision_weighted", "roc_auc_micro", "recall@fpr=0.25"]
_POINTS = ["eer", "specificity@recall=0.6", "recall@top=0.3", "lift@top=3"]
_RANKINGS += _POINTS
_LOSSES = ["log_loss", "brier", "ece"]
_TOPS = ["hit@1", "precision@2", "recall@3", "ndcg@3", "map@2", "mrr@3", "r_precision"]
_TOPS += ["coverage@2", "psp@2", "ndcg_exp@2", "ndcg_binary@3"]
_UNCUT = ["ndcg", "ndcg_exp", "ndcg_binary", "map"]

FAMILIES = {
    "counts": Family(
        _counts_by_label,
        {
            BINARY: ["f1", "precision", "specificity", "npv", "balanced_accuracy", *_WHOLE],
            MULTICLASS: [*_AVERAGES, "balanced_accuracy"],
            MULTILABEL: [*_AVERAGES, "balanced_accuracy", *_WHOLE],
        },
        follows_labels=True,
        reads_only_choices=True,
    ),
    "counts of classes": Family(_counts_of_classes, {MULTICLASS: _WHOLE}, reads_only_choices=True),
    "counts by row": Family(
        _counts_by_row,
        {MULTILABEL: ["f1_samples", "precision_samples", "subset_accuracy"]},
        follows_labels=True,
        reads_only_choices=True,
    ),
    "true negatives by row": Family(
        _counts_by_row, {MULTILABEL: ["specificity_samples"]}, follows_labels=True
    ),
    "rankings": Family(
        _of_covered_scores,
        {
            BINARY: ["roc_auc", "average_precision", "recall@fpr=0.25", *_POINTS],
            MULTICLASS: _RANKINGS,
            MULTILABEL: [*_RANKINGS, "roc_auc_samples", "average_precision_samples"],
        },
        follows_labels=True,
    ),
    "cafa": Family(_of_covered_scores, {MULTILABEL: ["fmax", "smin"]}, follows_labels=True),
    "losses": Family(_loss, {BINARY: _LOSSES, MULTICLASS: _LOSSES, MULTILABEL: _LOSSES}),
    "order": Family(_of_scores, {MULTILABEL: ["lrap", "ranking_loss", "coverage_error"]}),
    "top": Family(_top, {MULTICLASS: _TOPS, MULTILABEL: _TOPS}, reads_only_choices=True),
    "uncut": Family(_top, {MULTICLASS: _UNCUT, MULTILABEL: _UNCUT}, reads_only_choices=True),
    "first hit": Family(_top, {MULTICLASS: ["mrr"], MULTILABEL: ["mrr"]}, reads_only_choices=True),
}


class Metric(NamedTuple):
    name: str
    family: str

    @property
    def rules(self):
        return FAMILIES[self.family]

    @property
    def is_by_rank(self):
        """Whether it is an `@k` metric, or the uncut form of one."""
        return self.rules.answer is _top


def metrics_of(target):
    """Return the metrics that are tried on this kind of truth."""
    return [
        Metric(name, family)
        for family, rules in FAMILIES.items()
        for name in rules.names.get(target, ())
    ]


def values(table, metrics):
    """Return the value of each metric."""
    return {metric.name: metric.rules.answer(metric.name, table) for metric in metrics}


def value_of_row(table, metric, row):
    """Return what one row adds to a mean over rows, or NaN if the row is left out."""
    alone = table.take([row])
    seen = alone.only_covered() if metric.rules.follows_labels else alone
    skips_empty_rows = metric.is_by_rank and table.options.get("empty_rows") == "skip"
    if not seen.counted[0] or (skips_empty_rows and not alone.true.any()):
        return np.nan
    return metric.rules.answer(metric.name, alone)


def value_of_kind(table, metric, members):
    """Return the value for one kind of label, whose columns `members` marks."""
    if metric.rules.follows_labels:
        chosen = members if table.chosen is None else members & table.chosen
        of_kind = replace(table, chosen=chosen)
    elif metric.is_by_rank:
        of_kind = replace(table, true=table.true & members, grades=table.grades * members)
    elif table.target == MULTICLASS:
        of_kind = table.take((table.true & members).any(axis=1))
    else:
        of_kind = table.only(members)
    return metric.rules.answer(metric.name, of_kind)
