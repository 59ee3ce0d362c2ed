"""Published scores of real models, through the command alone."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


def test_chalearn(command, data):
    published = pd.read_csv(data / "chalearn/expected.csv", index_col="dataset", dtype=str).score
    published["wallis"] = "0.321372912949"  # the original took another set's metric
    assert command("chalearn", data / "chalearn", "out").status == 0
    lines = [f"set{number}_score: {score}" for number, score in enumerate(published, 1)]
    assert Path("out/scores.txt").read_text().splitlines() == [*lines, "Duration: 0"]


def test_ecg(score, data):
    files = data / "ecg/gold_standard.csv", data / "ecg/dnn.csv"
    assert score(*files, "--metrics=specificity", "--per-label=out.csv").status == 0
    ours = pd.read_csv("out.csv", index_col="label")
    published = pd.read_csv(data / "ecg/published_scores.csv", header=[0, 1], index_col=0)
    for name in ("Precision", "Recall", "Specificity", "F1 score"):
        column = ours.loc[published.index, name.split()[0].lower()]
        np.testing.assert_allclose(column, published[name, "DNN"], atol=5e-4, rtol=0)


def test_mediaeval(score, data):
    folder = data / "mediaeval"
    published = pd.read_csv(folder / "baseline_vggish_results.tsv", sep="\t", header=None)
    families = {"F-score": "f1", "ROC-AUC": "roc_auc", "PR-AUC": "average_precision"}
    parts = (name.rpartition("-") for name in published[0])
    names = [f"{families.get(family, family)}_{mean}" for family, _, mean in parts]
    result = score(
        *(folder / "groundtruth.npy", folder / "baseline_vggish_predictions.npy", "--strict"),
        *("--threshold", folder / "baseline_vggish_thresholds.txt", "--metrics", ",".join(names)),
    )
    assert list(result.metrics.values()) == pytest.approx(list(published[1]), abs=5e-7)


def test_ptbxl(score, data):
    result = score(data / "ptbxl/y_test.npy", data / "ptbxl/y_test_pred.npy", "--metrics=roc_auc")
    assert result.metrics["roc_auc"] == pytest.approx(0.9254358590055028, abs=1e-12)


def test_extreme(score, data):
    folder = data / "extreme"
    expected = json.loads((folder / "expected.json").read_text())
    files = folder / "tst_X_Y.txt", folder / "score_mat.txt"
    result = score(*files, "--train", folder / "trn_X_Y.txt", "--metrics", ",".join(expected))
    assert result.metrics == pytest.approx(expected, abs=1e-11)
