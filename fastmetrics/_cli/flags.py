"""The commands and their flags.

Flags appear in `--help` in the order in which they are added here. A value is checked here only as
far as its text allows; the API checks the rest. This module must not import NumPy or Numba, which
`--help` would have to wait for.
"""

import argparse
import math
import operator
import re
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar, get_args

from fastmetrics import __version__
from fastmetrics._files.flags import SEPARATORS, CellKind

Value = TypeVar("Value")
_Command: TypeAlias = argparse.ArgumentParser
_Section: TypeAlias = argparse._ArgumentGroup

_FORMATS = ".npy, .npz, Parquet, CSV, TSV, whitespace or label:score text"
_SEPARATOR_NAMES = "comma, semicolon, tab, bar, space or none"
_SCORES_HELP = "the same rows, in any of those formats"
_DEFAULT_HELP = "default: %(default)s"
# A flag with this action also has a form that starts with "no".
_SWITCH = argparse.BooleanOptionalAction

COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
# A metric's name may hold `@` and `=`, but neither `<` nor `>`.
_REQUIREMENT = re.compile(r"\s*([^<>\s]*[^<>=\s])\s*([<>]=?)([^<>]+)")


class Requirement(NamedTuple):
    """Holds a bound that `--require` sets on a metric. `operator` is a key of `COMPARISONS`."""

    metric: str
    operator: str
    bound: float

    def __str__(self) -> str:
        return f"{self.metric}{self.operator}{self.bound:.15g}"


class _Gather(argparse.Action):
    """The action of a flag that takes a list. Given again, it adds the items that are new."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        earlier = getattr(namespace, self.dest) or []
        added = [value for value in values if value not in earlier]
        setattr(namespace, self.dest, earlier + added)


def make_parser() -> argparse.ArgumentParser:
    """Return the parser of the whole command line."""
    parser = argparse.ArgumentParser(
        prog="fastmetrics", description="Score prediction matrices.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"fastmetrics {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, define, purpose in (
        ("score", _define_score, "score two files"),
        ("compare", _define_compare, "rank models, and say which cannot be told from the best"),
        ("tune", _define_tune, "find the best thresholds, for score --threshold"),
        ("chalearn", _define_chalearn, "score a ChaLearn or CodaLab submission"),
        ("warm", _define_warm, "compile the usual kernels ahead, for an image or a CI cache"),
        ("demo", _define_demo, "score a large made-up matrix, and time it beside NumPy"),
    ):
        define(commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False))
    return parser


# The commands.


def _define_score(command: _Command) -> None:
    """Add the arguments of `score`."""
    _add_reading(command)
    command.add_argument("scores", metavar="SCORES", help=_SCORES_HELP)
    scoring = _add_scoring(command)
    _add_metrics(scoring, default="the usual ones for the task")
    scoring.add_argument(
        "--bins", type=_positive, metavar="N", help="AUC from one pass in fixed memory, with bounds"
    )
    scoring.add_argument(
        "--require",
        type=_requirement,
        action="append",
        default=[],
        metavar="'METRIC>=X'",
        help="exit with status 3 unless this holds, in each group of --by too; or >, <=, <",
    )
    _add_uncertainty(command, default_resamples=None)
    add = _add_output(command).add_argument
    add(
        "--panels",
        type=_names,
        action=_Gather,
        metavar="A,B",
        help="of support, roc, pr, calibration, confusion",
    )
    add("--per-label", metavar="FILE.csv", help="write every label's values")
    add("--per-row", metavar="FILE.csv", help="write every row's values")
    add(
        "--label-groups",
        metavar="FILE|none",
        help="score each group of labels; --train makes three",
    )
    add("--worst", type=int, default=10, metavar="N", help="labels to list (%(default)s)")


def _define_compare(command: _Command) -> None:
    """Add the arguments of `compare`."""
    _add_reading(command)
    command.add_argument(
        "first",
        metavar="A",
        help="one model's scores, or a folder with a file or a folder for each team",
    )
    command.add_argument("others", metavar="B", nargs="*", help="those of other models")
    command.add_argument(
        "--keep-going",
        action="store_true",
        help="list those that cannot be scored, and rank the rest",
    )
    command.add_argument(
        "--fail-if-worse",
        action="store_true",
        help="exit with status 3 if a model is certainly worse than A, in any group of --by too",
    )
    scoring = _add_scoring(command)
    _add_metrics(scoring, default="f1_macro, or for retrieval ndcg@10")
    _add_uncertainty(command, default_resamples=1000)
    _add_output(command)


def _define_tune(command: _Command) -> None:
    """Add the arguments of `tune`."""
    _add_reading(command)
    command.add_argument("scores", metavar="SCORES", help=_SCORES_HELP)
    command.add_argument("-o", "--output", required=True, metavar="FILE.json")
    add = _add_scoring(command).add_argument
    add("--metric", default="f1", help="an F-beta (%(default)s), jaccard, mcc or balanced_accuracy")
    add("--min-precision", type=float, metavar="P", help="the most recall at this precision")
    add("--min-support", type=float, default=1, metavar="N", help="rarer labels share a threshold")
    add("--common", action="store_true", help="one threshold for all labels")


def _define_chalearn(command: _Command) -> None:
    """Add the arguments of `chalearn`."""
    command.add_argument("input", metavar="INPUT", help="a folder with ref/ and res/")
    command.add_argument("output", metavar="OUTPUT", help="a folder for scores.txt and scores.html")
    metrics = [f"{name}_metric" for name in ("f1", "bac", "acc", "auc", "pac", "r2", "a")]
    command.add_argument("--metric", choices=metrics, help="default: that of each set's .info file")


def _define_warm(command: _Command) -> None:
    """Add the arguments of `warm`."""
    command.add_argument("--processes", type=_positive, help="default: one for each core")


def _define_demo(command: _Command) -> None:
    """Add the arguments of `demo`."""
    command.add_argument("--rows", type=_positive, default=50_000, help=_DEFAULT_HELP)
    command.add_argument("--labels", type=_positive, default=1_000, help=_DEFAULT_HELP)


# The sections of flags that commands share.


def _add_reading(command: _Command) -> None:
    """Add the truth's file, and the flags that say how files are read."""
    command.add_argument("truth", metavar="TRUTH", help=f"{_FORMATS}; FILE:COLUMN takes one column")
    add = command.add_argument_group("reading").add_argument
    add("--id", metavar="COLUMN", help="join the rows on this key")
    add(
        "--ignore-columns",
        type=_names,
        action=_Gather,
        default=[],
        metavar="A,B",
        help="columns that are no labels",
    )
    add("--header", choices=["truth", "scores", "both", "none"], help="which files have one")
    for flag, parse, metavar, purpose in (
        ("--separator", _separator, "S", f"between fields: {_SEPARATOR_NAMES}"),
        ("--skip-lines", _count, "N", "above the header, or the first row"),
        ("--cells", _cell_kind, "KIND", "numbers, classes or lists"),
    ):
        add(
            flag,
            type=partial(_for_each_side, parse),
            default=(None, None),
            metavar=metavar,
            help=f"{purpose}; one for all files, or TRUTH,SCORES, of which one may be auto",
        )
    add("--quotes", action=_SWITCH, help="whether they enclose fields")
    add(
        "--label-separator", type=_separator, metavar="S", help=f"within a list: {_SEPARATOR_NAMES}"
    )
    for flag, purpose in (
        ("--no-label", "a cell that means that no label is true"),
        ("--not-missing", "a word such as NA that names a class"),
    ):
        add(flag, action="append", default=[], metavar="WORD", help=purpose)
    add("--match-labels", choices=["name", "number", "position"], help="how ids find their columns")
    add(
        "--by-position",
        action="store_const",
        dest="match_labels",
        const="position",
        help="match columns whatever their names",
    )
    add("--long", action="store_true", help="each line is a key, a label and perhaps a value")
    add("--lower-is-better", action=_SWITCH, help="the scores are ranks or distances")
    add("--label-axis", type=int, metavar="N", help="of .npy scores with more than two axes")
    add("--exclude", metavar="FILE", help="cells that do not exist, such as items seen in training")
    add("--explain", action="store_true", help="print how the files are read, and exit")
    add(
        "--label-names",
        type=_names,
        action=_Gather,
        metavar="A,B|FILE",
        help="for columns that have none",
    )
    add("--sample-weight", "--weights", metavar="FILE[:COLUMN]", help="a weight for each row")
    _add_retrieval(command)


def _add_retrieval(command: _Command) -> None:
    """Add the flags of grades, of tables of candidates, and of embeddings."""
    add = command.add_argument_group("retrieval").add_argument
    add(
        "--min-grade", type=float, metavar="G", help="the truth is grades, true from G; 1 for qrels"
    )
    add("--queries", metavar="COLUMN", help="each line is a candidate, of the query in this column")
    for flag, metavar, purpose in (
        ("--items", "FILE", "the items' embeddings, which makes the scores those of the queries"),
        ("--bias", "FILE[:COLUMN]", "a number for each item, added to its products"),
    ):
        add(flag, action="append", default=[], metavar=metavar, help=f"{purpose}; or one a model")
    add("--cosine", action="store_true", help="scale every embedding to length 1")
    add(
        "--query-names",
        type=_names,
        action=_Gather,
        metavar="A,B|FILE",
        help="the ids of queries' embeddings that have none; --label-names has the items'",
    )


def _add_scoring(command: _Command) -> _Section:
    """Add the flags that say what the truth and the scores mean, and return their section."""
    section = command.add_argument_group("scoring")
    add = section.add_argument
    tasks = ["binary", "multiclass", "multilabel", "regression", "tagging"]
    add("--task", type=_task, choices=tasks, help="class ids and one-hot truth need multiclass")
    add("--strict", action=_SWITCH, help="a score must be above the threshold, not just reach it")
    add("--from-logits", action=_SWITCH, help="scores are logits; thresholds stay probabilities")
    add("--num-classes", type=_positive, metavar="N", help="where the files do not say")
    add(
        "--ignore-index",
        type=_ignored_ids,
        action=_Gather,
        metavar="N[,N]",
        help="leave out truth with such a value",
    )
    add("--nan-policy", choices=["raise", "omit"], default="raise", help="for missing values")
    add("--fail-on-doubt", action="store_true", help="make a doubt an error, and write nothing")
    add("--threads", type=_positive, metavar="N", help="the most to count with")
    add("--progress", action=_SWITCH, help="default: if standard error is a terminal")
    return section


def _add_metrics(section: _Section, *, default: str) -> None:
    """Add the metrics and their options. `default` describes those that are scored unasked."""
    add = section.add_argument
    add("--metrics", type=_names, action=_Gather, metavar="A,B", help=f"default: {default}")
    add(
        "--threshold", metavar="T", help="a number (0.5), one a label as 0.3,0.6, or a file of them"
    )
    add(
        "--labels",
        type=_names,
        action=_Gather,
        metavar="A,B|FILE",
        help="the ids or names that averages cover",
    )
    add("--top-k", type=_positive, metavar="K", help="predict the K best scores of each row")
    add("--ties", choices=["first", "worst"], help="the order of equal scores, for @k metrics")
    add("--empty-rows", choices=["zero", "skip"], help="rows without a true label, for @k metrics")
    add(
        "--soft-labels",
        action="store_true",
        help="the truth of log_loss and brier is probabilities",
    )
    add("--zero-division", type=float, default=0.0, metavar="0|1|nan", help="the value of a 0/0")
    add("--train", metavar="FILE", help="training truth, which gives psp@k its propensities")
    add("--propensity-a", type=float, default=0.55, metavar="A", help=_DEFAULT_HELP)
    add("--propensity-b", type=float, default=1.5, metavar="B", help=_DEFAULT_HELP)
    add("--inverse-propensity", metavar="FILE", help="one weight a label, in place of --train")
    add("--label-weight", metavar="FILE", help="one weight a label, for fmax and smin")


def _add_uncertainty(command: _Command, *, default_resamples: int | None) -> None:
    """Add the flags of intervals and slices."""
    add = command.add_argument_group("uncertainty").add_argument
    default = f" ({default_resamples})" if default_resamples else ""
    add(
        "--bootstrap",
        "--resamples",
        type=_resamples,
        default=default_resamples,
        metavar="N",
        help=f"intervals from N resamples{default}, or from a file of row indices",
    )
    add("--confidence", type=float, default=0.95, metavar="C", help=_DEFAULT_HELP)
    add("--seed", type=int, default=0, metavar="N", help=_DEFAULT_HELP)
    add("--groups", metavar="FILE:COLUMN", help="resample whole groups of rows, such as patients")
    add("--stratify", metavar="FILE:COLUMN", help="keep the size of each stratum, such as a class")
    add(
        "--method",
        choices=["percentile", "delong", "wilson"],
        default="percentile",
        help="without resampling: delong for roc_auc, wilson for a share of rows",
    )
    add(
        "--by",
        action="append",
        default=[],
        metavar="FILE:COLUMN",
        help="also score each group of rows; given again, each combination",
    )
    add(
        "--only",
        action="append",
        default=[],
        metavar="GROUP",
        help="score just this group of the first --by, and show nothing of the other rows",
    )


def _add_output(command: _Command) -> _Section:
    """Add the flags that choose the forms of output, and return their section."""
    section = command.add_argument_group("output")
    add = section.add_argument
    add("--json", action="store_true", help="print one JSON object")
    add("--csv", metavar="FILE", help="write a line for each group, model and metric")
    add("--plot", metavar="FILE", help="draw to a .png, .svg or .pdf")
    add("--html", metavar="FILE", help="write everything to one self-contained page")
    return section


# From the text of a flag to its value.


def _names(text: str) -> list[str]:
    """Return the names in a list that commas separate."""
    return [name.strip() for name in text.split(",") if name.strip()]


def _task(text: str) -> str:
    """Return the name of a task, which may be spelt as in ChaLearn's `.info` files."""
    return text.removesuffix(".classification")


def _positive(text: str) -> int:
    """Return a whole number of at least 1."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def _count(text: str) -> int:
    """Return a whole number of at least 0."""
    return 0 if text == "0" else _positive(text)


def _integers(text: str) -> list[int]:
    """Return the whole numbers in a list that commas separate."""
    try:
        return [int(item) for item in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not one or more whole numbers") from None


def _ignored_ids(text: str) -> list[int]:
    """Return the values of `--ignore-index`, and say how to ignore a class that has a name."""
    try:
        return _integers(text)
    except argparse.ArgumentTypeError as error:
        raise argparse.ArgumentTypeError(
            f"{error}. To ignore a class by its name, list all classes with --label-names, and "
            "give its position there, counting from 0"
        ) from None


def _resamples(text: str) -> int | str:
    """Return a number of resamples, or the name of a file if the text looks like no number."""
    looks_like_number = re.fullmatch(r"[-+]?[\d.,e]+", text)
    return _count(text) if looks_like_number else text


def _requirement(text: str) -> Requirement:
    """Return the bound on a metric in a text such as `recall@fpr=0.01>=0.6`."""
    found = _REQUIREMENT.fullmatch(text)
    try:
        bound = float(found[3]) if found else math.nan
    except ValueError:
        bound = math.nan
    if not found or math.isnan(bound):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a metric, one of >=, >, <= and <, and a number. Give one bound to "
            "each flag, in quotes that keep it from the shell, as in --require 'roc_auc>=0.85'"
        )
    return Requirement(found[1], found[2], bound)


def _one_of(choices: Collection[str], text: str) -> str:
    """Return the text, which must be among `choices`."""
    if text not in choices:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(choices)}")
    return text


def _separator(text: str) -> str:
    """Return the name of a separator, which may also be given as the character itself."""
    name_of = {character: name for name, character in SEPARATORS.items()}
    name_of["\\t"] = "tab"
    return _one_of(SEPARATORS, name_of.get(text, text))


def _cell_kind(text: str) -> str:
    """Return what a file's cells are said to hold."""
    return _one_of(get_args(CellKind), text)


def _for_each_side(parse: Callable[[str], Value], text: str) -> tuple[Value | None, Value | None]:
    """Return a value for the truth and one for the scores, from one item or two. "auto" is None."""
    items = [text] if text == "," else text.split(",", 1)  # A lone comma is a separator.
    values = [None if item == "auto" else parse(item) for item in items]
    return values[0], values[-1]
