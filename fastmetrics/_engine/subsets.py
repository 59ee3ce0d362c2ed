"""Measure subsets of a batch's rows: each slice by itself, and resamples.

Each has a general route that suits any statistic, which measures a copy of the rows, and takes a
statistic's own faster route where it offers one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastmetrics._engine.dask import is_lazy, on_workers
from fastmetrics._engine.draws import Draws
from fastmetrics._engine.passes import add_up, feed, finish, measure_once
from fastmetrics._engine.pieces import Piece, blocks_of
from fastmetrics._engine.renumbering import block_among, with_labels
from fastmetrics._engine.shortlists.batches import shortlisted
from fastmetrics._engine.statistic import (
    FinishesByGroup,
    GroupAccumulator,
    GroupFinisher,
    HasResampler,
    Plan,
    Resampler,
    Statistic,
    SumsByGroup,
)
from fastmetrics._engine.survey import GroupCensus, Observer
from fastmetrics._engine.totals import (
    FinishedState,
    Key,
    LabelSums,
    Results,
    RunningState,
    State,
    Sums,
    merge,
)
from fastmetrics._inputs.batch import Batch, Scrutiny
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.containers import as_matrix
from fastmetrics._inputs.findings import NO_SIGNS, Findings
from fastmetrics._inputs.groups import (
    Groups,
    check_group_count,
    read_groups,
    split_by_group,
)
from fastmetrics._inputs.keys import in_order
from fastmetrics._inputs.matrix import Matrix, Rows
from fastmetrics._inputs.rows import Csr, widen
from fastmetrics._support.limits import MAX_LABELS, check_resampled_labels, without_collecting
from fastmetrics._support.types import Array, Data

_RESAMPLED_CELLS_AT_ONCE = 1 << 21

POSITIVE_CELLS = Key[Sums]("positive cells")

# Slices.


def measure_slices(batch: Batch, plan: Plan, groups: Groups | Matrix) -> dict[Any, FinishedState]:
    """Return, by its key, what `measure` would give for each group's rows alone.

    Groups that Dask computes are given as a matrix. Signs hold for the whole input, so every slice
    has them all.
    """
    batch = plan.accept(batch)
    # Lists are in this process, and a slice's labels must be known before its rows are measured.
    has_lists = batch.space.follows_rows and batch.scores.sparse
    if (is_lazy(batch) or isinstance(groups, Matrix)) and not has_lists:
        states = _slices_on_workers(batch, plan, groups)
        results: Sequence[Results] = [{}] * len(states)
    else:
        if isinstance(groups, Matrix):
            groups = read_groups(groups, batch)
        measuring = _SliceMeasuring(batch, plan, groups, may_finish=True)
        with without_collecting():
            states = measuring.states()
            results = measuring.results()
        plan = measuring.unfinished

    signs = NO_SIGNS.union(*{state.findings.signs for state in states.values()})
    finished = {}
    with without_collecting():
        for key, its_results in zip(list(states), results, strict=True):
            state = states.pop(key)  # Any scores that were kept are let go in turn.
            if state.findings.signs != signs:
                state.findings = state.findings._replace(signs=signs)
            finished[key] = finish(state, plan, batch.options)
            finished[key].results |= its_results
    return finished


def _slices_on_workers(batch: Batch, plan: Plan, groups: Groups | Matrix) -> dict[Any, State]:
    work = partial(_slices_of_part, plan)
    merge_parts = partial(_merge_slices, batch.space.width or 1)
    if isinstance(groups, Matrix):
        return on_workers(batch, work, merge_parts, groups)
    check_group_count(len(groups.keys), batch.space.width or 1)
    by_code = on_workers(batch, work, merge_parts, as_matrix(groups.codes, "groups"))
    return {groups.keys[code]: state for code, state in by_code.items()}


def _slices_of_part(plan: Plan, part: Batch, groups: Data) -> dict[Any, State]:
    return _SliceMeasuring(part, plan, read_groups(groups, part), may_finish=False).states()


def _merge_slices(labels: int, parts: Sequence[dict[Any, State]]) -> dict[Any, State]:
    keys = in_order({key for states in parts for key in states})
    check_group_count(len(keys), labels)
    return {key: merge([states[key] for states in parts if key in states]) for key in keys}


class _SliceMeasuring:
    """One pass over a batch for all its slices, which is made on construction.

    With `may_finish`, no more rows will be merged in, so a statistic may give results at once.
    `unfinished` is then the plan of the others.
    """

    def __init__(self, batch: Batch, plan: Plan, groups: Groups, *, may_finish: bool) -> None:
        batch = shortlisted(batch, plan)
        self._batch = batch
        self._keys = groups.keys
        self._accumulators: list[GroupAccumulator] = []
        self._finishers: list[GroupFinisher] = []
        self._observer = Observer(batch, plan, may_use_totals=False)
        self._census = GroupCensus(batch, len(groups.keys))
        self._sums: dict[int, RunningState] = {}
        least_size = plan.least_size(batch.space, batch.options)
        check_group_count(len(groups.keys), max(batch.space.width or 1, least_size))

        unfinished = [each for each in plan if not (may_finish and self._starts_finisher(each))]
        self.unfinished = Plan(*unfinished)
        self._copying = Plan(*(each for each in unfinished if not self._starts_accumulator(each)))
        slices = Slices(batch, groups) if self._copying else None
        for as_read in blocks_of(batch, as_read=True):
            if slices is not None:
                self._add_copies(slices, as_read)
            block = batch.without_excluded(as_read)
            codes = _codes_of(block, batch, groups)
            for accumulator in self._accumulators:
                accumulator.add(Piece(batch, block), codes)
            for finisher in self._finishers:
                finisher.add(Piece(batch, block), codes)
            self._observer.add_signs(block)
            self._census.add(as_read, block, codes)

    def _starts_finisher(self, statistic: Statistic) -> bool:
        if self._batch.space.follows_rows or not isinstance(statistic, FinishesByGroup):
            return False
        finisher = statistic.start_finishing_groups(self._batch, len(self._keys))
        if finisher is not None:
            self._finishers.append(finisher)
        return finisher is not None

    def _starts_accumulator(self, statistic: Statistic) -> bool:
        if self._batch.space.follows_rows or not isinstance(statistic, SumsByGroup):
            return False
        accumulator = statistic.start_groups(self._batch, len(self._keys))
        if accumulator is not None:
            self._accumulators.append(accumulator)
        return accumulator is not None

    def _add_copies(self, slices: "Slices", block: Block) -> None:
        """Take the general route: measure a copy of each group's rows in a block."""
        batch = self._batch
        for group, part in slices.parts_of(block):
            try:
                state = measure_once(part, self._copying)
            except ValueError:
                batch.check(batch.without_excluded(block))  # It names the caller's row.
                raise
            if batch.space.width is None:
                self._check_classes(state)
            if group not in self._sums:
                self._sums[group] = RunningState(partial(self._copying.compacted, batch.options))
            self._sums[group].add(state)

    def _check_classes(self, state: State) -> None:
        """Apply the limit on groups to class ids, whose number only the rows show."""
        for total in state.totals.values():
            if isinstance(total, LabelSums):
                check_group_count(len(self._keys), total.width)

    def states(self) -> dict[Any, State]:
        """Return the state of each slice, by its key."""
        batch = self._batch
        signs, _, forms = self._observer.findings({})
        censuses = self._census.censuses()
        positives = self._census.positives()[:, np.newaxis]
        states = {}
        with without_collecting():
            of_accumulators = [accumulator.totals() for accumulator in self._accumulators]
            for group, key in enumerate(self._keys):
                copied = self._sums.pop(group).value() if self._copying else None
                state = copied or State(batch.target, batch.space, {})
                state.findings = Findings(signs, censuses[group], forms)
                for totals in of_accumulators:
                    state.totals |= totals[group]
                state.totals[POSITIVE_CELLS] = Sums(positives[group])
                states[key] = state
        return states

    def results(self) -> list[Results]:
        """Return, for each slice in turn, the results that are finished already."""
        with without_collecting():
            results: list[Results] = [{} for _ in self._keys]
            for finisher in self._finishers:
                for all_results, more in zip(results, finisher.results(), strict=True):
                    all_results |= more
        return results


def _codes_of(block: Block, batch: Batch, groups: Groups) -> Array:
    start = block.first_row - batch.first_row
    return groups.codes[start : start + len(block)]


class Slices:
    """The rows of each group, as batches of their own.

    Where the labels are those in use, each slice has only those of its own rows, as a separate call
    would. Finding them takes a pass, which is made on construction.
    """

    def __init__(self, batch: Batch, groups: Groups) -> None:
        self._batch = batch
        self._groups = groups
        self._columns = _columns_in_use(batch, groups) if batch.space.follows_rows else None
        self._narrow_batches: dict[int, Batch] = {}

    def __iter__(self) -> Iterator[tuple[int, Batch]]:
        """Make a pass, and yield what `parts_of` gives for each block."""
        for block in blocks_of(self._batch, as_read=True):
            yield from self.parts_of(block)

    def parts_of(self, block: Block) -> Iterator[tuple[int, Batch]]:
        """Yield the number of each group that has rows in a block as read, and a copy of those."""
        codes = _codes_of(block, self._batch, self._groups)
        for group, rows in split_by_group(block, codes):
            if self._columns is None:
                yield group, self._batch.with_block(rows)
                continue
            columns = self._columns[group]
            if group not in self._narrow_batches:
                self._narrow_batches[group] = with_labels(self._batch, columns)
            narrow_rows = block_among(rows, columns, max(1, len(columns)))
            yield group, self._narrow_batches[group].with_block(narrow_rows)


def _columns_in_use(batch: Batch, groups: Groups) -> list[Array]:
    """Return each group's columns: those of the names in its rows, or ids up to the highest."""
    space = batch.space
    width = space.width or MAX_LABELS
    pairs = np.empty(0, np.int64)  # Each is a group times the width, plus a column.
    for block in blocks_of(batch.with_options(progress=False), as_read=True):
        codes = _codes_of(block, batch, groups).astype(np.int64)
        for side, skipped in (block.truth, batch.target.marker), (block.scores, None):
            rows, columns = _labels_named(side, width, skipped)
            pairs = np.union1d(pairs, codes[rows] * width + columns)

    ends = pairs.searchsorted(np.arange(1, len(groups.keys)) * width)
    always = np.array([] if space.chosen_columns is None else space.chosen_columns, np.int64)
    if space.names:
        always = np.union1d(always, np.array(space.ignored, np.int64))
        return [np.union1d(always, used) for used in np.split(pairs % width, ends)]
    least = always.max(initial=-1)
    return [np.arange(used.max(initial=least) + 1) for used in np.split(pairs % width, ends)]


def _labels_named(side: Rows, width: int, skipped: int | None) -> tuple[Array, Array]:
    """Return the row and the column of each label that a side names, but for the id `skipped`."""
    if isinstance(side, Csr):
        side.check_indices()
        return side.entry_rows(), side.indices
    ids = widen(side)[:, 0].astype(np.float64)
    rows = np.flatnonzero((ids >= 0) & (ids < width) & (ids != skipped))
    return rows, ids[rows].astype(np.int64)


# Resamples.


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

    @cached_property
    def _resamplers(self) -> list[Resampler]:
        if self._plan.reads_cells:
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

    def states(self, draws: Draws) -> Iterator[FinishedState]:
        """Yield the finished state of each of these resamples."""
        streams = [resampler.results(draws, self._weights) for resampler in self._resamplers]
        for of_each_statistic in zip(*streams, strict=True):
            results: Results = {}
            for its_results in of_each_statistic:
                results |= its_results
            yield FinishedState(self.whole.target, self.whole.space, results)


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
