"""scikit-learn's own tests pass on our functions."""

import os
import re

from tests.support import run_python

MODULES = [f"sklearn.metrics.tests.test_{name}" for name in ("classification", "ranking", "common")]


def test_their_suite(tmp_path, record_property):
    (tmp_path / "pytest.ini").touch()  # in place of this project's settings
    flags = ["-q", "-c", tmp_path / "pytest.ini", "-p", "tests.sklearn_drop_in.plugin"]
    env = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST_")}
    printed = run_python(
        "-m", "pytest", *flags, "--disable-warnings", "--pyargs", *MODULES, env=env, timeout=900
    )
    ours, theirs = map(int, re.findall(r"In all: (\d+) on our kernels, (\d+) handed", printed)[0])
    passed = int(re.findall(r"(\d+) passed", printed)[0])
    record_property(
        "summary",
        f"scikit-learn's tests: {passed:,} passed; {ours:,} calls ran on our kernels and "
        f"{theirs:,} were handed over",
    )
    assert passed > 2000
    assert 0.77 < ours / (ours + theirs) < 1  # many of their tests are of invalid input
