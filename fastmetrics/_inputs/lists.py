"""A list of labels for each row, as ids or as names."""

import importlib.util
import itertools
import numbers
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np

from fastmetrics._inputs.containers import is_instance, tensor_to_array
from fastmetrics._inputs.frames import factorize, holds_text, is_null
from fastmetrics._inputs.kernels import sort_lists
from fastmetrics._inputs.matrix import Index, Matrix, Rows, from_csr, of_pandas
from fastmetrics._inputs.rows import Csr, as_numbers
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.arrays import offsets
from fastmetrics._support.limits import MAX_LABELS
from fastmetrics._support.types import Array, Data

_PADDING = -1
_RANK_STEP = 2.0**-23  # between the scores of one rank and the next, so that all are near 1

Order: TypeAlias = Literal["none", "listed", "ranked"]


class LabelLists:
    """What `label_lists` and `ranked` give."""

    def __init__(
        self,
        indptr: Array,
        labels: Array,
        words: tuple[str, ...] | None,
        order: Order,
        index: Index | None = None,
    ) -> None:
        self._indptr, self._labels, self._words = indptr, labels, words
        self._order, self._index = order, index
        self._width = int(labels.max(initial=-1)) + 1
        self._sorted = sorted_lists(indptr, labels) if words is None else None

    def __len__(self) -> int:
        return len(self._indptr) - 1

    def __repr__(self) -> str:
        return f"<{len(self):,} lists of {'ids' if self._words is None else 'names'}>"

    def __getitem__(self, rows: slice) -> "LabelLists":
        """Some rows, such as a batch."""
        if not isinstance(rows, slice):
            raise TypeError("Lists of labels take only a slice of rows, such as [:100].")
        numbers = np.arange(*rows.indices(len(self)))
        taken = Csr(self._indptr, self._labels, self._labels, 0, True, "").take(numbers)
        labels, words = taken.indices, self._words
        if words is not None:
            used = np.unique(labels[labels >= 0])
            labels, words = (
                np.where(labels >= 0, used.searchsorted(labels), _PADDING),
                tuple(words[code] for code in used.tolist()),
            )
        return LabelLists(taken.indptr, labels, words, self._order)

    def _as_matrix(self, argument: str) -> Matrix:
        def read(start: int, stop: int) -> Rows:
            raise ValueError(f"{argument} must hold numbers, not lists of labels.")

        return Matrix(
            argument,
            len(self),
            self._width,
            read,
            1,
            0,
            index=self._index,
            vocabulary=self._words,
            lists=self,
        )

    def _matrix(self, side: Matrix, columns: Array | None, width: int, *, is_truth: bool) -> Matrix:
        """`columns` has that of each word or id, unless the ids are the columns."""
        if columns is None and self._sorted:
            indptr, labels, ranks, repeats = self._sorted
        else:
            codes = (
                self._labels
                if columns is None
                else np.append(columns, _PADDING).astype(np.int32)[self._labels]
            )
            indptr, labels, ranks, repeats = sorted_lists(self._indptr, codes)
        order = "none" if is_truth else self._order
        rows = Csr(
            indptr,
            labels,
            np.ones(len(labels), np.uint8),
            width,
            is_truth,
            side.argument,
            is_lists=True,
            is_canonical=True,
        )
        if order == "ranked":
            rows.data = ranks.astype(np.float32) * np.float32(-_RANK_STEP) + 1
        if order == "listed" or (order == "ranked" and repeats):
            rows.ranks = ranks
        return replace(from_csr(rows), index=side.index)

    def _row_of(self, label: int) -> int:
        return int(self._indptr.searchsorted(np.argmax(self._labels == label), "right")) - 1


def sorted_lists(indptr: Array, labels: Array) -> tuple[Array, Array, Array, bool]:
    """`indptr`, each row's distinct labels in order, their ranks, and whether any was repeated."""
    packed = np.empty(len(labels), np.int64)
    repeats = sort_lists(threads_for(None, 32 * len(labels)), indptr, labels, packed)
    if packed.min(initial=0) < 0:
        indptr, packed = offsets(packed >= 0)[indptr], packed[packed >= 0]
    indptr = indptr.astype(np.int32 if len(packed) < 2**31 else np.int64)
    low, high = packed.view(np.int32).reshape(-1, 2).T[:: 1 if sys.byteorder == "little" else -1]
    return indptr, high.copy(), low.copy(), bool(repeats)


def read_lists(rows: Data, order: Order, argument: str) -> LabelLists:
    if isinstance(rows, LabelLists):
        return LabelLists(
            rows._indptr,
            rows._labels,
            rows._words,
            "none" if rows._order == "none" else order,
            rows._index,
        )
    index = of_pandas(rows.index) if is_instance(rows, "pandas", "Series", "DataFrame") else None
    if is_instance(rows, "polars", "Series") and importlib.util.find_spec("pyarrow"):
        rows = rows.to_arrow()
    elif is_instance(rows, "pandas", "Series") and hasattr(rows.dtype, "pyarrow_dtype"):
        rows = sys.modules["pyarrow"].array(rows)
    elif is_instance(rows, "torch", "Tensor"):
        rows = tensor_to_array(rows)
    if hasattr(rows, "drop_null") and hasattr(getattr(rows, "type", None), "value_field"):
        compute = importlib.import_module("pyarrow.compute")
        lengths, flat = (
            np.asarray(compute.list_value_length(rows).fill_null(0)),
            compute.list_flatten(rows),
        )
    elif len(getattr(rows, "shape", ())) == 2 and not hasattr(rows, "tocsr"):
        table = (
            np.ma.filled(rows.astype(object), None) if np.ma.is_masked(rows) else np.asarray(rows)
        )
        lengths, flat = np.full(len(table), table.shape[1]), table.ravel()
    else:
        lists = _python_lists(rows, argument)
        if any(isinstance(row, set | frozenset) for row in lists):
            if order == "ranked":
                raise ValueError(
                    f"{argument} has a set, which has no order. Give lists, best first."
                )
            order = "none"
        lengths, flat = (
            np.fromiter(map(len, lists), np.int64),
            list(itertools.chain.from_iterable(lists)),
        )
    if holds_text(flat):
        return LabelLists(offsets(lengths), *factorize(flat, argument), order, index)
    return LabelLists(offsets(lengths), _as_ids(flat, lengths, argument), None, order, index)


def _python_lists(rows: Data, argument: str) -> list[Any]:
    if isinstance(rows, str | Mapping) or not isinstance(rows, Iterable) or hasattr(rows, "tocsr"):
        raise ValueError(
            f"{argument} takes a list of labels for each row; got a {type(rows).__name__}."
        )
    lists = [() if is_null(row) else row for row in getattr(rows, "to_pylist", lambda: rows)()]
    for number, row in enumerate(lists):
        if type(row) not in (list, tuple, set, frozenset):
            if isinstance(row, str | bytes | Mapping) or not (
                isinstance(row, Iterable) and getattr(row, "ndim", 1) > 0
            ):
                raise ValueError(
                    f"{argument} has {row!r:.60} at row {number}, which is not a list. Split text "
                    "into labels first, and put a single one in a list."
                )
            lists[number] = row.tolist() if hasattr(row, "tolist") else list(row)
    return lists


def _as_ids(flat: Any, lengths: Array, argument: str) -> Array:
    ids = np.asarray(flat)
    if ids.dtype.kind == "b" and len(ids):
        raise ValueError(
            f"{argument} takes ids or names, not booleans. Pass such a matrix as it is."
        )
    if ids.dtype.kind not in "iu":
        given = (
            np.fromiter(flat, object) if isinstance(flat, list) and ids.dtype.kind != "f" else ids
        )
        odd = (
            at
            for at, item in enumerate(given)
            if not (is_null(item) or isinstance(item, numbers.Real))
        )
        if ids.dtype.kind != "f" and (at := next(odd, None)) is not None:
            raise ValueError(
                f"{argument} has both ids and {given[at]!r:.60}, at row "
                f"{lengths.cumsum().searchsorted(at, 'right')}. Give names throughout, or ids "
                "throughout."
            )
        ids = as_numbers(given[:, np.newaxis], argument)[:, 0]
        ids = np.where(np.isnan(ids), _PADDING, ids)
    if len(ids) and not (
        ids.min() >= _PADDING
        and ids.max() < MAX_LABELS
        and (ids.dtype.kind != "f" or (ids % 1 == 0).all())
    ):
        at = int(np.argmax((ids < _PADDING) | (ids >= MAX_LABELS) | (np.floor(ids) != ids)))
        raise ValueError(
            f"{argument} has {ids[at]} at row {lengths.cumsum().searchsorted(at, 'right')}. Ids "
            "must be whole numbers from 0, "
            f"below the limit of {MAX_LABELS:,}, or -1 for padding. Pass larger ones as strings."
        )
    return ids.astype(np.int32)
