"""Reading flags that the files' layouts give nothing to do.

Whoever passes such a flag expects another reading than they get, so it is never passed over in
silence. It is no error, because one command line may serve files of several formats.
"""

from collections.abc import Sequence

from fastmetrics._files.flags import Flags
from fastmetrics._files.reading import FileView, Reading
from fastmetrics._files.some_rows import whole_of
from fastmetrics._files.text_tables import text_store


def remark_on_idle_flags(flags: Flags, views: Sequence[FileView], reading: Reading) -> None:
    """Remark on each flag that none of these files, of which the truth is first, can follow."""

    def remark(given: dict[str, bool], reason: str) -> None:
        for flag, is_given in given.items():
            if is_given:
                reading.remark(f"{flag} changes nothing, because {reason}.")

    if views[0].cells == "long":
        of_rows = {
            "--cells": any(flags.cells),
            "--match-labels": flags.match_labels not in (None, "name"),
            "--label-axis": flags.label_axis is not None,
        }
        remark(of_rows, "each line of a long table names its label")
    elif all(view.cells == "numbers" for view in views):
        of_labels = {
            "--label-separator": flags.label_separator is not None,
            "--no-label": bool(flags.no_label),
        }
        remark(of_labels, "no file is read as a column of labels")
    if not any(text_store(whole_of(view.file)) for view in views):
        of_text = {
            "--header": flags.header not in (None, "none"),
            "--separator": any(flags.separator),
            "--skip-lines": any(flags.skip_lines),
        }
        remark(of_text, "no file is a table of text")
