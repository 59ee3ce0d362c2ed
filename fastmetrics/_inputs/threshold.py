"""A threshold, restated exactly in the scores' own type so that kernels only need `>=`."""

import functools
from typing import Any

import numpy as np

from fastmetrics._inputs.containers import as_dense, is_instance
from fastmetrics._inputs.frames import name_tuple
from fastmetrics._inputs.meaning import absent_score
from fastmetrics._inputs.rows import BFLOAT16, is_float, is_half, round_to, widen
from fastmetrics._support.types import Array, Data

_EXACT_INTEGERS = 2.0**53
_LOWEST_LOGIT = -700.0  # whose probability is a normal float64


class _Default(float):
    """Tells a threshold that nobody chose from the same number given on purpose."""


DEFAULT_THRESHOLD: float = _Default(0.5)


class Threshold:
    """Decides as NumPy 2 does for `scores >= threshold`, or `>` when strict.

    A Python number is *weak*: it is first rounded to the scores' type. NumPy scalars, arrays and
    lists keep their own precision, and so does any threshold on logits.
    """

    is_default = False  # for pickles that lack it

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
        if from_logits and ((given < 0) | (given > 1)).any():
            raise ValueError(
                "With from_logits=True, threshold is still a probability, from 0 to 1; "
                f"got {given[(given < 0) | (given > 1)].flat[0]}."
            )
        self.given, self.weak, self.names = given, weak, names
        self.strict, self.from_logits, self.is_default = strict, from_logits, is_default
        with np.errstate(divide="ignore"):
            self._values = np.atleast_1d(np.log(given / (1 - given)) if from_logits else given)
        self._cuts: dict[np.dtype[Any], Array | None] = {}

    def for_labels(self, labels: int, names: tuple[str, ...] | None) -> "Threshold":
        """This threshold checked against the labels, and in their order if both have names."""
        if self.given.ndim == 0:
            return self
        if len(self.given) != labels:
            raise ValueError(
                f"threshold has {len(self.given)} values for {labels} labels. "
                "Pass one number, or one for each label."
            )
        if not (names and self.names) or names == self.names:
            return self
        if sorted(names) != sorted(self.names) or len(set(names)) < labels:
            raise ValueError(
                "threshold is a Series whose index does not hold the label names. "
                "Index it by them, or pass .to_numpy() to go by position."
            )
        position = {name: number for number, name in enumerate(self.names)}
        given = self.given[[position[name] for name in names]]
        return Threshold(given, weak=False, strict=self.strict, from_logits=self.from_logits)

    def at(self, cuts: Array, *, strict: bool = False) -> "Threshold":
        """One that passes the scores from these up, even if they are logits."""
        moved = Threshold(cuts, weak=False, strict=strict, from_logits=False)
        moved.from_logits = self.from_logits
        return moved

    def passing(self, lowest: Array) -> Array:
        """The thresholds, as users give them, whose lowest positive scores are these."""
        lowest = lowest.astype(np.float64)
        with np.errstate(all="ignore"):
            if not self.from_logits:
                return np.where(
                    self.strict & (lowest < np.inf), np.nextafter(lowest, -np.inf), lowest
                )
            chances = 1 / (1 + np.exp(-lowest))
            # Settle on the highest probability whose cut is not above the score.
            for _ in range(4):
                chances = np.nextafter(chances, 1)
            high = np.flatnonzero(chances == chances)
            while len(high):
                high = high[(self.cuts_of(chances[high]) > lowest[high]) & (chances[high] > 0)]
                chances[high] = np.nextafter(chances[high], 0)
        return chances

    def cuts_of(self, thresholds: Array) -> Array:
        """The lowest positive scores of other thresholds, which are read as this one is."""
        given = Threshold(thresholds, weak=False, strict=self.strict, from_logits=self.from_logits)
        return np.nan_to_num(given.float64_cuts(thresholds.dtype), False, np.inf, np.inf, -np.inf)

    def only(self, labels: Array) -> "Threshold":
        return self if self.given.size == 1 else self.at(self._values[labels], strict=self.strict)

    @functools.cached_property
    def predicts_absent(self) -> Array:
        """Whether a cell that a sparse matrix lacks is positive: in all labels, or in each."""
        return self.float64_cuts(np.dtype(np.float64)) <= absent_score(self.from_logits)

    def describe_beside(self, other: "Threshold") -> object:
        """A value that differs from `other`'s if the two may decide differently."""
        if (
            self.weak != other.weak
            and not self.from_logits
            and np.array_equal(self.given, other.given)
        ):
            exact = self.given == round_to(self._values, np.dtype(np.float16))
            if not (exact & (self.given == widen(round_to(self._values, BFLOAT16)))).all():
                return f"{self.given} as a {'Python' if self.weak else 'NumPy'} number"
        if self.names != other.names:
            return f"indexed by {self.names}"
        return self.given if self.given.ndim else float(self.given)

    def cuts(self, dtype: np.dtype[Any]) -> Array | None:
        """The lowest positive score of this type: one, or one a label. None if the type has none.

        The cuts of half types are int16: a value's magnitude bits, with its sign.
        """
        if dtype not in self._cuts:
            find = self._float_cuts if is_float(dtype) else self._integer_cuts
            self._cuts[dtype] = find(dtype)
        return self._cuts[dtype]

    def float64_cuts(self, dtype: np.dtype[Any]) -> Array:
        """Cuts for scores of this type that are widened to float64 before they are compared."""
        cuts = self.cuts(dtype if is_float(dtype) else np.dtype(np.float64))
        assert cuts is not None
        if is_half(dtype):
            with np.errstate(invalid="ignore"):  # the cut above infinity is a NaN
                cuts = np.sign(cuts) * widen(np.abs(cuts).view(dtype))
        return cuts.astype(np.float64, copy=False)

    def _float_cuts(self, dtype: np.dtype[Any]) -> Array:
        nearest = round_to(self._values, dtype)
        value = widen(nearest)
        target = value if self.weak and not self.from_logits else self._values
        too_low = value <= target if self.strict else value < target
        if is_half(dtype):
            bits = nearest.view(np.int16)
            return (np.where(bits < 0, -(bits & 0x7FFF), bits) + too_low).astype(np.int16)
        with np.errstate(all="ignore"):
            above = np.where(value == np.inf, np.nan, np.nextafter(value, np.inf))
        return np.where(too_low, above, value).astype(dtype)

    def _integer_cuts(self, dtype: np.dtype[Any]) -> Array | None:
        limits = np.iinfo(dtype)
        cuts = np.floor(self._values) + 1 if self.strict else np.ceil(self._values)
        cuts = np.maximum(cuts, limits.min)
        if (cuts > limits.max).any() or (np.abs(cuts) >= _EXACT_INTEGERS).any():
            return None
        return cuts.astype(dtype)


@functools.lru_cache(maxsize=64, typed=True)
def _python_number(value: float, strict: bool, from_logits: bool) -> Threshold:
    given, is_default = np.array(value, np.float64), isinstance(value, _Default)
    return Threshold(
        given, weak=True, strict=strict, from_logits=from_logits, is_default=is_default
    )


def parse_threshold(threshold: Data, *, strict: bool, from_logits: bool) -> Threshold:
    if isinstance(threshold, Threshold):
        return threshold
    if type(threshold) in (float, int, _Default):
        return _python_number(threshold, strict, from_logits)
    given = as_dense(threshold, "threshold").astype(np.float64)
    if given.ndim == 2 and len(given) == 1:
        given = given[0]
    if given.ndim > 1:
        raise ValueError(f"threshold must be a number or a vector; got shape {given.shape}.")
    named = is_instance(threshold, "pandas", "Series") and threshold.index.dtype.kind not in "iu"
    names = name_tuple(threshold.index) if named else None
    return Threshold(given, weak=False, strict=strict, from_logits=from_logits, names=names)


def just_above(scores: Array, from_logits: bool) -> Array:
    """By as little as a threshold can tell. One on logits is a probability, which is coarser."""
    scores = scores.astype(np.float64)
    with np.errstate(all="ignore"):
        if not from_logits:
            return np.nextafter(scores, np.inf)
        scores = np.maximum(scores, _LOWEST_LOGIT)
        return scores + 2.0**-49 * (2 + np.exp(scores) + abs(scores))
