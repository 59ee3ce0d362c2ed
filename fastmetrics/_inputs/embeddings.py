"""Read embeddings, a few rows at a time, in the form in which they are multiplied.

Rows are checked, put in the type of the products, and for cosines scaled to a length of 1. The
check also refuses values so large that a product could overflow, so every product is finite, and
nothing that reads one need look.
"""

import math
import sys
from typing import Any

import numpy as np

from fastmetrics._inputs.block import dense
from fastmetrics._inputs.containers import DeviceReader
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._inputs.rows import widen
from fastmetrics._support.errors import CellError
from fastmetrics._support.types import Array, Tensor

# A product and a bias may each take up this share of the range of their type.
_SHARE_OF_RANGE = 0.25


def product_type(queries: Matrix, items: Matrix) -> np.dtype[Any]:
    """Return float32 if that holds every value of both sets of embeddings, and else float64."""
    types = [widen(dense(each.read(0, 0))).dtype for each in (queries, items)]
    return np.result_type(np.float32, *types)


def checked_bias(bias: Array, dtype: np.dtype[Any]) -> Array:
    """Return a vector of biases in the type of the products, or refuse its first bad value."""
    is_sound = abs(bias.astype(np.float64)) <= _SHARE_OF_RANGE * float(np.finfo(dtype).max)
    if not is_sound.all():
        item = int(is_sound.argmin())
        remedy = f"A bias must be finite, and small enough for {dtype}."
        if bias[item] == -np.inf:
            remedy += " To rule out an item, pass exclude."
        raise CellError("bias", item, None, _shown(bias[item]), remedy)
    return bias.astype(dtype)


def _shown(value: float) -> str:
    return "NaN" if math.isnan(value) else f"{value:g}"


class Embeddings:
    """The queries or the items of some products.

    `dtype` is the type of the products, and `first_row` the number that errors give the first row.
    """

    def __init__(
        self, matrix: Matrix, dtype: np.dtype[Any], *, cosine: bool, first_row: int = 0
    ) -> None:
        self._matrix = matrix
        self._dtype = dtype
        self._cosine = cosine
        self._first_row = first_row
        self._largest = math.sqrt(_SHARE_OF_RANGE * float(np.finfo(dtype).max) / matrix.columns)
        self._checked_rows = 0

    def on_host(self, start: int, stop: int) -> Array:
        """Return some rows as a contiguous array, which may be the caller's memory."""
        values = widen(dense(self._matrix.read(start, stop)))
        if self._is_unchecked(start, stop):
            self._check(values, start)
        values = np.ascontiguousarray(values, self._dtype)
        if not self._cosine:
            return values
        lengths = np.sqrt(np.einsum("ij,ij->i", values, values, dtype=np.float64))
        lengths[lengths == 0] = 1
        return values / lengths.astype(self._dtype)[:, np.newaxis]

    def on_device(self, start: int, stop: int, device: Any) -> Tensor:
        """Return some rows as a tensor on a device. Rows that are on one are not fetched."""
        torch = sys.modules["torch"]
        read = self._matrix.read
        if not isinstance(read, DeviceReader):
            return torch.tensor(self.on_host(start, stop), device=device)
        values = read.on_device(start, stop).to(device, getattr(torch, self._dtype.name))
        if self._is_unchecked(start, stop):
            if not values.abs().max() <= self._largest:
                self._check(widen(read(start, stop)), start)
            self._note_checked(start, stop)
        if not self._cosine:
            return values
        # A device may lack float64, and the squares of tiny values would vanish in float32.
        scales = values.abs().amax(dim=1, keepdim=True)
        values = values / scales.masked_fill(scales == 0, 1)
        return values / values.norm(dim=1, keepdim=True).clamp(min=1)

    def _is_unchecked(self, start: int, stop: int) -> bool:
        return stop > max(start, self._checked_rows)

    def _note_checked(self, start: int, stop: int) -> None:
        if start <= self._checked_rows:
            self._checked_rows = stop

    def _check(self, values: Array, start: int) -> None:
        """Refuse the first value of the rows from `start` that cannot be multiplied."""
        mask = self._matrix.mask
        if mask is not None:
            values = np.where(mask[start : start + len(values)], np.nan, values)
        if -self._largest <= float(values.min()) and float(values.max()) <= self._largest:
            self._note_checked(start, start + len(values))
            return
        is_sound = abs(values.astype(np.float64)) <= self._largest
        row, column = np.argwhere(~is_sound)[0].tolist()
        value = float(values[row, column])
        remedy = "Every value of an embedding must be finite."
        if math.isfinite(value):
            remedy = f"Its products could overflow {self._dtype}. Scale the embeddings down."
        row += self._first_row + start
        raise CellError(self._matrix.argument, row, column, _shown(value), remedy)
