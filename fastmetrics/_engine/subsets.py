"""Measure every slice of a batch in one pass, each as a separate call would.

A statistic that can do so fills arrays over all the groups (see `by_group.py`). Any other takes the
general route, which measures a copy of each slice's rows. On Dask, the workers do either, and only
totals come back.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, overload

import numpy as np

from fastmetrics._engine.by_group import GroupResults, GroupTotal, GroupTotals
from fastmetrics._engine.dask import is_lazy, on_workers
from fastmetrics._engine.group_census import GroupCensus, GroupCounter
from fastmetrics._engine.passes import finish, measure_once
from fastmetrics._engine.pieces import blocks_of
from fastmetrics._engine.shortlists.batches import shortlisted
from fastmetrics._engine.slice_copies import SliceCopies, SliceLabels, codes_of
from fastmetrics._engine.statistic import (
    FinishesByGroup,
    GroupAccumulator,
    GroupFinisher,
    Plan,
    Statistic,
    SumsByGroup,
)
from fastmetrics._engine.survey import Observer
from fastmetrics._engine.totals import (
    NOTED,
    FinishedState,
    LabelSums,
    RunningState,
    State,
    merge,
)
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.containers import as_matrix
from fastmetrics._inputs.findings import Findings
from fastmetrics._inputs.groups import (
    Groups,
    check_group_count,
    read_groups,
)
from fastmetrics._inputs.keys import in_order
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._jit.payoff import begin_job
from fastmetrics._support.limits import without_collecting
from fastmetrics._support.types import Array, Data


@dataclass
class _SliceTotals:
    """All that has been measured of the slices of some rows, in a form that merges.

    Attributes
    ----------
    keys
        The groups, in order.
    by_group
        The totals that are arrays over all the groups.
    copied
        Each slice's state from the general route. There are none if no statistic took that.
    findings
        The signs and the forms, which hold for every slice.
    """

    keys: list[Any]
    by_group: GroupTotals
    copied: list[State]
    census: GroupCensus
    findings: Findings

    def one_by_one(self, batch: Batch) -> "_SliceTotals":
        """Return the same totals with none left in arrays."""
        states = self.copied or [State(batch.target, batch.space, {})] * len(self.keys)
        copied = [
            state.with_totals(_of_group(self.by_group, group)) for group, state in enumerate(states)
        ]
        return replace(self, by_group={}, copied=copied)


def _of_group(by_group: GroupTotals | GroupResults, group: int) -> dict[str, Any]:
    """Return one group's totals or results by name. A count for a note is lacking while it is 0."""
    own = {name: of_all.of(group) for name, of_all in by_group.items()}
    return {
        name: total
        for name, total in own.items()
        if not name.startswith(NOTED) or total.values.any()
    }


class SliceStates(Sequence[FinishedState]):
    """The finished state of each slice, which is put together when it is read.

    It holds none of the caller's rows.

    Attributes
    ----------
    keys
        The groups, in order.
    by_group
        The totals and results that are arrays over all the groups, by name.
    census
        The counts of each group's rows.
    signs
        The signs of the whole input, all of which every slice has.
    """

    def __init__(
        self,
        batch: Batch,
        plan: Plan,
        totals: _SliceTotals,
        finished: GroupResults,
        labels: SliceLabels | None,
    ) -> None:
        self.keys = totals.keys
        self.by_group: GroupResults = {**totals.by_group, **finished}
        self.census = totals.census
        self.signs = totals.findings.signs
        self._forms = totals.findings.forms
        self._batch = batch.without_data()
        self._plan = plan
        self._totals = totals.by_group
        self._finished = finished
        self._labels = labels
        self._states: dict[int, FinishedState] = {}
        with without_collecting():
            while totals.copied:  # Any scores that were kept are let go in turn.
                state = totals.copied.pop()
                self._finish(len(totals.copied), state)

    def __len__(self) -> int:
        return len(self.keys)

    @overload
    def __getitem__(self, position: int) -> FinishedState: ...

    @overload
    def __getitem__(self, position: slice) -> list[FinishedState]: ...

    def __getitem__(self, position: int | slice) -> FinishedState | list[FinishedState]:
        if isinstance(position, slice):
            return [self[group] for group in range(len(self))[position]]
        group = range(len(self))[position]
        if group not in self._states:
            batch = self._batch if self._labels is None else self._labels.batch_of(group)
            self._finish(group, State(batch.target, batch.space, {}))
        return self._states[group]

    def _finish(self, group: int, copied: State) -> None:
        """Make and keep a slice's state, given what the general route has measured of it."""
        state = copied.with_totals(_of_group(self._totals, group))
        state.findings = Findings(self.signs, self.census.of(group), self._forms)
        finished = finish(state, self._plan, self._batch.options)
        finished.results |= _of_group(self._finished, group)
        self._states[group] = finished


def measure_slices(batch: Batch, plan: Plan, groups: Groups | Matrix) -> dict[Any, FinishedState]:
    """Return, by its key, what `measure` would give for each group's rows alone."""
    states = slice_states(batch, plan, groups)
    with without_collecting():
        return dict(zip(states.keys, states, strict=True))


def slice_states(
    batch: Batch, plan: Plan, groups: Groups | Matrix, *, counts_positives: bool = False
) -> SliceStates:
    """Measure every slice. Groups that Dask computes are given as a matrix.

    With `counts_positives`, the census has each group's true cells too.
    """
    batch = plan.accept(batch)
    start = partial(_SliceMeasuring, plan=plan, counts_positives=counts_positives)
    # Lists are in this process, and a slice's labels must be known before its rows are measured.
    if (is_lazy(batch) or isinstance(groups, Matrix)) and not _has_lists(batch):
        totals = _slices_on_workers(batch, plan, groups, start)
        return SliceStates(batch, plan, totals, finished={}, labels=None)

    if isinstance(groups, Matrix):
        groups = read_groups(groups, batch, allows_several=True)
    measuring = start(batch, groups, may_finish=True)
    totals = measuring.totals()
    needs_labels = batch.space.follows_rows and not totals.copied
    labels = SliceLabels(batch, groups) if needs_labels else None
    return SliceStates(batch, measuring.unfinished, totals, measuring.results(), labels)


def _has_lists(batch: Batch) -> bool:
    return batch.space.follows_rows and batch.scores.sparse


def _check_size(batch: Batch, plan: Plan, groups: int) -> None:
    """Refuse so many groups that their totals could not be held."""
    labels = batch.space.width if plan.has_totals_by_label else None
    check_group_count(groups, max(labels or 1, plan.least_size(batch.space, batch.options)))


def _slices_on_workers(
    batch: Batch, plan: Plan, groups: Groups | Matrix, start: Callable[..., "_SliceMeasuring"]
) -> _SliceTotals:
    work = partial(_slices_of_part, start)
    merge_parts = partial(_merge_slices, batch.without_data(), plan)
    if isinstance(groups, Matrix):
        return on_workers(batch, work, merge_parts, groups)
    _check_size(batch, plan, len(groups.keys))
    by_code = on_workers(batch, work, merge_parts, as_matrix(groups.codes, "groups"))
    return replace(by_code, keys=[groups.keys[code] for code in by_code.keys])


def _slices_of_part(
    start: Callable[..., "_SliceMeasuring"], part: Batch, groups: Data
) -> _SliceTotals:
    return start(part, read_groups(groups, part, allows_several=True), may_finish=False).totals()


def _merge_slices(batch: Batch, plan: Plan, parts: Sequence[_SliceTotals]) -> _SliceTotals:
    """Return the totals of the slices of several parts, each of which has only some groups."""
    keys = in_order({key for part in parts for key in part.keys})
    _check_size(batch, plan, len(keys))
    routes = {frozenset(_lasting_names(part.by_group)) for part in parts}
    if len(routes) > 1:  # Some blocks are sparse, and others dense.
        parts = [part.one_by_one(batch) for part in parts]

    number_of = {key: number for number, key in enumerate(keys)}
    by_name: dict[str, list[tuple[Array, GroupTotal]]] = {}
    copied: dict[int, list[State]] = {}
    censuses = []
    for part in parts:
        numbers = np.fromiter(map(number_of.__getitem__, part.keys), np.intp)
        censuses.append((numbers, part.census))
        for name, total in part.by_group.items():
            by_name.setdefault(name, []).append((numbers, total))
        for number, state in zip(numbers.tolist(), part.copied, strict=False):
            copied.setdefault(number, []).append(state)
    return _SliceTotals(
        keys=keys,
        by_group={
            name: type(alike[0][1]).merge(alike, len(keys)) for name, alike in by_name.items()
        },
        copied=[merge(copied[number]) for number in sorted(copied)],
        census=GroupCensus.merge(censuses, len(keys)),
        findings=Findings.merge([part.findings for part in parts]),
    )


def _lasting_names(totals: GroupTotals) -> list[str]:
    return [name for name in totals if not name.startswith(NOTED)]


class _SliceMeasuring:
    """One pass over a batch for all its slices, which is made on construction.

    With `may_finish`, no more rows will be merged in, so a statistic may give results at once.
    `unfinished` is then the plan of the others.
    """

    def __init__(
        self, batch: Batch, groups: Groups, *, plan: Plan, may_finish: bool, counts_positives: bool
    ) -> None:
        batch = shortlisted(batch, plan)
        self._batch = batch
        self._keys = groups.keys
        self._accumulators: list[GroupAccumulator] = []
        self._finishers: list[GroupFinisher] = []
        self._observer = Observer(batch, plan, may_use_totals=False)
        self._counter = GroupCounter(batch, len(groups.keys), counts_positives=counts_positives)
        self._sums: dict[int, RunningState] = {}
        _check_size(batch, plan, len(groups.keys))
        begin_job(batch.cells)

        unfinished = [each for each in plan if not (may_finish and self._starts_finisher(each))]
        self.unfinished = Plan(*unfinished)
        self._copying = Plan(*(each for each in unfinished if not self._starts_accumulator(each)))
        slices = SliceCopies(batch, groups) if self._copying else None
        for as_read in blocks_of(batch, as_read=True):
            if slices is not None:
                self._add_copies(slices, as_read)
            block = batch.without_excluded(as_read)
            codes = codes_of(block, batch, groups)
            for accumulator in self._accumulators:
                accumulator.add(block, codes)
            for finisher in self._finishers:
                finisher.add(block, codes)
            self._observer.add_signs(block)
            self._counter.add(as_read, block, codes)

    def _starts_finisher(self, statistic: Statistic) -> bool:
        if self._batch.space.follows_rows or not isinstance(statistic, FinishesByGroup):
            return False
        finisher = statistic.start_finishing_groups(self._batch, len(self._keys))
        if finisher is not None:
            self._finishers.append(finisher)
        return finisher is not None

    def _starts_accumulator(self, statistic: Statistic) -> bool:
        if not isinstance(statistic, SumsByGroup) or self._needs_own_labels(statistic):
            return False
        accumulator = statistic.start_groups(self._batch, len(self._keys))
        if accumulator is not None:
            self._accumulators.append(accumulator)
        return accumulator is not None

    def _needs_own_labels(self, statistic: Statistic) -> bool:
        """Return whether a slice lacks labels of the whole, and its totals could show that."""
        batch = self._batch
        if not batch.space.follows_rows:
            return False
        if statistic.has_totals_by_label or not statistic.traits.reads_only_choices:
            return True
        may_empty_rows = batch.target.marker is not None or batch.options.omit_nan
        return may_empty_rows or not _has_lists(batch)

    def _add_copies(self, slices: SliceCopies, block: Block) -> None:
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

    def totals(self) -> _SliceTotals:
        """Return what each slice adds up to."""
        by_group: GroupTotals = {}
        for accumulator in self._accumulators:
            by_group |= accumulator.totals()
        with without_collecting():
            copied = [self._sums.pop(group).value() for group in sorted(self._sums)]
        states = [state for state in copied if state is not None]
        findings = self._observer.findings({})
        signs = findings.signs.union(*{state.findings.signs for state in states})
        census = self._counter.census()
        return _SliceTotals(self._keys, by_group, states, census, findings._replace(signs=signs))

    def results(self) -> GroupResults:
        """Return the results that are finished already."""
        results: GroupResults = {}
        for finisher in self._finishers:
            results |= finisher.results()
        return results
