"""`Confusion` and `Report` as values."""

import pickle

import numpy as np
import pytest

import fastmetrics as fm
from fastmetrics._families.catalog import all_names

TRUTH, SCORES = [[1, 0, 0], [1, 1, 0]], [[0.9, 0.6, 0.1], [0.2, 0.8, 0.1]]


@pytest.mark.parametrize("name", [name for name in all_names() if hasattr(fm.Confusion, name)])
def test_methods_equal_the_catalog(name):
    assert getattr(fm.confusion(TRUTH, SCORES), name)() == fm.evaluate(TRUTH, SCORES, [name])[name]


def test_averages_and_zero_division():
    counts = fm.confusion(TRUTH, SCORES)
    np.testing.assert_array_equal(counts.recall(None, zero_division=np.nan), [0.5, 1, np.nan])
    assert counts.recall(zero_division=np.nan) == 0.75
    assert counts.fbeta(0, "micro") == counts.precision("micro") == 2 / 3
    with pytest.raises(ValueError, match="average must be one of"):
        counts.f1("mean")


def test_results_are_read_only():
    counts, report = fm.confusion(TRUTH, SCORES), fm.evaluate(TRUTH, SCORES)
    for array in counts.tp, report.per_label["f1"]:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 5
    with pytest.raises(TypeError):
        report["accuracy"] = 1.0


def test_results_pickle():
    counts, report = fm.confusion(TRUTH, SCORES), fm.evaluate(TRUTH, SCORES)
    assert pickle.loads(pickle.dumps(counts)) == counts
    assert str(pickle.loads(pickle.dumps(report))) == str(report)


def test_class_ids_grow_when_added():
    parts = [([0, 1], [0, 0]), ([3], [3]), ([0, 1, 3], [0, 0, 3])]
    first, second, whole = (fm.confusion(*part, task="multiclass") for part in parts)
    assert first + second == second + first == whole


def test_unlike_counts_do_not_add():
    with pytest.raises(ValueError, match="over 3 and 2 labels"):
        fm.confusion(TRUTH, SCORES) + fm.confusion(np.eye(2), np.eye(2))
    with pytest.raises(ValueError, match="task differs"):
        fm.confusion(TRUTH, SCORES) + fm.confusion([0, 1], SCORES)


def test_a_report_counts_undefined_labels():
    report = fm.evaluate(TRUTH, SCORES, ["recall", "accuracy"])
    assert dict(report.undefined) == {"recall": 1}
    assert "recall: undefined (0/0) for 1 label, taken as 0." in str(report)
    assert report.to_pandas()["support"].tolist() == [2, 1, 0]
    assert report.to_dict() == {"recall": 0.5, "accuracy": 4 / 6}


def test_names_stay_text():
    report = fm.evaluate(TRUTH, SCORES, {"<i>": "f1"}, label_names=["<b>", "a\nb", "\x1b[2J"])
    assert "&lt;b&gt;" in report._repr_html_()
    assert "<i>" not in report._repr_html_()
    assert r"a\nb" in str(report)
    assert "\x1b" not in str(report)
