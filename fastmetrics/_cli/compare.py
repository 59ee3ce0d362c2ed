"""`fastmetrics compare`, which ranks submissions and says which cannot be told from the best.

`contest.py` judges the submissions. This module turns the result into text, JSON and files.
"""

import argparse
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from fastmetrics._api.leaderboard import (
    Ranked,
    Standing,
    Standings,
    draw_standings,
)
from fastmetrics._api.study_caveats import listed
from fastmetrics._cli.contest import Contest, Judge
from fastmetrics._cli.gate import Breach, gate_as_json, gate_as_notes, unscored, worse
from fastmetrics._cli.job import Loader, reading_tables
from fastmetrics._cli.output import (
    Picture,
    as_json,
    as_lines,
    as_text,
    paragraphs,
    write_all,
)
from fastmetrics._cli.pages import failures_by_team, grids_of_parts, parts_of, plot_parts
from fastmetrics._cli.remarks import Remarks
from fastmetrics._cli.request import Request, ends_as_text, group_name, keys_as_json
from fastmetrics._pages.page import Page, Table
from fastmetrics._support.errors import for_command
from fastmetrics._support.output import value_text
from fastmetrics._support.types import REGRESSION, TAGGING

_DEFAULT_METRICS = {REGRESSION: "rmse", TAGGING: "entity_f1"}
_LEGEND = "* cannot be told from the best: the interval of the difference holds 0."


def run(arguments: argparse.Namespace, remarks: Remarks) -> list[str]:
    """Rank the submissions, write any files, print the standings, and say what fails the gate."""
    picture = Picture(arguments.plot) if arguments.plot else None
    page = Page("--html") if arguments.html else None
    loader = Loader(arguments, remarks)
    loader.check_outputs(arguments.csv, arguments.plot, arguments.html)
    default_metric = _DEFAULT_METRICS.get(arguments.task, "f1_macro")
    if arguments.fail_if_worse and arguments.bootstrap == 0 and arguments.method == "percentile":
        raise ValueError("--fail-if-worse needs intervals, so it cannot go with --bootstrap 0.")
    new_request = partial(Request, arguments, loader, default_metric=default_metric)
    contest = Judge(arguments, loader, new_request).rank()
    request = contest.request
    breaches = _breaches(contest, loader.submissions[0].name) if arguments.fail_if_worse else []
    verdict = contest.verdict
    standings = verdict.whole.standings

    method = request.method_as_text()
    heading = [*_reading_lines(verdict.whole, contest), method]
    # One group that is all that is scored would have the same tables as all the rows.
    is_one_group = bool(arguments.only) and len(verdict.slices) == 1
    whole_tables = [] if is_one_group else _tables(standings, request)
    slice_tables = _slice_tables(verdict.slices, request)
    notes = [f"{failure.model} was not scored: {failure.reason}" for failure in contest.failures]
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
        parts = parts_of(contest, with_whole=not is_one_group)
        plot_parts(page, parts)
        files[arguments.html] = page.render(
            title=f"{len(contest.models):,} models against {arguments.truth}",
            summary=heading,
            grids=grids_of_parts(parts),
            notes=remarks.notes_with(verdict.notes),
            alerts={"Not scored": failures_by_team(contest), "The gate": gate_as_notes(breaches)},
            reading=reading_tables(contest.decisions),
        )
    write_all(files)

    if arguments.json:
        members = _contest_as_json(contest, lists_failures=arguments.keep_going)
        if arguments.fail_if_worse:
            members |= gate_as_json(breaches)
        print(as_json(members | {"notes": remarks.notes_with(verdict.notes)}))
    else:
        texts = [as_text(table, with_title=False) for table in whole_tables]
        texts += [as_text(table) for table in slice_tables]
        print(paragraphs(as_lines(heading), *texts, as_lines(notes)))
    return [breach.message for breach in breaches]


def _breaches(contest: Contest, baseline: str) -> list[Breach]:
    """Return the models that are certainly worse than the `baseline`, or that have no result."""
    reasons = {failure.model: failure.reason for failure in contest.failures}
    if baseline in reasons:
        raise ValueError(
            f"--fail-if-worse needs the result of the first model. {reasons[baseline]}"
        )
    return unscored(reasons) + worse(contest.board.shortfalls(contest.models), baseline)


def _reading_lines(ranked: Ranked, contest: Contest) -> list[str]:
    """Return the reading of all the models, or else each distinct one after its models.

    Readings that differ only in the name of the model's own file count as one.
    """
    specs = {submission.name: submission.spec for submission in contest.scored}
    owners: dict[str, list[str]] = {}
    for model, reading in ranked.readings.items():
        own_file = rf"(scores from (?:[^;]* of )?){re.escape(specs[model])}(?=[ ,])"
        owners.setdefault(re.sub(own_file, r"\1each model's file", reading), []).append(model)
    if len(owners) == 1:
        return list(owners)
    lines = []
    for shared, models in owners.items():
        reading = shared if len(models) > 1 else ranked.readings[models[0]]
        lines.append(f"{listed(models)}: {reading}")
    return lines


def _contest_as_json(contest: Contest, *, lists_failures: bool) -> dict[str, Any]:
    """Return the object that is printed as JSON."""
    verdict = contest.verdict
    members = _ranked_as_json(verdict.whole, contest)
    members["task"] = contest.task
    members |= contest.request.method_as_json()
    if verdict.slices:
        members["groups"] = {
            name: _ranked_as_json(own, contest) | {"notes": list(map(for_command, own.notes))}
            for name, own in verdict.slices.items()
        }
    if lists_failures:
        members["failed"] = [failure._asdict() for failure in contest.failures]
    return members


def _ranked_as_json(ranked: Ranked, contest: Contest) -> dict[str, Any]:
    """Return the members that describe all the rows or one slice, with an object for each model."""
    about = {
        submission.name: {"team": submission.team, "reading": ranked.readings[submission.name]}
        for submission in contest.scored
    }
    metrics = {
        metric: [own._asdict() | about[own.model] for own in standings]
        for metric, standings in ranked.standings.items()
    }
    reading = "\n".join(_reading_lines(ranked, contest))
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
                row += _difference_cells(standing, request.task)
            rows.append(row)
        tables.append(Table(metric, rows))
    return tables


def _difference_cells(standing: Standing, task: str | None) -> list[str]:
    """Return the cells that give a model's difference from the best, and its mark."""
    if standing.is_best and standing.like_best:
        return ["", "", "", "best"]
    signed = partial(value_text, task=task, sign="+")
    return [
        signed(standing.difference),
        f"{signed(standing.difference_low)} to {signed(standing.difference_high)}",
        f"{standing.p_value:.3g}",
        "*" if standing.like_best else "",
    ]
