"""Look at the input beside a pass: count what is left out, and search a sample for misreadings.

Neither may slow a pass down. Counting is skipped unless an option can leave something out, and the
sample is a few thousand cells of a batch's first block.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastmetrics._engine.dask import is_lazy
from fastmetrics._engine.device import DeviceRows
from fastmetrics._engine.pieces import BlockSource, Piece
from fastmetrics._engine.queries import QueryPiece
from fastmetrics._engine.statistic import CountsEverything, HasSigns, Plan, Surveys
from fastmetrics._engine.totals import Totals
from fastmetrics._inputs.batch import Batch, Scrutiny
from fastmetrics._inputs.block import Block, Cells
from fastmetrics._inputs.caveats import FEWEST_ROWS, signs_of_logits, signs_of_stray_column
from fastmetrics._inputs.findings import (
    NO_SIGNS,
    UPRIGHT,
    UPSIDE_DOWN,
    Census,
    Findings,
    Signs,
    census_of_weights,
)
from fastmetrics._inputs.matrix import piece_rows
from fastmetrics._inputs.products import Products
from fastmetrics._inputs.rows import Csr
from fastmetrics._inputs.target import LeftOut
from fastmetrics._support.types import MULTICLASS, REGRESSION

_SAMPLED_CELLS = 1 << 14
_SAMPLED_LONG_ROWS = 16
_MOST_SAMPLED_ROWS = 1024

# A result is far below chance if it has less than this share of the hits that chance gives,
_SHARE_OF_CHANCE = 0.7
# and no accident if the logarithm of its odds is below minus this, which is about one in a million.
SURPRISE = 14.0
# Fewer rows than this can never be that surprising.
FEWEST_ROWS_FOR_CHANCE = 20


class Observer:
    """Gathers the findings of one pass over a batch, as closely as the batch asks.

    Unless `may_use_totals` is false, what `ignore_index` leaves out is told from the pass's totals
    where that can be done, which spares reading the truth again.
    """

    def __init__(self, batch: Batch, plan: Plan, *, may_use_totals: bool = True) -> None:
        self._batch = batch
        self._plan = plan
        self._scrutiny = Scrutiny.NONE if plan.rereads else batch.scrutiny
        self._signs = batch.match.signs
        self._censuses: list[Census] = []
        self._uses_totals = may_use_totals and can_count_from_totals(batch, plan)

    def add(self, as_read: Block, block: Block) -> None:
        """Look at a valid block, which is given before and after `exclude` was taken out."""
        if self._scrutiny is Scrutiny.NONE:
            return
        self.add_signs(block)
        if block.query_starts is not None:
            self._censuses.append(Census(queries=len(block.query_starts) - 1))
        if self._uses_totals:
            self._censuses.append(Census(len(block)))
        else:
            self._censuses.append(census_of(self._batch, as_read, block))

    def add_signs(self, block: Block) -> None:
        """Look for signs in a valid block. The first one is also sampled."""
        batch = self._batch
        self._signs |= batch.signs(block)
        for statistic in self._plan.offering(HasSigns):
            self._signs |= statistic.signs(batch, block)
        if self._scrutiny is Scrutiny.SURVEY and len(block):
            self._scrutiny = Scrutiny.CENSUS
            self.survey(block)

    def survey(self, block: Block) -> None:
        """Look for signs in a sample of a valid block."""
        batch = self._batch
        if batch.task == REGRESSION:  # Every sign is one of misread classes.
            return
        plan = self._plan
        read = batch.scores.read
        if isinstance(read, BlockSource):
            if not _can_sample_whole_rows(read.whole):
                self._ask_statistics(sample_of(batch, block))
                return
            # A shortlist says nothing of how the scores of its row are spread.
            batch = read.whole
            block = _whole_rows(batch, len(block))
        if batch.task == MULTICLASS:
            self._signs |= signs_of_stray_column(block.scores)
        if not (plan.reads_cells or batch.options.from_logits or plan.offering(Surveys)):
            return
        sample = sample_of(batch, block)
        self._signs |= _signs_of_scores(sample, block, reads_cells=plan.reads_cells)
        self._ask_statistics(sample)

    def _ask_statistics(self, sample: Piece) -> None:
        """Note what each statistic finds in a sample."""
        for statistic in self._plan.offering(Surveys):
            found = statistic.survey(sample)
            self._signs |= found.signs
            if found.census.chance_hits:
                self._censuses.append(found.census)

    def findings(self, totals: Totals) -> Findings:
        """Return all that was noticed, given the totals of the pass."""
        census = Census.merge(self._censuses) if self._censuses else Census()
        if self._uses_totals and census.rows:
            census = with_ignored_from_totals(census, self._batch, self._plan, totals)
        return Findings(self._signs, census, self._batch.match.forms)


def _can_sample_whole_rows(batch: Batch) -> bool:
    """Return whether a batch that is read as shortlists can afford a few of its whole rows."""
    if not isinstance(batch.scores.read, Products):
        return True
    return batch.scores.columns * FEWEST_ROWS <= _SAMPLED_CELLS and not is_lazy(batch)


def _whole_rows(batch: Batch, valid_rows: int) -> Block:
    """Return as much of a batch's first block as a survey reads, within so many valid rows."""
    rows = min(valid_rows, batch.block_rows())
    if batch.scores.columns * FEWEST_ROWS > _SAMPLED_CELLS and not batch.options.from_logits:
        rows = min(rows, FEWEST_ROWS)
    return batch.without_excluded(batch.read(0, rows))


def can_count_from_totals(batch: Batch, plan: Plan) -> bool:
    """Return whether only `ignore_index` leaves anything out, and the totals will show how much."""
    if not batch.target.ignored or batch.target.has_exclusions or batch.options.omit_nan:
        return False
    is_masked = batch.truth.mask is not None or batch.scores.mask is not None
    return batch.weights is None and not is_masked and bool(plan.offering(CountsEverything))


def with_ignored_from_totals(census: Census, batch: Batch, plan: Plan, totals: Totals) -> Census:
    """Return a census of rows with what was ignored, which is all that the totals lack."""
    given = census.rows if batch.target.leaves_out_rows else census.rows * batch.scores.columns
    scored = plan.offering(CountsEverything)[0].scored(totals, batch.target)
    return census._replace(ignored=given - scored)


def census_of(batch: Batch, as_read: Block, block: Block) -> Census:
    """Count a block's rows and what is left out of them, from it before and after `exclude`."""
    census = census_of_weights(len(block), block.weights)
    if batch.target.marker is None and not block.omit_nan:
        return census
    counts: Counter[str] = Counter()
    for run_as_read, run in runs_of_both(as_read, block):
        for cause, marked in batch.target.left_out(run_as_read, run).items():
            counts[cause] += _count(marked)
    return census._replace(**counts)


def runs_of_both(as_read: Block, block: Block) -> Iterator[tuple[Block, Block]]:
    """Yield the same few rows of both forms of a block, so that masks of them stay small."""
    rows = piece_rows(block.dense_width)
    return zip(as_read.split(rows), block.split(rows), strict=True)


def _count(marked: LeftOut) -> int:
    return int(np.count_nonzero(marked) if marked.dtype.kind == "b" else marked.sum())


def sample_of(batch: Batch, block: Block) -> Piece:
    """Return some rows of a valid block, without weights.

    They are spread over the block, unless they are so long that copying them would cost too much.
    Of flat lines they are the first queries, each of which is a row.
    """
    if block.query_starts is not None:
        head = next(block.split(_SAMPLED_CELLS))
        return QueryPiece(Piece(batch, replace(head, weights=None)))
    scores = block.scores
    width = len(scores.data) // len(block) if isinstance(scores, Csr) else scores.shape[1]
    rows = _sampled_rows(len(block), max(1, width, block.dense_width))
    if rows.step > 1:
        block = block.take(np.arange(0, rows.stop, rows.step))
    elif rows.stop < len(block):
        block = next(block.split(rows.stop))
    return Piece(batch, Block(block.truth, block.scores, None, 0, block.omit_nan))


def _sampled_rows(rows: int, width: int) -> slice:
    """Return which of a block's rows, of `width` cells each, are its sample."""
    wanted = min(_SAMPLED_CELLS // width, _MOST_SAMPLED_ROWS)
    if wanted < FEWEST_ROWS:
        return slice(0, FEWEST_ROWS, 1)
    return slice(0, rows, -(-rows // max(wanted, _SAMPLED_LONG_ROWS)))


def survey_on_device(rows: DeviceRows, plan: Plan) -> Findings:
    """Return what a sample of some valid rows on a GPU shows. Only the sample is fetched."""
    observer = Observer(rows.batch, plan, may_use_totals=False)
    observer.survey(rows.fetch(_sampled_rows(rows.census().rows, rows.scores.shape[1])))
    return observer.findings({})


def _signs_of_scores(sample: Piece, block: Block, *, reads_cells: bool) -> Signs:
    """Return the signs that any statistic would want, from a block and a sample of it."""
    batch = sample.batch
    signs = NO_SIGNS
    if batch.options.from_logits and batch.match.has_plain_scores:
        signs = signs_of_logits(sample.block.scores, block.scores)
    has_enough_rows = len(block) >= FEWEST_ROWS_FOR_CHANCE and len(sample.block) > FEWEST_ROWS
    if reads_cells and has_enough_rows and len(sample.cells):
        signs |= signs_of_order(sample.cells)
    return signs


def signs_of_order(cells: Cells) -> Signs:
    """Return whether the true cells are mostly among the low scores, or among the high ones.

    A score is high if it is above the mean of its label, or in sparse rows of its row. That needs
    no threshold, and a label's bias does not count as skill.
    """
    if cells.indices is None:
        owners = cells.labels_of(np.arange(len(cells.scores)))
        is_counted = np.isfinite(cells.scores)
    else:
        owners = cells.rows_of(np.arange(len(cells.scores)))
        is_scored = np.arange(len(cells.scores)) < cells.stops[owners]
        is_counted = is_scored & np.isfinite(cells.scores)
    scores = cells.scores
    is_true = cells.truth != 0
    if not is_counted.all():
        owners = owners[is_counted]
        scores = scores[is_counted]
        is_true = is_true[is_counted]
    true_owners = owners[is_true]
    if not len(true_owners):
        return NO_SIGNS
    sizes = np.maximum(1, np.bincount(owners))
    with np.errstate(all="ignore"):
        is_high = scores > (np.bincount(owners, scores) / sizes)[owners]
    hits = int(np.count_nonzero(is_high[is_true]))
    chance_hits = (np.bincount(owners, is_high) / sizes)[true_owners].sum()
    trials = len(true_owners)
    if is_far_below_chance(hits, chance_hits, trials, cells=len(scores)):
        return frozenset([UPSIDE_DOWN])
    if is_far_below_chance(trials - hits, trials - chance_hits, trials, cells=len(scores)):
        return frozenset([UPRIGHT])
    return NO_SIGNS


def is_far_below_chance(
    hits: float, chance_hits: float, trials: float, *, cells: float = math.inf
) -> bool:
    """Return whether so few hits among `trials` true cells are far below chance, and no accident.

    The odds are Chernoff's bound for a binomial count. They are sharper if the true cells are a
    large share of all the `cells`, since they are drawn from those without replacement.
    """
    if not (0 <= hits < _SHARE_OF_CHANCE * chance_hits and chance_hits < trials < cells):
        return False
    misses = trials - hits
    surprise = misses * math.log(misses / (trials - chance_hits))
    if hits:
        surprise += hits * math.log(hits / chance_hits)
    return surprise / max(0.5, 1 - trials / cells) > SURPRISE
