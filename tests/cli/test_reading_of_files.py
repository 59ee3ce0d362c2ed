"""A report's reading names what was taken from each file, and its notes count what was not."""

import warnings

import numpy as np
import pytest

import fastmetrics as fm
from tests.cli.conftest import save


def report(truth, scores, metrics="accuracy", **flags):
    with warnings.catch_warnings(action="ignore"):
        return fm.evaluate(*fm.read(save("t", truth), save("s", scores), **flags), metrics)


@pytest.mark.parametrize(
    ("truth", "scores", "flags", "clauses"),
    [
        (
            "id,y\n1,0\n2,1\n",
            "Title\n\nid,p,note\n2,0.9,a\n1,0.2,b\n",
            {"id": "id"},
            [
                "truth from 'y' of t.csv",
                "scores from 'p' of s.csv (not 'note', 2 lines skipped), joined on 'id'",
            ],
        ),
        (
            "y\ncat\ndog\n",
            "dog,cat,eel,fox\n.1,.9,0,0\n.8,.2,0,0\n",
            {},
            ["4 classes by name", "the 4 columns 'dog' to 'fox' of s.csv, row by row"],
        ),
        ("y\n1\n0\n", "p1,p0\n.9,.1\n.2,.8\n", {}, ["by the numbers in the columns' names"]),
        (np.eye(2), np.eye(2), {}, ["2 labels by position", "scores from s.npy, row by row"]),
        (
            '{"text": "a", "labels": ["x"]}\n',
            '{"scores": {"x": 0.9, "z": 0.1}}\n',
            {},
            ["truth from 'labels' of t.csv (not 'text')", "scores from 'scores' of s.csv"],
        ),
        (
            "user,item\nu,a\n",
            "user,item,score\nu,a,0.9\nu,b,0.1\n",
            {"long": True},
            ["s.csv with key 'user', label 'item', value 'score', joined on the key"],
        ),
    ],
)
def test_the_reading_names_columns_and_matching(command, truth, scores, flags, clauses):
    reading = report(truth, scores, **flags).reading
    for clause in clauses:
        assert clause in reading


def test_notes_count_what_a_long_table_loses(command):
    truth = "user,item,grade\nu,a,3\nu,a,3\nv,b,1\n"
    notes = " ".join(report(truth, "user,item\nu,a\nw,a\n", "hit@1", long=True).notes)
    for part in ("1 line with an earlier key", "1 value other than 0 and 1", "the truth lacks"):
        assert part in notes
    assert "no line for 1 of the truth's keys" in notes


def test_notes_count_repeats_and_case(command):
    notes = " ".join(report("tags\na|b\nb\n", "tags\nA|A\nb\n").notes)
    assert "repeats a label in 1 row" in notes
    assert "its case differs" in notes


def test_a_note_on_one_model_is_not_in_anothers_report(command):
    files = save("t", "y\ncat\ndog\n"), save("a", "y\nCat\ndog\n"), save("b", "y\ncat\ndog\n")
    with pytest.warns(UserWarning, match="case differs"):
        truth, first, second = fm.read(*files)
    assert fm.evaluate(truth, first, "accuracy").notes
    assert not fm.evaluate(truth, second, "accuracy").notes


@pytest.mark.parametrize(("true", "listed"), [("Cat", "cat"), ("7", "007"), ("7.0", "7")])
def test_a_doubt_of_the_reader_is_a_warning_and_a_note(command, true, listed):
    files = save("t", f"id,item\na,{true}\n"), save("s", f"id,item\na,{listed}\n")
    with pytest.warns(fm.ReadingWarning, match="scored as two labels"):
        sides = fm.read(*files, long=True)
    assert "scored as two labels" in " ".join(fm.evaluate(*sides, "hit@1").notes)


# --lower-is-better

RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.random((30, 6)) < 0.4
TRUTH[:, 0] |= ~TRUTH.any(axis=1)
DISTANCES = RANDOM.integers(0, 200, (30, 6), np.uint8)
IS_LISTED = RANDOM.random((30, 6)) < 0.7
ORDER_METRICS = ["mrr@6", "ndcg@3", "roc_auc_macro", "average_precision_micro", "roc_auc_samples"]
LOWER = "--lower-is-better"


def test_distances_in_a_matrix(score):
    right = fm.evaluate(TRUTH, -DISTANCES.astype(float), ORDER_METRICS)
    found = score(TRUTH, DISTANCES, LOWER, "--metrics", ",".join(ORDER_METRICS))
    assert found.metrics == pytest.approx(dict(right))
    right = fm.evaluate(TRUTH, -DISTANCES.astype(float), "f1_micro", top_k=2)
    assert score(TRUTH, DISTANCES, LOWER, "--top-k=2", "--metrics=f1_micro").metrics == dict(right)


def test_absent_distances_rank_last(score):
    truth = "user,item\n" + "".join(f"{row},{label}\n" for row, label in np.argwhere(TRUTH))
    lines = [f"{row},{label},{DISTANCES[row, label]}\n" for row, label in np.argwhere(IS_LISTED)]
    shifted = [f"{r},{n},{256 - int(DISTANCES[r, n])}\n" for r, n in np.argwhere(IS_LISTED)]
    flags = "--long", "--metrics", ",".join(ORDER_METRICS), "--bootstrap=20"
    right = score(truth, "user,item,score\n" + "".join(shifted), *flags).json
    found = score(truth, "user,item,distance\n" + "".join(lines), LOWER, *flags).json
    assert found["metrics"] == pytest.approx(right["metrics"])
    assert found["intervals"] == right["intervals"]

    sides = fm.read("truth.csv", "scores.csv", long=True, lower_is_better=True)
    raised = fm.read("truth.csv", save("raised", "user,item,score\n" + "".join(shifted)), long=True)
    keys = np.arange(30) % 3
    slices = fm.evaluate_by(keys, *sides, ORDER_METRICS)
    for key, report in fm.evaluate_by(keys, *raised, ORDER_METRICS).items():
        assert dict(slices[key]) == pytest.approx(dict(report))
    evaluator = fm.Evaluator(ORDER_METRICS)
    evaluator.update(*sides)
    evaluator.save("state.npz")
    assert dict(fm.Evaluator.load("state.npz").result()) == pytest.approx(right["metrics"])


@pytest.mark.parametrize("metric", ["mrr@3", "roc_auc_macro"])
def test_every_output_takes_distances(score, metric):
    outputs = "--html=o.html", "--per-label=labels.csv", "--plot=o.png"
    right = fm.evaluate(TRUTH, -DISTANCES.astype(float), metric)
    assert score(TRUTH, DISTANCES, LOWER, "--metrics", metric, *outputs).metrics == dict(right)


def test_the_nearest_class_is_predicted(score):
    found = score("y\na\nb\n", "a,b\n1.5,7\n3,2.5\n", LOWER, "--metrics=accuracy")
    assert found.metrics == {"accuracy": 1}


@pytest.mark.parametrize(
    "flags", ["f1", "log_loss", "pac_metric", "fmax", "roc_auc --bins=16", "roc_auc --from-logits"]
)
def test_what_needs_more_than_an_order_is_refused(score, flags):
    score(TRUTH, DISTANCES / 255, LOWER, "--metrics", *flags.split()).refused(LOWER)


def test_lower_is_better_needs_numbers(command, score):
    score("y\na\nb\n", "y\na\nb\n", LOWER).refused(LOWER, "needs numbers")
    score("0\n2\n", "0\n2\n", LOWER, "--task=multiclass").refused(LOWER, "class ids")
    files = save("t", TRUTH), save("s", DISTANCES)
    command("tune", *files, LOWER, "-o", "out.json").refused(LOWER, "threshold")


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("header", ["", "query\titem\trnk\n", "query\titem\tvalue\n"])
@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4], [2, 4, 0, 3, 1]])
def test_ranks_are_no_scores(score, header, first, order):
    cells = [(11, 700, 0), (11, 701, 1), (11, 702, 2), (12, 702, 0), (12, 700, 1)]
    lines = [f"{key}\t{item}\t{rank + first}\n" for key, item, rank in cells]
    truth = ("query\titem\n" if header else "") + "11\t700\n12\t702\n"
    files = save("t.tsv", truth), save("r.tsv", header + "".join(lines[n] for n in order))
    flags = "--long", "--metrics=mrr@10"
    score(*files, *flags).refused(LOWER, "--no-lower-is-better")
    assert score(*files, *flags, LOWER).metrics == {"mrr@10": 1}
    assert score(*files, *flags, "--no-lower-is-better").metrics == {
        "mrr@10": pytest.approx(5 / 12)
    }


def test_values_that_count_down_are_scores(score):
    found = score("id,item\nu,a\n", "id,item,v\nu,a,3\nu,b,2\nu,c,1\n", "--long", "--metrics=hit@1")
    assert found.metrics == {"hit@1": 1}


@pytest.mark.parametrize("heading", ["distance", "dist", "l2_distance"])
def test_distances_are_no_scores(score, heading):
    files = "user,item\nu,a\n", f"user,item,{heading}\nu,a,0.1\nu,b,0.5\nu,c,0.9\n"
    score(*files, "--long").refused(heading, LOWER)
    assert score(*files, "--long", "--metrics=mrr@10", LOWER).metrics == {"mrr@10": 1}


def test_values_that_rise_are_doubted(command):
    lines = "".join(f"u{row},i{n},0.{n + 1}\n" for row in range(8) for n in range(5))
    with pytest.warns(fm.ReadingWarning, match="rise along"):
        fm.read(save("t", "id,item\nu0,i0\n"), save("s", "id,item,v\n" + lines), long=True)
