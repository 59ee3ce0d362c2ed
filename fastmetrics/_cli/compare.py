"""`fastmetrics compare`, which ranks submissions and says which cannot be told from the best.

A challenge may have hundreds of submissions, so each is read, handed to the leaderboard and let go
before the next. They are read all at once only if that is needed to give them the same labels.
"""

import argparse
import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

from fastmetrics._api.leaderboard import (
    Leaderboard,
    Ranked,
    Standing,
    Standings,
    Verdict,
    draw_standings,
)
from fastmetrics._api.study import Model
from fastmetrics._api.study_caveats import listed
from fastmetrics._cli.gate import Breach, gate_as_json, gate_as_notes, unscored, worse
from fastmetrics._cli.job import Loader, reading_tables
from fastmetrics._cli.output import (
    Picture,
    as_json,
    as_lines,
    as_text,
    explain,
    paragraphs,
    write_all,
)
from fastmetrics._cli.pages import grids_of_verdict, plot_verdict
from fastmetrics._cli.remarks import Remarks
from fastmetrics._cli.request import Request, ends_as_text, group_name, keys_as_json
from fastmetrics._pages.page import Page, Table
from fastmetrics._support.output import value_text
from fastmetrics._support.types import REGRESSION, TAGGING

_DEFAULT_METRICS = {REGRESSION: "rmse", TAGGING: "entity_f1"}
_LEGEND = "* cannot be told from the best: the interval of the difference holds 0."


class _Contest(NamedTuple):
    """Holds everything that the command shows."""

    task: str
    models: list[str]  # those that were scored
    failures: dict[str, str]  # why each of the others was not
    verdict: Verdict
    board: Leaderboard


def run(arguments: argparse.Namespace, remarks: Remarks) -> list[str]:
    """Rank the submissions, write any files, print the standings, and say what fails the gate."""
    picture = Picture(arguments.plot) if arguments.plot else None
    page = Page("--html") if arguments.html else None
    loader = Loader(arguments, remarks)
    loader.check_outputs(arguments.csv, arguments.plot, arguments.html)
    default_metric = _DEFAULT_METRICS.get(arguments.task, "f1_macro")
    request = Request(arguments, loader, default_metric=default_metric)
    if arguments.fail_if_worse and not request.has_intervals:
        raise ValueError("--fail-if-worse needs intervals, so it cannot go with --bootstrap 0.")
    submissions = _Submissions(arguments, loader, request)
    contest = submissions.rank()
    breaches = _breaches(contest, arguments.scores[0]) if arguments.fail_if_worse else []
    verdict = contest.verdict
    standings = verdict.whole.standings

    method = request.method_as_text()
    heading = [*_reading_lines(verdict.whole), method]
    whole_tables = _tables(standings, request)
    slice_tables = _slice_tables(verdict.slices, request)
    failures = [f"{file} was not scored: {reason}" for file, reason in contest.failures.items()]
    notes = list(failures)
    if request.has_paired_intervals:
        notes.insert(0, _LEGEND)
    notes += remarks.notes_with(verdict.notes)

    files = {}
    if arguments.csv:
        files[arguments.csv] = contest.board.table(contest.models)._csv()
    if picture:
        figure = draw_standings(picture.new_figure, standings, method)
        files[arguments.plot] = picture.encode(figure)
    if page:
        plot_verdict(page, verdict)
        files[arguments.html] = page.render(
            title=f"{len(contest.models):,} models against {arguments.truth}",
            summary=heading,
            grids=grids_of_verdict(verdict),
            notes=remarks.notes_with(verdict.notes),
            alerts={"Not scored": failures, "The gate": gate_as_notes(breaches)},
            reading=reading_tables(submissions.decisions),
        )
    write_all(files)

    if arguments.json:
        members = _contest_as_json(contest, request, lists_failures=arguments.keep_going)
        if arguments.fail_if_worse:
            members |= gate_as_json(breaches)
        print(as_json(members | {"notes": remarks.notes_with(verdict.notes)}))
    else:
        texts = [as_text(table, with_title=False) for table in whole_tables]
        texts += [as_text(table) for table in slice_tables]
        print(paragraphs(as_lines(heading), *texts, as_lines(notes)))
    return [breach.message for breach in breaches]


def _breaches(contest: _Contest, baseline: str) -> list[Breach]:
    """Return the models that are certainly worse than the `baseline`, or that have no result."""
    if baseline in contest.failures:
        reason = contest.failures[baseline]
        raise ValueError(f"--fail-if-worse needs the result of the first model. {reason}")
    return unscored(contest.failures) + worse(contest.board.shortfalls(contest.models), baseline)


class _Submissions:
    """Reads the submissions into a leaderboard, and if told to keep going notes failures."""

    def __init__(self, arguments: argparse.Namespace, loader: Loader, request: Request) -> None:
        self._arguments = arguments
        self._loader = loader
        self._request = request
        self._signatures: dict[str, Hashable] = {}  # of the labels of each file, when read alone
        self._failures: dict[str, str] = {}
        self._task = ""
        self.decisions: dict[str, Any] = {"files": {}}  # the reading of all files, for the page
        loader.keep_truth_open()

    @cached_property
    def _board(self) -> Leaderboard:
        """The leaderboard. The truth must have been loaded."""
        request = self._request
        counts_positives = bool(self._arguments.csv) and not request.by
        return Leaderboard(
            request.study, request.design, request.by, counts_positives=counts_positives
        )

    def rank(self) -> _Contest:
        """Score every submission, and return their standings."""
        files = list(dict.fromkeys(self._arguments.scores))
        if not self._add_each_alone(files):
            if self._arguments.keep_going:
                files = self._that_fit_together()
            self._add_together(files)
        return self._contest()

    def _add_each_alone(self, files: Sequence[str]) -> bool:
        """Read and score one file at a time, and return whether all had the same labels."""
        keep_going = self._arguments.keep_going
        for file in files:
            try:
                model = self._read_alone(file)
                signature = self._board.label_signature(model)
                differs = any(other != signature for other in self._signatures.values())
                if differs and not keep_going:
                    return False
                self._add(file, model)
                self._signatures[file] = signature
            except (ValueError, OSError, MemoryError) as error:
                if not keep_going:
                    return False  # It may yet be read beside the others.
                self._failures[file] = explain(error)
            self._loader.forget(file)
        if not self._signatures:
            raise ValueError(f"No submission can be scored. {self._failures[files[0]]}")
        return len(set(self._signatures.values())) == 1

    def _add_together(self, files: Sequence[str]) -> None:
        """Read all the files at once, which gives each the labels of any, and score them anew."""
        vars(self).pop("_board", None)
        with self._loader.placing_errors():
            models = dict(zip(files, self._read_together(files), strict=True))
        for file, model in models.items():
            self._add(file, model)

    def _that_fit_together(self) -> list[str]:
        """Return the files with the commonest labels, and any that can be read beside those."""
        signatures = self._signatures
        ((usual, _),) = Counter(signatures.values()).most_common(1)
        example = next(file for file, signature in signatures.items() if signature == usual)
        for file, signature in signatures.items():
            if signature == usual:
                continue
            try:
                self._read_together([example, file])
            except ValueError as error:
                self._failures[file] = explain(error)
        return [file for file in signatures if file not in self._failures]

    def _read_alone(self, file: str) -> Model:
        """Read one submission against the truth."""
        with self._loader.placing_errors():
            (job,) = self._loader.load([file])
            model = job.model()
        self._loader.check_row_order(file)
        return model

    def _read_together(self, files: Sequence[str]) -> list[Model]:
        """Read several submissions with one label space, or refuse them if they differ in task."""
        models = [job.model() for job in self._loader.load(files)]
        self._board.check_comparable(models)
        return models

    def _add(self, file: str, model: Model) -> None:
        """Score one submission, and note how it was read."""
        with self._loader.placing_errors():
            self._board.add(file, model)
        self._task = model.task
        if self._arguments.html:
            latest = self._loader.decisions(model.task, model.labels)
            self.decisions = latest | {"files": self.decisions["files"] | latest["files"]}

    def _contest(self) -> _Contest:
        """Return the standings of the submissions that were scored."""
        models = [file for file in self._arguments.scores if file not in self._failures]
        return _Contest(
            self._task, models, self._failures, self._board.verdict(models), self._board
        )


def _reading_lines(ranked: Ranked) -> list[str]:
    """Return the reading of all the models, or else each distinct one after its models.

    Readings that differ only in the name of the model's own file count as one.
    """
    owners: dict[str, list[str]] = {}
    for model, reading in ranked.readings.items():
        own_file = rf"(scores from (?:[^;]* of )?){re.escape(model)}(?=[ ,])"
        owners.setdefault(re.sub(own_file, r"\1each model's file", reading), []).append(model)
    if len(owners) == 1:
        return list(owners)
    lines = []
    for shared, models in owners.items():
        reading = shared if len(models) > 1 else ranked.readings[models[0]]
        lines.append(f"{listed(models)}: {reading}")
    return lines


def _contest_as_json(
    contest: _Contest, request: Request, *, lists_failures: bool
) -> dict[str, Any]:
    """Return the object that is printed as JSON."""
    verdict = contest.verdict
    members = _ranked_as_json(verdict.whole) | {"task": contest.task} | request.method_as_json()
    if verdict.slices:
        members["groups"] = {key: _ranked_as_json(own) for key, own in verdict.slices.items()}
    if lists_failures:
        members["failed"] = [
            {"model": file, "reason": reason} for file, reason in contest.failures.items()
        ]
    return members


def _ranked_as_json(ranked: Ranked) -> dict[str, Any]:
    """Return the members that describe all the rows or one slice, with an object for each model."""
    metrics = {
        metric: [own._asdict() | {"reading": ranked.readings[own.model]} for own in standings]
        for metric, standings in ranked.standings.items()
    }
    reading = "\n".join(_reading_lines(ranked))
    return {"reading": reading, "metrics": metrics, "rows": ranked.rows} | keys_as_json(ranked.keys)


def _slice_tables(slices: Mapping[str, Ranked], request: Request) -> list[Table]:
    """Return a table for each slice and metric, with both in its title."""
    tables = []
    for key, ranked in slices.items():
        for table in _tables(ranked.standings, request):
            title = f"{table.title}: {group_name(key)}, {ranked.rows:,} rows"
            tables.append(table._replace(title=title))
    return tables


def _tables(standings: Standings, request: Request) -> list[Table]:
    """Return a table for each metric, with a row for each model."""
    tables = []
    for metric, ranked in standings.items():
        heading = ["model", "rank", metric]
        if request.has_intervals:
            heading.append("interval")
        if request.has_paired_intervals:
            heading += ["gap to the best", "interval", "p", ""]
        rows = [heading]
        for standing in ranked:
            row = [standing.model, str(standing.rank), value_text(standing.value, request.task)]
            if request.has_intervals:
                row.append(ends_as_text(standing.low, standing.high, request.task))
            if request.has_paired_intervals:
                row += _difference_cells(standing, request.task, is_first=standing is ranked[0])
            rows.append(row)
        tables.append(Table(metric, rows))
    return tables


def _difference_cells(standing: Standing, task: str | None, *, is_first: bool) -> list[str]:
    """Return the cells that give a model's difference from the best, and its mark."""
    if is_first and standing.like_best:
        return ["", "", "", "best"]
    signed = partial(value_text, task=task, sign="+")
    return [
        signed(standing.difference),
        f"{signed(standing.difference_low)} to {signed(standing.difference_high)}",
        f"{standing.p_value:.3g}",
        "*" if standing.like_best else "",
    ]
