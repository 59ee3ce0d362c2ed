"""Labels that are given as a list for each row."""

from fastmetrics._inputs.lists import LabelLists, read_lists
from fastmetrics._support.types import Data


def label_lists(rows: Data) -> LabelLists:
    """Truth, predictions or `exclude` from a list of ids or of names for each row.

    It takes ragged lists, a 2-D array, or a pandas, Polars or Arrow column of lists. -1 and nulls
    are padding. Nothing is made dense.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> truth, predicted = [["a", "c"], [], ["b"]], [["a"], [], ["b", "c"]]
    >>> fm.evaluate(fm.label_lists(truth), fm.label_lists(predicted), "f1").per_label["f1"]
    array([1., 1., 0.])
    """
    return read_lists(rows, "listed", "label_lists")


def ranked(rows: Data) -> LabelLists:
    """`label_lists` whose labels come best first, in place of scores.

    A repeat keeps its place and earns nothing. Labels that are not listed tie for the last place.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> found = fm.ranked([[7, 2, 5], [1, -1, -1]])
    >>> fm.evaluate(fm.label_lists([[2], [1, 4]]), found, ["hit@1", "recall@3"])
    Report({'hit@1': 0.5, 'recall@3': 0.75})
    """
    return read_lists(rows, "ranked", "ranked")
