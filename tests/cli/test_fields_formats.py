"""The files of retrieval, extreme classification and text classification."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import fastmetrics as fm
from tests.cli.conftest import save

RANDOM = np.random.default_rng(0)
LABELS = ["cat", "dog", "eel", "fox"]
TRUTH = RANDOM.random((12, 4)) < 0.4
TRUTH[[0, -1]], TRUTH[5] = [1, 1, 0, 1], 0
SCORES = (RANDOM.permutation(48).reshape(12, 4) + 1) / 64
SCORES[np.arange(12), np.arange(12) % 4] = 0  # not scored
NAMES = ["f1_macro", "precision@1", "ndcg@3", "roc_auc"]
METRICS = f"--metrics={','.join(NAMES)}"
TRUE = [np.flatnonzero(row).tolist() for row in TRUTH]
SCORED = [[(int(n), float(row[n])) for n in np.argsort(-row)[:3]] for row in SCORES]


def right(names=NAMES, **options):
    return pytest.approx(dict(fm.evaluate(TRUTH, scipy.sparse.csr_array(SCORES), names, **options)))


def lines(rows):
    return "".join(f"{row}\n" for row in rows)


LONG_TRUTH = lines(
    [
        "user,item",
        *(
            f"u{row},{LABELS[n] if n >= 0 else ''}"
            for row, true in enumerate(TRUE)
            for n in true or [-1]
        ),
    ]
)
LONG_SCORES = lines(
    [
        "user,item,score",
        *RANDOM.permutation(
            [f"u{row},{LABELS[n]},{s}" for row, pairs in enumerate(SCORED) for n, s in pairs]
        ),
    ]
)
QRELS = lines(f"{row} 0 {LABELS[n]} {2 * TRUTH[row, n]}" for row in range(12) for n in range(4))
RUN = lines(
    f"{row}\tQ0\t{LABELS[n]}\t1\t{s}\tmine" for row, pairs in enumerate(SCORED) for n, s in pairs
)
LIBSVM = lines(f"{','.join(map(str, true))} 1:0.5 7:2" for true in TRUE)
FASTTEXT = lines(
    "".join(f"__label__{LABELS[n]} " for n in true) + 'some "text, here' for true in TRUE
)
FASTTEXT_SCORES = lines(" ".join(f"__label__{LABELS[n]} {s}" for n, s in pairs) for pairs in SCORED)
JSON_TRUTH = lines(
    json.dumps({"id": row, "text": "a b", "labels": [LABELS[n] for n in true]})
    for row, true in enumerate(TRUE)
)
JSON_SCORES = lines(
    json.dumps({"id": row, "scores": {LABELS[n]: s for n, s in pairs}})
    for row, pairs in enumerate(SCORED)
)
PAIRS = "12 4\n" + lines(" ".join(f"{n}:{s}" for n, s in pairs) for pairs in SCORED)
FILES = {
    "long": (("t.csv", LONG_TRUTH), ("s.csv", LONG_SCORES), "--long"),
    "TREC": (("qrels.txt", QRELS), ("run.txt", RUN), ""),
    "XC": (("t.txt", "12 9 4\n" + LIBSVM), ("s.txt", PAIRS), ""),
    "LibSVM": (("t.txt", LIBSVM), ("s.txt", PAIRS), ""),
    "fastText": (("t.txt", FASTTEXT), ("s.txt", FASTTEXT_SCORES), ""),
    "JSON lines": (("t.jsonl", JSON_TRUTH), ("s.jsonl", JSON_SCORES), ""),
    "JSON lines by key": (
        ("t.jsonl", JSON_TRUTH),
        ("s.jsonl", lines(JSON_SCORES.splitlines()[::-1])),
        "--id id",
    ),
    "mixed": (("t.txt", FASTTEXT), ("s.jsonl", JSON_SCORES), ""),
}
SAVINGS = {
    "clean": str.encode,
    "Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "no final newline": lambda text: text[:-1].encode(),
    "blank lines at the end": lambda text: (text + "\n\n").encode(),
    "trailing spaces": lambda text: text.replace("\n", " \n").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("form", FILES)
def test_every_format_however_it_is_saved(score, any_parser, form, saving):
    *files, flags = FILES[form]
    paths = [save(name, SAVINGS[saving](text)) for name, text in files]
    assert score(*paths, METRICS, *flags.split()).metrics == right()


@pytest.mark.parametrize("form", FILES)
def test_python_reads_them_too(command, form):
    *files, flags = FILES[form]
    keywords = {"--long": {"long": True}, "--id id": {"id": "id"}, "": {}}[flags]
    truth, scores, again = fm.read(*(save(*file) for file in (*files, files[1])), **keywords)
    assert dict(fm.evaluate(truth, scores, NAMES)) == right()
    (evaluator := fm.Evaluator(NAMES)).update(truth, scores)
    assert dict(evaluator.result()) == right()
    assert fm.compare(truth, scores, again, "f1", resamples=3)["f1"].difference == 0


def test_long_tables(score):
    result = score(
        LONG_TRUTH,
        LONG_SCORES + "nobody,cat,0.5\n" + LONG_SCORES.splitlines()[1],
        METRICS,
        "--long",
    )
    assert result.metrics == right()
    assert "left out 1 keys that the truth lacks" in result.error
    score(LONG_TRUTH, LONG_SCORES + "u0,dog,0.99\n", "--long").refused(
        "two values for ('u0', 'dog')", "line 38"
    )
    score(LONG_TRUTH, LONG_SCORES.replace("score", "rank"), "--long").refused(
        "higher value must be better"
    )
    score(LONG_TRUTH, LONG_SCORES + "u0,cat,nan\n", "--long").refused("NaN for the key 'u0'")
    for scores in "q,a,0.5\n", "who,what\nq,a\nq,c\n":
        score("who,what\nq,a\nq,b\n", scores, "--long").refused("header or data", "--header")
    ranking = lines(
        [
            "user,item",
            *(f"u{row},{LABELS[n]}" for row, pairs in enumerate(SCORED) for n, _ in pairs),
        ]
    )
    assert score(LONG_TRUTH, ranking, "--long", "--metrics=ndcg@3").metrics == right(["ndcg@3"])
    pd.read_csv(save("s", LONG_SCORES))[["score", "item", "user"]].to_parquet("s.parquet")
    weights = save("w", lines(["user,w", *(f"u{row},{row}" for row in reversed(range(12)))]))
    found = score(
        LONG_TRUTH, Path("s.parquet:user,item,score"), METRICS, "--long", "--sample-weight", weights
    )
    assert found.metrics == right(sample_weight=np.arange(12))


@pytest.mark.parametrize(
    ("truth", "scores", "flags"),
    [
        ("id,item\n1,2\n2,1\n1,3\n", "score,item,id\n0.9,3,1\n0.8,3,2\n", ""),
        ("item,id\n2,1\n1,2\n3,1\n", "id,item,score\n1,3,0.9\n2,3,0.8\n", ""),
        ("user,item\n1,2\n2,1\n1,3\n", "item,user\n3,1\n3,2\n", "--id user"),
        ("id,item,Remarks\na,x,seen\nb,y,\n", "A run,,\n,,\nid,item,score\na,x,0.5\nb,x,0.5\n", ""),
        ("id,item\na,caf\xe9\nb,tea\n", "id,item\na,cafe\u0301\nb,caf\xe9\n", ""),
    ],
)
def test_long_tables_as_people_save_them(score, truth, scores, flags):
    found = score(truth, scores, "--long", "--metrics=hit@1", *flags.split())
    assert found.metrics == {"hit@1": 0.5}


def test_long_tables_that_have_two_readings(score):
    truth, scores = "user,item\n1,2\n2,1\n1,3\n", "item,user\n3,1\n3,2\n"
    score(truth, scores, "--long").refused("which are the key and the label", ":KEY,LABEL")
    chosen = Path("truth.csv:user,item"), Path("scores.csv:user,item")
    assert score(*chosen, "--long", "--metrics=hit@1").metrics == {"hit@1": 0.5}
    assert "only by case" in score("id,item\na,Cat\n", "id,item\na,cat\na,dog\n", "--long").error
    score("user,item,Rank\n1,3,0\n", "user,item\n1,3\n", "--long").refused("'Rank'", "higher value")
    score(truth, "user,item,score\n1,,0.5\n", "--long").refused("no line has a label")


def test_a_first_line_without_labels_is_a_row_of_fasttext(score):
    truth = save("t.txt", "nothing, really\n__label__caf\xe9 x\n__label__cafe\u0301 __label__b y\n")
    found = score(truth, save("s.txt", "__label__caf\xe9\n" * 3), "--metrics=precision@1")
    assert (found.metrics, found.json["labels"]) == ({"precision@1": 2 / 3}, 2)


def test_the_keys_of_a_long_table_are_text(score, any_parser):
    truth, scores = "id,label\n1,3\n01,2\n0,3\n", "id,label,score\n01,2,1\n1,3,1\n0,03,1\n"
    assert score(truth, scores, "--long", "--metrics=hit@1").metrics == {"hit@1": 2 / 3}


def test_trec_breaks_ties_as_trec_eval_does(score):
    run = save("run.txt", "q Q0 a 1 0.5 x\nq Q0 b 2 0.5 x\n")
    assert score(
        save("qrels.txt", "q 0 b 1\nq 0 a -1\n"), run, "--metrics=precision@1"
    ).metrics == {"precision@1": 1}


def test_one_class_a_row(score):
    scores = np.array([0.9, 0.2, 0.4])
    assert score(
        save("t.txt", "+1 1:2\n-1 qid:3 2:1 # x\n1 1:1\n"), scores, "--metrics=recall"
    ).metrics == {"recall": 0.5}
    truth = save("t.txt", "__label__a x\ny __label__b\n__label__a z\n")
    for found in (
        "__label__a\n__label__a\n__label__a\n",
        "__label__a 1.00001\n__label__a 0.6\n__label__a 0.3\n",
    ):
        assert score(truth, save("s.txt", found), "--metrics=accuracy").metrics == {
            "accuracy": 2 / 3
        }


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("s.txt", "__label__cat 0.5 __label__cat 0.4\n", "'cat' twice on line 1"),
        ("s.txt", "__label__cat 0.5\n__label__dog\n", "lacks a probability"),
        ("s.txt", "3 9 4\n1 1:1\n", "claims 3 rows"),
        ("s.txt", "1 9 4\n4 1:1\n", "on line 2, but there are 4"),
        ("s.txt", "1 1:1\ncat 1:1\n", "on line 2, which is not whole numbers"),
        ("s.jsonl", '{"scores": {"a": 1}}\n{"scores": {"a"\n', "not JSON on line 2"),
        ("s.txt", "0 1:0.5\n1 0:0.2\n2 1:1\n", "starts with its own number"),
        ("s.jsonl", '{"scores": {"a": 1, "a": 0}}\n', "'a' twice"),
        ("s.jsonl", '{"scores": {"a": 1, "b": null}}\n', "null for 'b' on line 1"),
        ("s.jsonl", '{"labels": [1], "scores": [1]}\n', "s.jsonl:FIELD"),
    ],
)
def test_faults_are_named(score, name, text, words):
    score(np.eye(2), save(name, text)).refused(words)


def test_a_last_row_without_labels_is_no_blank_line(score):
    for text in "__label__0 x\n__label__1 y\nz\n", "3 9 2\n0 1:1\n1 1:1\n 1:1\n":
        score(save("t.txt", text), np.eye(2)).refused("has 3 rows")


def test_score_vectors_in_json_lines(score):
    both = save(
        "all.jsonl",
        lines(json.dumps({"y": t, "p": p}) for t, p in zip(TRUE, SCORES.tolist(), strict=True)),
    )
    assert score(Path(f"{both}:y"), Path(f"{both}:p"), METRICS).metrics == right()


@pytest.mark.parametrize("spec", ["parts", "parts/", "parts/*.parquet"])
def test_parquet_parts_in_natural_order(score, spec):
    Path("parts").mkdir()
    Path("parts/_SUCCESS").touch()
    for part in range(12):
        pd.DataFrame(SCORES[[part]], columns=LABELS).iloc[:, :: part % 2 * 2 - 1].to_parquet(
            f"parts/part.{part}.parquet"
        )
    truth = pd.DataFrame(TRUTH, columns=LABELS).to_csv(index=False)
    assert score(truth, Path(spec), METRICS).metrics == right()


def test_top_k_archives_names_from_a_file_and_exclusions(score):
    indices, values = np.pad(SCORED, [(0, 0), (0, 1), (0, 0)], constant_values=-1).transpose(
        2, 0, 1
    )
    np.savez("top.npz", indices=indices.astype(int), values=values)
    names, top = save("names.txt", "\r\n".join([*LABELS, ""]).encode("utf-8-sig")), Path("top.npz")
    truth = save("t.txt", FASTTEXT)
    assert score(truth, top, METRICS, "--label-names", names).metrics == right()
    assert score(truth, top, METRICS, "--label-names", names, "--labels=dog,0").metrics == right(
        labels=[0, 1]
    )
    gone = scipy.sparse.csr_array(([1, 1], ([0, 3], [1, 2])), shape=(12, 4))
    scipy.sparse.save_npz("gone.npz", gone)
    for file in "gone.npz", save("filter.txt", "3 2\n0 1\n"):
        assert score(TRUTH, top, METRICS, "--exclude", file).metrics == right(exclude=gone)


def test_tensors(score):
    masks, logits = RANDOM.choice([0, 1, 2, 255], (2, 4, 5)), RANDOM.normal(size=(2, 3, 4, 5))
    expected = fm.evaluate(masks, logits, "iou", label_axis=1, ignore_index=[0, 255])
    assert (
        score(masks, logits, "--metrics=iou", "--label-axis=1", "--ignore-index=0,255").metrics
        == expected
    )
    score(masks, logits).refused("--label-axis")
