"""Read several models against one truth, each as `evaluate` would read it alone."""

from collections.abc import Mapping
from typing import NamedTuple

from fastmetrics._api.study import Design
from fastmetrics._inputs.arguments import (
    Arguments,
    read_arguments,
    read_exclude,
    whole_batch,
    with_row_shape,
)
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.containers import together
from fastmetrics._inputs.dicts import is_dict
from fastmetrics._inputs.forms import BY_POSITION
from fastmetrics._inputs.matrix import Matrix, check_row_order
from fastmetrics._inputs.names import column_order, real_names
from fastmetrics._inputs.options import Options
from fastmetrics._support.types import Data


class Rivals(NamedTuple):
    """Holds the batch of each model, and the columns that go with their rows."""

    batches: dict[str, Batch]
    design: Design
    by: dict[str, Data]


def read_models(
    y_true: Data,
    scores: Mapping[str, Data],
    options: Options,
    *,
    sample_weight: Data,
    exclude: Data,
    queries: Data,
    design: Design,
    by: Mapping[str, Data] | None = None,
    aligns: bool = False,
) -> Rivals:
    """Return a batch for each of the `scores`, whose keys are what errors call them.

    Models may name the same columns in different orders, beside a truth that names none. With
    `aligns` they are put in the order of the first, and otherwise they are refused.
    """
    by = by or {}
    keys = {f"by {name!r}": column for name, column in by.items()}
    given = {
        "y_true": y_true,
        "sample_weight": sample_weight,
        "queries": queries,
        "groups": design.groups,
        "stratify": design.strata,
    }
    given |= scores
    given |= keys
    held = dict(zip(given, together(given, hold=True), strict=True))

    y_true = held["y_true"]
    read: list[Arguments] = []
    for name in scores:
        arguments = read_arguments(
            y_true,
            held[name],
            held["sample_weight"],
            options,
            queries=held["queries"],
            names=("y_true", name),
        )
        if read:
            check_row_order(read[0].scores, arguments.scores)
        if read and aligns:
            aligned = _aligned_with(read[0].scores, arguments.scores, arguments.truth)
            arguments = arguments._replace(scores=aligned)
        read.append(arguments)
        if is_dict(y_true):
            y_true = arguments.truth  # A dict is slow to read, and is read alike for any model.

    if is_dict(exclude):
        exclude = read_exclude(exclude, read[0].truth)
    batches = {}
    for name, (truth, its_scores, weights, row_shape, its_queries) in zip(
        scores, read, strict=True
    ):
        batch = whole_batch(truth, its_scores, weights, options, exclude, queries=its_queries)
        if any(form.matching == BY_POSITION for form in batch.match.forms):
            _check_same_order(read[0].scores, its_scores)
        batches[name] = with_row_shape(batch, row_shape)
    columns = {name: held[key] for name, key in zip(by, keys, strict=True)}
    return Rivals(batches, design._replace(groups=held["groups"], strata=held["stratify"]), columns)


def _aligned_with(first: Matrix, other: Matrix, truth: Matrix) -> Matrix:
    """Return the `other` model's scores with their columns in the order of the `first` model's.

    If the truth names its columns, each model is matched with those, and nothing is done here.
    """
    if real_names(truth.names) and truth.columns > 1:
        return other
    order = column_order(first.names, other.names, (first.argument, other.argument))
    return other if order is None else other.select(order)


def _check_same_order(first: Matrix, other: Matrix) -> None:
    """Refuse two models that have the same names for their columns, in different orders."""
    if first.names != other.names and set(first.names or ()) == set(other.names or ()):
        raise ValueError(
            f"{first.argument} and {other.argument} have their columns in different orders, and "
            "the truth names no labels to match them with. Put both in the truth's order."
        )
