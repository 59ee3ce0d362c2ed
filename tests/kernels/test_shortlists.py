"""The kernels that list the truth of dense rows, and cut their scores down to shortlists."""

import numpy as np
import pytest

from fastmetrics._engine.shortlists.filling import Filler
from fastmetrics._engine.shortlists.kernels import VACANT, Skipped
from fastmetrics._inputs.nonzero import canonical_rows
from tests.support import constants, small_blocks

WIDTHS = [1, 5, 63, 64, 65, 200, 1000, 8192, 8193]


def as_lists(mask):
    indptr = np.append(0, mask.sum(axis=1).cumsum())
    return indptr, mask.nonzero()[1].astype(np.int32)


@pytest.mark.parametrize("dtype", [bool, np.int64, np.float32])
def test_the_cells_that_are_not_zero(dtype):
    random = np.random.default_rng(0)
    for width in WIDTHS:
        for share in 0, 0.03, 1:
            values = random.integers(1, 4, (7, width)) * (random.random((7, width)) < share)
            truth = values.astype(dtype, order=random.choice(["C", "F"]))
            with small_blocks():
                found = canonical_rows(truth, None)
            indptr, columns = as_lists(truth != 0)
            assert found.indptr.tolist() == indptr.tolist()
            assert found.indices.tolist() == columns.tolist()
            assert found.data.tolist() == truth[truth != 0].tolist()


@pytest.mark.parametrize("copies", [True, False], ids=["copied", "in place"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_shortlist_has_the_listed_cells_and_the_best_others(copies, dtype):
    random = np.random.default_rng(0)
    for width in WIDTHS:
        shape = (9, width)
        scores = random.integers(random.choice([3, 10**6]), size=shape).astype(dtype)
        scores[random.random(shape) < 0.05] = -np.inf
        listed = random.random(shape) < 0.02
        excluded = random.random(shape) < np.linspace(0, 1, 9)[:, np.newaxis]
        skipped = Skipped(*as_lists(listed), *as_lists(excluded))
        k = min(width, int(random.choice([1, 10, 70])))
        with small_blocks(), constants(_MOST_COPIED_COLUMNS=8192 * copies):
            filler = Filler(k, scores.size, None)
            found, has_nan = filler.of_scores(scores.ravel(), skipped)
            assert not has_nan
            spoilt = scores.copy()
            spoilt[0, -1] = np.nan
            assert filler.of_scores(spoilt.ravel(), skipped)[1]

        assert found.is_excluded.tolist() == excluded[listed].tolist()
        for row in range(9):
            others = np.flatnonzero(~listed[row] & ~excluded[row])
            best = sorted(others, key=lambda column: -scores[row, column])[:k]
            expected = sorted([*best, *np.flatnonzero(listed[row])])
            start = skipped.listed_indptr[row] + k * row
            stop = skipped.listed_indptr[row + 1] + k * (row + 1)
            assert found.columns[start:stop].tolist() == expected + [VACANT] * (k - len(best))
            assert found.scores[start:][: len(expected)].tolist() == scores[row, expected].tolist()
