"""The same cases under pytest-benchmark, with a group for each."""

import functools

import pytest

from bench.case import OURS, READ
from bench.suites import SUITES

CASES = {case.name: case for suite in SUITES.values() for case in suite}


@functools.lru_cache(maxsize=1)
def contenders(name):
    return CASES[name].contenders()


@pytest.mark.parametrize(
    ("name", "contender"),
    [
        (name, contender)
        for name, case in CASES.items()
        for contender in [OURS, *[READ] * case.against_read, *case.peers, *case.references]
    ],
)
def test_speed(benchmark, name, contender):
    try:
        call = contenders(name)[contender]
    except (ModuleNotFoundError, FileNotFoundError) as error:
        pytest.skip(str(error))
    if call is None:
        pytest.skip(f"{contender} is not installed")
    benchmark.group = name
    benchmark.pedantic(call, rounds=9 if contender in (OURS, READ) else 2, warmup_rounds=1)
