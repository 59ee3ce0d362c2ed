"""Messages and exit status. Commands import the engine only when they run."""

import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence

from fastmetrics._cli.flags import make_parser
from fastmetrics._cli.messages import explain, tell


def main(argv: Sequence[str] | None = None) -> int:
    arguments = make_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names that the terminal cannot show
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {explain(message)}")
            command = "explain" if vars(arguments).get("explain") else arguments.command
            importlib.import_module(f"fastmetrics._cli.{command}").run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exit would flush again
        return 1
    except (ValueError, OSError, MemoryError, ImportError, RuntimeError) as error:
        tell(f"error: {explain(error)}")
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
