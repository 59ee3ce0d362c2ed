"""The command, on files as people save them."""

import json

import numpy as np
import pytest

from fastmetrics._cli.main import main
from tests.support import run_python

TRUTH, SCORES = "1 0\n1 1\n0 1\n", "0.9 0.6\n0.2 0.8\n0.1 0.7\n"


@pytest.fixture
def score(tmp_path, capsys):
    def run(truth, scores, *flags):
        paths = []
        for name, content in ("truth", truth), ("scores", scores):
            if isinstance(content, np.ndarray):
                paths.append(tmp_path / f"{name}.npy")
                np.save(paths[-1], content)
            else:
                paths.append(tmp_path / f"{name}.txt")
                paths[-1].write_bytes(content if isinstance(content, bytes) else content.encode())
        return main(["score", *map(str, paths), *flags]), *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    "truth",
    [
        TRUTH,
        "\ufeff1\t0\r\n\r\n 1  1 \r\n0 1",
        "# a b\n1.0 0.0\n1e0 +1\n0 1\n\n\n",
        np.array([[1, 0], [1, 1], [0, 1]], bool),
        np.asfortranarray([[1, 0], [1, 1], [0, 1]], ">i4"),
    ],
)
def test_forms_of_one_file(score, truth):
    status, out, _ = score(truth, SCORES, "--metrics", "accuracy, recall_micro", "--json")
    assert (status, json.loads(out)["metrics"]) == (0, {"accuracy": 4 / 6, "recall_micro": 0.75})


def test_options(score):
    assert "accuracy  0.833333" in score(TRUTH, SCORES, "--threshold=0.65", "--metrics=accuracy")[1]
    out = score("0\n2\n", "0\n1\n", "--task", "multiclass", "--json")[1]
    assert json.loads(out)["metrics"]["accuracy"] == 0.5


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        ("", "is empty"),
        ("a b\n" + TRUTH, "line 1, field 1 is 'a', not a number"),
        ("1,0\n1,1\n0,1\n", "Separate numbers with spaces or tabs"),
        ("1 0\n\n1\n0 1\n", "line 3 has 1 numbers"),
        ("1 0\n1 1\n", "same number of rows"),
        ("1 0\n1 2\n0 1\n", "truth.txt has 2.0 at row 1, column 1"),
        (TRUTH.encode("utf-16"), "not UTF-8"),
        (np.array([{}]), "not a .npy file of plain numbers"),
    ],
)
def test_bad_files(score, truth, message):
    status, out, error = score(truth, SCORES)
    assert (status, out) == (1, "")
    assert message in error


def test_a_missing_file(capsys):
    assert main(["score", "nowhere.txt", "nowhere.npy"]) == 1
    assert "Cannot read nowhere.txt" in capsys.readouterr().err


def test_demo():
    printed = run_python("-m", "fastmetrics", "demo", "--rows", 300, "--labels", 20)
    assert "f1_metric" in printed
    assert "NumPy" in printed
