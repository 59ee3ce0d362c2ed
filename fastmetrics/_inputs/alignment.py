"""Make sure that rows and columns which carry names are the same on both sides."""

from collections.abc import Sequence

from fastmetrics._inputs.matrix import Matrix

_SHOWN = 10


def own_names(names: tuple[str, ...] | None) -> tuple[str, ...] | None:
    """The names, unless they are only the numbering that pandas, Polars or Arrow made up."""
    for prefix, first in (("", 0), ("column_", 0), ("column_", 1), ("f", 0)):
        if not names or all(name == f"{prefix}{n}" for n, name in enumerate(names, first)):
            return None
    return names


def column_order(
    wanted: tuple[str, ...] | None, given: tuple[str, ...] | None, sides: tuple[str, str]
) -> list[int] | None:
    """Where each wanted name is among those given, or None to go by position."""
    if not wanted or not given or wanted == given or len(wanted) == 1 or len(given) == 1:
        return None
    position = {name: number for number, name in enumerate(given)}
    if position.keys() == set(wanted):
        if not len(position) == len(given) == len(wanted):
            raise ValueError(
                f"{sides[0]} and {sides[1]} have their columns in different orders, and repeated "
                "names prevent matching them. Give each column a name of its own."
            )
        return [position[name] for name in wanted]
    if own_names(wanted) is None or own_names(given) is None:
        return None
    raise ValueError(
        f"The column names differ. Only in {sides[0]}: {_only_in(wanted, given)}. "
        f"Only in {sides[1]}: {_only_in(given, wanted)}. "
        "Rename or drop them, or pass arrays to match columns by position."
    )


def _only_in(names: Sequence[str], others: Sequence[str]) -> str:
    known = set(others)
    missing = [name for name in names if name not in known]
    more = f" and {len(missing) - _SHOWN} more" if len(missing) > _SHOWN else ""
    return f"{missing[:_SHOWN]}{more}"


def check_row_order(first: Matrix, second: Matrix) -> None:
    ours, theirs = first.index, second.index
    if ours is None or theirs is None or ours.nlevels != theirs.nlevels or ours.equals(theirs):
        return
    if ours.is_unique and theirs.is_unique and ours.isin(theirs).all():
        raise ValueError(
            f"The indexes of {first.argument} and {second.argument} hold the same keys in another "
            f"order. Align them with {second.argument}.loc[{first.argument}.index] (or .reindex), "
            "or pass .to_numpy() to match rows by position."
        )
