"""One argument of a call, in whatever container it came, as rows that are read on demand.

A `Matrix` knows its shape, and has a function that reads a span of its rows. Nothing is converted
until then, so an argument that needs a copy is never copied whole, and one that needs none is read
where it lies. A change to a matrix, such as choosing columns, wraps that function.

Rows are always paired by position. The keys of a table's rows, its `Index`, are never labels and
never move a row. They serve only to refuse two arguments whose keys contradict their positions.
"""

import mmap
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastmetrics._inputs.rows import NA_TYPE_NAME, Csr, as_numbers, is_ready
from fastmetrics._support.errors import AxesError, Message, option, say
from fastmetrics._support.limits import BLOCK_BYTES, BLOCK_ENTRIES, MAPPED_BYTES, PIECE_CELLS
from fastmetrics._support.types import BINARY, MULTICLASS, Array, Data

Rows: TypeAlias = Array | Csr

# What pandas, Arrow and Dask call an index without a name, once it has become a column.
INDEX_NAME = re.compile(r"|__index_level_\d+__|__null_dask_index__|(?i:unnamed: 0)(\.\d+)?")


class Index(NamedTuple):
    """The keys that a table's rows carry.

    Attributes
    ----------
    source
        What the keys come from, such as a pandas index. Equal sources have equal keys, and are
        quicker to compare.
    keys
        A function that returns the key of each row. It may be slow.
    columns
        The names of any columns that were taken for an index only because of those names.
    """

    source: object
    keys: Callable[[], Array]
    columns: tuple[str, ...] = ()

    def equals(self, other: "Index") -> bool:
        """Return whether the sources are equal. If they are not, the keys still may be."""
        if type(self.source) is not type(other.source):
            return False
        if hasattr(self.source, "equals"):
            return bool(self.source.equals(other.source))
        return bool(self.source == other.source)


@dataclass(frozen=True)
class Lazy:
    """How Dask computes an argument, so that its workers can measure the blocks.

    Attributes
    ----------
    chunks
        The lengths of Dask's chunks along the rows, and along the columns.
    itemsize
        The size of a cell in bytes.
    blocks
        A function that takes rising row numbers, and returns a delayed block for the rows between
        each of them and the next.
    steps
        The changes that `Matrix.then` has made, which a worker repeats on each block.
    """

    chunks: tuple[tuple[int, ...], tuple[int, ...]]
    itemsize: int
    blocks: Callable[[list[int]], list[Any]]
    steps: tuple[Callable[["Matrix"], "Matrix"], ...] = ()


@dataclass(frozen=True)
class FromFile:
    """What the reader of files has decided. The truth's matrix carries it into a call.

    Attributes
    ----------
    options
        Keywords such as `task` and `label_names`, which hold unless the caller gives others. The
        values of `ignore_index` that name labels are their columns.
    follows_rows
        Whether the labels are just those that the rows name, so that a slice has its own.
    holds_lists
        Whether the truth was a list of labels for each row, so that `ignore_index` names labels.
    matching
        How labels were matched to columns, such as "by name", for the reading.
    declares_names
        Whether a flag gave the `label_names` among the options, and so their order.
    guessed_task
        Whether the task among the options is the reader's, and no flag gave it.
    has_lost_grades
        Whether the file had grades, which the reader has made 0 or 1.
    queries
        The query of each line, which holds unless the caller gives others.
    """

    options: Mapping[str, Any]
    follows_rows: bool = False
    holds_lists: bool = False
    matching: str = ""
    declares_names: bool = False
    guessed_task: bool = False
    has_lost_grades: bool = False
    queries: Array | None = None


class Origin(NamedTuple):
    """Where an argument came from, such as in a file, for the reading and the notes of a report.

    Attributes
    ----------
    source
        A clause such as "scores from the column 'p' of s.csv".
    holds
        What its cells were taken for, such as "class names", where the matrix no longer shows it.
    remarks
        Whole sentences on anything in the file that was dropped or changed.
    is_negated
        Whether its values are those of the file negated, because lower ones are better there.
    signs
        The signs of a misreading that only the reader of files could see.
    """

    source: str
    holds: str = ""
    remarks: tuple[str, ...] = ()
    is_negated: bool = False
    signs: frozenset[str] = frozenset()


@dataclass(slots=True)
class Matrix:
    """An argument whose rows are read on demand. A vector is a matrix of one column.

    Attributes
    ----------
    argument
        What errors call it, such as "y_true" or the path of a file.
    rows
        The number of rows.
    columns
        The number of columns.
    read
        A function that returns the rows from `start` up to `stop`, as a two-dimensional array or
        as `Csr`. They may be a view of the caller's data, so they must not be written to.
    block_rows
        The most rows to read at once.
    nbytes
        The size of the whole in bytes, or an estimate of it.
    sparse
        Whether its blocks stay sparse. If not, a batch makes a `Csr` of one column dense.
    mask
        For a masked array, `[row, column]` of whether a cell is masked. `read` ignores it.
    names
        The name of each column, if the container has such.
    index
        The keys of the rows, if the container has such.
    lazy
        How Dask computes it, if it is one of Dask's collections.
    vocabulary
        The distinct names in an argument that holds text. Its cells are positions in this tuple.
    lists
        The `LabelLists` that it stands for, if any. They have no columns until a label space gives
        them some.
    from_file
        What the reader of files has decided, if this is truth that it read.
    origin
        Where it came from, if it was read from a file or is made of embeddings.
    stretch
        If set, the rows lie in runs of this many, such as the pixels of an image. A block that
        stays within one run is read without a copy.
    in_memory
        Whether `read` gives views of one array, so that reading again costs nothing.
    """

    argument: str
    rows: int
    columns: int
    read: Callable[[int, int], Rows]
    block_rows: int
    nbytes: int
    sparse: bool = False
    mask: Array | None = None
    names: tuple[str, ...] | None = None
    index: Index | None = None
    lazy: Lazy | None = None
    vocabulary: tuple[str, ...] | None = None
    lists: Any = None  # the module of LabelLists imports this one
    from_file: FromFile | None = None
    origin: Origin | None = None
    stretch: int | None = None
    in_memory: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape, which is that of a vector if there is one column."""
        return (self.rows,) if self.columns == 1 else (self.rows, self.columns)

    @property
    def is_vector(self) -> bool:
        """Whether it has one value a row. Lists over a single label are a matrix all the same."""
        return self.columns == 1 and not self.sparse

    def __repr__(self) -> str:
        return f"<{self.argument}: {self.rows:,} × {self.columns:,}, read on demand>"

    def then(self, step: Callable[["Matrix"], "Matrix"]) -> "Matrix":
        """Return `step(self)`, and record the step if Dask computes this matrix.

        Dask's workers repeat the step on their blocks, so it must pickle.
        """
        changed = step(self)
        if self.lazy is not None:
            changed.lazy = replace(self.lazy, steps=(*self.lazy.steps, step))
        return changed

    def reading(self, change: Callable[[Any], Rows], **fields: Any) -> "Matrix":
        """Return a matrix with these `fields`, whose blocks go through `change` as they are read.

        Dask's workers learn of the change only if this is called within a step of `then`.
        """
        read = self.read

        def read_changed(start: int, stop: int) -> Rows:
            return change(read(start, stop))

        return replace(self, read=read_changed, in_memory=False, **fields)

    def mapped(self, function: Callable[[Array], Array]) -> "Matrix":
        """Return a matrix with `function` applied to each stored cell, and not to absent ones."""
        change = partial(_map_cells, function)
        return self.then(partial(Matrix.reading, change=change))

    def select(self, columns: Sequence[int]) -> "Matrix":
        """Return a matrix of these columns, in this order."""
        return self.then(partial(_selected, columns))


def _map_cells(function: Callable[[Array], Array], rows: Rows) -> Rows:
    """Return `rows` with `function` applied to each stored cell, after repeats are merged."""
    if not isinstance(rows, Csr):
        return function(rows)
    rows = rows.canonical()
    return replace(rows, data=function(rows.data))


def _selected(columns: Sequence[int], matrix: Matrix) -> Matrix:
    """Return these columns of `matrix`. Its blocks become copies, so they are kept small."""

    def select(rows: Rows) -> Rows:
        return rows.select(columns) if isinstance(rows, Csr) else rows[:, columns]

    names = matrix.names
    if names:
        names = tuple(names[column] for column in columns)
    sparse = matrix.sparse and len(columns) > 1
    cells_per_row = 1 if sparse else matrix.columns
    return matrix.reading(
        select,
        columns=len(columns),
        block_rows=min(matrix.block_rows, piece_rows(cells_per_row)),
        sparse=sparse,
        mask=None if matrix.mask is None else matrix.mask[:, columns],
        names=names,
    )


def piece_rows(columns: int) -> int:
    """Return how many rows of this many columns to copy at once."""
    return max(1, PIECE_CELLS // max(1, columns))


# What to do about rows that cannot be the cells of a matrix. Files are told by their reader.
IF_LISTS = Message(" If each row lists its labels, wrap them in fastmetrics.label_lists.")
# What to do about more than two axes, where the shapes do not tell what they hold.
MASKS_OR_CHANNELS = say(
    "For masks of 0 and 1, pass ",
    option("task", BINARY),
    ". For masks of class ids on both sides, pass ",
    option("task", MULTICLASS),
    ". Only if one axis has a channel for each label, name it with ",
    option("label_axis"),
    ".",
)


def check_dimensions(shape: tuple[int, ...], argument: str) -> None:
    """Refuse `argument` unless its shape is that of a vector or of a matrix."""
    if len(shape) not in (1, 2):
        raise AxesError(
            f"{argument} has shape {tuple(shape)}, but must be a vector (rows,) or a matrix "
            "(rows, labels). ",
            MASKS_OR_CHANNELS,
        )


# Matrices from arrays and from sparse rows.


def from_array(array: Array, argument: str) -> Matrix:
    """Return a matrix that gives views of `array`, or small converted copies if it needs them."""
    check_dimensions(array.shape, argument)
    if array.ndim == 1:
        array = array[:, np.newaxis]
    rows, columns = array.shape

    if is_ready(array):

        def view(start: int, stop: int) -> Array:
            return array[start:stop]

        block_rows = max(1, BLOCK_BYTES // max(1, columns * array.itemsize))
        return Matrix(argument, rows, columns, view, block_rows, array.nbytes, in_memory=True)

    def convert(start: int, stop: int) -> Array:
        return as_numbers(array[start:stop], argument, first_row=start)

    return Matrix(
        argument, rows, columns, convert, block_rows=piece_rows(columns), nbytes=array.nbytes
    )


def from_memmap(array: Data, argument: str) -> Matrix:
    """Return a matrix that reads a `numpy.memmap`.

    A large map gives its pages back before each block, so that the memory in use stays flat.
    """
    matrix = from_array(np.asarray(array), argument)
    mapping = array._mmap
    is_copy_on_write = array.mode == "c"  # such a map would lose its changes
    if mapping is None or is_copy_on_write or not hasattr(mmap, "MADV_DONTNEED"):
        return matrix
    if array.nbytes <= MAPPED_BYTES:
        return matrix

    def read_afresh(start: int, stop: int) -> Rows:
        with suppress(OSError):  # locked pages stay
            mapping.madvise(mmap.MADV_DONTNEED)
        return matrix.read(start, stop)

    mapped_rows = max(1, MAPPED_BYTES * matrix.rows // array.nbytes)
    block_rows = min(matrix.block_rows, mapped_rows)
    return replace(matrix, read=read_afresh, block_rows=block_rows, in_memory=False)


def from_csr(csr: Csr) -> Matrix:
    """Return a matrix that reads sparse rows, in blocks of about `BLOCK_ENTRIES` entries."""
    # Kernels take contiguous arrays, with one type for both kinds of index.
    index_type = np.result_type(csr.indptr, csr.indices)
    csr = replace(
        csr,
        indptr=np.ascontiguousarray(csr.indptr, index_type),
        indices=np.ascontiguousarray(csr.indices, index_type),
        data=np.ascontiguousarray(csr.data),
    )
    rows = len(csr)
    average_rows = rows * BLOCK_ENTRIES // max(1, len(csr.data))
    return Matrix(
        csr.argument,
        rows,
        csr.columns,
        read=lambda start, stop: csr[start:stop],
        block_rows=max(1, min(BLOCK_ENTRIES, average_rows)),
        nbytes=csr.indptr.nbytes + csr.indices.nbytes + csr.data.nbytes,
        sparse=csr.columns > 1 or csr.is_lists,
    )


# The keys of rows, and whether they contradict the rows' positions.


def of_pandas(index: Data) -> Index:
    """Return the keys of a pandas index."""
    return Index(index, index.to_numpy)


def of_columns(columns: Sequence[Data]) -> Index:
    """Return the keys that these columns of a table hold. Several columns give tuples."""

    def keys() -> Array:
        if len(columns) == 1:
            return np.asarray(columns[0])
        levels = [np.asarray(column).tolist() for column in columns]
        return np.fromiter(zip(*levels, strict=True), object, len(columns[0]))

    return Index(source=object(), keys=keys)  # it equals no other source, so keys are compared


def stored_by_pandas(schema: Any, rows: int) -> tuple[list[str], tuple[str, range] | None]:
    """Return the index that pandas stored with an Arrow table of this `schema` and so many `rows`.

    Returns
    -------
    columns
        The names of the columns that hold the index.
    numbering
        The name and the numbers of a range index, which only the metadata holds, or else None.
    """
    entries = (schema.pandas_metadata or {}).get("index_columns", [])
    for entry in entries:
        if isinstance(entry, dict) and entry["kind"] == "range":
            numbers = range(entry["start"], entry["stop"], entry["step"])
            if len(numbers) == rows:  # part of a table keeps the metadata of the whole
                name = str(entry["name"] or "")
                return [], (name, numbers)
    return [name for name in entries if name in schema.names], None


def check_row_order(first: Matrix, second: Matrix) -> None:
    """Refuse two matrices of one length whose indexes show that their rows are not paired."""
    if first.index is None or second.index is None or first.index.equals(second.index):
        return
    row = first_misplaced(first.index.keys(), second.index.keys())
    if row is not None:
        raise ValueError(
            f"The indexes of {first.argument} and {second.argument} hold the same keys in another "
            f"order, first at row {row}. Align them with {second.argument}.loc[{first.argument}"
            ".index] (or .reindex), or pass .to_numpy() to match rows by position."
        )


def is_default(keys: Array) -> bool:
    """Return whether the keys are the default numbering: 0, 1, 2 and so on."""
    return keys.dtype.kind in "iuf" and np.array_equal(keys, np.arange(len(keys)))


def first_misplaced(ours: Array, theirs: Array) -> int | None:
    """Return the first row whose key the other array holds elsewhere, or None if there is none.

    Against the default numbering, only a reordering of all its numbers counts. Rows that were
    sampled from a frame keep its numbers while their predictions are numbered anew, and those are
    rightly paired.
    """
    if is_default(ours):
        if not _is_permutation(theirs):
            return None
    elif is_default(theirs) and not _is_permutation(ours):
        return None

    if ours.dtype.kind != theirs.dtype.kind or ours.dtype.kind == "O":
        ours = _comparable(ours)
        theirs = _comparable(theirs)
    either_has_key = (ours == ours) | (theirs == theirs)  # NaN and NaT differ from themselves
    differing = np.flatnonzero((ours != theirs) & either_has_key)
    is_misplaced = _among(ours[differing], theirs) | _among(theirs[differing], ours)
    if not is_misplaced.any():
        return None
    return int(differing[is_misplaced.argmax()])


def _is_permutation(keys: Array) -> bool:
    """Return whether the keys are the default numbering in any order."""
    if keys.dtype.kind not in "iuf" or keys.max(initial=0) >= len(keys):
        return False
    return is_default(np.sort(keys))


def _comparable(keys: Array) -> Array:
    """Return the keys as Python objects, with None for pandas' NA, which cannot be compared."""
    items = (None if type(key).__name__ == NA_TYPE_NAME else key for key in keys.tolist())
    return np.fromiter(items, object, len(keys))


def _among(keys: Array, others: Array) -> Array:
    """Return whether each of `keys` is among `others`."""
    if keys.dtype.kind != "O":
        return np.isin(keys, others)
    if not len(keys):
        return np.zeros(0, bool)
    known = set(others.tolist())  # np.isin would compare every pair of objects
    return np.fromiter(map(known.__contains__, keys.tolist()), bool, len(keys))
