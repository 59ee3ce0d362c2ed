"""Errors and warnings as data, which Python and the command each word in their own way."""

import importlib
import sys
import warnings
from typing import Any, Self


class Message(str):
    """Text for a Python caller, which carries its wording for the command."""

    for_command: str

    def __new__(cls, for_python: str, for_command: str = "") -> Self:
        message = super().__new__(cls, for_python)
        message.for_command = for_command
        return message


def for_command(text: object) -> str:
    return text.for_command if isinstance(text, Message) else str(text)


def say(*pieces: str) -> Message:
    return Message("".join(pieces), "".join(map(for_command, pieces)))


def option(name: str, value: Any = None) -> Message:
    """An option as a keyword, and as a flag."""
    flag = "--" + name.replace("_", "-")
    if value is None:
        return Message(name, flag)
    keyword = f'{name}="{value}"' if isinstance(value, str) else f"{name}={value}"
    return Message(keyword, flag if value is True else f"{flag} {value}")


class InputError(ValueError):
    """Input that is refused, with a remedy that depends on the front end."""

    def __init__(self, *pieces: str) -> None:
        super().__init__(say(*pieces))


class CellError(ValueError):
    """A bad value. The command says where it is in the file."""

    def __init__(self, argument: str, row: int, column: int | None, found: str, remedy: str):
        super().__init__(argument, row, column, found, remedy)
        self.argument, self.row, self.column = argument, row, column
        self.found, self.remedy = found, remedy

    def __str__(self) -> str:
        column = "" if self.column is None else f", column {self.column}"
        return f"{self.argument} has {self.found} at row {self.row}{column}. {self.remedy}"


class MissingValueError(CellError):
    pass


class NotProbabilityError(CellError):
    pass


def warn(message: str) -> None:
    """A `UserWarning` at the line that called into this package."""
    frame: Any = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("fastmetrics."):
        frame, level = frame.f_back, level + 1
    warnings.warn(UserWarning(message), stacklevel=level)


# Optional dependencies, imported by the feature that needs them.


def require(module: str, feature: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        package = {"sklearn": "scikit-learn"}.get(package, package)
        raise ImportError(f"{feature} needs {package}: pip install {package}") from error
