"""Every combination that cannot work, and the error that it gets.

Each layer states facts about a call: the options that were given, what the sides hold, what the
statistics need, and what the function is about to do. None of them refuses another's facts. This
table does, so it is the one list of what does not go together.
"""

import enum
import functools
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from fastmetrics._support.errors import InputError, Message, for_command, option, say
from fastmetrics._support.types import BINARY, MULTICLASS, MULTILABEL, REGRESSION, TAGGING


class Fact(enum.StrEnum):
    """Something that is true of a call. So are its task, and the name of each option given."""

    # The input.
    EXCLUDE = enum.auto()
    QUERIES = enum.auto()  # The rows are flat lines, each of which belongs to a query.
    ONE_HOT_TRUTH = enum.auto()
    SPARSE_TRUTH = enum.auto()
    PREDICTED_IDS = enum.auto()  # The scores are one class id a row.
    TWO_CLASSES = enum.auto()
    UNORDERED_NAMES = enum.auto()  # This is stated only beside a metric that orders classes.
    SOFT_TRUTH = enum.auto()
    SPARSE_SCORES = enum.auto()  # This is stated only beside soft truth.
    GRADES = enum.auto()
    ZERO_IS_TRUE = enum.auto()  # `min_grade` is 0 or less.
    ONE_IS_FALSE = enum.auto()  # `min_grade` is above 1.
    TRUTH_WITHOUT_NUMBERS = enum.auto()  # It is lists or names. This is stated only beside grades.
    GROWING_LABELS = enum.auto()  # Later batches of an evaluator may add labels.
    LOWER_IS_BETTER = enum.auto()  # The scores are a file's ranks or distances, negated.
    DECIDES_BY_THRESHOLD = enum.auto()  # It is stated only of such scores.
    NAMES_LABELS = enum.auto()  # A side is text or lists. This is stated only of regression.
    READ_AS_CLASSES = enum.auto()  # The files were read for another task. So is this.
    OMITS_NAN = enum.auto()  # It is stated only of tags.
    # What `ignore_index` leaves out.
    IGNORES_ZERO_OR_ONE = enum.auto()  # Of 0/1 cells, with no other value beside it.
    IGNORES_ZERO_AND_MORE = enum.auto()
    IGNORES_ZERO_AND_ONE = enum.auto()
    IGNORES_SEVERAL_CLASSES = enum.auto()
    # The metrics.
    READS_SCORES = enum.auto()
    READS_NUMBERS = enum.auto()  # It is of regression, and any other statistic reads classes.
    READS_CLASSES = enum.auto()
    READS_PROBABILITIES = enum.auto()
    COUNTS_DECISIONS = enum.auto()
    READS_EVERY_LABEL = enum.auto()  # Also those that a row neither has nor chooses.
    TELLS_LABELS_APART = enum.auto()  # It needs a label to be the same in every row.
    OPERATING_POINT = enum.auto()
    CONFUSION_MATRIX = enum.auto()
    ORDERS_CLASSES = enum.auto()
    NEEDS_HARD_LABELS = enum.auto()
    PROPENSITY_METRIC = enum.auto()
    READS_TAGS = enum.auto()
    NO_METRIC_OF_TAGS = enum.auto()
    # The function.
    ROW_VALUES = enum.auto()
    KINDS_OF_LABEL = enum.auto()
    TUNING = enum.auto()
    TUNES_POOLED_METRIC = enum.auto()
    TUNES_OTHER_METRIC = enum.auto()  # A metric is named that is not the recall.
    WEIGHTED_BINS = enum.auto()  # It reads histograms of weights, which do not tell their rows.
    DELONG = enum.auto()
    WILSON = enum.auto()
    # These are stated only beside one of those two methods.
    STRATIFY = enum.auto()
    GROUPS = enum.auto()  # Rows belong to groups or to queries, and so are not independent.
    WEIGHTS = enum.auto()
    PAIRED = enum.auto()  # Differences between models are wanted.


# Each fact, and the name of the metric or argument that it is about, for errors that need one.
Facts: TypeAlias = Mapping[str, str]


class _Conflict(NamedTuple):
    """Facts that are refused if they all hold. In the message, `{fact}` is what that is about."""

    facts: set[str]
    message: str
    unless: str = ""


_DELONG = option("method", "delong")
_WILSON = option("method", "wilson")
_COUNTS_ROWS = say(_WILSON, " counts independent rows of equal weight, so it cannot go with ")
_RESAMPLE = ". Resample instead."
_NEEDS_COLUMNS = (
    "{predicted_ids} holds class ids, but top_k and the metrics of ranks and probabilities need a "
    "score for each class."
)
_EXCLUDE_NEEDS = (
    "On the multiclass task, exclude needs class ids as truth, and a score or a rank for each "
    "class."
)
_ZERO_AMONG_SEVERAL = "With 0 among several values, ignore_index needs dense truth, and not 1."
_FINDS_THRESHOLD = "tune_thresholds finds the threshold: pass neither threshold nor top_k."
_NO_THRESHOLD = (
    "The multiclass task decides by arg-max and has no threshold. Pass one-hot truth as a "
    "multilabel task"
)
_ONLY_AN_ORDER = say(option("lower_is_better", True), " gives the scores only an order")
_NEGATE = (
    "save the scores with their signs changed, and leave this option out. A threshold of -t then "
    "predicts the values up to t."
)
_NO_LABELS = say(" cannot go with ", option("queries"), ", whose lines have no labels.")
_LINES_ARE_BINARY = say(
    "With ", option("queries"), ", each line is true or false. Leave out ", option("task"), "."
)

_MIN_GRADE = option("min_grade")
_SOFT = option("soft_labels", True)

_ONLY_FOR_CLASSES = (
    "threshold",
    "strict",
    "from_logits",
    "num_classes",
    "top_k",
    "bins",
    "inverse_propensity",
    "label_weight",
    "min_grade",
    "empty_rows",
    "ties",
    Fact.QUERIES,
    Fact.LOWER_IS_BETTER,
)
_NOT_FOR_NUMBERS = " is for classes and rankings, but this task is regression. Leave it out."
_NOT_WITH_TAGS = " cannot go with sequences of tags."
_SKIP_TOKENS = say(
    " To skip tokens, mark them in the truth, and pass ", option("ignore_index"), "."
)
_TOKENS_AS_ROWS = say(
    "score the tokens as rows, with ", option("task", MULTICLASS), " and no entity metric."
)

_CONFLICTS = (
    _Conflict(
        {"soft_labels", Fact.NEEDS_HARD_LABELS},
        say(
            _SOFT,
            " is for log_loss and brier, but this needs to know which labels are true. Ask for "
            "those two by themselves, and for anything else give truth that is 0 or 1.",
        ),
    ),
    _Conflict(
        {"soft_labels", Fact.GRADES},
        say(_SOFT, " reads the truth as probabilities, and ", _MIN_GRADE, " as grades. Pass one."),
    ),
    _Conflict(
        {Fact.SOFT_TRUTH, Fact.SPARSE_SCORES},
        say(_SOFT, " needs a score for every cell, in a dense matrix."),
    ),
    _Conflict(
        {Fact.SOFT_TRUTH, MULTICLASS, "ignore_index"},
        say(
            "A row of soft labels has no one class for ",
            option("ignore_index"),
            " to name. Give the rows to leave out a weight of 0.",
        ),
    ),
    _Conflict(
        {Fact.ORDERS_CLASSES, Fact.UNORDERED_NAMES},
        say(
            "Weighted kappa needs the order of the classes, but they have names, and sorted order "
            "is never assumed. List them from the lowest to the highest in ",
            option("labels"),
            ".",
        ),
    ),
    _Conflict(
        {Fact.ORDERS_CLASSES, Fact.KINDS_OF_LABEL},
        "Weighted kappa measures along the order of all the classes, so a kind of label has none.",
    ),
    _Conflict(
        {Fact.ORDERS_CLASSES, "top_k"},
        say("Weighted kappa needs one class a row, so it cannot go with ", option("top_k"), "."),
    ),
    _Conflict({TAGGING, Fact.EXCLUDE}, say(option("exclude"), _NOT_WITH_TAGS, _SKIP_TOKENS)),
    _Conflict({TAGGING, Fact.OMITS_NAN}, say(option("nan_policy"), _NOT_WITH_TAGS, _SKIP_TOKENS)),
    _Conflict({TAGGING, Fact.QUERIES}, say(option("queries"), _NOT_WITH_TAGS)),
    _Conflict({TAGGING, Fact.GRADES}, say(_MIN_GRADE, _NOT_WITH_TAGS)),
    _Conflict({TAGGING, "top_k"}, say(option("top_k"), _NOT_WITH_TAGS)),
    _Conflict(
        {TAGGING, Fact.NO_METRIC_OF_TAGS},
        say(
            "Sequences of tags have the entity metrics, and count metrics such as accuracy. For "
            "{no_metric_of_tags}, ",
            _TOKENS_AS_ROWS,
        ),
    ),
    _Conflict(
        {TAGGING, Fact.ROW_VALUES},
        "The metrics of tags pool entities or tokens, so a sequence has no value of its own. To "
        "score each by itself, make each a slice.",
    ),
    _Conflict(
        {TAGGING, Fact.KINDS_OF_LABEL},
        say("Types of entity have no kinds. To score only some, pass ", option("labels"), "."),
    ),
    _Conflict(
        {TAGGING},
        say("Sequences of tags have no counts, curves or thresholds. For those, ", _TOKENS_AS_ROWS),
        unless=Fact.READS_TAGS,
    ),
    _Conflict(
        {REGRESSION, Fact.NAMES_LABELS},
        "{names_labels} holds text or lists of labels, but regression needs a number in each cell.",
    ),
    _Conflict(
        {REGRESSION, Fact.READ_AS_CLASSES},
        "{read_as_classes} has been read as classes. Pass task='regression' to fastmetrics.read.",
    ),
    _Conflict(
        {REGRESSION, Fact.READS_CLASSES},
        say(
            "This needs classes, but the task is regression, whose metrics are mse, rmse, mae, r2, "
            "r2_metric and a_metric. Ask for those, or choose another ",
            option("task"),
            ".",
        ),
    ),
    _Conflict(
        {REGRESSION, Fact.EXCLUDE},
        say(
            option("exclude"),
            " is for labels. To leave cells out of a regression, make their truth NaN, and pass ",
            option("nan_policy", "omit"),
            ".",
        ),
    ),
    *(
        _Conflict({REGRESSION, name}, say(option(str(name)), _NOT_FOR_NUMBERS))
        for name in _ONLY_FOR_CLASSES
    ),
    _Conflict(
        {Fact.GRADES, MULTICLASS},
        say(
            _MIN_GRADE,
            " needs a grade for each score, but this task is multiclass, with one class a row.",
        ),
    ),
    _Conflict(
        {Fact.ONE_IS_FALSE, Fact.TRUTH_WITHOUT_NUMBERS},
        say(
            "The truth names labels and has no grades, so none would reach ",
            _MIN_GRADE,
            ". Give the grades as numbers, in a dense or a sparse matrix.",
        ),
    ),
    _Conflict(
        {Fact.ZERO_IS_TRUE, Fact.SPARSE_TRUTH},
        say(
            "A cell that the truth does not list has the grade 0, and would be true. Pass a ",
            _MIN_GRADE,
            " above 0.",
        ),
    ),
    _Conflict(
        {Fact.GRADES, Fact.IGNORES_ZERO_OR_ONE},
        say(
            "Grades cannot go with an ",
            option("ignore_index"),
            " of 0 or 1. Mark the cells to leave out with another value, or pass them as ",
            option("exclude"),
            ".",
        ),
    ),
    _Conflict({Fact.QUERIES, MULTICLASS}, _LINES_ARE_BINARY),
    _Conflict({Fact.QUERIES, MULTILABEL}, _LINES_ARE_BINARY),
    _Conflict({Fact.QUERIES, Fact.TELLS_LABELS_APART}, say("{tells_labels_apart}", _NO_LABELS)),
    _Conflict({Fact.QUERIES, "labels"}, say(option("labels"), _NO_LABELS)),
    _Conflict({Fact.QUERIES, "inverse_propensity"}, say(option("inverse_propensity"), _NO_LABELS)),
    _Conflict({Fact.QUERIES, "label_weight"}, say(option("label_weight"), _NO_LABELS)),
    _Conflict(
        {Fact.QUERIES, "top_k"},
        say(
            option("top_k"),
            " chooses among a row's labels. For the best lines of each query, ask for metrics such "
            "as precision@k and recall@k.",
        ),
    ),
    _Conflict(
        {Fact.LOWER_IS_BETTER, Fact.PREDICTED_IDS},
        say(_ONLY_AN_ORDER, ", but {predicted_ids} holds class ids."),
    ),
    _Conflict(
        {Fact.LOWER_IS_BETTER, Fact.TUNING},
        say(_ONLY_AN_ORDER, f", and so no threshold to tune. To tune one, {_NEGATE}"),
    ),
    _Conflict(
        {Fact.LOWER_IS_BETTER, Fact.READS_PROBABILITIES},
        say(_ONLY_AN_ORDER, ", but some of these metrics need probabilities."),
    ),
    _Conflict(
        {Fact.LOWER_IS_BETTER, Fact.DECIDES_BY_THRESHOLD, Fact.COUNTS_DECISIONS},
        say(
            _ONLY_AN_ORDER,
            ", but count metrics need a threshold. Choose metrics such as roc_auc or mrr@10, or "
            "predict each row's best labels with ",
            option("top_k"),
            f". To use a threshold, {_NEGATE}",
        ),
    ),
    _Conflict(
        {Fact.LOWER_IS_BETTER, "bins"},
        say(_ONLY_AN_ORDER, ", so it cannot go with ", option("bins"), "."),
    ),
    _Conflict(
        {Fact.LOWER_IS_BETTER, "from_logits"},
        say(_ONLY_AN_ORDER, ", so it cannot go with ", option("from_logits"), "."),
    ),
    _Conflict(
        {BINARY, "labels"},
        say(
            option("labels"),
            " chooses among several labels. For two classes, pass ",
            option("task", MULTICLASS),
            ".",
        ),
    ),
    _Conflict({BINARY, "top_k"}, "top_k chooses among a row's labels, but this task is binary."),
    _Conflict({Fact.PREDICTED_IDS, "top_k"}, _NEEDS_COLUMNS),
    _Conflict({Fact.PREDICTED_IDS, Fact.READS_SCORES}, _NEEDS_COLUMNS),
    _Conflict(
        {Fact.IGNORES_SEVERAL_CLASSES, Fact.ONE_HOT_TRUTH},
        "To ignore several classes, give the truth as class ids, not one-hot.",
    ),
    _Conflict({Fact.IGNORES_ZERO_AND_MORE, Fact.SPARSE_TRUTH}, _ZERO_AMONG_SEVERAL),
    _Conflict({Fact.IGNORES_ZERO_AND_ONE}, _ZERO_AMONG_SEVERAL),
    _Conflict({Fact.EXCLUDE, Fact.ONE_HOT_TRUTH}, _EXCLUDE_NEEDS),
    _Conflict({Fact.EXCLUDE, Fact.PREDICTED_IDS}, _EXCLUDE_NEEDS),
    _Conflict(
        {Fact.EXCLUDE, Fact.IGNORES_ZERO_OR_ONE},
        "exclude cannot go with an ignore_index of 0 or 1.",
    ),
    _Conflict(
        {Fact.GROWING_LABELS, Fact.READS_EVERY_LABEL},
        "Some of these metrics depend on how many labels there are, which one batch of lists or "
        "names does not show. Pass label_names, or for ids num_classes.",
    ),
    _Conflict(
        {Fact.TUNES_OTHER_METRIC, "min_precision"},
        "min_precision maximizes recall, so it cannot go with {tunes_other_metric}.",
    ),
    _Conflict(
        {Fact.TUNES_POOLED_METRIC, "per_label"},
        say(
            "{tunes_pooled_metric} pools the labels, so it needs ",
            Message("per_label=False", "--common"),
            ".",
        ),
    ),
    _Conflict(
        {Fact.WEIGHTED_BINS, "min_support"},
        "min_support counts rows, and bins hold only their weights. Leave it at 1.",
    ),
    _Conflict({Fact.TUNING, "threshold"}, _FINDS_THRESHOLD),
    _Conflict({Fact.TUNING, "top_k"}, _FINDS_THRESHOLD),
    _Conflict(
        {Fact.TUNING, MULTICLASS, Fact.TWO_CLASSES},
        say(_NO_THRESHOLD, ", or ", option("task", BINARY), "."),
    ),
    _Conflict({Fact.TUNING, MULTICLASS}, f"{_NO_THRESHOLD}."),
    _Conflict(
        {Fact.TUNING, "labels"},
        say(
            "Thresholds are tuned on every label. In place of ",
            option("labels"),
            ", pass only those columns.",
        ),
    ),
    _Conflict(
        {Fact.EXCLUDE, MULTICLASS, Fact.READS_EVERY_LABEL},
        "On the multiclass task, exclude works with the count and @k metrics. For others, give the "
        "truth as label_lists. That makes a multilabel task, which scores each cell by itself.",
    ),
    _Conflict(
        {Fact.OPERATING_POINT, "bins"},
        say(
            "{operating_point} needs the exact ranking, so it cannot go with ", option("bins"), "."
        ),
    ),
    _Conflict(
        {Fact.CONFUSION_MATRIX, "top_k"},
        say("A confusion matrix has one class a row, so it cannot go with ", option("top_k"), "."),
    ),
    _Conflict(
        {Fact.PROPENSITY_METRIC},
        Message(
            "{propensity_metric} needs inverse_propensity=fastmetrics.inverse_propensity(y_train).",
            "{propensity_metric} needs --train FILE or --inverse-propensity FILE.",
        ),
        unless="inverse_propensity",
    ),
    _Conflict({Fact.WILSON, Fact.WEIGHTS}, say(_COUNTS_ROWS, "weights", _RESAMPLE)),
    _Conflict({Fact.WILSON, Fact.STRATIFY}, say(_COUNTS_ROWS, option("stratify"), _RESAMPLE)),
    _Conflict(
        {Fact.WILSON, Fact.GROUPS},
        say(_COUNTS_ROWS, option("groups"), " or ", option("queries"), _RESAMPLE),
    ),
    _Conflict(
        {Fact.WILSON, Fact.PAIRED},
        say(_WILSON, " is for one model's share, and not for a difference of two", _RESAMPLE),
    ),
    _Conflict(
        {Fact.DELONG, "bins"},
        say(_DELONG, " needs the exact ranking, so it cannot go with ", option("bins"), "."),
    ),
    _Conflict(
        {Fact.DELONG, Fact.STRATIFY},
        say(
            _DELONG,
            " holds the classes' sizes fixed by itself, and takes no ",
            option("stratify"),
            ".",
        ),
    ),
)


def facts_of(*holding: str) -> dict[str, str]:
    """Return these facts, none of which is about a particular metric or argument."""
    return dict.fromkeys(holding, "")


def refuse_conflicts(facts: Facts) -> None:
    """Raise the error of the first conflict among these facts, if there is one."""
    message = _first_conflict(frozenset(facts))
    if message is not None:
        for_python = message.format_map(facts)
        raise InputError(Message(for_python, for_command(message).format_map(facts)))


@functools.lru_cache(maxsize=256)
def _first_conflict(holding: frozenset[str]) -> str | None:
    for needed, message, unless in _CONFLICTS:
        if needed <= holding and unless not in holding:
            return message
    return None
