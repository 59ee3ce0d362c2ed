"""What a command tells the user besides its results: remarks, warnings and doubts.

A command may read a file or score its rows several times, and each time gives the same messages.
They all pass through one `Remarks`, so that each is said once, and is among the notes once.
"""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from fastmetrics._cli.output import explain, tell
from fastmetrics._support.errors import ReadingWarning, for_command


class Remarks:
    """Prints each message on standard error the first time, and keeps those that are notes."""

    def __init__(self) -> None:
        self._said: set[str] = set()
        self._notes: list[str] = []

    def add(self, remark: str) -> None:
        """Tell the user something that is no cause for doubt."""
        text = for_command(remark)
        self._notes.append(text)
        self._say_once(text, prefix="")

    @contextmanager
    def taking_warnings(self, *, fail_on_doubt: bool) -> Iterator[None]:
        """Take in every warning. With `fail_on_doubt`, a `ReadingWarning` is raised instead."""
        with warnings.catch_warnings():
            # Neither the notes nor the exit status may depend on the environment's filters.
            warnings.simplefilter("error" if fail_on_doubt else "always", ReadingWarning)
            warnings.showwarning = self._show_warning
            yield

    def notes_with(self, notes: Iterable[str]) -> list[str]:
        """Return a result's `notes` in the command's wording, and then the remarks and doubts."""
        return list(dict.fromkeys([*map(for_command, notes), *self._notes]))

    def _show_warning(self, message: Warning | str, *_: object, **__: object) -> None:
        """Print a warning in the command's wording, without the line of Python that issued it."""
        text = explain(Warning(message) if isinstance(message, str) else message)
        if isinstance(message, ReadingWarning):
            self._notes.append(text)
        self._say_once(text, prefix="warning: ")

    def _say_once(self, text: str, *, prefix: str) -> None:
        if text not in self._said:
            self._said.add(text)
            tell(prefix + text)
