"""The ways of reading memory give one result, and the faster one is kept."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastmetrics as fm
from fastmetrics._jit import pacing
from tests import naive
from tests.support import assert_counts, randoms

LARGE = 1 << 30
SHAPES = [(3, 70), (700, 9), (300, 130), (70_000, 1), (20_000, 2)]


@pytest.mark.parametrize("faster", pacing.WAYS)
def test_the_faster_way_wins_despite_one_slow_trial(faster):
    clock = [0.0]
    taken = []

    def read(way):
        clock[0] += 1 if way == faster and way in taken else 2
        clock[0] += 100 if way == faster and way not in taken else 0  # It compiles.
        taken.append(way)
        return 7

    with mock.patch.object(pacing.time, "perf_counter", side_effect=lambda: clock[0]):
        faults = {pacing.with_best_streams(("test", faster), LARGE, read) for _ in range(20)}
    assert faults == {7}
    assert set(taken[:2]) == set(pacing.WAYS)
    assert taken[-10:] == [faster] * 10


@given(randoms, st.sampled_from(SHAPES), st.sampled_from(pacing.WAYS), st.sampled_from("CF"))
def test_each_way_counts_as_the_reference(random, shape, way, order):
    truth = np.array(random.random(shape) < 0.3, order=order)
    scores = np.array(random.random(shape), np.float32, order=order)
    chooser = "fastmetrics._families.counts.by_label.with_best_streams"
    with mock.patch(chooser, lambda job, nbytes, read: read(way)):
        counts = fm.confusion(truth, scores, task="multilabel")
    kept = np.ones(shape, bool)
    assert_counts(counts, naive.tally(truth, scores >= 0.5, kept, np.ones(shape[0], int)))


@given(randoms, st.sampled_from(SHAPES), st.booleans())
def test_each_way_has_the_references_log_loss(random, shape, is_one_stream):
    truth = random.random(shape) < 0.3
    scores = random.uniform(0.001, 0.999, shape)
    preference = "fastmetrics._families.probability.cells.prefers_one_stream"
    with mock.patch(preference, return_value=is_one_stream):
        found = fm.evaluate(truth, scores, "log_loss", task="multilabel")["log_loss"]
    assert found == pytest.approx(-np.log(np.where(truth, scores, 1 - scores)).mean(), rel=1e-12)
