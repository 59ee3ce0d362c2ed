"""`--per-row`, `--label-groups`, and the tables beside the metrics."""

import numpy as np
import pandas as pd
import pytest

import fastmetrics as fm
from tests.cli.conftest import save

TRUTH = "id,a,b,c\n=r1,1,0,1\nr2,1,1,0\nr3,0,0,1\n"
SCORES = "id,c,b,a\nr3,0.6,0.7,0.1\n=r1,0.4,0.2,0.9\nr2,0.1,0.6,0.8\n"
ARRAYS = (
    np.array([[1, 0, 1], [1, 1, 0], [0, 0, 1]]),
    np.array([[0.9, 0.2, 0.4], [0.8, 0.6, 0.1], [0.1, 0.7, 0.6]]),
)


def test_rows_are_written_under_their_keys(score):
    result = score(
        TRUTH,
        SCORES,
        "--id",
        "id",
        "--metrics",
        "f1_macro,f1_samples,log_loss",
        "--per-row",
        "rows.csv",
    )
    assert "leaves out f1_macro" in result.error
    found = pd.read_csv("rows.csv", index_col="id")
    assert list(found.index) == ["'=r1", "r2", "r3"]
    pd.testing.assert_frame_equal(
        found.reset_index(drop=True),
        pd.DataFrame(fm.evaluate_rows(*ARRAYS, ["f1_samples", "log_loss"])),
    )


@pytest.mark.parametrize(
    "kinds",
    [
        "label,group\nc,rare\na,usual\nb,rare\n",
        "a\tusual\nc\trare\nb\trare\nd\tother\n",
        "usual\nrare\nrare\n",
        "kind\nusual\nrare\nrare\n",
        "2,rare\n0,usual\n1,rare\n",
    ],
)
def test_groups_of_labels(score, kinds):
    flags = "--id", "id", "--metrics", "f1,recall@1", "--label-groups", save("kinds", kinds)
    found = score(TRUTH, SCORES, *flags).json["label_groups"]
    expected = fm.evaluate_by_label(["usual", "rare", "rare"], *ARRAYS, ["f1", "recall@1"])
    assert {kind: result["metrics"] for kind, result in found.items()} == expected
    score(TRUTH, SCORES, *flags[:-1], save("few", "a,x\nb,y\n")).refused("few.csv", "'c'")


def test_training_truth_makes_a_head_a_torso_and_a_tail(score):
    train, same = (np.arange(10)[:, None] < [2, 10, 4, 1, 4, 0, 3]).astype(int), np.eye(7)
    found = score(same, same, "--train", save("train", train)).json["label_groups"]
    assert [(kind, result["labels"]) for kind, result in found.items()] == [
        ("head", 1),
        ("torso", 2),
        ("tail", 4),
    ]
    assert (
        "label_groups"
        not in score(same, same, "--train", "train.npy", "--label-groups", "none").json
    )


@pytest.mark.parametrize(
    ("metrics", "column", "order"),
    [
        ("precision,recall", "precision", "bac"),
        ("recall,precision", "recall", "cab"),
        ("roc_auc,f1", "roc_auc", "bac"),
        ("ndcg@1,f1", "recall@1", "cba"),
        ("precision@2", "precision@2", "bac"),
        ("log_loss", "log_loss", "bca"),
        ("hamming_loss", "hamming_loss", "cba"),
    ],
)
def test_the_worst_labels_follow_the_first_metric(command, metrics, column, order):
    printed = command(
        "score", save("t", TRUTH), save("s", SCORES), "--id", "id", "--metrics", metrics
    ).out
    title, _, *rows = printed.split("\n\n")[2].splitlines()
    assert title == f"Labels, from the worst {column}:"
    assert "".join(row[0] for row in rows) == order


def test_the_most_confused_pairs(score):
    found = score("y\ncat\ncat\ndog\ncat\n", "y\ndog\ndog\ncat\ncat\n", "--header", "both").json
    assert found["most_confused"] == [
        {"true": "cat", "predicted": "dog", "rows": 2},
        {"true": "dog", "predicted": "cat", "rows": 1},
    ]


def test_label_weights_and_thresholds(score):
    weights = save("ia.txt", "c\t4\nd\t9\na\t1\nb\t2\n")
    found = score(
        TRUTH, SCORES, "--id", "id", "--metrics", "smin,ks", "--label-weight", weights
    ).json
    expected = fm.evaluate(*ARRAYS, ["smin", "ks"], label_weight=[1, 2, 4])
    assert found["metrics"] == pytest.approx(dict(expected))
    assert found["thresholds"] == {
        "smin": expected.thresholds["smin"],
        "ks": expected.thresholds["ks"].tolist(),
    }
