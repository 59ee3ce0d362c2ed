"""Signs that a run or its judgments are not what they were read as, in dicts and in files alike.

Any number is a valid grade or score, and any text a valid document. So ranks in place of scores,
swapped sides and ids that are written in two ways all give a plausible number, and no error.
"""

import re
from collections.abc import Sequence

import numpy as np

from fastmetrics._support.types import Array

# This many lines are looked at before all are. Most runs are cleared by them.
FIRST_LINES = 1000
# Fewer lines than this may rise by chance.
FEWEST_RISES = 20
# The scales of judgments lie within these grades. TREC's Web track gives spam -2.
_LOWEST_GRADE = -2
_HIGHEST_GRADE = 5
# Truth with this many distinct values is hardly on such a scale.
_FEWEST_DISTINCT_SCORES = 20
_THOUSANDS_SEPARATORS = ",' \u00a0\u202f"
_GROUPED_NUMBER = re.compile(rf"(?m)^\d{{1,3}}(?:[{_THOUSANDS_SEPARATORS}]\d{{3}})+$")


def are_ranks(keys: Array, values: Array) -> bool:
    """Return whether a long table's values are each key's 1, 2, 3 …, in any order of lines.

    `keys` has the code of each line's key. Values that count down are scores, best first.
    """
    if not are_whole(values[:FIRST_LINES]):
        return False
    return _number_each_keys_lines(keys, values) and bool(
        (steps_within_keys(keys, values) > 0).any()
    )


def are_whole(values: Array) -> bool:
    """Return whether no value has a fraction."""
    return bool((np.floor(values) == values).all())


def steps_within_keys(keys: Array, values: Array) -> Array:
    """Return how much each line's value is above that of the last line with the same key."""
    if np.count_nonzero(keys[1:] != keys[:-1]) >= keys.max() + 1:  # Some key's lines lie apart.
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        values = values[order]
    with np.errstate(invalid="ignore"):
        return np.diff(values.astype(np.float64))[keys[1:] == keys[:-1]]


def _number_each_keys_lines(keys: Array, values: Array) -> bool:
    """Return whether each key's values are the whole numbers from 0 or from 1, in any order."""
    lowest = values.min()
    if lowest not in (0, 1):
        return False
    lines = np.bincount(keys)
    ranks = values - lowest
    if (ranks >= lines[keys]).any() or (np.floor(ranks) != ranks).any():
        return False
    first_positions = lines.cumsum() - lines
    is_taken = np.zeros(len(keys), bool)
    is_taken[first_positions[keys] + ranks.astype(np.int64)] = True
    return bool(is_taken.all())


def doubt_of_ranks(owner: str, keys: Array, values: Array, remedy: str) -> str | None:
    """Return a doubt if the values of the dict `owner` number each query's documents.

    A dict may hold its entries in any order, so a few rises, or only two values, prove nothing.
    """
    if len(values) <= FEWEST_RISES or not are_ranks(keys, values) or np.ptp(values) < 2:
        return None
    if np.count_nonzero(steps_within_keys(keys, values) > 0) < FEWEST_RISES:
        return None
    return (
        f"The values in {owner} number each query's documents, as ranks do, but a higher one is "
        f"taken for better. {remedy}"
    )


def doubt_of_swap(truth: str, grades: Array | None, model: str, scores: Array | None) -> str | None:
    """Return a doubt if the values of `truth` look like scores, and `model`'s like grades."""
    if grades is None or scores is None or not len(scores):
        return None
    for some in scores[:FIRST_LINES], scores:
        if not (are_whole(some) and some.min() >= _LOWEST_GRADE and some.max() <= _HIGHEST_GRADE):
            return None
    distinct = len(np.unique(grades))
    if distinct < _FEWEST_DISTINCT_SCORES:
        return None
    return (
        f"{truth} is read as the truth, and has {distinct:,} different values, as a run has. "
        f"{model} is read as the scores, and has only small whole numbers, as judgments have. If "
        "they are swapped, give the judgments first."
    )


def doubt_of_separators(
    truth: str, true_names: Sequence[str], model: str, names: Sequence[str]
) -> str | None:
    """Return a doubt if one side writes an id as 1,234, which the other has only as 1234."""
    sides = (truth, true_names), (model, names)
    for (owner, own_names), (other, other_names) in sides, sides[::-1]:
        text = "\n".join(own_names)
        if not any(separator in text for separator in _THOUSANDS_SEPARATORS):
            continue
        known = set(other_names)
        for grouped in _GROUPED_NUMBER.findall(text):
            plain = re.sub(r"\D", "", grouped)
            if plain in known and grouped not in known:
                return (
                    f"{grouped!r:.60} in {owner} and {plain!r:.60} in {other} differ only by "
                    "thousands separators, and are scored as two labels. Write the ids alike."
                )
    return None
