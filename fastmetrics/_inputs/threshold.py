"""Thresholds, restated exactly in the scores' own type so that kernels only need `>=`.

A *cut* is the lowest score of some type that a threshold calls positive. With `from_logits`, a
threshold is still a probability, and its cut is a logit.
"""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastmetrics._inputs.containers import as_dense
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.libraries import is_instance
from fastmetrics._inputs.rows import BFLOAT16, is_float, is_half, round_to, widen
from fastmetrics._support.types import Array, Data

_EXACT_INTEGERS = 2.0**53
# The lowest logit whose probability is a normal float64.
_LOWEST_LOGIT = -700.0
# A sigmoid is off by fewer than this many steps of float64.
_SIGMOID_ERROR_STEPS = 4
_MAGNITUDE_BITS = 0x7FFF


class _Default(float):
    """A threshold that nobody chose, as opposed to the same number given on purpose."""


DEFAULT_THRESHOLD: float = _Default(0.5)


def absent_score(from_logits: bool) -> float:
    """Return the score of a cell that a sparse matrix lacks, which is a probability of 0."""
    return -np.inf if from_logits else 0.0


class Threshold:
    """A threshold that decides as NumPy 2 does for `scores >= threshold`, or `>` if strict.

    Parameters
    ----------
    given
        One float64, or one for each label.
    weak
        Whether it was a Python number, which is first rounded to the scores' type. NumPy scalars,
        arrays and lists keep their own precision, and so does any threshold on logits.
    strict
        Whether to compare with `>`.
    from_logits
        Whether the scores are logits.
    names
        The label of each value, if they were given by name.
    is_default
        Whether the caller chose no threshold.
    """

    is_default = False  # Pickles of the first release lack it.

    def __init__(
        self,
        given: Array,
        *,
        weak: bool,
        strict: bool,
        from_logits: bool,
        names: tuple[str, ...] | None = None,
        is_default: bool = False,
    ) -> None:
        if np.isnan(given).any():
            raise ValueError("threshold has NaN. Use inf for a label that is never predicted.")
        values = given
        if from_logits:
            is_outside = (given < 0) | (given > 1)
            if is_outside.any():
                raise ValueError(
                    "With from_logits=True, threshold is still a probability, from 0 to 1; "
                    f"got {given[is_outside].flat[0]}."
                )
            with np.errstate(divide="ignore"):
                values = np.log(given / (1 - given))
        self.given = given
        self.weak = weak
        self.strict = strict
        self.from_logits = from_logits
        self.names = names
        self.is_default = is_default
        self._values = np.atleast_1d(values)  # These are on the scores' own scale.
        self._cuts: dict[np.dtype[Any], Array | None] = {}

    def in_order_of(self, space: LabelSpace) -> "Threshold":
        """Return a threshold for each label in the order of their columns."""
        if len(self.given) != space.width:
            raise ValueError(
                f"threshold has {len(self.given)} values for {space.width} labels. "
                "Pass one number, or one for each label."
            )
        if not self.names or not space.names:
            return self
        order = space.order_of_values(self.names, "threshold")
        if order is None or len(set(order)) < len(order):
            raise ValueError(
                "threshold is a Series whose index does not hold the label names. "
                "Index it by them, or pass .to_numpy() to go by position."
            )
        given = self.given[order]
        return Threshold(given, weak=False, strict=self.strict, from_logits=self.from_logits)

    def read_as(self, *, strict: bool, from_logits: bool) -> "Threshold":
        """Return the same threshold for another comparison, or for another kind of scores."""
        return Threshold(
            self.given,
            weak=self.weak,
            strict=strict,
            from_logits=from_logits,
            names=self.names,
            is_default=self.is_default,
        )

    def only(self, columns: Array | slice) -> "Threshold":
        """Return the threshold of these columns alone."""
        if self.given.size == 1:
            return self
        return self.at(self._values[columns], strict=self.strict)

    def at(self, cuts: Array, *, strict: bool = False) -> "Threshold":
        """Return a threshold that passes the scores from `cuts` up, even if they are logits."""
        moved = Threshold(cuts, weak=False, strict=strict, from_logits=False)
        moved.from_logits = self.from_logits
        return moved

    def passing(self, lowest: Array) -> Array:
        """Return the thresholds, as users give them, whose lowest positive scores are these."""
        lowest = lowest.astype(np.float64)
        with np.errstate(all="ignore"):
            if self.from_logits:
                return self._probabilities_passing(lowest)
            if self.strict:
                return np.where(lowest < np.inf, np.nextafter(lowest, -np.inf), lowest)
        return lowest

    def _probabilities_passing(self, logits: Array) -> Array:
        """Return the highest probabilities whose cuts are not above these logits."""
        chances = 1 / (1 + np.exp(-logits))
        for _ in range(_SIGMOID_ERROR_STEPS):
            chances = np.nextafter(chances, 1)
        too_high = np.flatnonzero(~np.isnan(chances))
        while len(too_high):
            is_above = self.cuts_of(chances[too_high]) > logits[too_high]
            too_high = too_high[is_above & (chances[too_high] > 0)]
            chances[too_high] = np.nextafter(chances[too_high], 0)
        return chances

    def cuts_of(self, thresholds: Array) -> Array:
        """Return the cuts of other thresholds, which are read as this one is."""
        other = Threshold(thresholds, weak=False, strict=self.strict, from_logits=self.from_logits)
        cuts = other.float64_cuts(thresholds.dtype)
        return np.nan_to_num(cuts, copy=False, nan=np.inf, posinf=np.inf, neginf=-np.inf)

    @functools.cached_property
    def predicts_absent(self) -> Array:
        """Whether a cell that a sparse matrix lacks is positive: in all labels, or in each."""
        return self.float64_cuts(np.dtype(np.float64)) <= absent_score(self.from_logits)

    def describe_beside(self, other: "Threshold") -> object:
        """Return a value that differs from `other`'s if the two may decide differently."""
        differs_in_type = self.weak != other.weak and np.array_equal(self.given, other.given)
        if differs_in_type and not self.from_logits and not self._is_exact_in_every_type():
            library = "Python" if self.weak else "NumPy"
            return f"{self.given} as a {library} number"
        if self.names != other.names:
            return f"indexed by {self.names}"
        return self.given if self.given.ndim else float(self.given)

    def _is_exact_in_every_type(self) -> bool:
        as_float16 = round_to(self._values, np.dtype(np.float16))
        as_bfloat16 = widen(round_to(self._values, BFLOAT16))
        return bool(((self.given == as_float16) & (self.given == as_bfloat16)).all())

    def cuts(self, dtype: np.dtype[Any]) -> Array | None:
        """Return the cut in this type, or one for each label, or None if the type has none.

        The cuts of half types are int16: a value's magnitude bits, with its sign.
        """
        if dtype not in self._cuts:
            if is_float(dtype):
                self._cuts[dtype] = self._float_cuts(dtype)
            else:
                self._cuts[dtype] = self._integer_cuts(dtype)
        return self._cuts[dtype]

    def float64_cuts(self, dtype: np.dtype[Any]) -> Array:
        """Return the cuts for scores of this type that are widened to float64 to be compared."""
        cuts = self.cuts(dtype if is_float(dtype) else np.dtype(np.float64))
        assert cuts is not None
        if is_half(dtype):
            with np.errstate(invalid="ignore"):  # The cut above infinity is a NaN.
                cuts = np.sign(cuts) * widen(np.abs(cuts).view(dtype))
        return cuts.astype(np.float64, copy=False)

    def _float_cuts(self, dtype: np.dtype[Any]) -> Array:
        """Round to the nearest value of the type, and take the next one up if that fails."""
        nearest = round_to(self._values, dtype)
        value = widen(nearest)
        compared = value if self.weak and not self.from_logits else self._values
        is_too_low = value <= compared if self.strict else value < compared
        if is_half(dtype):
            bits = nearest.view(np.int16)
            signed = np.where(bits < 0, -(bits & _MAGNITUDE_BITS), bits)
            return (signed + is_too_low).astype(np.int16)
        with np.errstate(all="ignore"):
            above = np.where(value == np.inf, np.nan, np.nextafter(value, np.inf))
        return np.where(is_too_low, above, value).astype(dtype)

    def _integer_cuts(self, dtype: np.dtype[Any]) -> Array | None:
        limits = np.iinfo(dtype)
        cuts = np.floor(self._values) + 1 if self.strict else np.ceil(self._values)
        cuts = np.maximum(cuts, limits.min)
        if (cuts > limits.max).any() or (np.abs(cuts) >= _EXACT_INTEGERS).any():
            return None
        return cuts.astype(dtype)


@functools.lru_cache(maxsize=64, typed=True)
def _of_python_number(value: float, strict: bool, from_logits: bool) -> Threshold:
    """Return a threshold that is kept, so that call after call does not work out its cuts."""
    return Threshold(
        np.array(value, np.float64),
        weak=True,
        strict=strict,
        from_logits=from_logits,
        is_default=isinstance(value, _Default),
    )


def parse_threshold(threshold: Data, *, strict: bool, from_logits: bool) -> Threshold:
    """Return the `Threshold` for a number, a vector, or a pandas Series by name."""
    if isinstance(threshold, Threshold):
        return threshold
    if type(threshold) in (float, int, _Default):
        return _of_python_number(threshold, strict, from_logits)
    if isinstance(threshold, Mapping):
        raise ValueError(
            "threshold cannot be a dict. For one for each model, pass each model's decisions, such "
            "as scores >= 5. For one for each label, pass a vector, or a pandas Series by name."
        )
    given = as_dense(threshold, "threshold").astype(np.float64)
    if given.ndim == 2 and len(given) == 1:
        given = given[0]
    if given.ndim > 1:
        raise ValueError(f"threshold must be a number or a vector; got shape {given.shape}.")
    names = None
    if is_instance(threshold, "pandas", "Series") and threshold.index.dtype.kind not in "iu":
        names = tuple(str(name) for name in threshold.index)
    return Threshold(given, weak=False, strict=strict, from_logits=from_logits, names=names)


def just_above(scores: Array, from_logits: bool) -> Array:
    """Return scores that are higher by as little as a threshold can tell.

    A threshold on logits is a probability, whose steps are coarser than those of the logit.
    """
    scores = scores.astype(np.float64)
    with np.errstate(all="ignore"):
        if not from_logits:
            return np.nextafter(scores, np.inf)
        scores = np.maximum(scores, _LOWEST_LOGIT)
        return scores + 2.0**-49 * (2 + np.exp(scores) + abs(scores))
