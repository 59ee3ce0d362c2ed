import os
import re

import pytest

from bench import avx2
from tests.support import run_python

PROGRAM = """
import numpy as np
import fastmetrics as fm
from fastmetrics._families.counts.kernels.dense import count_by_rows
from tests.support import tied_scores

random = np.random.default_rng(0)
truth, scores = random.random((300, 131)) < 0.3, tied_scores(random, (300, 131))
counts = fm.confusion(truth, scores)
assert (counts.tp == (truth & (scores >= 0.5)).sum(0)).all()
assert (counts.tn == (~truth & (scores < 0.5)).sum(0)).all()
(kernel,) = count_by_rows._variants.values()
print(*kernel.serial.inspect_asm().values())
"""


@pytest.mark.skipif(not avx2.runs_here(), reason="needs a CPU with AVX2")
def test_counting_is_right_and_vectorized_without_avx512(tmp_path):
    env = (
        os.environ
        | avx2.HASWELL
        | {"NUMBA_CACHE_DIR": str(tmp_path), "FASTMETRICS_COMPILE": "always"}
    )
    assembly = run_python("-c", PROGRAM, env=env)
    assert "zmm" not in assembly
    assert re.search(r"vcmp\w+ps.*ymm", assembly)
    assert re.search(r"vp(add|sub)b.*ymm", assembly)


@pytest.mark.skipif(not avx2.runs_here(), reason="needs a CPU with AVX2")
def test_ranking_is_right_by_buckets_which_serve_without_avx512():
    env = os.environ | avx2.HASWELL | {"FASTMETRICS_TEST_EXAMPLES": "60"}
    test = "tests/kernels/test_buckets.py::test_each_label[False]"
    assert "1 passed" in run_python("-m", "pytest", "-p", "no:cacheprovider", test, env=env)
