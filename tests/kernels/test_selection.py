"""The top of each row."""

import tracemalloc
import warnings

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import fastmetrics as fm
from fastmetrics._families.top_k import by_kind
from fastmetrics._inputs.grouping import starts_of_stretches
from tests import naive, naive_scores
from tests.support import (
    always_renumbering,
    around,
    assert_counts,
    assert_values,
    randoms,
    small_blocks,
    some_weights,
    tied_scores,
)

FAMILIES = ["precision", "recall", "ndcg", "hit", "coverage", "psp", "psndcg"]


@given(randoms, around(3, 64, 128, 300), around(2, 5, 64, 400), st.data())
def test_against_sorting(random, labels, k, data):
    multiclass, shape = data.draw(st.booleans()), (23, labels)
    truth = random.integers(0, labels, 23) if multiclass else np.int8(random.random(shape) < 0.2)
    scores = data.draw(
        st.sampled_from(
            [tied_scores(random, shape), random.normal(size=shape), np.sort(random.random(shape))]
        )
    ).copy()
    options = {"sample_weight": 1e-9 + some_weights(random, 23) if k % 2 else None}
    if data.draw(st.booleans()):
        options |= {"ignore_index": -1, "nan_policy": "omit"}
        truth[1:][random.random(truth[1:].shape) < 0.1], scores[3, 1] = -1, np.nan
    if data.draw(st.booleans()):
        scores = scipy.sparse.csr_array(np.where(random.random(shape) < random.random(), scores, 0))
    sides = (truth if multiclass or k % 3 else scipy.sparse.csr_array(truth)), scores
    names = [f"{family}@{depth}" for family in FAMILIES for depth in {1, k}]
    weights = {"inverse_propensity": 1 + random.random(labels)}
    expected = {n: naive_scores.metric(n, *sides, multiclass, **options, **weights) for n in names}

    true, values, kept, stored, row_weights = naive_scores.cells(*sides, multiclass, **options)
    predicted = np.zeros_like(true)
    for row, top in enumerate(naive_scores.top_labels(values, stored, k)):
        predicted[row, top] = True
    counts = naive.tally(true, predicted, kept, row_weights if k % 2 else row_weights.astype(int))

    with data.draw(st.sampled_from([small_blocks, always_renumbering]))(data.draw(st.booleans())):
        assert_values(fm.evaluate(*sides, names, **options, **weights), expected)
        assert_counts(fm.confusion(*sides, top_k=k, **options), counts)


def test_top_k_accuracy_and_row_averages():
    scores = [[0.5, 0.3, 0.2], [0.5, 0.3, 0.2]]
    assert fm.evaluate([1, 2], scores, ["accuracy"], top_k=2) == {"accuracy": 0.5}
    assert fm.evaluate(np.eye(2, 3), scores, ["f1_samples"], top_k=2) == {"f1_samples": 2 / 3}


def test_the_pair_from_torch():
    torch = pytest.importorskip("torch")
    logits = torch.randn((50, 40), generator=torch.manual_seed(0), requires_grad=True)
    truth, top, names = logits.T.reshape(50, 40) > 1, logits.topk(5), ["precision@3", "ndcg@5"]
    scores = fm.sparse_scores(top.indices, top.values, 40)
    assert_values(fm.evaluate(truth, scores, names), fm.evaluate(truth, logits, names))
    with pytest.raises(ValueError, match="sparse_scores"):
        fm.evaluate(truth, top, names)


@pytest.mark.parametrize(
    ("indices", "message"),
    [([[0.5, 1]], "scores first"), ([[1, 1]], "twice"), ([[0, 3]], "index 3"), ([0], "one shape")],
)
def test_bad_pairs(indices, message):
    with pytest.raises(ValueError, match=message):
        fm.sparse_scores(indices, [[0.9, 0.1]], 3)


EVERY_STEM = [*FAMILIES, "map", "map_trec", "mrr", "psrecall"]


def at_depths(*depths):
    return ["r_precision", *(f"{stem}@{k}" for stem in EVERY_STEM for k in depths)]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("piece_rows", [7, by_kind.PIECE_ROWS])
def test_a_kind_is_scored_as_if_only_its_labels_were_true(monkeypatch, piece_rows, form, weighted):
    monkeypatch.setattr(by_kind, "PIECE_ROWS", piece_rows)
    random = np.random.default_rng(0)
    truth = random.random((40, 60)) < random.random((40, 1)) ** 2
    scores = form(np.where(random.random(truth.shape) < 0.7, tied_scores(random, truth.shape), 0))
    kinds = np.minimum(random.integers(0, 12, 60), 4)
    truth[:, kinds == 0] = False
    options = {
        "inverse_propensity": 1 + random.random(60),
        "sample_weight": random.random(40) if weighted else None,
    }
    names = at_depths(1, 3)
    reports = fm.evaluate_by_label(kinds, form(truth), scores, names, **options)
    for kind, report in reports.items():
        assert_values(report, fm.evaluate(truth & (kinds == kind), scores, names, **options), 1e-12)


def test_kinds_of_classes_with_exclusions():
    scores = [[0.5, 0.3, 0.2], [0.5, 0.3, 0.2], [0.5, 0.3, 0.2]]
    exclude = np.array([[1, 0, 0], [0, 0, 0], [1, 0, 0]])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The last row's true class is excluded.
        reports = fm.evaluate_by_label(
            ["a", "b", "c"], [1, 2, 0], scores, ["hit@1", "mrr@3"], exclude=exclude
        )
    assert_values(reports["a"], {"hit@1": 0, "mrr@3": 0})
    assert_values(reports["b"], {"hit@1": 1 / 2, "mrr@3": 1 / 2})
    assert_values(reports["c"], {"hit@1": 0, "mrr@3": 1 / 6})


def test_memory_by_kind_follows_the_labels():
    labels = 30_000
    truth = scipy.sparse.eye_array(100, labels, format="csr")
    names = ["coverage@1", "precision@1"]
    fm.evaluate_by_label(np.arange(labels) % 2, truth, truth, names)  # It compiles the kernel.
    tracemalloc.start()
    try:
        reports = fm.evaluate_by_label(np.arange(labels) % 1000, truth, truth, names)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1000 * labels
    assert reports[0] == {"coverage@1": 1, "precision@1": 0.01}


def test_a_row_whose_labels_are_all_excluded_is_left_out():
    names = [name for name in at_depths(1, 2) if not name.startswith("ps")]
    truth = fm.label_lists([["a"], ["b"]])
    rankings = fm.ranked([["a", "b"], ["a", "b"]])
    found = fm.evaluate(truth, rankings, names, exclude=fm.label_lists([[], ["a", "b"]]))
    expected = fm.evaluate(fm.label_lists([["a"]]), fm.ranked([["a", "b"]]), names)
    assert_values(found, expected)
    assert found["hit@1"] == 1


def test_cafa_leaves_out_a_row_whose_labels_are_all_excluded():
    truth = fm.label_lists([["a"], ["b"]])
    predicted = fm.label_lists([["a"], ["a"]])
    exclude = fm.label_lists([[], ["a", "b"]])
    assert fm.evaluate(truth, predicted, ["fmax", "smin"], exclude=exclude) == {
        "fmax": 1,
        "smin": 0,
    }


@pytest.mark.parametrize("truth", [fm.label_lists([["a"], ["a"]]), ["a", "a"]])
def test_lists_of_a_single_label(truth):
    names = [name for name in at_depths(1) if not name.startswith("ps")]
    expected = dict.fromkeys(names, 0.5) | {"coverage@1": 1}
    assert_values(fm.evaluate(truth, fm.ranked([["a"], []]), names), expected)


def test_cafa_on_lists_of_a_single_label():
    truth = fm.label_lists([["a"], ["a"]])
    found = fm.evaluate(truth, fm.label_lists([["a"], []]), ["fmax", "smin"])
    assert_values(found, {"fmax": 2 / 3, "smin": 0.5})


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint64])
def test_where_stretches_of_one_owner_start(dtype):
    random = np.random.default_rng(0)
    for length in 1, 2, 64, 65, 66, 129, 1000:
        for longest in 1, 3, 200:
            owners = random.integers(3, size=length).repeat(random.integers(1, longest + 1, length))
            owners = owners[:length].astype(dtype)
            expected = [0] + [at for at in range(1, length) if owners[at] != owners[at - 1]]
            with small_blocks():
                assert starts_of_stretches(owners, None).tolist() == expected
