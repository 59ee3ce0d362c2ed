"""Measure resamples of a batch's rows.

The general route suits any statistic, and measures a copy of the drawn rows. A statistic's own
resampler is taken where it offers one.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from fastmetrics._engine.dask import is_lazy
from fastmetrics._engine.draws import Draws
from fastmetrics._engine.passes import add_up, feed, finish
from fastmetrics._engine.pieces import Piece, blocks_of
from fastmetrics._engine.remote_resamples import ReadRows, RemoteRows, can_stay_on_workers
from fastmetrics._engine.shortlists.batches import shortlisted
from fastmetrics._engine.slice_copies import SliceCopies
from fastmetrics._engine.statistic import (
    HasResampler,
    Plan,
    Resampler,
    Statistic,
)
from fastmetrics._engine.totals import (
    FinishedState,
    Results,
)
from fastmetrics._inputs.batch import Batch, Scrutiny
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.groups import Groups
from fastmetrics._inputs.rows import Csr
from fastmetrics._support.limits import check_resampled_labels
from fastmetrics._support.types import Array, Data

_RESAMPLED_CELLS_AT_ONCE = 1 << 21


class Resampled:
    """Rows that are read once, and then give the results of any resample of them.

    `whole` was measured on the rows that will be added, which shows that they are valid.
    """

    def __init__(self, batch: Batch, plan: Plan, whole: FinishedState) -> None:
        self.whole = whole
        self.rows = 0
        self._batch = batch
        self._plan = plan
        self._weights_by_block: list[Array] = []
        # It gives the totals of the statistics whose rows stay on Dask's workers.
        self.remote: Callable[[Draws], list[Results]] | None = None

    @cached_property
    def _resamplers(self) -> list[Resampler]:
        if any(each.traits.reads_cells and each.has_totals_by_label for each in self._plan):
            check_resampled_labels(self._batch.scores.columns)
        return [self._resampler_of(statistic) for statistic in self._plan]

    def _resampler_of(self, statistic: Statistic) -> Resampler:
        offered = None
        if isinstance(statistic, HasResampler):
            offered = statistic.resampler(self._batch, self.whole)
        return offered or _Redrawing(self._batch, statistic)

    def add(self, block: Block) -> None:
        """Take in some more rows. Rows are numbered in the order of their arrival."""
        batch = self._batch
        block = replace(block, first_row=self.rows)
        self.rows += len(block)
        if block.weights is not None:
            self._weights_by_block.append(block.weights)
        scores = block.scores
        row_cells = len(scores.data) // len(block) if isinstance(scores, Csr) else scores.shape[1]
        most_rows = max(1, _RESAMPLED_CELLS_AT_ONCE // max(1, row_cells))
        for statistic in self._plan:
            most_rows = min(most_rows, statistic.most_rows(batch))
        feed(batch, block, self._plan, self._resamplers, most_rows)

    @cached_property
    def _weights(self) -> Array | None:
        return np.concatenate(self._weights_by_block) if self._weights_by_block else None

    def results(self, draws: Draws) -> Iterator[Results]:
        """Yield the results of each of these resamples."""
        streams = [resampler.results(draws, self._weights) for resampler in self._resamplers]
        if self.remote is not None:
            streams.append(iter(self.remote(draws)))
        for of_each_statistic in zip(*streams, strict=True):
            results: Results = {}
            for its_results in of_each_statistic:
                results |= its_results
            yield results

    def states(self, draws: Draws) -> Iterator[FinishedState]:
        """Yield the finished state of each of these resamples."""
        for results in self.results(draws):
            yield FinishedState(self.whole.target, self.whole.space, results)


def prepare_resamples(
    batch: Batch, plan: Plan, wholes: Sequence[FinishedState], groups: Groups | None = None
) -> list[Resampled]:
    """Read each slice of a batch, or without `groups` all its rows as one, for resampling.

    `wholes` has the state of each. On Dask, a statistic whose totals are sums is read and counted
    by the workers, and the rows come here only for any other.
    """
    can_be_remote = is_lazy(batch) and (groups is None or not batch.space.follows_rows)
    remote = Plan(*(each for each in plan if can_be_remote and can_stay_on_workers(each, wholes)))
    if not remote:
        return list(_read_here(batch, plan, wholes, groups).values())

    local = Plan(*(each for each in plan if not any(each is other for other in remote)))
    models = [Resampled(batch, local, whole) for whole in wholes]
    if local:
        models = list(_read_here(batch, local, wholes, groups).values())
    read = partial(_read_part, remote, [_only_totals(whole) for whole in wholes])
    rows = RemoteRows(batch, read, None if groups is None else groups.codes)
    for group, model in enumerate(models):
        model.remote = partial(rows.results, group)
    return models


def _only_totals(whole: FinishedState) -> FinishedState:
    """Return a state without its rankings, which hold scores and which no worker reads."""
    totals = {name: each for name, each in whole.results.items() if hasattr(each, "merge")}
    return FinishedState(whole.target, whole.space, totals, whole.findings)


def _read_here(
    batch: Batch,
    plan: Plan,
    wholes: Sequence[FinishedState],
    groups: Groups | None,
    *,
    lets_go: bool = False,
) -> dict[int, Resampled]:
    """Read rows in this process, and return the slices that have any, in order by number.

    With `lets_go`, nothing that is returned holds on to the sides.
    """
    batch = shortlisted(batch, plan)
    models: dict[int, Resampled] = {}
    parts = [(0, batch)] if groups is None else SliceCopies(batch, groups)
    for group, part in parts:
        if group not in models:
            kept = _without_sides(part) if lets_go else part
            models[group] = Resampled(kept, plan, wholes[group])
        for block in blocks_of(part):
            models[group].add(block)
    return dict(sorted(models.items()))


def _without_sides(batch: Batch) -> Batch:
    """Return a batch whose sides keep their traits but cannot be read, so rows can be let go."""
    unreadable = batch.without_data().truth.read
    truth = replace(batch.truth, read=unreadable)
    return replace(batch, truth=truth, scores=replace(batch.scores, read=unreadable))


def _read_part(
    plan: Plan, wholes: Sequence[FinishedState], part: Batch, codes: Data = None
) -> dict[int, ReadRows]:
    """Read a part on a worker. `codes` has the slice of each of its rows, if there are slices."""
    groups = None if codes is None else Groups(list(range(len(wholes))), np.ravel(codes))
    return dict(_read_here(part, plan, wholes, groups, lets_go=True))


class _Redrawing:
    """The general route, on which a resample is a copy of the rows that it drew."""

    def __init__(self, batch: Batch, statistic: Statistic) -> None:
        self._batch = batch
        self._plan = Plan(statistic)
        self._blocks: list[Block] = []

    def add(self, piece: Piece) -> None:
        self._blocks.append(piece.block)

    def results(self, draws: Draws, weights: Array | None) -> Iterator[Results]:
        for resample in range(len(draws)):
            times = draws.of(resample)
            truth = replace(self._batch.truth, rows=int(times.sum()))
            batch = replace(self._batch, truth=truth, scrutiny=Scrutiny.NONE)
            state = add_up(batch, self._plan, self._drawn_blocks(times))
            yield finish(state, self._plan, batch.options).results

    def _drawn_blocks(self, times: Array) -> Iterator[Block]:
        """Yield copies of the blocks, in which each row is as often as it was drawn."""
        for block in self._blocks:
            repeats = times[block.first_row : block.first_row + len(block)]
            if repeats.any():
                yield block.take(np.arange(len(block)).repeat(repeats))
