"""Retrieval's input that gave a plausible wrong number, beside right input that looks like it."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import fastmetrics as fm
from tests.cli.conftest import save
from tests.cli.test_retrieval import text

pytestmark = pytest.mark.filterwarnings("error::fastmetrics.ReadingWarning")

RNG = np.random.default_rng(0)
QRELS = {f"q{q}": {f"d{d}": int(RNG.integers(0, 3)) for d in range(6)} for q in range(8)}
RUN = {query: {f"d{d}": float(RNG.normal(5, 2)) for d in range(1, 9)} for query in QRELS}
LISTS = {query: sorted(run, key=run.get, reverse=True) for query, run in RUN.items()}
USUAL = ["ndcg@10", "mrr", "map", "recall@100"]
TREC_QRELS = text("{q} 0 {d} {v}", QRELS)
TREC_RUN = text("{q} Q0 {d} {r} {v} tag", RUN)

LETOR = "2 qid:7 1:0.5 # a\n0 qid:7 1:0.1\n0 qid:7 1:0.1\n0 qid:3 1:0.3\n1 qid:3 1:0.2 # qid:9\n"
PREDICTIONS = "0.9\n0.2\n0.1\n0.8\n0.3\n"
BY_QUERY = "--min-grade", 1, "--metrics", "mrr", "--queries"


@pytest.mark.parametrize("queries", ["qid", "truth.csv", "truth.csv:qid", "a.query", "sizes.txt"])
def test_letor_lines_find_their_queries(score, queries):
    save("a.query", "3\n2\n")
    save("sizes.txt", "3\n2\n")
    assert score(LETOR, PREDICTIONS, *BY_QUERY, queries).metrics == {"mrr": 0.75}


def test_queries_that_a_file_cannot_have_are_refused(score):
    score(LETOR, PREDICTIONS, *BY_QUERY, "truth.csv:99").refused("no column '99'", "FILE:qid")
    score(LETOR, PREDICTIONS, *BY_QUERY, "truth.csv:0").refused("themselves")
    score(LETOR, PREDICTIONS, *BY_QUERY, save("a.group", "3\n3\n")).refused("add up to 6")
    score("1 1:0.5\n" * 5, PREDICTIONS, *BY_QUERY, "qid").refused("no qid: on line 1")


def test_a_column_of_a_file_without_columns_is_refused(command):
    truth = save("truth", np.array([1, 0]))
    scipy.sparse.save_npz("sparse.npz", scipy.sparse.csr_array(np.eye(2)))
    files = [truth, "sparse.npz", save("pairs", "0:1\n1:1\n"), save("fast", "__label__a\n" * 2)]
    for file in files:
        command("score", truth, f"{file}:5").refused("no column '5'")
        command("score", truth, truth, "--by", f"{file}:5").refused("no column '5'")
    command("score", truth, f"{truth}:5", "--task", "binary").refused("no column '5'")
    assert command("score", truth, f"{truth}:0", "--json").metrics["accuracy"] == 1


def test_a_dict_ranks_what_it_lacks_below_negative_scores():
    names = ["average_precision_samples", "roc_auc_samples", "lrap"]
    lowered = {query: {d: value - 99 for d, value in run.items()} for query, run in RUN.items()}
    expected = fm.evaluate(QRELS, RUN, names).to_dict()
    assert fm.evaluate(QRELS, lowered, names).to_dict() == pytest.approx(expected)
    evaluator = fm.Evaluator(names, label_names=[f"d{d}" for d in range(9)])
    evaluator.update(QRELS, lowered)
    assert evaluator.result().to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("has_products", [False, True])
def test_only_an_exclude_that_leaves_no_truth_is_doubted(has_products):
    users, items = RNG.normal(size=(40, 4)), RNG.normal(size=(500, 4))
    scores = fm.dot_scores(users, items) if has_products else users @ items.T
    known = np.argsort(-users @ items.T)[:, :30]
    truth = fm.label_lists(known)
    with pytest.warns(fm.ReadingWarning, match="40 of the 40 rows"):
        fm.evaluate(truth, scores, "ndcg@5", exclude=truth)
    with pytest.warns(fm.ReadingWarning, match="40 of the 40 rows"):
        fm.evaluate(known[:, 0], scores, "hit@5", exclude=truth)
    filtered = fm.evaluate(truth, scores, "ndcg@5", exclude=fm.label_lists(known[:, 1:]))
    assert "1,160 true cells are left out by exclude." in filtered.notes
    cells = np.zeros((40, 500), np.float32)
    np.put_along_axis(cells, known, 1, axis=1)
    pooled = fm.evaluate(cells, scores, "roc_auc_micro", exclude=fm.label_lists(known[:, 1:]))
    assert "1,160 true cells are left out by exclude." in pooled.notes
    mask = scipy.sparse.csr_array(RNG.random((40, 500)) < 0.97)
    fm.evaluate(fm.label_lists(known[:, :1]), scores, "ndcg@5", exclude=mask)


def test_swapped_judgments_and_run_are_noticed(score):
    with pytest.warns(fm.ReadingWarning, match="give the judgments first"):
        fm.evaluate(RUN, QRELS, "map")
    score(TREC_RUN, TREC_QRELS).refused("swapped")
    assert "swapped" in score(json.dumps(RUN), json.dumps(QRELS), "--metrics", "map").error
    fm.evaluate(RUN, RUN, "ndcg")  # Gains need not be whole.


def test_ranks_in_a_dict_are_doubted(score):
    ranks = {query: {d: rank for rank, d in enumerate(best, 1)} for query, best in LISTS.items()}
    with pytest.warns(fm.ReadingWarning, match="as ranks do"):
        fm.evaluate(QRELS, ranks, "map")
    files = json.dumps(QRELS), json.dumps(ranks), "--metrics", "map"
    assert "as ranks do" in score(*files).error
    expected = fm.evaluate(QRELS, RUN, "map").to_dict()
    assert score(*files, "--lower-is-better").metrics == expected
    falling = {query: {d: 9 - rank for d, rank in run.items()} for query, run in ranks.items()}
    assert fm.evaluate(QRELS, falling, "map").to_dict() == expected


@pytest.mark.parametrize("as_key", [int, "user {}".format])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_a_split_query_is_doubted_across_checkpoints_and_merges(tmp_path, as_key, is_shuffled):
    numbers = np.arange(5, 2005).repeat(4)
    keys = np.array(list(map(as_key, RNG.permutation(numbers) if is_shuffled else numbers)))

    def of_lines(lines, evaluator=None):
        evaluator = evaluator or fm.Evaluator("mrr")
        evaluator.update(np.ones(len(lines)), RNG.random(len(lines)), queries=lines)
        evaluator.save(tmp_path / "saved.npz")
        return fm.Evaluator.load(tmp_path / "saved.npz")

    with pytest.warns(fm.ReadingWarning, match="more than one batch"):
        of_lines(keys[4001:], of_lines(keys[:4001]))
    merged = of_lines(keys[:4001])
    merged.merge(of_lines(keys[4001:]))
    with pytest.warns(fm.ReadingWarning, match="more than one batch"):
        merged.result()
    if not is_shuffled:
        of_lines(keys[4000:], of_lines(keys[:4000])).result()


def test_a_query_in_two_dicts_is_doubted():
    evaluator = fm.Evaluator("mrr")
    for key in "a", "b", 0, 0:
        evaluator.update({key: ["x"]}, {key: ["x", "y"]})
    evaluator.update({"b": ["x"]}, {"b": ["x", "y"]})
    with pytest.warns(fm.ReadingWarning, match="more than one batch"):
        evaluator.result()


def test_a_trec_run_keeps_its_order_of_ties_beside_any_truth(command):
    run = save("run", "q Q0 a 1 1.0 tag\nq Q0 b 2 1.0 tag\n")
    table = pd.DataFrame({"query": ["q"], "document": ["b"], "grade": [1]})
    table.to_parquet("truth.parquet")
    table.to_csv("truth.csv", index=False)
    flags = "--metrics", "hit@1", "--json"
    for truth in "truth.parquet", "truth.csv", save("lists.json", '{"q": ["b"]}'):
        assert command("score", truth, run, *flags).metrics == {"hit@1": 1}
    plain = save("plain", "query,document,score\nq,b,0.5\nq,a,0.5\n")
    assert command("score", "truth.csv", plain, "--long", *flags).metrics == {"hit@1": 0}


def test_retrieval_has_its_own_usual_metrics(command, score):
    expected = fm.evaluate(QRELS, RUN, USUAL).to_dict()
    assert fm.evaluate(QRELS, RUN).to_dict() == expected
    assert list(fm.bootstrap(QRELS, RUN, resamples=50, seed=0)) == USUAL
    assert list(fm.evaluate([1, 0], [3, 2], queries=[1, 1])) == USUAL
    assert "accuracy" in fm.evaluate(QRELS, RUN, threshold=5)
    assert list(fm.evaluate_by(dict.fromkeys(QRELS, 0), QRELS, RUN)[0]) == USUAL
    assert score(json.dumps(QRELS), json.dumps(LISTS)).metrics == pytest.approx(expected)
    result = score(TREC_QRELS, TREC_RUN)
    assert list(result.metrics)[:5] == [*USUAL, "accuracy"]
    assert "logits" not in result.error
    shown = command("compare", "truth.csv", "scores.csv", save("other", TREC_RUN)).out
    assert shown.index("ndcg@10") < shown.index("f1_macro")


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [("ndcg_cut.10", "ndcg@10"), ("P.10", "precision@10"), ("map_cut.5", "map_trec@5")],
)
def test_the_spellings_of_trec_eval_get_a_hint(theirs, ours):
    with pytest.raises(ValueError, match=f"Did you mean '{ours}'"):
        fm.evaluate(QRELS, RUN, theirs)


def test_errors_say_what_to_do(score):
    with pytest.raises(ValueError, match="dok_array"):
        fm.evaluate(QRELS, fm.dot_scores(np.eye(8), np.eye(8)))
    score("1\t3\t2\t88\n1\t4\t5\t89\n", "1,3,0.5\n", "--long").refused("has 4 columns")


def test_thousands_separators_are_doubted(score):
    with pytest.warns(fm.ReadingWarning, match="thousands"):
        fm.evaluate({"q": [1234]}, {"q": ["1,234"]}, "mrr")
    assert "thousands" in score("q 0 1,234 1\n", "q Q0 1234 1 0.5 tag\n").error
    with warnings.catch_warnings(action="error"):
        fm.evaluate({"q": ["1,234"]}, {"q": ["1,234", "1234"]}, "mrr")


def test_a_number_chooses_a_column_of_an_array(tmp_path):
    np.save(tmp_path / "truth.npy", [0, 1, 1, 0])
    np.save(tmp_path / "two.npy", [[0.9, 0.1], [0.2, 0.8], [0.6, 0.4], [0.5, 0.5]])
    for column, auc in (1, 0.75), (0, 0.25):
        sides = fm.read(tmp_path / "truth.npy", f"{tmp_path}/two.npy:{column}")
        assert fm.evaluate(*sides, "roc_auc")["roc_auc"] == auc
    with pytest.raises(ValueError, match=r"no column '2' to choose: .* of shape \(4, 2\)"):
        fm.read(tmp_path / "truth.npy", f"{tmp_path}/two.npy:2")
