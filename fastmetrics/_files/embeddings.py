"""Files of embeddings, whose products are the scores: one file of queries, and one of items.

A file is an array, or a table with a column for each dimension or one column of vectors. A table's
key names its rows, so that they can be paired with qrels. A key that was taken for a dimension
would give a plausible wrong number, so numeric ids are looked for more keenly than among scores.
A `.npy` file stays mapped into memory. Any other is read whole.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastmetrics._files import rows
from fastmetrics._files.cells import (
    PAIRED_HEADING,
    are_keys,
    counted,
    is_fraction,
    is_whole,
    listed,
)
from fastmetrics._files.file import ArrayFile, File, TableFile
from fastmetrics._files.flags import Flags
from fastmetrics._files.formats import split_spec
from fastmetrics._files.reading import FileView, Reading, RowKey, choose_columns, find_key
from fastmetrics._inputs.containers import as_dense, as_matrix, as_side
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._inputs.names import composed, fold
from fastmetrics._inputs.products import DotScores
from fastmetrics._inputs.rows import widen
from fastmetrics._support.types import Array


class ItemFiles(NamedTuple):
    """The file of one model's items, and that of their bias if there is one."""

    items: str
    bias: str | None


def item_files(flags: Flags, models: Sequence[str]) -> dict[str, ItemFiles]:
    """Return the files that go with each file of queries, or none if the models are scores."""
    if not flags.items:
        if flags.bias or flags.cosine or flags.query_names:
            raise ValueError("--bias, --cosine and --query-names are for embeddings: see --items.")
        return {}
    if flags.queries:
        raise ValueError("--queries is for a table of candidates, and --items for embeddings.")
    items = _for_each_model("--items", flags.items, models)
    biases = _for_each_model("--bias", flags.bias, models)
    found: dict[str, ItemFiles] = {}
    for position, model in enumerate(models):
        files = ItemFiles(items[position], biases[position] if biases else None)
        if found.setdefault(model, files) != files:
            raise ValueError(f"{model} is the queries of two models. Give each a copy of its own.")
    return found


def _for_each_model(flag: str, given: Sequence[str], models: Sequence[str]) -> Sequence[str]:
    """Return a flag's file for each model, unless it has none."""
    if len(given) == 1:
        return list(given) * len(models)
    if given and len(given) != len(models):
        raise ValueError(
            f"{flag} is given {len(given)} times for {counted(len(models), 'model')}. Give it "
            "once for all, or once for each in their order."
        )
    return given


class Embeddings(NamedTuple):
    """The vectors of a file, and the name of each if they have names."""

    view: FileView
    vectors: Array
    names: Sequence[str] | None

    def row_names(self, reading: Reading, flag: str) -> Sequence[str]:
        """Return the vectors' names, or else their numbers. `flag` would give them names."""
        if self.names is not None:
            return self.names
        reading.remark(
            f"{self.view.name} has no ids, so the truth's are taken for its rows, counted from 0. "
            f"If they are not, name its rows with {flag} FILE."
        )
        return list(map(str, range(len(self.vectors))))


def read_embeddings(
    view: FileView, mapped: Array | None, names: Sequence[str] | None
) -> Embeddings:
    """Return a view's vectors, which are `mapped` if it is a `.npy` file.

    `names` are those that a flag gives to rows that have no key.
    """
    file = view.file
    vectors = mapped
    if vectors is None:
        vectors = widen(as_dense(view.numbers(), view.name)).reshape(file.rows, -1)
        _check_finite(view, vectors)
    if view.key is not None:
        names = list(rows.rows_by_key(view))
    elif names is not None and not len(names) == len(set(names)) == file.rows:
        raise ValueError(
            f"{view.name} has {file.rows:,} rows, which need a name each, but {len(names):,} are "
            f"given, of which {len(set(names)):,} are distinct."
        )
    return Embeddings(view, vectors.reshape(file.rows, -1), names)


def _check_finite(view: FileView, vectors: Array) -> None:
    """Refuse a file's missing or infinite number, and say where the file has it."""
    is_finite = np.isfinite(vectors)
    if not is_finite.all():
        row, column = np.argwhere(~is_finite)[0].tolist()
        raise ValueError(
            f"{view.name} has {vectors[row, column]} at {view.locate(row, column)}, where a "
            "finite number is needed."
        )


def view_of_embeddings(spec: str, file: File, flags: Flags, reading: Reading) -> FileView:
    """Return the view of a file's dimensions, with its key if it has one."""
    if not isinstance(file, TableFile):
        return reading.record(FileView(spec, file, range(file.width)))
    chosen = split_spec(spec).chosen if file.store.offers_columns else None
    of_vectors = [column for column in range(file.width) if file.vector_width([column])]
    if chosen is None and len(of_vectors) == 1:
        chosen = file.names[of_vectors[0]] if file.names else str(of_vectors[0])
    view = choose_columns(
        spec,
        file,
        chosen=chosen,
        joined_on=flags.id if flags.id and find_key(file, flags.id) else None,
        ignored=flags.ignore_columns,
        remark=partial(reading.remark, about=spec),
    )
    if view.key is not None and view.key.columns and view.key.name != "":
        return reading.record(view)

    ids = _column_of_ids(file, view)
    if ids is not None:
        dimensions = [column for column in view.columns if column != ids]
        return reading.record(view, key=RowKey(file, [ids]), columns=dimensions)
    has_default_index = view.key is not None and view.key.numbering == ("", range(file.rows))
    return reading.record(view, key=None if has_default_index else view.key)


def _column_of_ids(file: TableFile, view: FileView) -> int | None:
    """Return a column whose heading shows it to hold ids, or a first one whose cells do."""
    taken = {*file.index, *(view.columns if view.is_chosen else ())}
    free = [column for column in range(file.width) if column not in taken]
    free = [column for column in free if view.left_out.get(column) != "ignored"]
    if not free or list(view.columns) == free[:1]:
        return None
    for column in free:
        is_named_so = file.names and PAIRED_HEADING.fullmatch(fold(file.names[column]))
        if is_named_so and (column == free[0] or are_keys(file.sample(column))):
            return column
    first = free[0]
    cells = file.sample(first)
    if view.holds_vectors:
        return first if are_keys(cells) else None
    has_fractions = any(map(is_fraction, file.sample(view.columns[-1])))
    return first if has_fractions and all(map(is_whole, cells)) and are_keys(cells) else None


def read_bias(view: FileView, items: Embeddings) -> Array:
    """Return a value for each item, by key if both files have one and otherwise by position."""
    if view.width != 1:
        raise ValueError(f"{view.name} has {view.width} columns. Choose one with FILE:COLUMN.")
    bias = as_dense(view.numbers(), view.name).ravel()
    _check_finite(view, widen(bias)[:, np.newaxis])
    if view.key is None or items.view.key is None:
        rows.check_same_rows(items.view, view)
        return bias
    order = rows.join(items.view, view, may_have_more=True)
    return bias if order is None else bias[order]


@dataclass(frozen=True, kw_only=True)
class Product:
    """One model, as the embeddings of its queries and of its items."""

    queries: Embeddings
    items: Embeddings
    bias: Array | None
    cosine: bool

    def scores(self, order: Array | None = None) -> Matrix:
        """Return the scores of the queries in the rows `order`, or else of all."""
        queries = self.queries.vectors
        items = self.items.vectors
        if queries.shape[1] != items.shape[1]:
            raise ValueError(
                f"{self.queries.view.name} has embeddings of {queries.shape[1]:,} dimensions, but "
                f"{self.items.view.name} of {items.shape[1]:,}. If a column is no dimension, name "
                "it with --id or --ignore-columns."
            )
        ours = self.queries.view.names
        theirs = self.items.view.names
        if ours and theirs and ours != theirs and sorted(set(ours)) == sorted(theirs):
            queries = queries[:, list(map(ours.index, theirs))]  # Dimensions go by their names.
        if order is not None:
            _check_finite(self.queries.view, queries)  # A call would give the new row of a fault.
            queries = queries[order]
        name = self.queries.view.name
        factors = as_matrix(queries, name), as_matrix(items, self.items.view.name)
        return as_side(DotScores(*factors, self.bias, cosine=self.cosine), name)

    def as_view(self, order: Array | None = None) -> FileView:
        """Return those scores as a file with a column for each item, and the queries' key."""
        scores = self.scores(order)
        queries = self.queries.view
        file = ArrayFile(
            path=queries.file.path,
            rows=scores.rows,
            width=scores.columns,
            names=tuple(self.items.names) if self.items.view.key and self.items.names else None,
            matrix=scores,
        )
        factors = (queries, self.items.view)
        return FileView(queries.name, file, range(file.width), queries.key, factors=factors)

    def item_names(self, reading: Reading) -> tuple[str, ...]:
        """Return the name of each item, as a long table would have it."""
        return tuple(map(composed, self.items.row_names(reading, "--label-names")))

    def in_order_of(self, first: "Product", reading: Reading) -> "Product":
        """Return this model with its items in the order of another's, which has the same."""
        ours = self.item_names(reading)
        theirs = first.item_names(reading)
        if ours == theirs:
            return self
        if unshared := sorted(set(ours).symmetric_difference(theirs)):
            raise ValueError(
                f"Models must rank the same items, but only one of {first.items.view.name} and "
                f"{self.items.view.name} has {listed(unshared, 3)}."
            )
        row_of = dict(zip(ours, range(len(ours)), strict=True))
        order = [row_of[name] for name in theirs]
        items = self.items._replace(vectors=self.items.vectors[order], names=theirs)
        return replace(self, items=items, bias=None if self.bias is None else self.bias[order])

    def scores_of_keys(self, keys: Sequence[str], reading: Reading) -> Matrix:
        """Return the scores of the queries with the truth's keys, which must all have a vector."""
        view = self.queries.view
        names = self.queries.row_names(reading, "--query-names")
        row_of = dict(zip(names, range(len(names)), strict=True))
        if missing := [key for key in keys if key not in row_of]:
            raise ValueError(
                f"{view.name} has no embedding for {len(missing):,} of the truth's queries: "
                f"{listed(missing, 3)}. It has {listed(names, 3)}."
            )
        if extra := len(names) - len(keys):
            reading.remark(f"{view.name}: left out {extra:,} keys that the truth lacks.", view.name)
        reading.record(view, factors=(view, self.items.view), ranks_items=True)
        order = np.fromiter(map(row_of.__getitem__, keys), np.int64, len(keys))
        is_in_order = np.array_equal(order, np.arange(len(names)))
        return self.scores(None if is_in_order else order)
