"""The gates for CI: `score --require`, and `compare --fail-if-worse`.

A gate that fails is no error. The command prints and writes all that it would have, then says which
checks failed, and ends with a status of its own. With `--by`, a gate holds on all the rows and in
every slice, since a model that is good on the whole may fail one segment.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from fastmetrics._api.intervals import are_equal
from fastmetrics._api.leaderboard import Shortfall
from fastmetrics._cli.flags import COMPARISONS, Requirement
from fastmetrics._cli.request import group_name

_DIGITS = 6


class Breach(NamedTuple):
    """Holds a check that has failed, as a sentence and as the members of a JSON object."""

    message: str
    members: dict[str, Any]


def unmet(
    requirements: Sequence[Requirement],
    whole: Mapping[str, float],
    slices: Mapping[str, Mapping[str, float]],
) -> list[Breach]:
    """Return a breach for each requirement that the values of all the rows, or of a slice, miss."""
    breaches = []
    for group, values in [(None, whole), *slices.items()]:
        for requirement in requirements:
            metric, operator, bound = requirement
            value = values[metric]
            # The last bits of a sum must not decide a value that is exactly at the bound.
            compared = bound if are_equal(value, bound) else value
            if COMPARISONS[operator](compared, bound):
                continue
            shown = _told_apart(value, bound)
            message = f"{metric} is {shown}{_where(group)}, but {requirement} is required."
            members = {
                "requirement": str(requirement),
                "metric": metric,
                "group": group,
                "value": value,
            }
            breaches.append(Breach(message, members))
    return breaches


def worse(shortfalls: Iterable[Shortfall], baseline: str) -> list[Breach]:
    """Return a breach for each way in which a model is certainly worse than the `baseline`."""
    breaches = []
    for model, metric, group, gap in shortfalls:
        subject = f"{model} is worse than {baseline} in {metric}{_where(group)}"
        if math.isnan(gap.b):
            message = f"{subject}: it has no value."
        else:
            ends = f"{gap.low:+.{_DIGITS}g} to {gap.high:+.{_DIGITS}g}"
            message = f"{subject}: the difference is {gap.difference:+.{_DIGITS}g} ({ends})."
        members = {
            "model": model,
            "baseline": baseline,
            "metric": metric,
            "group": group,
            "value": gap.b,
            "difference": gap.difference,
            "difference_low": gap.low,
            "difference_high": gap.high,
        }
        breaches.append(Breach(message, members))
    return breaches


def unscored(models: Iterable[str]) -> list[Breach]:
    """Return a breach for each model that has no result, so that a broken one does not pass."""
    return [Breach(f"{model} was not scored.", {"model": model}) for model in models]


def gate_as_json(breaches: Sequence[Breach]) -> dict[str, Any]:
    """Return the member of the JSON output that says whether the gate passed, and what failed."""
    failures = [breach.members | {"message": breach.message} for breach in breaches]
    return {"gate": {"passed": not breaches, "failures": failures}}


def gate_as_notes(breaches: Iterable[Breach]) -> list[str]:
    """Return the breaches as the notes of a page."""
    return [f"Failed: {breach.message}" for breach in breaches]


def _where(group: str | None) -> str:
    return "" if group is None else f" in the group {group_name(group)!r:.60}"


def _told_apart(value: float, bound: float) -> str:
    """Return a value as text, in full if a few digits would make it look like the bound."""
    short = f"{value:.{_DIGITS}g}"
    if short == f"{bound:.{_DIGITS}g}" and not are_equal(value, bound):
        return repr(value)
    return short
