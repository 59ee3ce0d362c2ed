"""Read dicts of the form `{query: {document: value}}` or `{query: [documents]}`.

They follow the rules in `trec.py`. Each becomes lists of names, with a value for each entry if it
has those, and so finds its columns as any other lists do. Keys are matched as text, since JSON and
TREC's files turn the number 7 into "7".
"""

import itertools
import numbers
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmetrics._inputs.findings import LABELS_ARE_ITEMS, RANKS_DOCUMENTS
from fastmetrics._inputs.frames import is_null, number_text
from fastmetrics._inputs.lists import (
    LabelLists,
    NameSource,
    Order,
    rows_of_entries,
    sorted_lists,
    values_of,
)
from fastmetrics._inputs.matrix import FromFile, Index, Matrix, Origin
from fastmetrics._inputs.run_signs import doubt_of_ranks, doubt_of_separators, doubt_of_swap
from fastmetrics._inputs.trec import MIN_GRADE, remarks_on_queries, some_keys
from fastmetrics._support.arrays import offsets
from fastmetrics._support.errors import ReadingWarning, warn
from fastmetrics._support.limits import check_names
from fastmetrics._support.types import Array, Data

_FORMS = "{query: {document: value}} or {query: [documents]}"
_IF_RANKS = "If they are ranks, negate them, or give {query: [documents]} with the best first."
_IF_ARRAYS = (
    " Beside dot_scores or a matrix, put the values of a dict in a sparse matrix, with a row for "
    "each query and a column for each item: matrix = scipy.sparse.dok_array((queries, items)), "
    "then matrix[row, column] = value. For grades, pass min_grade=1."
)


@dataclass(frozen=True, eq=False)
class QueryKeys:
    """The queries of a dict of truth, which are the rows. It is the source of their `Index`.

    Attributes
    ----------
    given
        The caller's key for each row, under the key by which it is matched.
    """

    given: dict[Hashable, Any]

    def as_list(self) -> list[Any]:
        """Return the caller's key for each row."""
        return list(self.given.values())

    def as_index(self) -> Index:
        """Return the index of any argument that has these rows."""
        return Index(self, lambda: np.fromiter(self.given.values(), object, len(self.given)))


def is_dict(given: Data) -> bool:
    """Return whether an argument is a mapping, other than SciPy's sparse matrix of keys."""
    if type(given) is np.ndarray:  # This is the usual case, and far quicker to tell.
        return False
    return isinstance(given, Mapping) and not hasattr(given, "tocsr")


def keys_of(side: Matrix) -> QueryKeys | None:
    """Return the queries of a side that was a dict, or None for any other."""
    if side.index is not None and isinstance(side.index.source, QueryKeys):
        return side.index.source
    return None


def read_truth(given: Mapping[Any, Any], argument: str) -> Matrix:
    """Return a dict of truth as a side with a row for each of its queries."""
    rows = _by_matched_key(given, argument)
    keys = QueryKeys(dict(zip(rows, given, strict=True)))
    truth = _as_side(list(rows.values()), keys, argument, order="none")
    truth.from_file = FromFile({"min_grade": MIN_GRADE})
    truth.origin = Origin(f"{argument} is a dict by query")
    return truth


def read_run(given: Data, truth: Matrix, argument: str) -> Matrix:
    """Return a dict of scores or of rankings in the truth's rows, and warn if their keys differ."""
    keys = _keys_beside(given, truth, argument)
    rows = _by_matched_key(given, argument)
    remarks = remarks_on_queries(keys.given, rows, argument, entry="entry")
    scores = _as_side([rows.get(key) for key in keys.given], keys, argument, order="ranked")
    doubts = _doubts_of_run(truth, scores)
    scores.origin = Origin(
        "the scores are matched to it by key",
        remarks=(*remarks, *doubts),
        signs=frozenset([LABELS_ARE_ITEMS, RANKS_DOCUMENTS]),
    )
    for remark in remarks:
        warn(remark)
    for doubt in doubts:
        warn(doubt, ReadingWarning)
    return scores


def _doubts_of_run(truth: Matrix, scores: Matrix) -> list[str]:
    """Return a sentence for each sign that two dicts are not the truth and its scores."""
    name = scores.argument
    values = values_of(scores)
    doubts = [
        doubt_of_swap(truth.argument, values_of(truth), name, values),
        doubt_of_separators(truth.argument, truth.vocabulary or (), name, scores.vocabulary or ()),
    ]
    if values is not None:
        doubts.append(doubt_of_ranks(name, rows_of_entries(scores), values, _IF_RANKS))
    return [doubt for doubt in doubts if doubt]


def read_exclude(given: Mapping[Any, Any], truth: Matrix) -> Matrix:
    """Return a dict as `exclude`. As in a sparse matrix, a value of 0 excludes nothing."""
    keys = _keys_beside(given, truth, "exclude")
    rows = _by_matched_key(given, "exclude")
    if rows and keys.given.keys().isdisjoint(rows):
        warn(
            f"exclude excludes nothing: it has the keys {some_keys(list(given))}, and the truth "
            f"{some_keys(keys.as_list())}.",
            ReadingWarning,
        )
    listed = []
    for key in keys.given:
        row = rows.get(key)
        if isinstance(row, Mapping):
            row = [document for document, value in row.items() if value != 0]
        listed.append(row)
    return _as_side(listed, keys, "exclude", order="none")


def in_rows_of(truth: Matrix, given: Data, argument: str) -> Data:
    """Return a dict of weights or groups as a list in the truth's order, and all else as it is."""
    if not is_dict(given):
        return given
    keys = _keys_beside(given, truth, argument)
    values = _by_matched_key(given, argument)
    missing = [as_given for key, as_given in keys.given.items() if key not in values]
    if missing:
        raise ValueError(f"{argument} has no value for the truth's queries {some_keys(missing)}.")
    return [values[key] for key in keys.given]


def _keys_beside(given: Data, truth: Matrix, argument: str) -> QueryKeys:
    """Return the truth's queries, and refuse a dict beside an argument whose rows have no keys."""
    keys = keys_of(truth)
    if keys is not None and is_dict(given):
        return keys
    keyed, other = (argument, truth.argument) if keys is None else (truth.argument, argument)
    recipe = "" if argument in ("sample_weight", "groups") else _IF_ARRAYS
    raise ValueError(
        f"{keyed} is a dict by query, but {other} is not, so their rows cannot be paired. Give "
        f"both as dicts, or neither.{recipe}"
    )


def _matched(key: Any) -> Hashable:
    """Return text and whole numbers as plain text, and any other key as it is."""
    if isinstance(key, str):
        return str.__str__(key)
    if isinstance(key, bytes):
        return key.decode()
    if isinstance(key, numbers.Integral):
        return str(int(key))
    if isinstance(key, float | np.floating) and float(key).is_integer():
        return str(int(key))
    return key


def _by_matched_key(given: Mapping[Any, Any], argument: str) -> dict[Hashable, Any]:
    """Return a dict under the keys by which it is matched, and refuse two that become one."""
    matched = {}
    for key, value in given.items():
        text = _matched(key)
        if text in matched:
            raise ValueError(f"{argument} has the query {text!r:.60} as a number and as text.")
        matched[text] = value
    return matched


def _as_side(rows: list[Any], keys: QueryKeys, argument: str, *, order: Order) -> Matrix:
    """Return the documents of each query as lists. A row of None has no document.

    `order` is that of rows which are lists, and so have no values.
    """
    queries = keys.as_list()
    rows = [
        _checked_row(row, query, argument, is_ranked=order == "ranked")
        for row, query in zip(rows, queries, strict=True)
    ]
    forms = {isinstance(row, Mapping) for row in rows if len(row)}
    if len(forms) > 1:
        raise ValueError(f"{argument} must be {_FORMS}, but has some queries of each form.")
    indptr = offsets(np.fromiter(map(len, rows), np.int64, len(rows)))
    codes, names = _number_documents(rows, argument)
    values = None
    if False not in forms:
        values = _values_of(rows, queries, argument)
        order = "none"
        if sorted_lists(indptr, codes).has_repeats:
            raise ValueError(f"A query of {argument} has one document as a number and as text.")
    lists = LabelLists(
        indptr, codes, names, order, index=keys.as_index(), source=NameSource.DICT, values=values
    )
    return lists._as_matrix(argument)


def _checked_row(row: Any, query: Any, argument: str, *, is_ranked: bool) -> Any:
    """Return one query's documents as a mapping or a list, and refuse anything else."""
    if row is None:
        return ()
    if isinstance(row, Mapping):
        return row
    if hasattr(row, "items"):  # It is a pandas Series, whose index may or may not be documents.
        raise ValueError(
            f"{argument} has a {type(row).__name__} for the query {query!r:.60}. Pass its "
            ".to_dict() or its .tolist()."
        )
    if isinstance(row, str | bytes) or not isinstance(row, Iterable):
        raise ValueError(
            f"{argument} has {row!r:.60} for the query {query!r:.60}, but a dict must be {_FORMS}."
        )
    if is_ranked and isinstance(row, set | frozenset) and row:
        raise ValueError(
            f"{argument} has a set for the query {query!r:.60}, which has no order. Give a list, "
            "best first, or a score for each document."
        )
    return row.tolist() if hasattr(row, "tolist") else list(row)


def _number_documents(rows: list[Any], argument: str) -> tuple[Array, tuple[str, ...]]:
    """Return a code for each document of each row in turn, and the name of each code."""
    documents = np.fromiter(itertools.chain.from_iterable(rows), object)
    try:
        codes, distinct = number_text(documents)
    except TypeError as error:
        raise ValueError(f"The documents of {argument} must be names or ids: {error}.") from None
    check_names(len(distinct), argument)
    if set(map(type, distinct)) <= {str}:
        return codes, tuple(distinct)
    texts = np.fromiter((_name_of(document, argument) for document in distinct), object)
    new_codes, names = number_text(texts)
    return new_codes[codes], tuple(names)


def _name_of(document: Any, argument: str) -> str:
    """Return a document's name, and refuse a score, a null, or a pair with a score."""
    name = _matched(document)
    if is_null(name) or isinstance(name, numbers.Real | tuple) or hasattr(name, "shape"):
        raise ValueError(
            f"{argument} has {document!r:.60} as a document, which must be a name or a whole "
            "number. Give scores as {query: {document: score}}."
        )
    return str(name)


def _values_of(rows: list[Any], queries: list[Any], argument: str) -> Array:
    """Return the value of each document of each row in turn, with NaN for a null."""
    values = list(itertools.chain.from_iterable(row.values() for row in rows if row))
    if set(map(type, values)) <= {int, float}:
        return np.array(values, np.float64)
    converted = []
    for query, row in zip(queries, rows, strict=True):
        for document in row:
            value = row[document]
            if is_null(value):
                value = np.nan
            if isinstance(value, str | bytes) or not hasattr(value, "__float__"):
                raise ValueError(
                    f"{argument} has {value!r:.60} for the query {query!r:.60} and the document "
                    f"{document!r:.60}, which is not a number."
                )
            converted.append(float(value))
    return np.array(converted, np.float64)
