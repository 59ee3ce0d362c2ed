"""Every error that names a flag can be got past by passing that flag."""

import ast
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastmetrics
from tests.cli.conftest import save

EYE, BITS, CHANCES = "a,b\n1,0\n0,1\n", "y\n0\n1\n", "p\n0.2\n0.8\n"
# The two files, the flags, and what stands for the advice that the user must fill in.
CASES = [
    (BITS, "p\nnan\n0.8\n", "", {}),
    (BITS, "p\n-3\n0.8\n", "--metrics log_loss", {}),
    ("y\n0\n2\n", "p\n0\n1\n", "", {}),
    ("a,b\n1,-1\n0,1\n", EYE, "", {}),
    ("a,b\n1,1\n0,1\n", EYE, "--task multiclass", {}),
    (np.array([0, -1]), np.eye(2), "", {}),
    (np.array([0, 7]), np.eye(2), "", {}),
    (BITS, BITS, "--num-classes 3", {"--num-classes": None}),
    (EYE, np.array([0, 1]), "--cells numbers", {}),
    (
        EYE,
        EYE,
        "--metrics psp@1",
        {"--train FILE": "truth.csv", "--inverse-propensity FILE": "1.csv"},
    ),
    (
        "a,b\n1,0\n0,1\n",
        "a,b,c\n1,0,0.5\n0,1,0.5\n",
        "",
        {"--ignore-columns": "c", "--by-position": None},
    ),
    (EYE, "a,c\n1,0\n0,1\n", "", {"--ignore-columns": "b,c"}),
    ("id,y\na,0\nb,1\n", "id,p\nb,0.8\na,0.1\n", "", {}),
    ("id,y\na,0\nb,1\n", "image id,p\nb,0.8\na,0.1\n", "", {}),
    (",y\n0,0\n1,1\n", ",p\n1,0.8\n0,0.1\n", "", {}),
    (",y\n0,0\n1,1\n", "id,p\n1,0.8\n0,0.1\n", "", {}),
    (pd.DataFrame({"y": [0, 1]}), pd.DataFrame({"p": [0.8, 0.1]}, [1, 0]), "", {}),
    ("a,0\nb,1\n", "b,0.8\na,0.1\n", "", {}),
    ("species\ncat\ndog\n", "guess\ncat\ncat\n", "", {"--header truth": "both"}),
    ("0\n0\n1\n", np.array([0.1, 0.8]), "", {}),
    ("0\n1\n1\n", "-2,35\n3,5\n4,25\n", "", {}),
    (EYE, "pets,fish\na,b\n0.9,0.1\n0.2,0.8\n", "", {"--skip-lines": "0,1"}),
    ("y\n1\n2\n", "C_1,C_2,C_3\n1,0,0\n0,1,0\n", "", {}),
    (BITS, "predict,p0,p1\n0,0.9,0.1\n1,0.2,0.8\n", "", {}),
    ("y\ncat\ndog\n", np.eye(2), "", {"--label-names": "cat,dog"}),
    ("y\ncat\ndog\n", CHANCES, "", {"--label-names": "dog"}),
    ("y\na|b\nNo Finding\n", EYE, "", {}),
    ("y\na\nnothing\n", EYE, "", {}),
    ("id,y\n1,a b\n2,b\n", "id,y\n1,a\n2,b\n", "", {}),
    ("y\nEU\nNA\n", "y\nEU\nEU\n", "", {}),
    ("y\n1\nnone\n", "y\n1\n2\n", "--task multiclass", {}),
    ("y\n" + "1\n" * 300 + "other\n", "y\n" + "1\n" * 301, "--task multiclass", {}),
    ("y\n" + "a b\n" * 300 + "c\n", "y\n" + "a b\n" * 301, "--task multiclass --cells numbers", {}),
    ('note,y\nc,0\n"a,1\nb,1\n', CHANCES + "0.3\n", "", {}),
]


def advice_in(message):
    """Each run of flags, up to the next word of prose."""
    value = r"""(?:[ =](?!(?:to|if|for|or|and|with|is|needs)\b)(?:'[^']*'|[^\s,.;]+(?:,\w+)*))?"""
    return re.findall(rf"(?<![\w-])--[a-z-]+{value}", message)


def written(name, content):
    if isinstance(content, pd.DataFrame):
        content.to_parquet(path := Path(f"{name}.parquet"))
        return path
    return Path(save(name, content))


def last_error(result):
    return result.error.splitlines()[-1] if result.status else None


@pytest.mark.parametrize(("truth", "scores", "flags", "filled"), CASES, ids=range(len(CASES)))
def test_following_the_advice(score, truth, scores, flags, filled):
    save("1", "1\n2\n")
    files = written("truth", truth), written("scores", scores)
    error = last_error(score(*files, *flags.split()))
    assert advice_in(error or "")
    passed = 0
    for advice in advice_in(error):
        words = shlex.split(advice)
        if advice in filled:
            words = filled[advice] and [words[0], filled[advice]]
        if words:
            after = last_error(score(*files, *flags.split(), *words))
            assert after != error, advice
            passed += after is None
    assert passed


def test_the_advice_of_other_commands(command):
    files = save("truth", BITS), save("two", "0.8,0.2\n0.3,0.7\n")
    for words in [
        ("tune", *files, "-o", "t.json"),
        ("tune", save("eye", EYE), "eye.csv", "-o", "t.json", "--metric", "f1_micro"),
        ("compare", save("y", np.arange(2)), files[1], save("one", CHANCES)),
    ]:
        (advice,) = advice_in(last_error(command(*words)))
        assert command(*words, *advice.split()).status == 0


def test_no_advice_is_left_untried():
    """A flag that a message newly advises needs a case above."""
    tried = {
        *("--nan-policy", "--from-logits", "--task", "--ignore-index", "--num-classes", "--train"),
        *("--inverse-propensity", "--ignore-columns", "--by-position", "--id", "--header"),
        *("--separator", "--skip-lines", "--match-labels", "--label-names", "--no-label"),
        *("--not-missing", "--cells", "--quotes", "--no-quotes", "--common", "--label-axis"),
    }
    only_named = {"--threshold", "--plot", "--by", "--bootstrap", "--explain", "--labels", "--long"}
    only_named |= {"--bins", "--top-k", "--groups", "--stratify", "--method", "--label-groups"}
    only_named |= {"--exclude"}
    advised = set()
    for path in Path(fastmetrics.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))) if path.name != "flags.py" else ():
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and " " in node.value:
                advised |= {*re.findall(r"(?<![\w-])--[a-z][a-z-]+", node.value)}
            elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "option":
                advised.add("--" + getattr(node.args[0], "value", "labels").replace("_", "-"))
    assert len(advised) > 15
    assert advised - tried - only_named == set()
