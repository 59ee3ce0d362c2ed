"""Kernels take their arguments by position or by keyword."""

import numpy as np
import pytest

from fastmetrics._jit.launcher import kernel


@kernel("out")
def fill(thread: int, threads: int, tens: int, units: int, out: np.ndarray) -> int:
    out[thread] = 10 * tens + units
    return 1 << thread


def test_keywords_in_any_order():
    out = np.zeros(1, np.int64)
    assert fill(1, 4, out=out, units=2) == 1
    assert out[0] == 42
    fill(threads=1, units=3, out=out, tens=5)
    assert out[0] == 53
    assert fill.for_types_of(out=out, units=0, tens=0) is fill.for_types_of(0, 0, out)


@pytest.mark.parametrize(
    "named",
    [{"units": 1}, {"units": 1, "ot": 1}, {"tens": 1, "out": 1}, {"tens": 1, "units": 1, "out": 1}],
)
def test_wrong_keywords_are_named(named):
    with pytest.raises(TypeError, match=r"fill needs the keywords \['units', 'out'\]"):
        fill(1, 4, **named)
