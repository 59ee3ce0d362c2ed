"""Graded truth, the uncut metrics, empty rows and ties, beside their definitions and peers."""

import json
import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse

import fastmetrics as fm
from tests import naive_scores

pytestmark = pytest.mark.filterwarnings("ignore::fastmetrics.ReadingWarning")

UNCUT = ["ndcg", "ndcg_exp", "ndcg_binary", "map", "mrr"]
AT_K = ["ndcg@3", "ndcg_exp@10", "ndcg_binary@10", "ndcg@200", "map@5", "mrr@4", "r_precision"]


def graded(seed, shape=(30, 70), share=0.3, levels=None):
    """Return grades from -1 to 3, and scores that have so many levels or else no ties."""
    random = np.random.default_rng(seed)
    grades = random.integers(-1, 4, shape) * (random.random(shape) < share)
    grades[::7] = np.minimum(grades[::7], 1)
    grades[::10] = 0
    scores = random.permutation(grades.size).reshape(shape)
    return grades, (scores if levels is None else scores % levels).astype(np.float32)


def reference(name, grades, scores, stored=None, **options):
    stored = np.ones(grades.shape, bool) if stored is None else stored
    true = grades >= options["min_grade"]
    weights = np.ones(len(grades))
    return naive_scores.at_k(name, true, scores, stored, weights, 0.0, options | {"grades": grades})


@pytest.mark.parametrize(("ties", "empty_rows"), [("first", "zero"), ("worst", "skip")])
@pytest.mark.parametrize(("shape", "share"), [((30, 70), 0.3), ((4, 700), 0.9), ((30, 2), 0.5)])
@pytest.mark.parametrize("form", ["dense", "sparse truth", "sparse scores", "sparse"])
def test_every_form_gives_the_definition(form, shape, share, empty_rows, ties):
    grades, scores = graded(0, shape, share, levels=9)
    grades = grades * 0.75
    scores[scores == 0] = -np.inf
    share_stored = 0.8 if form in ("sparse scores", "sparse") else 1
    stored = np.random.default_rng(1).random(shape) < share_stored
    truth = scipy.sparse.csr_array(grades) if form in ("sparse truth", "sparse") else grades
    given = scores
    if not stored.all():
        given = scipy.sparse.csr_array((scores[stored], np.nonzero(stored)), shape)
    options = {"min_grade": 1.5, "ties": ties, "empty_rows": empty_rows}
    for names in UNCUT + AT_K, ["mrr", "ndcg@1", "hit@1"]:
        expected = {name: reference(name, grades, scores, stored, **options) for name in names}
        assert dict(fm.evaluate(truth, given, names, **options)) == pytest.approx(expected)


@pytest.mark.parametrize("min_grade", [1, 2])
@pytest.mark.parametrize("levels", [None, 5])
def test_pytrec_eval_agrees(min_grade, levels):
    """It breaks ties by falling name, and keeps a judged query that has nothing relevant."""
    pytrec_eval = pytest.importorskip("pytrec_eval")
    grades, scores = graded(2, levels=levels)

    def as_dicts(matrix):
        rows = enumerate(matrix.tolist())
        return {str(row): {f"d{999 - at}": v for at, v in enumerate(own)} for row, own in rows}

    theirs = {"ndcg": "ndcg", "ndcg@10": "ndcg_cut_10", "map": "map", "mrr": "recip_rank"}
    peer = pytrec_eval.RelevanceEvaluator(as_dicts(grades), set(theirs.values()), min_grade)
    expected = peer.evaluate(as_dicts(scores))
    found = fm.evaluate_rows(grades, scores, list(theirs), min_grade=min_grade)
    for name, measure in theirs.items():
        assert found[name] == pytest.approx([expected[str(row)][measure] for row in range(30)])


@pytest.mark.parametrize("k", [5, None])
def test_scikit_learn_agrees_without_ties(k):
    """It averages over ties, gives an empty row 0, and refuses negative grades."""
    from sklearn.metrics import ndcg_score

    grades, scores = graded(3)
    grades = grades.clip(0) * np.random.default_rng(0).random(grades.shape)
    (found,) = fm.evaluate(grades, scores, f"ndcg@{k}" if k else "ndcg", min_grade=1).values()
    assert found == pytest.approx(ndcg_score(grades, scores, k=k))


def test_lightgbm_agrees_but_for_empty_rows():
    """It gives a tie to the earlier line, and an empty query 1."""
    lightgbm = pytest.importorskip("lightgbm")
    grades, scores = graded(4, levels=6)
    grades = grades.clip(0)
    lines = lightgbm.Dataset(
        np.zeros((grades.size, 1)), grades.ravel(), group=[70] * 30, init_score=scores.ravel()
    )
    settings = {"objective": "lambdarank", "eval_at": [10], "verbose": -1, "num_threads": 1}
    expected = lightgbm.Booster(settings, lines).eval_train()[0][2]
    rows = fm.evaluate_rows(grades, scores, "ndcg_exp@10", min_grade=1, empty_rows="skip")
    assert np.nan_to_num(rows["ndcg_exp@10"], nan=1).mean() == pytest.approx(expected)


@pytest.mark.parametrize("ties", ["first", "worst"])
def test_flat_lines_give_what_their_matrix_does(ties):
    grades, scores = graded(7, levels=20)
    is_listed = np.random.default_rng(0).random(grades.shape) < 0.7
    queries, _ = np.nonzero(is_listed)
    options = {"min_grade": 2, "ties": ties, "empty_rows": "skip"}
    lines = grades[is_listed], scores[is_listed]
    found = fm.evaluate(*lines, UNCUT + AT_K, queries=queries, **options)
    expected = {n: reference(n, grades * is_listed, scores, is_listed, **options) for n in found}
    assert dict(found) == pytest.approx(expected)
    assert any("queries have no true label" in note for note in found.notes)


def test_other_metrics_see_whether_a_grade_is_reached():
    grades, scores = graded(5)
    scores /= scores.max()
    names = ["f1_macro", "f1_samples", "roc_auc", "log_loss", "lrap", "recall@5", "fmax"]
    for min_grade in -0.5, 0, 2:
        found = fm.evaluate(grades, scores, names, min_grade=min_grade)
        assert found == fm.evaluate(grades >= min_grade, scores, names)
    assert "truth is grades, true from the grade 2" in found.reading
    assert fm.confusion(grades, scores, min_grade=2).tp.sum() == (scores[grades > 1] >= 0.5).sum()
    stream = fm.Evaluator("f1_macro", min_grade=2)
    for start in range(0, 30, 5):
        stream.update(grades[start : start + 5], scores[start : start + 5])
    assert stream.result()["f1_macro"] == found["f1_macro"]


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float16])
def test_narrow_grades_are_read_as_they_are(dtype):
    grades, scores = graded(6, (12, 300))
    grades = grades.astype(dtype)
    found = fm.evaluate(grades, scores, ["ndcg@10", "ndcg"], min_grade=1)
    wide = grades.astype(float)
    assert dict(found) == pytest.approx({n: reference(n, wide, scores, min_grade=1) for n in found})


@pytest.mark.parametrize("scale", [1e-300, 5000.0, 5e307])
def test_no_finite_grade_overflows(scale):
    names = ["ndcg@3", "ndcg_exp@3", "ndcg", "ndcg_exp"]
    found = fm.evaluate([[3 * scale, 0, 3 * scale]], [[0.1, 0.9, 0.5]], names, min_grade=1)
    second = 1 / np.log2(3)
    assert list(found.values()) == pytest.approx([(second + 0.5) / (1 + second)] * 4)


def test_repeated_sparse_grades_add_up():
    truth = scipy.sparse.csr_array(([1, 1, 1], [0, 0, 1], [0, 3]), (1, 3))
    assert fm.evaluate(truth, [[0.1, 0.9, 0.5]], "mrr", min_grade=2)["mrr"] == pytest.approx(1 / 3)


@pytest.mark.parametrize("metric", ["ndcg@2", "mrr", "map", "f1", "roc_auc"])
@pytest.mark.parametrize("container", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_grade_that_is_not_finite_is_located(value, container, metric):
    truth = container(np.array([[2, 0, 1], [0, 3, value]]))
    scores = container(np.array([[0.1, 0.2, 0.3], [0.3, 0.2, 0.0]]))
    with pytest.raises(ValueError, match=r"y_true has (NaN|-?inf) at row 1, column 2"):
        fm.evaluate(truth, scores, metric, min_grade=1)


@pytest.mark.parametrize("ties", ["first", "worst"])
@pytest.mark.parametrize("metric", ["mrr", "map", "ndcg@2"])
def test_bad_cells_are_refused_without_grades(metric, ties):
    truth = np.array([[1, 0, 1], [0, 1, 0]], np.uint8)
    scores = np.array([[0.1, 0.2, 0.3], [0.3, 0.2, 0.1]], np.float32)
    with pytest.raises(ValueError, match=r"has 2 at row 0, column 0.*min_grade=1"):
        fm.evaluate(2 * truth, scores, metric, ties=ties)
    for column in 1, 2:
        with_nan = np.where(scores == scores[1, column], np.nan, scores)
        with pytest.raises(ValueError, match="y_score has NaN"):
            fm.evaluate(truth, with_nan, metric, ties=ties)


@pytest.mark.parametrize(
    ("truth", "options", "cause"),
    [
        ([2, 0], {"min_grade": 1}, "multiclass"),
        (fm.label_lists([[0], [1]]), {"min_grade": 2}, "has no grades"),
        (scipy.sparse.eye_array(2, 3).tocsr(), {"min_grade": 0}, "above 0"),
        (np.eye(2, 3), {"min_grade": 2, "ignore_index": 0}, "of 0 or 1"),
        (np.eye(2, 3), {"min_grade": np.nan}, "must be a number"),
        (np.eye(2, 3), {"min_grade": True}, "must be a number"),
        (np.eye(2, 3), {"ties": "best"}, "'first', 'worst'"),
        (np.eye(2, 3), {"empty_rows": "one"}, "'zero', 'skip'"),
    ],
)
def test_what_cannot_work_is_refused(truth, options, cause):
    with pytest.raises(ValueError, match=cause):
        fm.evaluate(truth, np.ones((2, 3)), "ndcg@2", **options)


@pytest.mark.parametrize("name", ["ndcg@10", "ndcg", "mrr", "map"])
@pytest.mark.parametrize("min_grade", [None, 1])
def test_a_constant_model_is_doubted_until_ties_are_worst(name, min_grade):
    truth = np.tile(np.arange(100) == 0, (300, 1))
    with pytest.warns(fm.ReadingWarning, match=f"Ties decide {name}.*ties=.worst."):
        assert fm.evaluate(truth, np.ones(truth.shape), name, min_grade=min_grade)[name] == 1
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        worst = fm.evaluate(truth, np.ones(truth.shape), name, min_grade=min_grade, ties="worst")
    expected = {"ndcg@10": 0, "ndcg": 1 / np.log2(101), "mrr": 0.01, "map": 0.01}
    assert worst[name] == pytest.approx(expected[name])
    assert "ranks last" in worst.reading


def test_ties_among_true_cells_are_doubted_if_their_grades_differ():
    grades = np.tile([9, 1, 1, 1], (30, 1))
    with pytest.warns(fm.ReadingWarning, match="Ties decide ndcg@1:"):
        fm.evaluate(grades, np.ones(grades.shape), ["ndcg@1", "hit@1"], min_grade=1)


def header_of(evaluator, path):
    evaluator.save(path)
    return json.loads(np.load(path)["header"].tobytes())


def test_empty_rows_are_counted_through_merges_and_checkpoints(tmp_path):
    truth, scores = [[0, 0], [1, 0], [0, 0]], [[0.2, 0.1]] * 3
    stream = fm.Evaluator(["hit@1", "mrr"])
    stream.update(truth[1:2], scores[1:2])
    assert stream.result().notes == ()
    stream.update(truth, scores, sample_weight=[5, 1, 0])
    stream.merge(pickle.loads(pickle.dumps(stream)))
    header = header_of(stream, tmp_path / "run.npz")
    assert header["version"] == 2
    assert not {"min_grade", "ties", "empty_rows"} & header["settings"].keys()
    (note,) = fm.Evaluator.load(tmp_path / "run.npz").result().notes
    assert note.startswith("2 rows have no true label")
    skipped = fm.evaluate(truth, scores, ["hit@1", "mrr"], empty_rows="skip")
    assert dict(skipped) == {"hit@1": 1, "mrr": 1}
    assert "skip such rows" in skipped.notes[0]


@pytest.mark.parametrize("option", [{"min_grade": 0}, {"ties": "worst"}, {"empty_rows": "skip"}])
def test_a_new_option_needs_the_new_version_and_a_like_evaluator(option, tmp_path):
    stream = fm.Evaluator("ndcg@2", **option)
    assert header_of(stream, tmp_path / "run.npz")["version"] == 3
    with pytest.raises(ValueError, match=f"{next(iter(option))} differs"):
        fm.Evaluator.load(tmp_path / "run.npz").merge(fm.Evaluator("ndcg@2"))


@pytest.mark.parametrize("option", [{"ties": "worst"}, {"empty_rows": "skip"}])
def test_an_option_that_no_metric_reads_is_warned_of(option):
    with pytest.warns(UserWarning, match="changes nothing here"):
        fm.evaluate([[1, 0]], [[0.9, 0.1]], "f1", **option)
