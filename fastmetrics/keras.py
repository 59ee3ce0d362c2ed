"""A callback for Keras 3, on any back end. It needs the `keras` extra.

It is a callback, and not a Keras metric, because those must run inside the compiled graph.
It scores what Keras itself would: the model's loss says whether a row has one class, and the
model's mask says which steps are padding.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, Unpack

import numpy as np

from fastmetrics._api.evaluator import Evaluator
from fastmetrics._api.logged import columns_to_log, values_to_log
from fastmetrics._families.catalog import MetricNames
from fastmetrics._inputs.axes import shape_of
from fastmetrics._inputs.caveats import Caveat, warn_of
from fastmetrics._inputs.options import OptionValues, whole_number
from fastmetrics._support.errors import require
from fastmetrics._support.types import MULTICLASS, Array, Data

__all__ = ["MetricsCallback"]

keras = require("keras", "fastmetrics.keras")
_Callback: Any = keras.callbacks.Callback

# Given several columns, Keras takes these names for its categorical cross-entropy.
_SHORT_LOSS_NAMES = ("crossentropy", "ce")
# Keras sums in float32, so its value of the same metric may differ from ours by this much.
_ROUNDING = 1e-5


class MetricsCallback(_Callback):  # type: ignore[misc]
    """Score the model on `validation_data` after each epoch, and add the values to the logs.

    List this before the callbacks that watch those values. A value that is in the logs already is
    kept, with a warning if ours differs. A categorical loss makes the task multiclass, and what
    the model masks is left out.

    The attribute `evaluator` holds the state of the last epoch.

    Parameters
    ----------
    validation_data
        This is a tuple `(x, y)` or `(x, y, sample_weight)`, or a data set of such batches.
    prefix
        This text goes before each key in the logs.
    per_label
        Whether each label's value is added too, under a key such as "val_f1/cat".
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

    # Released pickles lack these.
    _reading: str | None = None
    _columns: tuple[str, ...] = ()
    _follows_loss = False

    def __init__(
        self,
        validation_data: Any,
        metrics: MetricNames = None,
        *,
        prefix: str = "val_",
        per_label: bool = False,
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
        self._columns = columns_to_log(self.evaluator._metrics, per_label)
        # A threshold decides each cell by itself, so whoever gives one does not mean the arg-max.
        self._follows_loss = self.evaluator._options.task is None and "threshold" not in options
        self._data = validation_data
        self._prefix = prefix
        self._batch_size = whole_number("batch_size", batch_size, lowest=1) or 1

    @property
    def reading(self) -> str | None:
        """What the input of the last epoch was taken for, or None before the first."""
        return self._reading

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        """Score the model, and add the values to `logs`. Keras calls this after each epoch."""
        self.evaluator.reset()
        model = self.model
        is_masked = False
        for number, batch in enumerate(self._batches()):
            inputs, truth, weights = keras.utils.unpack_x_y_sample_weight(batch)
            if number == 0:
                is_masked = _masks_its_output(model, inputs)
            scores, mask = _predict(model, inputs, is_masked=is_masked)
            if truth is None or not isinstance(scores, np.ndarray):
                raise ValueError(
                    "MetricsCallback needs batches with truth, and a model with one output."
                )
            if number == 0 and self._follows_loss:
                self._follow_loss(model.loss, truth, scores)
            if mask is not None:
                truth = _masked(truth, mask)
            self.evaluator.update(truth, scores, weights)
        if logs is None:
            return
        report = self.evaluator.result()
        self._reading = report.reading
        for key, value in values_to_log(report, self._columns).items():
            self._add_to_logs(logs, self._prefix + key, value)

    def _follow_loss(self, loss: Any, truth: Data, scores: Array) -> None:
        """Read truth of the scores' shape as one-hot, if the model's `loss` does."""
        has_columns = scores.ndim > 1 and scores.shape[-1] > 1
        is_one_hot = has_columns and shape_of(truth) == scores.shape and _is_categorical(loss)
        task = MULTICLASS if is_one_hot else None
        if task != self.evaluator._options.task:
            self.evaluator = self.evaluator._with_settings(task=task)

    def _add_to_logs(self, logs: dict[str, Any], key: str, value: float) -> None:
        """Add a value to `logs`, unless they have another under that key."""
        theirs = logs.get(key, value)
        if np.ndim(theirs) == 0 and np.isclose(theirs, value, atol=_ROUNDING, equal_nan=True):
            logs[key] = value
            return
        text = (
            f"The logs have {key} already, as {theirs}. That was kept, but MetricsCallback has "
            f"{value:.6g}, from this reading: {self.reading}. To log both, give it another prefix."
        )
        warn_of([Caveat(f"logged {key}", text)], said=self.evaluator._warned)

    def _batches(self) -> Iterator[Any]:
        """Return an iterator over the batches of the validation data."""
        data = self._data
        if isinstance(data, keras.utils.PyDataset):  # iterating over one may never end
            return (data[index] for index in range(data.num_batches))
        is_list_of_arrays = isinstance(data, list) and hasattr(data[-1], "shape")
        if isinstance(data, tuple) or is_list_of_arrays:
            return _split_into_batches(data, self._batch_size)
        return iter(data)


def _is_categorical(loss: Any) -> bool:
    """Return whether a loss, in any form that `compile` takes, is of one class a row."""
    losses = keras.tree.flatten(loss)
    if len(losses) != 1:
        return False
    (loss,) = losses
    loss = getattr(loss, "fn", loss)  # Keras's classes wrap its functions.
    name = loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)
    return name.lower().startswith("categorical") or name.lower() in _SHORT_LOSS_NAMES


def _masks_its_output(model: Any, inputs: Any) -> bool:
    """Return whether a model's output has a mask, which only a direct call shows."""
    try:
        with keras.StatelessScope():  # The extra call must not advance a stateful layer.
            outputs = model(inputs, training=False)
    except NotImplementedError:  # The model has a `predict_step` and no `call`.
        return False
    return getattr(outputs, "_keras_mask", None) is not None


def _predict(model: Any, inputs: Any, *, is_masked: bool) -> tuple[Any, Array | None]:
    """Return a model's outputs and their mask. The compiled path is faster, but drops a mask."""
    if not is_masked:
        return model.predict_on_batch(inputs), None
    outputs = model(inputs, training=False)
    return keras.ops.convert_to_numpy(outputs), keras.ops.convert_to_numpy(outputs._keras_mask)


def _masked(truth: Data, mask: Array) -> Array:
    """Return the truth as a masked array. Keras's `mask` is true where the first axes count."""
    values = keras.ops.convert_to_numpy(truth)
    if values.shape[: mask.ndim] != mask.shape:
        raise ValueError(
            f"The model masks its output with a mask of shape {mask.shape}, which does not fit "
            f"truth of shape {values.shape}."
        )
    is_padding = np.zeros(values.shape, bool)
    is_padding[mask == 0] = True
    return np.ma.masked_array(values, is_padding)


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
