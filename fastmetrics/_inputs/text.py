"""Vectors of strings from any library, as a number for each and a list of the distinct ones."""

import importlib.util
import itertools
from typing import Any

import numpy as np

from fastmetrics._inputs.kernels import number_strings
from fastmetrics._support.limits import check_names
from fastmetrics._support.types import Array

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
