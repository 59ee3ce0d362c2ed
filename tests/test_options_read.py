"""Options are declared once, and every function warns once of one that nothing in it reads."""

import dataclasses
import inspect
import re
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import fastmetrics as fm
from fastmetrics._inputs.options import Options, OptionValues, parse_options

TRUTH = np.array([[1, 0], [0, 1], [1, 1], [0, 0]] * 3)
SCORES = np.random.default_rng(0).random(TRUTH.shape)
FIELDS = {field.name for field in dataclasses.fields(Options)}


def test_the_type_of_the_keywords_has_every_option():
    assert OptionValues.__annotations__.keys() == FIELDS


def test_confusion_has_the_options_of_counts_with_their_defaults():
    parameters = inspect.signature(fm.confusion).parameters
    others = {"y_true", "y_score", "sample_weight", "exclude"}
    defaults = {name: parameters[name].default for name in parameters.keys() - others}
    assert FIELDS - defaults.keys() == {
        "bins",
        "empty_rows",
        "inverse_propensity",
        "label_weight",
        "soft_labels",
    }
    parsed = parse_options(**defaults)
    assert parsed.threshold.is_default
    for name in defaults.keys() - {"threshold"}:
        assert getattr(parsed, name) == getattr(Options(), name), name


def test_the_docs_list_every_option():
    text = (Path(__file__).parents[1] / "docs" / "inputs.md").read_text(encoding="utf-8")
    table = text.partition("| option | default | meaning |")[2].partition("\n\n")[0]
    first_cells = " ".join(re.findall(r"^\|([^|]*)\|", table, re.MULTILINE))
    listed = set(re.findall(r"`(\w+)`", first_cells))
    assert listed == FIELDS | {"sample_weight", "exclude", "queries", "zero_division"}


def _streamed(metrics, **options):
    evaluator = fm.Evaluator(metrics, **options)
    for _ in range(2):
        evaluator.update(TRUTH, SCORES)
        evaluator.result()


def _plotted(metrics, **options):
    pytest.importorskip("jinja2")
    fm.evaluate(TRUTH, SCORES, metrics, **options).to_html("page.html", TRUTH, SCORES)


# Each function with a metric that reads `labels`, and not `label_weight`.
CALLS = {
    "evaluate": partial(fm.evaluate, TRUTH, SCORES, "f1"),
    "evaluate_by": partial(fm.evaluate_by, [0, 1] * 6, TRUTH, SCORES, "f1"),
    "evaluate_by_label": partial(fm.evaluate_by_label, [0, 1], TRUTH, SCORES, ["f1", "brier"]),
    "evaluate_rows": partial(fm.evaluate_rows, TRUTH, SCORES, "f1_samples"),
    "confusion_matrix": partial(fm.confusion_matrix, TRUTH[:, 0], SCORES),
    "bootstrap": partial(fm.bootstrap, TRUTH, SCORES, "f1", resamples=3),
    "delong": partial(fm.bootstrap, TRUTH, SCORES, ["roc_auc", "roc_auc_micro"], method="delong"),
    "compare": partial(fm.compare, TRUTH, SCORES, 1 - SCORES, "f1", resamples=3),
    "compare by delong": partial(fm.compare, TRUTH, SCORES, 1 - SCORES, method="delong"),
    "Evaluator": partial(_streamed, "f1"),
    "to_html": partial(_plotted, "f1"),
}


def _warnings_of(call, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call(**options)
    return [str(each.message) for each in caught if each.category is UserWarning]


@pytest.mark.parametrize("name", CALLS)
def test_an_unread_option_gets_one_warning(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (said,) = _warnings_of(CALLS[name], labels=[0, 1], label_weight=[1, 2])
    assert "label_weight" in said
    assert "changes nothing" in said


@pytest.mark.parametrize(
    ("call", "options"),
    [
        (partial(fm.confusion, TRUTH[:, 0], SCORES), {"threshold": 0.3}),
        (partial(fm.curves, TRUTH, SCORES), {"threshold": 0.3}),
        (partial(fm.tune_thresholds, TRUTH, SCORES), {"label_weight": [1, 2], "strict": True}),
    ],
)
def test_functions_without_metrics_warn_too(call, options):
    (said,) = _warnings_of(call, **options)
    assert next(iter(options)) in said
