"""Entity F1 of a million tags, from ids and from strings."""

from functools import cache
from typing import Any

import numpy as np

from bench import data
from bench.case import Case
from bench.ranking import metrics

_TYPES = ("PER", "LOC", "ORG", "MISC")
_TAGS = ["O", *(f"{prefix}-{type_}" for type_ in _TYPES for prefix in "BI")]
_SHAPE = (40_000, 25)


@cache
def tag_ids() -> data.Pair:
    """Short entities over a fifth of the text, and a twentieth of the tags redrawn."""
    random = np.random.default_rng(0)
    truth = (1 + 2 * random.integers(0, len(_TYPES), _SHAPE)) * (random.random(_SHAPE) < 0.14)
    goes_on = (truth[:, :-1] > 0) & (random.random(_SHAPE)[:, 1:] < 0.5)
    truth[:, 1:] = np.where(goes_on, truth[:, :-1] + 1, truth[:, 1:])
    is_redrawn = random.random(_SHAPE) < 0.05
    return truth, np.where(is_redrawn, random.integers(0, len(_TAGS), _SHAPE), truth)


@cache
def tag_names() -> tuple[Any, ...]:
    return tuple(np.array(_TAGS)[ids].tolist() for ids in tag_ids())


def seqeval_f1(*sides: Any) -> list[float]:
    """seqeval takes only strings, so it is given those, and no conversion of ids is timed."""
    from seqeval.metrics import f1_score

    return [f1_score(*tag_names())]


CASES = [
    Case(
        "`entity_f1`, 1 M tags as ids",
        tag_ids,
        metrics("entity_f1", label_names=_TAGS, ignore_index=-100),
        "20× seqeval",
        {"seqeval": seqeval_f1},
    ),
    Case(
        "`entity_f1`, 1 M tags as strings",
        tag_names,
        metrics("entity_f1"),
        "5× seqeval",
        {"seqeval": seqeval_f1},
        against_read=False,
    ),
]
