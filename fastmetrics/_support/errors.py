"""Errors and warnings as data, which Python and the command each phrase in their own way.

A remedy that says `threshold=0.3` to a Python caller must say `--threshold 0.3` at the command,
and a bad cell has a row in an array but a line in a file. The code that finds a fault does not know
who called it, so it raises an error that carries enough for both.
"""

import importlib
import sys
import warnings
from typing import Any, Self

# The modules that `pip install` knows by another name.
_PIP_NAMES = {"sklearn": "scikit-learn"}


class Message(str):
    """Text for a Python caller, which also carries its wording for the command."""

    for_command: str

    def __new__(cls, for_python: str, for_command: str = "") -> Self:
        message = super().__new__(cls, for_python)
        message.for_command = for_command
        return message


def for_command(text: object) -> str:
    """Return the command's wording of a `Message`, or else the same text that Python shows."""
    if isinstance(text, Message):
        return text.for_command
    return str(text)


def say(*pieces: str) -> Message:
    """Join plain strings and messages into one message, which keeps both wordings."""
    return Message("".join(pieces), "".join(map(for_command, pieces)))


def option(name: str, value: Any = None) -> Message:
    """Return an option as a keyword for Python and as a flag for the command.

    The message shows `value` if there is one. A value of True is a flag that takes no argument.
    """
    flag = "--" + name.replace("_", "-")
    if value is None:
        return Message(name, flag)
    if value is True:
        return Message(f"{name}=True", flag)
    if isinstance(value, str):
        return Message(f'{name}="{value}"', f"{flag} {value}")
    return Message(f"{name}={value}", f"{flag} {value}")


class InputError(ValueError):
    """Input is refused, with a remedy whose wording differs between Python and the command."""

    def __init__(self, *pieces: str) -> None:
        super().__init__(say(*pieces))


class AxesError(InputError):
    """An argument is neither a vector nor a matrix, and nothing says what its axes hold."""


class CellError(ValueError):
    """An argument holds a bad value at a known position, which the command finds in the file.

    `argument` names the argument, and `column` is None if it has one value a row. `found` describes
    the value, and `remedy` is a sentence that says what to do.
    """

    def __init__(
        self, argument: str, row: int, column: int | None, found: str, remedy: str
    ) -> None:
        # Pickle rebuilds an exception from these, as when a worker of Dask raises one.
        super().__init__(argument, row, column, found, remedy)
        self.argument = argument
        self.row = row
        self.column = column
        self.found = found
        self.remedy = remedy

    def __str__(self) -> str:
        position = f"row {self.row}"
        if self.column is not None:
            position += f", column {self.column}"
        return f"{self.argument} has {self.found} at {position}. {self.remedy}"


class MissingValueError(CellError):
    """A cell is NaN, and the call did not ask to omit such cells."""


class NotProbabilityError(CellError):
    """A score is not a probability, and a metric needs it to be one."""


class ReadingWarning(UserWarning):
    """A doubt: the input is valid, but may not mean what it was read as.

    The message names the likely cause, and the option for it. A report has it among its notes too.

    Examples
    --------
    >>> import warnings
    >>> import fastmetrics as fm
    >>> with warnings.catch_warnings(action="error", category=fm.ReadingWarning):
    ...     fm.evaluate([0, 1], [0.2, 0.8], "accuracy")
    Report({'accuracy': 1.0})
    """


def warn(message: str, category: type[UserWarning] = UserWarning) -> None:
    """Issue a warning that points at the line which called into this package."""
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("fastmetrics."):
        frame = frame.f_back
        level += 1
    warnings.warn(category(message), stacklevel=level)


def require(module: str, feature: str) -> Any:
    """Import an optional dependency, or else say that `feature` needs it and how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        top_level = module.partition(".")[0]
        package = _PIP_NAMES.get(top_level, top_level)
        raise ImportError(f"{feature} needs {package}: pip install {package}") from error
