"""What the pages of `score` and `compare` show. `_pages` decides how it looks."""

import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fastmetrics._api.leaderboard import Ranked, Standing, has_paired_intervals, narrow_standings
from fastmetrics._api.overview import LabelTable, Scored
from fastmetrics._api.report import Report
from fastmetrics._api.study_caveats import Estimate
from fastmetrics._cli.contest import Contest, Failure
from fastmetrics._cli.request import group_name
from fastmetrics._pages.grids import (
    UNDEFINED,
    Cell,
    Grid,
    Notation,
    Row,
    count_cell,
    grid_of_values,
)
from fastmetrics._pages.page import Labels, Page
from fastmetrics._support.errors import for_command
from fastmetrics._support.paths import path_shortener, short_paths

_ALL_ROWS = "All rows together"
_MARKS = (
    "A model is “close” if it cannot be told from the best: the interval of its gap, which is "
    "taken on the same rows, holds 0."
)
_COLOURS = "Blue is for the models that the tables mark, and grey for the others."
_MOST_PLOTTED_PARTS = 5


# One model.


def grids_of_model(
    whole: Scored,
    *,
    slices: Mapping[str, Scored],
    kinds: Mapping[str, Report],
    confused: Sequence[tuple[Any, Any, float]],
    shared_notes: set[str],
) -> list[Grid]:
    """Return the tables of one model's values. `shared_notes` are not repeated for each group."""
    grids = [grid_of_values(whole.report, whole.intervals, _ALL_ROWS if slices else "Metrics")]
    if slices:
        grids.append(_grid_of_groups("rows", slices, shared_notes))
    if kinds:
        sized = {key: Scored(len(own.label_names or ()), own) for key, own in kinds.items()}
        grids.append(_grid_of_groups("labels", sized, shared_notes))
    if confused:
        rows = [
            Row([Cell(str(true)), Cell(str(predicted)), count_cell(amount)])
            for true, predicted, amount in confused
        ]
        headings = ["true", "predicted", "rows"]
        grids.append(Grid("The most confused pairs", headings, rows, names=(0, 1)))
    return grids


def _grid_of_groups(unit: str, groups: Mapping[str, Scored], shared_notes: set[str]) -> Grid:
    """Return a table with a column for each metric, and each group's warnings under its row.

    `unit` is what the groups are of, and what their sizes count.
    """
    metrics = list(next(iter(groups.values())).report)
    notations = {
        metric: Notation.of(own.report[metric] for own in groups.values()) for metric in metrics
    }
    rows = []
    for key, findings in groups.items():
        cells = [Cell(group_name(key)), count_cell(findings.rows)]
        for metric, notation in notations.items():
            ends = findings.intervals[metric][1:] if findings.intervals else None
            cells.append(notation.cell(findings.report[metric], ends))
        rows.append(Row(cells, _warnings(findings, shared_notes)))
    pinned = 3 if len(metrics) == 1 else 2
    return Grid(f"Groups of {unit}", ["group", unit, *metrics], rows, pinned=pinned)


def _warnings(findings: Scored, shared_notes: set[str]) -> list[str]:
    """Return a group's own notes, and what is amiss with its intervals."""
    notes = [for_command(note) for note in findings.report.notes if note not in shared_notes]
    undefined = []
    for metric, interval in (findings.intervals or {}).items():
        estimate = Estimate.of(metric, interval)
        if estimate.undefined:
            undefined.append(f"{estimate.undefined:,} for {metric}")
        elif estimate.lacks_ends:
            notes.append(f"{metric}: there is too little to make an interval from.")
        if estimate.lacks_width:
            notes.append(f"{metric}: the interval is a single point. See the notes.")
    if undefined:
        notes.append(f"A label became undefined in some resamples: {', '.join(undefined)}.")
    return _merged(notes, findings.report)


def _merged(notes: Iterable[str], metrics: Mapping[str, float]) -> list[str]:
    """Return the notes, with those that say the same of several metrics joined into one."""
    general = []
    subjects: dict[str, list[str]] = {}
    for note in notes:
        metric, _, remark = note.partition(": ")
        if metric in metrics:
            subjects.setdefault(remark, []).append(metric)
        else:
            general.append(note)
    return general + [f"{', '.join(names)}: {remark}" for remark, names in subjects.items()]


def labels_of_model(report: Report, table: LabelTable) -> Labels:
    """Return the page's table of labels, which starts with the worst."""
    return Labels(
        report.label_names,
        table.columns,
        report.task,
        order=table.worst_first() if table.leading else None,
        sorted_by=table.leading,
        is_ascending=table.higher_is_better,
    )


# A leaderboard.


def parts_of(contest: Contest, *, with_whole: bool) -> list[Ranked]:
    """Return the standings on all the rows and in each slice, with the names that a page gives.

    Models go by their teams. The notes on all the rows are left to the page's own list.
    """
    verdict = contest.verdict
    parts = [own._replace(name=group_name(key)) for key, own in verdict.slices.items()]
    if with_whole:
        parts.insert(0, verdict.whole._replace(name=_ALL_ROWS if parts else "Standings", notes=[]))
    names = _names_of_teams(contest)
    teams = {submission.name: names[submission.team] for submission in contest.scored}
    return [_by_team(ranked, teams) for ranked in parts]


def _names_of_teams(contest: Contest) -> dict[str, str]:
    """Return what a page calls each team. Those whose files have one name go by their paths."""
    teams = [submission.team for submission in contest.scored]
    teams += [failure.team for failure in contest.failures]
    return short_paths(teams)


def _by_team(ranked: Ranked, teams: Mapping[str, str]) -> Ranked:
    """Return the standings with each model's team in place of its name."""
    renamed = {
        metric: [standing._replace(model=teams[standing.model]) for standing in standings]
        for metric, standings in ranked.standings.items()
    }
    return ranked._replace(standings=renamed)


def failures_by_team(contest: Contest) -> list[str]:
    """Return a line for each submission that was not scored, which starts with its team."""
    names = _names_of_teams(contest)
    lines = []
    for failure in contest.failures:
        shorten = path_shortener([_path_of(failure)])
        lines.append(f"{names[failure.team]} was not scored: {shorten(failure.reason)}")
    return lines


def _path_of(failure: Failure) -> str:
    """Return the file that failed, or else its team's folder, with which the reason starts."""
    names = re.finditer(re.escape(os.sep + failure.model), failure.reason)
    starts = [failure.reason[: name.end()] for name in names]
    return max(filter(os.path.isdir, starts), key=len, default=failure.model)


def grids_of_parts(parts: Sequence[Ranked]) -> list[Grid]:
    """Return a named table for each part and metric, with a part's notes under its last table."""
    grids = []
    for ranked in parts:
        for metric, standings in ranked.standings.items():
            title = f"{ranked.name}: {metric}, {ranked.rows:,} rows"
            grids.append(_grid_of_standings(title, metric, standings))
        grids[-1] = grids[-1]._replace(warnings=list(map(for_command, ranked.notes)))
    if any(map(has_paired_intervals, parts[0].standings.values())):
        grids[0] = grids[0]._replace(caption=_MARKS)
    return grids


def plot_parts(page: Page, parts: Sequence[Ranked]) -> None:
    """Add to a page the panels of each part's standings, or of the first if there are many."""
    page.plots_caption = _COLOURS
    for ranked in parts if len(parts) <= _MOST_PLOTTED_PARTS else parts[:1]:
        for metric, standings in ranked.standings.items():
            title = f"{ranked.name}: {metric}"
            page.add_panels(*narrow_standings(metric, standings, title))


def _grid_of_standings(title: str, metric: str, standings: Sequence[Standing]) -> Grid:
    """Return one metric's table, in which models look equal only if they share a rank."""
    of_ranks = {standing.rank: standing.value for standing in standings}
    notation = Notation.telling_apart(list(of_ranks.values()))
    rows = []
    for standing in standings:
        mark = _mark(standing)
        has_value = not math.isnan(standing.value)
        gap = Cell("")
        if has_value and not standing.is_best:
            ends = standing.difference_low, standing.difference_high
            gap = notation.difference(standing.difference, ends, standing.p_value)
        cells = [
            Cell(str(standing.rank) if has_value else UNDEFINED),
            Cell(standing.model),
            notation.cell(standing.value, (standing.low, standing.high)),
            Cell(mark),
            gap,
        ]
        rows.append(Row(cells, is_marked=bool(mark)))

    headings = ["rank", "model", metric, "mark", "gap to the best"]
    return Grid(title, headings, rows, names=(1,), pinned=4)


def _mark(standing: Standing) -> str:
    """Return "best" for every model that has the best value, and "close" for one that may."""
    if standing.is_best:
        return "best"
    return "close" if standing.like_best else ""
