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
    assert streamed("recall_micro", batches, threshold=[0.5, 0.95]).result()["recall_micro"] == 0
    assert streamed("recall_micro", batches, threshold=[0.95, 0.5]).result()["recall_micro"] == 1


def numbered(*rows):
    return pd.DataFrame(np.float32(rows), columns=["p1", "p0"])


def test_exclude_beside_blank_lists_goes_by_the_columns_numbers():
    exclude = label_lists([[1]])
    report = fm.evaluate(label_lists([[]]), numbered([0.9, 0.1]), "hamming_loss", exclude=exclude)
    assert report["hamming_loss"] == 0


@pytest.mark.parametrize("way", ["update", "checkpoint", "merge into blank", "merge blank in"])
@pytest.mark.parametrize(
    ("true", "order", "f1"), [(0, ("p0", "p1"), 1), ("p0", ("p1", "p0"), 2 / 4)]
)
def test_blank_batches_are_read_as_the_later_lists_are(true, order, f1, way, tmp_path):
    blank = (label_lists([[]]), numbered([0.6, 0.1]))
    later = (label_lists([[true]]), numbered([0.1, 0.9]))
    options = {"threshold": [0.5, 0.8]}
    evaluator = streamed("f1_micro", [blank, blank], **options)
    evaluator.result()
    other = streamed("f1_micro", [later], **options)
    if way == "checkpoint":
        evaluator, _ = reloaded(evaluator, tmp_path)
    if way == "merge into blank":
        evaluator.merge(other)
    elif way == "merge blank in":
        other.merge(evaluator)
        evaluator = other
    else:
        evaluator.update(*later)

    scores = numbered([0.6, 0.1], [0.6, 0.1], [0.1, 0.9])
    whole = fm.evaluate(label_lists([[], [], [true]]), scores, "f1_micro", **options)
    for report in evaluator.result(), whole:
        assert (report["f1_micro"], report.label_names) == (f1, order)


def test_excluded_ids_beside_blank_lists_and_columns_that_have_moved():
    evaluator = streamed("f1", [(label_lists([[0]]), pd.DataFrame({"a": [0.9], "b": [0.1]}))])
    moved = pd.DataFrame({"b": [0.1], "a": [0.9]})
    with pytest.raises(ValueError, match="unclear"):
        evaluator.update(label_lists([[]]), moved, exclude=label_lists([[0]]))


@pytest.mark.parametrize(
    ("scores", "options"),
    [(ranked([[0], [0]]), {}), (ranked([[0], [0]]), {"num_classes": 2}), ([[0.9, 0.1]] * 2, {})],
)
def test_a_row_that_excludes_every_label_is_left_out(scores, options):
    truth = label_lists([[0, 1], [0]])
    exclude = label_lists([[], [0, 1]])
    report = fm.evaluate(
        truth, scores, ["precision@1", "recall_samples"], exclude=exclude, **options
    )
    assert report == {"precision@1": 1, "recall_samples": 0.5}


@pytest.mark.parametrize(("first", "second"), [(0, 1), ("a", "b")])
def test_a_stream_says_that_it_counted_a_row_that_excludes_every_label(first, second):
    batch = (label_lists([[first]] * 2), ranked([[first]] * 2), label_lists([[], [first]]))
    evaluator = streamed("hit@1", [batch])
    with pytest.warns(fm.ReadingWarning, match="exclude every label"):
        evaluator.result()
    evaluator.update(label_lists([[second]]), ranked([[second]]))
    assert not [note for note in evaluator.result().notes if "exclude every label" in note]


@pytest.mark.parametrize("frame_is_truth", [False, True])
def test_a_matrix_beside_a_frame_is_in_the_order_of_label_names(frame_is_truth):
    sides = [np.uint8([[0, 1]]), pd.DataFrame({"b": [1], "a": [0]})]
    if frame_is_truth:
        sides.reverse()
    report = fm.evaluate(*sides, "accuracy", label_names=["a", "b"])
    assert (report["accuracy"], report.label_names) == (1, ("a", "b"))


def test_a_slice_whose_rows_are_all_ignored_and_predict_nothing():
    empty = label_lists([[]] * 4)
    reports = fm.evaluate_by([0, 1, 0, 0], [1, 2, 1, 1], empty, "accuracy", ignore_index=1)
    assert reports[0] == fm.evaluate([1, 1, 1], empty[:3], "accuracy", ignore_index=1)


def test_kinds_pass_over_an_id_that_only_exclude_has():
    sides = (label_lists([[0], [1]]), ranked([[0], [0, 1]]))
    exclude = label_lists([[5], [0]])
    reports = fm.evaluate_by_label(["x", "y"], *sides, "precision@1", exclude=exclude)
    assert reports == {"x": {"precision@1": 0.5}, "y": {"precision@1": 0.5}}


def test_ignore_index_is_no_name():
    with pytest.raises(ValueError, match="label_names, and its position"):
        fm.evaluate(["a", "PAD"], ["a", "a"], ignore_index="PAD")


def test_an_ignored_label_is_not_undefined():
    scores = [[0.9, 0.1], [0.2, 0.3]]
    report = fm.evaluate(label_lists([[0], []]), scores, "roc_auc", ignore_index=1)
    assert (report["roc_auc"], dict(report.undefined)) == (1, {})


@pytest.mark.parametrize("bins", [None, 256])
def test_a_common_threshold_leaves_out_an_ignored_label(bins):
    truth = label_lists([[0], [0], [], []])
    scores = np.array([[0.85, 0.6], [0.35, 0.6], [0.15, 0.6], [0.15, 0.6]])
    evaluator = streamed("roc_auc", [(truth, scores)], ignore_index=1, bins=bins)
    assert 0.15 < evaluator.tune_thresholds("balanced_accuracy", per_label=False) <= 0.35


@pytest.mark.parametrize("ignored", [0, 2])
def test_fmax_of_one_kind_leaves_out_an_ignored_label(ignored):
    truth = label_lists([[0, 2], [1], [0], [2]])
    for scores in np.random.default_rng(0).random((4, 3)), ranked([[2, 0], [0], [1, 2], [2]]):
        whole = fm.evaluate(truth, scores, "fmax", ignore_index=ignored)
        assert (
            fm.evaluate_by_label([7] * 3, truth, scores, "fmax", ignore_index=ignored)[7] == whole
        )


@pytest.mark.parametrize("make", [label_lists, ranked])
@pytest.mark.parametrize("options", [{"threshold": 0.3}, {"from_logits": True}])
def test_an_option_for_scores_beside_lists(make, options):
    with pytest.warns(UserWarning, match=next(iter(options))):
        fm.evaluate(label_lists([[0]]), make([[0, 1]]), "f1_micro", **options)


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
