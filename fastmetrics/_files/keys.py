"""Match the rows of two files by their keys, which are text."""

import shlex
import tempfile
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from fastmetrics._files.file import Read, spans
from fastmetrics._files.side import INDEX, Key, Side
from fastmetrics._files.words import is_whole, listed
from fastmetrics._inputs.block import dense
from fastmetrics._inputs.matrix import Matrix, first_misplaced, piece_rows
from fastmetrics._inputs.rows import widen
from fastmetrics._support.types import Array


def _rows_by_key(side: Side) -> dict[str, int]:
    assert side.key is not None
    keys = side.key.reader()(0, side.file.rows).tolist()
    rows = dict(zip(keys, range(len(keys)), strict=True))
    if "" in rows:
        raise ValueError(
            f"{side.name} has no key at {side.file.place(rows[''], *side.key.columns[:1])}."
        )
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
    indexes = [side.index or side.key for side in (first, second)]
    for ours, theirs in [(first.key, second.key), indexes][: 1 + bool(first.index or second.index)]:
        if ours and theirs and (row := _first_misplaced(ours, theirs)) is not None:
            found = [key.reader()(row, row + 1)[0] for key in (ours, theirs)]
            both_first = [*ours.columns] == [*theirs.columns] == [0]
            unnamed = "0" if both_first or None in (ours.name, theirs.name) else INDEX
            names = sorted((key.name or unnamed for key in (ours, theirs)), key=unnamed.__eq__)
            flag = shlex.quote(",".join(dict.fromkeys(names)))
            raise ValueError(
                f"{first.name} and {second.name} have columns that look like keys, and differ at "
                f"{first.file.place(row)}: {found[0]!r:.60} and {found[1]!r:.60}. Pass --id {flag} "
                f"to join the rows on them, or --ignore-columns {flag} to match rows by position."
            )


def _first_misplaced(ours: Key, theirs: Key) -> int | None:
    rows, keys = ours.file.rows, (ours, theirs)
    numbered = [key.file.numbering[1] for key in keys if not key.columns and key.file.numbering]
    if len(numbered) == 2 and numbered[0] == numbered[1]:
        return None
    left, right = ours.reader(), theirs.reader()
    if range(rows) in numbered and not all(is_whole(read(0, 1)[0]) for read in (left, right)):
        return None
    differing = (
        start + int(row)
        for start, stop in spans(rows)
        for row in np.flatnonzero(left(start, stop) != right(start, stop))[:1]
    )
    row = next(differing, None)
    if row is None or "" not in (ours.name, theirs.name):
        return row
    return first_misplaced(*(_as_index(read, rows) for read in (left, right)))


def _as_index(read: Read, rows: int) -> Array:
    """As pandas would have it. One without a name may have been made anew when it was saved."""
    try:
        return np.concatenate([read(*span).astype(np.int64) for span in spans(rows)])
    except (ValueError, OverflowError):
        return read(0, rows)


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
