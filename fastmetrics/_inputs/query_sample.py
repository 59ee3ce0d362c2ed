"""A few hashes of the queries of some batches, which show if one query lies in two of them.

Its parts would be scored as two queries. To remember every key would take memory that follows the
stream, so a sample keeps the lowest hashes. Those are of the same keys in every batch and process,
which catches shuffled lines. It also keeps the first and the last key, which catches sorted lines
that were cut within a query.
"""

import hashlib
import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fastmetrics._inputs.queries import Queries
from fastmetrics._support.types import Array

MOST_HASHES = 256
# This is 2**64 over the golden ratio. It is odd, so no two integers have the same product with it.
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class QuerySample(NamedTuple):
    """The lowest hashes of some queries' keys in ascending order, and those of the two ends."""

    lowest: tuple[int, ...] = ()
    first: int | None = None
    last: int | None = None


def sample_of_queries(queries: Queries) -> QuerySample:
    """Return the sample of one batch of flat lines."""
    is_sorted = queries.owners is None
    if queries.names is not None:
        return sample_of_keys(queries.keys(), is_sorted=is_sorted)
    codes = queries.codes
    counts_up = is_sorted and codes[0] in (0, 1) and bool((np.diff(codes) == 1).all())
    return _sample_of_hashes(codes.astype(np.uint64) * _MULTIPLIER, counts_up=counts_up)


def sample_of_keys(keys: Iterable[object], *, is_sorted: bool = True) -> QuerySample:
    """Return the sample of one batch's distinct keys, which are compared as text."""
    texts = list(map(str, keys))
    numbers = map(str, itertools.count(1 if texts[0] == "1" else 0))
    counts_up = is_sorted and all(map(operator.eq, texts, numbers))
    return _sample_of_hashes(_hashes_of_text(texts), counts_up=counts_up)


def _sample_of_hashes(hashes: Array, *, counts_up: bool) -> QuerySample:
    """Return the sample of one batch, given the hash of each of its queries in order.

    A batch that `counts_up` its queries from 0 or 1 may number them afresh. Only the ends are then
    kept, and the last only if it is not the first, with which the next batch would start.
    """
    if counts_up:
        return QuerySample(first=int(hashes[0]), last=int(hashes[-1]) if len(hashes) > 1 else None)
    lowest = np.sort(hashes)[:MOST_HASHES]
    return QuerySample(tuple(lowest.tolist()), int(hashes[0]), int(hashes[-1]))


def _hashes_of_text(keys: Iterable[str]) -> Array:
    """Return 64 bits for each key. Python's own hash of text differs between processes."""
    encoded = (key.encode(errors="surrogatepass") for key in keys)
    digests = (hashlib.blake2b(key, digest_size=8).digest() for key in encoded)
    return np.frombuffer(b"".join(digests), "<u8")


def merged_samples(samples: Sequence[QuerySample]) -> tuple[QuerySample, bool]:
    """Return the sample of these consecutive ones, and whether two of them share a query."""
    hashes = [value for sample in samples for value in sample.lowest]
    distinct = sorted(set(hashes))
    is_split = len(distinct) < len(hashes) or any(
        itertools.starmap(_goes_on, itertools.pairwise(samples))
    )
    return QuerySample(tuple(distinct[:MOST_HASHES]), samples[0].first, samples[-1].last), is_split


def _goes_on(earlier: QuerySample, later: QuerySample) -> bool:
    """Return whether some lines start with the query that the earlier ones ended with."""
    return earlier.last is not None and earlier.last == later.first
