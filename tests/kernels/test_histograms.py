import numpy as np
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import fastmetrics as fm
from fastmetrics._families.ranking.kept import BINS, into_bins, upper_edges
from tests.support import around, randoms, small_blocks, some_weights, tied_scores


@given(
    randoms,
    st.sampled_from([2, 7, 1024, 20_000]),
    around(2, 32, 64),
    st.sampled_from([np.float32, np.float64]),
    *[st.booleans()] * 4,
)
def test_every_score_lands_in_its_bin(random, bins, labels, dtype, logits, weighted, sparse, split):
    shape, edges = (60, labels), upper_edges(bins, logits)
    on = random.choice(edges, shape).astype(dtype)
    with np.errstate(all="ignore"):
        extreme = (random.normal(size=shape) * 10.0 ** random.integers(-60, 60, shape)).astype(
            dtype
        )
        near = [on, np.nextafter(on, np.inf), np.nextafter(on, -np.inf)]
    kinds = [*near, extreme, tied_scores(random, shape, dtype), np.full(shape, np.nan, dtype)]
    scores, truth = np.choose(random.integers(0, 6, shape), kinds), random.random(shape) < 0.3
    weights = some_weights(random, len(truth)) if weighted else None

    meant = np.where(scores == 0, -np.inf, scores) if sparse and logits else scores
    expected = np.zeros((2 * bins, labels))
    for row, label in zip(*np.nonzero(~np.isnan(scores)), strict=True):
        below = np.count_nonzero(edges < float(meant[row, label]))
        expected[2 * below + truth[row, label], label] += weights[row] if weighted else 1

    evaluator = fm.Evaluator(["roc_auc"], bins=bins, from_logits=logits, nan_policy="omit")
    with small_blocks(split):
        evaluator.update(truth, scipy.sparse.csr_array(scores) if sparse else scores, weights)
        moved = into_bins(evaluator._sum(), evaluator._options)
    np.testing.assert_allclose(evaluator._sum().with_totals(moved)[BINS].table, expected, atol=1e-9)
