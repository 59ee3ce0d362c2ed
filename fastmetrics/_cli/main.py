"""Arguments and exit status. Commands import the engine only when they run."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from fastmetrics import __version__


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _task(text: str) -> str:
    return text.removesuffix(".classification")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fastmetrics", description="Score prediction matrices.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"fastmetrics {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    demo = commands.add_parser(
        "demo", help="score a large made-up matrix, and time it beside NumPy", allow_abbrev=False
    )
    demo.add_argument("--rows", type=_positive, default=50_000, help="default: %(default)s")
    demo.add_argument("--labels", type=_positive, default=1_000, help="default: %(default)s")

    score = commands.add_parser("score", help="score two files", allow_abbrev=False)
    score.add_argument("truth", metavar="TRUTH", help=".npy, or text with one row a line")
    score.add_argument("scores", metavar="SCORES", help="the same rows, in either format")
    score.add_argument(
        "--task",
        type=_task,
        choices=["binary", "multiclass", "multilabel"],
        help="default: from the shapes; class ids and one-hot truth need multiclass",
    )
    score.add_argument(
        "--metrics", type=_names, metavar="A,B", help="default: the usual ones for the task"
    )
    score.add_argument("--threshold", type=float, default=0.5, help="default: %(default)s")
    score.add_argument("--json", action="store_true", help="print one JSON object")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        importlib.import_module(f"fastmetrics._cli.{arguments.command}").run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exit would flush again
        return 1
    except (ValueError, OSError, MemoryError) as error:
        print(f"fastmetrics: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
