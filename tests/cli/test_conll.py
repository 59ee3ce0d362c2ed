"""CoNLL files, from the command and from `fastmetrics.read`."""

import json
from pathlib import Path

import pytest

import fastmetrics as fm
from fastmetrics._cli.main import main

# Three true entities, four predicted ones, two that are right, and five right tags of seven.
BOTH = """-DOCSTART- -X- O O

# sent_id = 1
Ann NNP B-PER B-PER
Lee NNP I-PER O
" " O O
Oslo NNP B-LOC B-LOC

Rome NNP I-LOC I-LOC


# # O B-ORG
\N{NO-BREAK SPACE} SP O O
"""
EXPECTED = {
    "entity_precision": 2 / 4,
    "entity_recall": 2 / 3,
    "entity_f1": 4 / 7,
    "accuracy": 5 / 7,
}


def without_column(position):
    lines = [line.split(" ") for line in BOTH.split("\n")]
    return "\n".join(" ".join(line[:position] + line[position + 1 :]) for line in lines)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("both.txt", BOTH)
    write("truth.txt", without_column(3))
    write("model.txt", without_column(2))


def write(name, text):
    Path(name).write_bytes(text.encode())


def score(*paths, **flags):
    return dict(fm.evaluate(*fm.read(*paths, task="tagging", **flags)))


@pytest.mark.parametrize(
    "paths",
    [
        ["both.txt"],
        ["both.txt", "./both.txt"],
        ["truth.txt", "model.txt"],
        ["truth.txt", "both.txt"],
        ["both.txt:2", "both.txt:3"],
    ],
)
def test_one_file_or_two(paths):
    assert score(*paths) == pytest.approx(EXPECTED)


@pytest.mark.parametrize(
    "text",
    [
        BOTH.replace("\n", "\r\n"),
        BOTH.replace(" ", "\t"),
        BOTH.replace("\n", " \n"),
        BOTH.replace(" ", "\t").replace("Oslo", "New York"),
        BOTH.replace(" O\n", "\tO\n"),
        BOTH.rstrip("\n"),
        "\N{BYTE ORDER MARK}" + BOTH,
        BOTH.replace("B-LOC\n\n", "B-LOC\n-X- -X- O O\n"),
    ],
)
def test_other_ways_to_write_it(text):
    write("other.txt", text)
    assert score("other.txt") == pytest.approx(EXPECTED)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "Oslo",
            "Bern",
            "truth.txt goes on with 'Oslo' on line 7, but model.txt .* 'Bern' on line 7",
        ),
        ("Lee NNP O\n", "", "'Lee' on line 5, but model.txt goes on with '\"' on line 5"),
        ("\n\nRome", "\nRome", "starts a sequence with 'Rome' on line 9, but model.txt goes on"),
        ("\N{NO-BREAK SPACE} SP O\n", "", "model.txt ends after line 12"),
        ("Lee NNP O", "Lee NNP", "3 fields on line 4, but 2 on line 5"),
        ("B-LOC", "LOC", "'LOC' on line 7, in column 2. A tag is O, or one of B-"),
    ],
)
def test_a_fault_is_refused_with_its_line(old, new, message):
    write("model.txt", without_column(2).replace(old, new))
    with pytest.raises(ValueError, match=message):
        score("truth.txt", "model.txt")


def test_another_separator_must_be_named():
    write("other.txt", BOTH.replace(" ", ";").replace("\n\n", "\n;;;\n"))
    assert score("other.txt", separator=";") == pytest.approx(EXPECTED)
    with pytest.raises(ValueError, match="--separator"):
        score("other.txt")


def test_columns_that_may_be_the_wrong_ones():
    with pytest.raises(ValueError, match=r"Choose the true ones, as in both\.txt:2"):
        score("both.txt", "model.txt")
    write("gold.txt", "Ann B-NP B-PER\nleft B-VP O\nOslo B-NP B-LOC\n")
    with pytest.warns(fm.ReadingWarning, match="share no type"):
        score("gold.txt")


def test_the_command(capsys):
    write("topics.csv", "topic\na\nb\nb\n")
    flags = ["--metrics", "entity_f1,accuracy", "--json"]
    main(["score", "truth.txt", "model.txt", *flags, "--by", "topics.csv:topic"])
    found = json.loads(capsys.readouterr().out)
    assert found["metrics"]["entity_f1"] == pytest.approx(4 / 7)
    assert found["groups"]["a"]["metrics"]["entity_f1"] == 0.5
