"""Everything that the benchmark runs."""

from bench import counting

SUITES = {"counting": counting.CASES}
# Modules whose `rows()` measure something other than one call's time.
TABLES = ["footprint"]
