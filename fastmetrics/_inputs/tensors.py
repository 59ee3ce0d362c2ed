"""PyTorch tensors. One on a GPU stays there, and its rows are copied only when they are read."""

import math
import sys
from typing import Any

from fastmetrics._inputs.dtypes import BFLOAT16
from fastmetrics._inputs.matrix import Matrix, check_dimensions, from_array
from fastmetrics._support.limits import DEVICE_CELLS
from fastmetrics._support.types import Array, Tensor

_IN_MEMORY = ("cpu",)


def is_on_device(data: Any) -> bool:
    torch = sys.modules.get("torch")
    return (
        torch is not None and isinstance(data, torch.Tensor) and data.device.type not in _IN_MEMORY
    )


def tensor_to_array(tensor: Any) -> Array:
    torch = sys.modules["torch"]
    if tensor.dtype is torch.bfloat16:
        return tensor.detach().resolve_neg().view(torch.int16).numpy(force=True).view(BFLOAT16)
    if tensor.itemsize == 1 and tensor.is_floating_point():  # float32 holds every float8
        tensor = tensor.float()
    return tensor.numpy(force=True)


def from_torch(tensor: Tensor, argument: str) -> Matrix:
    check_dimensions(tensor.shape, argument)
    if tensor.layout is not sys.modules["torch"].strided:
        raise ValueError(
            f"{argument} is a sparse PyTorch tensor. Pass a SciPy sparse matrix, or .to_dense()."
        )
    if is_on_device(tensor):
        return from_device(tensor if tensor.ndim == 2 else tensor[:, None], argument)
    return from_array(tensor_to_array(tensor), argument)


def from_device(tensor: Tensor, argument: str) -> Matrix:
    """The last axis holds the labels, and all the others are rows."""
    rows, labels = math.prod(tensor.shape[:-1]), tensor.shape[-1]
    read = DeviceReader(
        tensor.detach().reshape(rows, labels) if tensor.is_contiguous() else tensor.detach()
    )
    from_array(read(0, 0), argument).read(0, 0)  # refuses a type such as complex
    block_rows = max(1, DEVICE_CELLS // max(1, labels))
    return Matrix(argument, rows, labels, read, block_rows, rows * labels * tensor.itemsize)


class DeviceReader:
    """The `read` of such a matrix. Whatever changes the rows wraps it, and so reads them here."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor, self.device = tensor, tensor.device

    def __call__(self, start: int, stop: int) -> Array:
        return tensor_to_array(self.on_device(start, stop))

    def on_device(self, start: int, stop: int) -> Tensor:
        return _rows_of(self._tensor, start, min(stop, math.prod(self._tensor.shape[:-1])))


def _rows_of(tensor: Tensor, start: int, stop: int) -> Tensor:
    """Copies no more than these rows, however the axes lie."""
    if tensor.ndim == 2:
        return tensor[start:stop]
    if start >= stop:
        return tensor.new_empty((0, tensor.shape[-1]))
    each = math.prod(tensor.shape[1:-1])
    first, last = start // each, (stop - 1) // each
    head = _rows_of(tensor[first], start - first * each, min(each, stop - first * each))
    if first == last:
        return head
    tail = _rows_of(tensor[last], 0, stop - last * each)
    return sys.modules["torch"].cat([head, tensor[first + 1 : last].flatten(0, -2), tail])
