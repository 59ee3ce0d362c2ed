"""Every example in a docstring or a page runs, and prints what it says."""

import doctest
import importlib
import pkgutil
import re

import pytest

import fastmetrics
from tests.support import ROOT

MODULES = [
    module.name
    for module in pkgutil.walk_packages(fastmetrics.__path__, "fastmetrics.")
    if not module.name.endswith("__main__")
]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_docstrings():
    results = [doctest.testmod(importlib.import_module(module)) for module in MODULES]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    examples = "\n".join(re.findall(r"```pycon\n(.*?)```", text, re.DOTALL))
    test = doctest.DocTestParser().get_doctest(examples, {}, page.name, str(page), 0)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed == 0
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists()
