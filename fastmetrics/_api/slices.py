"""Score each group of rows by itself."""

from typing import Any, Unpack

from fastmetrics._api.report import Report
from fastmetrics._api.scoring import make_report
from fastmetrics._engine.subsets import measure_slices
from fastmetrics._families.catalog import MetricNames, parse_metrics, plan_for
from fastmetrics._inputs.arguments import read_batch
from fastmetrics._inputs.axes import for_each_row
from fastmetrics._inputs.caveats import Findings, caveats_of, warn_of
from fastmetrics._inputs.containers import as_matrix, is_instance, together
from fastmetrics._inputs.groups import (
    check_groups,
    read_groups,
)
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._inputs.options import OptionValues, parse_options, parse_zero_division
from fastmetrics._support.limits import without_collecting
from fastmetrics._support.types import Data


def evaluate_by(
    groups: Data,
    y_true: Data,
    y_score: Data,
    metrics: MetricNames = None,
    *,
    sample_weight: Data = None,
    exclude: Data = None,
    zero_division: float = 0.0,
    **options: Unpack[OptionValues],
) -> dict[Any, Report]:
    """What `evaluate` gives for each group's rows, from one pass over the data.

    Parameters
    ----------
    groups
        A number or a string for each row, in any order. The result's keys are sorted.
    y_true, y_score, metrics, sample_weight, exclude, zero_division, **options
        As in `evaluate`.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> fm.evaluate_by(["b", "a", "b", "a"], [0, 1, 1, 0], [0.2, 0.9, 0.4, 0.1], ["accuracy"])
    {'a': Report({'accuracy': 1.0}), 'b': Report({'accuracy': 0.5})}
    """
    wanted, zero_division = parse_metrics(metrics), parse_zero_division(zero_division)
    given = {"groups": groups, "y_true": y_true, "y_score": y_score, "sample_weight": sample_weight}
    groups, y_true, y_score, sample_weight = together(given)
    batch = read_batch(y_true, y_score, sample_weight, parse_options(**options), exclude=exclude)
    groups, repeats = for_each_row(groups, batch.row_shape, "groups")
    if is_instance(groups, "dask.array", "Array") and repeats == 1:
        groups = as_matrix(groups, "groups")
    if isinstance(groups, Matrix):
        check_groups(groups.shape, groups.index, batch)
    else:
        groups = read_groups(groups, batch, repeats)
    plan = plan_for(wanted, batch.options)
    states = measure_slices(batch, plan, groups)
    plan.warn_of_unread(batch)
    signs = next(iter(states.values())).findings.signs
    warn_of(caveats_of(Findings(signs), batch.space), in_report=True)
    with without_collecting():
        return {
            key: make_report(state, wanted, zero_division, batch.options)
            for key, state in states.items()
        }
