import json
from contextlib import nullcontext
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import scipy.sparse

import fastmetrics as fm
from fastmetrics import chalearn

CASES = json.loads((Path(__file__).parent / "cases" / "chalearn.json").read_text())
KNOWN = [
    pytest.param(case, name, id=f"{case['name']}-{name}")
    for case in CASES
    for name in case["expected"]
]
SCORES = np.array([[0.2, 0.7, 0.1], [0.4, 0.4, 0.2], [0.6, 0.1, 0.9], [0.1, 0.8, 0.1]])
IDS = np.array([1, 1, 2, 0])


@pytest.mark.parametrize(("case", "name"), KNOWN)
def test_known_values(case, name):
    expected = case["expected"][name]
    with nullcontext() if expected is not None else pytest.warns(UserWarning, match="is NaN"):
        value = getattr(chalearn, name)(case["solution"], case["prediction"], case["task"])
    assert value == pytest.approx(np.nan if expected is None else expected, abs=1e-12, nan_ok=True)


@pytest.mark.parametrize("form", [np.array, np.float16, scipy.sparse.csr_array, da.from_array])
def test_auc_takes_minus_one_for_false(form):
    assert chalearn.auc_metric(form(np.array([[-1, 1], [1, -1]])), [[0, 1], [1, 1]]) == 0.5


def test_regression_refuses_what_is_not_finite_and_warns_of_a_constant():
    with pytest.raises(ValueError, match=r"prediction has inf at row 1.*sanitize_array"):
        chalearn.r2_metric([1, 2], [1, np.inf])
    with pytest.warns(UserWarning, match="constant"):
        assert chalearn.a_metric([0.1] * 3, [0.1, 0.2, 0.3]) == -np.inf


@pytest.mark.parametrize("task", [2, np.int64(2), "multiclass", "multiclass.classification"])
def test_ways_to_name_a_task(task):
    assert chalearn.acc_metric(np.eye(3)[IDS], SCORES, task) == pytest.approx(0.25)
    assert chalearn.acc_metric(IDS, SCORES, task) == pytest.approx(0.25)


@pytest.mark.parametrize("task", [0, 5, "multi", None, 2.5])
def test_an_unknown_task_is_an_error(task):
    with pytest.raises(ValueError, match="task must be"):
        fm.f1_metric([1], [1], task)


def test_the_binary_task_thresholds_each_column():
    assert chalearn.acc_metric(np.eye(3)[IDS], SCORES) == pytest.approx(1 / 3)


def test_a_vector_beside_two_columns_reads_the_second():
    assert fm.f1_metric([0, 1], [[0.9, 0.1], [0.9, 0.6]]) == 1


def test_errors_use_these_functions_argument_names():
    with pytest.raises(ValueError, match="prediction has NaN at row 1, column 0"):
        fm.f1_metric([0, 1], [0.1, np.nan])


def test_binarize_predictions():
    assert chalearn.binarize_predictions(SCORES, 2).argmax(axis=1).tolist() == [1, 0, 2, 1]
    np.testing.assert_array_equal(chalearn.binarize_predictions(SCORES, 3), SCORES >= 0.5)
    with pytest.raises(ValueError, match="NaN at row 1"):
        chalearn.binarize_predictions([0.1, np.nan])


def test_acc_stat_order():
    truth, decisions = [0] * 3 + [1] * 7, [0, 1, 1] + [1] * 3 + [0] * 4
    assert chalearn.acc_stat(truth, decisions) == (1, 2, 3, 4)


def test_helpers_return_copies():
    solution, prediction = np.array([2.0, 4.0, 3.0]), np.array([np.inf, 3.0, 0.0])
    normalized = chalearn.normalize_array(solution, prediction)
    assert [side.tolist() for side in normalized] == [[0, 1, 1], [1, 0.5, 0]]
    assert chalearn.sanitize_array(prediction).tolist() == [3, 3, 0]
    assert (solution.tolist(), prediction.tolist()) == ([2, 4, 3], [np.inf, 3, 0])


def test_a_constant_solution_warns_and_changes_nothing():
    with pytest.warns(UserWarning, match="constant"):
        normalized = chalearn.normalize_array([2, 2], [0.5, 7])
    assert [side.tolist() for side in normalized] == [[2, 2], [0.5, 7]]
