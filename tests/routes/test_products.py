"""The routes give the reference's answer when a problem's scores are `dot_scores`."""

from unittest import mock

import numpy as np
import pytest

import fastmetrics as fm
from tests.routes import containers
from tests.routes.routes import ROUTES
from tests.routes.test_routes import EXAMPLES, draw_trial
from tests.support import always_shortlisting, switching_forms

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

_scores_as_usual = containers._scores


def _as_products(problem, columns):
    """Return the scores times the identity, which leaves every bit of them as it is."""
    scores = _scores_as_usual(problem, columns)
    return fm.dot_scores(scores, np.eye(problem.width, dtype=np.float32))


def _trials(route, folder):
    """Yield trials of finite dense scores, with only those metrics that may read shortlists."""
    for seed in range(4 * EXAMPLES):
        trial = draw_trial(route, seed, folder)
        problem = trial.problem
        metrics = [each for each in trial.metrics if "@" in each.name]
        if "top_k" in problem.options:
            metrics += [each for each in trial.metrics if each.family == "counts"]
        if metrics and problem.score_form == "array" and np.isfinite(problem.scores).all():
            yield trial._replace(metrics=metrics)


@pytest.mark.parametrize("route", ["one call", "evaluator", "slices", "rows", "kinds", "resamples"])
def test_a_route_gives_the_references_answer(route, tmp_path):
    with (
        mock.patch.object(containers, "_scores", _as_products),
        always_shortlisting(),
        switching_forms(np.random.default_rng(0), enabled=True),
    ):
        for trial in _trials(route, tmp_path):
            print(trial.problem, trial.names, sep="\n")
            for title, found, expected in ROUTES[route].run(trial):
                assert dict(found) == pytest.approx(expected, 1e-9, 1e-9, nan_ok=True), title
