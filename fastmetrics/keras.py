"""A callback for Keras 3, on any back end. It needs the `keras` extra."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Unpack

import numpy as np

from fastmetrics._api.evaluator import Evaluator
from fastmetrics._families.catalog import MetricNames
from fastmetrics._inputs.options import OptionValues, whole_number
from fastmetrics._support.errors import require

__all__ = ["MetricsCallback"]

keras = require("keras", "fastmetrics.keras")
_Callback: Any = keras.callbacks.Callback


class MetricsCallback(_Callback):  # type: ignore[misc]
    """After each epoch, scores the model on `validation_data` and adds the values to the logs.

    List it before the callbacks that watch those values. Its `evaluator` holds the last epoch's.

    Parameters
    ----------
    validation_data
        A tuple `(x, y)` or `(x, y, sample_weight)`, or a data set of such batches.
    prefix
        Goes before each key.
    batch_size
        For a tuple.
    metrics, zero_division, **options
        As in `evaluate`.

    Examples
    --------
    >>> import keras, numpy as np
    >>> from fastmetrics.keras import MetricsCallback
    >>> data = np.eye(4), np.array([0, 1, 0, 1])
    >>> model = keras.Sequential([keras.layers.Dense(1, activation="sigmoid")])
    >>> model.compile(loss="binary_crossentropy")
    >>> list(model.fit(*data, callbacks=[MetricsCallback(data, ["f1"])], verbose=0).history)
    ['loss', 'val_f1']
    """

    def __init__(
        self,
        validation_data: Any,
        metrics: MetricNames = None,
        *,
        prefix: str = "val_",
        batch_size: int = 256,
        zero_division: float = 0.0,
        **options: Unpack[OptionValues],
    ) -> None:
        super().__init__()
        if isinstance(validation_data, Iterator):
            raise TypeError(
                "validation_data is an iterator, which the first epoch would use up. Pass a tuple "
                "(x, y), or a data set that can be read again."
            )
        self.evaluator = Evaluator(metrics, zero_division=zero_division, **options)
        self._data, self._prefix = validation_data, prefix
        self._batch_size = whole_number("batch_size", batch_size, lowest=1) or 1

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        """Keras calls this."""
        self.evaluator.reset()
        for inputs, truth, weights in map(keras.utils.unpack_x_y_sample_weight, self._batches()):
            scores = self.model.predict_on_batch(inputs)
            if truth is None or not isinstance(scores, np.ndarray):
                raise ValueError(
                    "MetricsCallback needs batches with truth, and a model with one output."
                )
            self.evaluator.update(truth, scores, weights)
        if logs is not None:
            logs |= {self._prefix + key: value for key, value in self.evaluator.result().items()}

    def _batches(self) -> Iterator[Any]:
        data = self._data
        if isinstance(data, keras.utils.PyDataset):  # which may not say where it ends
            return map(data.__getitem__, range(data.num_batches))
        is_whole = isinstance(data, tuple) or (
            isinstance(data, list) and hasattr(data[-1], "shape")
        )
        if not is_whole:
            return iter(data)
        rows = {side.shape[0] for side in keras.tree.flatten(data) if hasattr(side, "shape")}
        if len(rows) != 1:
            raise ValueError(
                f"validation_data must be arrays of one length; got the lengths {sorted(rows)}."
            )
        return (
            keras.tree.map_structure(partial(_rows, slice(start, start + self._batch_size)), data)
            for start in range(0, rows.pop(), self._batch_size)
        )


def _rows(rows: slice, side: Any) -> Any:
    return None if side is None else getattr(side, "iloc", side)[rows]
