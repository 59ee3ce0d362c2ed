"""A pytest plugin that puts our functions in place of scikit-learn's, to run its own tests."""

import sklearn.metrics

import fastmetrics.sklearn
from fastmetrics.sklearn._handover import calls, handed_over


def pytest_configure(config):
    for module in sklearn.metrics, sklearn.metrics._classification, sklearn.metrics._ranking:
        for name in fastmetrics.sklearn._OWN_NAMES:
            if hasattr(module, name):
                setattr(module, name, getattr(fastmetrics.sklearn, name))


def pytest_terminal_summary(terminalreporter):
    for name in fastmetrics.sklearn._OWN_NAMES:
        ours = calls[name] - handed_over[name]
        terminalreporter.line(
            f"{name:<40}{ours:>7,} on our kernels{handed_over[name]:>6,} handed over"
        )
    ours = calls.total() - handed_over.total()
    terminalreporter.line(f"In all: {ours} on our kernels, {handed_over.total()} handed over")
