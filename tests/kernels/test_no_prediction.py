"""A row that predicts nothing is a miss of its true class, and no false positive."""

import numpy as np
import pytest

from fastmetrics._families.counts.kernels.multiclass import count_pairs
from fastmetrics._families.counts.kernels.sparse import sparse_arg_max
from fastmetrics._jit.codes import BAD_INDEX, FN, FP, NAN_SCORE, NO_CLASS, NO_PREDICTION, TP

CLASSES = 5


def count(truth, predicted, abstention, weights=None, ignored=None):
    """Return the flags, the tallies of each class, the total and the highest id."""
    size = 4 * CLASSES + 2
    tables = np.zeros((1, size), np.int64) if weights is None else np.zeros((1, 2 * size))
    highest = np.full(1, -1)
    ids = np.asarray(truth, np.int64), np.asarray(predicted, np.int32)
    nans = float(NO_CLASS), float(NO_CLASS)
    flags = count_pairs(1, *ids, *nans, ignored, weights, CLASSES, tables, highest, abstention)
    table = tables[0] if weights is None else tables[0, ::2]
    return flags, table[:-2].reshape(CLASSES, 4), table[-2], highest[0]


@pytest.mark.parametrize("weighted", [False, True])
def test_an_abstention_is_only_a_false_negative(weighted):
    random = np.random.default_rng(0)
    truth = random.integers(0, CLASSES, 1000)
    predicted = random.choice([NO_PREDICTION, *range(CLASSES)], 1000)
    weights = random.integers(1, 9, 1000) / 4 if weighted else np.ones(1000)
    flags, tallies, total, _ = count(truth, predicted, NO_PREDICTION, weights if weighted else None)
    assert flags == 0
    assert total == weights.sum()
    for label in range(CLASSES):
        assert tallies[label, TP] == weights[(truth == label) & (predicted == label)].sum()
        assert tallies[label, FN] == weights[(truth == label) & (predicted != label)].sum()
        assert tallies[label, FP] == weights[(truth != label) & (predicted == label)].sum()


@pytest.mark.parametrize(
    ("true", "guess", "abstention", "flags", "total", "highest"),
    [
        (3, NO_PREDICTION, NO_PREDICTION, 0, 1, 3),
        (3, NO_PREDICTION, None, BAD_INDEX, 0, -1),
        (3, -4, NO_PREDICTION, BAD_INDEX, 0, -1),
        (NO_PREDICTION, NO_PREDICTION, NO_PREDICTION, BAD_INDEX, 0, -1),
        (NO_CLASS, NO_PREDICTION, NO_PREDICTION, NAN_SCORE, 0, -1),
        (-100, NO_PREDICTION, NO_PREDICTION, 0, 0, -1),
    ],
)
def test_other_ids_are_still_checked(true, guess, abstention, flags, total, highest):
    found = count([true], [guess], abstention, ignored=-100)
    assert (found[0], found[2], found[3]) == (flags, total, highest)


@pytest.mark.parametrize("if_empty", [0, NO_PREDICTION])
def test_a_row_without_stored_scores(if_empty):
    indptr = np.array([0, 0, 2, 2, 3, 4, 4], np.int32)
    indices = np.array([4, 2, 1, 3], np.int32)
    scores = np.array([-1, -2, np.nan, 0])
    ids = np.empty(6, np.int32)
    sums = np.zeros((1, CLASSES))
    assert sparse_arg_max(1, indptr, indices, scores, CLASSES, sums, ids, if_empty) == 0
    assert ids.tolist() == [if_empty, 4, if_empty, NO_CLASS, 3, if_empty]
