"""Match the rows of two files by their keys, which are text."""

import tempfile
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from fastmetrics._files.file import spans
from fastmetrics._files.side import Side
from fastmetrics._files.words import listed
from fastmetrics._inputs.block import dense
from fastmetrics._inputs.dtypes import widen
from fastmetrics._inputs.matrix import Matrix, piece_rows
from fastmetrics._types import Array


def _keys(side: Side) -> list[str]:
    assert side.key is not None
    return side.file.text(side.key)(0, side.file.rows).tolist()


def _rows_by_key(side: Side) -> dict[str, int]:
    keys = _keys(side)
    rows = dict(zip(keys, range(len(keys)), strict=True))
    if "" in rows:
        raise ValueError(f"{side.name} has no key at {side.file.place(rows[''], side.key)}.")
    if len(rows) < len(keys):
        repeated = [key for key, count in Counter(keys).items() if count > 1]
        raise ValueError(
            f"{side.name} has repeated keys: {listed(repeated)}. The first is at "
            f"{side.file.place(keys.index(repeated[0]))} and {side.file.place(rows[repeated[0]])}."
        )
    return rows


def join(truth: Side, other: Side, *, may_have_more: bool = False) -> Array | None:
    """The other file's row for each row of the truth, or None if they are in one order."""
    wanted, rows = _rows_by_key(truth), _rows_by_key(other)
    faults = [
        f"{lacking.name} is missing {len(keys):,} of the keys in {holding.name}: {listed(keys)}."
        for lacking, holding, keys in (
            (other, truth, [key for key in wanted if key not in rows]),
            (truth, other, [] if may_have_more else [key for key in rows if key not in wanted]),
        )
        if keys
    ]
    if faults:
        raise ValueError(" ".join(faults))
    order = np.fromiter(map(rows.__getitem__, wanted), np.int64, len(wanted))
    return None if np.array_equal(order, np.arange(len(rows))) else order


def check_same_order(first: Side, second: Side) -> None:
    """Without --id rows go by position, which keys on both sides must not contradict."""
    if first.key is None or second.key is None:
        return
    ours, theirs = first.file.text(first.key), second.file.text(second.key)
    differing = (
        start + int(row)
        for start, stop in spans(first.file.rows)
        for row in np.flatnonzero(ours(start, stop) != theirs(start, stop))[:1]
    )
    if (row := next(differing, None)) is None:
        return
    names = [
        side.file.names[side.key or 0] if side.file.names else None for side in (first, second)
    ]
    if "" in names and set(_keys(first)) != set(_keys(second)):
        return  # an index that was made anew when the file was saved
    raise ValueError(
        f"{first.name} and {second.name} have columns that look like keys, and differ at "
        f"{first.file.place(row)}: {ours(row, row + 1)[0]!r:.60} and "
        f"{theirs(row, row + 1)[0]!r:.60}. Pass --id {names[0] or 0} to join the rows on them, or "
        f"--ignore-columns {names[0] or 0} to match rows by position."
    )


def reordered(matrix: Matrix, order: Array) -> Matrix:
    """Goes through a temporary file, since the rows come in one order and are wanted in another."""
    if matrix.sparse:
        whole = matrix.read(0, matrix.rows)
        assert not isinstance(whole, np.ndarray)
        return replace(matrix, read=lambda start, stop: whole.take(order[start:stop]))
    dtype: Any = None
    with tempfile.TemporaryFile() as file:
        for span in spans(matrix.rows, piece_rows(matrix.columns)):
            block = widen(dense(matrix.read(*span)))
            dtype = dtype or (block.dtype if block.dtype.kind == "f" else np.dtype(np.float64))
            file.write(np.ascontiguousarray(block, dtype).data)
        file.flush()
        rows = np.asarray(np.memmap(file, dtype, "r", shape=(matrix.rows, matrix.columns)))
    return replace(matrix, rows=len(order), read=lambda start, stop: rows[order[start:stop]])
