"""A statistic that is defined outside the package gets everything that the engine offers."""

import pickle
from dataclasses import dataclass
from functools import partial
from unittest import mock

import dask.array as da
import numpy as np
import pytest

import fastmetrics as fm
from fastmetrics._engine.metric import Metric, Score
from fastmetrics._engine.statistic import Plan, Statistic
from tests.support import small_blocks


@dataclass
class Highest:
    """A total that merges by maximum, as none in the package does."""

    kind = "highest"
    values: np.ndarray
    size, weight = 1, 0.0

    @classmethod
    def merge(cls, totals):
        return cls(np.max([total.values for total in totals], axis=0))

    def to_arrays(self):
        return {"values": self.values}


class Watching:
    highest = -np.inf

    def add(self, piece):
        cells = piece.checked_cells()
        self.highest = cells.scores[cells.truth == 0].max(initial=self.highest)

    def totals(self):
        return {"worst_false": Highest(np.array([self.highest], float))}


@dataclass(frozen=True)
class WorstFalse(Statistic):
    """The highest score of a false cell."""

    def start(self, batch):
        return Watching()

    def restore(self, stored):
        return {"worst_false": Highest(stored.arrays("worst_false", Highest)["values"])}


def read_highest(state, zero_division):
    return Score(float(state["worst_false"].values[0]))


WORST = Metric(Plan(WorstFalse()), read_highest, higher_is_better=False, is_ratio=False)
METRICS = {"worst": WORST, "f1": "f1"}
RANDOM = np.random.default_rng(0)
TRUTH, SCORES = RANDOM.random((3000, 4)) < 0.5, RANDOM.random((3000, 4))


def expected(rows=slice(None)):
    f1 = fm.confusion(TRUTH[rows], SCORES[rows]).f1()
    return {"worst": SCORES[rows][~TRUTH[rows]].max(), "f1": f1}


@pytest.mark.parametrize("wrap", [np.asarray, partial(da.from_array, chunks=700)])
def test_one_call_and_slices(wrap):
    groups = np.arange(3000) % 3
    with small_blocks():
        assert fm.evaluate(TRUTH, wrap(SCORES), METRICS) == expected()
        found = fm.evaluate_by(groups, TRUTH, wrap(SCORES), METRICS)
    assert found == {group: expected(groups == group) for group in range(3)}


def test_merging_and_checkpoints(tmp_path):
    first, second = fm.Evaluator(METRICS), fm.Evaluator(METRICS)
    first.update(TRUTH[:10], SCORES[:10])
    first.update(TRUTH[10:20], SCORES[10:20])
    second.update(TRUTH[20:], SCORES[20:])
    first.merge(pickle.loads(pickle.dumps(second)))
    first.save(tmp_path / "run.npz")
    loaded = fm.Evaluator.load(tmp_path / "run.npz", metrics={"worst": WORST})
    assert loaded.result() == expected()
    assert loaded.last_batch() == expected(slice(10, 20))


def test_resampling():
    drawn = RANDOM.integers(0, 3000, (40, 25))
    with small_blocks():
        found = fm.bootstrap(TRUTH, SCORES, METRICS, resamples=drawn)["worst"]
    values = [expected(rows)["worst"] for rows in drawn]
    assert found[1:] == pytest.approx(np.quantile(values, [0.025, 0.975]))


def test_equal_statistics_are_measured_once():
    with mock.patch.object(WorstFalse, "start", side_effect=lambda batch: Watching()) as start:
        fm.evaluate(TRUTH, SCORES, {"a": WORST, "b": Metric(Plan(WorstFalse()), read_highest)})
    assert start.call_count == 1
