"""pandas, Polars and Arrow frames, read a few rows at a time so that none is copied whole."""

import importlib.util
import itertools
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fastmetrics._inputs.kernels import number_strings
from fastmetrics._inputs.matrix import (
    INDEX_NAME,
    Index,
    Matrix,
    from_array,
    of_columns,
    of_pandas,
    piece_rows,
    stored_by_pandas,
)
from fastmetrics._inputs.rows import as_numbers
from fastmetrics._support.limits import check_names
from fastmetrics._support.types import Array

_FEWEST_ROWS = 64  # each column costs a call, however few rows are taken from it


def from_pandas(frame: Any, argument: str) -> Matrix:
    names, head = name_tuple(frame.columns), frame.iloc[:1]
    # Two conversions share memory only where both are views.
    is_view = np.may_share_memory(first := head.to_numpy(), head.to_numpy())
    if is_view and first.dtype != object and not _index_columns(names):
        matrix = from_array(frame.to_numpy(), argument)
        matrix.names = names
    else:
        matrix = _from_named(names, [column.values for _, column in frame.items()], argument)
        matrix.rows = len(frame)
    matrix.index = matrix.index or of_pandas(frame.index)
    return matrix


def from_polars(frame: Any, argument: str) -> Matrix:
    return _from_named(name_tuple(frame.columns), frame.get_columns(), argument)


def from_arrow(table: Any, argument: str) -> Matrix:
    stored, numbered = stored_by_pandas(table.schema, table.num_rows)
    matrix = _from_named(name_tuple(table.schema.names), table.columns, argument, stored)
    if numbered and not matrix.index:
        numbers = numbered[1]
        matrix.index = Index(numbers, lambda: np.arange(numbers.start, numbers.stop, numbers.step))
    return matrix


def from_arrow_column(column: Any, argument: str) -> Matrix:
    if sys.modules["pyarrow"].types.is_struct(column.type):
        return _from_named(name_tuple(f.name for f in column.type), column.flatten(), argument)
    return from_columns([column], len(column), argument)


def name_tuple(names: Iterable[object]) -> tuple[str, ...]:
    return tuple(map(str, names))


def _index_columns(names: Sequence[str], stored: Sequence[str] = ()) -> list[int]:
    found = [n for n, name in enumerate(names) if name in stored or INDEX_NAME.fullmatch(name)]
    return found if len(found) < len(names) else []


def _from_named(
    names: tuple[str, ...], columns: Sequence[Any], argument: str, stored: Sequence[str] = ()
) -> Matrix:
    keys = _index_columns(names, stored)
    values = [number for number in range(len(names)) if number not in keys]
    rows = len(columns[0]) if columns else 0
    matrix = from_columns([columns[number] for number in values], rows, argument)
    if matrix.columns == len(values):
        matrix.names = tuple(names[number] for number in values)
    matrix.index = of_columns([columns[number] for number in keys]) if keys else None
    return matrix


def as_array(column: Any) -> Array:
    """A column of any library. One whose cells are lists of one length becomes a matrix."""
    if hasattr(column, "num_chunks"):  # converted as a whole, a dictionary loses its nulls
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if hasattr(column, "dictionary_decode"):
        column = column.dictionary_decode()
    values = np.asarray(getattr(column, "storage", column))  # of a fixed-shape tensor
    if values.dtype == object and values.ndim == 1 and len(values) and np.ndim(values[0]):
        return np.array(values.tolist())
    return values


def from_columns(columns: Sequence[Any], rows: int, argument: str) -> Matrix:
    def read_column(number: int, start: int, stop: int) -> Array:
        try:
            values = as_array(columns[number][start:stop])
        except ValueError as error:
            raise ValueError(f"{argument} must have rows of one length: {error}") from None
        if values.ndim > (2 if len(columns) == 1 else 1):
            raise ValueError(f"Column {number} of {argument} holds lists. Pass that column alone.")
        return values[:, np.newaxis] if values.ndim == 1 else values

    def numbers(number: int, start: int, stop: int) -> Array:
        return as_numbers(read_column(number, start, stop), argument, start, number)

    if len(columns) == 1 and (first := read_column(0, 0, min(rows, 1))).shape[1] > 1:
        width = first.shape[1]

        def read_vectors(start: int, stop: int) -> Array:
            if (block := numbers(0, start, stop)).shape[1] != width:
                raise ValueError(f"{argument} must have rows of one length.")
            return block

        return Matrix(argument, rows, width, read_vectors, piece_rows(width), rows * first.nbytes)

    # A null turns an integer column into float64, which must not change how floats are compared.
    declared = {numbers(number, 0, 0).dtype for number in range(len(columns))}
    common = np.result_type(*declared, np.bool_)

    def read(start: int, stop: int) -> Array:
        block = np.empty((stop - start, len(columns)), common, order="F")
        for number in range(len(columns)):
            values = numbers(number, start, stop)[:, 0]
            if values.dtype.kind == "f" and block.dtype.kind != "f":
                block = block.astype(np.float64)
            block[:, number] = values
        return block

    block_rows = max(_FEWEST_ROWS, piece_rows(len(columns)))
    nbytes = rows * len(columns) * common.itemsize
    return Matrix(argument, rows, len(columns), read, block_rows, nbytes)


# Vectors of strings from any library, as a number for each and a list of the distinct ones.

_HASHED = 1 << 16  # distinct strings, beyond which NumPy sorts them


def number_text(text: Array) -> tuple[Array, Array]:
    """Codes, and the distinct values, of fixed-width strings or of any objects."""
    if text.dtype.kind != "U" or not len(text):
        items = text.tolist()
        code_of = {value: code for code, value in enumerate(dict.fromkeys(items))}
        codes = np.fromiter(map(code_of.__getitem__, items), np.int32, len(items))
        return codes, np.fromiter(code_of, object)
    capacity = min(_HASHED, 1 << len(text).bit_length())
    table, firsts = np.full(4 * capacity, -1, np.int32), np.empty(capacity, np.int64)
    characters = np.ascontiguousarray(text, text.dtype.newbyteorder("=")).view(np.uint32)
    if number_strings(1, characters, table, firsts, codes := np.empty(len(text), np.int32)):
        values, inverse = np.unique(text, return_inverse=True)
        return inverse, values
    return codes, text[firsts[: codes.max() + 1]]


def is_null(value: Any) -> bool:
    return (
        value is None
        or type(value).__name__ == "NAType"
        or (isinstance(value, float | np.floating) and value != value)
    )


def holds_text(vector: Any) -> bool:
    """Whether its first value that is not null is a string."""
    if hasattr(vector, "drop_null"):  # Arrow's
        kind = vector.type.value_type if hasattr(vector.type, "index_type") else vector.type
        return "string" in str(kind) and not kind.num_fields
    if getattr(getattr(vector, "dtype", None), "kind", "O") not in "OUST":
        return False
    return isinstance(next(itertools.filterfalse(is_null, vector), None), str | bytes)


def factorize(vector: Any, argument: str) -> tuple[Array, tuple[str, ...]]:
    """Each string's code, or -1 for a null; and the words that occur."""
    if hasattr(vector, "to_arrow") and importlib.util.find_spec("pyarrow"):  # Polars'
        vector = vector.to_arrow()
    if hasattr(vector, "drop_null"):
        codes, values = _number_arrow(vector)
    elif hasattr(vector, "factorize"):
        codes, found = vector.factorize()
        values = found.tolist()
    else:
        codes, found = number_text(
            vector if isinstance(vector, np.ndarray) else np.fromiter(vector, object)
        )
        values = found.tolist()
    check_names(len(values), argument)
    if {*map(type, values)} <= {str}:
        return codes, tuple(values)
    words: dict[str, int] = {}
    for code, value in enumerate(values):
        if not (is_null(value) or isinstance(value, str | bytes)):
            raise ValueError(
                f"{argument} has both names and {value!r:.60}, as its value "
                f"{np.argmax(codes == code)}. "
                "Give names throughout, or numbers throughout."
            )
    as_words = (
        v.decode() if isinstance(v, bytes) else None if is_null(v) else str.__str__(v)
        for v in values
    )
    recoded = [-1 if word is None else words.setdefault(word, len(words)) for word in as_words]
    return np.array([*recoded, -1], np.int32)[codes], tuple(words)


def _number_arrow(vector: Any) -> tuple[Array, list[Any]]:
    compute, kind = importlib.import_module("pyarrow.compute"), vector.type
    if hasattr(kind, "index_type"):  # some of its words may not occur
        vector = vector.cast(kind.value_type)
    coded = compute.dictionary_encode(vector)
    chunks = getattr(coded, "chunks", [coded])
    if not chunks:
        return np.empty(0, np.int32), []
    return np.concatenate([chunk.indices.fill_null(-1) for chunk in chunks]), chunks[
        -1
    ].dictionary.to_pylist()
