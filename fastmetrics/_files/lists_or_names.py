"""Whether a cell such as `hot dog` or `Washington, D.C.` is a list of labels or one name.

The labels of true lists also occur apart: alone in a cell, or first in one list and later in
another. The pieces of a name do not.
"""

from collections.abc import Collection, Mapping, Sequence

from fastmetrics._files.flags import Flags
from fastmetrics._files.label_columns import SEPARATORS_BY_STRENGTH, WEAKEST_SEPARATOR, LabelColumn
from fastmetrics._files.reading import FileView

# With fewer rows than this, the labels of true lists may keep their company by chance.
_FEWEST_ROWS_FOR_PIECES = 20
# Cells are taken for lists if at least this share of them join labels that also occur apart.
_LEAST_SHARE_OF_LISTS = 0.1


def with_separators(views: Sequence[FileView], flags: Flags) -> list[LabelColumn]:
    """Return the columns of the truth and the models, each split as it and the others show.

    Where one file's lists have bars, `No Finding` is one label in a file without any. But that
    file's `cat dog` is two labels, if its cells are seen to be lists.
    """
    names = flags.label_names
    columns = [LabelColumn(view, flags, known=names) for view in views]
    separators = [column.separator or WEAKEST_SEPARATOR for column in columns]
    strongest = min(separators, key=SEPARATORS_BY_STRENGTH.find)
    if strongest == WEAKEST_SEPARATOR:
        return columns

    with_others = [column for column in columns if column.separator != WEAKEST_SEPARATOR]
    for position, column in enumerate(columns):
        if column not in with_others and not _has_spaced_lists(column, with_others, columns[0]):
            columns[position] = LabelColumn(column.view, flags, known=names, separator=strongest)

    # One model's cells may have both separators. Spaces then split what the truth has apart.
    true_labels = list(columns[0].first_cells)
    for position, column in enumerate(columns[1:], 1):
        if not names and any(WEAKEST_SEPARATOR in label for label in column.first_cells):
            columns[position] = LabelColumn(
                column.view, flags, known=true_labels, separator=column.separator
            )
    return columns


def _has_spaced_lists(
    column: LabelColumn, with_others: Sequence[LabelColumn], truth: LabelColumn
) -> bool:
    """Return whether spaces separate a column's labels, beside columns `with_others` between."""
    whole = {label for other in with_others for label in _listed_labels(other)}
    if truth in with_others:
        whole.update(truth.first_cells)
    apart = _labels_apart([column]).union(*(other.first_cells for other in with_others))
    lists = column.first_lists
    suspects = whole.intersection(lists).union(_in_pieces(lists, apart))
    return _are_enough_lists(lists, suspects)


def holds_spaced_names(column: LabelColumn) -> bool:
    """Return whether a column has cells with spaces, and nothing in it shows them to be lists."""
    lists = column.first_lists
    if column.separator != WEAKEST_SEPARATOR or column.has_brackets or not lists:
        return False
    return not _are_enough_lists(lists, _in_pieces(lists, _labels_apart([column])))


def name_in_pieces(columns: Sequence[LabelColumn]) -> str | None:
    """Return a cell that may be one name, if the lists of these columns are all so.

    A few rows show little, so there it takes a separator with a space after it, as in prose.
    """
    lists = {cell: labels for column in columns for cell, labels in column.first_lists.items()}
    suspects = _in_pieces(lists, _labels_apart(columns))
    if _are_enough_lists(lists, suspects):
        return None
    has_many_rows = columns[0].view.file.rows >= _FEWEST_ROWS_FOR_PIECES
    for cell in suspects:
        if "|" not in cell and (has_many_rows or ", " in cell):
            return cell
    return None


def _listed_labels(column: LabelColumn) -> set[str]:
    return {label for labels in column.first_lists.values() for label in labels}


def _labels_apart(columns: Sequence[LabelColumn]) -> set[str]:
    """Return the labels that these columns show to be whole ones."""
    lists = [labels for column in columns for labels in column.first_lists.values()]
    leading = {labels[0] for labels in lists}
    following = {label for labels in lists for label in labels[1:]}
    return (leading & following).union(*(column.lone_labels for column in columns))


def _in_pieces(lists: Mapping[str, list[str]], apart: set[str]) -> list[str]:
    """Return the cells that do not join two of the labels that occur `apart`."""
    return [cell for cell, labels in lists.items() if len(apart.intersection(labels)) < 2]


def _are_enough_lists(lists: Collection[str], suspects: Collection[str]) -> bool:
    return bool(lists) and len(lists) - len(suspects) >= _LEAST_SHARE_OF_LISTS * len(lists)
