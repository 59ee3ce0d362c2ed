"""Names that hold a separator, columns that are no scores, and advice that leads somewhere."""

import pandas as pd
import pytest

import fastmetrics as fm
from tests.cli.conftest import save

ACCURACY = ["--metrics", "accuracy"]


def column(cells):
    return pd.DataFrame({"label": cells}).to_csv(index=False)


def lines(name, rows):
    return save(name, "".join("\t".join(map(str, row)) + "\n" for row in rows))


@pytest.mark.parametrize("name", ["Cause({},e)", "Cause[{}; e]", "f(g({}, e)|h)", "({},e)-(f,g)"])
def test_a_separator_within_brackets_is_part_of_a_name(score, name):
    first, second = name.format("a"), name.format("b")
    result = score(column([first, second, "Other"]), column([first, first, "Other"]), *ACCURACY)
    assert result.metrics["accuracy"] == pytest.approx(2 / 3)


def test_lists_of_names_with_brackets(score):
    result = score(column(["f(a,b),g", "g"]), column(["f(a,b)", "g"]), "--metrics", "recall_micro")
    assert result.metrics["recall_micro"] == pytest.approx(2 / 3)
    assert "cells split at each comma" in result.out


@pytest.mark.parametrize(
    "names",
    [
        ["Washington, D.C.", "Washington", "Paris"],
        ["Salem, OR", "Portland, OR", "Portland, ME"],
        ["Food,Drink", "Toys", "Books"] * 7,
    ],
)
def test_pieces_of_names_are_asked_about(score, names):
    files = column(names), column(names[::-1])
    score(*files, *ACCURACY).refused("--task multiclass", "--task multilabel")
    result = score(*files, *ACCURACY, "--task", "multiclass")
    assert result.metrics["accuracy"] == pytest.approx(1 / 3)


def test_labels_that_also_occur_apart_are_lists(score):
    cells = column(["cat, dog", "cat", "dog", "dog, eel"] * 6)
    assert score(cells, cells, *ACCURACY).json["task"] == "multilabel"


@pytest.mark.parametrize("copies", [1, 2])
def test_classes_beside_decision_values(command, copies):
    true = [0, 0, 1, 1, 0]
    values = [-0.4, -1.5, 0.3, 2.5, -0.1]
    truth = lines("t.txt", zip(true))
    model = lines("s.txt", zip(*[true] * copies, values, strict=True))
    flags = ["--json", "--metrics", "roc_auc"]
    command("score", truth, model, *flags).refused(f"s.txt:{copies}")
    assert command("score", truth, f"s.txt:{copies}", *flags).metrics["roc_auc"] == 1


def test_probabilities_of_which_one_column_is_whole(score):
    model = lines("s.txt", [(1, 0, 0), (0, 0.7, 0.3), (0, 0.4, 0.6)])
    assert score("0\n1\n2\n", model, *ACCURACY).metrics["accuracy"] == 1


def test_files_that_share_no_name_are_doubted(score):
    files = column([0, 1] * 6), column(["left", "right"] * 6)
    with pytest.warns(fm.ReadingWarning) as in_python:
        fm.evaluate(["0", "1"] * 6, ["left", "right"] * 6, "accuracy")
    with pytest.warns(fm.ReadingWarning) as from_files:
        fm.evaluate(*fm.read(*map(save, "ts", files), task="multiclass"), "accuracy")
    assert str(from_files[0].message) == str(in_python[0].message)
    assert score(*files, *ACCURACY, "--task", "multiclass", "--fail-on-doubt").status != 0


@pytest.mark.parametrize("container", [list, pd.Series])
def test_a_list_among_names(container):
    with pytest.raises(ValueError, match=r"both names and \['x', 'y'\]"):
        fm.evaluate(container(["A", ["x", "y"]]), ["A", "x"], "accuracy")


@pytest.mark.parametrize(("names", "auc"), [("No,Yes", 1), ("Yes,No", 0)])
def test_both_names_of_two_classes(score, names, auc):
    result = score(
        column(["No", "Yes"]), "p\n0.2\n0.9\n", "--metrics=roc_auc", "--label-names", names
    )
    assert result.metrics["roc_auc"] == auc


def test_predicted_names_beside_other_columns(score):
    truth = lines("t.txt", [("a.wav", "bus"), ("b.wav", "park"), ("c.wav", "bus")])
    model = lines("s.txt", [(f"{name}.wav", 0, 30, "bus") for name in "abc"])
    for names in [], ["--label-names=bus,park"], ["--label-names=bus,park,tram"]:
        score(truth, model, *ACCURACY, *names).refused("s.txt:3")
    assert score(truth, model.with_name("s.txt:3"), *ACCURACY).metrics["accuracy"] == 2 / 3


def test_the_remedy_for_ignoring_a_name(score, capsys):
    files = column(["a", "b", "?"]), column(["a", "a", "b"])
    with pytest.raises(SystemExit):
        score(*files, "--ignore-index=?")
    assert "list all classes with --label-names" in capsys.readouterr().err
    result = score(*files, *ACCURACY, "--label-names=a,b,?", "--ignore-index=2")
    assert result.metrics["accuracy"] == 0.5


def test_text_among_the_truths_columns(score):
    truth = save("t.txt", "1 |f 1:0.5\n0 |f 2:0.1\n1 |f 3:0.2\n")
    score(truth, "0.9\n0.2\n0.7\n", "--metrics", "brier").refused("t.txt:COLUMN")


@pytest.mark.parametrize(
    ("name", "other"), [("fpr", "specificity"), ("FNR", "recall"), ("fdr", "precision")]
)
def test_rates_that_are_complements(name, other):
    with pytest.raises(ValueError, match=f"no such metric, but it equals 1 - {other}"):
        fm.evaluate([0, 1], [0, 1], name)


def test_the_remedy_for_a_threshold_on_distances(score):
    truth = "1\n1\n0\n0\n"
    refusal = score(truth, "0.1\n0.4\n0.3\n0.9\n", *ACCURACY, "--lower-is-better")
    refusal.refused("signs changed", "A threshold of -t")
    result = score(truth, "-0.1\n-0.4\n-0.3\n-0.9\n", *ACCURACY, "--threshold", "-0.4")
    assert result.metrics["accuracy"] == 0.75
