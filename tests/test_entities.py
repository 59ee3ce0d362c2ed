"""Entity metrics equal a naive reference and seqeval, on every route."""

import pickle
from types import SimpleNamespace

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from seqeval import metrics as seqeval
from sklearn import metrics as sk

import fastmetrics as fm
from fastmetrics.huggingface import compute_metrics
from tests import naive

STEMS = ["precision", "recall", "f1"]
ENTITY = [f"entity_{stem}{suffix}" for stem in STEMS for suffix in ("", "_macro", "_weighted")]
NAMES = [*ENTITY, "accuracy"]
TYPES = ["PER", "LOC", "work-of-art"]


def tags_of(prefixes):
    return ["O", *(f"{prefix}-{type_}" for type_ in TYPES for prefix in prefixes)]


TAGS = tags_of("BIES")


def padded(seed=0, tags=TAGS, sequences=40, tokens=9):
    """Ids of which some are -100, also within entities, and predictions that are mostly right."""
    random = np.random.default_rng(seed)
    shape = (sequences, tokens)
    truth = random.integers(0, len(tags), shape) * (random.random(shape) < 0.7)
    guesses = np.where(random.random(shape) < 0.8, truth, random.integers(0, len(tags), shape))
    truth[random.random(shape) < 0.25] = -100
    truth[3] = -100
    return truth, guesses


def named(truth, guesses, tags=TAGS):
    return [
        [[tags[id_] for id_ in row[true != -100]] for row, true in zip(side, truth, strict=True)]
        for side in (truth, guesses)
    ]


def expected(truth, guesses, weights=None):
    return pytest.approx({name: naive.of_tags(name, truth, guesses, weights) for name in NAMES})


IDS = {"label_names": TAGS, "ignore_index": -100}


@pytest.mark.filterwarnings("ignore:.*ill-defined")
@pytest.mark.parametrize("prefixes", ["BI", "I", "IE", "BIES", "BILU"])
def test_seqeval_agrees(prefixes):
    tags = tags_of(prefixes)
    sides = named(*padded(1, tags), tags)
    report = fm.evaluate(*sides, NAMES)
    assert dict(report) == expected(*sides)
    # Unless it is strict, seqeval knows L and U only as E and S.
    letters = {"L": "E", "U": "S"}
    sides = [[[letters.get(tag[0], tag[0]) + tag[1:] for tag in row] for row in s] for s in sides]
    assert report["accuracy"] == pytest.approx(seqeval.accuracy_score(*sides))
    for stem in STEMS:
        score = getattr(seqeval, f"{stem}_score")
        assert report[f"entity_{stem}"] == pytest.approx(score(*sides))
        assert report.per_label[f"entity_{stem}"] == pytest.approx(score(*sides, average=None))
        for average in ("macro", "weighted"):
            assert report[f"entity_{stem}_{average}"] == pytest.approx(
                score(*sides, average=average)
            )
    assert report.label_names == tuple(sorted(TYPES))


def test_an_entity_passes_over_ignored_tokens_and_ends_with_its_sequence():
    truth = [[1, -100, 2], [2, 0, -100]]
    options = {"label_names": ["O", "B-X", "I-X"], "ignore_index": -100}
    report = fm.evaluate(truth, [[1, 0, 2], [1, 0, 7]], ["entity_f1"], **options)
    assert report["entity_f1"] == 1
    assert report.per_label["support"].tolist() == [2]
    assert report.reading.startswith("tagging: 2 sequences (2 tokens ignored), 1 type of entity;")


def test_count_metrics_are_over_tokens():
    sides = named(*padded())
    flat = [np.concatenate(side) for side in sides]
    report = fm.evaluate(*sides, ["entity_f1", "f1_macro", "mcc", "kappa"], labels=["PER"])
    assert report["f1_macro"] == pytest.approx(sk.f1_score(*flat, average="macro"))
    assert report["mcc"] == pytest.approx(sk.matthews_corrcoef(*flat))
    assert report["kappa"] == pytest.approx(sk.cohen_kappa_score(*flat))
    assert report["entity_f1"] == report.per_label["entity_f1"][report.label_names.index("PER")]


@pytest.mark.parametrize(
    "container",
    [
        tuple,
        pd.Series,
        pl.Series,
        pa.array,
        lambda rows: pa.table({"tags": pa.chunked_array([rows[:9], rows[9:]])}),
        lambda rows: pl.DataFrame({"tags": [["O"], *rows]}).cast(pl.List(pl.Categorical))[1:],
        lambda rows: pa.array(rows).to_pandas(),
    ],
)
def test_columns_of_lists(container):
    truth, guesses = named(*padded())
    found = fm.evaluate(container(truth), container(guesses), NAMES)
    assert dict(found) == expected(truth, guesses)


@pytest.mark.parametrize("has_logits", [False, True])
@pytest.mark.parametrize(
    "container", [np.asarray, torch.tensor, np.ndarray.tolist, list, lambda x: da.from_array(x, 7)]
)
def test_ids_and_logits(container, has_logits):
    truth, guesses = padded()
    scores = np.eye(len(TAGS))[guesses] - 3 if has_logits else guesses
    weights = np.arange(len(truth)) % 4 / 3
    found = fm.evaluate(container(truth), container(scores), NAMES, sample_weight=weights, **IDS)
    assert dict(found) == expected(*named(truth, guesses), weights)


@pytest.mark.parametrize("container", [np.asarray, np.ndarray.tolist])
def test_tags_along_the_second_axis(container):
    truth, guesses = padded(tokens=len(TAGS))
    logits = np.eye(len(TAGS))[guesses].transpose(0, 2, 1)
    found = fm.evaluate(truth, container(logits), NAMES, label_axis=1, **IDS)
    assert dict(found) == expected(*named(truth, guesses))


def test_a_scorer_reads_predict():
    truth, guesses = named(*padded())
    found = fm.scorer("entity_f1")(SimpleNamespace(predict=lambda _: guesses), None, truth)
    assert found == pytest.approx(naive.of_tags("entity_f1", truth, guesses))


def test_a_stream_gains_types_and_survives_merges_and_checkpoints(tmp_path):
    truth, guesses = named(*padded())
    batches = [([["O"], []], [["O"], []]), ([["B-Z", "O"]], [["B-Z", "B-A"]]), (truth, guesses)]
    total = fm.Evaluator(NAMES)
    seen = ([], [])
    for batch in batches:
        other = fm.Evaluator(NAMES)
        other.update(*batch)
        total.merge(pickle.loads(pickle.dumps(other)))
        total.save(tmp_path / "run.npz")
        total = fm.Evaluator.load(tmp_path / "run.npz")
        total.update(*batch)
        seen = tuple(earlier + 2 * side for earlier, side in zip(seen, batch, strict=True))
        assert dict(pickle.loads(pickle.dumps(total.result()))) == expected(*seen)
    assert total.result().label_names == ("A", "LOC", "PER", "Z", "work-of-art")


def test_a_stream_of_as_many_tokens_as_types():
    truth, guesses = padded(tokens=len(TYPES))
    evaluator = fm.Evaluator(NAMES, **IDS)
    for rows in np.split(np.arange(len(truth)), 4):
        evaluator.update(truth[rows], guesses[rows])
    assert dict(evaluator.result()) == expected(*named(truth, guesses))


def rows_of(side, rows):
    return [side[row] for row in rows]


@pytest.mark.parametrize("form", ["names", "ids", "dask"])
def test_slices_and_resamples_are_of_sequences(form):
    ids = padded()
    truth, guesses = named(*ids)
    sides = {"names": (truth, guesses), "ids": ids, "dask": [da.from_array(x, 7) for x in ids]}[
        form
    ]
    weights = 1 + np.arange(40) % 3
    options = {"sample_weight": weights} | ({} if form == "names" else IDS)
    groups = np.arange(40) % 13
    for key, report in fm.evaluate_by(groups, *sides, NAMES, **options).items():
        rows = np.flatnonzero(groups == key)
        assert dict(report) == expected(rows_of(truth, rows), rows_of(guesses, rows), weights[rows])

    draws = np.random.default_rng(0).integers(0, 40, (50, 40))
    for name, interval in fm.bootstrap(*sides, NAMES, resamples=draws, **options).items():
        values = [
            naive.of_tags(name, rows_of(truth, rows), rows_of(guesses, rows), weights[rows])
            for rows in draws
        ]
        assert [interval.low, interval.high] == pytest.approx(np.quantile(values, [0.025, 0.975]))


@pytest.mark.filterwarnings("ignore::fastmetrics.ReadingWarning")
def test_compare_models_that_predict_other_types():
    truth, first = named(*padded())
    second = [["B-NEW", *row[1:]] if row else [] for row in first]
    for name, found in fm.compare(truth, first, second, NAMES, resamples=50, seed=0).items():
        difference = naive.of_tags(name, truth, second) - naive.of_tags(name, truth, first)
        assert found.difference == pytest.approx(difference)


def test_a_table_of_columns_of_tags():
    truth, guesses = named(*padded())
    frame = pl.DataFrame({"tags": truth, "crf": guesses, "half": np.arange(40) // 20})
    found = fm.table("tags", ["crf"], ["entity_f1"], data=frame, by="half").to_pandas()
    assert found["value"][1] == pytest.approx(naive.of_tags("entity_f1", truth[20:], guesses[20:]))
    assert found["positives"][1] == sum(len(naive.entities_of(row)) for row in truth[20:])
    with pytest.raises(ValueError, match=r"Sequence 0 has length .* in .*reversed"):
        fm.table(truth, {"crf": guesses, "reversed": guesses[::-1]}, ["entity_f1"])


@pytest.mark.parametrize("has_logits", [False, True])
def test_what_a_trainer_passes(has_logits):
    truth, guesses = padded()
    scores = np.eye(len(TAGS), dtype=np.float32)[guesses] if has_logits else guesses
    compute = compute_metrics(NAMES, label_names=dict(enumerate(TAGS)), per_label=True)
    whole = compute((scores, truth))
    assert {name: whole[name] for name in NAMES} == expected(*named(truth, guesses))
    assert "entity_f1/PER" in whole
    compute((torch.tensor(scores[:9]), torch.tensor(truth[:9])), compute_result=False)
    assert compute((torch.tensor(scores[9:]), torch.tensor(truth[9:]))) == whole


ONE = [["O"], ["B-X", "O"]]
TWO_TAGS = {"label_names": ["O", "B-X"]}


@pytest.mark.parametrize(
    ("truth", "guesses", "options", "message"),
    [
        (
            ONE,
            [["O"], ["O", "PER"]],
            {},
            "'PER' at token 1 of sequence 1. A tag is O, or one of B-",
        ),
        (ONE, [["O"], ["O", "M-X"]], {}, "'M-X' at token 1 of sequence 1"),
        (ONE, [["O", "O"], ["O"]], {}, "Sequence 0 has length 1 in y_true, and 2 in y_score"),
        (ONE, [["O"], ["O", None]], {}, "None in sequence 1"),
        (ONE, pl.Series([["O"], ["O", None]]), {}, "None in sequence 1"),
        (ONE, pa.array([["O"], None]), {}, "None at row 1"),
        (ONE, [["O"], None], {}, "None at row 1"),
        (ONE, [["O"], ["O", "B-Y"]], TWO_TAGS, "'B-Y', which is not among label_names: 'O', 'B-X'"),
        (["O", "B-X"], ["O", "O"], {}, "Wrap a single sequence in a list"),
        (np.zeros(2), np.zeros(2), TWO_TAGS, "Wrap a single sequence in a list"),
        ([[0, 1]], [[0, 1]], {}, "label_names"),
        ([[0, -100]], [[0, 1]], TWO_TAGS, "ignore_index=-100"),
        ([[0, 1]], [[0, 0.5]], TWO_TAGS, "0.5 at token 1"),
        ([[0, 1]], [[0, 2]], TWO_TAGS, "from 0 to 1"),
        ([[0, 1]], np.zeros((1, 2, 3)), TWO_TAGS, "3 scores for each token"),
        ([[0, 1]], np.array([[[0, 1], [0, np.nan]]]), TWO_TAGS, "NaN at token 1"),
        ([[0, 1]], [[0, 1]], {"label_names": ["LABEL_0", "LABEL_1"]}, "'LABEL_1'. A tag is O"),
        (ONE, ONE, {"ignore_index": 0}, "needs label_names"),
        (ONE, ONE, {"labels": [0]}, "by name"),
        (ONE, ONE, {"sample_weight": [1, -1]}, "at row 1"),
        (ONE, ONE, {"top_k": 1}, "cannot go with sequences"),
        (ONE, ONE, {"queries": [0, 1]}, "cannot go with sequences"),
        (ONE, ONE, {"nan_policy": "omit"}, "cannot go with sequences"),
        ([0, 1], [0, 1], {"task": "binary"}, "for the tagging task"),
    ],
)
def test_errors_name_the_cause(truth, guesses, options, message):
    with pytest.raises(ValueError, match=message):
        fm.evaluate(truth, guesses, ["entity_f1"], **options)


def test_what_tags_do_not_have_is_refused():
    with pytest.raises(ValueError, match="For log_loss, score the tokens as rows"):
        fm.evaluate(ONE, ONE, ["entity_f1", "log_loss"])
    with pytest.raises(ValueError, match="no value of its own"):
        fm.evaluate_rows(ONE, ONE, ["accuracy"], task="tagging")
    with pytest.raises(ValueError, match="no kinds"):
        fm.evaluate_by_label({"X": "a"}, ONE, ONE, ["entity_f1"])
    for function in fm.confusion, fm.curves, fm.tune_thresholds, fm.confusion_matrix:
        with pytest.raises(ValueError, match=r"tag"):
            function(ONE, ONE, task="tagging")
