"""The confusion matrix: which classes are taken for which.

It is held as the pairs of classes that occur, and becomes a dense table only on request.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from fastmetrics._engine.passes import measure
from fastmetrics._engine.totals import FinishedState
from fastmetrics._families.counts.by_class import PAIRS, PairSums
from fastmetrics._families.counts.statistic import PAIRING
from fastmetrics._families.counts.views import COUNTS
from fastmetrics._families.doubts import review
from fastmetrics._inputs.arguments import read_arguments, read_batch
from fastmetrics._inputs.block import dense
from fastmetrics._inputs.caveats import warn_of
from fastmetrics._inputs.options import Options, OptionValues, parse_options, whole_number
from fastmetrics._inputs.rows import widen
from fastmetrics._support.arrays import check_finite
from fastmetrics._support.errors import require
from fastmetrics._support.limits import PIECE_CELLS
from fastmetrics._support.output import aligned, short_number
from fastmetrics._support.types import BINARY, MULTICLASS, Array, Data, Task

_SHOWN = 20  # With more classes, printing shows this many of the commonest errors.
_MOST_DENSE_CLASSES = 50_000
_LEFT_OUT = -1


class ConfusionMatrix:
    """Holds the rows, or their weight, for each true class (down) and predicted class (across).

    It holds only the pairs that occur, so any number of classes will do.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> print(fm.confusion_matrix(["cat", "cat", "dog"], ["cat", "dog", "dog"]))
    true  cat  dog
    cat     1    1
    dog     0    1
    """

    def __init__(self, state: FinishedState) -> None:
        # Released pickles have these attributes.
        self._names = state.space.names
        self._classes = state[COUNTS].width
        if state.target.task == BINARY:
            self._classes = 2
            if self._names:
                self._names = (f"not {self._names[0]}", self._names[0])
            self._pairs = _pairs_of_outcomes(state[COUNTS].whole()[:, 0])
        else:
            self._pairs = state[PAIRS]
        self._labels: Sequence[Any] = self._names or range(self._classes)

        if state.space.chosen is not None:
            # The chosen classes come in the caller's order, as in scikit-learn.
            ids = state.space.columns_of(state.space.chosen, "labels")
            self._pairs = _pairs_among(self._pairs, ids, self._classes)
            self._labels = [self._names[id_] for id_ in ids] if self._names else ids
        check_finite(self._pairs.amounts)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of classes, twice."""
        return len(self._labels), len(self._labels)

    @property
    def label_names(self) -> tuple[str, ...] | None:
        """The names of its rows and columns, if the classes have any."""
        return tuple(self._labels) if self._names else None

    def to_numpy(self) -> Array:
        """Return the matrix as an array `[true, predicted]` of int64, or with weights float64.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.confusion_matrix([0, 2, 2], [0, 1, 2]).to_numpy().tolist()
        [[1, 0, 0], [0, 0, 0], [0, 1, 1]]
        """
        if self.shape[0] > _MOST_DENSE_CLASSES:
            raise ValueError(
                f"{self.shape[0]:,} classes is above the limit of {_MOST_DENSE_CLASSES:,} for a "
                "dense matrix. Use to_sparse() or most_confused()."
            )
        table = np.zeros(self.shape, self._pairs.amounts.dtype)
        table[self._pairs.true, self._pairs.predicted] = self._pairs.amounts
        return table

    def to_sparse(self) -> Any:
        """Return the matrix as a SciPy CSR array `[true, predicted]`.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> matrix = fm.confusion_matrix([0, 999_999], [0, 7]).to_sparse()
        >>> matrix.shape, matrix.nnz
        ((1000000, 1000000), 2)
        """
        sparse = require("scipy.sparse", "ConfusionMatrix.to_sparse")
        cells = (self._pairs.true, self._pairs.predicted)
        return sparse.csr_array((self._pairs.amounts, cells), self.shape, copy=True)

    def most_confused(self, count: int = 10) -> list[tuple[Any, Any, float]]:
        """Return the commonest errors, as (true class, predicted class, rows or their weight).

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.confusion_matrix(["a", "a", "b", "b"], ["b", "b", "a", "b"]).most_confused(1)
        [('a', 'b', 2)]
        """
        count = whole_number("count", count, lowest=0) or 0
        pairs = self._pairs
        errors = np.flatnonzero(pairs.true != pairs.predicted)
        worst = errors[np.argsort(-pairs.amounts[errors], kind="stable")[:count]]
        true = [self._labels[id_] for id_ in pairs.true[worst].tolist()]
        predicted = [self._labels[id_] for id_ in pairs.predicted[worst].tolist()]
        return list(zip(true, predicted, pairs.amounts[worst].tolist(), strict=True))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.to_numpy(), dtype)

    def __repr__(self) -> str:
        return f"<ConfusionMatrix of {self.shape[0]:,} classes>"

    def __str__(self) -> str:
        if self.shape[0] > _SHOWN:
            rows = [["true", "predicted", "rows"]]
            for error in self.most_confused(_SHOWN):
                rows.append([str(cell) for cell in error])
        else:
            rows = [["true", *map(str, self._labels)]]
            for label, amounts in zip(self._labels, self.to_numpy(), strict=True):
                rows.append([str(label), *map(short_number, amounts)])
        return "\n".join(aligned(rows))


def _pairs_of_outcomes(counts: Array) -> PairSums:
    """Return the pairs of the classes 0 and 1, from the counts of TN, FP, FN and TP."""
    true = np.array([0, 0, 1, 1])
    predicted = np.array([0, 1, 0, 1])
    return PairSums.of_rows(true, predicted, counts.copy())


def _pairs_among(pairs: PairSums, ids: list[int], classes: int) -> PairSums:
    """Return the pairs of only the classes `ids`, numbered by their positions in that list."""
    positions = np.full(max(classes, max(ids) + 1), _LEFT_OUT)
    positions[ids] = np.arange(len(ids))
    true = positions[pairs.true]
    predicted = positions[pairs.predicted]
    is_kept = (true != _LEFT_OUT) & (predicted != _LEFT_OUT)
    return PairSums.of_rows(true[is_kept], predicted[is_kept], pairs.amounts[is_kept])


def confusion_matrix(
    y_true: Data,
    y_score: Data,
    *,
    sample_weight: Data = None,
    exclude: Data = None,
    **options: Unpack[OptionValues],
) -> ConfusionMatrix:
    """Return the `ConfusionMatrix` of the multiclass or the binary task.

    The arguments are those of `confusion`. Two vectors are class ids, unless the second holds
    fractions or there is a `threshold` or `from_logits`. `labels` chooses its rows and columns.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> fm.confusion_matrix([0, 1, 1], [0.2, 0.4, 0.9]).to_numpy().tolist()
    [[1, 0], [1, 1]]
    """
    parsed = parse_options(**options)
    PAIRING.check_options(parsed)
    task = parsed.task or _task_of(y_true, y_score, parsed)
    batch = read_batch(y_true, y_score, sample_weight, replace(parsed, task=task), exclude=exclude)
    state = measure(batch, PAIRING)
    PAIRING.warn_of_unread(batch)
    warn_of(review(state, None, batch.options))
    return ConfusionMatrix(state)


def _task_of(y_true: Data, y_score: Data, options: Options) -> Task | None:
    """Return the task that the arguments suggest, or None if a file has decided it.

    A vector of scores is of class ids, unless the options or a fraction among its first values
    show that it is not.
    """
    arguments = read_arguments(y_true, y_score, None, options)
    truth = arguments.truth
    scores = arguments.scores
    if truth.from_file and truth.from_file.options.get("task"):
        return None
    if scores.columns != 1 or scores.vocabulary or scores.lists is not None or not scores.rows:
        return MULTICLASS
    if options.from_logits or not options.threshold.is_default:
        return BINARY
    head = widen(dense(scores.read(0, min(scores.rows, scores.block_rows, PIECE_CELLS))))
    has_fractions = head.dtype.kind == "f" and (np.floor(head) < head).any()
    return BINARY if has_fractions else MULTICLASS
