"""Bootstrap intervals and comparisons, against loops over the resamples."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import fastmetrics as fm
from tests import naive
from tests.problems import FORMS, in_form, names_for, problems
from tests.support import ALL_TYPES, around, randoms, small_blocks, tied_scores

pytestmark = pytest.mark.filterwarnings("ignore:auc_metric is NaN")


def by_loop(truth, scores, names, drawn, weights=None, **options):
    reports = [
        fm.evaluate(truth[rows], scores[rows], names, **options, sample_weight=taken(weights, rows))
        for rows in drawn
    ]
    return {name: np.array([report[name] for report in reports]) for name in names}


def taken(weights, rows):
    return None if weights is None else weights[rows]


def ends(values, confidence=0.95):
    if np.isnan(values).all():
        return [np.nan, np.nan]
    finite = np.minimum(values, 1e300)  # any step towards an infinite loss is infinite
    found = np.nanquantile(finite, [(1 - confidence) / 2, (1 + confidence) / 2])
    return np.where(found > 1e290, np.inf, found)


def assert_like_loop(truth, scores, names, drawn, weights=None, **options):
    found = fm.bootstrap(
        truth, scores, names, resamples=drawn, confidence=0.6, sample_weight=weights, **options
    )
    whole = fm.evaluate(truth, scores, names, sample_weight=weights, **options)
    for name, values in by_loop(truth, scores, names, drawn, weights, **options).items():
        expected = [whole[name], *ends(values, 0.6)]
        np.testing.assert_allclose(found[name], expected, 1e-8, 1e-9, err_msg=name)


def multilabel(rows=300, labels=5, seed=0):
    random = np.random.default_rng(seed)
    scores = random.random((rows, labels))
    return random.random(scores.shape) < scores, scores


@given(problems(), st.sampled_from(FORMS), st.sampled_from([0.0, 1.0, np.nan]), randoms)
def test_every_metric_equals_a_loop(problem, form, zero_division, random):
    truth, scores, weights, options = problem
    truth, scores = in_form(truth, scores, form, random)
    if options["task"] != "binary" and random.random() < 0.2:
        options["top_k"] = 2
    if options["task"] == "multilabel" and random.random() < 0.3:
        options["threshold"] = random.choice([0.0, 0.5], scores.shape[1])
    names = names_for(options["task"])
    if "top_k" in options:
        names = [name for name in names if not name.startswith("kappa_")]
    if random.random() < 0.15:
        options["bins"] = 40
        names = [name for name in names if "=" not in name and not name.startswith(("ks", "eer"))]
    drawn = random.integers(0, truth.shape[0], (3, random.integers(1, 60)))
    assert_like_loop(truth, scores, names, drawn, weights, zero_division=zero_division, **options)


@given(problems(), randoms)
def test_one_resample_equals_the_reference(problem, random):
    truth, scores, weights, options = problem
    rows, names = np.append(0, random.integers(0, len(truth), 30)), names_for(options["task"])
    found = fm.bootstrap(truth, scores, names, resamples=[rows], sample_weight=weights, **options)
    for name in names:
        expected = naive.metric(
            name, truth[rows], scores[rows], sample_weight=taken(weights, rows), **options
        )
        np.testing.assert_allclose(found[name][1:], expected, 1e-8, 1e-9, err_msg=name)


@pytest.mark.parametrize("dtype", ALL_TYPES, ids=str)
@pytest.mark.parametrize(("threshold", "strict"), [(0.7, False), (0.3, True), (np.inf, True)])
def test_decisions_are_those_of_evaluate(dtype, threshold, strict):
    random = np.random.default_rng(0)
    truth, scores = random.integers(0, 2, (2, 200, 1))[0], tied_scores(random, (200, 1), dtype)
    options = {"threshold": threshold, "strict": strict, "resamples": [np.arange(200)]}
    for value, low, high in fm.bootstrap(truth, scores, **options).values():
        assert value == low == high


@pytest.mark.parametrize("weighted", [False, True])
def test_class_ids_that_a_resample_lacks(weighted):
    random = np.random.default_rng(0)
    truth, guesses = random.geometric(0.4, (2, 50)) - 2
    weights = random.integers(0, 3, 50) * 0.1 if weighted else None
    names = ["f1_macro", "f1_metric", "bac_metric", "specificity", "mcc", "balanced_accuracy"]
    drawn = random.integers(0, 50, (40, 50))
    options = {"task": "multiclass", "ignore_index": -1}
    assert_like_loop(truth, guesses + 1, names, drawn, weights, **options)


@pytest.mark.parametrize("sparse", [False, True])
def test_blocks_and_threads_change_nothing(sparse):
    truth, scores = multilabel(1500, 9)
    if sparse:
        truth, scores = map(scipy.sparse.csr_array, (truth, scores * (scores > 0.4)))
    options = {"resamples": 40, "seed": 1, "inverse_propensity": np.arange(9.0)}
    options["sample_weight"] = np.arange(1500) % 3 / 7
    names = names_for("multilabel")
    expected = fm.bootstrap(truth, scores, names, **options)
    with small_blocks():
        one, two = (fm.bootstrap(truth, scores, names, threads=n, **options) for n in (1, 2))
    assert [own[1:] for own in one.values()] == [own[1:] for own in two.values()]
    np.testing.assert_allclose(list(one.values()), list(expected.values()), 1e-10)


def test_masked_and_dask_arrays():
    truth, scores = multilabel()
    names, options = ["f1", "roc_auc", "log_loss"], {"resamples": 20, "seed": 0}
    missing = np.where(scores < 0.1, np.nan, scores)
    expected = fm.bootstrap(truth, missing, names, nan_policy="omit", **options)
    masked = np.ma.masked_invalid(missing)
    for given_scores in masked, da.from_array(masked, 70, asarray=False):
        found = fm.bootstrap(truth, given_scores, names, **options)
        np.testing.assert_allclose(list(found.values()), list(expected.values()))


def split_mix(state):
    while True:
        bits = state = (state + 0x9E3779B97F4A7C15) % 2**64
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
            bits = (bits ^ bits >> shift) * factor % 2**64
        yield bits ^ bits >> 31


def test_a_seed_draws_what_the_reference_draws():
    assert next(split_mix(0)) == 0xE220A8397B1DCDAF  # the generator's known first output
    truth, scores = multilabel(301)
    streams = map(split_mix, np.random.default_rng(7).integers(2**64, size=70, dtype="u8").tolist())
    drawn = [[next(stream) * 301 >> 64 for _ in range(301)] for stream in streams]
    expected = fm.bootstrap(truth, scores, resamples=drawn)
    assert fm.bootstrap(truth, scores, resamples=70, seed=7) == expected
    assert fm.bootstrap(truth, scores, resamples=9) != fm.bootstrap(truth, scores, resamples=9)


@given(around(8, 300), around(1, 64, 130), st.booleans(), randoms)
def test_wide_rows(rows, labels, small, random):
    truth, scores = multilabel(rows, labels, random)
    with small_blocks(small):
        assert_like_loop(truth, scores, ["mcc"], random.integers(0, rows, (2, rows)))


def test_a_row_drawn_more_often_than_a_byte_holds():
    truth, scores = multilabel(20)
    drawn = [np.arange(20), np.append(np.arange(20), [3] * 70_000), np.arange(9)]
    assert_like_loop(truth, scores, ["f1", "roc_auc", "brier"], drawn)


def test_the_result_says_how_often_a_label_was_lost():
    truth, scores = multilabel(30, 3)
    truth[:, 0], truth[:, 1] = np.arange(30) == 4, False
    drawn = np.random.default_rng(0).integers(0, 30, (100, 30))
    lost = (drawn != 4).all(axis=1).sum()
    found = fm.bootstrap(truth, scores, ["roc_auc", "recall", "accuracy"], resamples=drawn)
    assert [own.undefined for own in found.values()] == [lost, lost, 0]
    assert repr(pickle.loads(pickle.dumps(found["recall"]))).endswith(f"undefined={lost})")
    ids = np.where(truth[:, 0], 2, np.arange(30) % 2)
    assert fm.bootstrap(ids, ids, "f1", task="multiclass", resamples=drawn)["f1"].undefined == lost


def test_intervals_cover_the_true_value():
    random, covered = np.random.default_rng(0), []
    # Scores are N(0, 1) or N(1, 1), so accuracy at 0.5 is Phi(0.5), and AUC is Phi(1 / sqrt 2).
    true = {"accuracy": 0.6914624612740131, "roc_auc": 0.7602499389065233}
    for _ in range(300):
        truth = random.integers(0, 2, 400)
        found = fm.bootstrap(truth, random.normal(truth), list(true), resamples=200, seed=random)
        covered.append([found[name].low <= true[name] <= found[name].high for name in true])
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.035)


def test_compare_equals_a_loop():
    truth, a = multilabel()
    b = np.clip(a + np.random.default_rng(1).normal(0, 0.1, a.shape), 0, 1)
    names, drawn = ["f1", "roc_auc", "brier"], np.random.default_rng(2).integers(0, 300, (99, 300))
    loops = [by_loop(truth, scores, names, drawn) for scores in (a, b)]
    for name, found in fm.compare(truth, a, b, names, resamples=drawn).items():
        values = [fm.evaluate(truth, scores, name)[name] for scores in (a, b)]
        gaps = loops[1][name] - loops[0][name]
        p_value = 2 * (min((gaps <= 0).sum(), (gaps >= 0).sum()) + 1) / 100
        np.testing.assert_allclose(found, [*values, values[1] - values[0], *ends(gaps), p_value])


def test_a_model_against_itself():
    truth, scores = multilabel()
    options = {"resamples": 30, "inverse_propensity": np.ones(5)}
    for found in fm.compare(truth, scores, scores, names_for("multilabel"), **options).values():
        assert found[2:] == (0, 0, 0, 1)


def test_models_columns_are_matched_by_name():
    truth, scores = multilabel()
    a = pd.DataFrame(scores, columns=list("abcde"))
    assert fm.compare(truth, a, a[list("edcba")], "f1", resamples=5)["f1"].difference == 0
    with pytest.raises(ValueError, match="score_a and score_b hold the same keys"):
        fm.compare(truth, a, a[::-1])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"resamples": 0}, "resamples must be a whole number"),
        ({"resamples": None}, "resamples must be a whole number"),
        ({"resamples": 10**9}, "above the limit"),
        ({"resamples": []}, "resamples is empty"),
        ({"resamples": [0, 1]}, "one resample a row"),
        ({"resamples": np.ones((2, 2), bool)}, "integer row indices"),
        ({"resamples": [[0, 1], [1, 2]]}, "has 2 at row 1, column 1"),
        ({"resamples": [[0, -1]]}, "has -1 at row 0, column 1"),
        ({"confidence": 95}, "confidence must be between 0 and 1"),
        ({"seed": -1}, "seed must be"),
        ({"score_b": [0.1, np.nan]}, "score_b has NaN at row 1"),
        ({"score_b": [[0.1, 0.9], [0.5, 0.5]]}, "score_b a multiclass"),
    ],
)
def test_bad_arguments(arguments, words):
    with pytest.raises(ValueError, match=words):
        fm.compare(**{"y_true": [0, 1], "score_a": [0.1, 0.9], "score_b": [0.1, 0.9]} | arguments)


def test_the_published_interval_of_ptbxl(data):
    files = ("y_test", "y_test_pred", "test_bootstrap_ids")
    truth, scores, drawn = (np.load(data / "ptbxl" / f"{name}.npy") for name in files)
    found = fm.bootstrap(truth, scores, ["roc_auc"], resamples=drawn, confidence=0.9)["roc_auc"]
    published = [0.9254358590055028, 0.9185230258692298, 0.9314845724252189]
    np.testing.assert_allclose(found, published, 1e-14)
