"""Text tables as people save them give the clean table's result, or a message with the cause."""

import gzip
import io
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastmetrics as fm
from tests.cli.conftest import save

pytestmark = pytest.mark.usefixtures("any_parser")

TRUTH = pd.DataFrame({"cat": [1, 0, 1, 0, 1], "dog": [0, 1, 1, 0, 0], "eel": [1, 0, 0, 1, 0]})
SCORES = pd.DataFrame(
    {
        "cat": [0.9, 0.6, 0.25, 0.1, 1.0],
        "dog": [0.2, 0.8, 0.75, 0.55, 0.0],
        "eel": [0.5, 0.125, 0.7, 0.4, 0.3],
    }
)
KEYS = ["007", "7", "a b", "x,y", "1e3"]
METRICS = ["f1_macro", "roc_auc", "log_loss", "precision@1"]
FLAGS = "--metrics", ",".join(METRICS)


def csv(frame, **options):
    return frame.to_csv(**{"index": False} | options)


def keyed(frame, name="id"):
    return frame.set_axis(pd.Index(KEYS, name=name)).reset_index()


def savetxt(frame, **options):
    np.savetxt(text := io.StringIO(), frame.to_numpy(), **options)
    return text.getvalue()


def spaced(frame, **options):
    return csv(frame, sep=" ", header=False, **options)


FORMS = {
    "clean": csv,
    "no header": lambda f: csv(f, header=False),
    "numbered header": lambda f: csv(f.set_axis(range(3), axis=1)),
    "numbered header and index": lambda f: f.set_axis(range(3), axis=1).to_csv(),
    "index": lambda f: f.to_csv(),
    "index saved twice": lambda f: pd.read_csv(io.StringIO(f.to_csv())).to_csv(),
    "R": lambda f: f.set_axis(range(1, 6)).to_csv(sep=" ", quoting=2, index_label=False),
    "semicolons": lambda f: csv(f, sep=";"),
    "decimal commas": lambda f: csv(f, sep=";", decimal=","),
    "decimal commas, no header": lambda f: csv(f, sep=";", decimal=",", header=False),
    "quoted decimal commas": lambda f: csv(f, decimal=","),
    "spaces and decimal commas": lambda f: spaced(f, decimal=","),
    "tabs": lambda f: csv(f, sep="\t"),
    "bars": lambda f: csv(f, sep="|"),
    "all quoted": lambda f: csv(f, quoting=1),
    "BOM and CRLF": lambda f: "\ufeff" + csv(f, lineterminator="\r\n"),
    "CR": lambda f: csv(f, lineterminator="\r"),
    "CR CR LF": lambda f: csv(f, lineterminator="\r\r\n"),
    "no last line end": lambda f: csv(f).rstrip(),
    "blank rows": lambda f: "\n" + csv(f).replace("\n", "\n \n,,\n", 3) + "\n,,\n",
    "title": lambda f: "Results of run 7, final\n\n" + csv(f),
    "padded title": lambda f: "Results;;\n;;\n" + csv(f, sep=";", decimal=","),
    "title without a gap": lambda f: "Results\n" + csv(f),
    "title and no header": lambda f: "Results\n\n" + csv(f, header=False),
    "details above": lambda f: "Made on,2024-01-05\nRows,5\n\n" + csv(f),
    "sep line": lambda f: "sep=;\n" + csv(f, sep=";"),
    "group names": lambda f: "pets,,fish\n" + csv(f),
    "other order and case": lambda f: csv(f.iloc[:, ::-1].rename(columns=str.upper)),
    "spaces after commas": lambda f: csv(f).replace(",", " , "),
    "a comma at each end": lambda f: re.sub("(?m)^(.+)$", r",\1,", csv(f)),
    "a comma after each row": lambda f: re.sub(r"(\d)\n", "\\1,\n", csv(f)),
    "ids": lambda f: csv(keyed(f)),
    "ids last": lambda f: csv(f.assign(id=KEYS)),
    "numeric ids last": lambda f: csv(f.assign(image_id=range(5))),
    "numeric ids": lambda f: csv(f.set_axis(pd.Index(range(5), name="ImageId")).reset_index()),
    "remarks": lambda f: csv(f.assign(remark=['a "b"', "two\nlines", "", "x", "y, z"])),
    "spaces": spaced,
    "ChaLearn": lambda f: spaced(f).replace("\n", " \n"),
    "aligned": lambda f: f.to_string(index=False),
    "mixed white space": lambda f: " " + spaced(f).replace(" ", " \t", 4),
    "savetxt": lambda f: savetxt(f, header="from run 7"),
    "savetxt with names": lambda f: savetxt(f.iloc[:, ::-1], header="eel,dog,cat", delimiter=","),
    "comments": lambda f: spaced(f).replace("\n", " # first\n# more\n", 1),
    "gzip": lambda f: gzip.compress(csv(f).encode()),
}


def expected(truth=TRUTH, scores=SCORES, metrics=METRICS, **options):
    return pytest.approx(fm.evaluate(truth, scores, metrics, **options).to_dict(), abs=1e-12)


@pytest.mark.parametrize("form", FORMS)
def test_forms(score, form):
    truth, scores = FORMS[form](TRUTH), FORMS[form](SCORES)
    for sides in (truth, csv(SCORES)), (csv(TRUTH), scores), (truth, scores):
        assert score(*sides, *FLAGS).metrics == expected()


@pytest.mark.parametrize("case", [str.upper, str.lower, str.title])
def test_booleans(score, case):
    assert score(case(csv(TRUTH == 1)), csv(SCORES), *FLAGS).metrics == expected()
    assert score(case(csv(TRUTH == 1, header=False)), csv(SCORES), *FLAGS).metrics == expected()


@pytest.mark.parametrize(
    "form",
    [
        csv,
        lambda f: csv(f, header=False, float_format="%.2f"),
        lambda f: csv(f, sep=";", decimal=","),
        lambda f: csv(f, sep=";", decimal=",", header=False, float_format="%g"),
        lambda f: "My results\n\n" + csv(f.rename("predicted probability")),
        lambda f: csv(f).replace("\n", "\n\n"),
        lambda f: f.rename(0).to_csv(),
        lambda f: csv(f.to_frame().assign(Remarks=["a", "", "b c", "", "d"])),
        lambda f: "My results\nMade on a Monday\n\n" + csv(f),
        lambda f: "My results\n" + csv(f),
    ],
)
def test_one_column(score, form):
    result = score(form(TRUTH.cat), form(SCORES.cat), "--metrics=f1,brier")
    assert result.metrics == expected(TRUTH.cat, SCORES.cat, ["f1", "brier"])


def test_a_first_row_that_could_be_the_numbering_of_pandas(score):
    truth, scores = (pd.DataFrame(side.to_numpy()[:, :2]) for side in (TRUTH, SCORES))
    right, flag = expected(truth, scores, ["f1"]), "--metrics=f1"
    score(csv(truth), csv(scores), flag).refused("headers or data", "--header")
    score(csv(truth), scores.to_numpy(), flag).refused("6 rows and no header", "--header")
    assert score(csv(truth), csv(scores), flag, "--header=both").metrics == right
    assert score(truth.to_numpy(), csv(scores), flag).metrics == right
    assert score(csv(truth), csv(scores), flag, "--header=none").json["rows"] == 6


def test_commas_that_could_be_decimal(score):
    score("0\n1\n1\n", "-2,35\n3,5\n4,25\n").refused("decimal commas")
    assert score("0\n1\n", "7,3\n2,8\n", "--header=none").metrics["accuracy"] == 1


def test_join(score):
    shuffled = keyed(SCORES, "ID").iloc[[3, 0, 4, 2, 1]]
    assert score(csv(keyed(TRUTH)), csv(shuffled), "--id=id", *FLAGS).metrics == expected()
    last = csv(shuffled.iloc[:, ::-1], sep=";")
    assert score(csv(keyed(TRUTH)), last, "--id=id", *FLAGS).metrics == expected()
    bare = (csv(side, header=False) for side in (keyed(TRUTH), shuffled))
    assert score(*bare, "--id=0", *FLAGS).metrics == expected()
    score(csv(keyed(TRUTH)), csv(shuffled)).refused("look like keys", "--id id")
    score(TRUTH.to_csv(), SCORES[::-1].to_csv()).refused("--id 0")
    assert score(TRUTH.to_csv(), SCORES[::-1].to_csv(), "--id=0", *FLAGS).metrics == expected()
    renumbered = TRUTH.set_axis([40, 12, 33, 7, 1]).to_csv()
    assert score(renumbered, SCORES.to_csv(), *FLAGS).metrics == expected()


def test_bad_keys(score):
    truth, scores = csv(keyed(TRUTH)), csv(keyed(SCORES))
    score(truth, scores.replace("007", "07"), "--id=id").refused("missing", "'007'", "'07'")
    score(truth, scores.replace("007", "7"), "--id=id").refused("repeated keys: '7'", "line 3")
    score(truth, scores.replace("007", ""), "--id=id").refused("no key", "line 2")
    score(truth, csv(SCORES), "--id=id").refused("scores.csv has no column 'id'")
    backwards = csv(keyed(SCORES)[::-1]).replace("0.9", "")
    score(truth, backwards, "--id=id").refused("NaN at row 4, column 1 (line 6, 'cat')")


CLASSES = np.array([0, 1, 2, 1, 0])
NAMED = pd.Series(SCORES.columns[CLASSES], name="label")


@pytest.mark.parametrize(
    ("truth", "names"),
    [
        (csv(NAMED), None),
        (csv(NAMED.str.upper(), header=False), None),
        (csv(NAMED.rename("species")), None),
        (NAMED.to_csv(), None),
        (csv(keyed(NAMED.to_frame())), None),
        (csv(keyed(NAMED.rename("species").to_frame(), "image")), None),
        (csv(pd.Series(CLASSES, name="y")), None),
        (csv(pd.Series(CLASSES + 0.0, name="y")), None),
        (csv(pd.Series(CLASSES + 1, name="y")), [1, 2, 3]),
        ("30\n10\n20\n10\n30\n", [30, 10, 20]),
        (np.array([30, 10, 20, 10, 30]), [30, 10, 20]),
        ("New York\nOslo\nSan Jose\nOslo\nNew York\n", ["New York", "Oslo", "San Jose"]),
        ('"a, b"\nNA\nnone\nNA\n"a, b"\n', ["a, b", "NA", "none"]),
        (NAMED.to_numpy(str), None),
    ],
)
def test_class_names(score, truth, names):
    result = score(truth, csv(SCORES.set_axis(names or SCORES.columns, axis=1)), *FLAGS)
    assert (result.metrics, result.json["task"]) == (expected(CLASSES), "multiclass")


LISTS = np.array([[1, 0, 1], [0, 1, 0], [0, 0, 0], [1, 1, 1], [0, 0, 1]])


@pytest.mark.parametrize(
    "truth",
    [
        "cat eel\ndog\n\ncat dog eel\neel\n",
        "labels\neel, Cat\ndog\n\ncat,dog,eel\neel\n\n\n",
        "0,2\n1\n\n0,1,2\n2\n",
        "0 2\n1\n\n0 1 2\n2",
        'labels\n"0,2"\n1\n""\n"0,1,2"\n2\n',
        "id,labels\na,cat eel\nb,dog\nc,\nd,cat dog eel\ne,eel eel\n",
        "id;tags\n1;0,2\n2;1\n3;\n4;0,1,2\n5;2\n",
        "id,tags\n1,cat|eel\n2,dog\n3,\n4,cat|dog|eel\n5,eel\n",
        pd.Series([["cat", "eel"], ["dog"], [], ["cat", "dog", "eel"], ["eel"]]).to_csv(),
    ],
)
def test_label_lists(score, truth):
    assert score(truth, csv(SCORES), *FLAGS).metrics == expected(LISTS)


def test_label_lists_of_one_length(score):
    right = expected(np.array([[1, 0, 1], [0, 1, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]]))
    ids = "0,2\n1,2\n1,0\n2,0\n1,2\n"
    assert score(ids, csv(SCORES), "--task=multilabel", *FLAGS).metrics == right
    words = ids.replace("0", "cat").replace("1", "dog").replace("2", "eel")
    for text in words, words.replace(",", " "):
        assert score(text, csv(SCORES), *FLAGS).metrics == right


def test_labels_on_both_sides(score):
    result = score("label\ncat\ndog\ndog\n", "prediction\nCat\ncat\neel\n", "--metrics=f1_macro")
    assert result.metrics == {"f1_macro": pytest.approx(2 / 9)}
    score("species\ncat\ndog\n", "guess\ncat\ncat\n").refused("headers or data")
    truth, predicted = "id,tags\n1,a b\n2,b\n", "id,tags\n2,b c\n1,a\n"
    score(truth, predicted, "--id=id").refused("--task multilabel")
    result = score(truth, predicted, "--id=id", "--task=multilabel", "--metrics=f1_micro")
    assert result.metrics == {"f1_micro": pytest.approx(2 / 3)}
    assert score(csv(TRUTH), "cat eel\ndog\ncat dog\neel\ncat\n").metrics["accuracy"] == 1


def test_blank_lines_in_both_files_never_shift_rows(score):
    result = score(
        "a,b\n\nb\na\nb,c\n", "a,b\nb\n\na\nb,c\n", "--header=none", "--metrics=subset_accuracy"
    )
    assert result.metrics == {"subset_accuracy": 3 / 5}
    score("1\n\n0\n1\n", "0.9\n0.2\n\n0.8\n").refused("NaN at row 1")
    assert score("0:1\n\n1:1\n\n", "0:1\n1:1\n\n0:1\n").json["rows"] == 4


def test_two_class_names_beside_one_score(score):
    truth = "label\nspam\nham\nspam\n"
    assert score(truth, "spam\n0.9\n0.1\n0.8\n").metrics["accuracy"] == 1
    score(truth, "p\n0.9\n0.1\n0.8\n").refused("positive", "--label-names")
    assert score(truth, "p\n0.9\n0.1\n0.8\n", "--label-names=ham").metrics["accuracy"] == 0


def test_columns_of_one_file(command):
    weights = [1, 2, 0, 0.5, 3]
    save("all", csv(pd.DataFrame({"p": SCORES.cat, "w": weights, "y": TRUTH.cat})))
    result = command("score", "all.csv:y", "all.csv:P", "--weights=all.csv:w", "--json")
    assert result.metrics == expected(TRUTH.cat, SCORES.cat, None, sample_weight=weights)
    save("truth", csv(TRUTH.assign(w=weights)))
    save("scores", csv(SCORES))
    result = command("score", "truth.csv", "scores.csv", "--weights=truth.csv:w", "--json", *FLAGS)
    assert result.metrics == expected(sample_weight=weights)
    command("score", "truth.csv", "scores.csv").refused("names differ", "'w'", "--ignore-columns")
    result = command("score", "truth.csv", "scores.csv", "--ignore-columns=w", "--json", *FLAGS)
    assert result.metrics == expected()


def test_missing_values(score):
    scores = csv(SCORES).replace("0.55", "NA").replace("0.125", "")
    score(csv(TRUTH), scores).refused("NaN at row 1, column 2 (line 3, 'eel')", "--nan-policy omit")
    holes = SCORES.replace([0.55, 0.125], np.nan)
    result = score(csv(TRUTH), scores, "--nan-policy=omit", *FLAGS)
    assert result.metrics == expected(TRUTH, holes, nan_policy="omit")


@pytest.mark.parametrize(
    ("scores", "words"),
    [
        ("", ["is empty"]),
        ("cat,dog,eel\n", ["scores.csv"]),
        (csv(SCORES).replace("0.75", "high"), ["'high' at row 2, column 1 (line 4, 'dog')"]),
        (csv(SCORES).replace("0.2,", "high,"), ["'high' at row 0, column 1"]),
        (spaced(SCORES).replace("0.9", "high"), ["'high' at row 0, column 0"]),
        (csv(SCORES).replace("0.75", "1_0"), ["'1_0'"]),
        (csv(SCORES).replace("0.75,", ""), ["2 columns at row 2 (line 4), but 3"]),
        (csv(SCORES).replace("0.75", "0.7,5"), ["4 columns at row 2 (line 4), but 3"]),
        (spaced(SCORES).replace("0.2 ", ""), ["2 columns at row 0 (line 1)"]),
        (spaced(SCORES).replace("0.8", ""), ["2 columns at row 1 (line 2)"]),
        (csv(SCORES)[:-9], ["row 4 (line 6)", "cut short"]),
        (csv(SCORES[:4]), ["truth.csv has 5 rows", "scores.csv has 4 rows"]),
        (csv(SCORES, header=False).replace("0.", "0,").replace("1.0", "1,0"), ["(5, 6)"]),
        (csv(SCORES).replace(".", ","), ["3 fields in its header", "decimal comma"]),
        (csv(SCORES, sep=";").replace("0.75", "1,234"), ["'1,234'", "decimal point"]),
        (csv(SCORES).replace("\n", "\np,p,p\n", 1), ["line 1 and line 2"]),
        (csv(SCORES).replace("eel", "ant"), ["'eel'", "'ant'"]),
        (csv(SCORES).encode("utf-16"), ["not UTF-8"]),
        (gzip.compress(csv(SCORES).encode())[:-12], ["cut short"]),
        (pickle.dumps(SCORES), ["is a pickle"]),
        (Path("nowhere.csv"), ["Cannot read nowhere.csv"]),
        (Path("."), ["Cannot read"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_bad_scores(score, scores, words):
    score(csv(TRUTH), scores).refused(*words)


@pytest.mark.parametrize(
    ("truth", "words"),
    [
        (
            csv(TRUTH).replace("1,1", "1,2"),
            ["truth.csv has 2.0 at row 2, column 1 (line 4, 'dog')"],
        ),
        (spaced(TRUTH).replace("1 1 0", "1 0"), ["2 columns at row 2"]),
        (csv(NAMED).replace("eel", "ant"), ["'ant' at row 2", "not one of the labels"]),
        ("0\n1\n3\n1\n0\n", ["'3' at row 2", "from 0 to 2"]),
        ("id,label\na,cat\nb,\nc,dog\nd,dog\ne,eel\n", ["NaN at row 1"]),
    ],
)
def test_bad_truth(score, truth, words):
    score(truth, csv(SCORES)).refused(*words)


def test_a_fault_far_below_the_first_lines(score):
    truth, scores = "1,0\n" * 300, "0.5,0.25\n\n" * 299
    score(truth, scores + "0.5,x\n").refused("'x' at row 299, column 1 (line 599)")
    score(truth, scores + "0.5,0.1,0.2\n").refused("3 columns at row 299")
    score(truth, scores.replace("5\n", "5,\n") + "0.5,0.1,0.2\n").refused("3 columns at row 299")
    score(truth, scores.replace(",", " ") + "0.5 \n").refused("1 column at row 299")
    assert score(truth, "1;0\n" * 299 + "0,75;0,5\n").metrics["accuracy"] == 599 / 600


def test_a_line_past_the_limit(score, monkeypatch):
    monkeypatch.setattr("fastmetrics._files.lines.CHUNK_BYTES", 20)
    monkeypatch.setattr("fastmetrics._files.lines.MAX_LINE", 100)
    score("1 " * 200, "1 " * 200).refused("above the limit of 100")
