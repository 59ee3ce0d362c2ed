"""Which submissions the files and folders of `compare` stand for, and whose each is.

A folder of submissions has a file or a folder for each team. What is wrong with one team's folder
is kept as that submission's fault, so that it cannot end the run for the others.
"""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fastmetrics._files.archives import is_clutter, not_one_table, possible_tables
from fastmetrics._files.cells import listed
from fastmetrics._files.formats import split_spec
from fastmetrics._files.parquet import parquet_parts
from fastmetrics._files.reading import Remark

_NO_TEAM = re.compile(r"(?is)_.*|readme(\.md|\.txt)?")


class Submission(NamedTuple):
    """One model's scores.

    Attributes
    ----------
    name
        What results call it: the team if that has a folder, and else the file as it was given.
    team
        The name of the team's folder, or that of the file without its folder and its suffix.
    spec
        What is to be read, perhaps as FILE:COLUMN.
    fault
        Why it cannot be read, if that shows before it is opened.
    """

    name: str
    team: str
    spec: str
    fault: str | None = None


def find_submissions(given: Sequence[str], truth: str, remark: Remark) -> list[Submission]:
    """Return the submissions that were `given`, with those in each folder in place of it."""
    truth = os.path.realpath(split_spec(truth).path)
    found = []
    for spec in given:
        if not os.path.isdir(spec):
            found.append(_of_file(spec))
            continue
        names = [name for name in sorted(os.listdir(spec)) if not is_clutter(name)]
        paths = [os.path.join(spec, name) for name in names if not _NO_TEAM.fullmatch(name)]
        paths = [path for path in paths if os.path.realpath(path) != truth]
        if not paths:
            raise ValueError(f"{spec} is a folder without submissions.")
        # Beside other models, a folder of Parquet files is the parts of one.
        if len(given) > 1 and len(parquet_parts(spec)) >= len(paths):
            found.append(_of_file(spec))
            continue
        found += [_of_entry(path, truth) for path in paths]
        if passed_over := list(filter(_NO_TEAM.fullmatch, names)):
            remark(f"Passed over {listed(passed_over)} among the submissions.")
    if len(given) == 1 and not os.path.isdir(given[0]):
        raise ValueError("compare needs the scores of two models or more, or a folder of them.")
    return _told_apart(found)


def _of_file(spec: str) -> Submission:
    path, chosen = split_spec(spec)
    team = Path(path.removesuffix(".gz").removesuffix(".zip")).name
    if not path.endswith(".zip") or team.endswith(".csv"):
        team = Path(team).stem
    return Submission(spec, f"{team}:{chosen}" if chosen else team, spec)


def _of_entry(path: str, truth: str) -> Submission:
    """Return the submission that a file or a team's folder is, within a folder of submissions."""
    if os.path.isfile(path):
        return _of_file(path)
    if not os.path.isdir(path):  # To open a pipe would wait for ever.
        return _of_file(path)._replace(fault=f"{path} is neither a file nor a folder.")
    team = os.path.basename(path)
    files = [
        os.path.relpath(os.path.join(folder, name), path)
        for folder, _, names in os.walk(path)
        for name in names
    ]
    tables = [
        name
        for name in sorted(possible_tables(files))
        if _is_own_file(os.path.join(path, name), truth)
    ]
    if len(tables) == 1 and "=" not in os.path.dirname(tables[0]):  # That would be a partition.
        return Submission(team, team, os.path.join(path, tables[0]))
    if tables and len(parquet_parts(path)) >= len(tables):
        return Submission(team, team, path)
    return Submission(team, team, path, fault=not_one_table(path, tables))


def _is_own_file(path: str, truth: str) -> bool:
    """Return whether a path is a plain file, and no link to the `truth`."""
    return os.path.isfile(path) and os.path.realpath(path) != truth


def _told_apart(submissions: Sequence[Submission]) -> list[Submission]:
    """Return the submissions, with its path for each name or team that several have."""
    names = Counter(submission.name for submission in set(submissions))
    teams = Counter(submission.team for submission in set(submissions))
    distinct = []
    for submission in submissions:
        name = submission.name if names[submission.name] == 1 else submission.spec
        team = submission.team if teams[submission.team] == 1 else name
        distinct.append(submission._replace(name=name, team=team))
    return distinct
