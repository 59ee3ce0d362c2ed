"""Bad input gets an error that names the argument, the place, the value and the remedy."""

import itertools

import numpy as np
import pytest
import scipy.sparse
import torch

import fastmetrics as fm
from tests.support import LAYOUTS, small_blocks

NAN = float("nan")
IDS = {"task": "multiclass"}
EYE = np.eye(3)


def csr(indices, indptr=(0, 1), values=(1,)):
    matrix = scipy.sparse.csr_array((1, 3))
    matrix.data, matrix.indices, matrix.indptr = map(np.array, (values, indices, indptr))
    return matrix


CASES = [
    ([0, 0, 0, 1], [NAN, NAN, 0.25, 0.75], {}, 'y_score has NaN at row 0.*nan_policy="omit"'),
    ([0, NAN], [1, 1], {}, "y_true has NaN at row 1"),
    ([-1, -1, 1, 1], [0, 0, 1, 1], {}, "y_true has -1 at row 0.*truth > 0"),
    ([0.125, 1], [0, 1], {}, "y_true has 0.125 at row 0.*Binarize"),
    ([0, 1, 2], [0, 1, 2], {}, 'y_true has 2 at row 2.*task="multiclass"'),
    ([1, np.inf], [0, 1], {}, "y_true has inf at row 1"),
    ([0, "cat"], [0, 1], {}, "y_true has 'cat' at row 1"),
    ([0, 1], [1j, 1], {}, "y_score has type complex128"),
    ([[0, 1], [1]], [0, 1], {}, "y_true must have rows of one length"),
    (1, 1, {}, "y_true is one int"),
    (np.ones((2, 2, 2)), np.ones((2, 2, 2)), {}, r"shape \(2, 2, 2\)"),
    ([], [], {}, "no rows"),
    (np.ones((2, 0)), np.ones((2, 0)), {}, "no columns"),
    ([0, 1], [0, 1, 1], {}, "same number of rows"),
    (EYE, EYE[:, :2], {}, "two matrices of one shape"),
    (EYE, [1, 0, 0], {}, "two matrices of one shape"),
    ([0, 1, 1], EYE, {"task": "binary"}, "a vector or two columns"),
    ([0, 1, 3], EYE, {}, "y_true has 3 at row 2.*there are 3 classes"),
    ([0, 1.5], [0, 1], IDS, "y_true has 1.5 at row 1"),
    ([0, 1], [0, -1], IDS, "y_score has -1 at row 1"),
    ([0, 1], [0.2, 0.9], IDS, "y_score has 0.2 at row 0.*one column for each class"),
    ([0, 5], [0, 1], IDS | {"num_classes": 5}, "y_true has 5 at row 1"),
    ([0, 10**12], [0, 1], IDS, "y_true has 1000000000000 at row 1.*limit of 50,000,000"),
    (np.uint64([0, 2**64 - 1]), [0, 1], IDS, "limit of 50,000,000"),
    ([0, 1], [0, 1], IDS | {"num_classes": 10**12}, "limit of 50,000,000"),
    (np.ones((3, 3)), EYE, IDS, "3 true labels at row 0"),
    (csr([7]), [[0, 0, 1]], {}, "y_true has column index 7 at row 0"),
    (csr([-1]), csr([0]), {}, "y_true has column index -1 at row 0"),
    (csr([0]), csr([3]), {}, "y_score has column index 3 at row 0"),
    ([0], csr([3]), {}, "y_score has column index 3 at row 0"),
    (csr([0], indptr=(0, 5)), csr([0]), {}, "damaged sparse matrix"),
    (csr([1], values=(2,)), csr([0]), {}, "y_true has 2 at row 0, column 1"),
    (csr([1]), csr([2], values=(NAN,)), {}, "y_score has NaN at row 0, column 2"),
    (torch.eye(2).to_sparse(), np.eye(2), {}, "sparse PyTorch tensor"),
    ([0, 1], [0, 1], {"sample_weight": [1, -1]}, "sample_weight has -1.0 at row 1"),
    (EYE, EYE, {"sample_weight": [1, 1, NAN]}, "sample_weight has NaN at row 2"),
    ([0, 1], [0, 1], IDS | {"sample_weight": [np.inf, 1]}, "sample_weight has inf at row 0"),
    ([1, 1], [1, 1], {"sample_weight": [1e308, 1e308]}, "too large for float64"),
    ([0, 1], [0, 1], {"sample_weight": [1]}, "one weight for each"),
    (EYE, EYE, {"threshold": [0.5, 0.5]}, "2 values for 3 labels"),
    (EYE, EYE, {"metrics": ["psp@1"]}, "needs inverse_propensity"),
    (EYE, EYE, {"metrics": ["psp@1"], "inverse_propensity": [1, 2]}, "2 values for 3 labels"),
    (EYE, EYE, {"metrics": ["precision@0"]}, "k must be a whole number from 1"),
    (EYE, EYE, {"metrics": ["roc_auc"], "bins": 10**9}, "above the limit of 100,000,000"),
    ([0, 1], [0, 1], {"metrics": ["hit@1"]}, "this task is binary"),
    ([0, 1], [0, 1], {"top_k": 1}, "this task is binary"),
    ([0, 1], [0, 1], IDS | {"metrics": ["roc_auc"]}, "y_score holds class ids"),
    (EYE, EYE, {"threshold": NAN}, "threshold has NaN"),
    (EYE, EYE, {"threshold": 2.0, "from_logits": True}, "still a probability"),
    (EYE, EYE, {"task": "multi"}, "task must be one of"),
    (EYE, EYE, {"nan_policy": "ignore"}, "nan_policy must be one of"),
    (EYE, EYE, {"zero_division": "warn"}, "zero_division must be"),
    (EYE, EYE, {"threads": 0}, "threads must be a whole number of at least 1"),
    (EYE, EYE, {"ignore_index": 0.5}, "ignore_index must be a whole number"),
    (EYE, EYE, {"label_names": ["a"]}, "1 names for 3 labels"),
    (EYE, EYE, {"num_classes": 4}, "num_classes is 4, but there are 3 columns"),
]


@pytest.mark.parametrize(("truth", "scores", "options", "message"), CASES)
def test_refusals(truth, scores, options, message):
    with pytest.raises(ValueError, match=message):
        fm.evaluate(truth, scores, **options)


@pytest.mark.parametrize("metric", ["roc_auc", "log_loss", "pac_metric", "ece", "lrap", "hit@2"])
def test_metrics_of_scores_refuse_the_same_values(metric):
    for truth, scores, options, message in CASES:
        if " at row" in message and np.ndim(scores) == 2 and not options.get("metrics"):
            with pytest.raises(ValueError, match=message):
                fm.evaluate(truth, scores, [metric], **options)
    for row, form in itertools.product(
        (0, 150, 299), (np.asarray, np.float64, scipy.sparse.csr_array)
    ):
        truth, scores = np.zeros((300, 70), np.uint8), np.zeros((300, 70), np.float32)
        scores[row, 69] = NAN
        with pytest.raises(ValueError, match=f"y_score has NaN at row {row}, column 69"):
            fm.evaluate(form(truth), form(scores), [metric])
        truth[row, 69], scores[row, 69] = 2, 0
        with pytest.raises(ValueError, match=f"y_true has 2.* at row {row}, column 69"):
            fm.evaluate(form(truth), form(scores), [metric])


def test_an_unknown_option_suggests_the_nearest():
    with pytest.raises(TypeError, match="Did you mean 'threshold'"):
        fm.evaluate([1], [1], treshold=0.3)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_first_bad_cell_is_named_across_blocks(layout):
    truth, scores = np.zeros((3000, 7), np.uint8), np.zeros((3000, 7), np.float32)
    truth[2600, 0], scores[2500, 6], scores[2501, 1] = 2, NAN, NAN
    with small_blocks(), pytest.raises(ValueError, match="y_score has NaN at row 2500, column 6"):
        fm.confusion(LAYOUTS[layout](truth), LAYOUTS[layout](scores))


@pytest.mark.parametrize("metric", ["accuracy", "hit@1"])
@pytest.mark.parametrize("ignored", [-1, -2])
def test_a_negative_ignore_index_excuses_no_bad_one_hot_row(metric, ignored):
    scores, options = [[0.9, 0.1], [0.2, 0.8]], {"task": "multiclass", "ignore_index": ignored}
    assert fm.evaluate([[1, 0], [ignored, 0]], scores, [metric], **options)[metric] == 1
    with pytest.raises(ValueError, match="row 1"):
        fm.evaluate([[1, 0], [1, 1]], scores, [metric], **options)
