"""Which classes are taken for which."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from fastmetrics._engine.passes import measure
from fastmetrics._engine.totals import FinishedState
from fastmetrics._families.catalog import lookup, plan_for
from fastmetrics._families.counts.by_class import PAIRS, PairSums
from fastmetrics._families.counts.statistic import PAIRING
from fastmetrics._families.counts.views import COUNTS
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

_SHOWN, _MOST_DENSE_CLASSES = 20, 50_000


class ConfusionMatrix:
    """The rows, or their weight, for each true class (down) and predicted class (across).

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
        space, counts = state.space, state[COUNTS]
        self._names, self._classes = space.names, counts.width
        if state.target.task == BINARY:
            self._classes = 2
            self._names = self._names and (f"not {self._names[0]}", self._names[0])
            pairs = PairSums.of_rows(*np.divmod(np.arange(4), 2), counts.whole()[:, 0].copy())
        else:
            pairs = state[PAIRS]
        if (chosen := space.chosen) is not None:  # in the caller's order, as in scikit-learn
            ids = space.columns_of(chosen, "labels")
            places = np.full(max(self._classes, max(ids) + 1), -1)
            places[ids] = np.arange(len(ids))
            true, predicted = places[pairs.true], places[pairs.predicted]
            kept = (true >= 0) & (predicted >= 0)
            pairs = PairSums.of_rows(true[kept], predicted[kept], pairs.amounts[kept])
            self._labels: Any = [self._names[id_] for id_ in ids] if self._names else ids
        else:
            self._labels = self._names or range(self._classes)
        self._pairs = pairs
        check_finite(pairs.amounts)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of classes, twice."""
        return len(self._labels), len(self._labels)

    @property
    def label_names(self) -> tuple[str, ...] | None:
        """The names of its rows and columns, if the classes have any."""
        return self._names and tuple(self._labels)

    def to_numpy(self) -> Array:
        """An array `[true, predicted]`: int64, or float64 with weights.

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
        """The same as a SciPy CSR array.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> matrix = fm.confusion_matrix([0, 999_999], [0, 7]).to_sparse()
        >>> matrix.shape, matrix.nnz
        ((1000000, 1000000), 2)
        """
        pairs, sparse = self._pairs, require("scipy.sparse", "ConfusionMatrix.to_sparse")
        return sparse.csr_array(
            (pairs.amounts, (pairs.true, pairs.predicted)), self.shape, copy=True
        )

    def most_confused(self, count: int = 10) -> list[tuple[Any, Any, float]]:
        """The commonest errors, as (true class, predicted class, rows or their weight).

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.confusion_matrix(["a", "a", "b", "b"], ["b", "b", "a", "b"]).most_confused(1)
        [('a', 'b', 2)]
        """
        pairs, count = self._pairs, whole_number("count", count, lowest=0) or 0
        errors = np.flatnonzero(pairs.true != pairs.predicted)
        worst = errors[np.argsort(-pairs.amounts[errors], kind="stable")[:count]]
        found = zip(*(column[worst].tolist() for column in pairs.to_arrays().values()), strict=True)
        return [(self._labels[true], self._labels[guess], amount) for true, guess, amount in found]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.to_numpy(), dtype)

    def __repr__(self) -> str:
        return f"<ConfusionMatrix of {self.shape[0]:,} classes>"

    def __str__(self) -> str:
        if self.shape[0] > _SHOWN:
            rows = [["true", "predicted", "rows"], *self.most_confused(_SHOWN)]
        else:
            by_class = zip(self._labels, self.to_numpy(), strict=True)
            rows = [
                ["true", *self._labels],
                *([name, *map(short_number, row)] for name, row in by_class),
            ]
        return "\n".join(aligned([[*map(str, row)] for row in rows]))


def confusion_matrix(
    y_true: Data,
    y_score: Data,
    *,
    sample_weight: Data = None,
    exclude: Data = None,
    **options: Unpack[OptionValues],
) -> ConfusionMatrix:
    """The `ConfusionMatrix` of the multiclass or the binary task.

    The arguments are those of `confusion`. Two vectors are class ids, unless the second holds
    fractions or there is a `threshold` or `from_logits`. `labels` chooses its rows and columns.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> fm.confusion_matrix([0, 1, 1], [0.2, 0.4, 0.9]).to_numpy().tolist()
    [[1, 0], [1, 1]]
    """
    parsed = parse_options(**options)
    task = parsed.task or _task_of(y_true, y_score, parsed)
    batch = read_batch(y_true, y_score, sample_weight, replace(parsed, task=task), exclude=exclude)
    state = measure(batch, plan_for({"": lookup("confusion_matrix")}, parsed))
    PAIRING.warn_of_unread(batch)
    warn_of(state.caveats())
    return ConfusionMatrix(state)


def _task_of(y_true: Data, y_score: Data, options: Options) -> Task | None:
    truth, scores, *_ = read_arguments(y_true, y_score, None, options)
    if truth.from_file and truth.from_file.options.get("task"):
        return None
    if scores.columns != 1 or scores.vocabulary or scores.lists is not None or not scores.rows:
        return MULTICLASS
    if options.from_logits or not options.threshold.is_default:
        return BINARY
    head = widen(dense(scores.read(0, min(scores.rows, scores.block_rows, PIECE_CELLS))))
    return BINARY if head.dtype.kind == "f" and (np.floor(head) < head).any() else MULTICLASS
