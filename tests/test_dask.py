"""Dask arrays, on the local scheduler and on a cluster of processes."""

import os

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from distributed import Client, LocalCluster

import fastmetrics as fm
from tests.problems import names_for
from tests.support import assert_values

RANDOM = np.random.default_rng(0)
TRUTH = (RANDOM.random((1000, 12)) < 0.2).astype(np.uint8)
SCORES = RANDOM.random(TRUTH.shape, np.float32).round(2)
WEIGHTS = RANDOM.random(1000)
PROPENSITY = {"inverse_propensity": 1 + RANDOM.random(12)}


def lazy(array, *chunks):
    return da.from_array(array, chunks)


@pytest.fixture
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize(
    "sides",
    [
        (lazy(TRUTH, 70, 5), lazy(SCORES, 45, 7), lazy(WEIGHTS, 300)),
        (TRUTH, lazy(SCORES, 300, 12), WEIGHTS),
        (scipy.sparse.csr_array(TRUTH), lazy(SCORES, (0, 400, 0, 600), 12), WEIGHTS),
        (lazy(TRUTH, 300, 12).map_blocks(scipy.sparse.csr_array), pd.DataFrame(SCORES), WEIGHTS),
        (lazy(TRUTH, 300, 12)[lazy(WEIGHTS, 300) >= 0], SCORES, WEIGHTS),
    ],
)
def test_the_whole_catalog(sides):
    expected = fm.evaluate(
        TRUTH, SCORES, names_for("multilabel"), **PROPENSITY, sample_weight=WEIGHTS
    )
    assert_values(
        fm.evaluate(*sides[:2], names_for("multilabel"), **PROPENSITY, sample_weight=sides[2]),
        expected,
    )


def test_class_ids_that_grow_and_a_second_column():
    ids = np.arange(1000) // 40
    expected = fm.confusion(ids, ids[::-1], task="multiclass")
    assert fm.confusion(lazy(ids, 90), lazy(ids[::-1], 70), task="multiclass") == expected
    expected = fm.confusion(TRUTH[:, 0], SCORES[:, 1])
    assert fm.confusion(TRUTH[:, 0], lazy(SCORES[:, :2], 90, 1), task="binary") == expected


def test_frames_are_matched_by_name():
    truth, scores = (pd.DataFrame(a, columns=list("abcdefghijkl")) for a in (TRUTH, SCORES))
    frames = (
        dd.from_pandas(truth, npartitions=3),
        dd.from_pandas(scores.iloc[:, ::-1], npartitions=4),
    )
    assert fm.confusion(*frames) == fm.confusion(truth, scores)


def test_an_error_names_the_first_row_of_the_whole_array():
    scores = SCORES.copy()
    scores[[777, 778, 950], [9, 0, 0]] = np.nan
    with pytest.raises(ValueError, match="y_score has NaN at row 777, column 9"):
        fm.confusion(lazy(TRUTH, 70, 5), lazy(scores, 45, 7))


def test_blocks_that_lie_about_their_shape():
    with pytest.raises(ValueError, match="lack the shape they declare"):
        fm.confusion(TRUTH, lazy(SCORES, 500, 12).map_blocks(lambda block: block[1:]))


def test_blocks_that_change_between_passes():
    scores = lazy(SCORES, 500, 12).map_blocks(lambda block: RANDOM.random(block.shape), dtype=float)
    with pytest.raises(ValueError, match="changed between the two passes"):
        fm.evaluate(TRUTH, scores, ["roc_auc"])


def test_progress(capsys):
    fm.confusion(TRUTH, lazy(SCORES, 500, 12), progress=True)
    assert "100%" in capsys.readouterr().err


def test_a_worker_killed_in_mid_run(client, tmp_path, capsys):
    def die_once(block, block_id=None):
        if block_id[0] == 12 and not (tmp_path / "died").exists():
            (tmp_path / "died").write_text(str(os.getpid()))
            os._exit(1)
        return block

    scores = lazy(SCORES, 50, 12).map_blocks(die_once, meta=SCORES[:0])
    report = fm.evaluate(
        lazy(TRUTH, 70, 5), scores, names_for("multilabel"), **PROPENSITY, progress=True
    )
    assert_values(report, fm.evaluate(TRUTH, SCORES, names_for("multilabel"), **PROPENSITY))
    assert int((tmp_path / "died").read_text()) != os.getpid()
    assert "100%" in capsys.readouterr().err

    def layer_started():
        from numba.np.ufunc import parallel

        return parallel._is_initialized

    assert fm.confusion(*[da.ones((20_000, 500), chunks=10_000)] * 2).accuracy() == 1
    assert not any(client.run(layer_started).values())


def test_an_empty_frame_is_refused_as_an_empty_array_is():
    empty = dd.from_pandas(pd.Series([], dtype=float), npartitions=1)
    with pytest.raises(ValueError, match="threshold") as of_array:
        fm.evaluate(np.eye(3), np.eye(3), ["f1_macro"], threshold=np.empty(0))
    with pytest.raises(ValueError, match="threshold") as of_frame:
        fm.evaluate(np.eye(3), np.eye(3), ["f1_macro"], threshold=empty)
    assert str(of_frame.value) == str(of_array.value)
