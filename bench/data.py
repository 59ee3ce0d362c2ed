"""Seeded inputs."""

import functools
from typing import Any

import numpy as np

Pair = tuple[Any, Any]
ROWS, LABELS = 100_000, 1_000


@functools.lru_cache(maxsize=1)
def main() -> Pair:
    """uint8 truth with 5% positives, and the float32 probabilities of a fair model."""
    random = np.random.default_rng(0)
    truth = (random.random((ROWS, LABELS), np.float32) < 0.05).view(np.uint8)
    logits = 1.5 * random.standard_normal(truth.shape, np.float32) - 4 * (1 - truth)
    return truth, 1 / (1 + np.exp(-logits))


def main_as(truth_type: Any, score_type: Any, order: Any = "C") -> Pair:
    truth, scores = main()
    return truth.astype(truth_type, order), scores.astype(score_type, order)


def main_with_labels(labels: int) -> Pair:
    truth, scores = main()
    return truth.reshape(-1, labels), scores.reshape(-1, labels)


def bfloat16() -> Pair:
    import ml_dtypes

    return main_as(np.uint8, ml_dtypes.bfloat16)


def ignored() -> Pair:
    truth, scores = main_as(np.int8, np.float32)
    truth[np.random.default_rng(1).random(truth.shape, np.float32) < 0.1] = -1
    return truth, scores


def weighted() -> tuple[Any, ...]:
    return *main(), np.random.default_rng(1).random(ROWS)


def csr_truth() -> Pair:
    import scipy.sparse

    return scipy.sparse.csr_array(main()[0]), main()[1]


def classes() -> Pair:
    return np.random.default_rng(1).integers(0, LABELS, ROWS), main()[1]


def id_pairs() -> Pair:
    random = np.random.default_rng(0)
    truth, guesses = random.integers(0, LABELS, (2, 20_000_000))
    return truth, np.where(random.random(len(truth)) < 0.7, truth, guesses)


def extreme(
    rows: int = 1_000_000, labels: int = 500_000, scored: int = 20, is_sorted: bool = True
) -> Pair:
    """CSR on both sides: 5 true and 20 scored labels a row, 3 of them shared."""
    import scipy.sparse

    random = np.random.default_rng(0)
    drawn = np.sort(random.integers(0, labels - scored - 2, (rows, scored + 2), np.int32), axis=1)
    drawn = random.permuted(drawn + np.arange(scored + 2, dtype=np.int32), axis=1)

    def csr(columns: np.ndarray, values: np.ndarray) -> Any:
        indptr = np.arange(rows + 1, dtype=np.int32) * columns.shape[1]
        matrix = scipy.sparse.csr_array((values.ravel(), columns.ravel(), indptr), (rows, labels))
        return matrix.sorted_indices() if is_sorted else matrix

    scores = random.random((rows, scored), np.float32) ** np.float32([0.5] * 3 + [4] * (scored - 3))
    return csr(drawn[:, :5], np.ones((rows, 5), np.uint8)), csr(drawn[:, 2:], scores)
