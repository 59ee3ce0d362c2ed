"""Every flag and file that names a label finds the column that Python would find."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastmetrics as fm
from tests.cli.conftest import save

TRUTH = "a,b,c\n0,1,0\n"
STORED = {"format": "fastmetrics.thresholds", "version": 1, "strict": False, "from_logits": False}
BACKWARDS = "c,b,a\n0.1,0.5,0.9\n"


def test_thresholds_follow_the_files_order(score):
    truth, scores = "labels\np1\np0\np1|p0\n", "p1,p0\n0.9,0.1\n0.5,0.3\n0.9,0.3\n"
    assert score(truth, scores, "--threshold=0.8,0.2", "--metrics=f1_micro").metrics == {
        "f1_micro": 1
    }


def test_thresholds_that_are_keyed_by_ids_find_columns_without_names(score):
    thresholds = save("by_id", "id,threshold\n1,0.2\n0,0.8\n")
    files = np.array([[0, 1]]), np.array([[0.5, 0.5]])
    found = score(*files, "--threshold", thresholds, "--metrics=f1_micro")
    assert found.metrics == {"f1_micro": 1}


def test_thresholds_by_name_beside_numbered_truth(score):
    save("by_name.json", json.dumps(STORED | {"thresholds": {"2": 0.8, "1": 0.2, "0": 0.8}}))
    flags = "--threshold=by_name.json", "--header=both", "--metrics=f1_micro"
    assert score("0,1,2\n0,1,0\n", "0,2,1\n0.5,0.5,0.5\n", *flags).metrics == {"f1_micro": 1}


def test_num_classes_is_the_width_of_id_lists(score):
    lists = "labels\n0 1\n3\n"
    assert score(lists, lists, "--num-classes=4", "--metrics=f1_macro").metrics == {
        "f1_macro": 0.75
    }
    score(lists, lists, "--num-classes=2").refused("'3'", "from 0 to 1")
    assert score(lists, lists, "--num-classes=3", "--metrics=f1").metrics == {"f1": 1}


def test_labels_of_keys_that_are_left_out_are_no_labels(score):
    truth, scores = "id,label\nq1,a\nq2,b\n", "id,label,score\nq1,a,.9\nq2,b,.9\nq7,x,.9\n"
    for flags in [], ["--label-names=a,b"]:
        assert score(truth, scores, "--long", "--metrics=f1", *flags).metrics == {"f1": 1}


def test_a_key_without_an_answer_is_a_miss(score):
    truth, scores = (
        save("t.txt", "k1\tcat\nk2\tdog\nk3\tcat\nk4\tcat\n"),
        save("s.txt", "k2\tdog\n"),
    )
    found = score(truth, scores, "--long", "--task=multiclass", "--metrics=accuracy")
    assert found.metrics == {"accuracy": 0.25}


@pytest.mark.parametrize(
    ("name", "excluded"),
    [
        ("e.txt", "labels\n3|7\n8|9\n"),
        ("e.txt", "3:1 7:1\n8:1\n"),
        ("e.txt", "0 3\n0 7\n1 8\n"),
        ("e.jsonl", '{"labels": {"7": 1, "3": 1}}\n{"labels": {"8": 1}}\n'),
    ],
)
def test_labels_that_are_only_excluded_are_no_labels(score, name, excluded):
    truth, scores = "labels\n5\n3|5\n", "labels\n3|5\n3|5\n"
    found = score(truth, scores, "--exclude", save(name, excluded), "--metrics=f1")
    assert (found.metrics, found.json["labels"]) == ({"f1": 1}, 2)


def test_exclude_does_not_widen_sparse_text(score):
    pairs = save("t.txt", "0:1\n1:1\n")
    found = score(pairs, pairs, "--exclude", save("e.txt", "9:1\n0:1\n"), "--metrics=f1")
    assert (found.metrics, found.json["labels"]) == ({"f1": 1}, 2)


@pytest.mark.parametrize(
    "excluded", ["labels\na\n", "B,C,A\n0,0,1\n", "0 0\n", np.array([[0, 0, 1]])], ids=repr
)
def test_exclude_beside_scores_in_another_order(score, excluded):
    found = score(TRUTH, BACKWARDS, "--exclude", save("e", excluded), "--metrics=hit@1")
    assert found.metrics == {"hit@1": 1}


def test_exclude_without_names_has_the_columns_of_the_scores(score):
    scores, excluded = pd.DataFrame({"p2": [0.6], "p0": [0.3], "p1": [0.1]}), np.array([[1, 0, 0]])
    assert fm.evaluate([0], scores, "hit@1", exclude=excluded) == {"hit@1": 1}
    flags = "--exclude", save("e", excluded), "--metrics=hit@1"
    assert score("y\n0\n", scores.to_csv(index=False), *flags).metrics == {"hit@1": 1}


def test_exclude_finds_the_names_of_a_flag(score):
    flags = "--label-names=a,b,c", "--exclude", save("e", "labels\na\n"), "--metrics=hit@1"
    assert score(np.array([[0, 1, 0]]), np.array([[0.9, 0.5, 0.1]]), *flags).metrics == {"hit@1": 1}


def test_an_id_in_labels_means_what_it_means_in_the_truth(score):
    truth, scores = "y\n1\n2\n", "C_1,C_2,C_3\n1,0,0\n0,0,1\n"
    flags = "--match-labels=number", "--metrics=f1"
    assert score(truth, scores, *flags, "--labels=1").metrics == {"f1": 1}
    score(truth, scores, *flags, "--labels=0").refused("'0'")
    lists = "labels\n0 1\n3\n"
    score(lists, lists, "--labels=2").refused("'2'")


@pytest.mark.parametrize("flags", ["", "--num-classes=5", "--label-names=0,1,2,3,4"])
@pytest.mark.parametrize("padding", [0, 99])
def test_ignore_index_names_a_label_of_lists(score, flags, padding):
    truth = f"id,labels\nq,3|{padding}|{padding}\nr,1|2|{padding}\n"
    flags = f"--ignore-index={padding}", "--metrics=recall@2", *flags.split()
    assert score(truth, "id,labels\nq,3|4\nr,1|2\n", *flags).metrics == {"recall@2": 1}


def test_ignore_index_names_a_label_of_a_long_table(score):
    truth, scores = "id,label\nq,7\nq,20\n", "id,label\nq,7\n"
    found = score(truth, scores, "--long", "--ignore-index=20", "--metrics=recall@1")
    assert found.metrics == {"recall@1": 1}


def test_padding_takes_no_label_that_has_a_name(score):
    lists = "labels\ncat|dog\ncat\n"
    predicted = "labels\ndog\ndog|dog\n"
    score(lists, predicted, "--ignore-index=0").refused("labels have names", "--label-names")
    found = score(lists, predicted, "--ignore-index=-1", "--metrics=recall_macro")
    assert found.metrics == {"recall_macro": 0.5}


def test_sparse_training_truth_beside_the_ids_in_use(score):
    lists, train = "labels\n1|3\n3\n", save("train.txt", "3:1\n" * 9 + "0:1 1:1\n")
    weights = fm.inverse_propensity([[0, 1]] * 9 + [[1, 0]])
    right = fm.evaluate([[1, 1], [0, 1]], [[0, 1], [0, 1]], "psp@1", inverse_propensity=weights)
    found = score(lists, "labels\n3|1\n3\n", "--train", train, "--metrics=psp@1")
    assert found.metrics == pytest.approx(dict(right))


def test_a_slice_has_its_own_labels_even_if_models_are_compared(command):
    save("t", "tags,part\na|b,x\nc,y\n")
    files = "t.csv:tags", save("s", "tags\na|b\nc\n")
    flags = "--by=t.csv:part", "--metrics=f1", "--json"
    assert command("score", *files, *flags).json["groups"]["y"]["metrics"] == {"f1": 1}
    assert fm.evaluate_by(["x", "y"], *fm.read(*files), "f1")["y"] == {"f1": 1}
    other = save("u", "tags\na|b\nc|a\n")
    ranked = command("compare", *files, other, "--bootstrap=0", *flags).json["groups"]["y"]
    assert [model["value"] for model in ranked["metrics"]["f1"]] == [1, 0.5]


@pytest.mark.parametrize(
    ("truth", "scores", "flags"),
    [
        ("y\ncat\ndog\n", "y\nCat\ndog\n", ""),
        ("y\nCat\ndog\n", "cat,dog\n1,0\n0,1\n", ""),
        ("cat,dog\n1,0\n0,1\n", "dog,Cat\n0,1\n1,0\n", ""),
        ("y\nCat\ndog\n", "p\n0.9\n0.1\n", "--label-names=cat"),
        ("cat,dog\n1,0\n0,1\n", '{"scores": {"Cat": 1}}\n{"scores": {"dog": 1}}\n', ""),
        ("cat,dog\n1,0\n0,1\n", "cat,dog\n1,0\n0,1\n", "--labels=Cat"),
        ("cat,dog\n1,0\n0,1\n", "cat,dog\n1,0\n0,1\n", "--threshold=by_name.csv"),
    ],
)
def test_names_that_differ_by_case_are_matched_with_a_remark(score, truth, scores, flags):
    save("by_name", "dog,Cat\n0.5,0.5\n")
    found = score(truth, scores, "--metrics=f1", *flags.split())
    assert found.metrics == {"f1": 1}
    assert "'Cat' is read as the label 'cat'" in found.error


def test_python_warns_of_names_that_differ_by_case(command):
    with pytest.warns(UserWarning, match="'Cat' is read as the label 'cat'"):
        fm.read(save("t", "y\ncat\ndog\n"), save("s", "y\nCat\ndog\n"))


def test_training_truth_that_names_its_labels(score):
    rows = [{"labels": {"c": 1}}] * 9 + [{"labels": {"b": 1, "a": 1}}]
    train = save("train.jsonl", "\n".join(map(json.dumps, rows)))
    weights = fm.inverse_propensity([[0, 0, 1]] * 9 + [[1, 1, 0]])
    arrays = [[1, 0, 1]], [[0.1, 0.2, 0.9]]
    right = fm.evaluate(*arrays, "psp@1", inverse_propensity=weights)
    found = score("a,b,c\n1,0,1\n", "a,b,c\n0.1,0.2,0.9\n", "--train", train, "--metrics=psp@1")
    assert found.metrics == pytest.approx(dict(right))


def test_training_truth_alone_gives_no_option_that_is_not_read(score):
    flags = "--train=truth.csv", "--task=multilabel", "--metrics=f1_micro"
    assert score(TRUTH, BACKWARDS, *flags).error == ""


def test_named_ids_beside_sparse_text_without_a_width(score):
    scores = save("s.jsonl", '{"scores": {"0": 1}}\n{"scores": {"2": 1}}\n')
    found = score(save("t.txt", "0:1\n1:1\n"), scores, "--metrics=hit@1")
    assert (found.metrics, found.json["labels"]) == ({"hit@1": 0.5}, 3)


def test_a_file_of_labels_is_not_written_over(score):
    chosen = save("chosen.txt", "a\n")
    score(TRUTH, BACKWARDS, "--labels", chosen, "--per-label", chosen).refused("is an input")
    assert Path(chosen).read_text() == "a\n"


def test_a_model_that_scores_no_label_at_all(score):
    scores = save("s.jsonl", '{"scores": {}}\n{"scores": {}}\n')
    found = score("labels\na|b\nb\n", scores, "--metrics=recall_micro")
    assert (found.metrics, found.json["labels"]) == ({"recall_micro": 0}, 2)


def test_distinct_labels_to_the_left_of_the_key(score):
    truth, scores = "labels,id\na|b,r1\nb,r2\n", "id,a,b\nr2,0,1\nr1,1,1\n"
    assert score(truth, scores, "--id=id", "--metrics=f1").metrics == {"f1": 1}
