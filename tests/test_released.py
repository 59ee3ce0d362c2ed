"""What the released version, c5b3b43, offered and stored is still there."""

import argparse
import inspect
import json

import fastmetrics
import fastmetrics.sklearn
from fastmetrics._cli.flags import make_parser
from tests.support import ROOT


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
    assert released("flags").items() <= flags().items()
