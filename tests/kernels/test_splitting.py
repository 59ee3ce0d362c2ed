"""Counting by splits, on any CPU, against a sort."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastmetrics._families.ranking.kernels.splitting import count_by_splitting, splitting_room
from fastmetrics._jit.launcher import kernel
from fastmetrics._support.types import Array
from tests.kernels.test_buckets import SPREADS, dtypes
from tests.support import around, randoms


@kernel("tallies", "workspace")
def split(thread, threads, scores: Array, pivots: Array, tallies: Array, workspace: Array):
    count_by_splitting(scores, pivots, len(pivots), tallies, workspace)
    return 0


def check(scores, pivots):
    tallies = np.ones(2 * len(pivots), np.int64)
    split(1, scores, pivots, tallies, np.full(splitting_room(len(pivots), len(scores)), -7, "i4"))
    ordered = np.sort(scores)
    running = np.column_stack([ordered.searchsorted(pivots, side) for side in ("left", "right")])
    np.testing.assert_array_equal(tallies - 1, np.diff(running.ravel(), prepend=0))


@given(
    randoms,
    around(1, 64, 257, 1024, 30_000),
    around(16, 32, 700, 9000),
    st.sampled_from(list(SPREADS)),
    st.sampled_from([-4, 0, 4]),
    dtypes,
)
def test_tallies_are_those_of_a_sort(random, cells, pivots, spread, shift, dtype):
    with np.errstate(over="ignore"):
        drawn = SPREADS[spread](random.normal(size=pivots), random).astype(dtype)
        scores = SPREADS[spread](random.normal(shift, size=cells), random).astype(dtype)
    scores = np.where(random.random(cells) < 0.2, random.choice(drawn, cells), scores)
    scores[random.random(cells) < random.choice([0, 0.1, 0.9])] = np.nan
    check(scores, np.unique(drawn))


def test_a_series_that_is_split_in_several_runs():
    scores = np.random.default_rng(0).random(2_100_000, np.float32)
    check(scores, np.unique(scores[::50]))
