"""Every report says what was read, and counts all that was left out."""

import pickle
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch

import fastmetrics as fm
from tests.support import small_blocks
from tests.test_device import on_device

pytestmark = pytest.mark.filterwarnings("error::fastmetrics.ReadingWarning")

SCORES = np.array([[0.8, 0.1, 0.1], [0.2, 0.7, 0.1], [0.1, 0.3, 0.6], [0.5, 0.3, 0.2]])
CLASSES = np.array([0, 1, 2, 1])
CELLS = np.array([[1, 0, 0], [1, 1, 0], [0, 0, 1], [0, 0, 0]])
NAMED = pd.DataFrame(SCORES, columns=["cat", "dog", "eel"])


@pytest.mark.parametrize(
    ("truth", "scores", "options", "clauses"),
    [
        (CLASSES, SCORES, {}, ["multiclass: 4 rows, 3 classes by position", "truth is class ids"]),
        (["cat", "dog", "eel", "dog"], NAMED, {}, ["3 classes by name", "truth is class names"]),
        (CLASSES, 9 * SCORES, {"from_logits": True}, ["scores are logits"]),
        (CLASSES, CLASSES, {"task": "multiclass"}, ["3 classes by id", "predicted class ids"]),
        (np.eye(3)[CLASSES], SCORES, {"task": "multiclass"}, ["truth is one-hot"]),
        (CLASSES, SCORES, {"ignore_index": 1}, ["2 of 4 rows (2 ignored)"]),
        (CLASSES, SCORES, {"sample_weight": [1, 0, 2, 1]}, ["3 of 4 rows (1 of weight 0)"]),
        (CLASSES, SCORES, {"labels": [0, 2]}, ["labels limits averages to 0, 2"]),
        (CLASSES % 2, SCORES[:, :2], {"task": "multiclass"}, ["averages cover both classes"]),
        (CELLS, SCORES, {}, ["multilabel: 4 rows, 3 labels", "at or above the threshold 0.5"]),
        (CELLS, SCORES, {"threshold": 0.25, "strict": True}, ["score above the threshold 0.25"]),
        (CELLS, SCORES, {"threshold": [0.1, 0.2, 0.3]}, ["its label's threshold"]),
        (CELLS, SCORES, {"top_k": 2}, ["each row's top 2 is predicted"]),
        (CELLS, SCORES, {"sample_weight": [1, 2, 3, 4]}, ["weighted"]),
        (CELLS, scipy.sparse.csr_array(SCORES), {}, ["sparse"]),
        (CELLS, NAMED.reset_index(names="Unnamed: 0"), {}, ["'Unnamed: 0' of y_score is an index"]),
        (CELLS[:, 0], SCORES[:, 0], {}, ["binary: 4 rows", "truth is 0/1"]),
        (["no", "yes"], [0.1, 0.9], {"label_names": ["no", "yes"]}, ["positive class 'yes'"]),
        (
            fm.label_lists([["a"], ["b"]]),
            fm.ranked([["a", "c"], ["b"]]),
            {"top_k": 1},
            ["3 labels in use, by name", "truth is lists of names", "rankings, best first"],
        ),
    ],
)
def test_what_the_reading_says(truth, scores, options, clauses):
    report = fm.evaluate(truth, scores, "f1", **options)
    assert [clause for clause in clauses if clause not in report.reading] == []
    assert str(report).splitlines()[0] == report.reading
    assert pickle.loads(pickle.dumps(report)).reading == report.reading


@pytest.mark.parametrize("scores", [[0.2, 0.7], [[0.8, 0.2], [0.3, 0.7]]])
def test_both_names_beside_binary_ids(scores):
    report = fm.evaluate([0, 1], scores, "f1", task="binary", label_names={0: "no", 1: "yes"})
    assert report["f1"] == 1
    assert "positive class 'yes'" in report.reading


def test_names_in_the_reading_stay_text():
    report = fm.evaluate(["a", "<b>"], [0.1, 0.9], "f1", label_names=["a", "<b>"])
    assert "<b>" in report.reading
    assert "&lt;b&gt;" in report._repr_html_()
    assert "<b>" not in report._repr_html_()


def with_holes(task, seed):
    """Return arguments with ignored truth and NaN scores, and which cells or rows have each."""
    random = np.random.default_rng(seed)
    scores = random.dirichlet(np.ones(5), 90)
    if task == "multiclass":
        truth = scores.argmax(axis=1)
    else:
        scores = scores[:, 0] if task == "binary" else 0.9 * scores
        truth = (scores > 0.2).astype(int)
    is_ignored = random.random(truth.shape) < 0.2
    is_missing = random.random(truth.shape) < 0.15
    truth[is_ignored] = -100
    scores[is_missing] = np.nan
    return truth, scores, is_ignored, is_missing & ~is_ignored


def extent(task, is_ignored, is_missing):
    rows = len(is_ignored)
    ignored = is_ignored.sum()
    missing = is_missing.sum()
    if task == "multilabel":
        return f"{rows} rows ({ignored} cells ignored, {missing} cells with NaN or masked)"
    scored = rows - ignored - missing
    return f"{scored} of {rows} rows ({ignored} ignored, {missing} with NaN or masked)"


def in_batches(truth, scores, metric, options, folder):
    evaluators = [fm.Evaluator([metric], **options) for _ in range(2)]
    for index, start in enumerate(range(0, len(truth), 13)):
        evaluators[index % 2].update(truth[start : start + 13], scores[start : start + 13])
    evaluators[0].save(folder / "checkpoint.npz")
    total = fm.Evaluator.load(folder / "checkpoint.npz")
    total.merge(pickle.loads(pickle.dumps(evaluators[1])))
    return total.result()


def in_one_call(truth, scores, metric, options, folder):
    with small_blocks():
        return fm.evaluate(truth, scores, metric, **options)


def with_dask(truth, scores, metric, options, folder):
    with dask.config.set(scheduler="synchronous"):
        return fm.evaluate(truth, da.from_array(scores, chunks=25), metric, **options)


def as_tensors(truth, scores, metric, options, folder):
    with on_device():
        return fm.evaluate(torch.tensor(truth), torch.tensor(scores), metric, **options)


def as_a_slice(truth, scores, metric, options, folder):
    groups = np.repeat(["other", "these"], [7, len(truth)])
    sides = (np.concatenate([side[:7], side]) for side in (truth, scores))
    return fm.evaluate_by(groups, *sides, metric, **options)["these"]


@pytest.mark.parametrize("route", [in_one_call, in_batches, with_dask, as_tensors, as_a_slice])
@pytest.mark.parametrize("metric", ["f1", "roc_auc", "log_loss"])
@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_each_route_counts_what_is_left_out(task, metric, route, tmp_path):
    truth, scores, is_ignored, is_missing = with_holes(task, 0)
    options = {"ignore_index": -100, "nan_policy": "omit"}
    report = route(truth, scores, metric, options, tmp_path)
    assert extent(task, is_ignored, is_missing) in report.reading

    # With only `ignore_index`, the number may be told from the totals.
    scores = np.nan_to_num(scores, nan=0.2)
    report = route(truth, scores, metric, {"ignore_index": -100}, tmp_path)
    unit = " cells" if task == "multilabel" else ""
    assert f"90 rows ({is_ignored.sum()}{unit} ignored)" in report.reading


def test_masked_and_excluded_cells_are_counted():
    masked = np.ma.array(SCORES, mask=np.eye(4, 3))
    assert "4 rows (3 cells masked)" in fm.evaluate(CELLS, masked, "f1").reading
    seen = fm.label_lists([[1], [], [0, 1], []])
    assert "4 rows (3 cells excluded)" in fm.evaluate(CELLS, SCORES, "f1", exclude=seen).reading


def test_a_row_whose_true_class_is_excluded_is_counted():
    seen = fm.label_lists([[0], [0], [], []])
    report = fm.evaluate(CLASSES, SCORES, "accuracy", exclude=seen)
    assert report["accuracy"] == pytest.approx(2 / 3)
    assert "3 of 4 rows (1 excluded" in report.reading
    assert "1 row is left out, because exclude has the true class." in report.notes


def test_a_k_beyond_every_list_is_noted():
    truth = fm.label_lists([[1, 7], [3]])
    report = fm.evaluate(truth, fm.ranked([[1, 2], [3, 4]]), ["recall@2", "recall@100"])
    assert report["recall@100"] == 0.75
    (note,) = report.notes
    assert "No row has 100 scores" in note


def test_one_long_list_in_any_batch_refutes_that_note():
    evaluator = fm.Evaluator(["recall@3"], num_classes=9)
    evaluator.update(fm.label_lists([[1]]), fm.ranked([[1]]))
    assert evaluator.result().notes
    evaluator.update(fm.label_lists([[1]]), fm.ranked([[1, 2, 3]]))
    assert not evaluator.result().notes


def test_the_rows_of_an_earlier_checkpoint_are_not_made_up():
    evaluator = fm.Evaluator.load(Path(__file__).parent / "cases" / "evaluator_v1_bins.npz")
    assert "rows that an earlier release did not count" in evaluator.result().reading


def test_a_reset_forgets_the_rows():
    evaluator = fm.Evaluator(["accuracy"])
    evaluator.update(CLASSES, SCORES)
    evaluator.reset()
    evaluator.update(CLASSES[:2], SCORES[:2])
    assert evaluator.result().reading.startswith("multiclass: 2 rows")
