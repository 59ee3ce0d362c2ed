"""Everything that the benchmark runs."""

from bench import (
    counting,
    drop_in,
    entities,
    frames,
    graded,
    held,
    published,
    queries,
    ranking,
    regression,
    retrieval,
    streaming,
    tables,
    uncertainty,
)

SUITES = {
    "counting": counting.CASES,
    "streaming": streaming.CASES,
    "ranking": ranking.CASES,
    "queries": queries.CASES,
    "frames": frames.CASES,
    "graded": graded.CASES,
    "entities": entities.CASES,
    "regression": regression.CASES,
    "held": held.CASES,
    "retrieval": retrieval.CASES,
    "published": published.CASES,
    "drop_in": drop_in.CASES,
    "uncertainty": uncertainty.CASES,
    "tables": tables.CASES,
}
# Modules whose `rows()` measure something other than one call's time.
TABLES = [
    "first_call",
    "training",
    "drop_in_sizes",
    "files",
    "scaling",
    "avx2",
    "footprint",
    "cluster",
]
