"""The commands and their flags."""

import argparse
import re
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, get_args

from fastmetrics import __version__
from fastmetrics._files.flags import SEPARATORS, CellKind

_FORMATS = ".npy, .npz, Parquet, CSV, TSV, whitespace or label:score text"


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _task(text: str) -> str:
    return text.removesuffix(".classification")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def _integers(text: str) -> list[int]:
    try:
        return [int(word) for word in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not one or more whole numbers") from None


def _count(text: str) -> int:
    return 0 if text == "0" else _positive(text)


def _one_of(choices: Collection[str], text: str) -> str:
    if text not in choices:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(choices)}")
    return text


def _separator(text: str) -> str:
    named = {sign: name for name, sign in SEPARATORS.items()} | {"\\t": "tab"}
    return _one_of(SEPARATORS, named.get(text, text))


_cells = partial(_one_of, get_args(CellKind))


def _pair(parse: Callable[[str], Any], text: str) -> tuple[Any, Any]:
    values = [
        None if word == "auto" else parse(word)
        for word in ([text] if text == "," else text.split(",", 1))
    ]
    return values[0], values[-1]


def _files(command: argparse.ArgumentParser) -> None:
    command.add_argument("truth", metavar="TRUTH", help=f"{_FORMATS}; FILE:COLUMN takes one column")
    add = command.add_argument_group("reading").add_argument
    add("--id", metavar="COLUMN", help="join the rows on this key")
    add(
        "--ignore-columns",
        type=_names,
        default=[],
        metavar="A,B",
        help="columns that are no labels",
    )
    add("--header", choices=["truth", "scores", "both", "none"], help="which files have one")
    signs = "comma, semicolon, tab, bar, space or none"
    for flag, parse, value, purpose in (
        ("--separator", _separator, "S", f"between fields: {signs}"),
        ("--skip-lines", _count, "N", "above the header, or the first row"),
        ("--cells", _cells, "KIND", "numbers, classes or lists"),
    ):
        purpose += "; one for all files, or TRUTH,SCORES, of which one may be auto"
        add(flag, type=partial(_pair, parse), default=(None, None), metavar=value, help=purpose)
    add("--quotes", action=argparse.BooleanOptionalAction, help="whether they enclose fields")
    add("--label-separator", type=_separator, metavar="S", help=f"within a list: {signs}")
    words: Any = {"action": "append", "default": [], "metavar": "WORD"}
    add("--no-label", **words, help="a cell that means that no label is true")
    add("--not-missing", **words, help="a word such as NA that names a class")
    add("--match-labels", choices=["name", "number", "position"], help="how ids find their columns")
    by_position: Any = {"action": "store_const", "dest": "match_labels", "const": "position"}
    add("--by-position", **by_position, help="match columns whatever their names")
    add("--long", action="store_true", help="each line is a key, a label and perhaps a value")
    add("--label-axis", type=int, metavar="N", help="of .npy scores with more than two axes")
    add("--exclude", metavar="FILE", help="cells that do not exist, such as items seen in training")
    add("--explain", action="store_true", help="print how the files are read, and exit")
    add("--label-names", type=_names, metavar="A,B|FILE", help="for columns that have none")
    add("--sample-weight", "--weights", metavar="FILE[:COLUMN]", help="a weight for each row")


def _options(command: argparse.ArgumentParser) -> Any:
    add = command.add_argument_group("scoring").add_argument
    tasks = ["binary", "multiclass", "multilabel"]
    add("--task", type=_task, choices=tasks, help="class ids and one-hot truth need multiclass")
    switch = argparse.BooleanOptionalAction
    add("--strict", action=switch, help="a score must be above the threshold, not just reach it")
    add("--from-logits", action=switch, help="scores are logits; thresholds stay probabilities")
    add("--num-classes", type=_positive, metavar="N", help="where the files do not say")
    add("--ignore-index", type=_integers, metavar="N[,N]", help="leave out truth with such a value")
    add("--nan-policy", choices=["raise", "omit"], default="raise", help="for missing values")
    add("--threads", type=_positive, metavar="N", help="the most to count with")
    add("--progress", action=switch, help="default: if standard error is a terminal")
    return add


def _metrics(add: Any, default: str) -> None:
    add("--metrics", type=_names, metavar="A,B", help=f"default: {default}")
    add(
        "--threshold", metavar="T", help="a number (0.5), one a label as 0.3,0.6, or a file of them"
    )
    add("--labels", type=_names, metavar="A,B|FILE", help="the ids or names that averages cover")
    add("--top-k", type=_positive, metavar="K", help="predict the K best scores of each row")
    add("--zero-division", type=float, default=0.0, metavar="0|1|nan", help="the value of a 0/0")
    add("--train", metavar="FILE", help="training truth, which gives psp@k its propensities")
    add("--propensity-a", type=float, default=0.55, metavar="A", help="default: %(default)s")
    add("--propensity-b", type=float, default=1.5, metavar="B", help="default: %(default)s")
    add("--inverse-propensity", metavar="FILE", help="one weight a label, in place of --train")
    add("--label-weight", metavar="FILE", help="one weight a label, for fmax and smin")


def _outputs(command: argparse.ArgumentParser) -> Any:
    add = command.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print one JSON object")
    add("--plot", metavar="FILE", help="draw to a .png, .svg or .pdf")
    add("--html", metavar="FILE", help="write everything to one self-contained page")
    return add


def _resamples(text: str) -> int | str:
    return _count(text) if re.fullmatch(r"[-+]?[\d.,e]+", text) else text


def _bootstrap(command: argparse.ArgumentParser, default: int | None) -> None:
    add = command.add_argument_group("uncertainty").add_argument
    purpose = "intervals from N resamples" + f" ({default})" * bool(default)
    purpose += ", or from a file of row indices"
    add("--bootstrap", "--resamples", type=_resamples, default=default, metavar="N", help=purpose)
    add("--confidence", type=float, default=0.95, metavar="C", help="default: %(default)s")
    add("--seed", type=int, default=0, metavar="N", help="default: %(default)s")
    add("--groups", metavar="FILE:COLUMN", help="resample whole groups of rows, such as patients")
    add("--stratify", metavar="FILE:COLUMN", help="keep the size of each stratum, such as a class")
    methods = ["percentile", "delong"]
    add("--method", choices=methods, default=methods[0], help="delong: roc_auc without resampling")
    add("--by", metavar="FILE:COLUMN", help="also score each group of rows")


def _compare(command: argparse.ArgumentParser) -> None:
    _files(command)
    command.add_argument("first", metavar="A", help="one model's scores, or a folder of such files")
    command.add_argument("others", metavar="B", nargs="*", help="those of other models")
    command.add_argument(
        "--keep-going",
        action="store_true",
        help="list those that cannot be scored, and rank the rest",
    )
    _metrics(_options(command), "f1_macro")
    _bootstrap(command, 1000)
    _outputs(command)


def _score(command: argparse.ArgumentParser) -> None:
    _files(command)
    command.add_argument("scores", metavar="SCORES", help="the same rows, in any of those formats")
    _metrics(add := _options(command), "the usual ones for the task")
    add(
        "--bins", type=_positive, metavar="N", help="AUC from one pass in fixed memory, with bounds"
    )
    _bootstrap(command, None)
    add = _outputs(command)
    add("--panels", type=_names, metavar="A,B", help="of support, roc, pr, calibration, confusion")
    add("--per-label", metavar="FILE.csv", help="write every label's values")
    add("--per-row", metavar="FILE.csv", help="write every row's values")
    add(
        "--label-groups",
        metavar="FILE|none",
        help="score each group of labels; --train makes three",
    )
    add("--worst", type=int, default=10, metavar="N", help="labels to list (%(default)s)")


def _tune(command: argparse.ArgumentParser) -> None:
    _files(command)
    command.add_argument("scores", metavar="SCORES", help="the same rows, in any of those formats")
    command.add_argument("-o", "--output", required=True, metavar="FILE.json")
    add = _options(command)
    add("--metric", default="f1", help="an F-beta (%(default)s), jaccard, mcc or balanced_accuracy")
    add("--min-precision", type=float, metavar="P", help="the most recall at this precision")
    add("--min-support", type=float, default=1, metavar="N", help="rarer labels share a threshold")
    add("--common", action="store_true", help="one threshold for all labels")


def _chalearn(command: argparse.ArgumentParser) -> None:
    command.add_argument("input", metavar="INPUT", help="a folder with ref/ and res/")
    command.add_argument("output", metavar="OUTPUT", help="a folder for scores.txt and scores.html")
    metrics = [f"{name}_metric" for name in ("f1", "bac", "acc", "auc", "pac", "r2", "a")]
    command.add_argument("--metric", choices=metrics, help="default: that of each set's .info file")


def _demo(command: argparse.ArgumentParser) -> None:
    command.add_argument("--rows", type=_positive, default=50_000, help="default: %(default)s")
    command.add_argument("--labels", type=_positive, default=1_000, help="default: %(default)s")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fastmetrics", description="Score prediction matrices.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"fastmetrics {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, define, purpose in (
        ("score", _score, "score two files"),
        ("compare", _compare, "rank models, and say which cannot be told from the best"),
        ("tune", _tune, "find the best thresholds, for score --threshold"),
        ("chalearn", _chalearn, "score a ChaLearn or CodaLab submission"),
        ("demo", _demo, "score a large made-up matrix, and time it beside NumPy"),
    ):
        define(commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False))
    return parser
