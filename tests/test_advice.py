"""Following the advice of an error or a doubt gives the right value.

A case has the call, the right value, and for each message in turn the clause that fits its cause.
The keywords and the quoted expressions in that clause are taken from the message, and applied. Only
where a clause is prose does the case say what following it means.
"""

import ast
import re
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from sklearn import metrics as sk

import fastmetrics as fm

RANDOM = np.random.default_rng(0)
ROWS = 300
CLASSES = RANDOM.integers(0, 4, ROWS)
LOGITS = RANDOM.normal(2 * np.eye(4)[CLASSES])
SOFTMAX = np.exp(LOGITS) / np.exp(LOGITS).sum(axis=1, keepdims=True)
GUESSES = SOFTMAX.argmax(axis=1)
NAMES = np.array(["eel", "cat", "fox", "dog"])
BITS = (CLASSES < 2).astype(int)
CHANCES = SOFTMAX[:, :2].sum(axis=1)
DECISIONS = (CHANCES >= 0.5).astype(int)
MARGINS = np.log(CHANCES / (1 - CHANCES))
BOTH = np.column_stack([1 - CHANCES, CHANCES])
KEPT = np.arange(ROWS) % 7 > 0
TAGS = np.eye(4, dtype=int)[CLASSES] | np.eye(4, dtype=int)[CLASSES[::-1]]

F1 = sk.f1_score(BITS, DECISIONS)
KEPT_F1 = sk.f1_score(BITS[KEPT], DECISIONS[KEPT])
TWO_F1 = sk.f1_score(BITS, DECISIONS, average="macro")
MACRO_F1 = sk.f1_score(CLASSES, GUESSES, average="macro")
KEPT_MACRO_F1 = sk.f1_score(CLASSES[KEPT], GUESSES[KEPT], average="macro")
ACCURACY = sk.accuracy_score(CLASSES, GUESSES)
AUC = sk.roc_auc_score(BITS, CHANCES)
LOSS = sk.log_loss(BITS, CHANCES)


def attempt(call):
    """Return the value of a call, and its error or else its warnings."""
    options = {key: value for key, value in call.items() if key not in ("truth", "scores")}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            (value,) = fm.evaluate(call["truth"], call["scores"], **options).values()
        except (ValueError, TypeError) as error:
            return None, str(error)
    return value, " ".join(str(warning.message) for warning in caught)


def changes_in(clause, call):
    """Return the arguments that the keywords and the quoted expressions of a clause give."""
    changes = {}
    for expression in re.findall("`(.*?)`", clause):
        side = "truth" if "truth" in expression else "scores"
        changes[side] = eval(expression, {"np": np}, call)
        if "do the same to predictions" in clause:
            changes["scores"] = eval(expression, {"np": np, "truth": call["scores"]})
    prose = re.sub("`.*?`", "", clause)
    for keyword, value in re.findall(r'(\w+)=("\w+"|\[.*?\]|-?\w+(?:\.\d+)?)', prose):
        changes[keyword] = ast.literal_eval(value)
    return changes


def followed(truth, scores, metric, options, *steps):
    """Return the value that a call has after these steps, when nothing more is said of it."""
    call = {"truth": truth, "scores": scores, "metrics": metric, **options}
    for step in steps:
        start, by_hand = (step, None) if isinstance(step, str) else step
        _, message = attempt(call)
        assert start in message
        clause = re.split(r"\. |, or |; |(?<=\d) or ", message[message.index(start) :])[0]
        changes = by_hand or changes_in(clause, call)
        assert changes, clause
        call |= changes
    value, message = attempt(call)
    assert not message
    return value


# Masks.

SHAPES = [(15, 20), (3, 10, 10), (3, 1, 10, 10), (3, 10, 10, 1), (3, 1, 4, 5, 5)]
TYPES = [np.uint8, np.int64, np.float32]
ONE_MASK = "If the arrays are one mask"
OF_BITS = "For masks of 0 and 1"


@pytest.mark.parametrize("dtype", [bool, *TYPES])
@pytest.mark.parametrize("shape", SHAPES[1:])
def test_masks_of_0_and_1(shape, dtype):
    mask = BITS.reshape(shape).astype(dtype)
    assert followed(mask, mask, "dice", {}, OF_BITS) == 1
    assert followed(mask, CHANCES.reshape(shape), "dice", {}, OF_BITS) == pytest.approx(F1)


def test_a_perfect_mask_with_empty_lines():
    mask = np.eye(4, dtype=int)[np.newaxis].repeat(2, 0)
    mask[:, 0] = 0
    assert followed(mask, mask, "dice", {}, OF_BITS) == 1
    assert followed(mask[0] * 255, mask[0], "iou", {"task": "binary"}, "If the values above") == 1


def test_one_mask_is_doubted_as_a_matrix_of_labels():
    mask = np.pad(np.ones((4, 4), int), 3)
    assert followed(mask, mask, "dice", {}, "If the arrays are one mask") == 1
    assert followed(mask, mask, "dice", {}, "If not") == 0.4
    assert followed(mask, mask, "f1", {}) == 0.4


def test_255_is_doubted_as_a_class():
    shape = (3, 10, 10)
    void = marked(CLASSES, 255).reshape(shape)
    steps = "For masks of class ids", "If it marks what"
    value = followed(void, GUESSES.reshape(shape), "dice", {}, *steps)
    assert value == pytest.approx(KEPT_MACRO_F1)
    white = 255 * BITS.reshape(shape)
    value = followed(white, DECISIONS.reshape(shape), "dice", MULTICLASS, "If it marks the object")
    assert value == pytest.approx(F1)
    ids = np.arange(256)
    assert followed(ids, ids % 255, "accuracy", MULTICLASS) == 255 / 256


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("are_coded", [False, True])
@pytest.mark.parametrize(
    ("codes", "cause"),
    [
        ([0, 255], "If the values above 0"),
        ([-1, 1], "If the values above 0"),
        ([1, 2], "If 2 is the positive"),
        ([2, 4], "If 4 is the positive"),
    ],
)
def test_masks_in_other_codes(codes, cause, are_coded, shape, dtype):
    codes = np.array(codes, dtype)
    scores = codes[DECISIONS] if are_coded else CHANCES
    first = OF_BITS if len(shape) > 2 else ONE_MASK
    value = followed(codes[BITS].reshape(shape), scores.reshape(shape), "dice", {}, first, cause)
    assert value == pytest.approx(F1)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", SHAPES)
def test_masks_of_class_ids(shape, dtype):
    steps = ["For masks of class ids" if len(shape) > 2 else "If both sides are class ids"]
    if len(shape) == 2 and dtype is np.float32:
        steps.append("If each cell is a class id")
    truth, scores = (ids.reshape(shape).astype(dtype) for ids in (CLASSES, GUESSES))
    assert followed(truth, scores, "dice", {}, *steps) == pytest.approx(MACRO_F1)


@pytest.mark.parametrize("container", [np.asarray, torch.as_tensor])
@pytest.mark.parametrize("task", [None, "multiclass"])
@pytest.mark.parametrize("keeps_axis", [False, True])
@pytest.mark.parametrize("axis", [1, -1])
@pytest.mark.parametrize("shape", [(15, 20), (3, 10, 10), (3, 2, 5, 10)])
def test_class_ids_beside_channels(shape, axis, keeps_axis, task, container):
    truth = CLASSES.reshape(shape)
    truth = np.expand_dims(truth, axis) if keeps_axis else truth
    scores = np.moveaxis(SOFTMAX.reshape(*shape, 4), -1, axis)
    value = followed(container(truth), container(scores), "dice", {"task": task}, "with label_axis")
    assert value == pytest.approx(MACRO_F1)


@pytest.mark.parametrize("shapes", [SHAPES[1:3], SHAPES[2:0:-1], SHAPES[2:4]])
def test_a_single_channel_on_one_side(shapes):
    truth, scores = BITS.reshape(shapes[0]), CHANCES.reshape(shapes[1])
    assert followed(truth, scores, "dice", {}, "Give them one", OF_BITS) == pytest.approx(F1)


# Each case has the two sides, the metric, the options, the right value, and the steps.

BINARY = {"task": "binary"}
MULTICLASS = {"task": "multiclass"}
ABOVE_ZERO = "If the values above 0"
ONE_HOT = np.eye(4, dtype=int)[CLASSES]
ORDER = RANDOM.permutation(ROWS)
CHANNELS = ONE_HOT.reshape(3, 100, 4), SOFTMAX.reshape(3, 100, 4)
TOP = torch.topk(torch.as_tensor(LOGITS - 9), 2)


def marked(values, marker):
    return np.where(KEPT, values, marker)


# fmt: off
ERRORS = {
    "-1 and 1": (2 * BITS - 1, CHANCES, "f1", {}, F1, ABOVE_ZERO),
    "-1 and 1, with margins": (2 * BITS - 1, MARGINS, "f1", {}, F1, ABOVE_ZERO, "For logits"),
    "-1 and 1, with two columns": (2 * BITS - 1, BOTH, "f1", {}, TWO_F1, ABOVE_ZERO),
    "-1 and 1 as ids": (2 * BITS - 1, 2 * DECISIONS - 1, "f1", MULTICLASS, TWO_F1, ABOVE_ZERO),
    "-1 and 1, with 0 ignored": (
        marked(2 * BITS - 1, 0), CHANCES, "f1", {"ignore_index": 0}, KEPT_F1, ABOVE_ZERO
    ),
    "255 and NaN": (
        marked(255 * BITS, np.nan), CHANCES, "f1", {"nan_policy": "omit"}, KEPT_F1, ABOVE_ZERO
    ),
    "255, with two columns": (255 * BITS, BOTH, "f1", {}, TWO_F1, ABOVE_ZERO),
    "1 and 2": (BITS + 1, CHANCES, "roc_auc", {}, AUC, "If 2 is"),
    "1 and 2 on both sides": (BITS + 1, DECISIONS + 1, "f1", {}, F1, "If 2 is"),
    "1 and 2, with 255 ignored": (
        marked(BITS + 1, 255), CHANCES, "f1", {"ignore_index": 255}, KEPT_F1, "If 2 is"
    ),
    "1 and 2, with two columns": (BITS + 1, BOTH, "f1", {}, TWO_F1, "If they count from 1"),
    "ids from 1": (CLASSES + 1, SOFTMAX, "f1", {}, MACRO_F1, "If they count from 1"),
    "ids from 1 on both sides": (
        CLASSES + 1, GUESSES + 1, "f1", MULTICLASS | {"num_classes": 4}, MACRO_F1, "If they count"
    ),
    "ids from 1, with padding": (
        marked(CLASSES + 1, -100), SOFTMAX, "f1", {}, KEPT_MACRO_F1, "If -100", "If they count"
    ),
    "the classes' own numbers": (
        10 * CLASSES + 10, SOFTMAX, "f1", {}, MACRO_F1, ("number them from 0", {"truth": CLASSES})
    ),
    "huge ids": (CLASSES + 10**12, GUESSES + 10**12, "f1", MULTICLASS, MACRO_F1, "Larger ones"),
    "class ids": (CLASSES, GUESSES, "f1", {}, MACRO_F1, "If both sides are class ids"),
    "unknown truth": (marked(BITS, -1), CHANCES, "f1", {}, KEPT_F1, "If -1 marks"),
    "two markers": (
        marked(BITS, 255 - np.arange(ROWS) % 2), CHANCES, "f1", {}, KEPT_F1, "If 255 m", "If 254 m"
    ),
    "void pixels": (marked(CLASSES, 255), SOFTMAX, "f1", {}, KEPT_MACRO_F1, "If 255 marks"),
    "soft labels": (0.1 + 0.8 * BITS, CHANCES, "f1", {}, F1, "Binarize"),
    "smoothed rows": (0.02 + 0.9 * ONE_HOT, SOFTMAX, "f1", MULTICLASS, MACRO_F1, "For soft"),
    "sparse counts": (
        scipy.sparse.csr_array(3 * TAGS), SOFTMAX, "f1", {},
        sk.f1_score(TAGS, SOFTMAX >= 0.5, average="macro"), ABOVE_ZERO,
    ),
    "several labels a row": (
        TAGS, SOFTMAX, "f1", MULTICLASS,
        sk.f1_score(TAGS, SOFTMAX >= 0.5, average="macro"), "If a row may have",
    ),
    "a mask as one-hot rows": (
        BITS.reshape(15, 20), DECISIONS.reshape(15, 20), "f1", MULTICLASS, F1, ONE_MASK
    ),
    "one-hot channels": (
        *CHANNELS, "accuracy", {}, ACCURACY, ("with label_axis", {"label_axis": 2}), "If a row"
    ),
    "one-hot channels as ids": (
        *CHANNELS, "f1", MULTICLASS, MACRO_F1, ("name it with label_axis", {"label_axis": 2})
    ),
    "lists": (
        [[0, 2], [1]], SOFTMAX[:2], "recall@4", {}, 1,
        ("fastmetrics.label_lists", {"truth": fm.label_lists([[0, 2], [1]])}),
    ),
    "equally long lists": (
        [[0, 2], [1, 2]], [[0, 2], [1, 3]], "f1_micro", {}, 0.75,
        ("fastmetrics.label_lists",
         {"truth": fm.label_lists([[0, 2], [1, 2]]), "scores": fm.label_lists([[0, 2], [1, 3]])}),
    ),
    "NaN": (BITS, marked(CHANCES, np.nan), "f1", {}, KEPT_F1, "pass nan_policy"),
    "logits for a loss": (BITS, MARGINS, "log_loss", {}, LOSS, "For logits"),
    "class logits for a loss": (
        CLASSES, LOGITS, "log_loss", {}, sk.log_loss(CLASSES, SOFTMAX), "For logits"
    ),
    "percentages for a loss": (
        BITS, 100 * CHANCES, "log_loss", {}, LOSS, ("Divide scores", {"scores": CHANCES})
    ),
    "one class's scores": (BITS, CHANCES, "f1", MULTICLASS, F1, "If they are those of class 1"),
    "labels of two classes": (
        BITS, CHANCES, "f1", {"labels": [0]}, sk.f1_score(BITS, DECISIONS, pos_label=0),
        "For two classes", "to keep both classes",
    ),
    "ids as multilabel": (CLASSES, SOFTMAX, "f1", {"task": "multilabel"}, MACRO_F1, "Class ids"),
    "num_classes": (CLASSES, GUESSES, "f1", {"num_classes": 4}, MACRO_F1, "Two vectors"),
    "names beside columns": (
        NAMES[CLASSES], SOFTMAX, "f1", {}, MACRO_F1, ("of the columns", {"label_names": NAMES})
    ),
    "names beside ids": (
        NAMES[CLASSES], GUESSES, "f1", {}, MACRO_F1, ("order of the ids", {"label_names": NAMES})
    ),
    "names beside one column": (
        NAMES[BITS], CHANCES, "f1", {}, F1, ("the one that the scores", {"label_names": ["cat"]})
    ),
    "two names": (
        NAMES[BITS], NAMES[DECISIONS], "f1", BINARY, F1, ("positive one", {"label_names": ["cat"]})
    ),
    "rows in another order": (
        pd.Series(BITS), pd.Series(CHANCES).iloc[ORDER], "f1", {}, F1,
        ("y_score.loc[y_true.index]", {"scores": pd.Series(CHANCES).iloc[ORDER].loc[range(ROWS)]}),
    ),
    "torch.topk": (
        CLASSES, TOP, "hit@1", {}, ACCURACY,
        ("sparse_scores(top.indices, top.values, num_labels)",
         {"scores": fm.sparse_scores(TOP.indices, TOP.values, 4)}),
    ),
    "torch.topk for a count": (
        CLASSES, TOP, "accuracy", {}, ACCURACY,
        ("sparse_scores(top.indices, top.values, num_labels)",
         {"scores": fm.sparse_scores(TOP.indices, TOP.values, 4)}),
    ),
    "bins at an operating point": (
        BITS, CHANCES, "roc_auc@fpr=0.1", {"bins": 64},
        sk.roc_auc_score(BITS, CHANCES, max_fpr=0.1), ("cannot go with bins", {"bins": None}),
    ),
}

FROM_ONE = pd.DataFrame(SOFTMAX, columns=["c1", "c2", "c3", "c4"]).assign(c5=0.0)
SHIFT = [1, 2, 3, 0]
DOUBTS = {
    "logits": (BITS, MARGINS, "f1", {}, F1, "For logits"),
    "margins, cut at 0.5": (
        BITS, MARGINS, "f1", {}, sk.f1_score(BITS, MARGINS >= 0.5), "If the comparison"
    ),
    "scores to 255": (BITS, 255 * CHANCES, "f1", {}, F1, ("another scale", {"threshold": 127.5})),
    "a third class, which is never true": (
        BITS, marked(DECISIONS, 2), "f1", {},
        sk.f1_score(BITS, marked(DECISIONS, 2), labels=[0, 1], average="macro"),
        "For class ids", ("If this is meant", {"labels": [0, 1]}),
    ),
    "no logits": (BITS, CHANCES, "f1", {"from_logits": True}, F1, "If they are probabilities"),
    "one-hot truth": (ONE_HOT, SOFTMAX, "accuracy", {}, ACCURACY, "If a row has one class"),
    "tags that happen to be one": (
        ONE_HOT, SOFTMAX, "accuracy", {}, np.mean((SOFTMAX >= 0.5) == ONE_HOT), "If not"
    ),
    "two models": (
        BITS, np.column_stack([CHANCES, CHANCES**2]), "roc_auc", {}, AUC,
        ("pass one column", {"scores": CHANCES}),
    ),
    "two classes' own scores": (BITS, BOTH / 2, "f1", {}, TWO_F1, "If they are the two classes"),
    "the other class": (BITS, 1 - CHANCES, "f1", {}, F1, "for probabilities"),
    "distances": (BITS, 9 - MARGINS, "roc_auc", {}, AUC, "for others"),
    "columns in another order": (
        CLASSES, SOFTMAX[:, SHIFT], "f1", {}, MACRO_F1, ("reorder them", {"scores": SOFTMAX})
    ),
    "named columns in another order": (
        NAMES[CLASSES], SOFTMAX, "f1", {"label_names": NAMES[SHIFT]}, MACRO_F1,
        ("label_names", {"label_names": NAMES}),
    ),
    "never right": (
        CLASSES, CLASSES + 1, "accuracy", MULTICLASS, 1, ("Make them alike", {"scores": CLASSES})
    ),
    "ids that number the columns": (
        CLASSES + 1, FROM_ONE, "accuracy", {}, ACCURACY, ("subtract 1", {"truth": CLASSES})
    ),
    "a column of decisions": (
        CLASSES, pd.DataFrame(SOFTMAX).add_prefix("p").assign(predict=GUESSES), "f1", {}, MACRO_F1,
        ("Drop it", {"scores": pd.DataFrame(SOFTMAX).add_prefix("p")}),
    ),
    "two spellings": (
        NAMES[CLASSES], np.char.replace(NAMES[GUESSES], "cat", "Cat"), "f1", {}, MACRO_F1,
        ("spell them alike", {"scores": NAMES[GUESSES]}),
    ),
    "ties": (
        CLASSES, (SOFTMAX / 3).round(), "hit@1", {}, ACCURACY,
        ("as fastmetrics.ranked", {"scores": fm.ranked(np.argsort(-SOFTMAX))}),
    ),
    "bins that miss the scores": (
        BITS, 300 + CHANCES, "roc_auc", {"bins": 64}, AUC, ("leave out bins", {"bins": None})
    ),
}
# fmt: on


@pytest.mark.parametrize("case", [*ERRORS.values(), *DOUBTS.values()], ids=[*ERRORS, *DOUBTS])
def test_following_the_advice(case):
    truth, scores, metric, options, right, *steps = case
    assert followed(truth, scores, metric, options, *steps) == pytest.approx(right)


def advised(function, *arguments, clause, **options):
    """Return what a function gives with the keywords that its own error advises."""
    with pytest.raises(ValueError, match=clause) as error:
        function(*arguments, **options)
    changes = changes_in(str(error.value).partition(clause)[2], {})
    return function(*arguments, **options | changes)


def test_the_advice_of_other_functions():
    best = max(sk.f1_score(BITS, cut <= CHANCES) for cut in CHANCES)
    threshold = advised(fm.tune_thresholds, BITS, BOTH, "f1", clause="multilabel task, or")
    assert sk.f1_score(BITS, threshold <= CHANCES) == pytest.approx(best)

    cuts = np.unique(SOFTMAX)[:, np.newaxis, np.newaxis] <= SOFTMAX
    best = np.max(2 * (cuts & (TAGS > 0)).sum((1, 2)) / (cuts.sum((1, 2)) + TAGS.sum()))
    threshold = advised(fm.tune_thresholds, TAGS, SOFTMAX, "f1_micro", clause="so it needs")
    assert sk.f1_score(TAGS, threshold <= SOFTMAX, average="micro") == pytest.approx(best)

    found = advised(fm.compare, BITS, CHANCES, BOTH, "f1", resamples=5, clause="or pass")["f1"]
    assert (found.a, found.b) == pytest.approx((F1, F1))


# Names.


def hint(name):
    with pytest.raises(ValueError, match="Unknown metric") as error:
        fm.Evaluator([name])
    return str(error.value).partition("'. ")[2]


OF_OTHER_FIELDS = """
    psi bleu wer cer ter mape msle rmsle rouge rouge1 rouge_2 rougeL meteor ssim psnr
    f2_metric fid kid r p hr rr fleiss_kappa
    qkappa kappa2 bertscore chrf aurc aupro auprg aupro_macro froc_auc roc_auc_ovo fmin dcg lwlrap
    mce gini dice_loss hinge_loss zero_one_loss neg_log_loss log_cosh
    top5_error hamming_score f1_mcro coverage
"""


@pytest.mark.parametrize("name", OF_OTHER_FIELDS.split())
def test_no_other_metric_is_suggested(name):
    assert hint(name).startswith("There is no such metric. Choose from precision, recall, f1,")


@pytest.mark.parametrize(
    ("name", "meant"),
    [("R2", "r2"), ("r_2", "r2"), ("r2_score", "r2"), ("mean_squared_error", "mse")],
)
def test_a_metric_of_regression_is_suggested(name, meant):
    assert hint(name) == f"Did you mean {meant!r}?"


@pytest.mark.parametrize(
    ("name", "meant"), [("MRR", "mrr"), ("recip_rank", "mrr"), ("ndcg_score", "ndcg")]
)
def test_a_metric_of_the_whole_row_is_suggested(name, meant):
    assert hint(name) == f"Did you mean {meant!r}?"


@pytest.mark.parametrize(
    ("name", "said"),
    [
        *[(name, "several meanings") for name in ("mAP", "AP@10", "mean_average_precision")],
        ("hit_rate", "as in 'hit@10'. For the whole row"),
        ("P@k", "as in 'precision@10'"),
        ("top_k_accuracy", "as in 'hit@10'"),
        ("pAUC", "up to which false positive rate"),
        ("categorical_accuracy", "with the multiclass task"),
    ],
)
def test_a_name_without_an_equal_is_explained(name, said):
    assert said in hint(name)
    assert "Did you mean" not in hint(name)


@pytest.mark.parametrize(
    ("name", "truth", "scores", "right"),
    [
        ("mIoU", BITS, CHANCES, sk.jaccard_score(BITS, DECISIONS, average="macro")),
        ("JaccardIndex", BITS, CHANCES, sk.jaccard_score(BITS, DECISIONS)),
        ("brier_score_loss", BITS, CHANCES, sk.brier_score_loss(BITS, CHANCES)),
        ("matthews_correlation", BITS, CHANCES, sk.matthews_corrcoef(BITS, DECISIONS)),
        ("cohen_kappa_score", CLASSES, SOFTMAX, sk.cohen_kappa_score(CLASSES, GUESSES)),
        ("roc_auc_ovr", CLASSES, SOFTMAX, sk.roc_auc_score(CLASSES, SOFTMAX, multi_class="ovr")),
        ("top2_acc", CLASSES, SOFTMAX, sk.top_k_accuracy_score(CLASSES, SOFTMAX, k=2)),
        ("success_1", CLASSES, SOFTMAX, ACCURACY),
        ("R@1k", CLASSES, SOFTMAX, 1),
        ("label_ranking_loss", TAGS, SOFTMAX, sk.label_ranking_loss(TAGS, SOFTMAX)),
        ("logloss", BITS, CHANCES, LOSS),
        ("ROC-AUC", BITS, CHANCES, AUC),
        ("acuracy", CLASSES, SOFTMAX, ACCURACY),
        ("f1_marco", CLASSES, SOFTMAX, MACRO_F1),
        ("presision", BITS, CHANCES, sk.precision_score(BITS, DECISIONS)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_suggested_metric_means_the_same(name, truth, scores, right):
    meant = re.fullmatch(r"Did you mean '(.*)'\?", hint(name))[1]
    assert fm.evaluate(truth, scores, meant)[meant] == pytest.approx(right)


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("sample_weights", "sample_weight"),
        ("num_labels", "num_classes"),
        ("topk", "top_k"),
        *[
            (name, None)
            for name in ("pos_label", "class_weight", "thresholds", "n_bins", "max_fpr")
        ],
    ],
)
def test_an_option_is_suggested_only_if_it_means_the_same(name, meant):
    _, message = attempt({"truth": BITS, "scores": CHANCES, name: 1})
    assert message.startswith("Unknown option")
    assert re.findall(r"Did you mean '(\w+)'", message) == ([meant] if meant else [])


@pytest.mark.parametrize(
    ("name", "known", "is_suggested"),
    [
        ("no finding", "No_Finding", True),
        ("female", "male", False),
        ("class_11", "class_1", False),
        ("ilium", "ileum", False),
        ("A-", "A", False),
        ("1-1", "11", False),
    ],
)
def test_a_label_is_suggested_only_if_it_is_spelt_otherwise(name, known, is_suggested):
    _, message = attempt({"truth": [name], "scores": [[1, 0]], "label_names": [known, "other"]})
    assert "not one of the labels" in message
    assert (f"Did you mean {known!r}?" in message) == is_suggested
