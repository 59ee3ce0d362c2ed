"""An analyst's slips in a first comparison get the right value, a doubt or clear advice."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.metrics as sk

import fastmetrics as fm

pytestmark = pytest.mark.filterwarnings("error::fastmetrics.ReadingWarning")

RANDOM = np.random.default_rng(0)
TRUTH = np.arange(60) % 2
SCORES = (TRUTH + 2 * RANDOM.random(60)) / 3
HALVES = np.arange(60) // 30
GRADES = np.arange(60) % 5
GUESSES = np.clip(GRADES + RANDOM.integers(-1, 2, 60), 0, 4)
FRAME = pd.DataFrame({"y": TRUTH, "half": HALVES, "third": np.arange(60) % 3, "a": SCORES})


def without(scores, *cells):
    scores = scores.astype(float)
    for cell in cells:
        scores[cell] = np.nan
    return scores


# Models on different rows.


@pytest.mark.parametrize("hide", [np.asarray, np.ma.masked_invalid])
@pytest.mark.parametrize("gaps", [(), (0, 3)])
def test_models_on_different_rows_are_doubted(gaps, hide):
    models = {"a": hide(without(SCORES, *gaps)), "b": hide(without(SCORES, 1, 2))}
    options = {"nan_policy": "omit"} if hide is np.asarray else {}
    with pytest.warns(fm.ReadingWarning, match="different rows.* 2 for b"):
        result = fm.table(TRUTH, models, "roc_auc", by=HALVES, **options)
    assert result["rows"].tolist() == [30 - len(gaps), 28, 30, 30]
    with pytest.warns(fm.ReadingWarning, match="different rows.* 2 for score_b"):
        fm.compare(TRUTH, *models.values(), "roc_auc", method="delong", **options)


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize("metric", ["roc_auc", "mae"])
def test_models_on_the_same_rows_are_not_doubted(metric, is_lazy):
    scores = without(SCORES, 1, 40, 41)
    models = {"a": scores, "b": scores**2}
    if is_lazy:
        models["b"] = pytest.importorskip("dask.array").from_array(models["b"], 25)
    options = {"nan_policy": "omit", "sample_weight": np.arange(60) > 1}
    assert fm.table(TRUTH, models, metric, **options)["rows"].tolist() == [56, 56]
    assert fm.table(TRUTH, models, metric, by=HALVES, **options)["rows"].tolist() == [28] * 4


def test_models_on_different_cells_are_doubted():
    truth = pd.DataFrame({"p": TRUTH, "q": SCORES < 0.6})
    scores = np.column_stack([SCORES, 1 - SCORES**2])
    a, b = (pd.DataFrame(without(scores, 0, (5, gap)), columns=["p", "q"]) for gap in (0, 1))
    result = fm.table(truth, {"a": a, "b": a[["q", "p"]]}, "f1_micro", nan_policy="omit")
    assert result["rows"].tolist() == [59, 59]
    with pytest.warns(fm.ReadingWarning, match="different cells"):
        fm.table(truth, {"a": a, "b": b}, "f1_micro", nan_policy="omit")


# Formulas.


def recall_in_another_order(tn, fp, fn, tp):
    return tp / (tp + fn)


def test_a_formula_gets_the_counts_that_it_names():
    metric = pickle.loads(pickle.dumps(fm.count_metric(recall_in_another_order)))
    expected = sk.recall_score(TRUTH, SCORES >= 0.5)
    assert fm.evaluate(TRUTH, SCORES, {"mine": metric})["mine"] == pytest.approx(expected)
    with pytest.raises(ValueError, match="tn would be given tp"):
        fm.count_metric(lambda tn, fp, fn, _: tn)


@pytest.mark.parametrize("is_gain", [False, True])
def test_tuning_the_wrong_way_is_doubted(is_gain):
    def formula(tp, fp, fn, tn):
        return (-1 if is_gain else 1) * (fp + 5 * fn)

    fm.tune_thresholds(TRUTH, SCORES, fm.count_metric(formula, greater_is_better=is_gain))
    with pytest.warns(fm.ReadingWarning, match=f"greater_is_better={is_gain}"):
        fm.tune_thresholds(TRUTH, SCORES, fm.count_metric(formula, greater_is_better=not is_gain))
    alerts = fm.count_metric(lambda tp, fp, fn, tn: tp + fp, greater_is_better=is_gain)
    fm.tune_thresholds(TRUTH, SCORES, alerts)


# Weighted kappa.


def test_weighted_kappa_implies_classes():
    models = {"ids": GUESSES, "columns": np.eye(5)[GUESSES]}
    expected = sk.cohen_kappa_score(GRADES, GUESSES, weights="quadratic")
    assert fm.table(GRADES, models, "kappa_quadratic")["value"] == pytest.approx([expected] * 2)
    assert fm.evaluate(GRADES, GUESSES, ["kappa_quadratic", "accuracy"]).task == "multiclass"
    assert fm.evaluate(TRUTH, TRUTH, ["kappa_quadratic", "f1"]).task == "binary"
    assert fm.evaluate(TRUTH, SCORES, "kappa_quadratic", threshold=0.4).task == "binary"
    with pytest.raises(ValueError, match=r"task=.multiclass"):
        fm.table(GRADES, models, "f1")


def test_labels_that_lack_a_class_are_doubted():
    lost = np.count_nonzero((GRADES == 4) | (GUESSES == 4))
    with pytest.warns(fm.ReadingWarning, match=f"leaves out {lost} of 60 rows.*class: 5"):
        fm.evaluate(GRADES + 1, GUESSES + 1, "kappa_linear", labels=range(5))
    names = np.array(["Low", "Medium", "High"])[GRADES % 3]
    with pytest.warns(fm.ReadingWarning, match="class: Medium"):
        fm.table(names, names, "kappa_linear", labels=["Low", "Med", "High"], by=HALVES)
    fm.evaluate(GRADES, GUESSES, "kappa_linear", labels=range(7))


# Advice.


@pytest.mark.parametrize(
    "library", ["builtins.list", "pandas.Series", "polars.Series", "pyarrow.array"]
)
@pytest.mark.parametrize("second", [["O", "B-LOC"], ["O", "B-LOC", "I-LOC"]])
def test_tags_are_told_their_task(library, second):
    module, name = library.split(".")
    tags = getattr(pytest.importorskip(module), name)([["B-PER", "O"], second])
    with pytest.raises(ValueError, match=r"task=.tagging") as caught:
        fm.evaluate(tags, tags, "f1")
    assert "label_lists" not in str(caught.value)
    assert fm.evaluate(tags, tags, "f1", task="tagging")["f1"] == 1


def test_other_lists_are_not_taken_for_tags():
    with pytest.raises(ValueError, match="label_lists"):
        fm.evaluate([["B"], ["E", "I"]], [["B"], ["E", "I"]])


@pytest.mark.parametrize("by", [None, HALVES])
def test_a_top_of_one_has_a_note(by):
    (note,) = fm.table(TRUTH, SCORES, ["recall@top=1.0", "recall@top=2"], by=by).notes
    assert note.startswith("recall@top=1.0: a top of 1 is one row")


def test_errors_name_the_way():
    with pytest.raises(ValueError, match="precision@top=10"):
        fm.evaluate(TRUTH, SCORES, "precision@10")
    with pytest.raises(ValueError, match="each model's decisions"):
        fm.table(TRUTH, {"a": SCORES}, "f1", threshold={"a": 0.3})


# Columns and keys.


def test_columns_are_named_by_an_index_or_by_integers():
    frame = FRAME.assign(b=SCORES**2)
    expected = fm.table("y", ["a", "b"], "f1", data=frame, by="half")["value"].tolist()
    assert (
        fm.table("y", frame.columns[-2:], "f1", data=frame, by="half")["value"].tolist() == expected
    )
    frame.columns = range(5)
    result = fm.table(0, [3, 4], "f1", data=frame, by=1, baseline=3, resamples=9, seed=0)
    assert result["value"].tolist() == expected
    assert "less 3" in repr(result)
    assert fm.table(0, [0, 1, 0], "accuracy", data=frame[:3])["value"].tolist() == [1]


@pytest.mark.parametrize("argument", ["groups", "stratify"])
def test_several_columns_make_one_key(argument):
    options = {"data": FRAME, "resamples": 20, "seed": 0}
    named = fm.table("y", "a", "roc_auc", **options, **{argument: ["half", "third"]})
    joined = fm.table("y", "a", "roc_auc", **options, **{argument: 3 * HALVES + FRAME.third})
    assert list(named) == list(joined)


@pytest.mark.parametrize("key", ["period", "interval", "band"])
@pytest.mark.parametrize("library", ["pyarrow", "polars"])
def test_keys_of_pandas_survive_arrow(library, key, tmp_path):
    pyarrow = pytest.importorskip("pyarrow")
    bands = pd.cut(np.arange(60), [0, 9, 20, 100])
    periods = pd.PeriodIndex([None, "2013-02", "2013-01"] * 20, freq="M")
    frame = FRAME.assign(period=periods, band=bands, interval=pd.arrays.IntervalArray(list(bands)))
    data = pyarrow.Table.from_pandas(frame)
    if library == "polars":
        key = key.replace("band", "interval")  # Parquet has no categories of intervals.
        frame.drop(columns="band").to_parquet(tmp_path / "keys.parquet")
        data = pytest.importorskip("polars").read_parquet(tmp_path / "keys.parquet")
    expected = fm.table("y", "a", "f1", data=frame, by=key)
    assert list(fm.table("y", "a", "f1", data=data, by=key)) == list(expected)


def test_keys_of_duckdb_keep_their_order_and_type():
    relation = (
        pytest.importorskip("duckdb")
        .from_df(FRAME)
        .project(
            "y, a, (['low', 'high'][2 - half])::ENUM('low', 'high') AS level, "
            "to_days(nullif(third, 0)::INT) AS lag"
        )
    )
    assert fm.table("y", "a", "f1", data=relation, by="level")["level"].tolist() == ["low", "high"]
    lags = fm.table("y", "a", "f1", data=relation, by="lag")["lag"].tolist()
    assert lags == [datetime.timedelta(1), datetime.timedelta(2), None]


def test_printed_numbers():
    result = fm.table(GRADES * 1e4, {"a": GRADES * 0, "b": GUESSES}, "mse", by=HALVES)
    assert np.isnan(result["positives"]).all()
    assert "600,000,000.00" in repr(result)
    assert "nan" not in repr(result)
    models = {"a": SCORES, "b": SCORES}
    assert "+nan" not in repr(fm.table(TRUTH, models, "roc_auc", by=TRUTH, baseline="a"))
