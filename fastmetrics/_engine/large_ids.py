"""Let totals whose ids were columns join totals whose ids were too large, and so were names.

A batch of database keys may happen to have only small ones. One call on all the rows would take
every key for a name, and would have only the labels in use. So the totals of such a batch keep the
columns that show any use, under their numbers as names.
"""

import numpy as np

from fastmetrics._engine.totals import LabelSums, State, TotalByLabel
from fastmetrics._inputs.findings import LARGE_IDS
from fastmetrics._inputs.labels import NO_COLUMN, LabelSpace
from fastmetrics._inputs.names import Names
from fastmetrics._inputs.options import Options

MIXED_IDS = (
    "Some batches have ids that are too large to be columns, and so are names, but the ids of "
    "others were taken for columns. Pass the ids as strings throughout."
)


def has_large_ids(state: State) -> bool:
    """Return whether some of a state's rows had their ids taken for names."""
    return any(LARGE_IDS in form.details for form in state.findings.forms)


def with_ids_as_names(state: State, options: Options) -> State:
    """Return the state of an open space of ids as one of names, or refuse if that is not exact."""
    is_used = np.zeros(state.space.width or 1, bool)
    for total in state.totals.values():
        if not isinstance(total, TotalByLabel):
            continue
        if not isinstance(total, LabelSums) or _may_hide_labels(state, options):
            raise ValueError(MIXED_IDS)
        table = total.whole()
        if total.rest is not None:
            table = table[total.rest == 0]  # Any label has true negatives, used or not.
        is_used[: total.width] |= table.any(axis=0)

    names = Names(map(str, np.flatnonzero(is_used).tolist()))
    space = LabelSpace(
        width=max(1, len(names)),
        names=names or None,
        follows_rows=True,
        is_open=True,
        spare=0 if names else 1,
    )
    return state.moved_to(space, np.where(is_used, is_used.cumsum() - 1, NO_COLUMN))


def _may_hide_labels(state: State, options: Options) -> bool:
    """Return whether a label may have been listed in some row, and yet not have been counted."""
    census = state.findings.census
    has_left_out = census.weightless or census.lost or census.excluded_choices
    passes_only_some = options.top_k or not options.threshold.is_default
    return bool(has_left_out or passes_only_some or not state.space.covers_all)
