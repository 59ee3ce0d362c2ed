"""Give the generator's multilabel problems as flat lines, and hold them to the reference."""

import numpy as np
import pytest
from hypothesis import settings

import fastmetrics as fm
from tests.routes import reference
from tests.routes.problem import MULTILABEL, PADDING, chance, draw_problem
from tests.routes.reference import table_of
from tests.support import small_blocks, switching_forms

NEEDING_LABELS = {"labels", "top_k", "inverse_propensity", "label_weight"}

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def draw_matrices(random):
    """Return a problem of two dense matrices, in which no option tells the labels apart."""
    while True:
        problem = draw_problem(random)
        is_dense = (problem.truth_form, problem.score_form) == ("array", "array")
        if problem.target == MULTILABEL and is_dense:
            break
    for name in NEEDING_LABELS:
        problem.options.pop(name, None)
    if np.ndim(problem.options.get("threshold")):
        del problem.options["threshold"]
    return problem


def is_by_query(metric):
    if metric.name.startswith(("coverage@", "ps")):
        return False
    return metric.is_by_rank or metric.name.endswith("_samples") or metric.family == "order"


@pytest.mark.parametrize("seed", range(settings().max_examples // 2))
def test_flat_lines_give_the_references_means_over_rows(seed):
    random = np.random.default_rng(seed)
    problem = draw_matrices(random)
    metrics = list(filter(is_by_query, reference.metrics_of(MULTILABEL)))
    truth = problem.true if problem.grades is None else problem.grades
    if problem.padded is not None:
        truth = np.where(problem.padded, PADDING, truth)
    order = "F" if chance(random, 0.5) else "C"  # Either keeps the order within each query.
    rows = np.indices(truth.shape)[0].ravel(order)
    with small_blocks(chance(random, 0.5)), switching_forms(random, enabled=seed % 2 == 1):
        found = fm.evaluate(
            truth.ravel(order),
            problem.scores.ravel(order),
            [metric.name for metric in metrics],
            queries=rows,
            sample_weight=None if problem.weights is None else problem.weights[rows],
            exclude=None if problem.excluded is None else problem.excluded.ravel(order),
            **problem.options,
        )
    expected = reference.values(table_of(problem), metrics)
    assert dict(found) == pytest.approx(expected, rel=1e-9, abs=1e-9, nan_ok=True)
