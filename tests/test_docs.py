"""Every example in a docstring or a page runs, and prints what it says.

A page's `pycon` blocks are doctests. A `console` block is one command and its output, and reads
the files that the page's earlier blocks wrote. An `sh` block shows no output, and its files are
made here.
"""

import doctest
import importlib
import inspect
import pkgutil
import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import fastmetrics
from fastmetrics._cli.main import main
from fastmetrics._jit.payoff import Account, Worth
from tests.support import ROOT, run_python, run_ranks

MODULES = [
    module.name
    for module in pkgutil.walk_packages(fastmetrics.__path__, "fastmetrics.")
    if not module.name.endswith(("__main__", "sklearn.cluster", "sklearn.pairwise"))  # not ours
]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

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


def blocks_of(page, *languages):
    """Return the text of a page's code blocks in some languages, in order."""
    pattern = rf"```(?:{'|'.join(languages)})\n(.*?)```"
    return re.findall(pattern, page.read_text("utf-8"), re.DOTALL)


def arguments_of(command):
    """Return the arguments of a shell's line that starts with `fastmetrics`."""
    program, *arguments = shlex.split(command, comments=True)
    assert program == "fastmetrics"
    return arguments


def shell(command):
    """Run a command, which must succeed."""
    assert main(arguments_of(command)) == 0


def as_doctest(block):
    """Return a block as doctest reads it. One that starts with `$` is a command and its output."""
    if not block.startswith("$ "):
        return block
    command, _, output = block[2:].replace("\\\n", " ").partition("\n")
    return f">>> shell({command!r})\n" + re.sub(r"(?m)^\n", "<BLANKLINE>\n", output)


def run_examples(page):
    """Run a page's `pycon` and `console` blocks in one session, and return its variables."""
    examples = "\n".join(map(as_doctest, blocks_of(page, "pycon", "console")))
    test = doctest.DocTestParser().get_doctest(examples, {"shell": shell}, page.name, str(page), 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(test, clear_globs=False).failed == 0
    return test.globs


@pytest.fixture
def _as_a_reader(tmp_path, monkeypatch):
    """Work in an empty folder, and compile nothing, as a reader's small examples do not."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Account, "fixed_worth", Worth.NOTHING)


@each_page
@pytest.mark.usefixtures("_as_a_reader")
def test_pages(page):
    run_examples(page)


def anchors_of(page):
    """Return the anchors that GitHub gives to a page's headings."""
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links(page):
    for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text("utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_readme_leads_to_every_page():
    readme, *others = PAGES
    text = readme.read_text("utf-8")
    assert [page for page in others if f"({page.relative_to(ROOT).as_posix()})" not in text] == []


def write_tables(random):
    """Write the truth of three labels, and the scores of two good models."""
    truth = pd.DataFrame(random.random((50, 3)) < 0.5, columns=list("abc"))
    truth = truth.rename(index="row{}".format)
    truth.to_csv("truth.csv", index_label="id")
    for name in "scores", "rival":
        scores = 0.4 * truth + 0.6 * random.random(truth.shape)
        scores.reset_index(names="id").to_parquet(f"{name}.parquet")


def write_embeddings(random):
    """Write qrels, and embeddings both as tables with ids and as arrays beside lists of ids."""
    query_ids = [f"q{number}" for number in range(30)]
    document_ids = [f"d{number}" for number in range(40)]
    qrels = pd.DataFrame({"query-id": query_ids, "corpus-id": document_ids[:30], "score": 1})
    qrels.to_csv("qrels.tsv", sep="\t", index=False)
    Path("query_ids.txt").write_text("\n".join(query_ids))
    Path("document_ids.txt").write_text("\n".join(document_ids))
    for model in "ab":
        documents = random.normal(size=(40, 8))
        queries = documents[:30] + random.normal(size=(30, 8))
        np.save(f"{model}_d.npy", documents)
        np.save(f"{model}_q.npy", queries)
    pd.DataFrame({"id": query_ids, "vector": list(queries)}).to_parquet("queries.parquet")
    pd.DataFrame({"id": document_ids, "vector": list(documents)}).to_parquet("corpus.parquet")


def write_candidates(random):
    """Write 20 queries of 5 graded candidates, in each format that has a line for a candidate."""
    queries = np.arange(20).repeat(5)
    grades = np.tile([0, 2, 0, 1, 0], 20)
    scores, rival = random.normal(grades, size=(2, 100))
    log = pd.DataFrame({"user": queries, "clicked": np.sign(grades), "score": scores})
    log.to_csv("log.csv", index=False)
    pd.DataFrame({"qid": queries, "grade": grades}).to_parquet("test.parquet")
    np.save("a.npy", scores)
    np.save("b.npy", rival)
    np.savetxt("pred.txt", scores)
    np.savetxt("letor.txt", np.column_stack([grades, queries]), fmt="%d qid:%d 1:0.5 2:0.1")
    np.savetxt("rank.test", grades, fmt="%d 1:0.5 2:0.1")
    Path("rank.test.query").write_text("5\n" * 20)


def write_conll_files():
    Path("gold.conll").write_text("Geneva B-LOC\nsleeps O\n")
    Path("predicted.conll").write_text("Geneva B-LOC\nsleeps B-LOC\n")
    Path("output.txt").write_text("Geneva B-LOC B-LOC\nsleeps O B-LOC\n")


@pytest.mark.usefixtures("_as_a_reader")
def test_the_commands_that_show_no_output(capsys):
    random = np.random.default_rng(0)
    write_tables(random)
    write_embeddings(random)
    write_candidates(random)
    write_conll_files()
    text = "".join(block for page in PAGES for block in blocks_of(page, "sh"))
    commands = re.findall(r"^fastmetrics .*", text.replace("\\\n", " "), re.MULTILINE)
    assert commands
    for command in commands:
        arguments = arguments_of(command)
        assert main(arguments) == 0, command
        printed = capsys.readouterr().out
        if "--explain" in arguments:
            assert "cells" in printed, command
        elif "--metrics" in arguments:
            metrics = arguments[arguments.index("--metrics") + 1].split(",")
            assert all(metric in printed for metric in metrics), command
        else:
            assert "f1" in printed or "ndcg@10" in printed, command


@pytest.mark.usefixtures("_as_a_reader")
def test_early_stopping_needs_the_settings_that_its_recipe_stresses():
    import lightgbm
    import xgboost

    recipe = SimpleNamespace(**run_examples(ROOT / "docs/recipes/early-stopping.md"))
    train = recipe.x_train, recipe.y_train

    guessing = xgboost.XGBClassifier(
        max_depth=2, n_jobs=1, eval_metric=recipe.recall, early_stopping_rounds=10
    )
    guessing.fit(*train, eval_set=[(recipe.x_valid, recipe.y_valid)], verbose=False)
    assert guessing.best_score == min(guessing.evals_result()["validation_0"]["recall"])

    watching_both = lightgbm.LGBMClassifier(n_estimators=2, verbose=-1, n_jobs=1)
    watching_both.fit(
        *train, eval_X=recipe.x_valid, eval_y=recipe.y_valid, eval_metric=recipe.lightgbm_recall
    )
    assert list(watching_both.evals_result_["valid_0"]) == ["binary_logloss", "recall"]


def test_two_ranks_sync(tmp_path):
    (script,) = blocks_of(ROOT / "docs/training.md", "python")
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
