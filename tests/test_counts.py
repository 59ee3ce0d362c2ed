"""Rows without a prediction, excluded cells, and the labels that averages of counts cover."""

import pickle
import tracemalloc
from unittest import mock

import numpy as np
import pytest
import scipy.sparse

import fastmetrics as fm
from fastmetrics._families.counts import by_class
from tests import naive
from tests.support import always_renumbering, assert_counts, constants, small_blocks

# Rows 0 and 3 predict nothing, and row 4 is wrong.
TRUTH = [0, 1, 2, 2, 1, 0]
GUESSES = [[], [1], [2], [], [2], [0]]
CLASSES = 40


def stored(guesses, classes):
    """Return sparse scores that store only these classes, with a score below the absent 0."""
    rows = [row for row, listed in enumerate(guesses) for _ in listed]
    columns = [label for listed in guesses for label in listed]
    shape = (len(guesses), classes)
    return scipy.sparse.csr_array((np.full(len(rows), -1.0), (rows, columns)), shape=shape)


@pytest.fixture(params=["sparse", "ranked"])
def unanswered(request):
    return stored(GUESSES, CLASSES) if request.param == "sparse" else fm.ranked(GUESSES)


@pytest.mark.parametrize("renumbers", [False, True])
@pytest.mark.parametrize("options", [{}, {"top_k": 1}, {"top_k": 2}], ids=str)
def test_no_prediction_is_only_a_false_negative(unanswered, options, renumbers):
    with always_renumbering(renumbers):
        counts = fm.confusion(TRUTH, unanswered, num_classes=CLASSES, **options)
    unseen = CLASSES - 3
    assert counts.tp.tolist() == [1, 1, 1] + [0] * unseen
    assert counts.fp.tolist() == [0, 0, 1] + [0] * unseen
    assert counts.fn.tolist() == [1, 1, 1] + [0] * unseen
    assert counts.tn.tolist() == [4, 4, 3] + [6] * unseen


@pytest.mark.parametrize("options", [{}, {"top_k": 1}], ids=str)
def test_a_row_without_a_prediction_is_wrong(unanswered, options):
    values = fm.evaluate_rows(TRUTH, unanswered, ["accuracy", "hamming_loss"], **options)
    assert values["accuracy"].tolist() == [0, 1, 1, 0, 0, 1]
    assert values["hamming_loss"].tolist() == [1, 0, 0, 1, 1, 0]


@pytest.mark.parametrize("weights", [None, [0.1] * 6])
def test_no_prediction_is_one_more_predicted_class_in_agreement(unanswered, weights):
    # Of 6 rows 3 are right. The true totals are 2, 2, 2, 0 and the predicted ones 1, 1, 2, 2.
    report = fm.evaluate(TRUTH, unanswered, ["mcc", "kappa"], sample_weight=weights)
    assert report["mcc"] == pytest.approx((3 * 6 - 8) / np.sqrt((36 - 10) * (36 - 12)))
    assert report["kappa"] == pytest.approx((3 * 6 - 8) / (36 - 8))


def test_no_prediction_is_in_no_column_of_the_matrix(unanswered):
    matrix = np.asarray(fm.confusion_matrix(TRUTH, unanswered))
    assert matrix[:3, :3].tolist() == [[1, 0, 0], [0, 1, 1], [0, 0, 1]]
    assert matrix.sum() == 4


@pytest.mark.parametrize("options", [{}, {"top_k": 1}], ids=str)
def test_resamples_of_rows_without_a_prediction(options):
    truth = np.arange(60) % 3
    guesses = [[label] if row % 2 else [] for row, label in enumerate(truth)]
    metrics = ["precision_micro", "recall_micro", "mcc"]
    found = fm.bootstrap(truth, stored(guesses, 4), metrics, resamples=50, seed=0, **options)
    assert (found["precision_micro"].low, found["precision_micro"].high) == (1, 1)

    # A class that is never true stands in for no prediction.
    stand_ins = [listed or [3] for listed in guesses]
    expected = fm.bootstrap(truth, stored(stand_ins, 4), metrics, resamples=50, seed=0, **options)
    for name in ("recall_micro", "mcc"):
        assert tuple(found[name]) == pytest.approx(tuple(expected[name]))


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize("options", [{}, {"top_k": 1}, {"top_k": 3}], ids=str)
def test_an_excluded_class_is_never_chosen(form, options):
    scores = form([[0.1, 0.7, 0.2], [0.7, 0.1, 0.2]])
    counts = fm.confusion([0, 1], scores, exclude=fm.label_lists([[1], [0, 2]]), **options)
    assert counts.fp.tolist() == [0, 0, 1]
    assert counts.tp[1] == 1


@pytest.mark.parametrize("has_top_k", [False, True])
@pytest.mark.parametrize(
    ("options", "beside_one_more"),
    [({}, 0.5), ({"ignore_index": 0}, 0.5), ({"labels": [1]}, 1.0)],
    ids=str,
)
def test_an_emptied_row_counts_only_beside_one_more_label(options, beside_one_more, has_top_k):
    exclude = fm.label_lists([[], [0, 1]])
    for first_row, expected in ([1], 1.0), ([1, 2], beside_one_more):
        lists = [first_row, [1]]
        top_k = len(first_row) if has_top_k else None
        truth = fm.label_lists(lists)
        report = fm.evaluate(
            truth, fm.ranked(lists), "f1_samples", exclude=exclude, top_k=top_k, **options
        )
        assert report["f1_samples"] == expected


MANY = 5_000_000


@pytest.mark.parametrize("metric", ["f1_macro", "f1_samples", "f1_of_classes"])
def test_a_small_update_with_labels_allocates_little(metric):
    random = np.random.default_rng(0)
    if metric == "f1_of_classes":
        metric = "f1_macro"
        sides = random.integers(0, MANY, (2, 32))
        options = {"task": "multiclass"}
    else:
        sides = [fm.label_lists(ids.tolist()) for ids in random.integers(0, MANY, (2, 32, 5))]
        options = {}
    evaluator = fm.Evaluator(metric, num_classes=MANY, labels=range(0, MANY, 50), **options)
    evaluator.update(*sides)
    tracemalloc.start()
    evaluator.update(*sides)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < MANY // 50  # Less than a byte for each chosen label.


@pytest.mark.parametrize("weighted", [False, True])
def test_every_loop_of_the_class_counter_takes_several_turns(weighted):
    random = np.random.default_rng(0)
    truth, guesses = random.integers(0, 3, (2, 9000), dtype=np.int8)
    truth[[4500, 8999]] = [100, 120]  # The tables were sized before these, in different pieces.
    weights = random.integers(1, 9, 9000) / 4 if weighted else None
    options = {"task": "multiclass", "sample_weight": weights}
    expected = np.zeros((121, 121))
    np.add.at(expected, (truth, guesses), 1 if weights is None else weights)

    counter = by_class.PairCounts
    with (
        small_blocks(),
        mock.patch.object(
            counter, "make_room", autospec=True, side_effect=counter.make_room
        ) as grow,
        mock.patch.object(by_class, "_true_ids", wraps=by_class._true_ids) as blocks,
        mock.patch.object(by_class, "_counted_pairs", wraps=by_class._counted_pairs) as pair,
    ):
        matrix = fm.confusion_matrix(truth, guesses, **options)
        if not weighted:  # Weights are read a piece at a time, but ids alone as one block.
            assert blocks.call_count == 1
            assert grow.call_count == pair.call_count == 3
        counts = fm.confusion(truth, guesses, **options)
    assert np.array_equal(np.asarray(matrix), expected)
    assert_counts(counts, naive.class_counts(truth, guesses, sample_weight=weights))


def test_scores_that_must_be_copied_are_counted_in_runs():
    random = np.random.default_rng(0)
    truth = random.integers(0, 50, 300)
    scores = random.random((300, 100), np.float32)[:, ::2]
    with (
        small_blocks(),
        mock.patch.object(by_class, "_predicted_ids", wraps=by_class._predicted_ids) as runs,
        mock.patch.object(
            by_class.ClassCounter, "add", autospec=True, side_effect=by_class.ClassCounter.add
        ) as pieces,
    ):
        counts = fm.confusion(truth, scores)
    assert runs.call_count > pieces.call_count
    assert_counts(counts, naive.class_counts(truth, scores))


def test_means_over_rows_are_taken_in_runs():
    truth = [[1, 0], [1, 1], [0, 1], [1, 0], [1, 1]]
    scores = [[1, 0], [1, 0], [1, 0], [1, 1], [1, 1]]
    with constants(_ROWS_AT_ONCE=2):
        values = fm.evaluate_rows(truth, scores, "recall_samples")
    assert values["recall_samples"].tolist() == [1, 0.5, 0, 1, 1]


def test_a_pickle_and_a_sum_keep_what_averages_cover():
    counts = fm.confusion(
        [0, 1, 2, 3], [0, 1, 1, 3], task="multiclass", labels=[0, 2, 3], ignore_index=[-1, 3]
    )
    assert counts.f1() == 0.5
    assert pickle.loads(pickle.dumps(counts)).f1() == 0.5
    assert (counts + counts).f1() == 0.5


def test_a_sum_ignores_a_class_that_only_the_wider_counts_have():
    narrow = fm.confusion([0, 1], [0, 1], task="multiclass", num_classes=2, ignore_index=2)
    wide = fm.confusion([0, 1], [0, 2], task="multiclass", num_classes=3, ignore_index=2)
    assert (narrow + wide).f1() == (wide + narrow).f1() == pytest.approx((1 + 2 / 3) / 2)


@pytest.mark.parametrize(
    ("task", "attributes", "expected"),
    [
        ("multiclass", {"_ignored_class": 0}, 1 / 4),
        ("multiclass", {"_also_ignored": (1,)}, 1 / 2),
        ("multiclass", {"_ignored_class": 2, "_chosen": [1, 2]}, 1 / 2),
        ("multilabel", {"_chosen": [0, 1]}, 3 / 4),
    ],
)
def test_the_attributes_of_released_pickles(task, attributes, expected):
    table = np.array([[3, 2, 3], [0, 1, 0], [0, 1, 1], [1, 1, 0]])  # F1 is 1, 1/2 and 0.
    fields = {"_counts": table, "_task": task, "_label_names": None, "_ignored_class": None}
    counts = fm.Confusion.__new__(fm.Confusion)
    counts.__setstate__(fields | attributes)
    assert counts.f1() == expected
