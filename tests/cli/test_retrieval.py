"""The files of retrieval in any pairing, embeddings, and flat tables of candidates."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import pytrec_eval
from sklearn.metrics import roc_auc_score

import fastmetrics as fm
from tests.cli.conftest import save

pytestmark = pytest.mark.filterwarnings("always::UserWarning")

RNG = np.random.default_rng(0)
QUERIES = [str(query) for query in range(301, 313)]
DOCUMENTS = [str(2**64 + 7**power) for power in range(20)]
QRELS = {
    query: {str(document): int(RNG.integers(-1, 4)) for document in RNG.permutation(DOCUMENTS)[:7]}
    for query in QUERIES
}
# The scores have ties, and some are below the 0 that an absent cell would have.
RUN = {
    query: {str(document): RNG.integers(-4, 4) / 2 for document in RNG.permutation(DOCUMENTS)[:12]}
    for query in [*QUERIES[1:], "999"]
}
MEASURES = {
    "ndcg@10": "ndcg_cut_10",
    "ndcg": "ndcg",
    "precision@5": "P_5",
    "recall@15": "recall_15",
    "map_trec@10": "map_cut_10",
    "map": "map",
    "mrr": "recip_rank",
    "hit@1": "success_1",
    "r_precision": "Rprec",
}
ASKED = "--metrics", ",".join(MEASURES)


def trec_eval(qrels=QRELS, run=RUN, level=1):
    """Return the means that `trec_eval -c` gives."""
    evaluator = pytrec_eval.RelevanceEvaluator(qrels, set(MEASURES.values()), level)
    found = evaluator.evaluate(run).values()
    means = {ours: sum(one[its] for one in found) / len(qrels) for ours, its in MEASURES.items()}
    return pytest.approx(means)


def text(form, nested):
    """Return a line for each entry, in which each query's are best first as in trec_eval."""
    lines = []
    for query, values in nested.items():
        ranked = sorted(values, key=lambda document: (values[document], document), reverse=True)
        for rank, document in enumerate(ranked, 1):
            lines.append(form.format(q=query, d=document, r=rank, v=values[document]) + "\n")
    return "".join(lines)


TRUTHS = {
    "qrels": text("{q} 0 {d} {v}", QRELS),
    "tabs": text("{q}\t0\t{d}\t{v}", QRELS),
    "beir.tsv": "query-id\tcorpus-id\tscore\n" + text("{q}\t{d}\t{v}", QRELS),
    "qrels.json": json.dumps(QRELS),
    "indented.json": json.dumps(QRELS, indent=1),
}
RUNS = {
    "run": text("{q} Q0 {d} {r} {v} tag", RUN),
    "coded": text("{q} NF {d} {r} {v} 1", RUN),
    "untagged": text("{q} Q0 {d} {r} {v}", RUN),
    "extra": text("{q} Q0 {d} {r} {v} tag more 3", RUN),
    "ragged": text("{q} Q0 {d} {r} {v} tag", RUN).replace("tag", "tag and so on", 3),
    "marco.tsv": text("{q}\t{d}\t{r}", RUN),
    "colbert.tsv": text("{q}\t{d}\t{r}\t{v}", RUN),
    "marco.csv": "A title\n\n" + text('"{q}",{d},{r}.0', RUN),
    "run.json": json.dumps(RUN),
}


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize("truth", TRUTHS)
def test_any_pairing_is_trec_evals(score, truth, run):
    result = score(save(truth, TRUTHS[truth]), save(run, RUNS[run]), *ASKED)
    assert result.metrics == trec_eval()
    assert "warning" not in result.error.replace("warning: Ties decide", "")


@pytest.mark.parametrize("run", ["ragged", "marco.tsv"])
def test_min_grade_is_trec_evals_level(score, any_parser, run):
    assert score(TRUTHS["qrels"], RUNS[run], *ASKED, "--min-grade", 2).metrics == trec_eval(level=2)


def test_a_score_of_zero_ranks_above_an_absent_one(score):
    run = {query: {d: max(0.0, v) for d, v in values.items()} for query, values in RUN.items()}
    assert score(TRUTHS["qrels"], save("r.json", json.dumps(run)), *ASKED).metrics == trec_eval(
        run=run
    )


def test_python_reads_grades(command):
    truth, *runs = fm.read(
        save("t", TRUTHS["qrels"]), save("a", RUNS["run"]), save("b", RUNS["marco.tsv"])
    )
    for run in runs:
        assert dict(fm.evaluate(truth, run, list(MEASURES))) == trec_eval()
        assert dict(fm.evaluate(truth, run, list(MEASURES), min_grade=3)) == trec_eval(level=3)


@pytest.mark.parametrize(
    "form", ["{q} {d}", "{q},{d}", "{q} 0 {d} 1", "{q} Q0 {d} {r} -1.5 x", "{q}\t{d}\t{r}", None]
)
def test_exclusions_have_their_own_layout(score, form):
    seen = {query: dict.fromkeys(DOCUMENTS[:4], 1) for query in QUERIES}
    qrels, run = (
        {
            query: {d: v for d, v in values.items() if d not in DOCUMENTS[:4]}
            for query, values in nested.items()
        }
        for nested in (QRELS, RUN)
    )
    file = save("seen", text(form, seen)) if form else save("seen.json", json.dumps(seen))
    result = score(TRUTHS["beir.tsv"], RUNS["run"], *ASKED, "--exclude", file)
    assert result.metrics == trec_eval(qrels, run)


def test_ranks_need_no_order_but_must_have_no_gap(score):
    shuffled = "".join(RNG.permutation(RUNS["marco.tsv"].splitlines(keepends=True)))
    assert score(TRUTHS["qrels"], shuffled, *ASKED, "--long").metrics == trec_eval()
    score("1 0 10 1\n", "1 11 1\n1 10 3\n1 12 4\n").refused("ranks are missing")


def test_fields_with_two_readings_are_refused(score):
    run = "q Q0 a 1 0.9 x\nq Q0 b 2 0.8 x\n"
    score("q 0 a 2 0\nq 0 b 1 1\n", run).refused("KEY,LABEL,VALUE")
    score("q 0 a 1\n", run * 200 + "q Q0 Apollo 11 3 0.7 x\n").refused("line 401")


def test_bad_dicts(score):
    run = save("run.json", json.dumps(RUN))
    score(save("t.json", '{"q": {"a": 1, "b": "x"}}'), run).refused("'q'", "'b'", "not a number")
    score(save("t.json", '{"302": {"a": 1, "a": 2}}'), run).refused("two values")
    score(save("t.json", '{"q": {"a": 1}, "r": {"a": 1'), run).refused("cut short")
    frame = save("frame.json", pd.DataFrame({"cat": [0, 1] * 6, "dog": [1, 0] * 6}).to_json())
    assert "data frame" in score(frame, frame).error


def test_other_long_tables_have_grades_only_if_told(score):
    files = "user,item,rating\nu,a,1\nu,b,3\n", "user,item,score\nu,a,0.9\nu,b,0.1\n"
    flags = "--long", "--metrics", "ndcg@1"
    result = score(*files, *flags)
    assert result.metrics == {"ndcg@1": 1}
    assert "--min-grade" in result.error
    result = score(*files, *flags, "--min-grade", 1)
    assert result.metrics == pytest.approx({"ndcg@1": 1 / 3})
    assert not result.error
    with pytest.raises(ValueError, match=r"pass min_grade to fastmetrics\.read"):
        fm.evaluate(*fm.read("truth.csv", "scores.csv", long=True), "ndcg@1", min_grade=1)


def test_ties_and_empty_rows(score):
    files = np.array([[1, 0], [0, 0]]), np.ones((2, 2))
    for flags, right in ("", 0.5), ("--empty-rows skip", 1), ("--ties worst", 0.25):
        assert score(*files, "--metrics", "mrr@2", *flags.split()).metrics == {"mrr@2": right}


# Embeddings.

USERS = RNG.normal(size=(len(QUERIES), 4))
ITEMS = RNG.normal(size=(len(DOCUMENTS), 4))


def as_run(scores):
    return pd.DataFrame(scores, QUERIES, DOCUMENTS).to_dict("index")


def keyed(name, ids, vectors):
    """Save vectors with their ids, last first, in the layout that the name stands for."""
    wide = pd.DataFrame(vectors).add_prefix("e")
    table = pd.DataFrame({"qid": ids, "text": "a b", "embedding": vectors.tolist()})
    if name.endswith("wide.csv"):
        pd.concat([table.qid, wide], axis=1)[::-1].to_csv(name, index=False)
    elif name.endswith(".txt"):
        wide.set_axis(ids)[::-1].to_csv(name, sep=" ", header=False)
    elif name.endswith(".parquet"):
        table[::-1].to_parquet(name, index=False)
    elif name.endswith(".jsonl"):
        table[::-1].to_json(name, orient="records", lines=True)
    else:
        table[::-1].to_csv(name, index=False)
    return Path(name)


@pytest.mark.parametrize("suffix", ["wide.csv", ".txt", ".parquet", ".jsonl", ".csv"])
def test_keyed_embeddings_pair_with_qrels(score, suffix):
    files = TRUTHS["qrels"], keyed(f"q{suffix}", QUERIES, USERS)
    result = score(*files, "--items", keyed(f"d{suffix}", DOCUMENTS, ITEMS), *ASKED)
    assert result.metrics == trec_eval(run=as_run(USERS @ ITEMS.T))


def test_dimensions_go_by_their_names(score):
    files = TRUTHS["qrels"], keyed("qwide.csv", QUERIES, USERS), "--items", "dwide.csv", *ASKED
    items = pd.read_csv(keyed("dwide.csv", DOCUMENTS, ITEMS), dtype=str).iloc[:, ::-1]
    items.to_csv("dwide.csv", index=False)
    assert score(*files).metrics == trec_eval(run=as_run(USERS @ ITEMS.T))
    items.assign(e1="inf").to_csv("dwide.csv", index=False)
    score(*files).refused("dwide.csv has inf", "line 2, 'e1'")


def test_arrays_with_names_bias_and_cosine(score):
    bias = RNG.normal(size=len(ITEMS))
    flags = ["--items", save("d", ITEMS), "--bias", save("b", bias), "--cosine", *ASKED]
    score(TRUTHS["qrels"], USERS, *flags).refused("no embedding")
    flags += [
        "--query-names",
        save("q.txt", "\n".join(QUERIES)),
        "--label-names",
        ",".join(DOCUMENTS),
    ]
    users, items = (side / np.linalg.norm(side, axis=1, keepdims=True) for side in (USERS, ITEMS))
    assert score(TRUTHS["qrels"], USERS, *flags).metrics == trec_eval(
        run=as_run(users @ items.T + bias)
    )


def test_embeddings_beside_rows(score):
    truth = RNG.random((len(USERS), len(ITEMS))) < 0.3
    right = pytest.approx(dict(fm.evaluate(truth, USERS @ ITEMS.T, ["ndcg@5", "roc_auc_micro"])))
    flags = "--items", save("d", ITEMS), "--metrics", "ndcg@5,roc_auc_micro"
    lists = ["|".join(map(str, np.flatnonzero(row))) for row in truth]
    pairs = "".join(f"{row},{item}\n" for row, item in np.argwhere(truth))
    assert score(truth, USERS, *flags).metrics == right
    assert score("labels\n" + "\n".join(lists), USERS, *flags).metrics == right
    assert score("user,item\n" + pairs, USERS, *flags, "--long").metrics == right
    table = pd.DataFrame({"qid": QUERIES, "labels": lists}).to_csv(index=False)
    assert score(table, keyed("q.parquet", QUERIES, USERS), *flags, "--id", "qid").metrics == right
    score(truth, USERS[:, :3], *flags).refused("3 dimensions", "d.npy of 4")


def test_models_with_items_of_their_own(command):
    other = RNG.normal(size=ITEMS.shape)
    queries = keyed("a.csv", QUERIES, USERS), keyed("b.parquet", QUERIES, USERS)
    items = keyed("x.csv", DOCUMENTS, ITEMS), keyed("y.csv", DOCUMENTS[::-1], other[::-1])
    flags = "--items", items[0], "--items", items[1], *ASKED, "--json", "--bootstrap", 20
    found = command("compare", save("t", TRUTHS["qrels"]), *queries, *flags).metrics
    for model, vectors in ("a.csv", ITEMS), ("b.parquet", other):
        values = {
            name: own["value"] for name in found for own in found[name] if own["model"] == model
        }
        assert values == trec_eval(run=as_run(USERS @ vectors.T))


# Flat tables of candidates.

LINES = pd.DataFrame({"user": np.arange(120) % 15, "item": RNG.permutation(120)})
LINES["clicked"] = (np.arange(120) < 45).astype(int)
LINES["score"] = RNG.random(120) + 0.3 * LINES.clicked
LINES["weight"] = 1 + LINES.user % 4
LINES["region"] = np.where(LINES.user % 2, "north", "south")
AUCS = pd.Series(
    {user: roc_auc_score(own.clicked, own.score) for user, own in LINES.groupby("user")}
)
LINES = LINES.sample(frac=1, random_state=0)
GROUP_AUC = "--queries", "user", "--metrics", "roc_auc_samples", "--json"


def test_a_table_of_candidates(command):
    LINES.to_csv("t.csv", index=False)
    words = "score", "t.csv:clicked", "t.csv:score", *GROUP_AUC
    found = command(*words, "--bootstrap", 50, "--by", "t.csv:region", "--per-row", "rows.csv").json
    assert found["rows"] == 120
    assert "queries in 'user'" in found["reading"]
    assert found["metrics"]["roc_auc_samples"] == pytest.approx(AUCS.mean())
    assert found["groups"]["north"]["metrics"]["roc_auc_samples"] == pytest.approx(
        AUCS[1::2].mean()
    )
    by_user = pd.read_csv("rows.csv", index_col="query").roc_auc_samples
    np.testing.assert_allclose(by_user.sort_index(), AUCS)
    weighted = command(*words, "--weights", "t.csv:weight").metrics["roc_auc_samples"]
    assert weighted == pytest.approx(np.average(AUCS, weights=1 + AUCS.index % 4))
    command(*words, "--by", "t.csv:item").refused("t.csv:item", "within one query", "line")
    command(*words, "--weights", "t.csv:item").refused("differs within the query")
    read = fm.read("t.csv:clicked", "t.csv:score", queries="user")
    assert fm.evaluate(*read, "roc_auc_samples")["roc_auc_samples"] == pytest.approx(AUCS.mean())


def test_candidates_in_several_files(command):
    LINES[["user", "item", "clicked"]].to_csv("t.csv", index=False)
    LINES[["user", "score"]].to_parquet("a.parquet", index=False)
    words = "t.csv:clicked", "a.parquet", save("b", -LINES.score.to_numpy())
    standings = command("compare", *words, *GROUP_AUC, "--bootstrap", 20).metrics["roc_auc_samples"]
    assert [own["value"] for own in standings] == pytest.approx([AUCS.mean(), 1 - AUCS.mean()])
    command("score", "t.csv", "a.parquet", *GROUP_AUC).refused("t.csv:COLUMN")
    LINES.assign(item=LINES.item[::-1].to_numpy()).to_csv("s.csv", index=False)
    command("score", "t.csv:clicked", "s.csv:score", *GROUP_AUC).refused("'item'", "line 2")
    LINES.assign(score=LINES.score.mask(np.arange(120) == 70)).to_csv("s.csv", index=False)
    command("score", "t.csv:clicked", "s.csv:score", *GROUP_AUC).refused("line 72")


def test_unseen_items_as_negatives_are_doubted(command):
    LINES.to_csv("t.csv", index=False)
    words = "score", "t.csv:user,item,clicked", "t.csv:user,item,score", "--long", "--metrics"
    assert "--queries" in command(*words, "roc_auc_samples").error
    assert not command(*words, "ndcg@5,lrap,average_precision_samples").error
