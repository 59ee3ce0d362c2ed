"""Published scores of real models."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import fastmetrics as fm
from fastmetrics import chalearn
from tests.support import assert_values, run_python

SETS = [
    *("adult", "alexis", "arturo", "cadata", "carlo", "christine"),
    *("dorothea", "fabert", "flora", "newsgroups", "waldo", "wallis"),
]


@pytest.mark.parametrize("name", SETS)
def test_chalearn(data, name):
    row = pd.read_csv(data / "chalearn/expected.csv", index_col="dataset").loc[name]
    solution = np.loadtxt(data / f"chalearn/ref/{name}_test.solution")
    prediction = np.loadtxt(data / "chalearn/res" / row.predict_file)
    if row.task == "regression":
        sides = solution, chalearn.sanitize_array(prediction)
    else:
        sides = chalearn.normalize_array(solution, prediction)
    score = getattr(chalearn, row.metric)(*sides, row.task)
    assert score == pytest.approx(row.score, abs=1e-12)
    if row.task == "regression":
        assert fm.evaluate(*sides, [row.metric])[row.metric] == score


def test_the_command_on_adult(data):
    files = [
        data / "chalearn" / f for f in ("ref/adult_test.solution", "res/adult_test_00009.predict")
    ]
    printed = run_python("-m", "fastmetrics", "score", *files, "--metrics", "f1_metric", "--json")
    assert json.loads(printed)["metrics"] == {"f1_metric": pytest.approx(0.806886688727, abs=1e-12)}


def test_ecg(data):
    truth, decisions = (
        pd.read_csv(data / "ecg/gold_standard.csv"),
        pd.read_csv(data / "ecg/dnn.csv", index_col=0),
    )
    published = pd.read_csv(data / "ecg/published_scores.csv", header=[0, 1], index_col=0)
    ours = fm.evaluate(truth, decisions, ["specificity"]).to_pandas()
    for name in ("Precision", "Recall", "Specificity", "F1 score"):
        column = ours.loc[published.index, name.split()[0].lower()]
        np.testing.assert_allclose(column, published[name, "DNN"], atol=5e-4, rtol=0)


def test_mediaeval(data):
    def read(name):
        return pd.read_csv(data / "mediaeval" / name, sep="\t", header=None, index_col=0)[1]

    published = read("baseline_vggish_results.tsv")
    families = {"precision": "precision", "recall": "recall", "F-score": "f1"}
    families |= {"ROC-AUC": "roc_auc", "PR-AUC": "average_precision"}
    names = {
        f"{a}-{mean}": f"{b}_{mean}" for a, b in families.items() for mean in ("macro", "micro")
    }
    report = fm.evaluate(
        np.load(data / "mediaeval/groundtruth.npy"),
        np.load(data / "mediaeval/baseline_vggish_predictions.npy"),
        names,
        threshold=read("baseline_vggish_thresholds.txt"),
        strict=True,
    )
    assert_values(report, published[list(names)].to_dict(), 5e-7)


def test_ptbxl(data):
    sides = np.load(data / "ptbxl/y_test.npy"), np.load(data / "ptbxl/y_test_pred.npy")
    assert_values(fm.evaluate(*sides, ["roc_auc"]), {"roc_auc": 0.9254358590055028})
    binned = fm.evaluate(*sides, ["roc_auc"], bins=1024)
    low, high = binned.bounds["roc_auc"]
    assert binned["roc_auc"] == pytest.approx(0.9254358590055028, abs=5e-4)
    assert high - 5e-3 < low <= 0.9254358590055028 <= high


def test_extreme(data):
    def read(name):
        lines = (data / "extreme" / name).read_text().splitlines()[1:]
        pairs = [(row, *pair.split(":")) for row, line in enumerate(lines) for pair in line.split()]
        rows, labels, values = np.array(pairs, float).T
        return scipy.sparse.coo_array(
            (values, (rows.astype(int), labels.astype(int))), (len(lines), 3400)
        )

    expected = json.loads((data / "extreme/expected.json").read_text())
    weights = fm.inverse_propensity(read("trn_X_Y.txt"))
    sides = read("tst_X_Y.txt"), read("score_mat.txt")
    assert_values(fm.evaluate(*sides, list(expected), inverse_propensity=weights), expected, 1e-11)
