"""Scores that are the products of two sets of embeddings, and are never held whole.

`DotScores` is what the caller holds. In a call it becomes a `Matrix` whose `read` is a `Products`,
which multiplies rows on demand. `_engine/shortlists/` reads only the top of each row instead.

The last bits of a product depend on the shapes that were multiplied, and the two passes of an exact
ranking must see the same ones. So whatever rows are asked for, they are cut from a fixed grid: a
*band* of queries is multiplied by one *stretch* of items after another.
"""

import copy
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._inputs.axes import shape_of
from fastmetrics._inputs.containers import DeviceReader, as_dense, as_matrix, tensor_to_array
from fastmetrics._inputs.embeddings import Embeddings, checked_bias, product_type
from fastmetrics._inputs.matrix import Lazy, Matrix, Origin, piece_rows
from fastmetrics._jit.blas import run_products
from fastmetrics._support.errors import AxesError
from fastmetrics._support.limits import DEVICE_CELLS, check_width
from fastmetrics._support.types import Array, Data, Tensor

# The queries and the items of a tile. BLAS is at full speed with so many, and the cache holds it.
TILE_QUERIES = 256
TILE_ITEMS = 512
# The most scores of a band, unless one row has more.
_BAND_CELLS = 1 << 24
# The values of a stretch of items, which may have to be copied.
_STRETCH_CELLS = 1 << 21
# Items with no more values than this are converted only once in a call.
_KEPT_CELLS = 1 << 24


class DotScores:
    """The matrix `queries @ items.T + bias`, as `dot_scores` returns it.

    It refers to the caller's embeddings, and reads them only when it is scored.
    """

    def __init__(self, queries: Data, items: Data, bias: Data, *, cosine: bool) -> None:
        self._queries = queries
        self._items = items
        self._bias = bias
        self._cosine = cosine
        self._first_row = 0
        query_matrix, item_matrix = self._matrices()
        self.shape = (query_matrix.rows, item_matrix.rows)
        self._read_bias()

    def __repr__(self) -> str:
        return f"<dot_scores of {self.shape[0]:,} queries × {self.shape[1]:,} items>"

    def __array__(self, *args: object, **options: object) -> Array:
        raise ValueError(
            "dot_scores is never held whole. It can only be the scores of a call, with a row for "
            "each query and a column for each item."
        )

    def _matrices(self) -> tuple[Matrix, Matrix]:
        """Return the queries and the items, or refuse shapes that cannot be multiplied."""
        queries = _as_embeddings(self._queries, "queries")
        items = _as_embeddings(self._items, "items")
        if queries.columns != items.columns:
            problem = (
                f"{queries.argument} has embeddings of width {queries.columns}, but "
                f"{items.argument} of width {items.columns}. Both need a row for each embedding, "
                "from the same model."
            )
            if queries.columns == items.rows:
                problem += f" If {items.argument} has a column for each item, transpose it."
            raise ValueError(problem)
        if not items.rows:
            raise ValueError(f"{items.argument} is empty: there are no items to score.")
        check_width(items.rows, f"The number of rows of {items.argument}")
        return queries, items

    def _read_bias(self) -> Array | None:
        """Return the bias as a vector, or refuse it unless it has a value for each item."""
        if self._bias is None:
            return None
        bias = as_dense(self._bias, "bias")
        items = self.shape[1]
        if bias.shape not in ((items,), (1, items)):
            raise ValueError(
                f"bias has shape {bias.shape}, but needs that of a value for each item, ({items},)."
            )
        return bias.ravel()

    def _with_queries(self, queries: Data, first_row: int) -> "DotScores":
        """Return the scores of a block of the queries, which starts at `first_row`."""
        block = copy.copy(self)
        block._queries = queries
        block._first_row = self._first_row + first_row
        return block

    def _as_matrix(self, argument: str) -> Matrix:
        """Return the scores as a side of a call, which errors call `argument`."""
        queries, items = self._matrices()
        is_on_device = any(isinstance(each.read, DeviceReader) for each in (queries, items))
        reader = DeviceProducts if is_on_device else Products
        read = reader(self, queries, items)
        kind = "cosines" if self._cosine else "dot products"
        bias = "" if self._bias is None else ", plus a bias"
        return Matrix(
            argument,
            queries.rows,
            items.rows,
            read=read,
            block_rows=read.band_rows,
            nbytes=queries.rows * items.rows * read.dtype.itemsize,
            index=queries.index,
            lazy=None if queries.lazy is None else self._lazy(queries.lazy, read.dtype),
            origin=Origin(f"the scores are {kind} of embeddings{bias}"),
        )

    def _lazy(self, queries: Lazy, dtype: np.dtype[Any]) -> Lazy:
        """Return how Dask computes the scores: as the `DotScores` of each block of queries."""

        def blocks(edges: list[int]) -> list[Any]:
            delayed = sys.modules["dask"].delayed
            shared = delayed(self._with_queries(None, 0), traverse=False)
            with_queries = delayed(DotScores._with_queries)
            return [
                with_queries(shared, block, first_row)
                for block, first_row in zip(queries.blocks(edges), edges[:-1], strict=True)
            ]

        return Lazy((queries.chunks[0], (self.shape[1],)), dtype.itemsize, blocks)


def _as_embeddings(data: Data, argument: str) -> Matrix:
    """Return a matrix with a row for each embedding, or refuse any other shape."""
    try:
        matrix = as_matrix(data, argument)
    except AxesError:
        matrix = None
    is_vector = len(shape_of(data)) == 1 and not isinstance(data, Matrix)
    if matrix is None or not matrix.columns or (is_vector and matrix.columns == 1):
        raise ValueError(
            f"{argument} has shape {shape_of(data)}, but must be a matrix with a row for each "
            "embedding."
        )
    return matrix


class Stretch(NamedTuple):
    """Some consecutive items from `start`, with their bias, as arrays or as tensors."""

    start: int
    items: Any
    bias: Any

    def multiply(self, queries: Array, first: int, out: Array) -> None:
        """Fill `out` with the scores of as many items as it has columns, from the `first` here."""
        columns = slice(first, first + out.shape[1])
        np.matmul(queries, self.items[columns].T, out=out)
        if self.bias is not None:
            out += self.bias[columns]


class Products:
    """The `read` of a matrix of products, for one call.

    Attributes
    ----------
    dtype
        The type of the scores.
    width
        The number of values in an embedding.
    band_rows
        The number of rows that are multiplied at once.
    threads
        The most threads to use, which a pass sets from its options.
    """

    def __init__(self, scores: DotScores, queries: Matrix, items: Matrix) -> None:
        self.dtype = self._type_for(queries, items)
        self.width = items.columns
        self.threads: int | None = 1
        longest = max(items.rows, items.columns)
        self.band_rows = max(piece_rows(longest), min(TILE_QUERIES, _BAND_CELLS // longest))

        self._scores = scores
        self._query_matrix = queries
        self._rows = queries.rows
        self._columns = items.rows
        cosine = scores._cosine
        self._queries = Embeddings(queries, self.dtype, cosine=cosine, first_row=scores._first_row)
        self._items = Embeddings(items, self.dtype, cosine=cosine)
        bias = scores._read_bias()
        self._bias = None if bias is None else checked_bias(bias, self.dtype)
        self._kept_stretches: dict[int, Stretch] = {}
        self._last_band: tuple[int, Any] = (-1, None)

    def _type_for(self, queries: Matrix, items: Matrix) -> np.dtype[Any]:
        return product_type(queries, items)

    def __call__(self, start: int, stop: int) -> Array:
        """Return the scores of the rows from `start` up to `stop`."""
        parts = self._parts_of_bands(start, stop)
        if len(parts) == 1:
            return parts[0]
        return np.concatenate([np.empty((0, self._columns), self.dtype), *parts])

    def unmultiplied(self, start: int, stop: int) -> DotScores:
        """Return some rows in a form that is small enough to send to a worker of Dask."""
        matrix = self._query_matrix
        queries: Data = matrix.read(start, stop)
        if matrix.mask is not None:
            queries = np.ma.masked_array(queries, matrix.mask[start:stop])
        return self._scores._with_queries(queries, start)

    def queries(self, start: int, stop: int) -> Any:
        """Return the queries from `start` up to `stop`, ready to be multiplied."""
        return self._queries.on_host(start, stop)

    def stretches(self) -> Iterator[Stretch]:
        """Yield all the items in order, ready to be multiplied."""
        step = max(1, _STRETCH_CELLS // self.width // TILE_ITEMS) * TILE_ITEMS
        for start in range(0, self._columns, step):
            stretch = self._kept_stretches.get(start)
            if stretch is None:
                stretch = self._stretch(start, min(self._columns, start + step))
            if self._columns * self.width <= _KEPT_CELLS:
                self._kept_stretches[start] = stretch
            yield stretch

    def _stretch(self, start: int, stop: int) -> Stretch:
        bias = None if self._bias is None else self._bias[start:stop]
        return Stretch(start, self._items.on_host(start, stop), bias)

    def _parts_of_bands(self, start: int, stop: int) -> list[Any]:
        """Return views of the rows from `start` up to `stop`, one for each band that has some.

        The last band is kept, since a pass may read it a few rows at a time.
        """
        stop = min(stop, self._rows)
        if start >= stop:
            return []
        parts = []
        for first in range(start - start % self.band_rows, stop, self.band_rows):
            kept_first, band = self._last_band
            if kept_first != first:
                band = self._multiplied(
                    self.queries(first, min(self._rows, first + self.band_rows))
                )
                self._last_band = (first, band)
            parts.append(band[max(0, start - first) : stop - first])
        return parts

    def _multiplied(self, queries: Any) -> Any:
        """Return the scores of a band of queries."""
        band = np.empty((len(queries), self._columns), self.dtype)
        for stretch in self.stretches():
            self._fill(band[:, stretch.start :][:, : len(stretch.items)], queries, stretch)
        return band

    def _fill(self, scores: Array, queries: Array, stretch: Stretch) -> None:
        """Fill `scores` with the products of some queries and a stretch, a tile to a task."""

        def fill_tile(first: int) -> None:
            stretch.multiply(queries, first, out=scores[:, first : first + TILE_ITEMS])

        run_products(
            fill_tile,
            range(0, len(stretch.items), TILE_ITEMS),
            multiplications=scores.size * self.width,
            threads=self.threads,
        )


class DeviceProducts(Products, DeviceReader):
    """Products of which a side is on a GPU. They are made there, and if both are, on the items'."""

    def __init__(self, scores: DotScores, queries: Matrix, items: Matrix) -> None:
        readers = [each.read for each in (items, queries) if isinstance(each.read, DeviceReader)]
        self.device = readers[0].device
        self._torch = sys.modules["torch"]
        super().__init__(scores, queries, items)
        self.band_rows = max(1, DEVICE_CELLS // max(items.rows, items.columns))

    def _type_for(self, queries: Matrix, items: Matrix) -> np.dtype[Any]:
        if self.device.type == "mps":  # It has no float64.
            return np.dtype(np.float32)
        return product_type(queries, items)

    def __call__(self, start: int, stop: int) -> Array:
        """Return a copy on the host of the rows from `start` up to `stop`."""
        return tensor_to_array(self.on_device(start, stop))

    def on_device(self, start: int, stop: int) -> Tensor:
        """Return the rows from `start` up to `stop` as a matrix on the device."""
        parts = self._parts_of_bands(start, stop)
        if len(parts) == 1:
            return parts[0]
        none = self._torch.tensor(np.empty((0, self._columns), self.dtype), device=self.device)
        return self._torch.cat([none, *parts])

    def queries(self, start: int, stop: int) -> Tensor:
        """Return the queries from `start` up to `stop` on the device, ready to be multiplied."""
        return self._queries.on_device(start, stop, self.device)

    def product(self, queries: Tensor, stretch: Stretch) -> Tensor:
        """Return the scores of some queries for a stretch of items."""
        scores = queries.new_empty((len(queries), len(stretch.items)))
        self._torch.mm(queries, stretch.items.T, out=scores)  # Autocast leaves `out` its type.
        if stretch.bias is not None:
            scores += stretch.bias
        return scores

    def _stretch(self, start: int, stop: int) -> Stretch:
        bias = None
        if self._bias is not None:
            bias = self._torch.tensor(self._bias[start:stop], device=self.device)
        return Stretch(start, self._items.on_device(start, stop, self.device), bias)

    def _multiplied(self, queries: Tensor) -> Tensor:
        parts = [self.product(queries, stretch) for stretch in self.stretches()]
        return self._torch.cat(parts, dim=1)
