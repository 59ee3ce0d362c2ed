"""pandas, Polars and Arrow frames, read a few rows at a time so that none is copied whole."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fastmetrics._inputs.dtypes import as_numbers
from fastmetrics._inputs.matrix import Matrix, from_array, piece_rows
from fastmetrics._types import Array

_FEWEST_ROWS = 64  # each column costs a call, however few rows are taken from it


def from_pandas(frame: Any, argument: str) -> Matrix:
    head = frame.iloc[:1]
    # Two conversions share memory only where both are views.
    if np.may_share_memory(head.to_numpy(), head.to_numpy()):
        matrix = from_array(frame.to_numpy(), argument)
    else:
        matrix = from_columns([column.values for _, column in frame.items()], len(frame), argument)
    matrix.names, matrix.index = name_tuple(frame.columns), frame.index
    return matrix


def from_polars(frame: Any, argument: str) -> Matrix:
    matrix = from_columns(frame.get_columns(), frame.height, argument)
    matrix.names = name_tuple(frame.columns)
    return matrix


def from_arrow(table: Any, argument: str) -> Matrix:
    matrix = from_columns(table.columns, table.num_rows, argument)
    matrix.names = name_tuple(table.schema.names)
    return matrix


def name_tuple(names: Iterable[object]) -> tuple[str, ...]:
    return tuple(map(str, names))


def from_columns(columns: Sequence[Any], rows: int, argument: str) -> Matrix:
    def read_column(number: int, start: int, stop: int) -> Array:
        values = np.asarray(columns[number][start:stop])
        if values.ndim != 1:
            raise ValueError(f"Column {number} of {argument} holds lists. Pass that column alone.")
        return as_numbers(values[:, np.newaxis], argument, start, number)[:, 0]

    # A null turns an integer column into float64, which must not change how floats are compared.
    declared = {read_column(number, 0, 0).dtype for number in range(len(columns))}
    common = np.result_type(*declared, np.bool_)

    def read(start: int, stop: int) -> Array:
        block = np.empty((stop - start, len(columns)), common, order="F")
        for number in range(len(columns)):
            values = read_column(number, start, stop)
            if values.dtype.kind == "f" and block.dtype.kind != "f":
                block = block.astype(np.float64)
            block[:, number] = values
        return block

    block_rows = max(_FEWEST_ROWS, piece_rows(len(columns)))
    nbytes = rows * len(columns) * common.itemsize
    return Matrix(argument, rows, len(columns), read, block_rows, nbytes)
