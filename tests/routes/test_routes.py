"""Hold every route to the reference, and check that the problems reach everything."""

import functools
from unittest import mock

import numpy as np
import pytest
from hypothesis import settings

import fastmetrics as fm
from tests.routes import reference
from tests.routes.problem import (
    MANY_ROWS,
    MULTICLASS,
    TARGETS,
    TRUTH_AS_LISTS,
    chance,
    draw_problem,
)
from tests.routes.routes import ROUTES, Trial
from tests.support import always_renumbering, always_shortlisting, small_blocks, switching_forms

EXAMPLES = settings().max_examples
USUAL_EXAMPLES = 120

# A mix of options has some that no metric of the call reads, which is warned of.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def draw_trial(route, seed, folder=None):
    """Return a problem, and some of the metrics that the route with this name takes for it."""
    random = np.random.default_rng([seed, *route.encode()])
    while True:
        problem = draw_problem(random)
        # Families are left out whole, since a call without them may take another path.
        families = [family for family in reference.FAMILIES if chance(random, 0.6)]
        metrics = [
            metric
            for metric in reference.metrics_of(problem.target)
            if metric.family in families and ROUTES[route].takes(problem, metric)
        ]
        if metrics:
            return Trial(problem, metrics, random, folder)


@pytest.mark.parametrize("seed", range(EXAMPLES))
@pytest.mark.parametrize("route", ROUTES)
def test_a_route_gives_the_references_answer(route, seed, tmp_path):
    trial = draw_trial(route, seed, tmp_path)
    print(trial.problem, trial.names, sep="\n")
    with (
        small_blocks(chance(trial.random, 0.5)),
        always_renumbering(chance(trial.random, 0.3)),
        always_shortlisting(seed % 3 > 0),
        switching_forms(np.random.default_rng(seed), enabled=seed % 2 == 1),
    ):
        for title, found, expected in ROUTES[route].run(trial):
            assert dict(found) == pytest.approx(expected, rel=1e-9, abs=1e-9, nan_ok=True), title


def features(trial):
    """Return the names of everything that a trial has."""
    problem = trial.problem
    found = {
        f"truth as {problem.truth_form}",
        f"scores as {problem.score_form}",
        f"exclude as {problem.exclude_form}",
        f"declared by {problem.declared_by}",
        *problem.options,
        *(f"{option} by name" for option in problem.by_name),
        *trial.names,
    }
    is_ignoring = "ignore_index" in problem.options
    has = {
        "weights": problem.weights is not None,
        "exclude": problem.excluded is not None,
        "many rows": len(problem) == MANY_ROWS,
        "open names": problem.is_open and problem.names,
        "open ids": problem.is_open and not problem.names,
        "shuffled columns": problem.shuffles_columns,
        "shuffled numbered columns": problem.shuffles_columns and problem.names[0] == "p0",
        "an empty list of truth": (
            problem.truth_form in TRUTH_AS_LISTS and not problem.true.any(axis=1).all()
        ),
        "no prediction": problem.target == MULTICLASS and not problem.stored.any(axis=1).all(),
        "an ignored label in lists": is_ignoring and problem.truth_form in TRUTH_AS_LISTS,
        "a threshold for each label": np.ndim(problem.options.get("threshold")),
        "blank lists beside shuffled columns": problem.shuffles_columns and not problem.true.any(),
        "a row that excludes every open label": (
            problem.is_open and problem.excluded is not None and problem.excluded.all(axis=1).any()
        ),
        "infinite logits": np.isinf(problem.scores).any(),
    }
    return found | {name for name, is_there in has.items() if is_there}


@functools.cache
def reached_by(route):
    return set().union(*(features(draw_trial(route, seed)) for seed in range(USUAL_EXAMPLES)))


@pytest.mark.parametrize("route", ROUTES)
def test_each_route_meets_the_usual_options(route):
    wanted = {"weights", "exclude", "labels", "ignore_index", "from_logits", "infinite logits"}
    if route != "confusion matrix":
        wanted |= {"top_k", "a threshold for each label", "an empty list of truth"}
        wanted |= {"min_grade", "ties", "empty_rows"}
    if route != "device":
        wanted |= {"shuffled columns", "open names", "open ids"}
    if route not in ("device", "dask"):
        wanted |= {"no prediction", "scores as ranked", "scores as sparse"}
    assert wanted - reached_by(route) == set()


def test_some_route_meets_each_form_option_and_metric():
    wanted = {"many rows", "shuffled numbered columns", "an ignored label in lists"}
    wanted |= {"blank lists beside shuffled columns", "a row that excludes every open label"}
    wanted |= {"strict", "zero_division", "label_weight", "inverse_propensity"}
    for target, (truth_forms, score_forms) in TARGETS.items():
        wanted |= {f"truth as {form}" for form in truth_forms}
        wanted |= {f"scores as {form}" for form in score_forms}
        wanted |= {metric.name for metric in reference.metrics_of(target)}
    for form in ("sparse", "id lists", "name lists"):
        wanted.add(f"exclude as {form}")
    for option in ("num_classes", "label_names", "name to id", "id to name"):
        wanted.add(f"declared by {option}")
    for option in ("labels", "threshold", "label_weight", "inverse_propensity"):
        wanted.add(f"{option} by name")
    assert wanted - set().union(*map(reached_by, ROUTES)) == set()


def test_evaluators_meet_empty_batches_and_checkpoints(tmp_path):
    sizes = []
    update = fm.Evaluator.update

    def noting_sizes(evaluator, y_true, **others):
        sizes.append(y_true.shape[0] if hasattr(y_true, "shape") else len(y_true))
        update(evaluator, y_true, **others)

    with mock.patch.object(fm.Evaluator, "update", noting_sizes):
        for seed in range(8):
            list(ROUTES["evaluator"].run(draw_trial("evaluator", seed, tmp_path)))
    assert 0 in sizes
    assert (tmp_path / "checkpoint.npz").exists()
