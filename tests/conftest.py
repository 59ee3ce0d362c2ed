import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis.internal.conjecture import providers

os.environ.setdefault("KERAS_BACKEND", "torch")
# Tests are small, and would never reach the kernels. `.ci/run` repeats many with "never".
os.environ.setdefault("FASTMETRICS_COMPILE", "always")

# Seeded, and with no deadline: an example may have to wait for a compilation.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],  # shrinking would compile kernel after kernel
    max_examples=int(os.environ.get("FASTMETRICS_TEST_EXAMPLES", 120)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# Hypothesis also draws constants from whichever of our modules are imported, so the examples would
# depend on the order of the tests. It has no setting for that.
if hasattr(providers, "_local_constants"):
    providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture(scope="session")
def data():
    """Real data with published answers, which is kept outside the repository."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("FASTMETRICS_TEST_DATA", default))
    if not folder.is_dir():
        pytest.skip("no real data: set FASTMETRICS_TEST_DATA to its folder")
    return folder


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.stats.get("passed", ()):
        for name, line in report.user_properties:
            if name == "summary":
                terminalreporter.line(line)
