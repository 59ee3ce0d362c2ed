"""`table`: each line is what a separate call gives, and its result shows users' text safely."""

import csv
import datetime
import pickle
import warnings

import numpy as np
import pytest

import fastmetrics as fm
from fastmetrics._api.study import Model, Slicing, Study
from fastmetrics._api.tabulation import Tabulation

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")

ROWS = 240
RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.random(ROWS) < 0.4
FRAME = pd.DataFrame(
    {
        "y": TRUTH,
        "old": 0.2 * TRUTH + 0.8 * RANDOM.random(ROWS),
        "new": 0.4 * TRUTH + 0.6 * RANDOM.random(ROWS),
        "day": pd.to_datetime(["2025-02-01", "2025-01-01"]).repeat(ROWS // 2),
        "site": ["web", None, "app"] * (ROWS // 3),
        "amount": 1 + RANDOM.random(ROWS),
        "customer": np.arange(ROWS) // 6,
    }
)
MODELS = ["old", "new"]
COMPARED = ["value", "difference", "difference_low", "difference_high", "p_value"]


def _rows_of(line):
    is_site = FRAME.site.isna() if line["site"] is None else FRAME.site == line["site"]
    return FRAME[is_site & (FRAME.day == line["day"])]


@pytest.mark.parametrize(
    ("metrics", "how"),
    [(["roc_auc", "f1"], {"resamples": 30, "seed": 1}), (["roc_auc"], {"method": "delong"})],
)
def test_each_line_is_what_separate_calls_give(metrics, how):
    named = {"sample_weight": "amount", "groups": "customer"}
    by = ["day", "site"]
    result = fm.table("y", MODELS, metrics, data=FRAME, by=by, baseline="old", **named, **how)
    assert result.columns == (
        *("day", "site", "model", "metric", "value", "rows", "positives", "low", "high"),
        *COMPARED[1:],
    )
    assert len(result) == 12 * len(metrics)
    for line in result:
        rows = _rows_of(line)
        model, metric = line["model"], line["metric"]
        given = {key: rows[name] for key, name in named.items()} | how
        interval = fm.bootstrap(rows.y, rows[model], metric, **given)[metric]
        assert [line["value"], line["low"], line["high"]] == pytest.approx(interval)
        assert (line["rows"], line["positives"]) == (len(rows), rows.y.sum())
        expected = [line["value"], 0, 0, 0, 1]
        if model != "old":
            expected = fm.compare(rows.y, rows.old, rows.new, metric, **given)[metric][1:]
        assert [line[name] for name in COMPARED] == pytest.approx(expected)


@pytest.mark.parametrize("seed", [None, np.random.default_rng(0)])
@pytest.mark.parametrize("by", [None, FRAME.site])
def test_models_share_their_resamples_whatever_the_seed(seed, by):
    models = {"a": FRAME.old, "b": FRAME.old}
    with pytest.warns(fm.ReadingWarning, match="difference in f1 has no width for b"):
        result = fm.table(TRUTH, models, "f1", by=by, resamples=20, seed=seed, baseline="a")
    assert not result["difference_high"].any()


def test_models_may_come_one_at_a_time():
    study = Study("f1", method="percentile", resamples=9, seed=0, confidence=0.95, zero_division=0)
    codes = np.arange(ROWS) % 2
    tabulation = Tabulation(study, by={"by": Slicing(["a", "b"], codes)})
    for name in MODELS:
        tabulation.add({name: Model(TRUTH, FRAME[name])})
    by = np.array(["a", "b"])[codes]
    at_once = fm.table("y", MODELS, "f1", data=FRAME, by=by, resamples=9, seed=0, baseline="new")
    assert list(tabulation.table(MODELS, baseline="new")) == list(at_once)


def _in_duckdb(frame):
    return pytest.importorskip("duckdb").from_df(frame)


def _in_dask(frame):
    return pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=2)


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).lazy(),
        lambda frame: pl.from_pandas(frame).to_arrow(),
        _in_duckdb,
        _in_dask,
    ],
)
def test_every_library_gives_one_table(convert):
    def lines(data):
        given = {"data": data, "sample_weight": "amount"}
        several = fm.table("y", {"both": MODELS}, "accuracy", **given)
        whole = fm.table("y", MODELS, "roc_auc", **given)
        sliced = fm.table("y", MODELS, "f1", by=["day", "site"], resamples=5, seed=0, **given)
        frames = [result.to_pandas() for result in (several, whole, sliced)]
        return pd.concat(frames).round(9).fillna({"site": ""}).to_csv()

    with warnings.catch_warnings(action="ignore", category=fm.ReadingWarning):
        assert lines(convert(FRAME)) == lines(FRAME)


def test_keys_keep_their_type_and_order():
    size = pd.Categorical(["small", "large", None] * 80, ["small", "large"], ordered=True)
    by = {"month": FRAME.day.dt.to_period("M"), "size": size}
    result = pickle.loads(pickle.dumps(fm.table(TRUTH, FRAME.old, "f1", by=by)))
    frame = result.to_pandas()
    assert frame.month.dtype == "period[M]"
    assert frame.month.is_monotonic_increasing
    assert frame["size"].dtype == size.dtype
    assert result.to_polars()["size"].to_list() == ["small", "large", None] * 2


@pytest.mark.parametrize(
    ("by", "names"),
    [
        (FRAME.site, ("site",)),
        (FRAME.site.tolist(), ("by",)),
        (FRAME[["day", "site"]], ("day", "site")),
        ([FRAME.day, FRAME.site.to_numpy()], ("day", "by_1")),
        ([], ()),
    ],
)
def test_keys_without_a_frame(by, names):
    assert fm.table(TRUTH, FRAME.old, "f1", by=by).columns[:-5] == names


def test_queries_and_runs():
    queries = np.tile(np.arange(40), 6)
    result = fm.table(TRUTH, FRAME.old, "mrr@3", queries=queries, by=queries % 2)
    reports = fm.evaluate_by(queries % 2, TRUTH, FRAME.old, "mrr@3", queries=queries)
    assert result["value"].tolist() == [report["mrr@3"] for report in reports.values()]

    judged = {"q": {"a": 1}, "r": {"b": 1}}
    run = {"q": {"a": 0.9, "b": 0.1}, "r": {"a": 0.9, "b": 0.1}}
    assert fm.table(judged, run, "mrr@2")["value"].tolist() == [0.75]
    assert fm.table(judged, {"x": run, "y": judged}, "mrr@2")["value"].tolist() == [0.75, 1]
    by_key = fm.table(judged, run, "mrr@2", by={"r": "first", "q": "second"})
    assert by_key["value"].tolist() == [0.5, 1]


def test_other_tasks():
    errors = fm.table([1.5, 2.0, 4.0], {"a": [1.0, 2.0, 4.0], "b": [1.5, 2.0, 1.0]}, "mae")
    assert errors["value"] == pytest.approx([0.5 / 3, 1])
    tags = [["B-X", "I-X", "O"], ["B-Y"]]
    entities = fm.table(tags, {"a": tags, "b": [["B-X", "O", "O"], ["B-Y"]]}, "entity_f1")
    assert entities["value"].tolist() == [1, 0.5]
    assert entities["positives"].tolist() == [2, 2]


def test_positives_are_the_true_cells_that_count():
    users, items = np.random.default_rng(2).random((2, 6, 3))
    truth = fm.label_lists([[0, 1]] * 6)
    seen = fm.label_lists([[1], [], [], [], [], [2]])
    for by in None, [0] * 6:
        for true, expected in (truth, 11), ([1] * 6, 5):
            result = fm.table(true, fm.dot_scores(users, items), "hit@2", exclude=seen, by=by)
            assert result["positives"].tolist() == [expected]
        given = {"nan_policy": "omit", "sample_weight": [2, 0, 1, 1, 1, 1], "by": by}
        result = fm.table([1, 1, 1, 1, 0, 0], [0.9, 0.8, np.nan, 0.1, 0.2, 0.3], "f1", **given)
        assert (result["rows"], result["positives"]) == (4, 2)
        assert result.reading.startswith("binary: 4 of 6 rows")


def test_delongs_slices_are_the_same_without_copies(monkeypatch):
    def ends():
        given = {"by": "site", "method": "delong", "baseline": "old"}
        result = fm.table("y", MODELS, ["roc_auc", "roc_auc_micro"], data=FRAME, **given)
        return np.array([result["low"], result["difference_high"]])

    from_copies = ends()
    monkeypatch.setattr("fastmetrics._api.study._MOST_COPIED_CELLS", 0)
    np.testing.assert_allclose(ends(), from_copies)


def test_a_baseline_without_intervals_has_only_differences():
    result = fm.table("y", MODELS, ["f1", "recall"], data=FRAME, by="site", baseline="new")
    values = result["value"].reshape(3, 2, 2)
    np.testing.assert_array_equal(result["difference"], (values - values[:, 1:]).ravel())
    assert np.isnan(result["p_value"]).all()
    assert "low" not in result.columns
    assert "p_value" not in str(result)


CLASSES = ["cat", "dog", "cat", "dog"]
RIVALS = {"old": ["cat", "dog", "dog", "dog"], "new": ["cat", "dog", "fox", "dog"]}


@pytest.mark.parametrize("wrap", [list, lambda names: fm.label_lists([[each] for each in names])])
def test_no_rival_changes_a_value(wrap):
    truth = wrap(CLASSES)
    models = {name: wrap(names) for name, names in RIVALS.items()}
    alone = [fm.evaluate(truth, scores, "f1_macro")["f1_macro"] for scores in models.values()]
    with pytest.warns(fm.ReadingWarning, match="new, is scored over the label 'fox'.*labels="):
        assert fm.table(truth, models, "f1_macro")["value"].tolist() == alone
    with pytest.warns(fm.ReadingWarning, match="score_b, is scored over the label 'fox'"):
        assert (
            list(fm.compare(truth, *models.values(), "f1_macro", seed=0)["f1_macro"][:2]) == alone
        )
    with pytest.warns(fm.ReadingWarning, match="'fox' in the slice 'b'"):
        fm.table(truth, models, "f1_macro", by=list("aabb"))
    with warnings.catch_warnings(action="error"):
        fm.table(truth, models, "f1_macro", labels=["cat", "dog"])
        fm.table(truth, models, ["f1_micro", "f1_weighted", "subset_accuracy"])


def test_notes_name_the_model_and_the_slice():
    models = {"shy": [0.1, 0.9, 0.1, 0.1], "bold": [0.9] * 4}
    result = fm.table([0, 1, 0, 1], models, "precision", by=list("aabb"))
    note = "For shy: precision: undefined (0/0) for some label in the slice 'b', taken as 0."
    assert result.notes == (note,)
    assert result.reading.startswith("binary: 4 rows;")
    assert result.reading.endswith("; 2 slices")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y_score": ["old", "nwe"]}, "no column 'nwe'.*'old', 'new'"),
        ({"by": "sight"}, "no column 'sight'.*'site'"),
        ({"baseline": "olde"}, "'olde' is not a model.*'old', 'new'"),
        ({"y_score": ["old", "old"]}, "'old' twice"),
        ({"y_score": {}}, "no models"),
        ({"y_score": {"late": np.full(ROWS, np.nan)}}, r"y_score\['late'\] has NaN"),
        ({"by": {"model": "site"}}, "has the column 'model'"),
        ({"data": None}, "names the column 'y', so pass its table as data"),
        ({"by": "site", "resamples": [[0, 1]]}, "must be a number"),
        ({"method": "wilson", "baseline": "old"}, "not for a difference"),
        ({"method": "wilson", "groups": "customer"}, "independent rows"),
        ({"method": "wilson", "sample_weight": "amount"}, "equal weight"),
        ({"method": "wilson", "metrics": "f1"}, "not for f1"),
    ],
)
def test_errors_name_the_cause(changes, message):
    with pytest.raises(ValueError, match=message):
        fm.table(**{"y_true": "y", "y_score": MODELS, "metrics": "recall", "data": FRAME} | changes)


def test_columns_in_two_orders_are_refused_beside_a_truth_without_names():
    scores = FRAME[MODELS]
    truth = np.column_stack([TRUTH, ~TRUTH])
    with pytest.raises(ValueError, match="different orders"):
        fm.table(truth, {"a": scores, "b": scores[MODELS[::-1]]}, "f1")


def test_wilsons_interval_is_scipys():
    stats = pytest.importorskip("scipy.stats")

    def check(name, truth, scores, are_right):
        expected = stats.binomtest(are_right.sum(), len(are_right)).proportion_ci(0.9, "wilson")
        found = fm.bootstrap(truth, scores, name, method="wilson", confidence=0.9)[name]
        assert found == pytest.approx((are_right.mean(), *expected))

    said = FRAME.old.to_numpy() >= 0.5
    check("accuracy", TRUTH, said, said == TRUTH)
    check("precision", TRUTH, said, TRUTH[said])
    check("recall", TRUTH, TRUTH, TRUTH[TRUTH])
    check("specificity", TRUTH, said, ~said[~TRUTH])
    check("npv", TRUTH, said, ~TRUTH[~said])
    check("jaccard", TRUTH, said, (said & TRUTH)[said | TRUTH])
    scores = np.random.default_rng(1).random((ROWS, 3))
    ids = np.arange(ROWS) % 3
    check("accuracy", ids, scores, scores.argmax(1) == ids)
    check("accuracy@2", ids, scores, scores.argmin(1) != ids)
    cells = np.eye(3)[ids]
    check("exact_match", cells, scores, ((scores >= 0.5) == cells).all(1))
    for truth, name in (cells, "accuracy"), (ids, "recall"):
        with pytest.raises(ValueError, match=f"not for {name} on this multi"):
            fm.bootstrap(truth, scores, name, method="wilson")

    result = fm.table([1, 1, 0, 0], [1, 0, 0, 0], "recall", by=list("aabb"), method="wilson")
    assert result["low"] == pytest.approx([0.0945312, np.nan], nan_ok=True)
    assert "in the slice 'b'. It is a share of no rows." in result.notes[-1]


def test_formats():
    interval = fm.Interval(0.5, 0.25, 0.75)
    assert f"{interval:.0%}" == "50% (25% to 75%)"
    assert f"{interval}" == str(interval)
    assert f"{fm.Comparison(0, 1, 1, 0.5, 2, 1e-9):.1f}" == "1.0 (0.5 to 2.0), p = 1e-09"


def test_text_stays_text(tmp_path):
    pytest.importorskip("jinja2")
    pytest.importorskip("matplotlib")
    by = {"@key": ["<b>$a$\x1b", "-1+1", None, "007"], "step": [-1] * 4}
    result = fm.table([1] * 4, {"=1+1": [0.9] * 4}, "recall", by=by)
    result.to_csv(tmp_path / "table.csv")
    with open(tmp_path / "table.csv") as file:
        lines = list(csv.reader(file, quoting=csv.QUOTE_NONNUMERIC))
    assert [line[0] for line in lines] == ["'@key", "'-1+1", "007", "<b>$a$\\x1b", ""]
    assert lines[1][1:] == [-1, "'=1+1", "recall", 1, 1, 1]
    result.to_html(tmp_path / "table.html")
    for markup in (tmp_path / "table.html").read_text(), result._repr_html_():
        assert "<b>" not in markup
        assert "&lt;b&gt;" in markup
    assert "\x1b" not in str(result)


def test_a_long_table_prints_its_ends():
    text = str(fm.table(TRUTH, FRAME.old, "accuracy", by=np.arange(ROWS)))
    assert "\n239 " in text
    assert "\n120 " not in text
    assert "180 more lines" in text


@pytest.mark.parametrize(
    "days",
    [
        FRAME.day.dt.to_period("M"),
        FRAME.day.dt.tz_localize("Asia/Tokyo"),
        FRAME.day.to_numpy("datetime64[ns]"),
        [datetime.date(2025, 2, 1)] * 120 + [datetime.date(2025, 1, 1)] * 119 + [None],
    ],
)
def test_dates_are_plotted_over_time(days):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    result = fm.table(TRUTH, FRAME.old, "f1", by={"day": days})
    figure = result.plot()
    pyplot.close(figure)
    times, values = figure.axes[0].lines[0].get_data()
    assert times.astype("datetime64[D]").astype(str).tolist() == ["2025-01-01", "2025-02-01"]
    assert values.tolist() == result["value"][:2].tolist()
