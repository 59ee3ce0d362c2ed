"""What the released version, c5b3b43, offered and stored is still there."""

import argparse
import inspect
import json
import pickle

import pytest

import fastmetrics
import fastmetrics.sklearn
from fastmetrics._cli.flags import make_parser
from tests.support import ROOT, assert_values


def _parameters(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [
        [p.name, p.kind.name, "required" if p.default is p.empty else repr(p.default)]
        for p in parameters
        if p.name not in ("self", "origin")
    ]


def public_names():
    """The parameters of each function, class and method, or the value of a constant."""
    found = {}
    for module in fastmetrics, fastmetrics.chalearn, fastmetrics.sklearn:
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = value if isinstance(value, int) else _parameters(value)
            for member in dir(value) if inspect.isclass(value) else ():
                if not member.startswith("_"):
                    found[f"{path}.{member}"] = _parameters(getattr(value, member))
    return found


def flags():
    """The default of each command's flags."""
    (commands,) = (a for a in make_parser()._actions if isinstance(a, argparse._SubParsersAction))
    return {
        f"{command} {flag}": repr(action.default)
        for command, parser in commands.choices.items()
        for action in parser._actions
        for flag in action.option_strings or [action.dest]
    }


def released(what):
    return json.loads((ROOT / "tests/cases/released.json").read_text())[what]


def test_names_and_arguments():
    today = public_names()
    for name, then in released("names").items():
        if isinstance(then, int):
            assert today[name] == then
            continue
        assert [p for p in today[name] if p in then] == then, name
        for _, kind, default in (p for p in today[name] if p not in then):
            assert (kind, default != "required") == ("KEYWORD_ONLY", True), name


def test_options():
    evaluator = fastmetrics.Evaluator(**released("options"))
    evaluator.update([1, 0], [0.9, 0.8])
    assert evaluator.result()["accuracy"] == 0.5


def test_metric_names():
    names = released("metrics")
    report = fastmetrics.evaluate(
        [[1, 0], [0, 1]], [[0.9, 0.8], [0.3, 0.4]], names, inverse_propensity=[1, 2]
    )
    assert list(report) == names


def test_flags():
    today = {flag: default.replace("None", "False") for flag, default in flags().items()}
    for flag, default in released("flags").items():
        assert today[flag] == default.replace("None", "False"), flag


@pytest.fixture(scope="module")
def pickled():
    return pickle.loads((ROOT / "tests/cases/released.pickle").read_bytes())


def _arguments(pickled):
    options = {"sample_weight": pickled["weights"], "inverse_propensity": [1, 2, 3, 4]}
    return (pickled["truth"], pickled["scores"], released("metrics")), options


def test_pickled_results_open_whole(pickled):
    arguments, options = _arguments(pickled)
    today = fastmetrics.evaluate(*arguments, **options)
    for report in pickled["report"], pickled["evaluator"].result():
        assert_values(report, today)
        assert str(report) == str(today)
    assert pickled["confusion"] == fastmetrics.confusion(*arguments[:2])
    assert pickled["binned"].per_label["support"].tolist() == pickled["truth"].sum(0).tolist()
    assert pickled["classes"].per_label["f1"].mean() == pickled["classes"]["f1_macro"]
    assert type(pickled["curves"][0]) is fastmetrics.Curve
    assert type(pickled["comparison"]["f1"]) is fastmetrics.Comparison
    assert repr(pickled["scorer"]) == "scorer('f1_macro')"
    assert len(pickled["report"].plot(*arguments[:2]).axes) == 4


def test_seeded_intervals_stay_the_same(pickled):
    arguments, options = _arguments(pickled)
    today = fastmetrics.bootstrap(*arguments, resamples=50, seed=0, **options)
    assert list(today) == list(pickled["intervals"])
    for name, then in pickled["intervals"].items():
        assert tuple(today[name]) == pytest.approx(tuple(then), abs=1e-12), name
