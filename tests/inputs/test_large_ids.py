"""Ids that cannot be columns give what their digits give as strings."""

import pickle

import numpy as np
import pytest

import fastmetrics as fm

NAMES = ["recall@2", "ndcg@3", "f1_macro", "hamming_loss"]
LARGE = [10**12, 2**64 - 1, -(2**63), -7]


def as_text(rows):
    return [[str(id_) for id_ in row if id_ not in (-1, None)] for row in rows]


def score(truth, found, seen=None, names=NAMES):
    exclude = None if seen is None else fm.label_lists(seen)
    return fm.evaluate(fm.label_lists(truth), fm.ranked(found), names, exclude=exclude).to_dict()


@pytest.mark.parametrize("large", LARGE)
@pytest.mark.parametrize("argument", range(3))
def test_one_large_id_makes_names_of_all(large, argument):
    given = [[[3, 9], [40]], [[9, 5, 3], [40, -1, None]], [[5], []]]
    given[argument][1].append(large)
    assert score(*given) == pytest.approx(score(*map(as_text, given)))


def test_neighbouring_hashes_stay_apart():
    arrow = pytest.importorskip("pyarrow")
    truth = [[2**63 + 1], [2**63 + 1]]
    found = [[2**63, 2**63 + 1, None], [2**63 + 1, None, None]]
    for rows in found, arrow.array(found, arrow.list_(arrow.uint64())):
        assert score(truth, rows, names="mrr@2") == {"mrr@2": 0.75}
    padded = np.array([[2**62, 2**62 + 1], [2**62 + 1, -1]])
    assert score([[2**62 + 1]] * 2, padded, names="mrr@2") == {"mrr@2": 0.75}


def test_a_vector_of_true_ids_may_be_large_or_beside_large_ones():
    assert fm.evaluate([10**12, 4], fm.ranked([[3], [4]]), "hit@1")["hit@1"] == 0.5
    assert fm.evaluate([3, 4], fm.ranked([[10**12], [4]]), "hit@1")["hit@1"] == 0.5


def test_large_ids_find_the_columns_that_they_name():
    truth = fm.label_lists([[10**12], [1]])
    scores = [[0.9, 0.1], [0.2, 0.8]]
    assert fm.evaluate(truth, scores, "hit@1", label_names=[1, 10**12])["hit@1"] == 0
    with pytest.raises(ValueError, match=r"ids that cannot be columns.*label_names"):
        fm.evaluate(truth, scores, "hit@1")


def test_models_are_compared_if_only_one_has_large_ids():
    truth, a, b = [[1], [2]] * 20, [[1], [3]] * 20, [[1, 10**12], [2]] * 20
    found = fm.compare(fm.label_lists(truth), fm.ranked(a), fm.ranked(b), "hit@1", resamples=99)
    assert found["hit@1"].difference == 0.5


BATCHES = [([[3, 9], [40]], [[9, 5], [7]]), ([[10**12, 3]], [[3, 8]]), ([[40]], [[40, 2]])]


@pytest.mark.parametrize("names", [NAMES, ["recall@2"]])
@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (0, 2, 1)])
def test_a_stream_equals_one_call_wherever_the_large_id_comes(order, names):
    stream, merged = fm.Evaluator(names), fm.Evaluator(names)
    for number in order:
        truth, found = BATCHES[number]
        alone = fm.Evaluator(names)
        for evaluator in stream, alone:
            evaluator.update(fm.label_lists(truth), fm.ranked(found))
        merged.merge(alone)
        merged = pickle.loads(pickle.dumps(merged))
    whole = [[row for batch in BATCHES for row in batch[side]] for side in (0, 1)]
    expected = pytest.approx(score(*whole, names=names))
    assert stream.result().to_dict() == expected
    assert merged.result().to_dict() == expected


@pytest.mark.parametrize("options", [{"top_k": 1}, {"label_names": [*range(50), 10**12]}])
def test_a_stream_that_cannot_rename_its_earlier_ids_says_so(options):
    evaluator = fm.Evaluator("f1_macro", **options)
    evaluator.update(*map(fm.label_lists, BATCHES[0]))
    with pytest.raises(ValueError, match="strings throughout"):
        evaluator.update(*map(fm.label_lists, BATCHES[1]))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[1], [2.5]], "2.5 at row 1. Ids must be whole"),
        ([[10**12], [2.5]], "2.5 at row 1. Ids must be whole"),
        ([[1], [2**64]], "at row 1.*at most 64 bits"),
        (np.array([[1], [2.0**60]]), "at row 1.*lost their last digits"),
        (np.array([[1], [1e9]], np.float32), "at row 1.*lost their last digits"),
        ([[1], [np.inf]], "inf at row 1"),
        ([[1], [2, -100]], "-100 at row 1, which looks like padding"),
        ([[1], [2, -9, -9]], "-9 at row 1, which looks like padding"),
    ],
)
def test_what_is_no_id_is_refused(rows, message):
    with pytest.raises(ValueError, match=message):
        fm.label_lists(rows)


def test_ignore_index_cannot_silently_miss_a_name():
    lists = fm.label_lists([[10**12, -3]])
    with pytest.raises(ValueError, match="ignore_index cannot name one"):
        fm.evaluate(lists, lists, "f1", ignore_index=-3)
