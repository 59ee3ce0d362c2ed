"""The rules by which relevance judgments and a run become rows and labels.

TREC's files, those of BEIR and MS MARCO, JSON and Python's dicts all hold the same thing, and must
give the same numbers. So their readers take the rules from here:

- The rows are the truth's queries, in the order of their appearance.
- A query that only the run has is left out. One that only the truth has predicts nothing, and
  counts, as it does with trec_eval's `-c`.
- The labels are the documents that either side has for those queries, and are matched as text.
- A tie goes to the document whose name is later, as in trec_eval.
- A document that the run lacks ranks below all that it has, even those with negative scores.
- The truth holds grades, and a document is relevant from the grade `MIN_GRADE`.
"""

from collections.abc import Collection, Hashable, Iterable, Sequence

import numpy as np

from fastmetrics._inputs.names import Names, sorted_names
from fastmetrics._support.types import Array

MIN_GRADE = 1
_KEYS_SHOWN = 3


def in_order_of_ties(documents: Iterable[str]) -> Names:
    """Return the distinct documents in descending order, since a tie goes to the earlier column."""
    return Names(sorted_names(documents)[::-1])


def score_of_unretrieved(scores: Array) -> float:
    """Return the score of the documents that a run with these scores lacks."""
    return -np.inf if (scores < 0).any() else 0.0


def remarks_on_queries(
    true_keys: Collection[Hashable], keys: Collection[Hashable], owner: str, *, entry: str = "line"
) -> list[str]:
    """Return a sentence for each way in which a run's queries differ from those of the truth.

    Both collections are of distinct keys, and `true_keys` is quick to search. `owner` is the run's
    name, and `entry` is what it has for a query. A run that has only other queries is refused.
    """
    extra = [key for key in keys if key not in true_keys]
    if extra and len(extra) == len(keys):
        raise ValueError(
            f"{owner} has none of the truth's keys: it has {some_keys(extra)}, and the truth "
            f"{some_keys(list(true_keys))}."
        )
    remarks = []
    if extra:
        remarks.append(
            f"{owner}: left out {len(extra):,} keys that the truth lacks: {some_keys(extra)}."
        )
    unanswered = len(true_keys) - (len(keys) - len(extra))
    if unanswered:
        remarks.append(
            f"{owner} has no {entry} for {unanswered:,} of the truth's keys, which so predict "
            "nothing."
        )
    return remarks


def some_keys(keys: Sequence[Hashable]) -> str:
    """Return the first few keys for a message, with a count of the others."""
    text = ", ".join(f"{key!r:.60}" for key in keys[:_KEYS_SHOWN])
    if len(keys) > _KEYS_SHOWN:
        text += f" and {len(keys) - _KEYS_SHOWN:,} more"
    return text or "none"
