"""Benchmarks: `python -m bench` prints the tables, and `pytest bench` uses pytest-benchmark."""

import os

# Every suite but `first_call` times the compiled kernels, however small its input.
os.environ.setdefault("FASTMETRICS_COMPILE", "always")
