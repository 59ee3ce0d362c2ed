"""A list of labels for each row, as ids or as names.

Such lists have no columns of their own. They become a sparse matrix once a label space has said
which column each label is.
"""

import enum
import importlib.util
import itertools
import numbers
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from fastmetrics._inputs.containers import tensor_to_array
from fastmetrics._inputs.frames import factorize, holds_text, is_null, number_text
from fastmetrics._inputs.kernels import sort_lists
from fastmetrics._inputs.libraries import is_instance
from fastmetrics._inputs.matrix import Index, Matrix, Rows, from_csr, of_pandas
from fastmetrics._inputs.names import Names, sorted_names
from fastmetrics._inputs.rows import Csr, as_numbers
from fastmetrics._inputs.trec import in_order_of_ties, score_of_unretrieved
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.arrays import offsets
from fastmetrics._support.limits import MAX_LABELS, check_names
from fastmetrics._support.types import Array, Data

PADDING = -1
# The step between the scores of one rank and the next, so small that all are near 1.
_RANK_STEP = 2.0**-23
# Sorting an entry costs about what reading this many bytes does.
_BYTES_PER_ENTRY = 32
# Other tools pad with these, so one that is the only small negative id is not taken for a name.
_OTHER_PADDING = ("-2", "-100")
# Ids are whole numbers of 64 bits, with a sign or without.
_ID_RANGE = range(-(2**63), 2**64)

# Sets have no order. Listed labels are decisions with an order, and ranked ones are scores.
Order: TypeAlias = Literal["none", "listed", "ranked"]


class NameSource(enum.Enum):
    """What the names of some lists were given as, which decides the order of their columns."""

    TEXT = enum.auto()
    LARGE_IDS = enum.auto()
    DICT = enum.auto()


class SortedLists(NamedTuple):
    """Each row's distinct labels in ascending order, and the rank that each had in its list."""

    indptr: Array
    labels: Array
    ranks: Array
    has_repeats: bool


class LabelLists:
    """A list of ids or of names for each row, as `label_lists` and `ranked` give it.

    It can be the truth, the predictions or `exclude` of any function, and can be sliced by rows.
    """

    # Pickles fix the names of the attributes. `_labels` has the entries of all rows, which are
    # ids, or positions in `_words` if there are names. Lists from a dict may have `_values`, one
    # for each entry, and then have neither padding nor repeats.
    _is_blank = False
    _source = NameSource.TEXT
    _values: Array | None = None

    def __init__(
        self,
        indptr: Array,
        labels: Array,
        vocabulary: tuple[str, ...] | None,
        order: Order,
        *,
        index: Index | None = None,
        is_blank: bool = False,
        source: NameSource = NameSource.TEXT,
        values: Array | None = None,
    ) -> None:
        self._indptr = indptr
        self._labels = labels
        self._words = vocabulary
        self._order = order
        self._index = index
        self._is_blank = is_blank
        self._source = source
        self._values = values
        self._width = int(labels.max(initial=PADDING)) + 1
        self._sorted = sorted_lists(indptr, labels) if vocabulary is None else None

    def __len__(self) -> int:
        return len(self._indptr) - 1

    def __repr__(self) -> str:
        kind = "ids" if self._words is None else "names"
        return f"<{len(self):,} lists of {kind}>"

    def __getitem__(self, rows: slice) -> "LabelLists":
        """Return some rows, such as a batch."""
        if not isinstance(rows, slice):
            raise TypeError("Lists of labels take only a slice of rows, such as [:100].")
        entries = Csr(self._indptr, self._labels, self._labels, 0, is_truth=True, argument="")
        taken = entries.take(np.arange(*rows.indices(len(self))))
        labels = taken.indices
        vocabulary = self._words
        if vocabulary is not None:
            used = np.unique(labels[labels != PADDING])
            labels = np.where(labels != PADDING, used.searchsorted(labels), PADDING)
            vocabulary = tuple(vocabulary[code] for code in used.tolist())
        return LabelLists(
            taken.indptr,
            labels,
            vocabulary,
            self._order,
            is_blank=self._is_blank,
            source=self._source,
        )

    def _as_matrix(self, argument: str) -> Matrix:
        """Return a matrix that cannot be read yet, whose columns reach the highest id or name."""

        def read(start: int, stop: int) -> Rows:
            raise ValueError(f"{argument} must hold numbers, not lists of labels.")

        return Matrix(
            argument=argument,
            rows=len(self),
            columns=self._width,
            read=read,
            block_rows=1,
            nbytes=0,
            index=self._index,
            vocabulary=self._words,
            lists=self,
        )


def is_blank(side: Matrix) -> bool:
    """Return whether a side is lists that do not even show if labels are ids or names."""
    return side.lists is not None and side.lists._is_blank


def named_if_blank(side: Matrix) -> Matrix:
    """Return blank lists as lists of names, and any other side as it is."""
    if not is_blank(side):
        return side
    blank: LabelLists = side.lists
    named = LabelLists(blank._indptr, blank._labels, (), blank._order, index=blank._index)
    return named._as_matrix(side.argument)


def without_ids_from(lists: Data, count: int) -> Data:
    """Return lists of ids with only those below `count`, and anything else as it is."""
    if not isinstance(lists, LabelLists) or lists._words is not None or lists._width <= count:
        return lists
    ids = np.where(lists._labels < count, lists._labels, np.int32(PADDING))
    return LabelLists(lists._indptr, ids, None, lists._order, index=lists._index)


def has_large_ids(side: Matrix) -> bool:
    """Return whether a side is lists of ids that have been taken for names."""
    return side.lists is not None and side.lists._source is NameSource.LARGE_IDS


def ids_as_names(side: Matrix) -> Matrix:
    """Return a side of lists with names in place of any ids."""
    given: LabelLists = side.lists
    if given._words is not None:
        return side
    codes, names = number_large_ids(given._labels, np.diff(given._indptr), side.argument)
    named = LabelLists(
        given._indptr, codes, names, given._order, index=given._index, source=NameSource.LARGE_IDS
    )
    return named._as_matrix(side.argument)


def has_values(side: Matrix) -> bool:
    """Return whether a side is lists in which each entry has a grade or a score."""
    return side.lists is not None and side.lists._values is not None


def values_of(side: Matrix) -> Array | None:
    """Return the grade or the score of each entry of a side of lists, if they have such."""
    return side.lists._values


def rows_of_entries(side: Matrix) -> Array:
    """Return the row of each entry of a side of lists."""
    return np.arange(side.rows).repeat(np.diff(side.lists._indptr))


def are_plain_lists(side: Matrix) -> bool:
    """Return whether a side is lists of labels without values."""
    return side.lists is not None and side.lists._values is None


def names_in_order(names: Iterable[str], scores: Matrix) -> Names:
    """Return the distinct names in the order of their columns, which is that of tied `scores`."""
    source = NameSource.TEXT if scores.lists is None else scores.lists._source
    if source is NameSource.DICT:
        return in_order_of_ties(names)
    ascending = sorted_names(names)
    if source is NameSource.LARGE_IDS:
        with suppress(ValueError):  # The truth may have text.
            return Names(sorted(ascending, key=int))
    return ascending


def is_ranking(side: Matrix) -> bool:
    """Return whether a side is lists that `ranked` made."""
    return side.lists is not None and side.lists._order == "ranked"


def repeats_in(side: Matrix, sparse: Matrix) -> int:
    """Return how many entries of a side of lists its sparse matrix lacks."""
    rows = sparse.read(0, sparse.rows)
    assert isinstance(rows, Csr)
    return int(np.count_nonzero(codes_of(side) != PADDING)) - len(rows.data)


def codes_of(side: Matrix) -> Array:
    """Return the entries of a side of lists: ids, positions in its vocabulary, and padding."""
    return side.lists._labels


def first_row_with(side: Matrix, code: int) -> int:
    """Return the first row of a side of lists that has this id, or this name of its vocabulary."""
    entry = np.argmax(codes_of(side) == code)
    return int(side.lists._indptr.searchsorted(entry, "right")) - 1


def as_sparse(side: Matrix, columns: Array | None, width: int, *, is_truth: bool) -> Matrix:
    """Return a side of lists as a sparse matrix of so many columns.

    `columns` has the column of each entry, or PADDING to drop it. If it is None, the entries are
    ids, and those are the columns.
    """
    lists: LabelLists = side.lists
    if columns is None and lists._sorted is not None:
        indptr, labels, ranks, has_repeats = lists._sorted
    else:
        entries = lists._labels if columns is None else columns
        indptr, labels, ranks, has_repeats = sorted_lists(lists._indptr, entries)
    rows = Csr(
        indptr=indptr,
        indices=labels,
        data=np.ones(len(labels), np.uint8),
        columns=width,
        is_truth=is_truth,
        argument=side.argument,
        is_lists=True,
        is_canonical=True,
    )
    if lists._values is not None:
        rows.data = lists._values[lists._indptr[:-1].repeat(np.diff(indptr)) + ranks]
        if not is_truth:
            rows.absent = score_of_unretrieved(rows.data)
    order = "none" if is_truth else lists._order
    if order == "ranked":
        rows.data = ranks.astype(np.float32) * np.float32(-_RANK_STEP) + 1
    # Scores cannot show the rank that a repeat takes up.
    if order == "listed" or (order == "ranked" and has_repeats):
        rows.ranks = ranks
    return replace(from_csr(rows), index=side.index)


def sorted_lists(indptr: Array, labels: Array) -> SortedLists:
    """Sort each row's labels, and drop its padding and repeats."""
    # Each entry is packed into 64 bits, with its label above its rank.
    packed = np.empty(len(labels), np.int64)
    threads = threads_for(None, _BYTES_PER_ENTRY * len(labels))
    has_repeats = bool(sort_lists(threads, indptr, labels, packed))
    if packed.min(initial=0) < 0:
        is_kept = packed >= 0
        indptr = offsets(is_kept)[indptr]
        packed = packed[is_kept]
    indptr = indptr.astype(np.int32 if len(packed) < 2**31 else np.int64)
    halves = packed.view(np.int32).reshape(-1, 2).T
    if sys.byteorder == "big":
        halves = halves[::-1]
    ranks, sorted_labels = halves
    return SortedLists(indptr, sorted_labels.copy(), ranks.copy(), has_repeats)


def read_lists(rows: Data, order: Order, argument: str) -> LabelLists:
    """Return the lists in any container as `LabelLists`. Sets lose the `order` asked for."""
    if isinstance(rows, LabelLists):
        return LabelLists(
            rows._indptr,
            rows._labels,
            rows._words,
            "none" if rows._order == "none" else order,
            index=rows._index,
            is_blank=rows._is_blank,
            source=rows._source,
        )
    index = None
    if is_instance(rows, "pandas", "Series", "DataFrame"):
        index = of_pandas(rows.index)
    lengths, entries, has_sets = _flatten(rows, argument)
    if has_sets and order == "ranked":
        raise ValueError(f"{argument} has a set, which has no order. Give lists, best first.")
    if has_sets:
        order = "none"

    if holds_text(entries):
        codes, vocabulary = factorize(entries, argument)
        return LabelLists(offsets(lengths), codes, vocabulary, order, index=index)
    values = np.asarray(entries)
    ids = _as_ids(entries, values, lengths, argument)
    if ids is None:
        exact = values if values.dtype.kind in "iu" else _as_given(entries)
        codes, names = number_large_ids(exact, lengths, argument)
        _check_padding(codes, names, lengths, argument)
        return LabelLists(
            offsets(lengths), codes, names, order, index=index, source=NameSource.LARGE_IDS
        )
    shows_ids = values.dtype.kind in "iu" or bool((ids != PADDING).any())
    return LabelLists(offsets(lengths), ids, None, order, index=index, is_blank=not shows_ids)


def _flatten(rows: Data, argument: str) -> tuple[Array, Any, bool]:
    """Return the length of each list, all their entries, and whether any list is a set."""
    if is_instance(rows, "polars", "Series") and importlib.util.find_spec("pyarrow"):
        rows = rows.to_arrow()
    elif is_instance(rows, "pandas", "Series") and hasattr(rows.dtype, "pyarrow_dtype"):
        rows = sys.modules["pyarrow"].array(rows)
    elif is_instance(rows, "torch", "Tensor"):
        rows = tensor_to_array(rows)

    is_arrow = hasattr(rows, "drop_null")
    if is_arrow and hasattr(getattr(rows, "type", None), "value_field"):
        compute = importlib.import_module("pyarrow.compute")
        lengths = np.asarray(compute.list_value_length(rows).fill_null(0))
        return lengths, compute.list_flatten(rows), False

    if len(getattr(rows, "shape", ())) == 2 and not hasattr(rows, "tocsr"):
        if np.ma.is_masked(rows):
            rows = np.ma.filled(rows.astype(object), None)
        table = np.asarray(rows)
        return np.full(len(table), table.shape[1]), table.ravel(), False

    lists = _python_lists(rows, argument)
    has_sets = any(isinstance(row, set | frozenset) for row in lists)
    lengths = np.fromiter(map(len, lists), np.int64)
    return lengths, list(itertools.chain.from_iterable(lists)), has_sets


def _python_lists(rows: Data, argument: str) -> list[Any]:
    """Return each row as a list, a tuple or a set. A null is an empty one."""
    if isinstance(rows, str | Mapping) or not isinstance(rows, Iterable) or hasattr(rows, "tocsr"):
        raise ValueError(
            f"{argument} takes a list of labels for each row; got a {type(rows).__name__}."
        )
    if hasattr(rows, "to_pylist"):
        rows = rows.to_pylist()
    lists: list[Any] = [() if is_null(row) else row for row in rows]
    for number, row in enumerate(lists):
        if type(row) in (list, tuple, set, frozenset):
            continue
        is_sequence = isinstance(row, Iterable) and getattr(row, "ndim", 1) > 0
        if isinstance(row, str | bytes | Mapping) or not is_sequence:
            raise ValueError(
                f"{argument} has {row!r:.60} at row {number}, which is not a list. Split text "
                "into labels first, and put a single one in a list."
            )
        lists[number] = row.tolist() if hasattr(row, "tolist") else list(row)
    return lists


def _as_ids(entries: Any, values: Array, lengths: Array, argument: str) -> Array | None:
    """Return entries as int32 ids, with PADDING for nulls, or None if one cannot be a column.

    `values` is NumPy's reading of the entries.
    """
    kind = values.dtype.kind
    if kind == "b" and len(values):
        raise ValueError(
            f"{argument} takes ids or names, not booleans. Pass such a matrix as it is."
        )
    if kind not in "iuf":
        if isinstance(entries, list):
            values = np.fromiter(entries, object)  # NumPy has turned any numbers into text.
        _check_no_names(values, lengths, argument)
    if kind not in "iu":
        values = as_numbers(values[:, np.newaxis], argument)[:, 0]
        values = np.where(np.isnan(values), PADDING, values)

    if len(values) and (values.min() < PADDING or values.max() >= MAX_LABELS):
        return None
    if kind not in "iu" and (values % 1).any():
        entry = int((values % 1 != 0).argmax())
        raise _bad_id(values[entry], _row_of(entry, lengths), argument)
    return values.astype(np.int32)


def _bad_id(value: object, row: int, argument: str) -> ValueError:
    return ValueError(
        f"{argument} has {value} at row {row}. Ids must be whole numbers of at most 64 bits, or -1 "
        "for padding. Large ones must be integers, since a float may have lost their last digits. "
        "Pass any others as strings."
    )


def _as_given(entries: Any) -> Array:
    """Return entries with all their digits. Beside a null, NumPy would make floats of integers."""
    if isinstance(entries, np.ndarray):
        return entries
    if hasattr(entries, "to_pylist"):
        is_float = sys.modules["pyarrow"].types.is_floating(entries.type)
        if is_float:
            return np.asarray(entries)
        entries = entries.to_pylist()
    return np.fromiter(entries, object, len(entries))


def number_large_ids(ids: Array, lengths: Array, argument: str) -> tuple[Array, tuple[str, ...]]:
    """Return a code for each id, or PADDING for -1 and nulls, and the digits of each code's id.

    `lengths` has the number of ids in each row, for errors.
    """
    if ids.dtype == object:
        codes, distinct = number_text(ids)
    else:
        distinct, codes = np.unique(ids, return_inverse=True)
    check_names(len(distinct), argument)
    if distinct.dtype.kind in "iu":
        is_id = distinct != PADDING
        names = tuple(map(str, distinct[is_id].tolist()))
    else:
        is_id = np.array([not is_null(id_) and id_ != PADDING for id_ in distinct], bool)
        for code in np.flatnonzero(is_id).tolist():
            if not _is_exact_id(distinct[code]):
                row = _row_of(int(np.argmax(codes == code)), lengths)
                raise _bad_id(distinct[code], row, argument)
        names = tuple(str(int(id_)) for id_ in distinct[is_id])
    new_codes = np.where(is_id, is_id.cumsum() - 1, PADDING).astype(np.int32)
    return new_codes[codes], names


def _is_exact_id(value: Any) -> bool:
    """Return whether a number is an id, and if it is a float, one that no neighbour rounds to."""
    if isinstance(value, numbers.Integral):
        return int(value) in _ID_RANGE
    if not isinstance(value, float | np.floating):
        return False
    return bool(float(value).is_integer() and np.spacing(np.abs(value)) <= 1)


def _check_padding(codes: Array, names: tuple[str, ...], lengths: Array, argument: str) -> None:
    """Refuse a small negative id that is rather padding: a usual one, or one twice in a row."""
    small = [code for code, name in enumerate(names) if name[0] == "-" and int(name) > -MAX_LABELS]
    entries = np.flatnonzero(np.isin(codes, small))
    rows = lengths.cumsum().searchsorted(entries, "right")
    is_padding = np.zeros(len(entries), bool)
    is_padding[1:] = (np.diff(codes[entries]) == 0) & (np.diff(rows) == 0)
    if len(small) == 1 and names[small[0]] in _OTHER_PADDING:
        is_padding[0] = True
    if is_padding.any():
        first = is_padding.argmax()
        raise ValueError(
            f"{argument} has {names[codes[entries[first]]]} at row {rows[first]}, which looks like "
            "padding. Use -1 for padding. If it is an id, pass the ids as strings."
        )


def _check_no_names(values: Array, lengths: Array, argument: str) -> None:
    for entry, value in enumerate(values):
        if not (is_null(value) or isinstance(value, numbers.Real)):
            raise ValueError(
                f"{argument} has both ids and {value!r:.60}, at row {_row_of(entry, lengths)}. "
                "Give names throughout, or ids throughout."
            )


def _row_of(entry: int, lengths: Array) -> int:
    return int(lengths.cumsum().searchsorted(entry, "right"))
