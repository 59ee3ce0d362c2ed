"""Flat lines with `queries=`, against a reference that scores one query at a time."""

import math
import pickle
import tracemalloc
import warnings

import numpy as np
import pytest

import fastmetrics as fm
from fastmetrics._engine import pieces

BY_QUERY = ["ndcg@3", "recall@2", "mrr@5", "r_precision", "roc_auc_samples", "f1_samples"]
POOLED = ["roc_auc", "average_precision", "f1", "mcc", "log_loss", "ece"]
ALL = BY_QUERY + POOLED


def lines(seed=0, count=40, *, shuffled=True):
    """Return truth, scores with ties, and the queries' keys, which are not consecutive."""
    random = np.random.default_rng(seed)
    keys = (3 * random.permutation(count)).repeat(random.integers(1, 9, count))
    if shuffled:
        random.shuffle(keys)
    truth = random.random(len(keys)) < 0.4
    scores = (0.05 + 0.3 * truth + 0.6 * random.random(len(keys))).round(2)
    return truth, scores, keys


def padded(truth, scores, keys):
    """Return both sides with a row for each query, which is filled out with NaN."""
    distinct = np.unique(keys)
    sides = np.full((2, len(distinct), 8), np.nan)
    for row, key in enumerate(distinct):
        sides[:, row, : np.count_nonzero(keys == key)] = truth[keys == key], scores[keys == key]
    return sides


def of_one_query(truth, scores):
    """Return the metrics of BY_QUERY by their definitions."""
    hits = [truth[line] for line in sorted(range(len(truth)), key=lambda line: -scores[line])]
    true = sum(hits)
    gain = sum(hit / math.log2(rank + 2) for rank, hit in enumerate(hits[:3]))
    ideal = sum(1 / math.log2(rank + 2) for rank in range(min(3, true)))
    pairs = [(a > b) + (a == b) / 2 for a in scores[truth] for b in scores[~truth]]
    predicted = scores >= 0.5
    return {
        "ndcg@3": gain / ideal if true else 0,
        "recall@2": sum(hits[:2]) / max(1, true),
        "mrr@5": 1 / (1 + hits.index(True)) if any(hits[:5]) else 0,
        "r_precision": sum(hits[:true]) / max(1, true),
        "roc_auc_samples": np.mean(pairs) if pairs else np.nan,
        "f1_samples": 2 * (truth & predicted).sum() / max(1, true + predicted.sum()),
    }


def reference(truth, scores, keys, weights=None):
    each = np.ones(len(keys)) if weights is None else weights
    rows = [
        (of_one_query(truth[keys == key], scores[keys == key]), each[keys == key][0])
        for key in np.unique(keys)
    ]
    values = fm.evaluate(truth, scores, POOLED, sample_weight=weights).to_dict()
    for name in BY_QUERY:
        known = [(row[name], weight) for row, weight in rows if not np.isnan(row[name])]
        values[name] = sum(a * b for a, b in known) / sum(weight for _, weight in known)
    return pytest.approx(values)


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_each_query_is_a_row_and_plain_metrics_pool_the_lines(shuffled, is_weighted):
    truth, scores, keys = lines(shuffled=shuffled)
    weights = keys % 4 / 2 if is_weighted else None
    report = fm.evaluate(truth, scores, ALL, queries=keys, sample_weight=weights)
    assert report.to_dict() == reference(truth, scores, keys, weights)
    assert f"{len(keys)} lines" in report.reading
    assert " in 40 queries" in report.reading
    assert any("roc_auc_samples" in note and "queries, left out" in note for note in report.notes)


@pytest.mark.parametrize("options", [{}, {"ties": "worst"}, {"empty_rows": "skip"}])
def test_grades_and_rules_mean_what_they_do_in_a_padded_matrix(options):
    _, scores, keys = lines()
    grades = np.random.default_rng(1).integers(0, 4, len(keys))
    scores = scores.round(1)
    names = ["ndcg@3", "ndcg_exp@3", "ndcg", "map", "mrr", "lrap", "ks_samples", "subset_accuracy"]
    options = {"min_grade": 2, **options}
    with warnings.catch_warnings(action="ignore", category=fm.ReadingWarning):  # of the ties
        found = fm.evaluate(grades, scores, names, queries=keys, **options)
        expected = fm.evaluate(*padded(grades, scores, keys), names, nan_policy="omit", **options)
    assert found.to_dict() == pytest.approx(expected.to_dict())


def test_graded_ndcg_is_that_of_lightgbm():
    lightgbm = pytest.importorskip("lightgbm")
    random = np.random.default_rng(0)
    lengths = random.integers(1, 30, 50)
    keys = np.arange(50).repeat(lengths)
    grades = random.integers(0, 5, len(keys))
    grades[lengths.cumsum() - 1] = 1  # LightGBM gives 1 to a query without any gain.
    scores = (grades + 3 * random.normal(size=len(keys))).round(1)
    settings = {"objective": "regression", "metric": "ndcg", "eval_at": [10], "verbose": -1}
    feature = random.random((len(keys), 1))
    data = lightgbm.Dataset(feature, grades, group=lengths, init_score=scores, params=settings)
    expected = lightgbm.Booster(settings, data).eval_train()[0][2]
    report = fm.evaluate(grades, scores, "ndcg_exp@10", queries=keys, min_grade=1)
    assert report["ndcg_exp@10"] == pytest.approx(expected)


def test_small_blocks_cut_no_query(monkeypatch):
    truth, scores, keys = lines()
    expected = reference(truth, scores, keys)
    interval = fm.bootstrap(truth, scores, ALL, queries=keys, seed=0, resamples=70)
    monkeypatch.setattr(pieces, "_COPIED_CELLS", 3)
    monkeypatch.setattr(pieces.Batch, "block_rows", lambda self: 20)
    truth = truth.astype(np.int64)
    assert fm.evaluate(truth, scores, ALL, queries=keys).to_dict() == expected
    again = fm.bootstrap(truth, scores, ALL, queries=keys, seed=0, resamples=70)
    for name in ALL:
        assert tuple(again[name]) == pytest.approx(tuple(interval[name]))


def key_containers():
    pandas = pytest.importorskip("pandas")
    polars = pytest.importorskip("polars")
    arrow = pytest.importorskip("pyarrow")
    return [
        lambda keys: keys * 2**55 - 2**61,
        lambda keys: keys.astype(np.uint64) + np.uint64(2**63),
        lambda keys: (keys - 50).astype(np.int8),
        lambda keys: keys / 7,
        lambda keys: keys.astype(str),
        lambda keys: keys.astype("datetime64[D]"),
        lambda keys: [(int(key) % 2, str(key)) for key in keys],
        lambda keys: [int(key) if key % 2 else str(key + 3) for key in keys],
        lambda keys: pandas.Series(keys.astype(str), dtype="category"),
        lambda keys: polars.Series(keys.astype(str)),
        lambda keys: arrow.array(keys),
    ]


def test_keys_may_be_of_any_type():
    truth, scores, keys = lines()
    expected = reference(truth, scores, keys)
    for convert in key_containers():
        assert fm.evaluate(truth, scores, ALL, queries=convert(keys)).to_dict() == expected


def test_large_keys_outgrow_their_first_table(monkeypatch):
    monkeypatch.setattr("fastmetrics._inputs.integers._FIRST_CAPACITY", 2)
    truth, scores, keys = lines()
    expected = fm.evaluate_rows(truth, scores, "ndcg@3", queries=keys)
    found = fm.evaluate_rows(truth, scores, "ndcg@3", queries=keys.astype(np.uint64) << 57)
    assert found.queries == [key << 57 for key in expected.queries]
    assert found["ndcg@3"] == pytest.approx(expected["ndcg@3"])


def test_a_tie_goes_to_the_earlier_line():
    report = fm.evaluate([0, 1, 1, 0], [0.5] * 4, "hit@1", queries=["b", "a", "b", "a"])
    rows = fm.evaluate_rows([0, 1, 1, 0], [0.5] * 4, "hit@1", queries=["b", "a", "b", "a"])
    assert report["hit@1"] == 0.5
    assert rows.queries == ["a", "b"]
    assert rows["hit@1"].tolist() == [1, 0]


def test_lines_that_are_left_out_do_not_exist():
    truth, scores, keys = lines()
    is_gone = (np.arange(len(keys)) % 5 == 0) | (keys == 6)
    expected = reference(truth[~is_gone], scores[~is_gone], keys[~is_gone])
    for given, options in [
        ((np.where(is_gone, -1, truth), scores), {"ignore_index": -1}),
        ((truth, np.where(is_gone, np.nan, scores)), {"nan_policy": "omit"}),
        ((truth, np.ma.array(scores, mask=is_gone)), {}),
        ((truth, scores), {"exclude": is_gone}),
    ]:
        assert fm.evaluate(*given, ALL, queries=keys, **options).to_dict() == expected


def test_the_sides_may_be_those_of_any_binary_task():
    truth, scores, keys = lines()
    expected = reference(truth, scores, keys)
    both = np.column_stack([1 - scores, scores])
    names = np.where(truth, "click", "skip")
    assert fm.evaluate(truth, both, ALL, queries=keys).to_dict() == expected
    assert fm.evaluate(names, scores, ALL, queries=keys, label_names=["click"]) == expected


def test_rows_are_the_queries_in_the_order_of_their_keys():
    truth, scores, keys = lines(shuffled=False)
    found = fm.evaluate_rows(truth, scores, [*BY_QUERY, "log_loss", "accuracy"], queries=keys)
    assert found.queries == sorted(set(keys.tolist()))
    assert pickle.loads(pickle.dumps(found)).queries == found.queries
    for row, key in enumerate(found.queries):
        own = truth[keys == key], scores[keys == key]
        expected = of_one_query(*own) | fm.evaluate(*own, ["log_loss", "accuracy"]).to_dict()
        values = {name: found[name][row] for name in found}
        assert values == pytest.approx(expected, nan_ok=True)


def test_slices_hold_whole_queries():
    truth, scores, keys = lines()
    reports = fm.evaluate_by(keys % 2, truth, scores, ALL, queries=keys)
    for key, report in reports.items():
        own = keys % 2 == key
        assert report.to_dict() == reference(truth[own], scores[own], keys[own])
        assert " in 20 queries" in report.reading


@pytest.mark.parametrize("design", [{}, {"groups": 9}, {"stratify": 60}])
def test_intervals_draw_whole_queries(design):
    """They equal those of a padded matrix, and for plain metrics those of groups of lines."""
    truth, scores, keys = lines()
    distinct = np.unique(keys)
    matrices = padded(truth, scores, keys)
    of_lines = {name: keys // size for name, size in design.items()}
    of_rows = {name: distinct // size for name, size in design.items()}
    shared = {"seed": 1, "resamples": 100}
    weighted = {"sample_weight": 1 + keys % 4, **shared}

    found = fm.bootstrap(truth, scores, ALL, queries=keys, **of_lines, **weighted)
    expected = fm.bootstrap(truth, scores, POOLED, **({"groups": keys} | of_lines), **weighted)
    expected |= fm.bootstrap(
        *matrices, BY_QUERY, nan_policy="omit", sample_weight=1 + distinct % 4, **of_rows, **shared
    )
    for name in ALL:
        assert tuple(found[name]) == pytest.approx(tuple(expected[name]))


def test_models_are_compared_on_the_same_queries():
    truth, scores, keys = lines()
    other = np.roll(scores, 1) / 4 + scores / 2
    found = fm.compare(truth, scores, other, ALL, queries=keys, seed=0, resamples=100)
    a, b = (fm.evaluate(truth, side, ALL, queries=keys) for side in (scores, other))
    assert {name: found[name].difference for name in ALL} == pytest.approx(
        {name: b[name] - a[name] for name in ALL}
    )
    by_query = fm.bootstrap(truth, scores, "roc_auc", queries=keys, method="delong")
    by_group = fm.bootstrap(truth, scores, "roc_auc", groups=keys, method="delong")
    assert tuple(by_query["roc_auc"]) == pytest.approx(tuple(by_group["roc_auc"]))


def test_a_stream_merges_and_is_saved(tmp_path):
    truth, scores, keys = lines()
    first, second = fm.Evaluator(ALL), fm.Evaluator(ALL)
    for part, evaluator in enumerate([first, first, second, second]):
        own = keys % 4 == part
        evaluator.update(truth[own], scores[own], queries=keys[own] // 4)
    first.save(tmp_path / "first.npz")
    first = fm.Evaluator.load(tmp_path / "first.npz")
    first.merge(pickle.loads(pickle.dumps(second)))
    # Lines that are not sorted cannot show that their keys were numbered afresh.
    with pytest.warns(fm.ReadingWarning, match="more than one batch"):
        assert first.result().to_dict() == reference(truth, scores, keys)
    assert " in 40 queries" in first.result().reading


def test_a_stream_has_queries_in_every_batch_or_in_none():
    truth, scores, keys = lines()
    for earlier, later in (keys, None), (None, keys):
        evaluator = fm.Evaluator("f1")
        evaluator.update(truth, scores, queries=earlier)
        with pytest.raises(ValueError, match="Some batches have queries"):
            evaluator.update(truth, scores, queries=later)
    with pytest.raises(TypeError, match="belongs to a batch"):
        fm.Evaluator(queries=keys)


def test_a_query_that_two_batches_share_is_doubted():
    evaluator = fm.Evaluator("hit@1")
    for keys in [0, 0], [0, 0], [0, 1], [0, 1]:  # These are numbered afresh.
        evaluator.update([1, 0], [0.9, 0.1], queries=keys)
    with pytest.warns(fm.ReadingWarning, match="cut the batches between queries"):
        evaluator.update([1, 0], [0.9, 0.1], queries=[1, 2])


def test_dask_columns_may_spread_a_query_over_partitions():
    pandas = pytest.importorskip("pandas")
    frames = pytest.importorskip("dask.dataframe")
    arrays = pytest.importorskip("dask.array")
    truth, scores, keys = lines()
    expected = reference(truth, scores, keys)
    table = pandas.DataFrame({"y": truth, "s": scores, "q": keys.astype(str), "g": 0})
    lazy = frames.from_pandas(table, npartitions=3)
    assert fm.evaluate_by(lazy.g, lazy.y, lazy.s, ALL, queries=lazy.q)[0].to_dict() == expected
    y, s, q = (arrays.from_array(column, chunks=50) for column in (truth, scores, keys))
    assert fm.evaluate(y, s, ALL, queries=q).to_dict() == expected


def test_one_long_query_costs_only_its_lines():
    keys = np.append(np.zeros(100_000, int), np.arange(1, 5001).repeat(2))
    scores = np.linspace(1, 0, len(keys))
    truth = np.arange(len(keys)) % 2 == 0
    names = ["recall@100000", "r_precision", "roc_auc_samples", "ndcg", "mrr"]
    fm.evaluate(truth[-20:], scores[-20:], names, queries=keys[-20:])
    tracemalloc.start()
    report = fm.evaluate(truth, scores, names, queries=keys)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert report["recall@100000"] == 1
    assert report["r_precision"] == pytest.approx(5000.5 / 5001)
    assert peak < 100e6  # Padding would take 4 GB.


KEYS = ["b", "a", "b", "a"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"queries": KEYS[:3]}, r"queries has shape \(3,\), but needs a key for each of the 4"),
        ({"queries": ["a", "b", None, "a"]}, "queries has no value at row 2"),
        ({"queries": np.array([1, 2, np.nan, 1])}, "queries has no value at row 2"),
        ({"sample_weight": [1, 2, 3, 2]}, "query 'b': it has 1.0 at row 0, and 3.0 at row 2"),
        ({"sample_weight": [1, 2, np.nan, 2]}, "sample_weight has NaN at row 2"),
        ({"sample_weight": [1, 2]}, "a value for each of the 4 lines"),
        ({"y_score": [np.nan, 0.2, 0.3, 0.4]}, "y_score has NaN at row 0"),
        ({"y_true": [0, 7, 1, 0]}, "y_true has 7 at row 1"),
        ({"y_true": np.eye(4), "y_score": np.eye(4)}, "is for flat columns"),
        ({"metrics": "coverage@2"}, "coverage@2 cannot go with queries"),
        ({"metrics": "fmax"}, "fmax.* cannot go with queries"),
        ({"metrics": "psp@1", "inverse_propensity": [1, 2]}, "lines have no labels"),
        ({"labels": [0]}, "lines have no labels"),
        ({"top_k": 1}, "precision@k"),
        ({"task": "multiclass"}, "Leave out task"),
    ],
)
def test_bad_input_is_refused_with_its_cause(changes, message):
    given = {"y_true": [0, 1, 1, 0], "y_score": [0.1, 0.2, 0.3, 0.4], "metrics": "hit@1"}
    with pytest.raises(ValueError, match=message):
        fm.evaluate(**(given | {"queries": KEYS} | changes))


def test_a_query_has_one_slice_group_and_stratum():
    sides = [0, 1, 1, 0], [0.1, 0.2, 0.3, 0.4]
    message = "differs within the query 'a': it has 'x' at row 1, and 'y' at row 3"
    with pytest.raises(ValueError, match=f"groups {message}"):
        fm.evaluate_by(list("xxxy"), *sides, "hit@1", queries=KEYS)
    for argument in "groups", "stratify":
        with pytest.raises(ValueError, match=f"{argument} {message}"):
            fm.bootstrap(*sides, "hit@1", queries=KEYS, **{argument: list("xxxy")})
