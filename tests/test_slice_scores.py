"""Scores of all slices at once against separate calls, and what those may cost."""

import copy
import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastmetrics as fm
from fastmetrics._engine.slice_scores import score_slices
from fastmetrics._families.catalog import parse_metrics, plan_for, with_implied_task
from fastmetrics._inputs.arguments import read_batch
from fastmetrics._inputs.groups import read_groups
from fastmetrics._inputs.options import parse_options
from tests.problems import names_for, problems
from tests.support import assert_values, randoms, small_blocks

pytestmark = pytest.mark.filterwarnings("ignore")


def through_pickle(value):
    return pickle.loads(pickle.dumps(value))


def scored(groups, truth, scores, names, weights=None, zero_division=0.0, **options):
    metrics = parse_metrics(names)
    parsed = with_implied_task(parse_options(**options), metrics)
    batch = read_batch(truth, scores, weights, parsed)
    plan = plan_for(metrics, batch.options)
    return score_slices(batch, plan, metrics, read_groups(groups, batch), zero_division)


def assert_as_separate_calls(groups, truth, scores, names, weights=None, wrap=None, **options):
    found = scored(groups, truth, wrap(scores) if wrap else scores, names, weights, **options)
    for position, key in enumerate(found.keys):
        rows = groups == key
        own_weights = None if weights is None else weights[rows]
        alone = fm.evaluate(truth[rows], scores[rows], names, sample_weight=own_weights, **options)
        assert found.rows[position] == rows.sum()
        for name in names:
            expected = pytest.approx(alone[name], rel=1e-9, abs=1e-12, nan_ok=True)
            assert found.values[name][position] == expected, name
            assert found.undefined[name][position] == alone.undefined.get(name, 0), name
    return found


@given(problems(), st.sampled_from([0.0, 1.0, np.nan]), randoms)
def test_every_metric_equals_separate_calls(problem, zero_division, random):
    truth, scores, weights, options = problem
    options = options | {"zero_division": zero_division}
    groups = random.integers(0, 3, len(truth))
    names = names_for(options["task"])
    # One metric that must take the general route takes its whole family along.
    plain = [name for name in names if "=" not in name and not name.startswith(("ks", "cov"))]
    for some in names, plain:
        assert_as_separate_calls(groups, truth, scores, some, weights, **options)


CLASS_METRICS = ["accuracy", "specificity_macro", "f1_weighted", "mcc", "kappa", "bac_metric"]


@pytest.mark.parametrize("wrap", [None, lambda values: da.from_array(values, 70)])
@pytest.mark.parametrize("step", [1, 10**6])
def test_classes_that_only_some_blocks_and_groups_have(step, wrap):
    random = np.random.default_rng(0)
    truth, predicted = step * np.sort(random.integers(0, 6, (2, 300)))
    groups = np.arange(300) // 40 % 5
    with small_blocks():
        assert_as_separate_calls(
            groups, truth, predicted, CLASS_METRICS, wrap=wrap, task="multiclass"
        )


def test_a_heavy_row_or_group_costs_the_others_no_digits():
    random = np.random.default_rng(0)
    truth, predicted = random.integers(0, 3, (2, 90))
    groups = np.arange(90) % 3
    weights = np.array([1e-200, 1, 1e200])[groups] * random.random(90)
    weights[1] = 1e17
    assert_as_separate_calls(
        groups, truth, predicted, CLASS_METRICS[:2], weights, task="multiclass"
    )
    names = ["roc_auc", "average_precision", "mcc", "log_loss"]
    assert_as_separate_calls(groups, truth > 0, random.random(90), names, weights)


@pytest.mark.parametrize("wrap", [None, lambda values: da.from_array(values, (70, 2))])
def test_regression_far_from_zero(wrap):
    random = np.random.default_rng(0)
    groups = random.integers(0, 5, 300)
    truth = 1e9 * groups[:, None] + random.random((300, 2))
    truth[groups == 1, 0] = 0.1
    scores = truth + random.normal(0, 0.1, truth.shape)
    scores[::7, 1] = np.nan
    names = ["mse", "rmse", "mae", "r2", "r2_metric"]
    weights = random.random(300)
    assert_as_separate_calls(groups, truth, scores, names, weights, wrap, nan_policy="omit")


def test_positives_are_the_true_cells_that_count():
    groups = [0, 0, 0, 1, 1]
    weights = [2, 0, 1, 1, 1]
    scores = [0.1, 0.2, np.nan, 0.3, 0.4]
    found = scored(
        groups, [1, 1, 1, -1, 1], scores, "f1", weights, ignore_index=-1, nan_policy="omit"
    )
    assert found.positives.tolist() == [1, 1]
    cells = np.ones((5, 3), bool)
    assert scored(groups, cells, cells, "f1", weights).positives.tolist() == [6, 6]
    classes = [0, 1, 2, -1, 1]
    found = scored(groups, classes, [0] * 5, "f1", weights, task="multiclass", ignore_index=-1)
    assert found.positives.tolist() == [2, 1]


def test_lists_whose_ids_run_to_millions_cost_by_the_labels_in_use():
    random = np.random.default_rng(0)
    choices = random.integers(0, 8_800_000, (240, 10))
    truth = choices[np.arange(240), random.integers(0, 10, 240)][:, None]
    sides = fm.label_lists(truth.tolist()), fm.ranked(choices.tolist())
    groups = np.arange(240) % 20
    fm.evaluate_by(groups, *sides, "mrr@10")
    tracemalloc.start()
    reports = fm.evaluate_by(groups, *sides, "mrr@10")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100e6
    own = fm.label_lists(truth[3::20].tolist()), fm.ranked(choices[3::20].tolist())
    alone = fm.evaluate(*own, "mrr@10")
    assert reports[3]["mrr@10"] == pytest.approx(alone["mrr@10"])
    assert reports[3].reading == alone.reading
    interval = fm.bootstrap(*sides, "mrr@10", resamples=20, seed=0)["mrr@10"]
    assert interval.low < interval.value < interval.high


@pytest.mark.parametrize("use", [lambda report: report, copy.copy, through_pickle])
def test_each_of_many_reports_is_whole(use):
    random = np.random.default_rng(0)
    truth, scores, groups = random.random(400) < 0.3, random.random(400), np.arange(400) % 80
    names = ["f1", "roc_auc", "recall@fpr=0.2"]
    for key, report in fm.evaluate_by(groups, truth, scores, names).items():
        alone = fm.evaluate(truth[groups == key], scores[groups == key], names)
        report = use(report)
        assert str(dict(report.thresholds)) == str(dict(alone.thresholds))
        assert (report.notes, report.reading) == (alone.notes, alone.reading)
        assert_values(report, alone)
        assert type(report) is fm.Report
