"""Products of embeddings, and `exclude` beside dense scores."""

from functools import partial
from typing import Any

import numpy as np

import fastmetrics as fm
from bench import data
from bench.case import Call, Case
from fastmetrics._jit.blas import run_products

TOP = ["ndcg@10", "recall@10"]
_WIDTH = 64
_TILE = 512


def _lists(rows: int, items: int, length: int, seed: int) -> np.ndarray:
    """Each row has one id from each of `length` equal ranges."""
    step = items // length
    return np.random.default_rng(seed).integers(step, size=(rows, length)) + step * np.arange(
        length
    )


def embeddings(rows: int, items: int) -> tuple[Any, ...]:
    """Each query has five relevant items, and lies near the first."""
    random = np.random.default_rng(0)
    vectors = random.standard_normal((items, _WIDTH), np.float32)
    relevant = _lists(rows, items, 5, seed=1)
    queries = vectors[relevant[:, 0]] + 2 * random.standard_normal((rows, _WIDTH), np.float32)
    return relevant, queries, vectors, fm.label_lists(_lists(rows, items, 100, seed=2))


def products(names: list[str], *, excludes: bool = False) -> Call:
    def call(relevant: Any, queries: Any, items: Any, seen: Any) -> list[float]:
        truth, scores = fm.label_lists(relevant), fm.dot_scores(queries, items)
        return list(fm.evaluate(truth, scores, names, exclude=seen if excludes else None).values())

    return call


def bare_product(relevant: Any, queries: Any, items: Any, seen: Any) -> None:
    def multiply(first: int) -> None:
        rows = queries[first : first + _TILE]
        tile = np.empty((len(rows), _TILE), np.float32)
        for start in range(0, len(items), _TILE):
            columns = items[start : start + _TILE]
            np.matmul(rows, columns.T, out=tile[:, : len(columns)])

    starts = range(0, len(queries), _TILE)
    run_products(multiply, starts, multiplications=len(queries) * items.size, threads=None)


def faiss_flat(relevant: Any, queries: Any, items: Any, seen: Any) -> list[float]:
    import faiss

    _, found = faiss.knn(queries, items, 10, faiss.METRIC_INNER_PRODUCT)
    hits = (found[:, :, np.newaxis] == relevant[:, np.newaxis]).any(axis=2)
    discounts = 1 / np.log2(np.arange(2, 12))
    length = relevant.shape[1]
    return [(hits @ discounts).mean() / discounts[:length].sum(), hits.sum(axis=1).mean() / length]


def dense_scores(rows: int, items: int) -> tuple[Any, ...]:
    scores = np.random.default_rng(0).random((rows, items), np.float32)
    relevant, seen = _lists(rows, items, 10, seed=1), _lists(rows, items, 100, seed=2)
    return fm.label_lists(relevant), scores, fm.label_lists(seen)


def main_with_seen() -> tuple[Any, ...]:
    truth, scores = data.main()
    return truth, scores, fm.label_lists(_lists(*scores.shape, 20, seed=2))


def of_dense(truth: Any, scores: Any, seen: Any, *, excludes: bool) -> list[float]:
    return list(fm.evaluate(truth, scores, TOP, exclude=seen if excludes else None).values())


_USUAL = partial(embeddings, 4096, 200_000)
CASES = [
    Case(
        "ndcg@10 and recall@10, 4,096 queries × 200,000 items × 64",
        _USUAL,
        products(TOP),
        "1.25× the bare product; faster than faiss",
        peers={"faiss, flat": faiss_flat},
        tolerance=1e-4,
        against_read=False,
        references={"bare product": bare_product},
    ),
    Case(
        "the same with 100 excluded items a query",
        _USUAL,
        products(TOP, excludes=True),
        "10% more",
        against_read=False,
        references={"without": products(TOP)},
    ),
    Case(
        "the same with recall@100",
        _USUAL,
        products([*TOP, "recall@100"]),
        "50% more",
        against_read=False,
        references={"without": products(TOP)},
    ),
    Case(
        "the same with 3 M items",
        partial(embeddings, 4096, 3_000_000),
        products(TOP),
        "time in proportion",
        against_read=False,
        references={"bare product": bare_product},
    ),
    Case(
        "ndcg@10 and recall@10 of 5,000 × 20,000 dense scores, 100 excluded a row",
        partial(dense_scores, 5000, 20_000),
        partial(of_dense, excludes=True),
        "20% more",
        against_read=False,
        references={"without": partial(of_dense, excludes=False)},
    ),
    Case(
        "the same of Main, 20 excluded a row",
        main_with_seen,
        partial(of_dense, excludes=True),
        "20% more",
        against_read=False,
        references={"without": partial(of_dense, excludes=False)},
    ),
]
