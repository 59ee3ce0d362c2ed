"""Files that once gave a plausible wrong number, or a misleading error."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.cli.conftest import save
from tests.support import ROOT


@pytest.fixture
def run(command):
    shutil.copytree(ROOT / "tests/cases/misread", ".", dirs_exist_ok=True)
    return lambda line, *more: command(*line.split(), "--json", *more)


RANKED = "--id id --task multilabel --metrics hit@1,hit@2,ndcg@3"
CLASSES = "--task multiclass --metrics accuracy"
RIGHT = {
    f"ranked_truth.csv ranked_best_first.csv {RANKED}": [2 / 3, 1, (2 + 1 / np.log2(3)) / 3],
    f"ranked_truth.csv ranked_reversed.csv {RANKED}": [0, 1 / 3, (1 + 1 / np.log2(3)) / 3],
    "ranked_truth.csv ranked_best_first.csv --task multilabel --top-k 1 --metrics f1_micro": [
        2 / 3
    ],
    f"ranked_truth.csv ranked_best_first.csv {CLASSES},hit@2": [2 / 3, 1],
    f"ids_truth.csv ids_columns_reordered.csv {CLASSES}": [1],
    f"ids_from_one_truth.csv ids_from_one_scores.csv {CLASSES} --match-labels number": [1],
    f"ids_from_one_truth.csv ids_from_one_scores.csv {CLASSES} --match-labels position": [0],
    f"ids_truth.csv ids_from_one_scores.csv {CLASSES}": [0.5],
    "binary_truth.csv binary_predict_p0_p1.csv --ignore-columns predict --metrics accuracy": [1],
    "binary_truth.csv binary_p1_p0.csv --task binary --metrics roc_auc,f1": [1, 1],
    f"quotes.tsv:gold quotes.tsv:predicted {CLASSES}": [0.6],
    f"quotes.tsv:gold quotes.tsv:predicted {CLASSES} --no-quotes": [0.6],
    f"quotes.tsv:gold quotes.tsv:predicted {CLASSES} --quotes": [1],
    f"quotes_truth.tsv:label quotes_predicted.tsv:label {CLASSES} --ignore-columns text": [0.6],
    f"region_truth.csv region_predicted.csv {CLASSES} --not-missing NA": [0.5],
    f"verdict_truth.csv verdict_predicted.csv {CLASSES}": [0.5],
    "verdict_truth.csv verdict_predicted.csv --metrics accuracy": [0.5],
    f"sites.csv sites.csv {CLASSES}": [1],
}


@pytest.mark.parametrize("line", RIGHT)
def test_the_right_value(run, line):
    assert list(run(f"score {line}").metrics.values()) == pytest.approx(RIGHT[line])


def test_two_readings_are_an_error(run):
    run("score ids_from_one_truth.csv ids_from_one_scores.csv").refused(
        "labels number", "labels position"
    )
    run("score binary_truth.csv binary_predict_p0_p1.csv").refused("--ignore-columns predict")
    run(f"score region_truth.csv region_predicted.csv {CLASSES}").refused(
        "'NA'", "--not-missing NA"
    )
    omitted = run(f"score region_truth.csv region_predicted.csv {CLASSES} --nan-policy omit")
    assert "'NA' is not read as a label" in omitted.error
    pipes = "score pipes_truth.csv pipes_scores.csv --id image --metrics f1_micro"
    run(pipes).refused("--no-label 'No Finding'")
    assert run(pipes, "--no-label", "No Finding").metrics == {"f1_micro": 0.8}


@pytest.mark.parametrize(
    ("truth", "scores", "flags", "accuracy"),
    [
        ("y\n1\nnone\n2\n", "y\n1\n2\n2\n", "--not-missing none", 2 / 3),
        ("y\n1\nother\n2\n", "y\n1\n2\n2\n", "", 2 / 3),
        ("label\nunproven\ntrue\nfalse\ntrue\n", "label\nmixed\ntrue\ntrue\ntrue\n", "", 0.5),
        ("y\ntrue\nfalse\n", "true,false\n0.9,0.1\n0.2,0.8\n", "", 1),
        ("y\nZone 1\nZone 2\nZone 1\n", "y\nZone 1\nZone 1\nZone 1\n", "", 2 / 3),
        (
            "y\n10\n20\n30\n",
            "10,20,30\n1,0,0\n1,0,0\n0,0,1\n",
            "--ignore-index 20 --header both",
            1,
        ),
        ("y\n0\n2\nx\n", "y\n0\n0\nx\n", "--ignore-index 2", 1),
        (np.array([0, 1]), "p1,p0\n0.1,0.9\n0.8,0.2\n", "", 1),
        ("c1,c0\n0,1\n1,0\n", np.array([0, 1]), "", 1),
    ],
)
def test_classes(score, truth, scores, flags, accuracy):
    assert score(truth, scores, *f"{CLASSES} {flags}".split()).metrics == {"accuracy": accuracy}


@pytest.mark.usefixtures("any_parser")
@pytest.mark.parametrize(
    "texts",
    [
        ['"a', "b", 'c"', "d"],
        ["a", "b", '"c', "d"],
        ['"a" b', 'c,"d', 'e"', '5" disk'],
        ['"two\nlines"', '"a\ttab"', '"both\t\nof them"', '"""quoted"""'],
    ],
)
@pytest.mark.parametrize("place", [0, 1, 2])
def test_quotes_between_tabs(command, texts, place):
    rows = [["y", "p"], ["1", "0.9"], ["0", "0.8"], ["1", "0.7"], ["0", "0.1"]]
    lines = [
        "\t".join([*row[:place], text, *row[place:]])
        for row, text in zip(rows, ["note", *texts], strict=True)
    ]
    save("all.tsv", "\n".join(lines))
    found = command("score", "all.tsv:y", "all.tsv:p", "--json").json
    assert (found["rows"], found["metrics"]["accuracy"]) == (4, 0.75)


def test_a_repeat_keeps_its_place(score):
    flags = "--task=multilabel", "--metrics=hit@2,hit@3,precision_micro"
    assert [*score("id,y\n1,b\n", "id,y\n1,a a b\n", *flags).metrics.values()] == [0, 1, 0.5]


def test_each_model_is_scored_over_its_own_labels(run):
    result = run("compare tags_truth.csv tags_a.csv tags_b.csv --id id --task multilabel")
    assert [own["value"] for own in result.metrics["f1_macro"]] == pytest.approx([11 / 15, 22 / 45])
    assert "tags_b.csv, is scored over the label 'teal'" in result.error
    save("y", "y\ncat\ndog\ndog\n")
    save("a", "dog,cat\n0.1,0.9\n0.2,0.8\n0.7,0.3\n")
    save("b", "cat,dog,eel\n0.8,0.1,0.1\n0.1,0.2,0.7\n0.2,0.7,0.1\n")
    result = run("compare y.csv a.csv b.csv")
    assert [own["value"] for own in result.metrics["f1_macro"]] == pytest.approx([2 / 3, 5 / 9])


def test_explain(run, command):
    line = "score pipes_truth.csv pipes_scores.csv --id image --explain"
    found = run(line, "--no-label", "No Finding").json
    assert found["files"]["pipes_truth.csv"] == {
        **{"rows": 3, "separator": "comma", "quotes": True, "skipped_lines": 0, "header": True},
        **{"key": "image", "columns": ["findings"], "left_out": ["image (key)"]},
        **{"cells": "lists", "label_separator": "bar"},
    }
    del found["files"]
    assert found == {
        **{"task": "multilabel", "labels": 2, "not_labels": []},
        **{"labels_matched_by": "name", "rows_matched_by": "key"},
    }
    failed = command(*line.split())
    assert (failed.status, "'No Finding'" in failed.error) == (1, True)
    assert ["separator", "comma", "--separator"] in map(str.split, failed.out.splitlines())


@pytest.mark.parametrize(
    ("flag", "decision", "value"),
    [
        ("--separator=auto,semicolon", "separator", "semicolon"),
        ("--skip-lines=0,1", "skipped_lines", 1),
        ("--header=truth", "header", False),
        ("--no-quotes", "quotes", False),
        ("--id=b", "key", "b"),
        ("--ignore-columns=id", "key", None),
        ("--ignore-columns=b", "columns", ["a"]),
        ("--cells=auto,lists", "cells", "lists"),
    ],
)
def test_a_flag_overrides_each_decision(score, flag, decision, value):
    table = "id,a,b\nx,1,0\ny,0,1\n"
    files = table, "id,tags\nx,a\ny,b\n" if decision == "cells" else table
    flags = ["--task=multiclass"] * (decision == "cells")
    before, after = (
        json.loads(score(*files, "--explain", *flags, *own).out)["files"]["scores.csv"][decision]
        for own in ([], [flag])
    )
    assert before != after == value


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/stdout")
@pytest.mark.parametrize("mode", ["a", "w"])
def test_output_to_a_device(run, mode):
    log = Path("log.txt")
    log.write_text("earlier\n")
    words = "-m fastmetrics score binary_truth.csv binary_truth.csv --per-label /dev/stdout"
    with log.open(mode) as file:
        subprocess.run([sys.executable, *words.split()], stdout=file, check=True)
    assert log.read_text().startswith("earlier\n" * (mode == "a") + '"label","precision"')
    assert "binary: 4 rows" in log.read_text()


def test_names_cannot_steer_a_terminal(score):
    table = "a\x1b[2J,b\u202e,c\u00a0d\n1,0,0\n0,1,1\n"
    assert score(table, table, "--per-label=out.csv").status == 0
    names = [line.split(",")[0] for line in Path("out.csv").read_text("utf-8").splitlines()]
    assert names[1:] == ['"a\\x1b[2J"', '"b\\u202e"', '"c\u00a0d"']


def test_chalearn_sanitizes_by_metric(command):
    for name, text in {
        "ref/a_public.info": "task = 'binary.classification'\nmetric = 'r2_metric'\n",
        "ref/a_test.solution": "0\n1\n0\n1\n",
        "res/a_test.predict": "-1\n2\n0\n1\n",
    }.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    assert "r2_metric = -1.000" in command("chalearn", ".", "out").out
