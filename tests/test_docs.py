"""Every example in a docstring or a page runs, and prints what it says."""

import doctest
import importlib
import inspect
import pkgutil
import re
import shlex

import numpy as np
import pandas as pd
import pytest

import fastmetrics
from fastmetrics._cli.main import main
from tests.support import ROOT, run_python, run_ranks

MODULES = [
    module.name
    for module in pkgutil.walk_packages(fastmetrics.__path__, "fastmetrics.")
    if not module.name.endswith(("__main__", "sklearn.cluster", "sklearn.pairwise"))  # not ours
]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

# No example may raise a doubt that it does not show.
pytestmark = pytest.mark.filterwarnings("error::fastmetrics.ReadingWarning")


def test_docstrings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = [doctest.testmod(importlib.import_module(module)) for module in MODULES]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 0


@pytest.mark.parametrize("module", [name for name in ["fastmetrics", *MODULES] if "._" not in name])
def test_every_public_function_class_and_method_has_an_example(module):
    module = importlib.import_module(module)
    names = getattr(module, "_OWN_NAMES", module.__all__)  # The others are scikit-learn's.
    public = [value for name in names if callable(value := getattr(module, name))]
    public += [
        method
        for owner in filter(inspect.isclass, public)
        for name in vars(owner)
        if not name.startswith(("_", "on_")) and callable(method := getattr(owner, name))
    ]
    assert public
    assert [value for value in public if ">>>" not in (value.__doc__ or "")] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    examples = "\n".join(re.findall(r"```pycon\n(.*?)```", text, re.DOTALL))
    test = doctest.DocTestParser().get_doctest(examples, {}, page.name, str(page), 0)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed == 0
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists()


def test_the_commands_in_the_pages(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    frames = [pd.DataFrame(random.random((50, 3)), columns=list("abc")) for _ in range(3)]
    truth, scores, rival = (frame.rename(index="row{}".format) for frame in frames)
    (truth > 0.5).to_csv("truth.csv", index_label="id")
    scores.reset_index(names="id").to_parquet("scores.parquet")
    rival.reset_index(names="id").to_parquet("rival.parquet")
    (tmp_path / "gold.conll").write_text("Ann B-PER\nleft O\n")
    (tmp_path / "predicted.conll").write_text("Ann B-PER\nleft B-LOC\n")
    (tmp_path / "output.txt").write_text("Ann B-PER B-PER\nleft O B-LOC\n")
    text = "".join(page.read_text("utf-8") for page in PAGES)
    blocks = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    commands = re.findall(r"^fastmetrics (.*)", blocks, re.MULTILINE)
    assert commands
    for command in commands:
        assert main(shlex.split(command, comments=True)) == 0
        assert ("cells" if "--explain" in command else "f1") in capsys.readouterr().out


def test_two_ranks_sync(tmp_path):
    (script,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/training.md").read_text("utf-8"), re.DOTALL
    )
    (tmp_path / "script.py").write_text(script)
    assert run_ranks(tmp_path / "script.py") == "0.8\n"


def test_the_torchmetrics_equivalents():
    import torch
    from torchmetrics.functional import classification

    scores = torch.rand((60, 8), generator=torch.manual_seed(0))
    truth, halves, ids = scores.flip(0) > 0.6, scores.round(decimals=1), torch.arange(60) % 8
    f1 = fastmetrics.evaluate(truth, halves, ["f1_macro"], strict=True)["f1_macro"]
    assert f1 == pytest.approx(classification.multilabel_f1_score(halves, truth, 8).item())
    accuracy = classification.multiclass_accuracy(scores, ids, 8, top_k=5, average="micro")
    assert fastmetrics.evaluate(ids, scores, ["hit@5"])["hit@5"] == pytest.approx(accuracy.item())


def test_the_reference_is_made_from_the_docstrings():
    assert (ROOT / "docs/reference.md").read_text("utf-8") == run_python(
        "-X", "utf8", ".ci/reference.py"
    )
