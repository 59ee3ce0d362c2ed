"""Every argument that names a label finds the same column, and averages cover the same labels."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest

import fastmetrics as fm
from fastmetrics import label_lists, ranked
from tests.support import always_renumbering, small_blocks


def streamed(metrics, batches, **options):
    evaluator = fm.Evaluator(metrics, **options)
    for truth, scores, *exclude in batches:
        evaluator.update(truth, scores, exclude=exclude[0] if exclude else None)
    return evaluator


def reloaded(evaluator, folder):
    """Return the evaluator from a checkpoint, and that checkpoint's version."""
    evaluator.save(folder / "run.npz")
    header = json.loads(np.load(folder / "run.npz")["header"].tobytes())
    return fm.Evaluator.load(folder / "run.npz"), header["version"]


@pytest.mark.parametrize(
    "names", [{"b": 1, "a": 0}, {1: "b", 0: "a"}, {"1": "b", "0": "a"}, {"a": None, "b": None}]
)
def test_label_names_as_a_mapping(names):
    report = fm.evaluate([0, 1], [[0.9, 0.1], [0.8, 0.2]], "recall", label_names=names)
    assert report.label_names == ("a", "b")


@pytest.mark.parametrize(
    ("names", "problem"),
    [({"a": 1, "b": 2}, "each id"), ({1: "a", 2: "b"}, "each id"), ({0: 1, 1: 2, 2: 0}, "unclear")],
)
def test_a_mapping_that_does_not_number_the_labels(names, problem):
    with pytest.raises(ValueError, match=problem):
        fm.Evaluator("f1", label_names=names)


def test_ids_follow_label_names_that_are_the_columns_in_another_order():
    scores = pd.DataFrame({"dog": [0.1, 0.8], "cat": [0.9, 0.2]})
    assert fm.evaluate([0, 1], scores, "accuracy", label_names=["cat", "dog"])["accuracy"] == 1


def test_label_names_never_give_a_column_the_name_of_another():
    truth = pd.DataFrame({"dog": [1], "cat": [1]})
    scores = pd.DataFrame({"dog": [0.1], "cat": [0.9]})
    report = fm.evaluate(truth, scores, "recall", label_names=["cat", "dog"], labels=["cat"])
    assert report["recall"] == 1


def test_an_id_is_one_column_in_labels_and_in_exclude():
    truth = pd.DataFrame({"a": [1, 1], "b": [1, 1]})
    scores = pd.DataFrame({"b": [0.1, 0.1], "a": [0.1, 0.9]})
    exclude = label_lists([[0], []])
    assert fm.evaluate(truth, scores, "recall", labels=[0], exclude=exclude)["recall"] == 1


def test_a_bare_exclude_has_the_columns_of_the_scores():
    scores = pd.DataFrame({"p2": [0.6], "p0": [0.3], "p1": [0.1]})
    report = fm.evaluate(label_lists([[0]]), scores, "hit@1", exclude=np.array([[1, 0, 0]]))
    assert report["hit@1"] == 1


def test_ids_after_a_blank_batch_go_by_the_columns_numbers():
    scores = pd.DataFrame({"p1": [0.9], "p0": [0.1]})
    batches = [(label_lists([[]]), scores), (label_lists([[1]]), scores)]
    assert streamed("precision_micro", batches).result()["precision_micro"] == 0.5
    with pytest.raises(ValueError, match="unclear"):
        streamed("precision_micro", batches, threshold=[0.5, 0.95])


@pytest.mark.parametrize(("true", "other"), [("a", "x"), (0, 1)])
def test_what_exclude_names_first_and_a_later_batch_makes_a_label(true, other, tmp_path):
    first = label_lists([[true]]), label_lists([[true]]), label_lists([[other]])
    second = label_lists([[other]]), label_lists([[]])
    evaluator, version = reloaded(streamed(["accuracy", "f1"], [first]), tmp_path)
    assert version == 3
    assert evaluator.result() == {"accuracy": 1, "f1": 1}
    assert evaluator.confusion().tp.tolist() == [1]
    evaluator.update(*second)
    assert evaluator.result()["accuracy"] == pytest.approx(2 / 3)  # One cell does not exist.
    assert reloaded(evaluator, tmp_path)[1] == 2


def test_a_label_may_have_the_name_that_filled_out_old_checkpoints(tmp_path):
    lists = label_lists([["(no label)"]])
    evaluator, version = reloaded(streamed("f1", [(lists, lists)]), tmp_path)
    evaluator.update(label_lists([["a"]]), label_lists([[]]))
    assert (version, evaluator.result()["f1"]) == (3, 0.5)


def test_rows_lost_to_exclude_are_counted_on_every_route(tmp_path):
    truth, scores = [0, 1, 2], np.eye(3)
    exclude = label_lists([[0], [1], []])
    note = "2 rows are left out, because exclude has the true class."
    assert note in fm.evaluate(truth, scores, "hit@1", exclude=exclude).notes
    batches = [([id_], scores[[id_]], exclude[id_ : id_ + 1]) for id_ in truth]
    assert note in reloaded(streamed("hit@1", batches), tmp_path)[0].result().notes
    slices = fm.evaluate_by([0, 0, 1], truth, scores, "hit@1", exclude=exclude)
    assert (slices[0].notes, slices[1].notes) == ((note,), ())
    with always_renumbering():
        found = ranked([[0], [1], [2]])
        assert note in fm.evaluate(truth, found, "hit@1", exclude=exclude, num_classes=9).notes


def test_an_excluded_class_loses_to_an_impossible_one():
    scores = [[0.0, -np.inf]]
    assert fm.confusion([1], scores, exclude=label_lists([[0]])).tp.tolist() == [0, 1]


@pytest.mark.parametrize(("padding", "classes"), [(0, None), (0, 5), (99, None), (99, 5)])
def test_ignore_index_names_a_label_of_lists(padding, classes, tmp_path):
    truth = label_lists([[3, padding], [1, 2, 4, padding]])
    found = label_lists([[3], [1, 2, 4]])
    options = {"ignore_index": padding, "num_classes": classes}
    expected = {"recall@3": 1, "f1_samples": 1, "f1_macro": 1 if padding == 0 else 0.8}
    assert fm.evaluate(truth, found, list(expected), **options) == expected
    evaluator = streamed(list(expected), [(truth[:1], found[:1])], **options)
    evaluator = reloaded(evaluator, tmp_path)[0]
    evaluator.update(truth[1:], found[1:])
    assert evaluator.result() == expected


@pytest.mark.parametrize("as_label", [int, str])
def test_a_slice_has_the_labels_of_its_own_rows(as_label):
    random = np.random.default_rng(0)
    groups = random.integers(0, 3, 600)

    def lists():
        ids = [random.permutation(3 + 2 * group)[: random.integers(3)] for group in groups]
        return [[as_label(id_) for id_ in row] for row in ids]

    truth, found, exclude = lists(), lists(), lists()
    metrics = ["f1_macro", "accuracy", "roc_auc_micro", "ranking_loss", "ndcg@2"]
    with small_blocks():
        slices = fm.evaluate_by(
            groups, label_lists(truth), ranked(found), metrics, exclude=label_lists(exclude)
        )
    for group, report in slices.items():
        rows = np.flatnonzero(groups == group)
        own = [[side[row] for row in rows] for side in (truth, found, exclude)]
        alone = fm.evaluate(
            label_lists(own[0]), ranked(own[1]), metrics, exclude=label_lists(own[2])
        )
        assert report.to_dict() == pytest.approx(alone.to_dict())
        assert len(report.per_label["f1"]) == 3 + 2 * group
        assert report.label_names == alone.label_names


def test_a_slice_without_any_label():
    lists = label_lists([["a"], []])
    empty = label_lists([[]])
    metrics = ["accuracy", "f1", "subset_accuracy"]
    assert fm.evaluate_by([0, 1], lists, lists, metrics)[1] == fm.evaluate(empty, empty, metrics)


def test_two_spellings_in_different_batches():
    evaluator = streamed("f1", [(["cat"], ["cat"]), (["dog"], ["Cat"])])
    with pytest.warns(UserWarning, match="'Cat' and 'cat'"):
        assert "'Cat' and 'cat'" in evaluator.result().notes[0]
    with warnings.catch_warnings(action="error"):
        fm.evaluate(["cat"], ["Cat"], "f1", label_names=["cat", "Cat"])
