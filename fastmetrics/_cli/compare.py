"""`fastmetrics compare`."""

import argparse
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fastmetrics._cli import summary
from fastmetrics._cli.explain import reading_tables
from fastmetrics._cli.job import Loader
from fastmetrics._cli.leaderboard import Leaderboard
from fastmetrics._cli.output import Picture, as_json, write_all
from fastmetrics._cli.uncertainty import Uncertainty
from fastmetrics._families.catalog import lookup, parse_metrics, with_values
from fastmetrics._pages.page import Page, Table
from fastmetrics._plots.standings import Standing, plot_standings
from fastmetrics._support.output import printable
from fastmetrics._support.types import BINARY

_LEGEND = "* cannot be told from the best: the interval of the difference holds 0."


def run(arguments: argparse.Namespace) -> None:
    given = parse_metrics(arguments.metrics)
    picture = Picture(arguments.plot) if arguments.plot else None
    page = Page("--html") if arguments.html else None
    loader, files = Loader(arguments), {}
    loader.check_outputs(arguments.plot, arguments.html)
    uncertainty = Uncertainty(arguments, loader)
    names = with_values(uncertainty.metrics(given) or {"f1_macro": lookup("f1_macro")}, BINARY)
    board = Leaderboard(arguments, loader, uncertainty, names)
    board.score()

    models = [file for file in arguments.scores if file not in board.failures]
    whole, *of_groups = (
        {
            key: list(
                _ranked(
                    models, [spreads[key] for spreads in of_models], key, uncertainty.confidence
                )
            )
            for key in names
        }
        for of_models in zip(*(board.entries[file].spreads for file in models), strict=True)
    )
    by = board.groups
    groups = (
        list(zip(by.keys, np.bincount(by.codes).tolist(), of_groups, strict=True)) if by else []
    )
    heading = f"{board.rows:,} rows, {board.task}; {uncertainty}"
    tables = [
        Table(key, *_table(key, standings, bool(uncertainty))) for key, standings in whole.items()
    ]
    for group, rows, ranked in groups:
        title = f"{group or '(blank)'}, {rows:,} rows"
        tables += [
            Table(f"{key}: {title}", *_table(key, ranked[key], bool(uncertainty))) for key in names
        ]
    failures = [f"{file} was not scored: {reason}" for file, reason in board.failures.items()]
    notes = [_LEGEND] * bool(uncertainty) + failures

    if picture:
        files[arguments.plot] = picture.encode(
            plot_standings(picture.new_figure, whole, str(uncertainty))
        )
    if page:
        page.add_figure(
            plot_standings(page.new_figure, whole, str(uncertainty)), "The models' values"
        )
        reading = reading_tables(board.readings)
        files[arguments.html] = page.render(
            f"{len(models):,} models against {arguments.truth}",
            heading,
            tables,
            notes + loader.remarks,
            None,
            reading,
        )
    write_all(files)
    if arguments.json:
        found = {
            "metrics": _as_json(whole),
            "task": board.task,
            "rows": board.rows,
            **uncertainty.as_json(),
        }
        if groups:
            found["groups"] = {
                key: {"metrics": _as_json(ranked), "rows": rows} for key, rows, ranked in groups
            }
        if arguments.keep_going:
            found["failed"] = [
                {"model": file, "reason": why} for file, why in board.failures.items()
            ]
        print(as_json(found))
    else:
        texts = (
            summary.as_text(table, with_title=at >= len(whole)) for at, table in enumerate(tables)
        )
        print(summary.paragraphs(heading, *texts, "\n".join(map(printable, notes))))


def _as_json(ranked: Mapping[str, list[Standing]]) -> dict[str, Any]:
    return {key: [standing._asdict() for standing in table] for key, table in ranked.items()}


def _ranked(
    files: list[str], spreads: list[Any], metric: str, confidence: float
) -> Iterator[Standing]:
    sign = -1 if lookup(metric).higher_is_better else 1
    keys = [math.inf if math.isnan(spread.value) else sign * spread.value for spread in spreads]
    order = sorted(range(len(files)), key=keys.__getitem__)
    for model in order:
        interval, gap = (
            spreads[model].interval(confidence),
            spreads[model].against(spreads[order[0]], confidence),
        )
        rank = 1 + sum(key < keys[model] for key in keys)
        like_best = gap.low <= 0 <= gap.high
        yield Standing._make([files[model], rank, *interval, *gap[2:], like_best, gap.undefined])


def _table(
    metric: str, standings: list[Standing], has_intervals: bool
) -> tuple[list[list[str]], str]:
    rows = [["model", "rank", metric, "interval", "less the best", "interval", "p", ""]]
    for standing in standings:
        gap = [
            f"{standing.difference:+.6f}",
            f"{standing.difference_low:+.6f} to {standing.difference_high:+.6f}",
            f"{standing.p_value:.3g}",
            "*" * standing.like_best,
        ]
        value = [f"{standing.value:.6f}", f"{standing.low:.6f} to {standing.high:.6f}"]
        is_best = standing is standings[0] and standing.like_best
        rows.append(
            [
                standing.model,
                str(standing.rank),
                *value,
                *(["", "", "", "best"] if is_best else gap),
            ]
        )
    lost = max(standing.undefined for standing in standings)
    return rows if has_intervals else [row[:3] for row in rows], summary.lost_label(
        metric, lost
    ) * bool(lost)
