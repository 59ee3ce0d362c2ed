import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from fastmetrics._cli.main import main
from fastmetrics._files import text_tables


class Result(NamedTuple):
    status: int
    out: str
    error: str

    @property
    def json(self):
        assert self.status == 0, self.error
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def metrics(self):
        return self.json["metrics"]

    def refused(self, *words):
        assert (self.status, self.out) == (1, ""), self.out
        message = self.error.splitlines()[-1]
        assert message.startswith("fastmetrics: error: ")
        for word in words:
            assert word in message


def save(name, content):
    """An array goes to NAME.npy, and anything else to NAME.csv unless NAME has a suffix."""
    if isinstance(content, Path):
        return content
    if isinstance(content, np.ndarray):
        np.save(name, content)
        return f"{name}.npy"
    path = Path(name if "." in name else f"{name}.csv")
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.fixture
def command(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: Result(main([*map(str, words)]), *capsys.readouterr())


@pytest.fixture
def score(command):
    def run(truth, scores, *flags):
        return command("score", save("truth", truth), save("scores", scores), "--json", *flags)

    return run


@pytest.fixture(params=["no Arrow", "Arrow", "Arrow, wide rows, tiny chunks"])
def any_parser(request, monkeypatch):
    monkeypatch.setattr("fastmetrics._files.text_tables._WORTH_ARROW", 0)
    if request.param == "no Arrow":
        monkeypatch.setattr(text_tables, "arrow", lambda: None)
    elif request.param != "Arrow":
        monkeypatch.setattr(text_tables, "_WIDEST", 1)
        monkeypatch.setattr("fastmetrics._files.lines.CHUNK_BYTES", 20)
        monkeypatch.setattr("fastmetrics._inputs.matrix.PIECE_CELLS", 7)
        monkeypatch.setattr("fastmetrics._files.file.PIECE_CELLS", 7)
