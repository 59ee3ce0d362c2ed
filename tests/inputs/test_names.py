"""Class names and lists of labels give what the matrices that they stand for give."""

import re
from functools import partial

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression

import fastmetrics as fm
from tests.problems import names_for
from tests.support import assert_values, randoms, small_blocks

pytestmark = pytest.mark.filterwarnings("ignore:auc_metric is NaN")

RANDOM = np.random.default_rng(0)
CLASSES = np.array(["eel", "cat", "dog", "Ünï"])  # not in order
IDS, GUESSES = RANDOM.integers(0, 4, (2, 60))
CHANCES = RANDOM.dirichlet(np.ones(4), 60)
VECTORS = {
    "list": list,
    "strings": np.asarray,
    "objects": lambda v: np.asarray(v, object),
    "bytes": lambda v: np.char.encode(v),
    "StringDType": lambda v: v.astype(np.dtypes.StringDType()),
    "Series": pd.Series,
    "frame": pd.DataFrame,
    "Categorical": lambda v: pd.Categorical(v, [*CLASSES, "unused"]),
    "Polars": pl.Series,
    "Polars categorical": lambda v: pl.Series(v, dtype=pl.Categorical),
    "Arrow": pa.array,
    "Arrow dictionary": lambda v: pa.chunked_array(
        [pa.array(p).dictionary_encode() for p in (v[:2], v[2:])]
    ),
    "Arrow table": lambda v: pa.table({"y": v}),
    "Dask": lambda v: da.from_array(v, 7),
    "Dask Series": lambda v: dd.from_pandas(pd.Series(v), 9),
}


@pytest.mark.parametrize("form", VECTORS)
def test_class_names(form):
    true, guessed = (VECTORS[form](CLASSES[ids]) for ids in (IDS, GUESSES))
    names = ["accuracy", "f1_macro", "roc_auc", "hit@2", "log_loss"]
    expected = fm.evaluate(IDS, CHANCES, names)
    assert_values(fm.evaluate(true, CHANCES, names, label_names=CLASSES), expected)
    assert_values(fm.evaluate(true, pd.DataFrame(CHANCES, columns=CLASSES), names), expected)
    report = fm.evaluate(true, guessed)
    assert_values(report, fm.evaluate(IDS, GUESSES, task="multiclass"))
    assert report.label_names == tuple(sorted(CLASSES))


def test_names_go_before_the_numbers_in_them():
    frame = pd.DataFrame([[0.9, 0.1], [0.2, 0.8]], columns=["p1", "p0"])
    assert fm.evaluate(["p1", "p0"], frame, "accuracy") == {"accuracy": 1}


def test_two_classes_and_missing_names():
    truth = ["spam", "ham", None, "spam"]
    for names in ["spam"], ["ham", "spam"]:
        counts = fm.confusion(truth, [0.9, 0.8, 0.9, 0.7], label_names=names, nan_policy="omit")
        assert (counts.task, counts.tp[0], counts.fp[0]) == ("binary", 2, 1)
    with pytest.raises(ValueError, match="NaN at row 2"):
        fm.evaluate(truth, ["spam"] * 4)


@pytest.mark.parametrize(
    ("truth", "scores", "options", "words"),
    [
        (["a", "b"], np.eye(2), {}, "sorted order is never assumed. Pass label_names"),
        (["a", "b"], [0.2, 0.9], {}, "sorted order is never assumed"),
        (["cat", "dgo"], np.eye(2), {"label_names": ["cat", "dog"]}, "'dgo' at row 1.*mean 'dog'"),
        (["a", 1], ["a", "a"], {}, "both names and 1"),
        (["a", "b", "c"], [0.1] * 3, {"label_names": ["a"]}, "binary task has two"),
        (["a"], ["a"], {"ignore_index": 0}, "need their names in order"),
        (["a"], np.ones((1, 2)), {"label_names": ["a", "a"]}, "Two labels are called 'a'"),
        (fm.label_lists([[0], [2]]), np.eye(2), {}, "id 2 at row 1, but there are 2 labels"),
        (fm.label_lists([["a"]]), fm.ranked([[0]]), {}, "has numbers"),
        ([0, 1], np.eye(2), {"labels": ["a"]}, "have no names"),
        ([0, 1], np.eye(2), {"labels": [2]}, "ids are from 0 to 1"),
    ],
)
def test_mistakes_are_named(truth, scores, options, words):
    with pytest.raises(ValueError, match=words):
        fm.evaluate(truth, scores, **options)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (["a b"], "not a list"),
        ([3], "not a list"),
        ([[-2]], "-2 at row 0"),
        ([[], [0.5]], "0.5 at row 1"),
        ([[1], ["a"]], "both ids and 'a', at row 1"),
        ([{1}], "no order"),
        (np.eye(2, dtype=bool), "not booleans"),
    ],
)
def test_bad_lists(rows, words):
    with pytest.raises(ValueError, match=words):
        fm.ranked(rows)


def padded(lists, padding):
    return [[*row, *[padding] * (max(map(len, lists)) - len(row))] for row in lists]


LISTS = {
    "ragged": list,
    "padded": lambda rows: padded(rows, None),
    "Series": pd.Series,
    "Polars": pl.Series,
    "Arrow": lambda rows: pa.chunked_array(
        [(whole := pa.array([row or None for row in rows]))[:1], whole[1:]]
    ),
    "array": lambda rows: np.array(padded(rows, None if isinstance(rows[0][0], str) else -1)),
    "tensor": lambda rows: rows if isinstance(rows[0][0], str) else torch.tensor(padded(rows, -1)),
}


def some_lists(random, rows, labels, longest):
    lists = [random.integers(0, labels, random.integers(0, longest)).tolist() for _ in range(rows)]
    return [[labels - 1, 0], *lists[1:]]


def as_ones(lists, labels):
    return np.array([np.isin(np.arange(labels), row) for row in lists])


def hits_at(true, found, k):
    return np.mean([len({*row} & {*best[:k]}) / k for row, best in zip(true, found, strict=True)])


@given(
    randoms, st.sampled_from(list(LISTS)), st.booleans(), st.sampled_from([4, 60]), st.booleans()
)
def test_lists(random, form, by_name, longest, small):
    true, found = (some_lists(random, 30, 70, longest) for _ in range(2))
    words = [f"w{label:02}" for label in range(70)]
    truth, best = (
        LISTS[form]([[words[label] for label in row] for row in side] if by_name else side)
        for side in (true, found)
    )
    options, scores = {"label_names": words} if by_name else {}, random.random((30, 70))
    names = ["f1_macro", "f1_samples", "accuracy", "roc_auc", "lrap", "ndcg@3"]
    with small_blocks(small):
        expected = fm.evaluate(as_ones(true, 70), scores, names)
        assert_values(fm.evaluate(fm.label_lists(truth), scores, names, **options), expected)
        for wrap in fm.ranked, fm.label_lists:
            report = fm.evaluate(
                fm.label_lists(truth), wrap(best), [*names[:3], "precision@3"], **options
            )
            expected = dict(fm.evaluate(as_ones(true, 70), as_ones(found, 70), names[:3]))
            assert_values(report, expected | {"precision@3": hits_at(true, found, 3)})


def test_a_ranking_beside_classes_and_in_order_metrics():
    assert fm.evaluate([2, 5], fm.ranked([[2, 1], [0, 5]]), ["accuracy", "hit@2"]) == {
        "accuracy": 0.5,
        "hit@2": 1,
    }
    assert fm.evaluate(fm.label_lists([[1]]), fm.ranked([[3, 1, 0]]), "lrap") == {"lrap": 0.5}
    assert fm.evaluate([1], fm.sparse_scores([[-1, 1, -1]], [[9, 0.2, 9]], 3), "hit@1") == {
        "hit@1": 1
    }


@pytest.mark.parametrize("kind", ["classes", "names", "ids"])
@given(randoms, st.booleans())
def test_a_vocabulary_grows_and_merges(kind, tmp_path_factory, random, weighted):
    sides, names = (
        [some_lists(random, 24, 30, 4)[::-1] for _ in range(2)],
        ["accuracy", "f1_macro", "mcc", "f1_metric"],
    )
    if kind == "classes":
        truth, found = ([f"w{sum(row)}" for row in side] for side in sides)
    else:
        sides = (
            sides if kind == "ids" else [[[f"w{n}" for n in row] for row in side] for side in sides]
        )
        truth, found = fm.label_lists(sides[0]), fm.ranked(sides[1])
        names += ["f1_samples", "recall@2", "coverage@2"]
    weights, evaluators = (
        0.5 + random.random(24) if weighted else None,
        [fm.Evaluator(names) for _ in range(2)],
    )
    for start in range(0, 24, 4):
        rows = slice(start, start + 4)
        evaluators[start % 8 > 0].update(
            truth[rows], found[rows], None if weights is None else weights[rows]
        )
    evaluators[0].save(path := tmp_path_factory.getbasetemp() / f"{kind}.npz")
    (loaded := fm.Evaluator.load(path)).merge(evaluators[1])
    expected = fm.evaluate(truth, found, names, sample_weight=weights)
    assert_values(loaded.result(), expected)
    assert loaded.result().label_names == expected.label_names


@pytest.mark.parametrize("name", ["roc_auc", "ranking_loss", "specificity_samples", "brier"])
def test_what_depends_on_unseen_labels_needs_them_all(name):
    truth, found = fm.label_lists([[0], [2]]), fm.ranked([[1, 0], [2]])
    with pytest.raises(ValueError, match="Pass label_names, or for ids num_classes"):
        fm.Evaluator([name]).update(truth, found)
    (evaluator := fm.Evaluator([name], num_classes=3)).update(truth, found)
    assert evaluator.result() == fm.evaluate(truth, found, name)


def test_slices_intervals_and_comparisons():
    true, guessed, groups = CLASSES[IDS], CLASSES[GUESSES], np.arange(60) % 2
    by_ids = {"task": "multiclass", "num_classes": 4}
    for group, report in fm.evaluate_by(groups, true, guessed, "f1").items():
        assert_values(report, fm.evaluate(IDS[group::2], GUESSES[group::2], "f1", **by_ids))
    rival, drawn = np.where(groups, "fox", guessed), {"resamples": 9, "seed": 0}
    with pytest.warns(UserWarning, match="Only one of the models"):
        found, expected = (
            fm.compare(*sides, "f1", task="multiclass", **drawn)["f1"]
            for sides in ((true, guessed, rival), (IDS, GUESSES, np.where(groups, 4, GUESSES)))
        )
    assert found == pytest.approx(expected)


@given(randoms, st.sampled_from(["dense", "sparse", "ids"]), st.booleans())
def test_labels_are_those_that_averages_cover(random, form, by_name):
    chosen, scores = random.permutation(6)[:3], random.random((40, 6))
    options = {
        "labels": [f"w{n}" for n in chosen] if by_name else chosen,
        "label_names": [f"w{n}" for n in range(6)],
    }
    if form == "ids":
        truth = random.integers(0, 5, 40)
        for average in "macro", "micro", "weighted":
            expected = sk.f1_score(
                truth, scores.argmax(1), labels=chosen, average=average, zero_division=0
            )
            assert fm.evaluate(truth, scores, f"f1_{average}", **options)[
                f"f1_{average}"
            ] == pytest.approx(expected)
            assert fm.confusion(truth, scores, **options).f1(average) == pytest.approx(expected)
        return
    truth, scores = random.random((40, 6)) < 0.4, scores * (scores > 0.3)
    names = [
        n
        for n in names_for("multilabel")
        if re.match("f1|mcc|.*accuracy|(roc_auc|average_precision)(_m.*)?$", n)
    ]
    sides = [scipy.sparse.csr_array(side) if form == "sparse" else side for side in (truth, scores)]
    alone = truth[:, chosen], scores[:, chosen]
    assert_values(fm.evaluate(*sides, names, **options), fm.evaluate(*alone, names))
    drawn = {"resamples": 3, "seed": 0}
    found, expected = (
        fm.bootstrap(*sides, names, **drawn, **options),
        fm.bootstrap(*alone, names, **drawn),
    )
    np.testing.assert_allclose(list(found.values()), list(expected.values()), atol=1e-12)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float32])
def test_several_ignored_values(dtype):
    truth = np.where(RANDOM.random(60) < 0.2, 255, IDS).astype(dtype)
    kept, names = ~np.isin(truth, [0, 2, 255]), ["accuracy", "f1_macro", "roc_auc_micro"]
    report = fm.evaluate(truth, CHANCES, names, ignore_index=[255, 0, -100, 2])
    assert_values(report, fm.evaluate(IDS[kept], CHANCES[kept], names, labels=[1, 3]))
    cells = RANDOM.choice([0, 1, 2, 255], (60, 4)).astype(dtype)
    expected = fm.evaluate(np.minimum(cells, 2), CHANCES, names, ignore_index=2)
    assert_values(fm.evaluate(cells, CHANCES, names, ignore_index=(2, 255, -1)), expected)


@given(randoms, st.sampled_from(["dense", "sparse truth", "sparse", "Dask"]), st.booleans())
def test_excluded_cells_do_not_exist(random, form, as_lists):
    truth, gone = random.random((2, 30, 6)) < 0.3
    scores, names = 0.1 + 0.9 * random.random((30, 6)), names_for("multilabel")
    options = {"inverse_propensity": np.arange(1, 7)}
    expected = fm.evaluate(np.where(gone, -1, truth), scores, names, ignore_index=-1, **options)
    options["exclude"] = (
        fm.label_lists(map(np.flatnonzero, gone)) if as_lists else scipy.sparse.csr_array(gone)
    )
    truth = scipy.sparse.csr_array(truth) if "sparse" in form else truth
    scores = {"sparse": scipy.sparse.csr_array, "Dask": partial(da.from_array, chunks=17)}.get(
        form, np.asarray
    )(scores)
    assert_values(fm.evaluate(truth, scores, names, **options), expected)
    assert_values(fm.evaluate_by([0] * 30, truth, scores, names, **options)[0], expected)


@pytest.mark.parametrize(
    "best",
    [
        fm.ranked([[3, 1, 0], [2, 2, 3], [0, 1]]),
        np.array([[2, 3, 0, 4], [0, 0, 4, 3], [4, 3, 0, 0]]) / 4,
    ],
)
def test_items_seen_in_training(best, tmp_path):
    seen = fm.label_lists([[3], [], [0]])
    expected = {"accuracy": 0.5, "hit@1": 0.5, "hit@3": 1}  # the last row's item does not exist
    (evaluator := fm.Evaluator(list(expected))).update([1, 3, 0], best, exclude=seen)
    evaluator.save(tmp_path / "run.npz")
    assert fm.Evaluator.load(tmp_path / "run.npz").result() == expected
    with pytest.raises(ValueError, match="give the truth as label_lists"):
        fm.evaluate([1, 3, 0], best, "roc_auc", exclude=seen)


def test_other_names_of_metrics():
    usual = {
        "iou": "jaccard",
        "dice_micro": "f1_micro",
        "auroc_weighted": "roc_auc_weighted",
        "auprc": "average_precision",
        "exact_match": "subset_accuracy",
        "accuracy@2": "hit@2",
    }
    report = fm.evaluate(IDS, CHANCES, [*usual, "perplexity"])
    assert report == {
        **fm.evaluate(IDS, CHANCES, usual),
        "perplexity": pytest.approx(np.exp(sk.log_loss(IDS, CHANCES))),
    }
    assert report.per_label["iou"].mean() == pytest.approx(report["iou"])


@pytest.mark.parametrize("name", ["precision", "average_precision"])
@pytest.mark.parametrize("positive", ["ham", "spam"])
def test_a_scorers_positive_class(name, positive):
    classes = np.where(CHANCES[:, 0] + GUESSES / 9 > 0.4, "spam", "ham")
    model = LogisticRegression(C=100).fit(CHANCES, classes)
    method = "predict" if name == "precision" else "predict_proba"
    theirs = sk.make_scorer(
        getattr(sk, f"{name}_score"), response_method=method, pos_label=positive
    )
    assert fm.scorer(name, pos_label=positive)(model, CHANCES, classes) == pytest.approx(
        theirs(model, CHANCES, classes)
    )


@pytest.mark.parametrize("label", [0, "a"])
def test_batches_with_one_label_or_none(label):
    other, names = label + label if label else 1, ["accuracy", "f1_macro", "hit@1", "coverage@1"]
    truth, found = [[], [label], [label], [], [other]], [[], [], [label], [], [label]]
    evaluator = fm.Evaluator(names)
    for rows in zip(truth, found, strict=True):
        evaluator.update(*(fm.label_lists([row]) for row in rows))
    assert_values(evaluator.result(), fm.evaluate(fm.label_lists(truth), fm.ranked(found), names))
    evaluator = fm.Evaluator(names)
    for true in label, other:
        evaluator.update([true], fm.ranked([[label]]))
    assert_values(evaluator.result(), fm.evaluate([label, other], fm.ranked([[label]] * 2), names))
    assert evaluator.result()["accuracy"] == 0.5
