"""Options with a weight for each label, given in the labels' order or by their names."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastmetrics._inputs.containers import as_dense, is_instance
from fastmetrics._inputs.frames import name_tuple
from fastmetrics._support.types import Array, Data

WEIGHT_OPTIONS = ("inverse_propensity", "label_weight")


def parse_label_weights(given: Data, option: str) -> Array | dict[str, float] | None:
    if given is None:
        return None
    names = None
    if isinstance(given, Mapping):
        names, given = name_tuple(given), list(given.values())
    elif is_instance(given, "pandas", "Series") and given.index.dtype.kind not in "iu":
        names = name_tuple(given.index) if given.index.is_unique else None
    weights = as_dense(given, option).astype(np.float64)
    rule = f"{option} must have one finite weight of at least 0 a label"
    if weights.ndim != 1:
        raise ValueError(f"{rule}, but its shape is {weights.shape}.")
    for at in np.flatnonzero(~((weights >= 0) & (weights < np.inf)))[:1].tolist():
        raise ValueError(f"{rule}, but has {weights[at]} for label {names[at] if names else at!r}.")
    return weights if names is None else dict(zip(names, weights.tolist(), strict=True))


def in_label_order(
    by_name: Mapping[str, Any], names: Sequence[str] | None, labels: int, argument: str
) -> list[Any]:
    """Labels without names go by their ids. Position is used only if no name says anything."""
    names = names or [*map(str, range(labels))]
    missing = [name for name in names if name not in by_name]
    if not missing:
        return [by_name[name] for name in names]
    if len(missing) == len(names) == len(by_name):
        return list(by_name.values())
    raise ValueError(f"{argument} has no value for the label {missing[0]!r:.60}.")
