"""From a metric's values on resamples to an interval, or a comparison."""

import numbers
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from fastmetrics._support.types import Array

TIE = 1e-12  # float sums agree to this, so a smaller relative difference is none


class _Counted:
    """Adds `undefined` and `samples` to a named tuple, and leaves what it unpacks to as it is."""

    undefined: int = 0
    samples: Array = np.empty(0)

    def _counting(self, lost: Array, samples: Array) -> Self:
        self.undefined, self.samples = int(np.count_nonzero(lost)), samples
        return self

    def __repr__(self) -> str:
        shown = super().__repr__()
        return f"{shown[:-1]}, undefined={self.undefined})" if self.undefined else shown


class _Interval(NamedTuple):
    value: float
    low: float
    high: float


class _Comparison(NamedTuple):
    a: float
    b: float
    difference: float
    low: float
    high: float
    p_value: float


class Interval(_Counted, _Interval):
    """A metric's `value` on all the rows, and the `low` and `high` ends of its interval.

    `undefined` is the number of resamples in which the metric lost a label that it has on all the
    rows, or had no value at all. `samples` has the value of each resample, NaN included.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> drawn = [[0, 1, 2], [0, 0, 2], [1, 1, 2]]
    >>> interval = fm.bootstrap([1, 0, 0], [0.6, 0.7, 0.1], "roc_auc", resamples=drawn)["roc_auc"]
    >>> interval.value, interval.undefined
    (0.5, 1)
    """


class Comparison(_Counted, _Comparison):
    """Two models' values, the `difference` b - a, its interval, and a two-sided `p_value`.

    `undefined` is as in `Interval`, for either model. `samples` has each resample's difference.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> fm.compare([0, 1], [0.2, 0.4], [0.2, 0.4], "accuracy")["accuracy"]
    Comparison(a=0.5, b=0.5, difference=0.0, low=0.0, high=0.0, p_value=1.0)
    """


@dataclass
class Spread:
    """One metric of one model: on all the rows, and on each resample."""

    value: float
    values: Array
    lost: Array  # whether each resample lost a label

    def interval(self, confidence: float) -> Interval:
        return Interval(self.value, *_percentiles(self.values, confidence))._counting(
            self.lost, self.values
        )

    def against(self, a: "Spread", confidence: float) -> Comparison:
        with np.errstate(invalid="ignore"):  # two infinite losses have no difference
            differences = self.values - a.values
        differences[np.isfinite(differences) & (abs(differences) <= TIE * abs(a.values))] = 0
        defined = np.count_nonzero(differences == differences)
        rarer = min(np.count_nonzero(differences <= 0), np.count_nonzero(differences >= 0))
        p_value = float(min(1, 2 * (rarer + 1) / (defined + 1))) if defined else np.nan
        ends = _percentiles(differences, confidence)
        result = Comparison(a.value, self.value, self.value - a.value, *ends, p_value)
        return result._counting(self.lost | a.lost, differences)


def _percentiles(values: Array, confidence: float) -> tuple[float, float]:
    if not len(defined := values[values == values]):
        return np.nan, np.nan
    shares = [(1 - confidence) / 2, (1 + confidence) / 2]
    with np.errstate(invalid="ignore"):
        ends = np.quantile(defined, shares)
    if np.isnan(ends).any():  # an infinite value is next to an end, or is the end
        below, above = (np.quantile(defined, shares, method=side) for side in ("lower", "higher"))
        ends = np.where(np.isnan(ends), np.where(np.isinf(below), below, above), ends)
    low, high = ends.tolist()
    return low, high


def parse_confidence(confidence: Any) -> float:
    if not (isinstance(confidence, numbers.Real) and 0 < float(confidence) < 1):
        raise ValueError(f"confidence must be between 0 and 1, as 0.95 is; got {confidence!r:.60}.")
    return float(confidence)
