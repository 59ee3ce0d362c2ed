"""Some rows of a batch whose scores are on a GPU, in the form that statistics reduce there.

Only PyTorch's own operations are used, so that CUDA, ROCm and MPS are all served.
"""

import sys
from functools import cached_property
from typing import Any

import numpy as np

from fastmetrics._engine.pieces import RowSet
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import dense
from fastmetrics._inputs.containers import DeviceReader, tensor_to_array
from fastmetrics._inputs.rows import widen
from fastmetrics._support.types import MULTICLASS, Array, Tensor

_EXACT_IN_FLOAT32 = 1 << 24
_TERMS, _MOST_SUMS = 256, 1 << 20


def has_float64(device: Any) -> bool:
    return device.type != "mps"


def suits_device(batch: Batch) -> bool:
    read = batch.scores.read
    return (
        isinstance(read, DeviceReader)
        and batch.exclude is None
        and batch.truth.mask is None
        and abs(batch.options.ignore_index or 0) < _EXACT_IN_FLOAT32
        and (batch.weights is None or has_float64(read.device))
    )


class DeviceRows:
    """Unless `are_sound`, the kernels must take these rows, and say what is wrong with them.

    Otherwise it holds the rows that count, as `Cells` does.
    """

    scores: Tensor  # float32 or float64; or one column of class ids
    classes: Tensor  # of the multiclass task: the true one of each row
    kept: Tensor | None = None  # of other tasks: the cells that count, if not all do

    def __init__(self, batch: Batch, start: int, stop: int) -> None:
        read = batch.scores.read
        assert isinstance(read, DeviceReader)
        self.batch, self.torch, self.device = batch, sys.modules["torch"], read.device
        self.real = self.torch.float64 if has_float64(read.device) else self.torch.float32
        self.is_first, self.score_type = start == 0, read(0, 0).dtype
        self.weights, self._doubts = batch.read_weights(start, stop), list[Tensor]()
        scores, truth = read.on_device(start, stop), self._truth(start, stop)
        if batch.task == MULTICLASS:
            counted = self._read_classes(truth, scores)
        else:
            counted = self._read_labels(self._floats(truth), self._floats(scores))
        self.are_sound = not self.torch.stack([cells.any() for cells in self._doubts]).any()
        if (weights := self.weights) is not None:
            with np.errstate(all="ignore"):
                self.are_sound &= bool((weights >= 0).all() and weights.sum() < np.inf)
            # A row of weight 0 still shows how many classes there are.
            self.are_sound &= batch.labels is not None or bool(weights.all())
            counted = counted & self.tensor(weights > 0)
        if self.are_sound and not counted.all():
            self._keep_only(counted)

    def __len__(self) -> int:
        return len(self.scores)

    def _truth(self, start: int, stop: int) -> Tensor:
        read = self.batch.truth.read
        if isinstance(read, DeviceReader):
            return read.on_device(start, stop).to(self.device)
        values = widen(dense(read(start, stop)))
        if values.dtype == np.float64 and not has_float64(self.device):
            with np.errstate(over="ignore"):
                narrow = values.astype(np.float32)
            values = np.where((narrow == values) | (values != values), narrow, np.float32(np.inf))
        return self.tensor(values)

    def _floats(self, values: Tensor) -> Tensor:
        if values.dtype is self.torch.float64:
            return values
        floats = values.float()
        if values.itemsize > 2 and not values.is_floating_point():
            self._doubts.append(floats.abs() >= _EXACT_IN_FLOAT32)
        return floats

    def _read_labels(self, truth: Tensor, scores: Tensor) -> Tensor:
        options, self.scores, self.true = self.batch.options, scores, truth == 1
        if options.ignore_index is not None:
            self.kept = truth != options.ignore_index
        if options.omit_nan:
            self.kept = self.among_kept(~truth.isnan())
        self._doubts.append(self.among_kept(~self.true & (truth != 0)))
        if options.omit_nan:
            self.kept = self.among_kept(~scores.isnan())
        self._doubts.append(self.among_kept(self._are_bad(scores)))
        self.true = self.among_kept(self.true)
        return self.true.new_ones(1) if self.kept is None else self.kept.any(dim=1)

    def _read_classes(self, truth: Tensor, scores: Tensor) -> Tensor:
        batch = self.batch
        if batch.truth.columns > 1:
            truth = self._floats(truth)
            self._doubts += [(truth != 0) & (truth != 1), (truth == 1).sum(dim=1) != 1]
            truth = truth.argmax(dim=1, keepdim=True)
        truth = self._ids(truth)[:, 0]
        self.scores = self._floats(scores) if batch.scores.columns > 1 else self._ids(scores)
        counted = self.torch.ones_like(truth, dtype=self.torch.bool)
        if batch.ignored_id is not None:
            counted &= truth != batch.ignored_id
        if batch.options.omit_nan:
            counted &= ~truth.isnan()
        self._doubts.append(counted & self._are_no_ids(truth))
        if batch.options.omit_nan:
            counted &= ~self.scores.isnan().any(dim=1)
        are_bad = self._are_bad if batch.scores.columns > 1 else self._are_no_ids
        self._doubts.append(counted & are_bad(self.scores).any(dim=1))
        self.classes = truth.masked_fill(~counted, 0).long()
        return counted

    def _ids(self, values: Tensor) -> Tensor:
        return self._floats(values) if values.is_floating_point() else values.long()

    def _are_no_ids(self, ids: Tensor) -> Tensor:
        limit = min(self.batch.labels or _EXACT_IN_FLOAT32, _EXACT_IN_FLOAT32)
        return ~((ids >= 0) & (ids < limit) & (ids % 1 == 0))

    def _are_bad(self, scores: Tensor) -> Tensor:
        return (
            ~((scores >= 0) & (scores <= 1)) if self.batch.rules.probabilities else scores.isnan()
        )

    def _keep_only(self, counted: Tensor) -> None:
        rows = counted.nonzero()[:, 0]
        for name in "scores", "true", "classes", "kept":
            if (held := vars(self).get(name)) is not None:
                setattr(self, name, held[rows])
        if self.weights is not None:
            self.weights = self.weights[tensor_to_array(counted)]

    @cached_property
    def true(self) -> Tensor:
        """Whether each cell counts and is true."""
        return self.classes[:, None] == self.torch.arange(self.scores.shape[1], device=self.device)

    @property
    def row_set(self) -> RowSet:
        """For sums, which need no more of the rows' numbers than how many there are."""
        return RowSet(np.arange(len(self)), self.weights)

    def among_kept(self, cells: Tensor) -> Tensor:
        return cells if self.kept is None else cells & self.kept

    def tensor(self, values: Array) -> Tensor:
        return self.torch.from_numpy(np.array(values, order="C")).to(self.device)

    @cached_property
    def _weights(self) -> Tensor | None:
        return None if self.weights is None else self.tensor(self.weights)[:, None]

    def _weighted(self, values: Tensor) -> Tensor:
        if self.kept is not None:
            values = values.masked_fill(~self.kept, 0)
        return values if self._weights is None else values * self._weights

    def sum_by_label(self, *values: Tensor) -> Array:
        """`[quantity, label]` over the cells that count."""
        return np.array([tensor_to_array(self._weighted(cells).sum(dim=0)) for cells in values])

    def sum_by(self, places: Tensor, size: int, *values: Tensor) -> Array:
        """`[quantity, place]`. The arguments have the cells' shape, or one column."""
        # Many short sums keep their precision in float32, and a GPU's threads apart.
        copies = max(1, min(places.numel() // _TERMS, _MOST_SUMS // size))
        copy = self.torch.arange(places.numel(), device=self.device) % copies
        places, sums = places.flatten() + size * copy, []
        for cells in values:
            terms = self._weighted(cells).flatten()
            terms = terms if terms.is_floating_point() else terms.long()
            added = terms.new_zeros(copies * size).index_add_(0, places, terms)
            sums.append(tensor_to_array(added.view(copies, size).sum(dim=0)))
        return np.array(sums)
