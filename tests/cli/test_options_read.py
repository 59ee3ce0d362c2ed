"""The commands warn once of a flag that nothing reads, and never of what they add themselves."""

import re

import numpy as np
import pytest

from tests.cli.conftest import save

pytestmark = pytest.mark.filterwarnings("always::UserWarning")

TRUTH = np.array([[1, 0], [0, 1], [1, 1], [0, 0]] * 3)
SCORES = np.random.default_rng(0).random(TRUTH.shape)


@pytest.fixture
def unread(command):
    """Return a function that runs a command, and gives the flags that it says change nothing."""
    save("truth", TRUTH)
    save("a", SCORES)
    save("b", 1 - SCORES)
    save("by", np.arange(len(TRUTH)) % 2)

    def run(name, flags):
        models = ["a.npy", "b.npy"] if name == "compare" else ["a.npy"]
        result = command(name, "truth.npy", *models, *flags.split())
        assert result.out, result.error
        return re.findall(r"(\S+) changes nothing", result.error)

    return run


@pytest.mark.parametrize("name", ["score", "compare"])
@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--metrics roc_auc --threshold 0.3 --bootstrap 5 --by by.npy", ["--threshold"]),
        ("--metrics roc_auc --threshold 0.3 --method delong --by by.npy", ["--threshold"]),
        ("--metrics f1 --threshold 0.3 --strict --bootstrap 5", []),
        ("--metrics f1 --train truth.npy", []),
    ],
)
def test_flags_that_no_metric_reads(unread, name, flags, expected):
    assert unread(name, flags) == expected


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--metrics log_loss --threshold 0.3 --per-label out.csv", []),
        ("--metrics log_loss --labels 0 --per-label out.csv", ["--labels"]),
        ("--metrics roc_auc --threshold 0.3 --per-label out.csv", ["--threshold"]),
        ("--metrics roc_auc --threshold 0.3 --per-row out.csv", []),
        ("--metrics precision@1 --threshold 0.3", ["--threshold"]),
        ("--metrics log_loss --threshold 0.3 --plot out.png --panels support", []),
    ],
)
def test_outputs_read_flags_too(unread, flags, expected):
    assert unread("score", flags) == expected


@pytest.mark.parametrize("name", ["score", "compare"])
def test_what_a_file_of_thresholds_sets_gets_no_warning(unread, name):
    assert unread("tune", "--strict -o tuned.json") == []
    assert unread(name, "--metrics f1 --threshold tuned.json") == []
    assert unread(name, "--metrics roc_auc --threshold tuned.json") == ["--threshold"]
