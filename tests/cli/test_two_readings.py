"""Files that could be taken for something else give the right value, or name the flag for it."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastmetrics as fm
from tests.cli.conftest import save

FORMATS = ["csv", "tsv", "parquet", "jsonl", "json"]


def table(name, form="csv", **columns):
    """Save these columns as pandas does, and return the path."""
    path = Path(f"{name}.{form}")
    path.parent.mkdir(parents=True, exist_ok=True)
    frame = pd.DataFrame(columns)
    if form == "parquet":
        frame.to_parquet(path)
    elif form == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    elif form == "json":
        frame.to_json(path, orient="records", indent=2)
    else:
        frame.to_csv(path, index=False, sep="," if form == "csv" else "\t")
    return path


def value(score, truth, scores, metric, flags=""):
    return score(truth, scores, "--metrics", metric, *shlex.split(flags)).metrics[metric]


IDS = [11, 25, 32, 47]
TRUE = [0, 0, 1, 1]
SCORES = [0.1, 0.2, 0.8, 0.9]


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("extra", ["fold", "index", "rank", "dist", "age"])
@pytest.mark.parametrize(("scores", "auc"), [(SCORES, 1), ([0, 1, 1, 1], 0.75)])
def test_a_column_named_like_the_truths(score, form, extra, scores, auc):
    truth = table("t", form, id=IDS, target=TRUE)
    model = table("s", form, id=IDS[::-1], target=scores[::-1], **{extra: [1, 0, 1, 0]})
    assert value(score, truth, model, "roc_auc", "--id id") == auc
    assert f"not '{extra}'" in fm.evaluate(*fm.read(truth, model, id="id"), "roc_auc").reading


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("order", [[0, 1, 2, 3], [2, 0, 3, 1]])
def test_a_copy_of_the_truth_is_no_score(score, form, order):
    truth = table("t", form, id=IDS, target=TRUE)
    columns = {"id": IDS, "target": TRUE, "oof": [0.1, 0.85, 0.8, 0.9]}
    model = table("s", form, **{name: np.take(cells, order) for name, cells in columns.items()})
    score(truth, model, "--id=id").refused("copy of the truth", ":COLUMN")
    assert value(score, truth, Path(f"{model}:oof"), "roc_auc", "--id id") == 0.75


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("extra", ["fold", "kfold", "rank", "dist", "age"])
def test_another_column_is_no_second_class(score, form, extra):
    files = table("t", form, y=TRUE), table("s", form, p=SCORES, **{extra: [1, 0, 1, 0]})
    score(*files).refused(f"--ignore-columns {extra}")
    assert value(score, *files, "roc_auc", f"--ignore-columns {extra}") == 1


def test_a_class_may_be_called_fold(score):
    assert value(score, "y\nfold\ncall\n", "call,fold\n0.1,0.9\n0.7,0.3\n", "accuracy") == 1


@pytest.mark.parametrize("first", [0, 1, 5000])
@pytest.mark.parametrize("line", ["{0}\t{1}", "{0} {1}", "{1}\t{0}", "{0},{1}.0", "{0};{1}"])
def test_a_row_counter_is_no_score(score, first, line):
    true = [1, 0, 0, 1, 0]
    truth = save("t.txt", "".join(f"{cell}\n" for cell in true))
    model = save("p.txt", "".join(line.format(*pair) + "\n" for pair in enumerate(true, first)))
    flag = f"--ignore-columns {int(line.startswith('{1}'))}"
    score(truth, model).refused("counts the rows", flag)
    assert value(score, truth, model, "accuracy", flag) == 1


def test_a_counter_beside_several_labels(score):
    files = save("t.txt", "1 0\n0 1\n1 1\n"), save("s.txt", "1 .9 .1\n2 .2 .8\n3 .7 .6\n")
    score(*files).refused("counts the rows", "s.txt:1,2")
    assert value(score, files[0], Path("s.txt:1,2"), "accuracy") == 1


def test_a_fold_is_no_label_beside_lists(score):
    files = "tags\na|b\nb\n", "a,b,fold\n0.9,0.8,1\n0.1,0.7,1\n"
    score(*files).refused("--ignore-columns fold")
    assert value(score, *files, "f1_micro", "--ignore-columns fold") == 1


def test_counting_scores_are_doubted(command):
    truth = save("t", "y\n" + "1\n0\n" * 6)
    with pytest.warns(fm.ReadingWarning, match="counts the rows"):
        fm.read(truth, table("s", n=range(12)))
    with pytest.warns(fm.ReadingWarning, match="numbers its columns"):
        fm.read(truth, table("s", a=[1, 3] * 6, b=[2, 1] * 6, c=[3, 2] * 6))


TRUE_VECTORS = np.array([[1, 0, 1], [0, 1, 0]])
SCORE_VECTORS = np.array([[0.2, 0.9, 0.1], [0.1, 0.8, 0.3]])
SPELLINGS = {
    "list": lambda row: str(row.tolist()),
    "tuple": lambda row: str(tuple(row.tolist())),
    "NumPy": str,
    "repr": lambda row: repr(row.astype(np.float32)),
    "typed": lambda row: str(list(row)),
    "tensor": lambda row: f"tensor({row.tolist()})",
    "bare": lambda row: " ".join(map(str, row)),
}


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_vectors_saved_as_text(score, form, spelling):
    truth = table("t", form, id=[1, 2], y=list(map(SPELLINGS[spelling], TRUE_VECTORS)))
    model = table("p", form, id=[1, 2], y=list(map(SPELLINGS[spelling], SCORE_VECTORS)))
    assert value(score, truth, model, "f1_micro", "--id id") == pytest.approx(0.4)


@pytest.mark.parametrize("spelling", ["list", "NumPy"])
def test_a_vector_on_each_line(score, spelling):
    truth, model = ("\n".join(map(SPELLINGS[spelling], m)) for m in (TRUE_VECTORS, SCORE_VECTORS))
    files = save("t.txt", truth), save("s.txt", model)
    assert value(score, *files, "f1_micro") == pytest.approx(0.4)


def test_a_vector_that_numpy_cut_short(score):
    model = table("s", y=[str(np.linspace(0, 1, 2000))] * 2)
    score("y\n0\n1\n", model).refused("'...'", "cut short")


@pytest.mark.parametrize("form", ["csv", "tsv"])
def test_the_header_says_what_separates(score, form):
    truth = table("t", form, id=[1, 2, 3], y=[0, 1, 2])
    model = table("p", form, id=[1, 2, 3], y=["0 1 2", "1 0 2", "2 0 1"])
    assert value(score, truth, model, "map@3", "--id id") == 1


@pytest.mark.parametrize("form", FORMATS)
def test_equally_long_rankings(score, form):
    files = table("t", form, y=[2, 0]), table("p", form, top=[[2, 1, 0], [0, 2, 1]])
    assert value(score, *files, "hit@1") == 1


def test_equally_long_lists_of_floats(score):
    truth = table("t", "parquet", label=[[2.0, 5.0], [1.0, 3.0]])
    model = table("p", "parquet", prediction=[[5.0, 1.0], [2.0, 3.0]])
    score(truth, model, "--metrics=hit@1").refused("--cells lists")
    assert value(score, truth, model, "hit@1", "--cells lists") == 0.5
    classes = table("c", "parquet", y=[0, 1])
    model = table("p", "parquet", prediction=[[0.0, 1.0, 2.0], [1.0, 2.0, 0.0]])
    score(classes, model, "--metrics=hit@1").refused("--cells lists", "--cells auto,numbers")
    assert value(score, classes, model, "hit@1", "--cells lists") == 1
    assert value(score, classes, model, "hit@1", "--cells auto,numbers") == 0.5


def test_probabilities_from_libsvm(score):
    model = save("p.txt", "labels 2 1 3\n2 0.8 0.1 0.1\n1 0.2 0.7 0.1\n3 0.1 0.2 0.7\n")
    files = save("t.txt", "2\n1\n3\n"), model
    score(*files, "--task=multiclass").refused("--ignore-columns labels")
    assert value(score, *files, "accuracy", "--task multiclass --ignore-columns labels") == 1


def json_lines(name, records):
    return save(f"{name}.jsonl", "".join(json.dumps(record) + "\n" for record in records))


@pytest.mark.parametrize("first", [2**53, 2**63 + 10])
@pytest.mark.parametrize("wrap", [lambda label: [label], lambda label: label])
def test_long_ids_stay_apart(score, first, wrap):
    ids = [first, first + 1]
    truth = json_lines("t", [{"id": id_, "labels": wrap(id_)} for id_ in ids])
    model = json_lines("s", [{"id": id_, "labels": [first]} for id_ in ids[::-1]])
    assert value(score, truth, model, "hit@1", "--id id --task multilabel") == 0.5


@pytest.mark.parametrize("label", ["2020-01-01", "2020-01-01T10:00:00", "007", "1e3", "true"])
@pytest.mark.parametrize("others", [{}, {"other": 0.1}])
def test_labels_are_text(score, label, others):
    truth = json_lines("t", [{"id": label, "labels": [label]}])
    model = json_lines("s", [{"id": label, "scores": {label: 0.9, **others}}])
    assert value(score, truth, model, "hit@1", "--id id") == 1


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("label", ["2020-01-01", "007", "NA", "null", "true", "1e3"])
def test_the_keys_and_labels_of_long_tables_are_text(score, form, label):
    truth = save("t", f"user,item\n{label},{label}\n")
    model = table("s", form, user=[label] * 2, item=[label, "x"], score=[0.9, 0.1])
    assert value(score, truth, model, "hit@1", "--long") == 1


@pytest.mark.parametrize("form", ["parquet", "jsonl"])
def test_whole_floats_as_ids(score, form):
    model = table("s", form, id=[1, 2], label=[10000000001.0, 5.0], score=0.9)
    assert value(score, "id,label\n1,10000000001\n2,5\n", model, "hit@1", "--long") == 1


def test_trec_has_no_quotes(score, any_parser):
    qrels = save("q.txt", 'q1 0 "Up 1\nq2 0 12" 1\nq3 0 c 1\n')
    run = save("r.txt", "q1 Q0 x 1 2 a\nq2 Q0 y 1 2 a\nq3 Q0 c 1 2 a\n")
    assert value(score, qrels, run, "hit@1") == pytest.approx(1 / 3)


def test_pairs_are_excluded_beside_trec(score):
    files = save("q.txt", "q1 0 a 1\n"), save("r.txt", "q1 Q0 b 1 9 x\nq1 Q0 a 2 8 x\n")
    assert value(score, *files, "hit@1", f"--exclude {save('seen.txt', 'q1 b')}") == 1


def test_excluded_ids_count_the_columns_beside_named_truth(score):
    seen = save("seen", "labels\n0\n0|2\n")
    files = "y\ncat\ncat\n", "dog,cat,ant\n0.6,0.3,0.1\n0.4,0.1,0.5\n"
    assert value(score, *files, "hit@1", f"--exclude {seen}") == 1


def test_a_ranking_may_have_a_class_that_is_never_true(score):
    for truth, model in (("0\n1\n", "0|2\n1|2\n"), ("cat\ndog\n", "cat|eel\ndog|eel\n")):
        assert value(score, f"y\n{truth}", f"y\n{model}", "accuracy", "--task multiclass") == 1


def test_a_blank_prediction_can_count_as_wrong(score):
    files = "id,y\n1,cat\n2,dog\n", "id,y\n1,cat\n2,\n"
    score(*files).refused("--cells classes,lists", "flatters")
    assert value(score, *files, "accuracy", "--cells classes,lists") == 0.5


# Folders of Parquet files.


def test_delta_lake(score):
    def commit(version, *actions):
        lines = [json.dumps({action: {"path": f"{name}.parquet"}}) for action, name in actions]
        Path(f"s/_delta_log/{version:020}.json").write_text("\n".join(lines))

    table("s/a", "parquet", p=SCORES[:2])
    table("s/b", "parquet", p=SCORES[2:])
    Path("s/_delta_log").mkdir()
    commit(0, ("add", "a"), ("add", "b"))
    assert value(score, table("t", y=TRUE), Path("s"), "roc_auc") == 1
    commit(1, ("remove", "a"))
    for spec in "s", "s/*.parquet":
        score(Path("t.csv"), Path(spec)).refused("Delta Lake", "a.parquet")


@pytest.mark.parametrize("spec", ["s", "s/*/*.parquet"])
def test_hive_partitions(score, spec):
    table("s/month=03/part-0", "parquet", y=[0, 1], p=[0.1, 0.9])
    table("s/month=a%2Fb/part-0", "parquet", y=[0, 1], p=[0.8, 0.2])
    found = score(Path(f"{spec}:y"), Path(f"{spec}:p"), "--metrics=roc_auc", f"--by={spec}:month")
    assert all(key in found.out for key in ('"03"', '"a/b"'))
    truth = table("t", y=[0, 1, 0, 1])
    assert value(score, truth, Path(spec), "roc_auc", "--ignore-columns p") == 1


@pytest.mark.parametrize("is_sparse", [False, True])
def test_sparks_vectors(score, is_sparse):
    dense = {"type": 1, "size": None, "indices": None, "values": [0.1, 0.9, 0.0]}
    other = {"type": 1, "size": None, "indices": None, "values": [0.3, 0.0, 0.7]}
    if is_sparse:
        other = {"type": 0, "size": 3, "indices": [0, 2], "values": [0.3, 0.7]}
    pq.write_table(pa.table({"probability": [dense, other]}), "s.parquet")
    found = value(score, "y\n1\n2\n", Path("s.parquet"), "log_loss")
    assert found == pytest.approx(-np.log([0.9, 0.7]).mean())


# Other formats.


def test_tied_probabilities_of_fasttext_keep_their_order(score):
    truth = save("t.txt", "__label__z x\n__label__a y\n")
    model = save("s.txt", "__label__z 0.5 __label__a 0.5\n__label__a 0.5 __label__z 0.5\n")
    for metric in "precision@1", "accuracy":
        assert value(score, truth, model, metric) == 1
    assert value(score, truth, model, "roc_auc_macro") == 0.5


def test_fasttext_with_one_label_a_row(score):
    files = save("t.txt", "__label__z x\n__label__a y\n"), save("s.txt", "__label__z\n" * 2)
    for metric in "precision@1", "accuracy":
        assert value(score, *files, metric) == 0.5


def test_an_id_beyond_64_bits(score):
    score(json_lines("t", [{"labels": [10**30]}]), "y\n1\n").refused("as strings")


def test_a_json_array_that_is_cut_short(score):
    score("y\n0\n1\n", save("s.json", '[{"y": 0.1}, {"y": 0.9}')).refused("cut short")


def test_text_in_the_first_row_is_quoted(score):
    score("y\n0\n1\n1\n", "id,p\n11,about 0.1\n25,0.8\n32,0.9\n").refused("'about 0.1'")


def test_a_spreadsheets_error_is_named(score):
    model = "user,item,score\nu,a,#DIV/0!\nu,b,0.5\nv,a,0.3\n"
    score("user,item\nu,a\n", model, "--long").refused("'#DIV/0!'", "line 2", "not a number")


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_submission_to_cafa(score, end):
    lines = ["AUTHOR Team", "MODEL 1", "KEYWORDS sequence alignment, text mining."]
    lines += ["ACCURACY 1 PR=0.86; RC=0.30", "T1\tGO:01\t0.90", "T1\tGO:02\t0.20", "END", ""]
    files = save("t.txt", "T1\tGO:01\n"), save("s.txt", end.join(lines))
    assert value(score, *files, "fmax") == 1
