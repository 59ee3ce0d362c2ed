"""Kinds of truth that the generator of problems does not draw give one value on every route.

Their own tests hold `evaluate` to a reference. Here every other route is held to `evaluate`.
"""

from typing import NamedTuple

import dask.array as da
import numpy as np
import pytest

import fastmetrics as fm

ROWS = 240


class Job(NamedTuple):
    truth: np.ndarray
    scores: np.ndarray
    metrics: list
    options: dict
    weights: np.ndarray | None = None

    def keywords(self, rows=slice(None)):
        return {"sample_weight": None if self.weights is None else self.weights[rows]}

    def expected(self, rows=slice(None)):
        sides = self.truth[rows], self.scores[rows]
        report = fm.evaluate(*sides, self.metrics, **self.options, **self.keywords(rows))
        return pytest.approx(list(report.values()), rel=1e-9)


def ordered_classes(random):
    truth = random.integers(5, size=ROWS)
    guesses = np.clip(truth + random.integers(-1, 2, ROWS), 0, 4)
    return Job(truth, guesses, ["kappa_linear", "kappa_quadratic"], {})


def large_numbers(random):
    truth = 1e9 + random.normal(size=(ROWS, 2))
    return Job(truth, random.normal(truth, 0.5), ["mse", "rmse", "mae", "r2", "r2_metric"], {})


def soft_labels(random):
    truth = random.random(ROWS)
    chances = random.normal(truth, 0.1).clip(0.01, 0.99)
    return Job(truth, chances, ["log_loss", "brier"], {"soft_labels": True})


def tags(random):
    truth, noise = random.integers(5, size=(2, ROWS, 9))
    guesses = np.where(random.random(truth.shape) < 0.8, truth, noise)
    truth[random.random(truth.shape) < 0.1] = -100
    metrics = ["entity_f1", "entity_precision_macro", "entity_recall_weighted"]
    options = {"label_names": ["O", "B-A", "I-A", "B-B", "I-B"], "ignore_index": -100}
    return Job(truth, guesses, metrics, options)


@pytest.fixture(params=[False, True], ids=["plain", "weighted"])
def weights(request):
    return np.random.default_rng(1).integers(1, 4, ROWS) if request.param else None


@pytest.fixture(params=[ordered_classes, large_numbers, soft_labels, tags])
def job(request, weights):
    return request.param(np.random.default_rng(0))._replace(weights=weights)


def test_batches_a_checkpoint_and_a_merge(job, tmp_path):
    first, second = (fm.Evaluator(job.metrics, **job.options) for _ in range(2))
    for running, rows in (first, slice(7)), (first, slice(7, 100)), (second, slice(100, None)):
        running.update(job.truth[rows], job.scores[rows], **job.keywords(rows))
    second.save(tmp_path / "second.npz")
    first.merge(fm.Evaluator.load(tmp_path / "second.npz"))
    assert list(first.result().values()) == job.expected()


def test_whole_weights_are_repeated_rows(job):
    rows = np.arange(ROWS).repeat(1 if job.weights is None else job.weights)[::-1]
    report = fm.evaluate(job.truth[rows], job.scores[rows], job.metrics, **job.options)
    assert list(report.values()) == job.expected()


@pytest.mark.parametrize("on_dask", [False, True])
def test_slices(job, on_dask):
    keys = np.arange(ROWS) % 3
    sides = [job.truth, job.scores]
    if on_dask:
        sides = [da.from_array(side, chunks=(50, *side.shape[1:])) for side in sides]
    result = fm.table(*sides, job.metrics, by=keys, **job.options, **job.keywords())
    for key, values in enumerate(np.reshape(result["value"], (3, -1))):
        assert list(values) == job.expected(keys == key)


@pytest.mark.filterwarnings("ignore::fastmetrics.ReadingWarning")  # The interval has no width.
def test_a_fixed_resample(job):
    rows = np.random.default_rng(2).integers(ROWS, size=ROWS)
    intervals = fm.bootstrap(
        job.truth, job.scores, job.metrics, resamples=[rows, rows], **job.options, **job.keywords()
    )
    assert [interval.low for interval in intervals.values()] == job.expected(rows)
