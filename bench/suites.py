"""Everything that the benchmark runs."""

from bench import counting, ranking, streaming

SUITES = {"counting": counting.CASES, "streaming": streaming.CASES, "ranking": ranking.CASES}
# Modules whose `rows()` measure something other than one call's time.
TABLES = ["footprint", "cluster"]
