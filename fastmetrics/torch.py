"""A `torchmetrics.Metric`, for Lightning and `MetricCollection`. It needs the `torch` extra.

The metric is a thin shell around an `Evaluator`, which holds the state and gathers it across ranks.
"""

from typing import Any, Unpack

from fastmetrics._api.evaluator import Evaluator
from fastmetrics._api.report import Report
from fastmetrics._engine.device import has_float64
from fastmetrics._families.catalog import MetricNames, parse_metrics, with_values
from fastmetrics._inputs.options import OptionValues
from fastmetrics._support.errors import require
from fastmetrics._support.types import BINARY, Data

__all__ = ["Metrics"]

torch = require("torch", "fastmetrics.torch")
_Metric: Any = require("torchmetrics", "fastmetrics.torch").Metric
_STATE_KEY = "evaluator"  # in a `state_dict`


class Metrics(_Metric):  # type: ignore[misc]
    """Compute any number of metrics as one `torchmetrics.Metric`.

    `compute` returns a dict of tensors, or a single tensor if `metrics` is one name outside a list.
    As with any such metric, the result covers all ranks, and the state is in a `state_dict` only
    after `persistent(True)`. The attribute `evaluator` holds what the metric has seen.

    Parameters
    ----------
    metrics, zero_division, **options
        These mean what they do in `fastmetrics.evaluate`.
    prefix
        This text goes before each key of the result.
    sync_on_compute, process_group
        These mean what they do in `torchmetrics.Metric`.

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
        self._key_prefix = prefix
        self._is_persistent = False
        self._batches = [0]  # a count, in a list because setting a module's attribute is slow
        self._is_single = isinstance(metrics, str)
        if self._is_single:
            with_values(parse_metrics(metrics), BINARY)  # refuses a name that has no value

    def update(
        self, preds: Data, target: Data, sample_weight: Data = None, exclude: Data = None
    ) -> None:
        """Add a batch. The scores `preds` come before the truth `target`, as in torchmetrics.

        Examples
        --------
        >>> from fastmetrics.torch import Metrics
        >>> Metrics("f1").update([0.9, 0.2], [1, 0])
        """
        self._batches[0] += 1
        self.evaluator.update(target, preds, sample_weight, exclude=exclude)

    def forward(self, *arguments: Data, **keywords: Data) -> Any:
        """Add a batch as `update` does, and return the values of that batch alone.

        Examples
        --------
        >>> from fastmetrics.torch import Metrics
        >>> Metrics("accuracy")([0.9, 0.8], [1, 0]).item()
        0.5
        """
        self.update(*arguments, **keywords)
        self._forward_cache = self._as_tensors(self.evaluator._report_of_last_update())
        return self._forward_cache

    def compute(self) -> Any:
        """Return the values of all the batches since the last `reset`.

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
        # torchmetrics sets `_is_synced` around this call if the result must cover all ranks.
        sync = False
        if self._is_synced:
            sync = self.process_group or True
        return self._as_tensors(self.evaluator.result(sync=sync))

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
        """Add in the batches of another `Metrics` that has the same metrics and options.

        Examples
        --------
        >>> from fastmetrics.torch import Metrics
        >>> Metrics("f1").merge_state(Metrics("f1"))
        """
        self.evaluator.merge(incoming_state.evaluator)
        self._set_batch_count(self.update_count + incoming_state.update_count)

    def persistent(self, mode: bool = False) -> None:
        """Set whether `state_dict` holds the batches so far, as the bytes of `Evaluator.save`.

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
        """Store the evaluator's checkpoint as a tensor of bytes, if the metric is persistent."""
        if not self._is_persistent:
            return
        stored = torch.frombuffer(self.evaluator._to_bytes(), dtype=torch.uint8)
        destination[prefix + _STATE_KEY] = stored.clone()

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        """Replace the batches so far by those in `state_dict`, if it has a checkpoint."""
        key = prefix + _STATE_KEY
        stored = state_dict.pop(key, None)
        if stored is not None:
            has_rows = self.evaluator._replace_from_bytes(stored.numpy(force=True).tobytes(), key)
            super().reset()
            self._set_batch_count(1 if has_rows else 0)
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def _set_batch_count(self, batches: int) -> None:
        """Set torchmetrics' count of batches and our own, which `compute` expects to be equal."""
        self._update_count = batches
        self._batches[0] = batches

    def _as_tensors(self, report: Report) -> Any:
        """Return a report's values on the metric's device, in the form that `compute` gives."""
        dtype = torch.float64 if has_float64(self.device) else torch.float32
        values = torch.tensor(list(report.values()), dtype=dtype, device=self.device)
        if self._is_single:
            return values[0]
        return {self._key_prefix + key: value for key, value in zip(report, values, strict=True)}
