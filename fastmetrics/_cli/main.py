"""The entry point, which runs a command and turns its errors into a message and an exit status.

A command's module is imported only when it runs, so that the help does not wait for NumPy or Numba.
"""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

from fastmetrics._cli.flags import make_parser
from fastmetrics._cli.output import explain, tell
from fastmetrics._cli.remarks import Remarks
from fastmetrics._support.errors import ReadingWarning

_SUCCEEDED = 0
_FAILED = 1
_GATE_FAILED = 3  # The parser takes 2 for bad flags.
_INTERRUPTED = 130  # A shell gives this status to a program that Ctrl-C has ended.

# The module in this package, and the function in it, that run each command.
_COMMANDS = {
    "score": ("score", "run"),
    "tune": ("score", "tune"),
    "compare": ("compare", "run"),
    "explain": ("job", "print_reading"),
    "chalearn": ("chalearn", "run"),
    "warm": ("warm", "run"),
    "demo": ("demo", "run"),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command that `argv` or else the command line names, and return its exit status."""
    arguments = make_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A label's name may have characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        breaches = _run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes standard output again as it exits, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _FAILED
    except (ValueError, OSError, MemoryError, ImportError, RuntimeError, ReadingWarning) as error:
        tell(f"error: {explain(error)}")
        return _FAILED
    except KeyboardInterrupt:
        return _INTERRUPTED
    for message in breaches:
        tell(f"failed: {message}")
    return _GATE_FAILED if breaches else _SUCCEEDED


def _run(arguments: argparse.Namespace) -> list[str]:
    """Import and run the chosen command, or the explanation that takes its place.

    Return the message of each check that its gate has failed, if it has a gate.
    """
    command = "explain" if getattr(arguments, "explain", False) else arguments.command
    module_name, function_name = _COMMANDS[command]
    module = importlib.import_module(f"fastmetrics._cli.{module_name}")
    remarks = Remarks()
    with remarks.taking_warnings(fail_on_doubt=getattr(arguments, "fail_on_doubt", False)):
        return getattr(module, function_name)(arguments, remarks) or []
