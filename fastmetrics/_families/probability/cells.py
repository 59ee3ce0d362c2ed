"""The losses of truth that is 0 or 1 in each cell, where every cell is a prediction of its own.

Dense probabilities without weights go through fast kernels, and whatever those leave goes the
general way. The cells that sparse rows lack are all false with a probability of 0, so the loss of
one is found once and multiplied by their weight.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from fastmetrics._engine.device import DeviceRows
from fastmetrics._engine.draws import Draws, Outcomes, Terms
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.stages import Stage
from fastmetrics._engine.statistic import Resampler
from fastmetrics._engine.totals import LabelSums, Results
from fastmetrics._families.probability.kernels import (
    CALIBRATION_BINS,
    CLIPPED_LOGITS,
    LABEL_ENTRIES,
    LABEL_KEPT,
    LABEL_LOSS,
    LABEL_TRUE,
    LANES,
    LEAST_LOSS,
    MOST_LOSS,
    bin_probabilities,
    log_loss_of_each,
    multiply_likelihoods,
)
from fastmetrics._families.probability.sums import (
    LABEL_QUANTITIES,
    LOG_LOSS,
    PAC,
    WORK_OF_A_LOSS,
    LossTables,
    TargetLosses,
    bin_on_device,
    calibrate_rows,
    one_column,
    paired_tables,
    sum_cells,
    surprise,
    unpaired,
)
from fastmetrics._inputs.block import Cells
from fastmetrics._inputs.threshold import absent_score
from fastmetrics._jit.codes import FN, LEFT_OUT, TN, TRUE
from fastmetrics._jit.pacing import prefers_one_stream
from fastmetrics._jit.threads import SPARE, threads_for
from fastmetrics._support.types import Array, Tensor

# Narrow rows are joined into strips of at least so many cells, which fill vectors.
_SHORTEST_STRIP = 512
# After a group of longer strips than this, what was prefetched for the next has left the cache.
_LONGEST_ADJACENT_STRIP = 1 << 14
# For each column of a strip, a thread has a product, a loss and a count.
_BYTES_PER_COLUMN = 20
_COST_OF_PRODUCTS = 1.5


class CellLosses(TargetLosses):
    """The losses of the binary and multilabel tasks."""

    @cached_property
    def absent_cell(self) -> Cells:
        """One cell that a sparse row lacks."""
        return one_column(np.zeros(1, np.uint8), np.full(1, absent_score(self.from_logits)))

    def _logit_mode(self, key: str) -> int:
        """Return the kernels' `from_logits` for the loss of a total."""
        if self.from_logits and key == PAC:
            return CLIPPED_LOGITS
        return int(self.from_logits)

    # Totals.

    def add(self, piece: Piece, tables: LossTables) -> int:
        """Add a piece to the tables, and return NOT_PROBABILITY if a score is none."""
        products = self._products_for(piece.cells, tables)
        rest = piece.cells if products is None else products.add_to(tables, products.call.run())
        return self._add_rest(piece, rest, tables)

    def stage(self, piece: Piece, tables: LossTables, then: Callable[[int], None]) -> Stage | None:
        """Return the steps of `add`, which give its result to `then`, if it can share a pass."""
        products = self._products_for(piece.cells, tables)
        if products is None:
            return None

        def finish(faults: int) -> None:
            then(self._add_rest(piece, products.add_to(tables, faults), tables))

        return Stage(products.call, finish, cost=_COST_OF_PRODUCTS)

    def _is_plain(self, cells: Cells) -> bool:
        """Return whether cells are dense probabilities without weights, as the fast ways need."""
        return cells.indices is None and cells.weights is None and not self.from_logits

    def _products_for(self, cells: Cells, tables: LossTables) -> "_Products | None":
        """Return the fast way to the losses of some cells, or None if it has nothing to do."""
        if not (tables.by_label and self._is_plain(cells)):
            return None
        rows_per_strip = -(-_SHORTEST_STRIP // cells.labels)
        strips = (len(cells.scores) - LANES) // (rows_per_strip * cells.labels)
        return _Products(cells, strips, rows_per_strip, self.threads) if strips > 0 else None

    def _add_rest(self, piece: Piece, rest: Cells, tables: LossTables) -> int:
        """Add the losses of the `rest` of a piece, which products have left, and all its bins."""
        cells = piece.cells
        faults = 0
        if tables.by_label:
            if len(rest):
                piece.check_only(rest)
                faults |= self._add_losses(rest, tables)
            piece.checked = True
        if tables.by_bin is not None:
            rest = self._bin_by_vectors(cells, tables.by_bin) if self._is_plain(cells) else cells
            if len(rest):
                piece.check_only(rest)
                faults |= self._add_bins(rest, tables.by_bin)
            piece.checked = True
        return faults

    def _bin_by_vectors(self, cells: Cells, by_bin: Array) -> Cells:
        """Add whole vectors of cells to the bins the fast way, and return the cells that are left.

        If any cell is suspect, nothing is added and all the cells are left.
        """
        threads = threads_for(self.threads, cells.scores.nbytes)
        sums = paired_tables(threads, CALIBRATION_BINS)
        if bin_probabilities(threads, truth=cells.truth, scores=cells.scores, by_bin=sums):
            return cells
        by_bin += unpaired(sums, CALIBRATION_BINS)
        rest = slice(len(cells.scores) // LANES * LANES, None)
        return one_column(cells.truth[rest], cells.scores[rest])

    def _add_losses(self, cells: Cells, tables: LossTables) -> int:
        """Add the losses of any cells, and return the kernel's flags."""
        sums_by_mode: dict[int, Array] = {}  # For probabilities, the two losses are the same.
        faults = 0
        for key, table in tables.by_label.items():
            mode = self._logit_mode(key)
            if mode not in sums_by_mode:
                sums_by_mode[mode], faults = self._sum_by_label(cells, mode)
            table += sums_by_mode[mode]
        return faults

    def _sum_by_label(self, cells: Cells, mode: int) -> tuple[Array, int]:
        """Return the table of one loss, with the absent cells, and the kernel's flags."""
        sums, faults = sum_cells(cells, mode, self.threads, by_bin=False)
        if cells.indices is not None and cells.width:
            absent_weights = np.maximum(0, cells.total_weight() - sums[LABEL_ENTRIES])
            of_one, _ = sum_cells(self.absent_cell, mode, self.threads, by_bin=False)
            sums = sums + of_one * absent_weights
        return sums[:LABEL_QUANTITIES], faults

    def _add_bins(self, cells: Cells, by_bin: Array) -> int:
        """Add any cells to the bins, with the absent ones, and return the kernel's flags."""
        sums, faults = sum_cells(cells, self.from_logits, self.threads, by_bin=True)
        if cells.indices is not None and cells.width:
            absent = cells.absent()
            if cells.weights is not None:
                absent = absent * cells.weights
            of_one, _ = sum_cells(self.absent_cell, self.from_logits, self.threads, by_bin=True)
            sums = sums + of_one * absent.sum()
        by_bin += sums
        return faults

    def add_on_device(self, rows: DeviceRows, tables: LossTables) -> None:
        """Add some valid rows on a GPU to the tables."""
        scores = rows.scores.to(rows.real)
        is_true = rows.true
        ones = is_true.new_ones(1).expand(is_true.shape)
        for key, table in tables.by_label.items():
            table += rows.sum_by_label(self._losses_on_device(is_true, scores, key), is_true, ones)
        if tables.by_bin is not None:
            chances = scores.sigmoid() if self.from_logits else scores
            errors = (chances - is_true.to(rows.real)) ** 2
            tables.by_bin += bin_on_device(rows, is_true, chances, errors)

    def _losses_on_device(self, is_true: Tensor, scores: Tensor, key: str) -> Tensor:
        """Return each cell's loss. The loss is clipped, since float32 cannot hold `1 - CLIP`."""
        if self.from_logits:
            against = (-scores).where(is_true, scores)
            losses = against.clamp(min=0) + (-against.abs()).exp().log1p()
            if key == LOG_LOSS:
                return losses
        else:
            chances = scores.clamp(0, 1)
            losses = -chances.log().where(is_true, (-chances).log1p())
        most_if_true, most_if_false = MOST_LOSS
        if_true = losses.clamp(LEAST_LOSS, most_if_true)
        if_false = losses.clamp(LEAST_LOSS, most_if_false)
        return if_true.where(is_true, if_false)

    # Rows and resamples.

    def of_each_cell(self, cells: Cells, key: str) -> Array:
        """Return each listed cell's loss for a total, which is 0 if the cell is left out."""
        losses = np.empty(len(cells.scores))
        log_loss_of_each(
            threads_for(self.threads, WORK_OF_A_LOSS * len(losses)),
            truth=cells.truth,
            scores=cells.scores,
            from_logits=self._logit_mode(key),
            losses=losses,
        )
        return losses

    def log_loss_by_row(self, cells: Cells) -> tuple[Array, Array]:
        """Return the sum of each valid row's log losses, and how many of its cells count."""
        rows = np.arange(len(cells)).repeat(np.diff(cells.indptr))
        absent = cells.absent()
        losses = absent * self.of_each_cell(self.absent_cell, LOG_LOSS)
        losses += np.bincount(rows, self.of_each_cell(cells, LOG_LOSS), minlength=len(cells))
        listed = np.bincount(rows[~np.isnan(cells.scores)], minlength=len(cells))
        return losses, absent + listed

    def calibration_by_row(self, cells: Cells) -> Array:
        """Return what each valid row adds to calibration, in the form of `calibrate_rows`."""
        sums = calibrate_rows(cells, self.threads, from_logits=self.from_logits)
        of_one = calibrate_rows(self.absent_cell, self.threads, from_logits=self.from_logits)
        sums += of_one * cells.absent()
        return sums

    def pac_resampler(self) -> Resampler:
        """Return a new resampler of the total PAC."""
        return _CellPacResampler(self)

    @staticmethod
    def pac(losses: Array, true: Array, kept: Array) -> tuple[float, float]:
        """Return the labels' mean probabilistic accuracy, and that of predicting their shares."""
        shares = true / kept
        entropies = shares * surprise(shares) + (1 - shares) * surprise(1 - shares)
        return np.exp(-losses / kept).mean(), np.exp(-entropies).mean()


class _Products:
    """The fast way to the losses of so many whole strips of plain cells.

    Attributes
    ----------
    call
        The kernel's call, which must be made before `add_to`.
    """

    def __init__(
        self, cells: Cells, strips: int, rows_per_strip: int, most_threads: int | None
    ) -> None:
        self._cells = cells
        self._rows = strips * rows_per_strip
        self._pitch = rows_per_strip * cells.labels
        threads = threads_for(most_threads, cells.scores.nbytes, _BYTES_PER_COLUMN * self._pitch)
        shape = (threads, self._pitch + SPARE)
        self._products = np.ones(shape)
        self._losses = np.zeros(shape)
        self._true_counts = np.zeros(shape, np.uint32)
        self.call = multiply_likelihoods.prepare(
            threads,
            truth=cells.truth,
            scores=cells.scores,
            strips=strips,
            pitch=self._pitch,
            products=self._products,
            losses=self._losses,
            true_counts=self._true_counts,
            is_spread=int(self._pitch > _LONGEST_ADJACENT_STRIP or not prefers_one_stream()),
        )

    def add_to(self, tables: LossTables, faults: int) -> Cells:
        """Add what the call has found to the tables, and return the rows that are left.

        If it has flagged any cell as suspect, nothing is added and all the rows are left.
        """
        cells = self._cells
        if faults:
            return cells
        losses = self._losses - np.log(self._products)
        by_column = np.array([losses, self._true_counts])[..., : self._pitch]
        label_losses, label_trues = by_column.reshape(2, -1, cells.labels).sum(axis=1)
        for table in tables.by_label.values():
            table[LABEL_LOSS] += label_losses
            table[LABEL_TRUE] += label_trues
            table[LABEL_KEPT] += self._rows
        rest = slice(self._rows * cells.labels, None)
        return replace(cells, truth=cells.truth[rest], scores=cells.scores[rest])


class _CellPacResampler:
    """Lists each cell's loss under its label, and which cells are true or left out.

    The losses are listed less that of an absent cell, which then need not be listed. The weights
    of each label's true and false cells are counted as outcomes, as if nothing were predicted.
    """

    def __init__(self, losses: CellLosses) -> None:
        labels = losses.batch.scores.columns
        ignores_false = losses.batch.target.marker == 0
        usual_outcome = LEFT_OUT if ignores_false else TN
        self._losses = losses
        self._absent_loss = losses.of_each_cell(losses.absent_cell, PAC)
        self._terms = Terms((1, labels), losses.threads)
        self._outcomes = Outcomes(np.full(labels, usual_outcome), losses.threads)

    def add(self, piece: Piece) -> None:
        """Take in some more rows, which are valid."""
        cells = piece.cells
        rows = piece.rows.numbers
        is_left_out = np.isnan(cells.scores)
        kept = np.flatnonzero(~is_left_out)
        excess = self._losses.of_each_cell(cells, PAC)[kept] - self._absent_loss
        self._terms.add(cells.labels_of(kept), rows[cells.rows_of(kept)], excess)
        codes = np.where(is_left_out, np.uint8(LEFT_OUT), cells.truth * np.uint8(TRUE))
        self._outcomes.add_cells(rows, cells, codes)

    def results(self, draws: Draws, weights: Array | None) -> Iterator[Results]:
        """Yield the total PAC of each of these resamples."""
        excesses = self._terms.tables(draws, weights)
        outcomes = self._outcomes.tables(draws, weights)
        for (excess,), counts in zip(excesses, outcomes, strict=True):
            kept = counts[TN] + counts[FN]
            losses = excess + self._absent_loss * kept
            yield {PAC: LabelSums(np.array([losses, counts[FN], kept]))}
