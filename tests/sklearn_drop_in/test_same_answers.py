"""Seeded calls give scikit-learn's values, types, warnings and errors, and are not handed over."""

import inspect
import re
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import sklearn.metrics
import torch
from hypothesis import given

import fastmetrics.sklearn as ours
from fastmetrics.sklearn._handover import handed_over
from tests.support import randoms, run_python, small_blocks

RATIOS = ["precision_score", "recall_score", "f1_score", "fbeta_score", "jaccard_score"]
RATIOS += ["precision_recall_fscore_support"]
EITHER_FORM = [*RATIOS, "accuracy_score", "zero_one_loss", "hamming_loss"]
EITHER_FORM += ["multilabel_confusion_matrix", "classification_report"]
VECTORS_ONLY = ["balanced_accuracy_score", "matthews_corrcoef", "cohen_kappa_score"]
VECTORS_ONLY += ["confusion_matrix"]
ROW_ORDERS = ["label_ranking_average_precision_score", "label_ranking_loss", "coverage_error"]
ALPHABETS = [
    np.arange(5),
    np.array([1, -1, 0, 7, -3], np.int8),
    np.array([False, True]),
    np.array([-1.0, 1.0, 2.0, 40.0]),
    np.array([1, 0, 3], np.float32),
    np.array([0, 1, 255], np.uint8),
    np.array([10**12, 1, -(10**15), 5]),
    np.array([2**40 + 1, 2**40, 2**40 + 3]),
    np.array(["spam", "ham", "", "é", "Ham"]),
    np.array(["b", "a", "10", "9"], object),
]
VECTORS = [
    np.asarray,
    np.asarray,
    np.ndarray.tolist,
    lambda v: v[:, np.newaxis],
    lambda v: np.repeat(v, 2)[::2],
    lambda v: pd.Series(v, np.arange(len(v))[::-1]),
    lambda v: pd.Series(v, dtype="category"),
    pd.Categorical,
    pd.DataFrame,
    lambda v: pl.Series(v.tolist()),
    lambda v: pd.Series(v).convert_dtypes() if v.dtype.kind in "ib" else v,
]
DENSE = [np.asarray, np.asfortranarray, np.ndarray.tolist, pd.DataFrame]
SPARSE = [scipy.sparse.csr_array, scipy.sparse.csc_matrix, scipy.sparse.csr_matrix]


def pick(random, choices):
    return choices[random.integers(len(choices))]


def outcome(module, name, args, options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = getattr(module, name)(*args, **options)
        except Exception as error:
            result = error
    return result, sorted(
        (w.category.__name__, str(w.message)) for w in caught if w.category is not RuntimeWarning
    )


def assert_same(found, expected, tolerance):
    assert type(found) is type(expected)
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        found, expected = tuple(found.values()), tuple(expected.values())
    if isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, tolerance)
    elif isinstance(expected, float | np.ndarray):
        np.testing.assert_allclose(found, expected, tolerance, tolerance, strict=True)
    elif isinstance(expected, Exception) and " among {" in str(expected):  # a set has no order
        assert sorted(re.findall(r"\w+", str(found))) == sorted(re.findall(r"\w+", str(expected)))
    else:
        assert str(found) == str(expected)


def check(name, *args, ordinary=True, tolerance=1e-11, **options):
    before = handed_over.total()
    found, our_warnings = outcome(ours, name, args, options)
    expected, their_warnings = outcome(sklearn.metrics, name, args, options)
    assert_same(found, expected, tolerance)
    assert our_warnings == their_warnings
    if ordinary is not None:
        assert (handed_over.total() > before) == (isinstance(expected, Exception) or not ordinary)


def some_weights(random, rows):
    """Sums of these are exact, so rounding cannot decide whether a ratio is 0/0."""
    weights = pick(
        random, [None, None, random.integers(0, 4, rows), random.integers(0, 9, rows) / 4]
    )
    return weights if weights is None else pick(random, [np.asarray, list, pd.Series])(weights)


def some_classes(random, alphabet, rows):
    return random.choice(alphabet[: random.integers(1, len(alphabet) + 1)], rows)


def some_options(random, name, rows, labels, averages):
    choices = {
        "labels": [None, None, random.permutation(labels)[: random.integers(1, 5)].tolist()],
        "average": averages,
        "zero_division": ["warn", "warn", 0, 1.0, np.nan],
        "beta": [0, 0.5, 1, 2.0, np.inf],
        "normalize": ["true", "pred", "all", None] if name == "confusion_matrix" else [True, False],
        "weights": [None, "linear", "quadratic"],
        "replace_undefined_by": [np.nan, 0, -1.0],
        "adjusted": [True, False],
        "samplewise": [False, "samples" in averages],
        "output_dict": [True, False],
        "digits": [9],
        "sample_weight": [some_weights(random, rows)],
    }
    taken = inspect.signature(getattr(ours, name)).parameters
    return {key: pick(random, values) for key, values in choices.items() if key in taken}


def some_scores(random, shape):
    scores = pick(random, [random.normal(size=shape), random.integers(-2, 3, shape) / 2])
    return scores.astype(pick(random, [np.float32, np.float64, np.float64, np.int64]))


def some_probabilities(random, shape):
    scores = pick(
        random, [random.random(shape), random.integers(0, 3, shape) + np.eye(1, shape[1])]
    )
    return scores / scores.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("name", EITHER_FORM + VECTORS_ONLY)
@given(random=randoms)
def test_vectors_of_classes(name, random):
    alphabet, rows = pick(random, ALPHABETS), pick(random, [1, 2, 5, 30])
    sides = [pick(random, VECTORS)(some_classes(random, alphabet, rows)) for _ in range(2)]
    options = some_options(
        random, name, rows, alphabet, ["binary", "macro", "micro", "weighted", None]
    )
    if name in RATIOS and (options["average"] == "binary" or random.random() < 0.1):
        options["pos_label"] = pick(random, alphabet[:2].tolist())
    check(name, *sides, **options)


@pytest.mark.parametrize("name", EITHER_FORM)
@given(random=randoms)
def test_indicator_matrices(name, random):
    shape = pick(random, [1, 3, 40]), pick(random, [2, 5, 70])
    dtype = pick(random, [bool, np.int64, np.float64])
    sides = [(random.random(shape) < pick(random, [0.1, 0.5])).astype(dtype) for _ in range(2)]
    averages = ["macro", "micro", "weighted", "samples", None]
    options = some_options(random, name, shape[0], np.arange(shape[1]), averages)
    if options["sample_weight"] is not None:  # scikit-learn's type is then an accident of bincount
        options["sample_weight"] = np.asarray(options["sample_weight"], float)
        sides[0][0, 0] = sides[1][0, 0] = 1
    with small_blocks(random.random() < 0.3):
        check(name, *(pick(random, DENSE + SPARSE)(side) for side in sides), **options)


@pytest.mark.parametrize(
    "name", ["roc_auc_score", "average_precision_score", "roc_curve", "precision_recall_curve"]
)
@given(random=randoms)
def test_one_ranked_column(name, random):
    alphabet = pick(random, ALPHABETS)[: 3 if "curve" in name else 2]
    rows, options = pick(random, [1, 2, 3, 9, 700]), {}
    if "curve" in name:
        options["drop_intermediate"] = random.random() < 0.5
    if name != "roc_auc_score" and (alphabet.dtype.kind in "OU" or random.random() < 0.5):
        options["pos_label"] = pick(random, alphabet.tolist())
    truth = pick(random, VECTORS)(some_classes(random, alphabet, rows))
    scores = pick(random, VECTORS[:6])(some_scores(random, rows))
    weights = some_weights(random, rows)
    ordinary = True if weights is None or np.any(weights) else None
    with small_blocks(random.random() < 0.3):
        check(name, truth, scores, sample_weight=weights, ordinary=ordinary, **options)


@pytest.mark.parametrize("name", ["roc_auc_score", "average_precision_score", *ROW_ORDERS])
@given(random=randoms)
def test_ranked_matrices(name, random):
    shape = pick(random, [1, 4, 12]), pick(random, [2, 5])
    truth = (random.random(shape) < 0.4).astype(pick(random, [bool, np.int64, np.float64]))
    options = some_options(
        random, name, shape[0], [], ["macro", "micro", "weighted", "samples", None]
    )
    options.pop("labels", None)
    if options["sample_weight"] is not None:
        options["sample_weight"] = np.append(1.0, options["sample_weight"][1:])
    forms = DENSE + SPARSE if name.startswith("label") else DENSE
    scores = pick(random, DENSE)(some_scores(random, shape))
    if name == "label_ranking_average_precision_score" and np.asarray(scores).dtype != np.float64:
        options["tolerance"] = 1e-6  # SciPy 1.18 gives ranks in the scores' type
    check(name, pick(random, forms)(truth), scores, **options)


@pytest.mark.parametrize(
    "name",
    [
        "roc_auc_score",
        "average_precision_score",
        "top_k_accuracy_score",
        "log_loss",
        "brier_score_loss",
    ],
)
@given(random=randoms)
def test_a_score_for_each_class(name, random):
    alphabet = np.sort(pick(random, ALPHABETS)[: random.integers(2, 6)])
    rows = pick(random, [6, 40])
    truth = random.choice(alphabet, rows)
    dtype = pick(random, [np.float32, np.float64])
    scores = some_probabilities(random, (rows, len(alphabet))).astype(dtype)
    scores = scores[:, 1] if len(alphabet) == 2 and random.random() < 0.7 else scores
    averages = ["macro", "micro", "weighted", None]
    options = some_options(random, name, rows, [], averages)
    if options["sample_weight"] is not None:
        options["sample_weight"] = np.append(1.0, options["sample_weight"][1:])
    if "labels" in options:
        options["labels"] = pick(random, [None, alphabet])
    options |= {
        "roc_auc_score": {"multi_class": "ovr"},
        "top_k_accuracy_score": {"k": int(random.integers(1, 5))},
        "brier_score_loss": {"scale_by_half": pick(random, ["auto", True, False])},
    }.get(name, {})
    if name == "average_precision_score" and scores.ndim == 1:
        options["pos_label"] = alphabet.tolist()[1]
    tolerance = 1e-5 if dtype == np.float32 and name.endswith("loss") else 1e-11
    given = pick(random, VECTORS)(truth)
    if name == "roc_auc_score" and truth.dtype.kind in "OU" and np.ndim(given) == 2:
        given = truth  # scikit-learn itself fails on such a column, when it has `labels`
    may_hand_over = name == "roc_auc_score" and scores.ndim == 2 and len(set(truth)) == 1
    options["ordinary"] = None if may_hand_over else True
    check(name, given, scores, tolerance=tolerance, **options)


@pytest.mark.parametrize(
    "form", [np.asarray, list, lambda v: v.astype(object), pd.Series, pd.Categorical]
)
def test_long_vectors_of_strings_with_rare_classes(form):
    random = np.random.default_rng(0)
    names = np.array([f"class {number}" for number in range(3000)])
    sides = [form(names[random.zipf(1.5, 9000) % len(names)]) for _ in range(2)]
    check("precision_recall_fscore_support", *sides, zero_division=0)
    check("confusion_matrix", *sides, labels=["class 2", "class 1", "nobody"])


def test_more_ordinary_calls():
    random = np.random.default_rng(0)
    truth, scores = random.integers(0, 2, (30, 3)), some_probabilities(random, (30, 3))
    check("roc_auc_score", 2 * truth - 1, scores)
    check("average_precision_score", 2 * truth - 1, scores, average="samples")
    check("log_loss", np.eye(3)[np.arange(30) % 3], scores)
    check("log_loss", truth, scores / 2)
    check("brier_score_loss", np.eye(3)[np.arange(30) % 3], scores)
    check("roc_auc_score", truth[:, 0], scores[:, 0] > 0.3)
    check("precision_recall_curve", truth[:, 0], scores[:, 0].astype(np.float16))
    check("f1_score", torch.tensor(truth), torch.tensor(scores) > 0.3, average="macro")
    check("roc_auc_score", pd.DataFrame(truth).astype({0: bool}), scores, average=None)
    check("classification_report", [0, 1, 2], [0, 2, 2], target_names=["a", "b" * 20, "c"])
    check("classification_report", [True, False], [0, 2])
    check("f1_score", np.array([1, 2, 2], ">i8"), np.array([1, 1, 2], ">f4"))
    wide = random.integers(0, 2, (600, 500))
    check("f1_score", wide, wide[::-1], average="macro")
    check("f1_score", wide, wide + np.eye(600, 500, dtype=int), average="macro")


@pytest.mark.parametrize(
    ("name", "args", "options"),
    [
        ("roc_auc_score", ([0, 1, 2], np.eye(3)), {"multi_class": "ovo"}),
        ("f1_score", ([0, 1, 1], [0, 1, 0]), {"sample_weight": [1, 2, -1]}),
        ("accuracy_score", ([[1, -1], [1, 1]], [[1, -1], [-1, 1]]), {}),
        ("log_loss", (["a", "b"], np.eye(2)), {"labels": ["b", "a"]}),
        ("log_loss", ([0, 1],), {"y_pred": [0.1, 0.6]}),
        ("confusion_matrix", ([0, 1], [0, 1]), {"labels": [0, 1, 0]}),
    ],
)
def test_rare_options_are_handed_over(name, args, options):
    check(name, *args, ordinary=False, **options)


BAD_SIDES = [
    ([], []),
    ([0, 1, 1], [0, 1]),
    ([0.5, 1.0], [0, 1]),
    ([0, np.nan], [0, 1]),
    ([0, 1], [0, np.inf]),
    (["a", "b"], [0, 1]),
    ([0, 1], ["a", "b"]),
    (np.array([0, 1], object), [0, 1]),
    (["a", None], ["a", "b"]),
    ([b"a", b"b"], [b"a", b"b"]),
    ([[0, 1], [1, 0]], [0, 1]),
    ([[0, 1], [1, 0]], [[0, 1, 0], [1, 0, 0]]),
    ([[0, 1], [1, 2]], [[0, 1], [1, 0]]),
    ([[0, 1], [1, 0]], [[0, 0.5], [1, 0]]),
    ([[0, 1], [1, 0]], [[0, np.nan], [1, 0]]),
    ([[0, 1], [1]], [[0, 1], [1]]),
    (np.zeros((2, 2, 2)), np.zeros((2, 2, 2))),
    (np.eye(2).view(np.matrix), np.eye(2)),
    (scipy.sparse.eye_array(2, format="csr"), np.eye(2)),
    ("ab", "ab"),
    (1, 1),
    (None, None),
    ({0, 1}, {0, 1}),
    (pd.Series([1, None], dtype="Int64"), [0, 1]),
]
BAD_OPTIONS = [
    {"sample_weight": weights} for weights in ([1], [0, 0], [1, np.nan], [[1], [1]], 2, "ab")
] + [
    {key: value}
    for key in [
        "average",
        "normalize",
        "zero_division",
        "labels",
        "pos_label",
        "k",
        "digits",
        "oops",
    ]
    for value in ("nonsense", -3, [], None)
]


@pytest.mark.parametrize("name", ours._OWN_NAMES)
def test_doubtful_input_has_the_same_outcome(name):
    needed = {"beta": 2} if name == "fbeta_score" else {}
    for sides in BAD_SIDES:
        check(name, *sides, ordinary=None, **needed)
    sides = (np.eye(2), np.eye(2)) if name in ROW_ORDERS else ([0, 1], [1, 1])
    for options in BAD_OPTIONS:
        check(name, *sides, ordinary=None, **needed, **options)


@pytest.mark.parametrize("name", ours._OWN_NAMES)
def test_signatures(name):
    def described(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(p.name, p.kind, repr(p.default)) for p in parameters]

    assert described(ours) == described(sklearn.metrics)


@pytest.mark.parametrize("weights", [None, [2, -1]], ids=["ours", "handed over"])
def test_a_stored_zero_is_not_a_label(weights):
    truth = scipy.sparse.csr_array(([0, 1, 1], [0, 2, 1], [0, 2, 3]))
    predicted = [[0, 0, 1], [0, 1, 0]]
    assert ours.f1_score(truth, predicted, average="micro", sample_weight=weights) == 1
    assert truth.nnz == 3


def test_filters_by_module_work():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", module=r"sklearn\.metrics\._classification")
        assert ours.precision_score([0, 1], [0, 0]) == 0
        with pytest.raises(sklearn.exceptions.UndefinedMetricWarning):
            ours.roc_auc_score([1, 1], [0.2, 0.4])


def test_scikit_learn_is_needed_only_for_hand_overs():
    program = """
import sys, warnings
from fastmetrics.sklearn import f1_score
print(f1_score([0, 1], [0, 1]), "sklearn" in sys.modules)
sys.modules["sklearn"] = None
with warnings.catch_warnings(record=True) as caught:
    print(f1_score([0, 0], [0, 0]), caught[0].message)
try:
    f1_score([0, 1], [0])
except ImportError as error:
    print(error)
"""
    plain, undefined, invalid = run_python("-c", program).splitlines()
    assert plain == "1.0 False"
    assert undefined.startswith("0.0 A ratio is 0/0")
    assert "as many predictions" in invalid
    assert invalid.endswith("pip install scikit-learn")
