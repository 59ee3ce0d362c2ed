"""Turn sequences of tags, in any container, into a matrix that has a row for each sequence.

Padded ids stay a dense matrix. Ragged lists become sparse rows, in which a column is a token's
position and a value is its tag's id. Either can be cut, copied and resampled by rows like any other
side, and so no route can split an entity. Logits are replaced by their arg-max where they lie.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fastmetrics._inputs.containers import as_matrix, is_dask_frame, tensor_to_array
from fastmetrics._inputs.frames import factorize, holds_text
from fastmetrics._inputs.libraries import is_instance
from fastmetrics._inputs.matrix import Matrix, from_csr, of_pandas
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.rows import Csr, as_numbers, widen
from fastmetrics._support.arrays import offsets
from fastmetrics._support.errors import InputError, option, require
from fastmetrics._support.types import Array, Data

# The id of a token whose logits hold NaN. It is an error only if the token counts.
NAN_ID = -(2**31) + 1

NEEDS_SEQUENCES = (
    "must have a sequence of tags in each row: lists of names, ids as (sequences, tokens), or "
    "for the predictions logits as (sequences, tokens, tags). Wrap a single sequence in a list."
)


def as_sequences(data: Data, argument: str, options: Options, *, is_truth: bool) -> Data:
    """Return one side of the tagging task as a matrix of tag ids, with any names as `vocabulary`.

    A matrix, such as a file's, is returned as it is.
    """
    if isinstance(data, Matrix):
        return data
    if is_dask_frame(data):
        raise ValueError(
            f"{argument} is a Dask frame, whose lists cannot be scored on the workers. Compute it, "
            "or pass Dask arrays of padded ids."
        )
    is_masked = isinstance(data, np.ndarray) and np.ma.is_masked(data)
    if is_masked or is_instance(data, "scipy.sparse", "sparray", "spmatrix"):
        raise InputError(
            f"{argument} is masked or sparse. Give the tokens to leave out an id such as -100 in "
            "the truth, and pass that as ",
            option("ignore_index"),
            ".",
        )
    if _is_tensor_of_numbers(data):
        return _from_tensor(data, argument, options, is_truth=is_truth)
    column = _only_column(data, argument)
    matrix = _from_column_of_names(column, argument)
    if matrix is None:
        matrix = _from_lists(_rows_of(column, argument), argument, options, is_truth=is_truth)
    if is_instance(data, "pandas", "Series", "DataFrame"):
        matrix.index = of_pandas(data.index)
    return matrix


def ragged(ids: Array, lengths: Array, argument: str, names: Sequence[str] | None = None) -> Matrix:
    """Return the matrix of sequences whose `ids` lie end to end. They may index some `names`."""
    starts = offsets(lengths)
    rows = Csr(
        indptr=starts,
        indices=np.arange(len(ids)) - starts[:-1].repeat(lengths),
        data=ids,
        columns=max(1, int(lengths.max(initial=0))),
        is_truth=False,
        argument=argument,
        is_lists=True,
        is_canonical=True,
    )
    matrix = from_csr(rows)
    matrix.vocabulary = None if names is None else tuple(names)
    return matrix


def numbered(items: Iterable[Any], count: int) -> tuple[Array, list[Any]]:
    """Return a number for each of `count` hashable items, and the distinct items in that order."""
    numbers: dict[Any, int] = defaultdict(itertools.count().__next__)
    return np.fromiter(map(numbers.__getitem__, items), np.int32, count), list(numbers)


def _is_tensor_of_numbers(data: Data) -> bool:
    """Return whether `data` is one array of numbers, of NumPy, Dask, PyTorch or the like."""
    if is_instance(data, "torch", "Tensor"):
        return True
    if is_instance(data, "pandas", "Series") or not hasattr(data, "ndim"):
        return False
    return getattr(getattr(data, "dtype", None), "kind", "O") in "biufV"


def _from_tensor(tensor: Data, argument: str, options: Options, *, is_truth: bool) -> Matrix:
    """Return the matrix of padded ids, or of the best tags of padded logits."""
    has_logits = tensor.ndim == 3 and not is_truth
    if has_logits:
        if options.label_axis not in (None, -1, -2, 1, 2):
            raise InputError(option("label_axis"), " must be 1 or 2, since sequences come first.")
        tensor = _best_tags(tensor, options.label_axis or -1, argument, options)
    if tensor.ndim != 2:
        raise ValueError(f"{argument} has shape {tuple(tensor.shape)}, but {NEEDS_SEQUENCES}")
    if is_instance(tensor, "torch", "Tensor"):
        tensor = tensor_to_array(tensor)
    sequences, tokens = tensor.shape
    if tokens < 2:  # It would be taken for a vector.
        return ragged(_as_numbers(tensor, argument).ravel(), np.full(sequences, tokens), argument)
    return as_matrix(tensor, argument)


def _as_numbers(matrix: Data, argument: str) -> Array:
    return widen(as_numbers(np.asarray(matrix), argument))


def _best_tags(logits: Data, axis: int, argument: str, options: Options) -> Data:
    """Return the arg-max along the axis of the tags, or NAN_ID, in the library of the logits."""
    names = options.label_names
    if names is not None and logits.shape[axis] != len(names):
        raise InputError(
            f"{argument} has {logits.shape[axis]} scores for each token, but ",
            option("label_names"),
            f" has {len(names)} tags.",
        )
    if is_instance(logits, "torch", "Tensor"):
        return logits.argmax(axis).masked_fill(logits.isnan().any(axis), NAN_ID)
    if not is_instance(logits, "dask.array", "Array"):
        logits = np.asarray(logits)
    return np.where(np.isnan(logits).any(axis=axis), NAN_ID, logits.argmax(axis=axis))


def _only_column(data: Data, argument: str) -> Data:
    """Return the column of a table that has one. Anything that is no table stays as it is."""
    if not (hasattr(data, "columns") and hasattr(data, "shape")):
        return data
    if data.shape[1] != 1:
        raise ValueError(f"{argument} is a table. Pass its column that holds lists of tags.")
    if hasattr(data, "iloc"):
        return data.iloc[:, 0]
    return data.to_series() if hasattr(data, "to_series") else data.column(0)


def _from_column_of_names(column: Data, argument: str) -> Matrix | None:
    """Return the matrix of a Polars or Arrow column of lists of text, which its library flattens.

    Anything else gives None. So does a column with nulls, for which `_from_lists` has the error.
    """
    if is_instance(column, "polars", "Series") and column.dtype.base_type().__name__ == "List":
        lengths = column.list.len()
        if lengths.null_count():
            return None
        tokens = column.filter(lengths > 0).explode()
    elif is_instance(column, "pyarrow", "Array", "ChunkedArray") and "list" in str(column.type):
        if column.null_count:
            return None
        compute = require("pyarrow.compute", "A column of Arrow")
        lengths = compute.list_value_length(column)
        tokens = compute.list_flatten(column)
    else:
        return None
    if not (len(tokens) and holds_text(tokens)):
        return None
    codes, names = factorize(tokens, argument)
    if codes.min() < 0:
        return None
    return ragged(codes, np.asarray(lengths).astype(np.int64), argument, names)


def _rows_of(data: Data, argument: str) -> list[Any]:
    """Return a list of the sequences, each of which is a list, a tuple or an array."""
    for method in ("to_pylist", "to_list"):
        if hasattr(data, method):
            data = getattr(data, method)()
            break
    if isinstance(data, str | dict) or not hasattr(data, "__iter__"):
        raise ValueError(f"{argument} is one {type(data).__name__}, but {NEEDS_SEQUENCES}")
    rows = list(data)
    if set(map(type, rows)) <= {list, tuple}:
        return rows
    return [_sequence(row, number, argument) for number, row in enumerate(rows)]


def _sequence(row: Any, number: int, argument: str) -> Any:
    """Return the sequence with this `number` as a list, a tuple or an array, or refuse it."""
    if isinstance(row, list | tuple):
        return row
    if not getattr(row, "ndim", 0):
        raise ValueError(f"{argument} has {row!r:.60} at row {number}, but {NEEDS_SEQUENCES}")
    array = widen(tensor_to_array(row)) if is_instance(row, "torch", "Tensor") else np.asarray(row)
    return array.tolist() if array.ndim == 1 else array


def _from_lists(rows: list[Any], argument: str, options: Options, *, is_truth: bool) -> Matrix:
    """Return the matrix of sequences of any lengths, whose tokens are names, ids or logits."""
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    tokens = itertools.chain.from_iterable(rows)
    try:
        codes, distinct = numbered(tokens, int(lengths.sum()))
    except TypeError:  # A token is a list or an array.
        if is_truth:
            raise ValueError(f"{argument} has three axes, but {NEEDS_SEQUENCES}") from None
        if options.label_axis not in (None, -1, 2):
            return _from_tensor(np.asarray(rows), argument, options, is_truth=False)
        logits = np.concatenate([row for row in rows if len(row)])
        return ragged(_best_tags(logits, -1, argument, options), lengths, argument)

    has_names = any(isinstance(item, str) for item in distinct)
    expected = str if has_names else int | float | np.number
    for code, item in enumerate(distinct):
        if not isinstance(item, expected):
            sequence = lengths.cumsum().searchsorted((codes == code).argmax(), "right")
            raise ValueError(
                f"{argument} has {item!r:.60} in sequence {sequence}. Its tags must be all names, "
                "or all ids."
            )
    if has_names or not distinct:
        return ragged(codes, lengths, argument, list(map(str, distinct)))
    return ragged(np.array(distinct)[codes], lengths, argument)
