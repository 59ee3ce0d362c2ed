"""Which columns of long tables hold the key, the label and the value."""

import re
from collections.abc import Sequence

from fastmetrics._files.formats import split_spec
from fastmetrics._files.side import Side, find_key
from fastmetrics._files.words import KEY_NAME, listed
from fastmetrics._inputs.names import fold

_TREC_COLUMNS = {4: (0, 2, 3), 6: (0, 2, 4)}
_RANK_NAME = re.compile(r"(?i)rank(ing)?|position")


def order_columns(sides: Sequence[Side], key: str | None, *, is_trec: bool) -> None:
    """Leaves each side with just those, in that order. The first side is the truth."""
    for side in sides:
        if is_trec and side.file.width not in _TREC_COLUMNS:
            raise ValueError(
                f"{side.name} has {side.file.width} columns, but qrels have 4 and runs 6."
            )
        side.columns = _TREC_COLUMNS[side.file.width] if is_trec else side.columns
        if key and (found := find_key(side.file, key)) and found.columns:
            first = found.columns[0]
            side.columns = [first, *(column for column in side.columns if column != first)]
        if len(side.columns) not in (2, 3):
            has = listed(side.names) if side.names else len(side.columns)
            raise ValueError(
                f"{side.name} has the columns {has}, but a long table has a key, a label and "
                f"perhaps a value. Choose them with {side.file.path}:KEY,LABEL,VALUE."
            )
        side.cells = "long"
    truth, *others = sides
    is_settled = bool(key) or _is_chosen(truth)
    keys = [bool(KEY_NAME.fullmatch(name)) for name in _names(truth)]
    leads_elsewhere = any(_names(side)[:1] == _names(truth)[1:] for side in others)
    if not is_settled and keys == [False, True] and leads_elsewhere:  # label,id beside id,label
        truth.columns, keys = truth.columns[::-1], keys[::-1]
    for side in others:
        _follow(side, truth, is_settled or keys == [True, False])
    for side in sides:
        for name in filter(_RANK_NAME.fullmatch, (side.names or ())[2:]):
            raise ValueError(
                f"{side.name} has {name!r}, but a higher value must be better. Choose a score with "
                f"{side.file.path}:KEY,LABEL,SCORE; or without a value, each key's lines are taken "
                "as best first."
            )


def _names(side: Side) -> list[str]:
    return [fold(name) for name in side.names or ()]


def _is_chosen(side: Side) -> bool:
    return bool(split_spec(side.name)[1])


def _follow(side: Side, truth: Side, knows_key: bool) -> None:
    """Users and items may both be numbers, so only the headers show that they changed places."""
    true, names = _names(truth), _names(side)
    if _is_chosen(side) or all(
        name not in names or names.index(name) == at for at, name in enumerate(true[:2])
    ):
        return
    if not (knows_key and len(true) == 2 and {*true} <= {*names}):
        raise ValueError(
            f"{truth.name} has the columns {listed(true)}, and {side.name} has {listed(names)}, so "
            "it is unclear which are the key and the label. Choose them for both, as in "
            f"{side.file.path}:KEY,LABEL,VALUE."
        )
    order = sorted(range(len(names)), key=lambda at: [*true, names[at]].index(names[at]))
    side.columns = [side.columns[at] for at in order]
