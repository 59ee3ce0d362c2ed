"""Regression by every route, against exact arithmetic and scikit-learn."""

import json
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest

import fastmetrics as fm
from fastmetrics._cli.main import main

NAMES = ["mse", "rmse", "mae", "r2", "r2_metric", "a_metric"]


def exact_column(truth, predicted, weights):
    cells = [
        (Fraction(true), Fraction(score), Fraction(weight))
        for true, score, weight in zip(truth, predicted, weights, strict=True)
        if not (math.isnan(true) or math.isnan(score))
    ]
    total = sum(weight for _, _, weight in cells)
    mean = sum(true * weight for true, _, weight in cells) / total
    squared = sum((true - score) ** 2 * weight for true, score, weight in cells)
    absolute = sum(abs(true - score) * weight for true, score, weight in cells)
    r2 = 1 - squared / sum((true - mean) ** 2 * weight for true, _, weight in cells)
    a = 1 - absolute / sum(abs(true - mean) * weight for true, _, weight in cells)
    values = [squared / total, math.sqrt(squared / total), absolute / total, r2, r2, a]
    return [float(value) for value in values]


def exact(truth, predicted, weights=None, rows=slice(None)):
    """Return every metric of these rows, from fractions."""
    weights = np.ones(len(truth)) if weights is None else weights
    truth, predicted = (
        np.asarray(side, np.float64).reshape(len(side), -1)[rows].T.tolist()
        for side in (truth, predicted)
    )
    columns = [
        exact_column(*pair, weights[rows].tolist()) for pair in zip(truth, predicted, strict=True)
    ]
    return pytest.approx(dict(zip(NAMES, np.mean(columns, axis=0), strict=True)), rel=1e-11)


def near_a_billion(rows=90, columns=3):
    random = np.random.default_rng(0)
    truth = 1e9 + random.normal(size=(rows, columns)) / 100
    return truth, truth + random.normal(size=truth.shape) / 300


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("has_nan", [False, True])
def test_every_route_is_exact_near_a_billion(is_weighted, has_nan, tmp_path):
    truth, predicted = near_a_billion()
    random = np.random.default_rng(1)
    weights = random.integers(0, 5, 90) / 3 if is_weighted else None
    options = {"nan_policy": "omit"} if has_nan else {}
    if has_nan:
        truth[0] = truth[5, 1] = predicted[7, 2] = np.nan
    arguments = {"metrics": NAMES, "sample_weight": weights, **options}
    assert dict(fm.evaluate(truth, predicted, **arguments)) == exact(truth, predicted, weights)

    merged = fm.Evaluator(NAMES, **options)
    for rows in np.split(np.arange(90), [1, 2, 40]):
        part = fm.Evaluator(NAMES, task="regression", **options)
        part.update(truth[rows], predicted[rows], weights[rows] if is_weighted else None)
        part.save(tmp_path / "part.npz")
        merged.merge(fm.Evaluator.load(tmp_path / "part.npz"))
    report = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(merged)).result()))
    assert dict(report) == exact(truth, predicted, weights)

    groups = np.arange(90) % 4
    for key, report in fm.evaluate_by(groups, truth, predicted, **arguments).items():
        assert dict(report) == exact(truth, predicted, weights, groups == key)

    drawn = random.integers(0, 90, (3, 90))
    intervals = fm.bootstrap(truth, predicted, resamples=drawn, **arguments)
    for number, rows in enumerate(drawn):
        found = {name: interval.samples[number] for name, interval in intervals.items()}
        assert found == exact(truth, predicted, weights, rows)


def test_a_resample_that_misses_an_outlier_keeps_its_digits():
    truth, predicted = near_a_billion(columns=1)
    truth[0] = 0
    drawn = [np.arange(1, 90), np.arange(90), np.array([3, 3, 3])]
    samples = fm.bootstrap(truth, predicted, ["r2"], resamples=drawn)["r2"].samples
    assert samples[0] == pytest.approx(exact(truth, predicted, rows=drawn[0]).expected["r2"], 1e-11)
    assert samples[2] == 0


def test_dask():
    array = pytest.importorskip("dask.array")
    truth, predicted = near_a_billion()
    lazy = [array.from_array(side, chunks=(25, 3)) for side in (truth, predicted)]
    assert dict(fm.evaluate(*lazy, NAMES)) == exact(truth, predicted)
    groups = np.arange(90) % 2
    assert dict(fm.evaluate_by(groups, *lazy, NAMES)[1]) == exact(
        truth, predicted, None, groups == 1
    )


@pytest.mark.parametrize("shape", [(3000,), (700, 3), (9, 300)])
@pytest.mark.parametrize("dtype", ["float16", "float32", "uint8", "int64"])
def test_types_and_shapes_agree_with_scikit_learn(shape, dtype):
    metrics = pytest.importorskip("sklearn.metrics")
    truth, predicted = (np.random.default_rng(2).random((2, *shape)) * 250).astype(dtype)
    report = fm.evaluate(truth, predicted, NAMES)
    sides = truth.astype(float), predicted.astype(float)
    for name, function in {
        "mse": metrics.mean_squared_error,
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "r2": metrics.r2_score,
    }.items():
        assert report[name] == pytest.approx(function(*sides), rel=1e-12)
        assert report.per_label[name] == pytest.approx(function(*sides, multioutput="raw_values"))


def test_ways_to_leave_a_cell_out():
    truth, predicted = near_a_billion()
    truth[4, 1] = np.nan
    expected = exact(truth, predicted)
    predicted[4, 1] = np.inf
    assert dict(fm.evaluate(np.ma.masked_invalid(truth), predicted, NAMES)) == expected
    marked = np.nan_to_num(truth, nan=-9999)
    report = fm.evaluate(marked, predicted, NAMES, ignore_index=[-1, -9999])
    assert dict(report) == expected
    assert report.per_label["support"].tolist() == [90, 89, 90]
    assert "1 cell ignored" in report.reading
    chosen = fm.evaluate(truth[5:], predicted[5:], NAMES, labels=[2])
    assert dict(chosen) == exact(truth[5:, 2], predicted[5:, 2])


def test_sparse_cells_are_zeros():
    sparse = pytest.importorskip("scipy.sparse")
    truth, predicted = np.random.default_rng(0).integers(-1, 3, (2, 30, 4)).astype(float)
    report = fm.evaluate(sparse.csr_array(truth), sparse.csr_array(predicted), NAMES)
    assert dict(report) == exact(truth, predicted)


def test_constant_truth_and_no_rows():
    report = fm.evaluate([[0.1, 0.1]] * 3, [[0.1, 0.2]] * 3, ["r2"])
    assert report.per_label["r2"].tolist() == [1, 0]
    assert "constant in 2 columns" in report.notes[0]
    assert math.isnan(fm.evaluate([1.0], [1.0], ["r2"])["r2"])
    with pytest.warns(UserWarning, match="constant"):
        assert fm.evaluate([0.1] * 3, [0.2] * 3, ["r2_metric"])["r2_metric"] == -math.inf
    nothing = fm.evaluate([1.0, 2.0], [1.0, 3.0], NAMES, sample_weight=[0, 0])
    assert np.isnan(list(nothing.values())).all()


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("side", ["y_true", "y_score"])
def test_a_bad_cell_is_named(side, value):
    sides = dict(zip(["y_true", "y_score"], near_a_billion(2000), strict=True))
    sides[side][7, 2] = value
    for extra in ({}, {"sample_weight": np.arange(2000.0)}):
        with pytest.raises(ValueError, match=f"{side} has .* row 7, column 2"):
            fm.evaluate(**sides, metrics=["mse"], **extra)
        with pytest.raises(ValueError, match=f"{side} has .* row 7, column 2"):
            fm.evaluate_by(np.arange(2000) % 3, **sides, metrics=["mse"], **extra)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"metrics": ["mse", "f1"]}, "mse is for the regression task, and f1 is for classes"),
        ({"metrics": ["f1"], "task": "regression"}, "needs classes"),
        ({"task": "binary"}, "mse is for the regression task"),
        ({"threshold": 0.3}, "threshold is for classes"),
        ({"from_logits": True}, "from_logits is for classes"),
        ({"min_grade": 0}, "min_grade is for classes"),
        ({"queries": [0, 0]}, "queries is for classes"),
        ({"exclude": [0, 1]}, "exclude is for labels"),
        ({"y_true": ["a", "b"]}, "y_true holds text"),
        ({"y_score": [[0, 1], [1, 0]]}, "one predicted value for each true one"),
        ({"y_true": [2**60 + 1, 0]}, "row 0, column 0. Integers beyond 2"),
        ({"y_score": [1e200, 0]}, "too large for float64"),
    ],
)
def test_refusals(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        fm.evaluate(**{"y_true": [0, 1], "y_score": [0.5, 1], "metrics": ["mse"], **arguments})


@pytest.mark.parametrize("function", [fm.confusion, fm.curves, fm.tune_thresholds])
def test_functions_of_classes_refuse_the_task(function):
    with pytest.raises(ValueError, match="regression"):
        function([0, 1], [0.5, 1], task="regression")


def test_defaults_rows_and_comparisons():
    truth, predicted = near_a_billion()
    report = fm.evaluate(truth, -predicted, task="regression")
    assert list(report) == ["rmse", "mae", "r2"]
    assert not report.notes
    assert report.reading.startswith("regression: 90 rows, 3 columns by position; truth is real")
    assert "1.000000e-10" in str(fm.evaluate([0.0], [1e-5], ["mse"]))
    rows = fm.evaluate_rows(truth, predicted, task="regression")
    assert rows["mse"] == pytest.approx(np.square(truth - predicted).mean(axis=1))
    comparison = fm.compare(truth, predicted, predicted + 1, ["mae"], resamples=50, seed=0)["mae"]
    assert abs(comparison.difference) == pytest.approx(1, abs=0.01)


def test_scorer():
    linear_model = pytest.importorskip("sklearn.linear_model")
    features, truth = np.random.default_rng(0).normal(size=(2, 40, 2))
    model = linear_model.Ridge().fit(features, truth)
    assert fm.scorer("r2")(model, features, truth) == pytest.approx(model.score(features, truth))
    assert fm.scorer("mae")(model, features, truth) < 0


def test_hugging_face_reads_every_value_as_a_number():
    from fastmetrics.huggingface import compute_metrics

    truth = np.array([-100, 0, 1, 1])
    predicted = np.array([[-98.0], [0.0], [1.0], [1.0]])
    assert compute_metrics(["mse"])((predicted, truth)) == {"mse": 1.0}


@pytest.mark.parametrize(
    ("truth", "scores", "flags"),
    [
        ("3\n5\n9\n", "4\n5\n7\n", []),
        ("id,distance\na,3\nb,5\nc,9\n", "id,distance\nc,7\nb,5\na,4\n", ["--id", "id"]),
        ("id,x,y\n1,3,3\n2,5,9\n3,9,5\n", "id,y,x\n3,5,7\n2,7,5\n1,4,4\n", ["--id", "id"]),
        ("3 3\n5 9\n9 5\n", "4 4\n5 7\n7 5\n", []),
    ],
)
def test_command(truth, scores, flags, tmp_path, capsys):
    paths = [tmp_path / "truth.csv", tmp_path / "scores.csv"]
    for path, text in zip(paths, (truth, scores), strict=True):
        path.write_text(text)
    command = ["score", *map(str, paths), *flags]
    assert not main([*command, "--task", "regression", "--per-label", str(tmp_path / "out.csv")])
    assert "rmse" in capsys.readouterr().out
    assert not main([*command, "--json", "--metrics", ",".join(NAMES)])
    output = capsys.readouterr()
    assert json.loads(output.out)["metrics"] == exact([3, 5, 9], [4, 5, 7])
    assert not output.err


def test_the_command_lists_the_largest_error_first(tmp_path, capsys):
    (tmp_path / "truth.csv").write_text("near,far\n1,1\n2,2\n")
    (tmp_path / "scores.csv").write_text("near,far\n1,5\n2,9\n")
    paths = [str(tmp_path / name) for name in ("truth.csv", "scores.csv")]
    assert not main(["score", *paths, "--task", "regression"])
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines[-2:]] == ["far", "near"]


def test_table():
    truth, predicted = near_a_billion()
    groups = np.arange(90) % 3
    models = {"old": predicted, "new": predicted + 0.01}
    frame = fm.table(truth, models, NAMES, by=groups, resamples=20, baseline="old").to_pandas()
    last = frame[frame.model == "new"].tail(len(NAMES))
    found = dict(zip(last.metric, last.value, strict=True))
    assert found == exact(truth, models["new"], rows=groups == 2)
