"""The totals of the probability metrics, and what a kind of truth must do to fill them.

LOG_LOSS and PAC are tables `[LABEL_LOSS to LABEL_KEPT, label]`. They are apart because ChaLearn's
loss clips and scales its probabilities. CALIBRATION is a table `[BIN_TRUE to BIN_KEPT, bin]`, of
whose squared errors only the sum over all bins has a meaning.

What a loss is depends on the truth, so each kind of truth has a subclass of `TargetLosses`. This
module also has the steps that those share.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Set

import numpy as np

from fastmetrics._engine.checkpoint import Stored
from fastmetrics._engine.device import DeviceRows
from fastmetrics._engine.metric import EPSILON
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.stages import Stage
from fastmetrics._engine.statistic import Resampler
from fastmetrics._engine.totals import Key, LabelSums, Sums, Totals
from fastmetrics._families.probability.kernels import (
    BIN_KEPT,
    CALIBRATION_BINS,
    LABEL_KEPT,
    ROW_KEPT,
    calibrate_each_row,
    sum_losses,
)
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Cells
from fastmetrics._jit.threads import SPARE, threads_for
from fastmetrics._support.types import Array, Tensor

LOG_LOSS = Key[LabelSums]("log_loss")
PAC = Key[LabelSums]("pac")
CALIBRATION = Key[Sums]("calibration")

LABEL_QUANTITIES = LABEL_KEPT + 1
BIN_QUANTITIES = BIN_KEPT + 1
ROW_QUANTITIES = ROW_KEPT + 1
# A kernel has as many sums for a label as for a bin, and each is a pair of floats.
_PAIRED_FLOATS = 2 * BIN_QUANTITIES
_PAIRED_BYTES = 8 * _PAIRED_FLOATS
# A cell's logarithm, or its bin, costs about as much as reading so many bytes.
WORK_OF_A_LOSS = 32
_WORK_OF_A_BIN = 16


class LossTables:
    """The tables of the totals that are wanted, while they are added to.

    Attributes
    ----------
    by_label
        The tables of LOG_LOSS and PAC, by their keys.
    by_bin
        The table of CALIBRATION, or None.
    """

    def __init__(self, wanted: Set[str], labels: int) -> None:
        self.by_label = {
            key: np.zeros((LABEL_QUANTITIES, labels)) for key in (LOG_LOSS, PAC) if key in wanted
        }
        self.by_bin: Array | None = None
        if CALIBRATION in wanted:
            self.by_bin = np.zeros((BIN_QUANTITIES, CALIBRATION_BINS))

    def totals(self) -> Totals:
        """Return the tables as totals."""
        totals: Totals = {}
        for key, table in self.by_label.items():
            totals[key] = LabelSums(table, unbounded=unbounded_of(key))
        if self.by_bin is not None:
            totals[CALIBRATION] = Sums(self.by_bin)
        return totals


def restore_total(stored: Stored, key: str) -> Sums | LabelSums:
    """Return one of the three totals from a checkpoint."""
    if key == CALIBRATION:
        return stored.sums(key, BIN_QUANTITIES, CALIBRATION_BINS)
    return stored.label_sums(key, LABEL_QUANTITIES, unbounded=unbounded_of(key))


def unbounded_of(key: str) -> int:
    """Return how many quantities of a total may be infinite, as the log loss of a logit may be."""
    return 1 if key == LOG_LOSS else 0


class TargetLosses(ABC):
    """The losses of one kind of truth, for the rows of one batch."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.from_logits = batch.threshold.from_logits
        self.threads = batch.options.threads

    @abstractmethod
    def add(self, piece: Piece, tables: LossTables) -> int:
        """Add a piece to the tables. Return NOT_PROBABILITY if a score is none, and otherwise 0.

        Any other bad value is refused.
        """

    def stage(self, piece: Piece, tables: LossTables, then: Callable[[int], None]) -> Stage | None:
        """Return the steps of `add`, which give its result to `then`, if it can share a pass."""
        return None

    @abstractmethod
    def add_on_device(self, rows: DeviceRows, tables: LossTables) -> None:
        """Add some valid rows on a GPU to the tables."""

    @abstractmethod
    def log_loss_by_row(self, cells: Cells) -> tuple[Array, Array]:
        """Return the sum of each valid row's log losses, and how many losses are in it."""

    @abstractmethod
    def calibration_by_row(self, cells: Cells) -> Array:
        """Return what each valid row adds to calibration, in the form of `calibrate_rows`."""

    @abstractmethod
    def pac_resampler(self) -> Resampler:
        """Return a new resampler of the total PAC."""

    @staticmethod
    @abstractmethod
    def pac(losses: Array, true: Array, kept: Array) -> tuple[float, float]:
        """Return ChaLearn's probabilistic accuracy, and that of predicting each label's share.

        The arguments are the sums of the total PAC, for the labels that have any weight.
        """


def surprise(probabilities: Array) -> Array:
    """Return the negative logarithms of probabilities, which are clipped as ChaLearn does."""
    return -np.log(np.clip(probabilities, EPSILON, 1 - EPSILON))


def one_column(truth: Array, scores: Array, weights: Array | None = None) -> Cells:
    """Return flat cells as rows of one label each."""
    return Cells(truth, scores, weights, labels=1, width=1)


def paired_tables(threads: int, size: int) -> Array:
    """Return zeros for each thread, in which kernels keep the sums of `size` labels or bins."""
    return np.zeros((threads, _PAIRED_FLOATS * size + SPARE))


def unpaired(tables: Array, size: int) -> Array:
    """Return what the threads' `paired_tables` add up to, as `[quantity, label or bin]`."""
    pairs = tables[:, : _PAIRED_FLOATS * size]
    sums = (pairs[:, ::2] + pairs[:, 1::2]).sum(axis=0)
    return sums.reshape(size, BIN_QUANTITIES).T


def sum_cells(
    cells: Cells, from_logits: int, most_threads: int | None, *, by_bin: bool
) -> tuple[Array, int]:
    """Return the sums of the listed cells by bin or else by label, and the kernel's flags.

    `from_logits` is 0, 1 or CLIPPED_LOGITS. The sums are `[quantity, bin or label]`.
    """
    size = CALIBRATION_BINS if by_bin else cells.labels
    threads = threads_for(most_threads, WORK_OF_A_LOSS * len(cells.scores), _PAIRED_BYTES * size)
    tables = paired_tables(threads, size)
    skipped = np.zeros((threads, 0))
    faults = sum_losses(
        threads,
        truth=cells.truth,
        scores=cells.scores,
        indptr=cells.indptr,
        indices=cells.indices,
        weights=cells.weights,
        from_logits=int(from_logits),
        by_label=skipped if by_bin else tables,
        by_bin=tables if by_bin else skipped,
    )
    return unpaired(tables, size), faults


def calibrate_rows(cells: Cells, most_threads: int | None, *, from_logits: bool) -> Array:
    """Return what each row's listed cells add to calibration, as `[quantity, row]`.

    The quantities are each bin's true cells less its probabilities, ROW_SQUARED_ERROR and ROW_KEPT.
    """
    sums = np.zeros((len(cells), ROW_QUANTITIES))
    calibrate_each_row(
        threads_for(most_threads, _WORK_OF_A_BIN * len(cells.scores)),
        truth=cells.truth,
        scores=cells.scores,
        indptr=cells.indptr,
        from_logits=int(from_logits),
        sums=sums,
    )
    return sums.T


def bin_on_device(rows: DeviceRows, is_true: Tensor, chances: Tensor, errors: Tensor) -> Array:
    """Return the table of CALIBRATION for some probabilities, their truth and squared errors."""
    chances = chances.nan_to_num().clamp(0, 1)  # A cell that is left out may hold anything.
    if rows.real is rows.torch.float64:
        bins = (chances * CALIBRATION_BINS).long().clamp(max=CALIBRATION_BINS - 1)
    else:
        # In float32, that product could be rounded across an edge.
        edges = rows.tensor(_float32_edges())
        bins = rows.torch.bucketize(chances.contiguous(), edges, right=True)
    ones = is_true.new_ones(1).expand(is_true.shape)
    return rows.sum_by(bins, CALIBRATION_BINS, is_true, chances, errors, ones)


def _float32_edges() -> Array:
    """Return the lowest float32 of each bin but the first."""
    edges = np.arange(1, CALIBRATION_BINS) / CALIBRATION_BINS
    nearest = edges.astype(np.float32)
    return np.where(nearest < edges, np.nextafter(nearest, np.float32(1)), nearest)
