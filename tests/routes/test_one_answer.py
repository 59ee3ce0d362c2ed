"""Inputs that get two different answers wherever two parts of the code decide one thing."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastmetrics as fm
from fastmetrics import label_lists, ranked
from fastmetrics._cli.main import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Write files, run the command beside them, and return its values. `t_csv=` is t.csv."""
    monkeypatch.chdir(tmp_path)

    def run(line, **files):
        for name, content in files.items():
            Path(name.replace("_", ".")).write_text(content)
        status = main([*line.split(), "--json"])
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return json.loads(printed.out)["metrics"]

    return run


def said(call):
    """Return the text of a call's warnings, or of its error."""
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        try:
            call()
        except ValueError as error:
            return str(error)
    return " ".join(str(warning.message) for warning in seen)


def streamed(metric, batches, **options):
    evaluator = fm.Evaluator(metric, **options)
    for truth, scores, *exclude in batches:
        evaluator.update(truth, scores, exclude=exclude[0] if exclude else None)
    return evaluator.result()[metric]


# A row without a prediction is wrong, and is no vote for the first class.


def test_empty_ranking():
    assert fm.evaluate(["cat", "dog"], ranked([[], ["dog"]]), "accuracy")["accuracy"] == 0.5


def test_empty_rankings_streamed():
    assert streamed("accuracy", [([name], ranked([[]])) for name in ("cat", "dog", "eel")]) == 0


def test_keys_without_an_answer(command):
    values = command(
        "score t.txt p.txt --long --task multiclass --metrics accuracy",
        t_txt="k1\tcat\nk2\tdog\nk3\tcat\nk4\tcat\n",
        p_txt="k2\tdog\n",
    )
    assert values["accuracy"] == 0.25


def test_no_name_is_special():
    batches = [(["(no label)", "a"], ["a", "a"]), (["b", "a"], ["b", "(no label)"])]
    assert streamed("accuracy", batches) == 0.5


# Every argument that names a label finds the same column.


def test_exclude_follows_the_columns_numbers():
    scores = pd.DataFrame({"p2": [0.6], "p0": [0.3], "p1": [0.1]})
    report = fm.evaluate(label_lists([[0]]), scores, "hit@1", exclude=label_lists([[2]]))
    assert report["hit@1"] == 1


def test_thresholds_follow_the_files_order(command):
    values = command(
        "score t.csv s.csv --threshold 0.8,0.2 --metrics f1_micro",
        t_csv="labels\np1\np0\np1|p0\n",
        s_csv="p1,p0\n0.9,0.1\n0.5,0.3\n0.9,0.3\n",
    )
    assert values["f1_micro"] == 1


def test_a_batch_of_empty_lists_moves_no_column():
    def row(*values):
        return pd.DataFrame([values], columns=["tag1", "tag0"])

    batches = [(label_lists([[]]), row(0.5, 0.1)), (label_lists([["tag1"]]), row(0.9, 0.1))]
    assert streamed("f1_micro", batches, threshold=[0.8, 0.2]) == 1


def test_listed_ids_beside_columns_numbered_from_one():
    scores = pd.DataFrame([[0.9, 0.1, 0.2], [0.1, 0.8, 0.3]], columns=[1, 2, 3])

    def call():
        return fm.evaluate(label_lists([[1], [2]]), scores, "hit@1")

    assert said(call) or call()["hit@1"] == 1


@pytest.mark.parametrize("names", [{"PER": 1, "O": 0}, {1: "PER", 0: "O"}])
def test_label_names_as_a_mapping(names):
    report = fm.evaluate([0, 0, 0, 1], [[0.9, 0.1]] * 4, "f1", label_names=names, labels=["PER"])
    assert report["f1"] == 0


def test_names_that_differ_by_case():
    # Files match these, and Python does not. Both results stay, and neither is silent.
    assert "Cat" in said(lambda: fm.evaluate(["cat", "dog", "cat"], ["Cat", "dog", "cat"], "f1"))


def test_width_of_id_lists(command):
    lists = "labels\n0 1\n3\n"
    values = command(
        "score t.csv s.csv --num-classes 4 --metrics f1_macro", t_csv=lists, s_csv=lists
    )
    assert values["f1_macro"] == 0.75


# Which labels an average covers is decided once.


def test_labels_of_keys_that_are_left_out(command):
    values = command(
        "score t.csv s.csv --long --metrics f1_macro",
        t_csv="id,label\nq1,a\nq2,b\n",
        s_csv="id,label,score\nq1,a,.9\nq2,b,.9\nq7,x,.9\nq7,y,.9\n",
    )
    assert values["f1_macro"] == 1


def test_names_that_are_only_excluded():
    exclude = label_lists([["x", "y", "z"]])
    assert fm.evaluate(label_lists([["a"]]), ranked([["a"]]), "f1", exclude=exclude)["f1"] == 1


def test_a_slice_is_a_separate_call():
    lists = label_lists([["a"], ["c"]])
    assert fm.evaluate_by([0, 1], lists, lists, "f1_macro")[0]["f1_macro"] == 1


def test_labels_in_a_mean_over_rows():
    report = fm.evaluate([[1, 0, 0]], [[0.6, 0.4, 0.9]], "roc_auc_samples", labels=[0, 1])
    assert report["roc_auc_samples"] == 1


def test_kinds_add_up():
    truth, scores = [[1, 0, 0], [0, 1, 0]], [[0.9, 0.1, 0.1], [0.1, 0.9, 0.1]]
    kinds = fm.evaluate_by_label(["h", "h", "t"], truth, scores, "precision@1", labels=[0, 2])
    assert sum(report["precision@1"] for report in kinds.values()) == 1


def test_an_empty_batch_with_labels():
    batches = [(label_lists([["a"]]), ranked([["a"]])), (label_lists([[]]), ranked([[]]))]
    assert streamed("f1_micro", batches, labels=["a"]) == 1


# `exclude` and `ignore_index` mean one thing, whatever holds the truth.


def test_an_excluded_class_is_never_chosen():
    scores, exclude = [[0.7, 0.2, 0.1], [0.2, 0.7, 0.1]], label_lists([[1, 2], [0, 2]])
    assert not fm.confusion([0, 1], scores, top_k=2, exclude=exclude).fp.any()


def test_rows_lost_to_exclude_are_counted():
    scores, exclude = [[0.9, 0.1, 0.2], [0.1, 0.8, 0.3]], label_lists([[0], [2]])
    assert fm.evaluate([0, 1], scores, "hit@1", exclude=exclude).notes


def test_a_batch_that_exclude_empties():
    def one(name, *gone):
        return (label_lists([[name]]), ranked([[name]]), label_lists([list(gone)]))

    assert streamed("hit@1", [one("a", "a"), one("b")]) == 0.5


def test_exclude_with_kinds_of_class():
    kinds = fm.evaluate_by_label(
        ["h", "t", "t"], [0], [[0.3, 0.6, 0.1]], "hit@1", exclude=label_lists([[1]])
    )
    assert kinds["h"]["hit@1"] == 1


def test_ignore_index_in_lists():
    truth, found = label_lists([[3, 0, 0], [1, 2, 0]]), ranked([[3, 4], [1, 2]])
    assert fm.evaluate(truth, found, "recall@2", ignore_index=0)["recall@2"] == 1


# An option that changes nothing says so.


def test_an_option_that_no_metric_reads():
    def call():
        return fm.evaluate(np.eye(2), np.eye(2), "f1_macro", label_weight=[1, 9])

    assert "label_weight" in said(call)


def test_bins_in_curves():
    scores = np.linspace(0.01, 0.99, 200)

    def call():
        return fm.curves(np.arange(200) % 2, scores, bins=8)

    assert "bins" in said(call) or len(call()[0].thresholds) <= 10
