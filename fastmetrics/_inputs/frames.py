"""Read the frames and columns of pandas, Polars and Arrow, and text from any library.

A frame keeps each column apart, whereas kernels read rows. So a frame is copied a few rows at a
time, and never whole. Columns that only hold a stored index become the matrix's `Index`, and are
not labels.

A vector of text becomes a code for each row and the distinct names, so that later steps handle
each name once, however many rows have it. What differs between the libraries' columns is in
`libraries.py`.
"""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fastmetrics._inputs.kernels import number_strings
from fastmetrics._inputs.libraries import (
    NULL,
    as_list,
    as_number_array,
    decoded,
    encode,
    is_instance,
    is_library_column,
)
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
from fastmetrics._inputs.rows import NA_TYPE_NAME, as_numbers
from fastmetrics._inputs.tag_names import IF_TAGS, look_like_tags
from fastmetrics._support.errors import InputError
from fastmetrics._support.limits import check_names
from fastmetrics._support.types import Array, Data

# A block has at least this many rows, since each column costs a call however few are taken from it.
_FEWEST_ROWS = 64
# Up to this many categories are encoded anew from their text sooner than their codes are read.
_MOST_DECODED = 1 << 11
# Up to this many distinct strings are numbered by hashing. With more, NumPy sorts them.
_HASHED = 1 << 16
# The hash table is this many times as long as the strings that it may hold, so probes stay short.
_SLOTS_PER_STRING = 4


def from_pandas(frame: Data, argument: str) -> Matrix:
    """Return a matrix for a pandas DataFrame. One that wraps a single array is not copied."""
    names = name_tuple(frame.columns)
    if _wraps_one_array(frame) and not _index_columns(names):
        matrix = from_array(frame.to_numpy(), argument)
        matrix.names = names
    else:
        columns = [column.values for _, column in frame.items()]
        matrix = _from_named(names, columns, argument)
        matrix.rows = len(frame)  # a frame without columns has rows all the same
    if matrix.index is None:
        matrix.index = of_pandas(frame.index)
    return matrix


def _wraps_one_array(frame: Data) -> bool:
    """Return whether a pandas DataFrame's `to_numpy` gives a view, and not one of objects."""
    head = frame.iloc[:1]
    converted = head.to_numpy()
    # Two conversions share memory only where both are views.
    return np.may_share_memory(converted, head.to_numpy()) and converted.dtype != object


def from_polars(frame: Data, argument: str) -> Matrix:
    """Return a matrix for a Polars DataFrame."""
    return _from_named(name_tuple(frame.columns), frame.get_columns(), argument)


def from_arrow(table: Data, argument: str) -> Matrix:
    """Return a matrix for an Arrow Table or RecordBatch, with any index that pandas stored."""
    index_names, numbering = stored_by_pandas(table.schema, table.num_rows)
    matrix = _from_named(name_tuple(table.schema.names), table.columns, argument, index_names)
    if numbering is not None and matrix.index is None:
        _, numbers = numbering
        matrix.index = Index(numbers, lambda: np.arange(numbers.start, numbers.stop, numbers.step))
    return matrix


def from_arrow_column(column: Data, argument: str) -> Matrix:
    """Return a matrix for an Arrow array. One of structs has a column for each field."""
    if sys.modules["pyarrow"].types.is_struct(column.type):
        names = name_tuple(field.name for field in column.type)
        return _from_named(names, column.flatten(), argument)
    return from_columns([column], len(column), argument)


def name_tuple(names: Iterable[object]) -> tuple[str, ...]:
    """Return the names of columns or labels as text, whatever their type."""
    return tuple(map(str, names))


def _index_columns(names: Sequence[str], index_names: Sequence[str] = ()) -> list[int]:
    """Return the positions of the columns that hold an index, unless that would be all of them.

    They are those among `index_names`, and those with a name that libraries give to an index.
    """
    found = [
        position
        for position, name in enumerate(names)
        if name in index_names or INDEX_NAME.fullmatch(name)
    ]
    return found if len(found) < len(names) else []


def _from_named(
    names: tuple[str, ...], columns: Sequence[Data], argument: str, index_names: Sequence[str] = ()
) -> Matrix:
    """Return a matrix for `columns` with these `names`, setting apart those that hold an index."""
    of_index = _index_columns(names, index_names)
    of_values = [position for position in range(len(names)) if position not in of_index]
    rows = len(columns[0]) if columns else 0
    matrix = from_columns([columns[position] for position in of_values], rows, argument)
    if matrix.columns == len(of_values):  # a column of lists widens into columns without names
        matrix.names = tuple(names[position] for position in of_values)
    if of_index:
        index = of_columns([columns[position] for position in of_index])
        guessed = [names[position] for position in of_index if names[position] not in index_names]
        matrix.index = index._replace(columns=tuple(guessed))
    return matrix


def from_columns(columns: Sequence[Data], rows: int, argument: str) -> Matrix:
    """Return a matrix for columns of any library, each of which has so many `rows`.

    Its blocks have a type that holds all the columns. A single column may instead hold a list in
    each row, and those lists are then the rows of the matrix.
    """
    reader = _ColumnReader(columns, argument)
    if len(columns) == 1:
        first_row = reader.cells(0, 0, min(rows, 1))
        if first_row.shape[1] > 1:
            return _from_column_of_lists(reader, rows, first_row)

    # The type comes from no rows at all: a null would turn an integer column into float64, and
    # that must not change how the other columns' floats are compared.
    declared_types = {reader.numbers(column, 0, 0).dtype for column in range(len(columns))}
    common_type = np.result_type(*declared_types, np.bool_)

    def read(start: int, stop: int) -> Array:
        block = np.empty((stop - start, len(columns)), common_type, order="F")
        for column in range(len(columns)):
            values = reader.numbers(column, start, stop)[:, 0]
            if values.dtype.kind == "f" and block.dtype.kind != "f":  # a null has become NaN
                block = block.astype(np.float64)
            block[:, column] = values
        return block

    return Matrix(
        argument,
        rows,
        columns=len(columns),
        read=read,
        block_rows=max(_FEWEST_ROWS, piece_rows(len(columns))),
        nbytes=rows * len(columns) * common_type.itemsize,
    )


class _ColumnReader:
    """Reads spans of rows from the `columns` of the frame that errors call `argument`."""

    def __init__(self, columns: Sequence[Data], argument: str) -> None:
        self._columns = columns
        self.argument = argument

    def cells(self, column: int, start: int, stop: int) -> Array:
        """Return some rows of a column as a matrix, which is wider than 1 if they are lists."""
        try:
            values = as_number_array(self._columns[column][start:stop])
        except ValueError as error:
            problem = f"{self.argument} must have rows of one length: {error}"
            if look_like_tags(self._columns[column]):
                raise InputError(problem, IF_TAGS) from None
            raise ValueError(problem) from None
        most_axes = 2 if len(self._columns) == 1 else 1
        if values.ndim > most_axes:
            raise ValueError(
                f"Column {column} of {self.argument} holds lists. Pass that column alone."
            )
        return values[:, np.newaxis] if values.ndim == 1 else values

    def numbers(self, column: int, start: int, stop: int) -> Array:
        """Return some rows of a column as a matrix of numbers, with nulls as NaN."""
        cells = self.cells(column, start, stop)
        return as_numbers(cells, self.argument, first_row=start, first_column=column)


def _from_column_of_lists(reader: _ColumnReader, rows: int, first_row: Array) -> Matrix:
    """Return a matrix for one column of lists, which must all be as long as `first_row`."""
    width = first_row.shape[1]

    def read(start: int, stop: int) -> Array:
        block = reader.numbers(0, start, stop)
        if block.shape[1] != width:
            raise ValueError(f"{reader.argument} must have rows of one length.")
        return block

    return Matrix(
        reader.argument,
        rows,
        columns=width,
        read=read,
        block_rows=piece_rows(width),
        nbytes=rows * first_row.nbytes,
    )


# Text.


def is_null(value: object) -> bool:
    """Return whether `value` is None, pandas' NA or a float's NaN."""
    return (
        value is None
        or type(value).__name__ == NA_TYPE_NAME
        or (isinstance(value, float | np.floating) and value != value)
    )


def holds_text(vector: Data) -> bool:
    """Return whether a vector holds text, judging by its type or its first value but nulls."""
    if hasattr(vector, "drop_null"):  # Arrow's
        is_dictionary = hasattr(vector.type, "index_type")
        value_type = vector.type.value_type if is_dictionary else vector.type
        return "string" in str(value_type) and not value_type.num_fields
    if is_instance(vector, "polars", "Series") and not vector.dtype.is_object():
        # Iterating would convert thousands of rows.
        return vector.dtype.to_python() in (str, bytes) and vector.null_count() < len(vector)
    dtype = getattr(vector, "dtype", None)
    if getattr(dtype, "kind", "O") not in "OUST":
        return False
    if is_instance(dtype, "pandas", "CategoricalDtype") and len(vector):
        categorical: Data = getattr(vector, "array", vector)  # Iterating would convert all of it.
        return isinstance(categorical[np.argmax(categorical.codes != NULL)], str | bytes)
    for value in vector:
        if not is_null(value):
            return isinstance(value, str | bytes)
    return False


def factorize(vector: Data, argument: str) -> tuple[Array, tuple[str, ...]]:
    """Return a code for each string of `vector`, and the distinct names that occur in it.

    A code is a position among those names, or -1 for a null. Bytes are decoded, and any other
    value that is not text is refused as part of `argument`.
    """
    try:
        codes, values = _number_values(vector)
    except TypeError:  # A list, a set or the like cannot be hashed.
        for position, value in enumerate(vector):
            if not (is_null(value) or isinstance(value, str | bytes)):
                raise ValueError(
                    f"{argument} has both names and {value!r:.60}, as its value {position}. Give "
                    "one name a row, or a flat list of names for every row with label_lists."
                ) from None
        raise
    check_names(len(values), argument)
    if set(map(type, values)) <= {str}:
        return codes, tuple(values)

    for code, value in enumerate(values):
        if not (is_null(value) or isinstance(value, str | bytes)):
            raise ValueError(
                f"{argument} has both names and {value!r:.60}, as its value "
                f"{np.argmax(codes == code)}. Give names throughout, or numbers throughout."
            )
    return _as_plain_names(codes, values)


def _as_plain_names(codes: Array, values: list[Any]) -> tuple[Array, tuple[str, ...]]:
    """Return new codes and names, once nulls are taken out of `values` and the rest are `str`.

    Values that are the same text, such as b"cat" and "cat", become one name.
    """
    code_of: dict[str, int] = {}
    new_codes = []
    for value in values:
        if is_null(value):
            new_codes.append(NULL)
            continue
        # str() of an enumeration's member would give its name, and not its text.
        name = value.decode() if isinstance(value, bytes) else str.__str__(value)
        new_codes.append(code_of.setdefault(name, len(code_of)))
    new_codes.append(NULL)  # an old code of -1 picks this last one
    return np.array(new_codes, np.int32)[codes], tuple(code_of)


def _number_values(vector: Data) -> tuple[Array, list[Any]]:
    """Return a code for each value and the distinct values, by the library's own fastest way.

    A null either has the code -1 or is one of the distinct values.
    """
    if is_library_column(vector):
        if len(vector) <= _MOST_DECODED:
            vector = decoded(vector)
        encoded = encode(vector) if len(vector) else None
        if encoded is not None:
            return encoded.codes, as_list(encoded.values)
        vector = as_list(vector)
    if hasattr(vector, "factorize"):  # pandas' arrays and indexes
        codes, values = vector.factorize()
    elif isinstance(vector, np.ndarray):
        codes, values = number_text(vector)
    else:
        codes, values = number_text(np.fromiter(vector, object))
    return codes, values.tolist()


def number_text(text: Array) -> tuple[Array, Array]:
    """Return a code for each item of a vector, and the distinct values, in no promised order.

    Strings of fixed width are hashed by a kernel, which makes no Python object for any. Items of
    every other type go through a dict.
    """
    if text.dtype.kind != "U" or not len(text):
        items = text.tolist()
        code_of = {value: code for code, value in enumerate(dict.fromkeys(items))}
        codes = np.fromiter(map(code_of.__getitem__, items), np.int32, len(items))
        return codes, np.fromiter(code_of, object)

    capacity = min(_HASHED, 1 << len(text).bit_length())
    table = np.full(_SLOTS_PER_STRING * capacity, -1, np.int32)
    first_rows = np.empty(capacity, np.int64)
    codes = np.empty(len(text), np.int32)
    characters = np.ascontiguousarray(text, text.dtype.newbyteorder("=")).view(np.uint32)
    has_overflowed = number_strings(1, characters, table, first_rows, codes)
    if has_overflowed:
        values, positions = np.unique(text, return_inverse=True)
        return positions, values
    return codes, text[first_rows[: codes.max() + 1]]
