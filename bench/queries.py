"""Flat lines with `queries=`, beside LightGBM's evaluation of the same lines."""

import functools
from typing import Any

import numpy as np

import fastmetrics as fm
from bench.case import Case

QUERIES = 200_000
MEAN_LINES = 50


@functools.cache
def sorted_lines() -> tuple[Any, ...]:
    """Return grades, scores and keys. Every query has a relevant line, as LightGBM assumes."""
    random = np.random.default_rng(0)
    lengths = random.integers(MEAN_LINES // 2, 3 * MEAN_LINES // 2 + 1, QUERIES)
    keys = np.arange(QUERIES).repeat(lengths)
    grades = random.choice(5, len(keys), p=[0.52, 0.32, 0.13, 0.02, 0.01]).astype(np.float32)
    grades[lengths.cumsum() - 1] = 1
    scores = grades + 2 * random.standard_normal(len(keys), np.float32)
    return grades, scores, keys


def shuffled_lines(*, hashed: bool = False) -> tuple[Any, ...]:
    grades, scores, keys = sorted_lines()
    random = np.random.default_rng(1)
    order = random.permutation(len(keys))
    if hashed:
        keys = random.integers(2**63, size=QUERIES)[keys]
    return grades[order], scores[order], keys[order]


def ours(grades: Any, scores: Any, keys: Any) -> float:
    return fm.evaluate(grades, scores, "ndcg_exp@10", queries=keys, min_grade=1)["ndcg_exp@10"]


def ours_sorted(*_: Any) -> float:
    return ours(*sorted_lines())


@functools.cache
def _booster() -> Any:
    """Return a model without trees, whose scores are those of the lines. It is not timed."""
    import lightgbm

    grades, scores, keys = sorted_lines()
    feature = np.zeros((len(keys), 1), np.float32)
    options = {"objective": "regression", "metric": "ndcg", "eval_at": [10], "verbose": -1}
    sizes = np.bincount(keys)
    lines = lightgbm.Dataset(feature, grades, group=sizes, init_score=scores, params=options)
    return lightgbm.Booster(options, lines)


def lightgbm_ndcg(*_: Any) -> float:
    return float(_booster().eval_train()[0][2])


CASES = [
    Case(
        "graded ndcg@10, 10 M flat lines in 200,000 sorted queries",
        sorted_lines,
        ours,
        target="2× LightGBM's evaluation",
        peers={"LightGBM": lightgbm_ndcg},
    ),
    Case(
        "the same, shuffled",
        shuffled_lines,
        ours,
        target="3× the sorted time",
        references={"sorted": ours_sorted},
    ),
    Case(
        "the same, shuffled, with 64-bit hashes as keys",
        functools.partial(shuffled_lines, hashed=True),
        ours,
        references={"sorted": ours_sorted},
    ),
]
