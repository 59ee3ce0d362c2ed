"""Words for standard error."""

import sys

from fastmetrics._support.errors import for_command
from fastmetrics._support.output import printable


def tell(message: str) -> None:
    print(f"fastmetrics: {printable(message)}", file=sys.stderr)


def explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return for_command(error.args[0] if len(error.args) == 1 else error) or "Out of memory."
