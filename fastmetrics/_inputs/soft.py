"""Truth that holds probabilities, which `soft_labels` asks for.

Only the losses read it. Its `Cells` are dense, and have the probabilities as their `grades`. Their
0/1 truth says which are at least a half, and serves only the search for signs of a misreading.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fastmetrics._inputs.block import Block, Cells, dense
from fastmetrics._inputs.caveats import FEWEST_ROWS, SUM_TOLERANCE
from fastmetrics._inputs.conflicts import Fact
from fastmetrics._inputs.conversion import Conversion
from fastmetrics._inputs.faults import Search
from fastmetrics._inputs.findings import NO_SIGNS, NOT_ONE_HOT, SOFT_CLASSES, Signs
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._inputs.rows import widen
from fastmetrics._inputs.target import CellTarget, Converted, LeftOut
from fastmetrics._support.errors import CellError, option, say
from fastmetrics._support.types import MULTICLASS, MULTILABEL, Array

_RULE = "Soft labels must be from 0 to 1. Divide votes or percentages by their total."
_RULE_OF_CLASSES = say(
    "The soft labels of a multiclass row must sum to 1. Divide them by their sum, or if each label "
    "stands by itself, pass ",
    option("task", MULTILABEL),
    ".",
)


@dataclass(frozen=True)
class SoftTarget(CellTarget):
    """Truth with a probability in each cell. On the multiclass task, each row sums to 1."""

    def facts(self, truth: Matrix, scores: Matrix) -> dict[str, str]:
        """Return what holds of these sides, for the table of conflicts."""
        facts = super().facts(truth, scores)
        facts[Fact.SOFT_TRUTH] = ""
        if self.ignored:
            facts["ignore_index"] = ""
        if scores.sparse and not scores.is_vector:
            facts[Fact.SPARSE_SCORES] = ""
        if self.task == MULTICLASS and scores.is_vector:
            facts[Fact.PREDICTED_IDS] = scores.argument
        return facts

    @property
    def leaves_out_rows(self) -> bool:
        """Whether a row is one observation."""
        return self.task != MULTILABEL

    def left_out(self, as_read: Block, block: Block) -> dict[str, LeftOut]:
        """Return what a block leaves out. Only NaN leaves out a multiclass row."""
        if self.task != MULTICLASS:
            return super().left_out(as_read, block)
        if not block.omit_nan:
            return {}
        has_nan = np.isnan(widen(dense(block.truth))) | np.isnan(widen(dense(block.scores)))
        is_missing = np.asarray(has_nan.any(axis=1))
        return {
            "missing": is_missing if block.weights is None else is_missing & (block.weights > 0)
        }

    def needs_softmax(self, from_logits: bool) -> bool:
        """Return whether the scores are logits that are relative to their row."""
        return from_logits and self.task == MULTICLASS

    def hidden_by(self, mask: Array) -> Array:
        """Return the cells of a mask, or on the multiclass task all those of their rows."""
        if self.task != MULTICLASS:
            return mask
        return np.broadcast_to(mask.any(axis=1, keepdims=True), mask.shape)

    def faults(self, search: Search) -> Iterator[CellError]:
        """Yield the first truth that is no probability or distribution, and the first bad score."""
        truth = search.truth
        is_shown = True if search.hidden is None else ~search.hidden
        is_bad = truth.outside_unit() & ~self._is_ignored(truth.values)
        is_bad |= truth.is_nan & (not search.omit_nan)
        yield from truth.first(is_bad & is_shown, lambda value: _RULE)
        yield from self._faults_of_scores(search)
        if self.task != MULTICLASS:
            return
        sums = np.bincount(truth.row_of_each, truth.values, truth.rows)
        is_off = abs(sums - 1) > SUM_TOLERANCE
        if search.hidden is not None:
            is_off &= ~search.hidden.reshape(truth.rows, -1).any(axis=1)
        if is_off.any():
            row = int(is_off.argmax())
            yield CellError(truth.argument, row, None, f"a sum of {sums[row]:g}", _RULE_OF_CLASSES)

    def is_read_in_place(self, block: Block) -> bool:
        """Return False, since both sides are copied as float64."""
        return False

    def to_cells(self, block: Block, how: Conversion) -> Converted:
        """Return the checked cells of the rows that count. One left out has a NaN score."""
        truth = widen(dense(block.truth)).astype(np.float64, order="C")
        scores = widen(dense(block.scores)).astype(np.float64, order="C")
        is_left_out = self._is_ignored(truth)
        if block.omit_nan:
            is_left_out |= np.isnan(truth) | np.isnan(scores)
        is_left_out = self.hidden_by(is_left_out)
        is_valid = (truth >= 0) & (truth <= 1) & ~np.isnan(scores)
        if self.task == MULTICLASS:
            is_valid &= abs(truth.sum(axis=1, keepdims=True) - 1) <= SUM_TOLERANCE
        if not (is_valid | is_left_out).all():
            how.complain()
        truth[is_left_out] = 0
        scores[is_left_out] = np.nan

        kept = ~np.asarray(is_left_out.all(axis=1))
        weights = block.weights
        if weights is not None:
            kept &= weights > 0
            weights = weights[kept]
        if not kept.all():
            truth = truth[kept]
            scores = scores[kept]
        labels = scores.shape[1]
        is_likely = (truth >= 0.5).view(np.uint8)
        cells = Cells(is_likely.ravel(), scores.ravel(), weights, labels, labels)
        cells.grades = truth.ravel()
        return Converted(cells, kept, is_checked=True)


def signs_of_distributions(sample: Cells) -> Signs:
    """Return whether the soft labels of every row of a multilabel sample sum to 1."""
    assert sample.grades is not None
    sums = sample.grades.reshape(-1, sample.labels).sum(axis=1)
    if (abs(sums - 1) > SUM_TOLERANCE).any():
        return frozenset([NOT_ONE_HOT])
    return frozenset([SOFT_CLASSES]) if len(sums) >= FEWEST_ROWS else NO_SIGNS
