"""Dicts by query, against pytrec_eval and against the same data in TREC's files."""

import numpy as np
import pytest

import fastmetrics as fm

MEASURES = {
    "ndcg@5": "ndcg_cut_5",
    "precision@5": "P_5",
    "recall@5": "recall_5",
    "map_trec@5": "map_cut_5",
    "mrr": "recip_rank",
    "map": "map",
    "ndcg": "ndcg",
    "r_precision": "Rprec",
}
NAMES = list(MEASURES)
pytestmark = pytest.mark.filterwarnings("ignore:.*Ties decide")


def judged(seed=0):
    """Return grades, and a run with ties. As text, the documents 9 and 10 are in another order."""
    random = np.random.default_rng(seed)
    qrels, run = {}, {}
    for query in random.permutation(30).tolist():
        documents = random.choice(25, 8, replace=False).tolist()
        qrels[str(query)] = {str(name): int(random.integers(0, 4)) for name in documents}
        documents = random.choice(25, 15, replace=False).tolist()
        run[str(query)] = {str(name): int(random.integers(-4, 5)) / 2 for name in documents}
    return qrels, dict(sorted(run.items()))


def test_each_query_has_the_values_of_pytrec_eval():
    pytrec_eval = pytest.importorskip("pytrec_eval")
    qrels, run = judged()
    for options in {}, {"min_grade": 2}:
        level = options.get("min_grade", 1)
        peer = pytrec_eval.RelevanceEvaluator(qrels, set(MEASURES.values()), level).evaluate(run)
        found = fm.evaluate_rows(qrels, run, NAMES, **options)
        assert found.queries == list(qrels)
        for name, measure in MEASURES.items():
            assert found[name] == pytest.approx([peer[query][measure] for query in qrels])


def test_a_tie_goes_to_the_later_name_and_numbers_are_matched_as_text():
    assert fm.evaluate({7: {9: 1}}, {"7": {"10": 0.5, "9": 0.5}}, "hit@1")["hit@1"] == 1
    assert fm.evaluate({7: [10]}, {7: {10: 0.5, 9: 0.5}}, "hit@1")["hit@1"] == 0
    assert fm.evaluate({7: {2**70}}, {7: [2**70, 2**70 + 1]}, "hit@1")["hit@1"] == 1


def test_the_truth_says_which_queries_count():
    qrels = {"a": {"x": 1}, "b": {"y": 1}}
    with pytest.warns(UserWarning) as caught:  # noqa: PT030
        report = fm.evaluate(qrels, {"c": {"z": 2.0}, "a": {"x": 1.0}}, "hit@1")
    assert report["hit@1"] == 0.5
    assert [str(warning.message) for warning in caught] == list(report.notes)
    assert "left out 1 keys that the truth lacks: 'c'" in report.notes[0]
    assert "no entry for 1 of the truth's keys" in report.notes[1]


def test_exclude_takes_documents_out_of_both_sides():
    qrels, run = judged()
    seen = {query: ["3", "4", "unknown"] for query in list(qrels)[:20]}
    kept = [
        {
            query: {name: value for name, value in row.items() if name not in seen.get(query, ())}
            for query, row in side.items()
        }
        for side in (qrels, run)
    ]
    expected = pytest.approx(fm.evaluate(*kept, NAMES).to_dict())
    valued = {query: dict.fromkeys(row, 5) | {"7": 0} for query, row in seen.items()}
    for exclude in seen, valued:
        assert fm.evaluate(qrels, run, NAMES, exclude=exclude).to_dict() == expected
    with pytest.warns(fm.ReadingWarning, match="excludes nothing"):
        fm.evaluate(qrels, run, NAMES, exclude={"other": ["3"]})


def test_weights_slices_and_groups_go_by_query():
    qrels, run = judged()
    rows = fm.evaluate_rows(qrels, run, "ndcg@5")["ndcg@5"]
    by_key = {number: number % 3 for number in range(40)}
    in_order = np.array([int(query) % 3 for query in qrels])
    weighted = fm.evaluate(qrels, run, "ndcg@5", sample_weight=by_key)
    assert weighted["ndcg@5"] == pytest.approx(np.average(rows, weights=in_order))
    for key, report in fm.evaluate_by(by_key, qrels, run, "ndcg@5").items():
        assert report["ndcg@5"] == pytest.approx(rows[in_order == key].mean())
    found, expected = (
        fm.bootstrap(qrels, run, "ndcg@5", stratify=strata, seed=0, resamples=100)["ndcg@5"]
        for strata in (by_key, in_order)
    )
    assert tuple(found) == tuple(expected)


def test_models_with_other_documents_are_compared():
    qrels, first = judged()
    second = {query: row | {f"new {query}": 1.5} for query, row in judged(1)[1].items()}
    found = fm.compare(qrels, first, second, NAMES, seed=0, resamples=100, exclude={"3": ["4"]})
    a, b = (fm.evaluate(qrels, run, NAMES, exclude={"3": ["4"]}) for run in (first, second))
    for name in NAMES:
        assert found[name].difference == pytest.approx(b[name] - a[name])


def test_a_stream_of_dicts_equals_one_call(tmp_path):
    qrels, run = judged()
    names = [*NAMES, "f1_macro"]
    evaluator = fm.Evaluator(names, threshold=1)
    for query in qrels:
        evaluator.update({query: qrels[query]}, {query: run[query]})
        if query == "7":
            evaluator.save(tmp_path / "run.npz")
            evaluator = fm.Evaluator.load(tmp_path / "run.npz")
    evaluator.update({}, {})
    expected = fm.evaluate(qrels, run, names, threshold=1)
    assert evaluator.result().to_dict() == pytest.approx(expected.to_dict())


def test_dicts_give_what_their_files_give(tmp_path):
    qrels, run = judged()
    for name, side, form in ("qrels", qrels, "{} 0 {} {}\n"), ("run", run, "{} Q0 {} 0 {} x\n"):
        cells = [(query, *cell) for query, row in side.items() for cell in row.items()]
        (tmp_path / name).write_text("".join(form.format(*cell) for cell in cells))
    names = ["precision@5", "map_trec@5", "r_precision"]
    expected = fm.evaluate(*fm.read(tmp_path / "qrels", tmp_path / "run"), names)
    assert fm.evaluate(qrels, run, names).to_dict() == pytest.approx(expected.to_dict())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y_score": [[0.5]]}, "y_true is a dict by query, but y_score is not"),
        ({"y_true": [[1]]}, "y_score is a dict by query, but y_true is not"),
        ({"y_score": {"z": {"a": 1}}}, "none of the truth's keys"),
        ({"y_score": {"q": {"a": np.nan}}}, "NaN for the query 'q' and the document 'a'"),
        ({"y_true": {"q": {"a": None}}}, "NaN for the query 'q' and the document 'a'"),
        ({"y_true": {"q": {"a": np.inf}}}, "inf for the query 'q' and the document 'a'"),
        ({"y_true": {"q": {"a": "1"}}}, "'1' for the query 'q' and the document 'a'"),
        ({"y_true": {"q": "a"}}, "has 'a' for the query 'q'"),
        ({"y_true": {"q": {"a": 1}, "r": ["a"]}}, "some queries of each form"),
        ({"y_true": {"q": {1: 1, "1": 2}}}, "as a number and as text"),
        ({"y_true": {1: {}, "1": {}}}, "as a number and as text"),
        ({"y_score": {"q": {"a", "b"}}}, "has no order"),
        ({"y_score": {"q": [("a", 0.5)]}}, "as a document"),
        ({"y_score": {"q": [0.5]}}, "as a document"),
        ({"sample_weight": {"r": 1}}, "no value for the truth's queries 'q'"),
        ({"queries": ["q"]}, "a row for each query already"),
    ],
)
def test_bad_dicts_are_refused_with_their_cause(changes, message):
    given = {"y_true": {"q": {"a": 1}}, "y_score": {"q": {"a": 0.5}}, "metrics": "hit@1"}
    with pytest.raises(ValueError, match=message):
        fm.evaluate(**(given | changes))
