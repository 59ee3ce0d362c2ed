"""Some rows of a batch whose scores are on a GPU, in the form that statistics reduce there.

Only PyTorch's own operations are used, so that CUDA, ROCm and MPS are all served. No error is
worded here. Rows with anything suspect are copied to the kernels, which say what is wrong.
"""

import sys
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from fastmetrics._engine.pieces import RowSet
from fastmetrics._inputs.batch import Batch, Scrutiny
from fastmetrics._inputs.block import Block, dense
from fastmetrics._inputs.caveats import signs_of_logits
from fastmetrics._inputs.containers import DeviceReader, tensor_to_array
from fastmetrics._inputs.findings import NO_SIGNS, REAL_LOGITS, Census, Signs, census_of_weights
from fastmetrics._inputs.rows import widen
from fastmetrics._inputs.target import CellTarget, ClassTarget, Target
from fastmetrics._support.types import Array, Tensor

_EXACT_IN_FLOAT32 = 1 << 24
# Many short sums keep their precision in float32, and keep a GPU's threads apart.
_TERMS_OF_A_SUM = 256
_MOST_SUMS = 1 << 20
_SAMPLED_LOGITS = 64
_MOST_PAIRS_IN_INT32 = 1 << 31


def has_float64(device: Any) -> bool:
    """Return whether a device computes in float64, as all but Apple's do."""
    return device.type != "mps"


def suits_device(batch: Batch) -> bool:
    """Return whether a batch has its scores on a GPU, and can be measured there."""
    read = batch.scores.read
    return (
        isinstance(read, DeviceReader)
        and batch.exclude is None
        and batch.truth.mask is None
        and batch.target.min_grade is None
        and not batch.options.has_worst_ties
        and not batch.options.soft_labels
        and abs(batch.target.marker or 0) < _EXACT_IN_FLOAT32
        and (batch.weights is None or has_float64(read.device))
    )


def device_holds(batch: Batch, dtype: np.dtype[np.generic]) -> bool:
    """Return whether the GPU of a batch that `suits_device` has this float type."""
    read = batch.scores.read
    assert isinstance(read, DeviceReader)
    return dtype != np.float64 or has_float64(read.device)


class DeviceRows(ABC):
    """The rows that count, of one block on a GPU.

    Attributes
    ----------
    are_sound
        Whether every value is valid. If not, nothing else here may be used.
    scores
        float32 or float64, or one column of class ids.
    kept
        A mask of the cells that count, or None if all do.
    weights
        The rows' weights as a NumPy array, or None.
    real
        The widest float type of the device.
    score_type
        The NumPy type of the scores as they were given.
    is_first
        Whether these are the batch's first rows.
    """

    scores: Tensor
    kept: Tensor | None = None

    def __init__(self, batch: Batch, start: int, stop: int) -> None:
        read = batch.scores.read
        assert isinstance(read, DeviceReader)
        self.batch = batch
        self.torch = sys.modules["torch"]
        self.device = read.device
        self.real = self.torch.float64 if has_float64(read.device) else self.torch.float32
        self.score_type = read(0, 0).dtype
        self.is_first = start == 0
        self.weights = batch.read_weights(start, stop)

        # Masks of suspect values are gathered, so that the host waits for the device only once.
        self._suspects: list[Tensor] = []
        self._left_out: dict[str, Tensor] = {}  # These are masks, by the fields of `Census`.
        self._as_read = (self._truth(start, stop), read.on_device(start, stop))
        is_counted = self._read(*self._as_read)
        has_suspects = self.torch.stack([mask.any() for mask in self._suspects]).any()
        self._census = census_of_weights(stop - start, self.weights)
        self.are_sound = not has_suspects and self._has_sound_weights()
        if self.weights is not None:
            has_weight = self.tensor(self.weights > 0)
            is_counted = is_counted & has_weight
            if batch.target.leaves_out_rows:
                for cause, mask in self._left_out.items():
                    self._left_out[cause] = mask.flatten() & has_weight
        if self.are_sound and not is_counted.all():
            self._keep_only(is_counted.nonzero()[:, 0])
            if self.weights is not None:
                self.weights = self.weights[tensor_to_array(is_counted)]

    @property
    @abstractmethod
    def true(self) -> Tensor:
        """Whether each cell counts and is true."""

    @abstractmethod
    def _read(self, truth: Tensor, scores: Tensor) -> Tensor:
        """Take in the two sides, note their suspect values, and return whether each row counts."""

    @abstractmethod
    def _keep_only(self, rows: Tensor) -> None:
        """Drop all but these rows."""

    def __len__(self) -> int:
        return len(self.scores)

    def census(self) -> Census:
        """Return the count of these rows, and of what was left out of them."""
        counts = {cause: int(mask.sum()) for cause, mask in self._left_out.items()}
        return self._census._replace(**counts)

    @property
    def are_surveyed(self) -> bool:
        """Whether these are the rows in which to look for signs of a misreading."""
        return self.is_first and self.batch.scrutiny is Scrutiny.SURVEY and len(self) > 0

    def fetch(self, rows: slice) -> Block:
        """Return a few of the block's rows on the host, as they were read and without weights."""
        truth, scores = (tensor_to_array(side[rows].contiguous()) for side in self._as_read)
        return Block(truth, scores, None, first_row=0, omit_nan=self.batch.options.omit_nan)

    def signs(self) -> Signs:
        """Return whether a batch's first "logits" are all within [0, 1]."""
        batch = self.batch
        if not (self.are_surveyed and batch.options.from_logits and batch.match.has_plain_scores):
            return NO_SIGNS
        if ((self.scores < 0) | (self.scores > 1)).any():
            return frozenset([REAL_LOGITS])
        sample = tensor_to_array(self.scores.flatten()[:_SAMPLED_LOGITS])
        return signs_of_logits(sample, sample)

    def _truth(self, start: int, stop: int) -> Tensor:
        """Return the truth on the device. A value that its types cannot hold becomes infinite."""
        read = self.batch.truth.read
        if isinstance(read, DeviceReader):
            return read.on_device(start, stop).to(self.device)
        values = widen(dense(read(start, stop)))
        if values.dtype == np.float64 and not has_float64(self.device):
            with np.errstate(over="ignore"):
                narrow = values.astype(np.float32)
            values = np.where((narrow == values) | np.isnan(values), narrow, np.float32(np.inf))
        return self.tensor(values)

    def _has_sound_weights(self) -> bool:
        if self.weights is None:
            return True
        # A row of weight 0 still shows how many classes there are.
        if self.batch.space.width is None and not self.weights.all():
            return False
        with np.errstate(all="ignore"):
            return bool((self.weights >= 0).all() and self.weights.sum() < np.inf)

    def _as_floats(self, values: Tensor) -> Tensor:
        """Return values as float64 or float32. An integer that this would round is suspect."""
        if values.dtype is self.torch.float64:
            return values
        floats = values.float()
        if values.itemsize > 2 and not values.is_floating_point():
            self._suspects.append(floats.abs() >= _EXACT_IN_FLOAT32)
        return floats

    def _are_bad_scores(self, scores: Tensor) -> Tensor:
        if self.batch.needs_probabilities:
            return ~((scores >= 0) & (scores <= 1))
        return scores.isnan()

    @property
    def row_set(self) -> RowSet:
        """The rows as sums take them, which need no more of their numbers than how many."""
        return RowSet(np.arange(len(self)), self.weights)

    def among_kept(self, cells: Tensor) -> Tensor:
        """Return a mask without the cells that are left out."""
        return cells if self.kept is None else cells & self.kept

    def tensor(self, values: Array) -> Tensor:
        """Return a copy of an array on the device."""
        return self.torch.from_numpy(np.array(values, order="C")).to(self.device)

    @cached_property
    def _weight_column(self) -> Tensor | None:
        return None if self.weights is None else self.tensor(self.weights)[:, None]

    def weighted(self, values: Tensor) -> Tensor:
        """Return the cells' values times their rows' weights, with 0 for those left out."""
        if self.kept is not None:
            values = values.masked_fill(~self.kept, 0)
        return values if self._weight_column is None else values * self._weight_column

    def sum_by_label(self, *quantities: Tensor) -> Array:
        """Return weighted sums over the cells that count, as `[quantity, label]`."""
        sums = [self.weighted(values).sum(dim=0) for values in quantities]
        return np.array([tensor_to_array(of_quantity) for of_quantity in sums])

    def sum_by(self, bins: Tensor, size: int, *quantities: Tensor) -> Array:
        """Return weighted sums over the cells that count, as `[quantity, bin]`.

        `bins` has the bin of each value, from 0 to `size - 1`. It and the quantities have the
        cells' shape, or one column.
        """
        copies = max(1, min(bins.numel() // _TERMS_OF_A_SUM, _MOST_SUMS // size))
        copy_of_each = self.torch.arange(bins.numel(), device=self.device) % copies
        positions = bins.flatten() + size * copy_of_each
        sums = []
        for values in quantities:
            terms = self.weighted(values).flatten()
            if not terms.is_floating_point():
                terms = terms.long()
            added = terms.new_zeros(copies * size).index_add_(0, positions, terms)
            sums.append(tensor_to_array(added.view(copies, size).sum(dim=0)))
        return np.array(sums)


class DeviceCellRows(DeviceRows):
    """Rows whose truth is 0 or 1 in each cell."""

    @property
    def true(self) -> Tensor:
        """Whether each cell counts and is true."""
        return self._true

    def _read(self, truth: Tensor, scores: Tensor) -> Tensor:
        truth = self._as_floats(truth)
        self.scores = self._as_floats(scores)
        marker = self.batch.target.marker
        omit_nan = self.batch.options.omit_nan
        if marker is not None:
            self.kept = truth != marker
            self._left_out["ignored"] = ~self.kept
        if omit_nan:
            self._left_out["missing"] = self.among_kept(truth.isnan() | self.scores.isnan())
            self.kept = self.among_kept(~truth.isnan())
        is_true = truth == 1
        self._suspects.append(self.among_kept(~is_true & (truth != 0)))
        if omit_nan:
            self.kept = self.among_kept(~self.scores.isnan())
        self._suspects.append(self.among_kept(self._are_bad_scores(self.scores)))
        self._true = self.among_kept(is_true)
        return is_true.new_ones(1) if self.kept is None else self.kept.any(dim=1)

    def _keep_only(self, rows: Tensor) -> None:
        self.scores = self.scores[rows]
        self._true = self._true[rows]
        if self.kept is not None:
            self.kept = self.kept[rows]


class DeviceClassRows(DeviceRows):
    """Rows that have one true class each, which is in `classes`."""

    classes: Tensor

    @cached_property
    def true(self) -> Tensor:
        """Whether each cell is that of its row's true class."""
        return self.classes[:, None] == self.torch.arange(self.scores.shape[1], device=self.device)

    def _read(self, truth: Tensor, scores: Tensor) -> Tensor:
        batch = self.batch
        assert isinstance(batch.target, ClassTarget)
        if batch.target.is_one_hot:
            truth = self._as_floats(truth)
            self._suspects.append((truth != 0) & (truth != 1))
            self._suspects.append((truth == 1).sum(dim=1) != 1)
            truth = truth.argmax(dim=1, keepdim=True)
        ids = self._as_ids(truth)[:, 0]
        is_counted = self.torch.ones_like(ids, dtype=self.torch.bool)
        if batch.target.ignored_id is not None:
            is_counted &= ids != batch.target.ignored_id
            self._left_out["ignored"] = ~is_counted
        if batch.options.omit_nan:
            self._left_out["missing"] = is_counted & (ids.isnan() | scores.isnan().any(dim=1))
            is_counted &= ~ids.isnan()
        self._suspects.append(is_counted & self._are_no_ids(ids))

        if batch.scores.is_vector:
            self.scores = self._as_ids(scores)
            is_bad = self._are_no_ids(self.scores)
        else:
            self.scores = self._as_floats(scores)
            is_bad = self._are_bad_scores(self.scores)
        if batch.options.omit_nan:
            is_counted &= ~self.scores.isnan().any(dim=1)
        self._suspects.append(is_counted & is_bad.any(dim=1))
        self.classes = ids.masked_fill(~is_counted, 0).long()
        return is_counted

    def distinct_pairs(self, predicted: Tensor) -> tuple[Array, Tensor]:
        """Return the distinct pairs of true and `predicted` class, and each row's among them.

        The pairs are in order, as `[true or predicted, pair]`. MPS may narrow the integers that it
        sorts to int32, so a pair is packed into one number only if that number would fit.
        """
        width = self.batch.space.width
        if width is not None and width * width <= _MOST_PAIRS_IN_INT32:
            packed, positions = (self.classes * width + predicted).unique(return_inverse=True)
            return np.array(np.divmod(tensor_to_array(packed), width), np.int64), positions

        order = predicted.argsort()
        order = order[self.classes[order].argsort(stable=True)]
        pairs = self.torch.stack([self.classes[order], predicted[order]])
        is_new = self.torch.ones_like(order, dtype=self.torch.bool)
        is_new[1:] = (pairs[:, 1:] != pairs[:, :-1]).any(dim=0)
        positions = self.torch.empty_like(order)
        positions[order] = is_new.cumsum(dim=0) - 1
        return np.ascontiguousarray(tensor_to_array(pairs[:, is_new])), positions

    def _as_ids(self, values: Tensor) -> Tensor:
        return self._as_floats(values) if values.is_floating_point() else values.long()

    def _are_no_ids(self, ids: Tensor) -> Tensor:
        limit = min(self.batch.space.width or _EXACT_IN_FLOAT32, _EXACT_IN_FLOAT32)
        return ~((ids >= 0) & (ids < limit) & (ids % 1 == 0))

    def _keep_only(self, rows: Tensor) -> None:
        self.scores = self.scores[rows]
        self.classes = self.classes[rows]


_ROWS_BY_TARGET: dict[type[Target], type[DeviceRows]] = {
    CellTarget: DeviceCellRows,
    ClassTarget: DeviceClassRows,
}


def read_on_device(batch: Batch, start: int, stop: int) -> DeviceRows:
    """Return some rows of a batch that `suits_device`."""
    return _ROWS_BY_TARGET[type(batch.target)](batch, start, stop)
