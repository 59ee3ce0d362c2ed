"""The top of each row, on a GPU."""

import numpy as np

from fastmetrics._engine.device import DeviceRows
from fastmetrics._families.top_k.formulas import Selection
from fastmetrics._inputs.containers import tensor_to_array
from fastmetrics._support.types import Array, Tensor


def top_cells(rows: DeviceRows, k: int | Tensor) -> Tensor:
    """Whether each cell is among its row's best k. `torch.topk` alone breaks ties in any way."""
    scores = rows.scores if rows.kept is None else rows.scores.masked_fill(~rows.kept, -np.inf)
    if isinstance(k, int):
        last = scores.topk(min(k, scores.shape[1]), dim=1).values[:, -1:]
    else:  # a column, with one k a row
        last = scores.topk(int(k.max()), dim=1).values.gather(1, k - 1)
    above, level = scores > last, rows.among_kept(scores == last)
    return above | (level & (level.cumsum(dim=1) <= k - above.sum(dim=1, keepdim=True)))


def select_on_device(rows: DeviceRows, k: int, *, with_labels: bool) -> Selection:
    width = rows.scores.shape[1]
    countdown = rows.torch.arange(width, 0, -1, dtype=rows.torch.int32, device=rows.device)
    marks, labels = (top_cells(rows, k) * countdown).topk(min(k, width), dim=1)
    scores = rows.scores.gather(1, labels).masked_fill(marks == 0, -np.inf)
    order = (scores + 0.0).sort(dim=1, descending=True, stable=True).indices  # -0.0 ties with 0.0
    hits = tensor_to_array((rows.true.gather(1, labels) & (marks > 0)).gather(1, order)).T
    found = Selection(hits, tensor_to_array(rows.true.sum(dim=1).int()))
    if not with_labels:
        return found
    hit_labels, true_labels = labels.gather(1, order).T, rows.true.nonzero()[:, 1]
    return found._replace(
        hit_labels=tensor_to_array(hit_labels.int()), true_labels=tensor_to_array(true_labels.int())
    )


def hits_to_r_on_device(rows: DeviceRows) -> Array:
    depths = rows.true.sum(dim=1, keepdim=True).clamp(min=1)
    return tensor_to_array((top_cells(rows, depths) & rows.true).sum(dim=1).int())
