"""Long tables are doubted or advised where they need it, and a refusal names its true cause."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.cli.conftest import save

pytestmark = pytest.mark.filterwarnings("always::UserWarning")

QRELS = "1 0 10 1\n1 0 11 0\n2 0 12 1\n"
RUN = "1 Q0 11 1 0.9 a\n1 Q0 10 2 0.8 a\n2 Q0 12 1 0.7 a\n"


def long_tables(label):
    """Return 12 keys that each rank their one true label above a false one."""
    truth = "".join(f"q{key},{label(key, 0)}\n" for key in range(12))
    scores = "".join(
        f"q{key},{label(key, 0)},0.9\nq{key},{label(key, 1)},0.1\n" for key in range(12)
    )
    return "key,label\n" + truth, "key,label,score\n" + scores


@pytest.mark.parametrize("metric", ["average_precision", "roc_auc"])
def test_a_mean_over_documents_is_doubted(score, metric):
    documents = long_tables(lambda key, rank: f"d{key}_{rank}")
    for files, flags in ((QRELS, RUN), []), (documents, ["--long"]):
        assert f"{metric}_samples" in score(*files, *flags, "--metrics", metric).error
        for said in "macro", "samples":
            assert not score(*files, *flags, "--metrics", f"{metric}_{said}").error
    assert "roc_auc_samples" in score(QRELS, RUN, "--metrics", "auroc").error
    tags = long_tables(lambda key, rank: "abc"[(key + rank) % 3])
    assert not score(*tags, "--long", "--metrics", metric).error


def test_lists_in_a_long_table(score):
    truth = "key,label\nu,a;b;\nv,b\nw,nothing\n"
    scores = "key,label,score\nu,a,.9\nu,b,.8\nv,a;b,.7\nw,a,.1\n"
    flags = ["--long", "--metrics", "precision_micro,recall_micro"]
    assert "--label-separator semicolon" in score(truth, scores, *flags).error
    result = score(truth, scores, *flags, "--label-separator", ";", "--no-label", "nothing")
    assert result.metrics == {"precision_micro": 0.75, "recall_micro": 1}
    assert not result.error
    score(truth, scores + "v,b,.2\n", *flags, "--label-separator", ";").refused("line 6")


def test_a_label_in_two_cases_is_doubted(score):
    truth = "key,label\na,cat\nb,dog\n"
    scores = "key,label,score\na,CAT,0.9\nb,dog,0.7\nb,cat,0.1\n"
    assert "differ only by case" in score(truth, scores, "--long", "--metrics", "hit@1").error


def test_long_tables_that_share_no_label_are_doubted(score):
    truth, _ = long_tables(lambda key, rank: "cat")
    _, scores = long_tables(lambda key, rank: rank)
    assert "share no label" in score(truth, scores, "--long", "--metrics", "hit@1").error


@pytest.mark.parametrize(
    "flag", ["--label-separator bar", "--no-label x", "--header both", "--skip-lines 1"]
)
def test_a_flag_that_arrays_cannot_follow(score, flag):
    assert f"{flag.split()[0]} changes nothing" in score(np.eye(2), np.eye(2), *flag.split()).error


def test_a_flag_that_long_tables_cannot_follow(score):
    assert "--cells changes nothing" in score(QRELS, RUN, "--cells", "lists").error


def test_repeated_flags_add_up(score):
    table = "a,b,x,z\n1,0,5,6\n0,1,7,8\n"
    flags = "--ignore-columns x --ignore-columns z --metrics f1_micro --metrics f1_macro,f1_micro"
    assert score(table, table, *flags.split()).metrics == {"f1_micro": 1, "f1_macro": 1}


@pytest.mark.parametrize(
    ("truth", "run"),
    [
        ("query-id\tcorpus-id\tscore\n1\t10\t1\n1\t11\t0\n2\t12\t1\n", RUN),
        ("query,doc\n1,10\n2,12\n", RUN),
        (QRELS, RUN.replace("Q0", "NF")),
    ],
)
def test_variants_of_trec(score, truth, run):
    assert score(truth, run, "--metrics", "map_trec@10").metrics == {"map_trec@10": 0.75}


def test_columns_that_are_chosen_in_a_run_are_used(score):
    save("run", RUN)
    result = score(QRELS, Path("run.csv:0,2,3"), "--no-lower-is-better", "--metrics", "hit@1")
    assert result.metrics == {"hit@1": 1}


def test_rows_that_differ_suggest_long_only_if_they_look_so(score):
    run = "1\t11\t0.9\n1\t10\t0.8\n2\t12\t0.7\n2\t10\t0.1\n"
    score(QRELS, run).refused("truth.csv:0,2,3 scores.csv --long")
    assert "--long" not in score("id,y\n1,0\n2,1\n", "id,p\n1,.1\n2,.2\n3,.5\n").error


def test_a_range_of_columns_has_no_gap(command):
    save("t", "a,b,y,p,c,d\n1,2,0,.1,3,4\n1,2,1,.9,3,4\n")
    assert "(not 'a', 'b', 'p' and 2 more)" in command("score", "t.csv:y", "t.csv:p").out


def test_arff(command):
    head = "% a\n@relation r\n@attribute 'the truth' {a,b}\n@ATTRIBUTE guess {a,b}\n\n@data\n"
    save("p.arff", head + "a,a\n% b\nb,a\nb,b\na,a\n")
    words = ["score", "p.arff:the truth", "p.arff:guess", "--json"]
    assert command(*words).metrics["accuracy"] == 0.75
    save("p.arff", head + "a,a\n?,b\nb,b\n")
    command(*words).refused("line 8")
    save("p.arff", head + "{0 a}\n")
    command(*words).refused("ARFF")


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_object_from_key_to_answer(command, indent):
    answers = {f"k{key}": "AB"[key % 2] for key in range(20)}
    save("t.json", json.dumps(answers, indent=indent))
    save("s.json", json.dumps(answers | {"k0": "B"}, indent=indent, sort_keys=True))
    words = ["score", "t.json", "s.json", "--id", "id", "--json"]
    assert command(*words).metrics["accuracy"] == 0.95
    save("s.json", json.dumps(answers | {"k0": {"answer": "A"}}, indent=indent))
    command(*words).refused("one JSON object", "JSON lines")


def test_refusals_say_how_to_choose_columns(command, score):
    score("0\tgood\n1\tbad\n", np.eye(2)).refused("truth.csv:COLUMN")
    save("t", "y,p,p\n0,.1,.2\n1,.8,.9\n")
    command("score", "t.csv:y", "t.csv:p").refused("t.csv:1 or t.csv:2")
