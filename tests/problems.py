"""Small problems with every option, for tests that cover the whole catalog."""

import numpy as np
import scipy.sparse
from hypothesis import strategies as st

from fastmetrics._families.catalog import all_names, lookup
from tests.support import randoms, some_weights, tied_scores

TASKS = ["binary", "multiclass", "multilabel"]
FORMS = ["C", "C", "F", "sparse truth", "sparse scores", "both sparse"]


def names_for(task):
    return [name for name in all_names() if task in lookup(name).plan.tasks.get(name, TASKS)]


@st.composite
def problems(draw):
    random, task = draw(randoms), draw(st.sampled_from(TASKS))
    rows, labels = draw(st.integers(2, 40)), 1 if task == "binary" else draw(st.integers(2, 7))
    scores = tied_scores(random, (rows, labels))
    options = {"task": task, "nan_policy": "omit", "from_logits": draw(st.booleans())}
    options["inverse_propensity"] = 1 + random.random(labels)
    if not options["from_logits"]:
        scores = scores.clip(0, 1)
    if task == "multiclass":
        truth = random.integers(0, labels, rows)
        options["ignore_index"] = draw(st.sampled_from([None, -1, 0]))
    else:
        truth = (random.random(scores.shape) < draw(st.sampled_from([0.05, 0.5]))).astype(int)
        options["ignore_index"] = draw(st.sampled_from([None, None, -1, -1, 0]))
        options["threshold"], options["strict"] = draw(st.sampled_from([0.3, 1.0])), rows % 2 == 0
    if options["ignore_index"] is not None:
        truth[random.random(truth.shape) < 0.15] = options["ignore_index"]
    if draw(st.booleans()):
        scores[random.random(scores.shape) < 0.02] = np.nan
    else:
        del options["nan_policy"]
        truth = truth.astype(np.int8)
    weights = some_weights(random, rows) if draw(st.booleans()) else np.ones(rows)
    truth[0], scores[0], weights[0] = 1, 0.75, 1  # something is always left to score
    return truth, scores, None if (weights == 1).all() else weights, options


def in_form(truth, scores, form, random):
    if form == "F":
        return np.asfortranarray(truth), np.asfortranarray(scores)
    if form in ("sparse truth", "both sparse") and truth.ndim == 2:
        truth = scipy.sparse.csr_array(truth)
    if form in ("sparse scores", "both sparse"):
        scores = scipy.sparse.csr_array(np.where(random.random(scores.shape) < 0.5, scores, 0))
    return truth, scores
