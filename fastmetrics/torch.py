"""A `torchmetrics.Metric`, for Lightning and `MetricCollection`. It needs the `torch` extra.

The metric is a thin shell around an `Evaluator`, which holds the state and gathers it across ranks.
"""

from typing import Any, Unpack

from fastmetrics._api.evaluator import Evaluator
from fastmetrics._api.logged import columns_to_log, values_to_log
from fastmetrics._api.report import Report
from fastmetrics._engine.device import has_float64
from fastmetrics._families.catalog import MetricNames, or_defaults, parse_metrics, with_values
from fastmetrics._inputs.options import OptionValues
from fastmetrics._inputs.remedies import CHECK_ORDER
from fastmetrics._support.errors import CellError, require
from fastmetrics._support.types import BINARY, MULTILABEL, Data

__all__ = ["Metrics"]

torch = require("torch", "fastmetrics.torch")
_Metric: Any = require("torchmetrics", "fastmetrics.torch").Metric
_STATE_KEY = "evaluator"  # in a `state_dict`
# The arguments that can also be read and set as attributes.
_SETTINGS = frozenset([*OptionValues.__annotations__, "zero_division"])
# Attributes that would change one of torchmetrics' own metrics, and what does so here.
_FOREIGN_SETTINGS = {
    "average": 'Put the average in the name, as in "f1_macro".',
    "multidim_average": "Pass label_axis, which makes rows of all the other axes.",
    "thresholds": "Set bins.",
}
# These are set in each update, and are never parameters or modules.
_BOOKKEEPING = frozenset(["_computed", "_update_count"])
# What an evaluator's errors say, and what is true of `Metrics.update`.
_REWORDINGS = {
    "y_true": "target",
    "y_score": "preds",
    CHECK_ORDER: "In this class the scores come first: update(preds, target).",
}


class Metrics(_Metric):  # type: ignore[misc]
    """Compute any number of metrics as one `torchmetrics.Metric`.

    `compute` returns a dict of tensors, or a single tensor if `metrics` is one name outside a list.
    As with any such metric, the result covers all ranks, and the state is in a `state_dict` only
    after `persistent(True)`. An option can be set as an attribute while the metric has no batch.

    The attribute `evaluator` holds what the metric has seen.

    Parameters
    ----------
    metrics, zero_division, **options
        These mean what they do in `fastmetrics.evaluate`.
    prefix
        This text goes before each key of the result.
    per_label
        Whether the dict also has each label's value, under a key such as "f1/cat". One name outside
        a list then gives a vector of all the labels' values, which `ClasswiseWrapper` takes.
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

    # TorchScript would fail to translate the types of these.
    __jit_ignored_attributes__ = (*_Metric.__jit_ignored_attributes__, "_reading", "_columns")
    __jit_unused_properties__ = (*_Metric.__jit_unused_properties__, "reading")

    is_differentiable = False
    # Released pickles lack these.
    _reading: str | None = None
    _columns: tuple[str, ...] = ()

    def __init__(
        self,
        metrics: MetricNames = None,
        *,
        prefix: str = "",
        per_label: bool = False,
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
        self._columns = columns_to_log(self.evaluator._metrics, per_label)
        self._is_persistent = False
        self._batches = [0]  # a count, in a list because setting a module's attribute is slow
        self._is_single = isinstance(metrics, str)
        if self._is_single:
            with_values(parse_metrics(metrics), BINARY)  # refuses a name that has no value

    @property
    def reading(self) -> str | None:
        """What the input of the last `compute` was taken for, or None before the first."""
        return self._reading

    @property
    def higher_is_better(self) -> bool | None:
        """Whether all the metrics are gains, or all are losses. It is None if they differ."""
        metrics = or_defaults(self.evaluator._metrics, self.evaluator._options.task or MULTILABEL)
        directions = {metric.higher_is_better for metric in metrics.values()}
        return directions.pop() if len(directions) == 1 else None

    def __getattr__(self, name: str) -> Any:
        """Return an option from the evaluator, or else what any module would."""
        if name not in _SETTINGS or "evaluator" not in vars(self):
            return super().__getattr__(name)
        value = self.evaluator._settings()[name]
        if name == "threshold":
            return value.given.tolist()
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        """Set an attribute. One that is an option takes effect, or is refused."""
        if name in _BOOKKEEPING:
            object.__setattr__(self, name, value)  # This skips a slow search for parameters.
        elif name in _SETTINGS and "evaluator" in vars(self):
            self._change_setting(name, value)
        elif name in _FOREIGN_SETTINGS:
            raise AttributeError(f"Metrics has no option {name}. {_FOREIGN_SETTINGS[name]}")
        else:
            super().__setattr__(name, value)

    def _change_setting(self, name: str, value: Any) -> None:
        """Give the evaluator another option, unless its batches were counted without that."""
        changed = self.evaluator._with_settings(**{name: value})
        try:
            changed.merge(self.evaluator)
        except ValueError:
            if self.evaluator._sum() is not None:
                raise ValueError(
                    f"{name} cannot change, because this Metrics has counted batches with the old "
                    "value. Call reset() first."
                ) from None
        self.evaluator = changed

    def update(
        self,
        preds: Data,
        target: Data,
        sample_weight: Data = None,
        exclude: Data = None,
        *,
        queries: Data = None,
    ) -> None:
        """Add a batch. The scores `preds` come before the truth `target`, as in torchmetrics.

        Examples
        --------
        >>> from fastmetrics.torch import Metrics
        >>> Metrics("f1").update([0.9, 0.2], [1, 0])
        """
        self._batches[0] += 1
        if self._is_synced:
            raise ValueError("This Metrics is synced, and would lose the batch. Call unsync().")
        try:
            self.evaluator.update(target, preds, sample_weight, exclude=exclude, queries=queries)
        except ValueError as error:
            _reword(error)
            raise

    @torch.jit.unused  # type: ignore[untyped-decorator]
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
        report = self.evaluator.result()
        self._reading = report.reading
        return self._as_tensors(report)

    def _sync_dist(self, dist_sync_fn: Any = None, process_group: Any = None) -> None:
        """Put an evaluator with the batches of all ranks in place of this rank's.

        torchmetrics calls this from `sync`, and so around `compute`. Its `unsync` sets each
        attribute in `_cache` back.
        """
        gathered = self.evaluator._gathered(process_group or self.process_group or True)
        self._cache["evaluator"] = self.evaluator
        self.evaluator = gathered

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
        if self._is_single and self._columns:
            by_label = report.per_label.get(self._columns[0], ())
            return torch.tensor(by_label, dtype=dtype, device=self.device)
        values = values_to_log(report, self._columns)
        tensors = torch.tensor(list(values.values()), dtype=dtype, device=self.device)
        if self._is_single:
            return tensors[0]
        return {self._key_prefix + key: value for key, value in zip(values, tensors, strict=True)}


def _reword(error: ValueError) -> None:
    """Make an evaluator's error speak of the arguments of `Metrics.update`, in their order."""
    if isinstance(error, CellError):
        error.argument = _reworded(error.argument)
        error.remedy = _reworded(error.remedy)
    error.args = tuple(_reworded(part) if isinstance(part, str) else part for part in error.args)


def _reworded(text: str) -> str:
    for theirs, ours in _REWORDINGS.items():
        text = text.replace(theirs, ours)
    return text
