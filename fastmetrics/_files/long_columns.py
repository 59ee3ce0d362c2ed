"""Which columns of a long table hold the key, the label and the value.

The user's choice goes first, then a field's convention, and otherwise the columns are in that
order. Keys and labels may both be numbers, so headings that contradict the order are never ignored.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from fastmetrics._files.cells import KEY_HEADING, PAIRED_HEADING, RANK_HEADING, counted, listed
from fastmetrics._files.conventions import convention_of
from fastmetrics._files.file import File, TableFile
from fastmetrics._files.flags import SEPARATORS, Flags
from fastmetrics._files.formats import split_spec
from fastmetrics._files.reading import Convention, FileView, Reading, choose_long_columns, find_key
from fastmetrics._files.text_tables import text_store, with_header
from fastmetrics._inputs.names import fold


def views_of_tables(
    files: Mapping[str, File],
    models: Collection[str],
    flags: Flags,
    reading: Reading,
    *,
    is_retrieval: bool,
) -> dict[str, FileView]:
    """Return each file's view of its key, its label and any value, in that order.

    The first of `files` is the truth, and `models` names those of scores. `is_retrieval` says
    whether their first lines have shown them to be files of that field.
    """
    all_headings = {fold(name) for file in files.values() for name in file.names or ()}
    separator = SEPARATORS[flags.label_separator] if flags.label_separator else None
    views: list[FileView] = []
    for spec, file in files.items():
        if not isinstance(file, TableFile):
            raise ValueError(
                f"{spec} is not a table with a line for each cell, as the others are. If it holds "
                "the queries' embeddings, pass those of the items with --items."
            )
        if _starts_with_headings(file, all_headings):
            file = with_header(file)
        chosen = split_spec(spec).chosen
        view = choose_long_columns(spec, file, chosen=chosen, ignored=flags.ignore_columns)
        is_scores = bool(views) and spec in models
        convention = convention_of(file, is_scores=is_scores, beside_retrieval=is_retrieval)
        view = reading.record(_following(view, convention))
        view = reading.record(view, columns=_key_first(view, flags.id))
        _check_column_count(view)
        views.append(reading.record(view, cells="long", label_separator=separator))
        is_retrieval = is_retrieval or view.convention is not None

    truth, *others = views
    is_key_given = bool(flags.id) or truth.is_chosen
    if not is_key_given and _has_key_second(truth, others):
        truth = reading.record(truth, columns=truth.columns[::-1])
    knows_key = is_key_given or _named_like_keys(truth) == [True, False]
    views = [truth]
    for view in others:
        columns = _in_order_of_truth(view, truth, knows_key=knows_key)
        views.append(reading.record(view, columns=columns))
    return {view.name: view for view in views}


def _starts_with_headings(file: TableFile, all_headings: set[str]) -> bool:
    """Return whether a doubtful first row has another file's headings, or only usual ones."""
    store = text_store(file)
    if store is None or not file.header_doubt:
        return False
    first = [fold(cell) for cell in store.layout.sample[0]]
    return all_headings.issuperset(first) or all(map(PAIRED_HEADING.fullmatch, first))


def _following(view: FileView, convention: Convention | None) -> FileView:
    """Return a view with a convention's columns, unless the user has asked for others."""
    if convention is None:
        return view
    if view.is_chosen or not set(convention.columns) <= set(view.columns):
        has_same_cells = tuple(view.columns[:2]) == convention.columns[:2]
        return replace(view, convention=convention) if has_same_cells else view
    return replace(view, convention=convention, columns=convention.columns)


def _key_first(view: FileView, key_name: str | None) -> Sequence[int]:
    """Return a view's columns, with the one that `--id` names first."""
    columns = view.columns
    key = find_key(view.file, key_name) if key_name else None
    if key is None or not key.columns:
        return columns
    first = key.columns[0]
    return [first, *(column for column in columns if column != first)]


def _check_column_count(view: FileView) -> None:
    if len(view.columns) not in (2, 3):
        has = counted(len(view.columns), "column")
        if view.names:
            has = f"the columns {listed(view.names)}"
        by_position = "" if view.names else ", by their positions from 0"
        raise ValueError(
            f"{view.name} has {has}, but a long table has a key, a label and perhaps a value. "
            f"Choose them with {view.file.path}:KEY,LABEL,VALUE{by_position}."
        )


def check_not_ranks(view: FileView) -> None:
    """Refuse ranks as the values of truth, where 0 would be false and any other rank true."""
    if view.names and len(view.names) == 3 and RANK_HEADING.fullmatch(view.names[2]):
        raise ValueError(
            f"{view.name} has {view.names[2]!r}, but a higher value must mean that a label is "
            f"true. If every line is, choose just {view.file.path}:KEY,LABEL."
        )


def _headings(view: FileView) -> list[str]:
    return [fold(name) for name in view.names or ()]


def _named_like_keys(view: FileView) -> list[bool]:
    return [bool(KEY_HEADING.fullmatch(name)) for name in _headings(view)]


def _has_key_second(truth: FileView, others: list[FileView]) -> bool:
    """Return whether the truth is `label,id`, beside a file that starts with that `id`."""
    if _named_like_keys(truth) != [False, True]:
        return False
    return any(_headings(view)[:1] == _headings(truth)[1:] for view in others)


def _in_order_of_truth(view: FileView, truth: FileView, *, knows_key: bool) -> Sequence[int]:
    """Return a view's columns with the key and the label where the truth has them.

    Users and items may both be numbers, so only the headings show that they have been swapped.
    """
    true_headings = _headings(truth)
    headings = _headings(view)
    is_swapped = any(
        name in headings and headings.index(name) != position
        for position, name in enumerate(true_headings[:2])
    )
    if view.is_chosen or view.convention or not is_swapped:
        return view.columns
    if not (knows_key and len(true_headings) == 2 and set(true_headings) <= set(headings)):
        raise ValueError(
            f"{truth.name} has the columns {listed(true_headings)}, and {view.name} has "
            f"{listed(headings)}, so it is unclear which are the key and the label. Choose them "
            f"for both, as in {view.file.path}:KEY,LABEL,VALUE."
        )
    leading = [view.columns[headings.index(name)] for name in true_headings]
    return [*leading, *(column for column in view.columns if column not in leading)]
