"""`warm` leaves nothing for the usual calls to compile."""

from functools import partial

import pytest

from fastmetrics._api import warming
from fastmetrics._cli import warm
from fastmetrics._cli.main import main
from tests.support import run_python

LATER_CALL = """
import numpy as np, fastmetrics as fm
truth, scores = np.random.default_rng(1).random((2, 3000, 700), np.float32)
print(fm.evaluate(truth < 0.1, scores, "log_loss")["log_loss"] > 0)
"""


def test_a_later_process_compiles_nothing(tmp_path, monkeypatch, capsys):
    (call,) = [
        call
        for call in warming.usual_calls()
        if getattr(call, "args", ()) == ("multilabel", ["log_loss", "brier"], "float32")
    ]
    monkeypatch.setattr(warm, "usual_calls", lambda: [call])
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert main(["warm"]) == 0
    assert "ready" in capsys.readouterr().out
    compiled = sorted(tmp_path.rglob("*.nbc"))
    assert compiled
    assert run_python("-c", LATER_CALL) == "True\n"
    assert sorted(tmp_path.rglob("*.nbc")) == compiled


def test_a_call_that_fails_is_reported():
    with pytest.raises(ValueError, match="invalid literal"):
        list(warming.make_calls([partial(int, "x")], 1))
