"""Arrow's CSV parser on one chunk. Most functions give None for text that needs more care."""

import functools
import importlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from fastmetrics._support.types import Array

# Arrow pays for every column in every chunk, so wider rows are parsed as one long column.
_WIDEST = 600
_MISSING = ["", "NA", "N/A", "NaN", "nan", "null"]


@functools.cache
def arrow() -> Any:
    """pyarrow, or None if it is not installed."""
    with suppress(ImportError):
        importlib.import_module("pyarrow.csv")
        return importlib.import_module("pyarrow")
    return None


def _parse(data: bytes, delimiter: str, fields: int, types: dict[int, Any], **options: Any) -> Any:
    pa, quotes, skips = arrow(), options.pop("quotes", '"'), options.pop("skips_empty", False)
    columns = {str(field): kind for field, kind in types.items()}
    return pa.csv.read_csv(
        pa.BufferReader(data),
        pa.csv.ReadOptions(
            use_threads=False, block_size=len(data) + 1, column_names=list(map(str, range(fields)))
        ),
        pa.csv.ParseOptions(delimiter=delimiter, quote_char=quotes, ignore_empty_lines=skips),
        pa.csv.ConvertOptions(
            column_types=columns, include_columns=list(columns), check_utf8=False, **options
        ),
    )


def _may_be_hexadecimal(data: bytes) -> bool:
    """Which Arrow would read as an integer."""
    return b"x" in data or b"X" in data


def single_spaced(data: bytes) -> bytes:
    codes = np.frombuffer(data.replace(b"\t", b" "), np.uint8)
    kept = codes != 32
    kept[1:] |= codes[:-1] > 32
    return codes[kept].tobytes().replace(b" \n", b"\n")


def parse_table(
    data: bytes,
    delimiter: str,
    filled: Sequence[int],
    wanted: Sequence[int],
    booleans: Sequence[int],
    decimal_point: str,
    as_bytes: bool = False,
) -> Array | None:
    """The `wanted` fields of each line. Those not among the `filled` must be empty.

    Whole numbers up to 255 are parsed sooner `as_bytes`.
    """
    pa, fields = arrow(), data.count(delimiter.encode(), 0, data.index(b"\n")) + 1
    if b'"' in data:
        fields = filled[-1] + 1
    # Between spaces, an empty field is a second space and not a missing value.
    missing = _MISSING[delimiter == " " :]
    if fields <= filled[-1] or (as_bytes and _may_be_hexadecimal(data)):
        return None
    with suppress(pa.ArrowException):
        if fields > _WIDEST and not booleans and decimal_point == "." and b'"' not in data:
            return _parse_wide(data, delimiter, fields, filled, wanted)
        empty = sorted({*range(fields)} - {*filled})
        types = dict.fromkeys(wanted, pa.uint8() if as_bytes else pa.float64())
        types |= dict.fromkeys(booleans, pa.bool_())
        options = {"null_values": [] if as_bytes else missing, "decimal_point": decimal_point}
        table = _parse(
            data, delimiter, fields, types | dict.fromkeys(empty, pa.binary()), **options
        )
        for column in table.columns[len(wanted) :] if empty else ():
            if any(
                np.frombuffer(chunk.buffers()[1], np.int32)[len(chunk)] for chunk in column.chunks
            ):
                return None
        table = table.select(range(len(wanted)))
        if booleans:
            table = table.cast(pa.schema([(name, pa.float64()) for name in table.column_names]))
        (batch,) = table.combine_chunks().to_batches()
        return np.asarray(batch.to_tensor(null_to_nan=not as_bytes, row_major=False))
    return None


def parse_columns(
    delimiter: str, fields: int, texts: Sequence[int], values: Sequence[int], data: bytes
) -> Any:
    """A table of these fields. Raises Arrow's error for text that needs more care."""
    pa = arrow()
    types = dict.fromkeys(texts, pa.string()) | dict.fromkeys(values, pa.float64())
    if delimiter == " " and (b"\t" in data or b"  " in data or b" \n" in data or b"\n " in data):
        data = single_spaced(data)
    return _parse(data, delimiter, fields, types, null_values=_MISSING[delimiter == " " :])


def _parse_wide(
    data: bytes, delimiter: str, fields: int, filled: Sequence[int], wanted: Sequence[int]
) -> Array | None:
    pa, codes = arrow(), np.frombuffer(data, np.uint8)
    breaks, ends = codes == ord(delimiter), np.flatnonzero(codes == 10).tolist()
    if any(
        np.count_nonzero(breaks[a:b]) != fields - 1 for a, b in zip([0, *ends], ends, strict=False)
    ):
        return None
    column = (codes - breaks.view(np.uint8) * np.uint8((ord(delimiter) - 10) % 256)).data
    if len(wanted) == len(filled):
        cells = _parse(column, "\x1f", 1, {0: pa.float64()}, null_values=[""], quotes=False)[0]
        if cells.null_count != len(ends) * (fields - len(filled)):
            return None
        values = np.asarray(cells).reshape(-1, fields)
        if fields > len(filled) and not np.isnan(np.delete(values, filled, axis=1)).all():
            return None
        return values if list(wanted) == list(range(fields)) else values[:, wanted]
    if fields > len(filled):
        return None
    cells = _parse(column, "\x1f", 1, {0: pa.string()}, quotes=False)[0]
    taken = cells.take((np.arange(len(ends))[:, np.newaxis] * fields + wanted).ravel())
    return np.asarray(taken.cast(pa.float64())).reshape(len(ends), -1)


def parse_pairs(data: bytes) -> tuple[Array, Array] | None:
    """The labels and the scores of `label:score` pairs with white space between them."""
    pa, lines = arrow(), data.translate(bytes.maketrans(b" \t", b"\n\n"))
    with suppress(pa.ArrowException):
        if not _may_be_hexadecimal(data):
            types = {0: pa.int64(), 1: pa.float64()}
            table = _parse(lines, ":", 2, types, null_values=[], quotes=False, skips_empty=True)
            return np.asarray(table[0]), np.asarray(table[1])
    return None
