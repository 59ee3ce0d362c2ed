"""A callback for Keras 3, on any back end. It needs the `keras` extra.

It is a callback, and not a Keras metric, because those must run inside the compiled graph.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, Unpack

import numpy as np

from fastmetrics._api.evaluator import Evaluator
from fastmetrics._families.catalog import MetricNames
from fastmetrics._inputs.options import OptionValues, whole_number
from fastmetrics._support.errors import require
from fastmetrics._support.types import Data

__all__ = ["MetricsCallback"]

keras = require("keras", "fastmetrics.keras")
_Callback: Any = keras.callbacks.Callback


class MetricsCallback(_Callback):  # type: ignore[misc]
    """Score the model on `validation_data` after each epoch, and add the values to the logs.

    List this before the callbacks that watch those values. The attribute `evaluator` holds the
    state of the last epoch.

    Parameters
    ----------
    validation_data
        This is a tuple `(x, y)` or `(x, y, sample_weight)`, or a data set of such batches.
    prefix
        This text goes before each key in the logs.
    batch_size
        A tuple is predicted this many rows at a time.
    metrics, zero_division, **options
        These mean what they do in `fastmetrics.evaluate`.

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
        self._data = validation_data
        self._prefix = prefix
        self._batch_size = whole_number("batch_size", batch_size, lowest=1) or 1

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        """Score the model, and add the values to `logs`. Keras calls this after each epoch."""
        self.evaluator.reset()
        for batch in self._batches():
            inputs, truth, weights = keras.utils.unpack_x_y_sample_weight(batch)
            scores = self.model.predict_on_batch(inputs)
            if truth is None or not isinstance(scores, np.ndarray):
                raise ValueError(
                    "MetricsCallback needs batches with truth, and a model with one output."
                )
            self.evaluator.update(truth, scores, weights)
        if logs is not None:
            for key, value in self.evaluator.result().items():
                logs[self._prefix + key] = value

    def _batches(self) -> Iterator[Any]:
        """Return an iterator over the batches of the validation data."""
        data = self._data
        if isinstance(data, keras.utils.PyDataset):  # iterating over one may never end
            return (data[index] for index in range(data.num_batches))
        is_list_of_arrays = isinstance(data, list) and hasattr(data[-1], "shape")
        if isinstance(data, tuple) or is_list_of_arrays:
            return _split_into_batches(data, self._batch_size)
        return iter(data)


def _split_into_batches(data: Any, batch_size: int) -> Iterator[Any]:
    """Yield `batch_size` rows at a time of a nested structure of arrays, in that same structure."""
    lengths = {array.shape[0] for array in keras.tree.flatten(data) if hasattr(array, "shape")}
    if len(lengths) != 1:
        raise ValueError(
            f"validation_data must be arrays of one length; got the lengths {sorted(lengths)}."
        )
    for start in range(0, lengths.pop(), batch_size):
        rows = slice(start, start + batch_size)
        yield keras.tree.map_structure(partial(_take_rows, rows), data)


def _take_rows(rows: slice, array: Data) -> Data:
    """Return some rows, by position, of an array or a frame. Absent weights stay None."""
    if array is None:
        return None
    if hasattr(array, "iloc"):
        return array.iloc[rows]
    return array[rows]
