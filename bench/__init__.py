"""Benchmarks: `python -m bench` prints the tables, and `pytest bench` uses pytest-benchmark."""
