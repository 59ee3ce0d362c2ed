"""Kernels that share each tile give what they give one after another."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastmetrics as fm
from fastmetrics._engine import stages
from tests.support import randoms

NAMES = ["f1", "precision@2", "ndcg@3", "log_loss", "brier", "roc_auc"]


@pytest.fixture(scope="module", autouse=True)
def sharing():
    with (
        mock.patch.multiple(stages, LEAST_STAGED_BYTES=0, TILE_BYTES=1, _FEWEST_TILE_ROWS=7),
        mock.patch.object(stages, "run_together", wraps=stages.run_together) as run_together,
    ):
        yield run_together


@given(
    randoms,
    st.sampled_from([(900, 3), (301, 70), (40, 600), (3000, 200)]),
    st.sampled_from([1, None]),
    st.sampled_from([{}, {"ignore_index": 2}]),
)
def test_values_are_those_of_separate_calls(sharing, random, shape, threads, options):
    truth = random.choice(3 if options else 2, shape).astype(np.uint8)
    scores = random.random(shape, np.float32)
    sharing.reset_mock()
    report = fm.evaluate(truth, scores, NAMES, threads=threads, **options)
    calls, tiles = sharing.call_args.args
    assert len(calls) == 3
    assert tiles > 4
    for name in NAMES:
        alone = fm.evaluate(truth, scores, [name], threads=threads, **options)[name]
        assert report[name] == pytest.approx(alone, rel=1e-12), name
    assert (report.per_label["support"] == (truth == 1).sum(axis=0)).all()


@pytest.mark.parametrize(
    ("side", "value"), [("y_true", 2), ("y_score", np.nan), ("y_score", 1.5)], ids=str
)
def test_a_bad_cell_in_any_tile_is_named(side, value):
    sides = {"y_true": np.zeros((500, 40), np.uint8), "y_score": np.zeros((500, 40), np.float32)}
    sides[side][123, 7] = value
    with pytest.raises(ValueError, match=f"{side} has .* at row 123, column 7"):
        fm.evaluate(*sides.values(), NAMES)
