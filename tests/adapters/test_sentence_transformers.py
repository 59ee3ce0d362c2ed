"""A real embedding model, from texts to graded metrics, beside pytrec_eval."""

import numpy as np
import pytest
import pytrec_eval
import scipy.sparse

import fastmetrics as fm
from tests.support import always_shortlisting

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
# The texts and their grades are model-written, for this test.
DOCUMENTS = [
    "Knead the dough, let it rise for an hour, and bake it in a hot oven.",
    "A sourdough starter needs fresh flour and water every day.",
    "The bakery on the corner sells out of rolls by nine.",
    "Take off the wheel, find the hole in the inner tube, and glue on a patch.",
    "Road tyres should be pumped up once a week.",
    "The city has painted new cycle lanes along the river.",
    "The pull of the moon raises the sea twice a day.",
    "At low water you can walk out to the island.",
    "An eclipse happens when the moon passes in front of the sun.",
    "Keep regular hours and a dark bedroom to fall asleep sooner.",
    "Coffee in the afternoon keeps many people awake at night.",
    "Bears spend the winter asleep in their dens.",
    "Put aside a fixed part of each pay cheque before you spend any.",
    "Interest compounds, so a small deposit grows over the years.",
    "The central bank left its rate unchanged on Thursday.",
    "Yellow leaves on a tomato plant often mean too much water.",
]
JUDGED = {
    "how do I make bread": {0: 3, 1: 2, 2: 1},
    "fixing a flat on my bike": {3: 3, 4: 1},
    "what causes tides": {6: 3, 7: 1},
    "I cannot sleep": {9: 3, 10: 2},
    "ways to save money": {12: 3, 13: 2, 14: 1},
    "where can I get breakfast": {2: 3, 10: 1},
    "problems in a vegetable garden": {15: 2},
}
EXCLUDED = [[1], [5], [], [11], [], [0], []]
NAMES = {"ndcg@3": "ndcg_cut_3", "recall@2": "recall_2", "map_trec@5": "map_cut_5"}


@pytest.mark.filterwarnings("ignore::fastmetrics.ReadingWarning")
def test_a_real_model_beside_pytrec_eval():
    sentence_transformers = pytest.importorskip("sentence_transformers")
    try:
        model = sentence_transformers.SentenceTransformer(MODEL, device="cpu")
    except OSError:
        pytest.skip(f"{MODEL} cannot be had")
    queries = model.encode(list(JUDGED), convert_to_tensor=True)
    documents = model.encode(DOCUMENTS, convert_to_tensor=True)
    cosines = model.similarity(queries, documents).tolist()

    grades = scipy.sparse.lil_array((len(JUDGED), len(DOCUMENTS)), dtype=np.int8)
    qrels, run = {}, {}
    for row, (query, judged) in enumerate(JUDGED.items()):
        grades[[row], list(judged)] = list(judged.values())
        kept = [column for column in range(len(DOCUMENTS)) if column not in EXCLUDED[row]]
        qrels[query] = {str(column): judged.get(column, 0) for column in kept}
        run[query] = {str(column): cosines[row][column] for column in kept}
    by_query = pytrec_eval.RelevanceEvaluator(qrels, set(NAMES.values())).evaluate(run).values()
    expected = [np.mean([each[name] for each in by_query]) for name in NAMES.values()]
    assert 0.5 < expected[0] < 1

    scores = fm.dot_scores(queries, documents, cosine=True)
    options = {"exclude": fm.label_lists(EXCLUDED), "min_grade": 1}
    whole_rows = fm.evaluate(grades, scores, list(NAMES), **options)
    with always_shortlisting():
        shortlists = fm.evaluate(grades, scores, list(NAMES), **options)
    for report in whole_rows, shortlists:
        assert list(report.values()) == pytest.approx(expected, abs=1e-12)
