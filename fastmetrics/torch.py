"""A `torchmetrics.Metric`, for Lightning and `MetricCollection`. It needs the `torch` extra."""

import io
from typing import Any, Unpack

import numpy as np

from fastmetrics._api.evaluator import Evaluator
from fastmetrics._api.report import Report
from fastmetrics._engine import checkpoint
from fastmetrics._engine.device import has_float64
from fastmetrics._families.catalog import MetricNames, parse_metrics, with_values
from fastmetrics._inputs.options import OptionValues, check_alike
from fastmetrics._support.errors import require
from fastmetrics._support.types import BINARY, Data

__all__ = ["Metrics"]

torch = require("torch", "fastmetrics.torch")
_Metric: Any = require("torchmetrics", "fastmetrics.torch").Metric
_STATE = "evaluator"


class Metrics(_Metric):  # type: ignore[misc]
    """Any number of metrics as one `torchmetrics.Metric`, whose `evaluator` holds what it has seen.

    `compute` gives a dict of tensors, or for one name that is not in a list one tensor. As with any
    such metric, it covers all ranks, and is in a `state_dict` only after `persistent(True)`.

    Parameters
    ----------
    metrics, zero_division, **options
        As in `evaluate`.
    prefix
        Goes before each key.
    sync_on_compute, process_group
        As in `torchmetrics.Metric`.

    Examples
    --------
    >>> import torch
    >>> from fastmetrics.torch import Metrics
    >>> metrics = Metrics(["accuracy"], from_logits=True, prefix="val_")
    >>> metrics.update(torch.tensor([2.0, 1.0]), torch.tensor([1, 0]))
    >>> metrics.compute()
    {'val_accuracy': tensor(0.5000, dtype=torch.float64)}
    """

    is_differentiable = False

    def __init__(
        self,
        metrics: MetricNames = None,
        *,
        prefix: str = "",
        sync_on_compute: bool = True,
        process_group: Any = None,
        zero_division: float = 0.0,
        **options: Unpack[OptionValues],
    ) -> None:
        # No state is registered: a collection would take two whose states looked equal for one.
        # Nothing is cached either, or a rank without a new batch would not join the others.
        super().__init__(
            sync_on_compute=sync_on_compute, process_group=process_group, compute_with_cache=False
        )
        self.evaluator = Evaluator(metrics, zero_division=zero_division, **options)
        self._key_prefix, self._is_persistent, self._batches = prefix, False, [0]
        self._is_single = isinstance(metrics, str)
        if self._is_single:
            with_values(parse_metrics(metrics), BINARY)

    def update(
        self, preds: Data, target: Data, sample_weight: Data = None, exclude: Data = None
    ) -> None:
        """Add a batch. The scores come first, as in torchmetrics.

        Examples
        --------
        >>> from fastmetrics.torch import Metrics
        >>> Metrics("f1").update([0.9, 0.2], [1, 0])
        """
        self._batches[0] += 1  # in a list, since setting a module's attribute is slow
        self.evaluator.update(target, preds, sample_weight, exclude=exclude)

    def forward(self, *arguments: Data, **keywords: Data) -> Any:
        """Add a batch, and give the values of that batch alone.

        Examples
        --------
        >>> from fastmetrics.torch import Metrics
        >>> Metrics("accuracy")([0.9, 0.8], [1, 0]).item()
        0.5
        """
        before = self.evaluator._last
        self.update(*arguments, **keywords)
        last = self.evaluator._last
        self._forward_cache = self._tensors(
            self.evaluator._report(None if last is before else last)
        )
        return self._forward_cache

    def compute(self) -> Any:
        """The values since `reset`.

        Examples
        --------
        >>> from fastmetrics.torch import Metrics
        >>> metric = Metrics("accuracy")
        >>> metric.update([0.9, 0.8], [1, 0])
        >>> metric.compute().item()
        0.5
        """
        if self.update_count != self._batches[0]:
            raise ValueError(
                "This Metrics has missed batches, as it would after another in a compute group. "
                "Give it a group of its own."
            )
        sync = self._is_synced and (self.process_group or True)
        return self._tensors(self.evaluator.result(sync=sync))

    def reset(self) -> None:
        """Forget every batch.

        Examples
        --------
        >>> from fastmetrics.torch import Metrics
        >>> Metrics("f1").reset()
        """
        super().reset()
        self.evaluator.reset()
        self._batches[0] = 0

    def merge_state(self, incoming_state: "Metrics") -> None:
        """Add in the batches of another with the same metrics and options.

        Examples
        --------
        >>> from fastmetrics.torch import Metrics
        >>> Metrics("f1").merge_state(Metrics("f1"))
        """
        self.evaluator.merge(incoming_state.evaluator)
        self._update_count = self._batches[0] = self.update_count + incoming_state.update_count

    def persistent(self, mode: bool = False) -> None:
        """Whether `state_dict` holds the batches so far, as the bytes of an `Evaluator.save`.

        Examples
        --------
        >>> from fastmetrics.torch import Metrics
        >>> metric = Metrics("f1")
        >>> metric.persistent(True)
        >>> list(metric.state_dict())
        ['evaluator']
        """
        self._is_persistent = mode

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        if self._is_persistent:
            np.savez(file := io.BytesIO(), **self.evaluator._arrays())
            destination[prefix + _STATE] = torch.frombuffer(
                file.getbuffer(), dtype=torch.uint8
            ).clone()

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        if (stored := state_dict.pop(prefix + _STATE, None)) is not None:
            loaded = Evaluator.__new__(Evaluator)
            with checkpoint.opened(io.BytesIO(stored.numpy(force=True)), prefix + _STATE) as arrays:
                loaded._restore(arrays, self.evaluator._formulas)
            check_alike(self.evaluator._settings(), loaded._settings())
            self.reset()
            self.evaluator.merge(loaded)
            self._update_count = self._batches[0] = int(loaded._sum() is not None)
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def _tensors(self, report: Report) -> Any:
        dtype = torch.float64 if has_float64(self.device) else torch.float32
        values = torch.tensor([*report.values()], dtype=dtype, device=self.device)
        if self._is_single:
            return values[0]
        return {self._key_prefix + key: value for key, value in zip(report, values, strict=True)}
