"""What the user should know about a study: of its intervals, and of its several models.

A study may have an interval for each of thousands of slices and models. So each matter gets one
caveat, which names or counts the metrics, models and slices that it holds for.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, Self

from fastmetrics._api.intervals import Comparison, Interval
from fastmetrics._inputs.caveats import Caveat, Urgency
from fastmetrics._support.errors import Message, say

_ITEMS_LISTED = 5
_NO_WIDTH = (
    "It does not show that the value is certain, only that resampling these rows does not move "
    "it: the result is perfect, constant or 0/0, or there are too few rows, groups or resamples. "
    "Score more of them, and check that the scores are neither constant nor a copy of the truth."
)
_NO_WIDTH_OF_DIFFERENCE = say(
    "Resampling these rows does not move it, so the two models may be identical, or make the same "
    "predictions. Check that the ",
    Message("scores", "files"),
    " differ, and compare by a metric that tells them apart, or on more rows.",
)
_TOO_FEW = "It takes several groups to resample, and for DeLong's method two rows of each class."
_NO_ROWS = "It is a share of no rows."


class Estimate(NamedTuple):
    """Holds what caveats need of one interval, and says what it is the interval of.

    `model` is empty if there is only one, and `slice_name` is None for all the rows.
    """

    metric: str
    model: str
    slice_name: str | None
    is_difference: bool
    lacks_width: bool
    lacks_ends: bool
    undefined: int

    @classmethod
    def of(
        cls,
        metric: str,
        result: Interval | Comparison,
        *,
        model: str = "",
        slice_name: str | None = None,
    ) -> Self:
        """Return the estimate of a metric's interval, or of a comparison by that metric."""
        value = result.difference if isinstance(result, Comparison) else result.value
        return cls(
            metric=metric,
            model=model,
            slice_name=slice_name,
            is_difference=isinstance(result, Comparison),
            # Whoever asks for a single resample wants its value, and no interval.
            lacks_width=result._lacks_width() and len(result.samples) != 1,
            lacks_ends=math.isnan(result.low) and not math.isnan(value),
            undefined=result.undefined,
        )


def caveats_of_intervals(estimates: Sequence[Estimate], method: str | None) -> list[Caveat]:
    """Return one doubt of the intervals without width, and notes on what was undefined."""
    caveats = []
    without_width = [estimate for estimate in estimates if estimate.lacks_width]
    if without_width:
        caveats.append(Caveat("no_width", _doubt_of_width(without_width)))

    with_undefined: dict[tuple[str, bool], list[Estimate]] = {}
    for estimate in estimates:
        if estimate.undefined:
            key = estimate.metric, estimate.slice_name is None
            with_undefined.setdefault(key, []).append(estimate)
    notes = [_note_of_undefined(alike) for alike in with_undefined.values()]

    # Where every resample was undefined, the note above already says why there is no interval.
    without_ends = [each for each in estimates if each.lacks_ends and not each.undefined]
    if without_ends:
        subject = f"There is no interval of {_metrics(without_ends)}{_slices(without_ends)}."
        notes.append(f"{subject} {_NO_ROWS if method == 'wilson' else _TOO_FEW}")
    return caveats + [Caveat(note, note, Urgency.NEVER) for note in notes]


def _doubt_of_width(estimates: Sequence[Estimate]) -> Message:
    """Return the doubt of these intervals, of values or of differences, which have no width."""
    pieces = []
    values = [estimate for estimate in estimates if not estimate.is_difference]
    if values:
        extent = _models(values) + _slices(values)
        pieces += [f"The interval of {_metrics(values)} has no width{extent}. ", _NO_WIDTH]
    differences = [estimate for estimate in estimates if estimate.is_difference]
    if values and differences:
        pieces.append(" ")
    if differences:
        extent = _models(differences) + _slices(differences)
        subject = f"The interval of the difference in {_metrics(differences)}"
        pieces += [f"{subject} has no width{extent}. ", _NO_WIDTH_OF_DIFFERENCE]
    return say(*pieces)


def _note_of_undefined(estimates: Sequence[Estimate]) -> str:
    """Return the note that counts one metric's undefined resamples, on all rows or in slices."""
    counts = {estimate.undefined for estimate in estimates}
    count = f"{max(counts):,}" if len(counts) == 1 else f"up to {max(counts):,}"
    metric = estimates[0].metric
    return f"{metric}: a label became undefined in {count} of the resamples{_slices(estimates)}."


def _metrics(estimates: Iterable[Estimate]) -> str:
    return listed(str(estimate.metric) for estimate in estimates)


def _models(estimates: Iterable[Estimate]) -> str:
    """Return the end of a sentence that names the models, or nothing if there is only one."""
    models = listed(estimate.model for estimate in estimates)
    return f" for {models}" if models else ""


def _slices(estimates: Iterable[Estimate]) -> str:
    """Return the end of a sentence that names the slices, or nothing if there are none."""
    names = dict.fromkeys(estimate.slice_name for estimate in estimates)
    slices = [name for name in names if name is not None]
    if not slices:
        return ""
    text = in_slices(range(len(slices)), lambda positions: [slices[each] for each in positions])
    return f" on all the rows, and{text}" if None in names else text


def in_slices(positions: Sequence[int], names_at: Callable[[Sequence[int]], list[str]]) -> str:
    """Return the end of a sentence that counts the slices at these positions, and names a few."""
    names = ", ".join(f"{name!r:.60}" for name in names_at(positions[:_ITEMS_LISTED]))
    if len(positions) == 1:
        return f" in the slice {names}"
    if len(positions) > _ITEMS_LISTED:
        names += f" and {len(positions) - _ITEMS_LISTED:,} more"
    return f" in {len(positions):,} slices ({names})"


def listed(items: Iterable[str]) -> str:
    """Return the first few of the distinct items, and how many more there are."""
    distinct = list(dict.fromkeys(map(str, items)))
    text = ", ".join(distinct[:_ITEMS_LISTED])
    more = len(distinct) - _ITEMS_LISTED
    return f"{text} and {more:,} more" if more > 0 else text


def caveats_of_models(of_models: Mapping[str, Iterable[Caveat]]) -> list[Caveat]:
    """Return each distinct caveat of these models. One that only some have starts with those."""
    owners: dict[Caveat, list[str]] = {}
    for model, own in of_models.items():
        for caveat in own:
            owners.setdefault(caveat, []).append(model)

    caveats = []
    for caveat, models in owners.items():
        text = caveat.text
        is_remark = caveat.subject == text  # A reader's remark names its file.
        if len(models) < len(of_models) and not is_remark:
            text = say(f"For {listed(models)}: ", text)
        caveats.append(caveat._replace(subject=text, text=text))
    return caveats
