"""`fastmetrics compare`."""

import argparse
import math
from collections.abc import Iterator

from fastmetrics._api.intervals import Spread
from fastmetrics._api.spreads import read_model, spreads_of
from fastmetrics._api.uncertainty import check_comparable
from fastmetrics._cli import summary
from fastmetrics._cli.job import Loader
from fastmetrics._cli.messages import tell
from fastmetrics._cli.output import Picture, as_json, write_all
from fastmetrics._cli.uncertainty import Bootstrap
from fastmetrics._families.catalog import lookup, parse_metrics
from fastmetrics._families.counts.views import classes_of_only_some
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.caveats import NO_SIGNS, warn_of
from fastmetrics._inputs.options import parse_zero_division
from fastmetrics._plots.standings import Standing, plot_standings

_LEGEND = "* cannot be told from the best: the interval of the difference holds 0."


def run(arguments: argparse.Namespace) -> None:
    names = parse_metrics(arguments.metrics) or {"f1_macro": lookup("f1_macro")}
    zero_division = parse_zero_division(arguments.zero_division)
    picture = Picture(arguments.plot) if arguments.plot else None
    loader = Loader(arguments)
    files = arguments.scores
    loader.check_outputs(arguments.plot)
    bootstrap, batches, models = Bootstrap(arguments, loader), list[Batch](), []
    with loader.placing_errors():
        for job in loader.load():
            batches.append(job.batch())
            check_comparable(batches)
            drawn = bootstrap.resamples(job.truth.rows)
            models.append(read_model(batches[-1], names))
    states = [model.whole for model in models]
    warn_of(NO_SIGNS.union(*(state.signs for state in states)))
    if count := len(classes_of_only_some(states)):
        tell(
            f"Averages cover the same classes for all models, {count:,} of which only some predict."
        )
    spreads = spreads_of(models, names, drawn, zero_division, batches[0].options.progress)
    tables = {
        key: list(
            _ranked(files, [of_model[key] for of_model in spreads], key, bootstrap.confidence)
        )
        for key in names
    }
    if picture:
        figure = plot_standings(picture.new_figure, tables, str(bootstrap))
        write_all({arguments.plot: picture.encode(figure)})
    shape = {"task": batches[0].task, "rows": drawn.rows}
    if arguments.json:
        ranked = {key: [standing._asdict() for standing in table] for key, table in tables.items()}
        print(as_json({"metrics": ranked, **shape, **bootstrap.as_json()}))
    else:
        heading = f"{drawn.rows:,} rows, {shape['task']}; {bootstrap}"
        print(summary.paragraphs(heading, *map(_table, tables, tables.values()), _LEGEND))


def _ranked(
    files: list[str], spreads: list[Spread], metric: str, confidence: float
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
        yield Standing(files[model], rank, *interval, *gap[2:], like_best, gap.undefined)


def _table(metric: str, standings: list[Standing]) -> str:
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
    return summary.table(rows) + f"\n{summary.lost_label(metric, lost)}" * bool(lost)
