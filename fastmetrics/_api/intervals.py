"""How far a metric's value is from certain, and the intervals and comparisons that follow.

A *spread* is one metric of one model: its value on all the rows, and how that value varies. It
holds no scores, so many models' spreads can be kept at once, and any two that were measured on the
same rows can be compared. `ResampledSpread` has the value on each resample. `NormalSpread` is
DeLong's form for AUC, and `ShareSpread` is Wilson's for a share of rows. Neither needs resampling.

Pickles name `Interval` and `Comparison` by this module, so they stay here.
"""

import math
import numbers
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple, Protocol, Self

import numpy as np

from fastmetrics._support.types import Array

# Sums of floats agree to this, so a smaller relative difference is no difference.
_TIE = 1e-12


class _Counted:
    """Adds `undefined`, `samples` and `notes` to a named tuple, which unpacks as it did."""

    undefined: int = 0
    samples: Array = np.empty(0)
    notes: tuple[str, ...] = ()

    def _with_samples(self, samples: Array, lost: Array) -> Self:
        """Record each resample's value and how many resamples `lost` a label, and return self."""
        self.undefined = int(np.count_nonzero(lost))
        self.samples = samples
        return self

    def __repr__(self) -> str:
        shown = super().__repr__()
        if not self.undefined:
            return shown
        return f"{shown.removesuffix(')')}, undefined={self.undefined})"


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
    """Holds a metric's `value` on all the rows, and the `low` and `high` ends of its interval.

    `undefined` is the number of resamples in which the metric lost a label that it has on all the
    rows, or had no value at all. `samples` has the value of each resample, NaN included. `notes`
    has sentences on undefined resamples, and on an interval without width.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> drawn = [[0, 1, 2], [0, 0, 2], [1, 1, 2]]
    >>> interval = fm.bootstrap([1, 0, 0], [0.6, 0.7, 0.1], "roc_auc", resamples=drawn)["roc_auc"]
    >>> interval.value, interval.undefined
    (0.5, 1)
    >>> f"{fm.Interval(0.5, 0.25, 0.75):.2f}"
    '0.50 (0.25 to 0.75)'
    """

    def __format__(self, spec: str) -> str:
        """Return the value and its two ends, each in this format. No format gives `str`."""
        if not spec:
            return str(self)
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"

    def _lacks_width(self) -> bool:
        return _are_tied(self.low, self.high, scale=self.high)


class Comparison(_Counted, _Comparison):
    """Holds two models' values, the `difference` b - a, its interval, and a two-sided `p_value`.

    `undefined` is the number of resamples in which either model lost a label that it has on all
    the rows, or had no value at all. `samples` has each resample's difference, and `notes` is as
    in `Interval`.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> fm.compare([0, 1], [0.2, 0.4], [0.2, 0.6], "accuracy", seed=0)["accuracy"][:5]
    (0.5, 1.0, 0.5, 0.0, 1.0)
    >>> f"{fm.Comparison(0.7, 0.8, 0.1, 0.04, 0.16, 0.002):+.2f}"
    '+0.10 (+0.04 to +0.16), p = 0.002'
    """

    def __format__(self, spec: str) -> str:
        """Return the difference and its ends, each in this format, and then the p-value.

        The p-value has three significant digits, so that a small one is not shown as 0.
        """
        if not spec:
            return str(self)
        ends = f"{self.low:{spec}} to {self.high:{spec}}"
        return f"{self.difference:{spec}} ({ends}), p = {self.p_value:.3g}"

    def _lacks_width(self) -> bool:
        return _are_tied(self.low, self.high, scale=max(abs(self.a), abs(self.b)))


def are_equal(first: float, second: float) -> bool:
    """Return whether two values of a metric differ by no more than the rounding of their sums."""
    return math.isclose(first, second, rel_tol=_TIE)


def _are_tied(low: float, high: float, *, scale: float) -> bool:
    """Return whether two finite ends differ only by the rounding of values as large as `scale`."""
    return math.isfinite(scale) and high - low <= _TIE * abs(scale)


class Spread(Protocol):
    """Describes one metric of one model: its value on all the rows, and how that varies."""

    value: float

    def interval(self, confidence: float) -> Interval:
        """Return the value with its interval."""

    def against(self, baseline: Self, confidence: float) -> Comparison:
        """Return this model less `baseline`, which was measured on the same rows and resamples."""


@dataclass
class ResampledSpread:
    """Holds a metric's value on all the rows, and on each resample of them.

    Without any resamples, the ends of its intervals and its p-values are NaN.
    """

    value: float
    samples: Array
    lost: Array  # whether each resample lost a label

    def interval(self, confidence: float) -> Interval:
        """Return the value with its percentile interval."""
        low, high = _percentiles(self.samples, confidence)
        return Interval(self.value, low, high)._with_samples(self.samples, self.lost)

    def against(self, baseline: Self, confidence: float) -> Comparison:
        """Return this model less `baseline`, from their difference on each resample."""
        with np.errstate(invalid="ignore"):  # Two infinite losses have no difference.
            differences = self.samples - baseline.samples
        is_tiny = abs(differences) <= _TIE * abs(baseline.samples)
        differences[is_tiny & np.isfinite(differences)] = 0
        low, high = _percentiles(differences, confidence)
        comparison = Comparison(
            a=baseline.value,
            b=self.value,
            difference=self.value - baseline.value,
            low=low,
            high=high,
            p_value=_resampled_p_value(differences),
        )
        return comparison._with_samples(differences, self.lost | baseline.lost)


def _percentiles(samples: Array, confidence: float) -> tuple[float, float]:
    """Return the ends of the range that holds the middle `confidence` of the defined samples."""
    defined = samples[~np.isnan(samples)]
    if not len(defined):
        return np.nan, np.nan
    shares = [(1 - confidence) / 2, (1 + confidence) / 2]
    with np.errstate(invalid="ignore"):
        ends = np.quantile(defined, shares)
    if np.isnan(ends).any():
        # Interpolating beside an infinite sample gives NaN, so take that sample itself.
        below = np.quantile(defined, shares, method="lower")
        above = np.quantile(defined, shares, method="higher")
        neighbours = np.where(np.isinf(below), below, above)
        ends = np.where(np.isnan(ends), neighbours, ends)
    low, high = ends.tolist()
    return low, high


def _resampled_p_value(differences: Array) -> float:
    """Return twice the share of the differences that are at 0, or beyond it in the rarer direction.

    One is added to both counts, since no number of resamples can show that a share is 0.
    """
    defined = np.count_nonzero(~np.isnan(differences))
    if not defined:
        return np.nan
    rarer = min(np.count_nonzero(differences <= 0), np.count_nonzero(differences >= 0))
    return float(min(1, 2 * (rarer + 1) / (defined + 1)))


@dataclass
class NormalSpread:
    """Holds an AUC, and what each row or group of rows adds to its error.

    The errors are independent, so the sum of their squares is DeLong's variance.
    """

    value: float
    errors: Array

    def interval(self, confidence: float) -> Interval:
        """Return the value with its normal interval, cut off at 0 and 1."""
        reach = _z_score(confidence) * _deviation(self.errors)
        low, high = np.clip([self.value - reach, self.value + reach], 0, 1).tolist()
        return Interval(self.value, low, high)

    def against(self, baseline: Self, confidence: float) -> Comparison:
        """Return this model less `baseline`, by DeLong's paired test."""
        difference = self.value - baseline.value
        deviation = _deviation(self.errors - baseline.errors)
        reach = _z_score(confidence) * deviation
        return Comparison(
            a=baseline.value,
            b=self.value,
            difference=difference,
            low=difference - reach,
            high=difference + reach,
            p_value=_normal_p_value(difference, deviation),
        )


@dataclass
class ShareSpread:
    """Holds a share of independent rows, and the number of rows that it is a share of."""

    value: float
    rows: float

    def interval(self, confidence: float) -> Interval:
        """Return the value with Wilson's score interval, whose ends are NaN without any row."""
        if not self.rows:
            return Interval(self.value, math.nan, math.nan)
        share = self.value
        pull = _z_score(confidence) ** 2 / self.rows
        centre = (share + pull / 2) / (1 + pull)
        reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
        low = 0.0 if share == 0 else centre - reach
        high = 1.0 if share == 1 else centre + reach
        return Interval(share, low, high)

    def against(self, baseline: Self, confidence: float) -> Comparison:
        """Return this model less `baseline`. Two shares do not show how their rows are paired."""
        return Comparison(
            a=baseline.value,
            b=self.value,
            difference=self.value - baseline.value,
            low=math.nan,
            high=math.nan,
            p_value=math.nan,
        )


def _deviation(errors: Array) -> float:
    """Return the standard deviation of a sum of independent errors."""
    return math.sqrt(np.einsum("i,i", errors, errors))


def _z_score(confidence: float) -> float:
    """Return how many standard deviations a two-sided normal interval reaches each way."""
    return NormalDist().inv_cdf((1 + confidence) / 2)


def _normal_p_value(difference: float, deviation: float) -> float:
    """Return the two-sided p-value of a difference that has this standard deviation."""
    if math.isnan(difference) or math.isnan(deviation):
        return math.nan
    if abs(difference) <= _TIE:
        return 1.0
    if deviation == 0:
        return 0.0
    return math.erfc(abs(difference) / deviation / math.sqrt(2))


def parse_confidence(confidence: object) -> float:
    """Return the `confidence` argument as a float, or refuse it if it is not between 0 and 1."""
    if not (isinstance(confidence, numbers.Real) and 0 < float(confidence) < 1):
        raise ValueError(f"confidence must be between 0 and 1, as 0.95 is; got {confidence!r:.60}.")
    return float(confidence)
