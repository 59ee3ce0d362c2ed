"""Every error that names a flag can be got past by passing that flag, for the right value."""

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
BY_KEY = {"--id": 1, "--ignore-columns": 0}
MISSING = {"--not-missing": 0.5, "--nan-policy": 1}
# The two files, the flags, what stands for the advice that the user must fill in, and the value of
# the first metric after each advice that applies.
CASES = [
    (
        "key,label\nu,a;b\n",
        "key,label,score\nu,a,0.9\nu,b,0.1\n",
        "--long --metrics recall_micro --fail-on-doubt",
        {},
        {"--label-separator": 0.5},
    ),
    (
        "user,item\nu,a\n",
        "user,item,distance\nu,a,0.1\nu,b,0.5\nu,c,0.9\n",
        "--long --metrics mrr@3",
        {},
        {"--lower-is-better": 1, "--no-lower-is-better": 1 / 3},
    ),
    (BITS, "p\nnan\n0.8\n", "", {}, {"--nan-policy": 1}),
    (BITS, "p\n-3\n0.8\n", "--metrics log_loss", {}, {"--from-logits": 0.209844}),
    ("y\n0.5\n1\n", CHANCES, "--metrics brier", {}, {"--soft-labels": 0.065}),
    ("y\n0\n2\n", "p\n0\n1\n", "", {}, {"--task": 0.5, "--ignore-index": 1, "--min-grade": 1}),
    ("a,b\n1,-1\n0,1\n", EYE, "", {}, {"--ignore-index": 1}),
    ("a,b\n1,1\n0,1\n", EYE, "--task multiclass", {}, {"--task multilabel": 0.75}),
    (np.array([0, -1]), np.eye(2), "", {}, {"--ignore-index": 1}),
    (np.array([0, 7]), np.eye(2), "", {}, {"--ignore-index": 1}),
    (BITS, BITS, "--num-classes 3", {"--num-classes": None}, {"--task": 1}),
    (EYE, np.array([0, 1]), "--cells numbers", {}, {"--task": 1}),
    (
        EYE,
        EYE,
        "--metrics psp@1",
        {"--train FILE": "truth.csv", "--inverse-propensity FILE": "1.csv"},
        {"--train": 1, "--inverse": 1},
    ),
    (
        "a,b\n1,0\n0,1\n",
        "a,b,c\n1,0,0.5\n0,1,0.5\n",
        "",
        {"--ignore-columns": "c", "--by-position": None},
        {"--ignore-columns": 1},
    ),
    (
        EYE,
        "a,c\n1,0\n0,1\n",
        "",
        {"--ignore-columns": "b,c"},
        {"--ignore-columns": 1, "--by-position": 1},
    ),
    ("id,y\na,0\nb,1\n", "id,p\nb,0.8\na,0.1\n", "", {}, BY_KEY),
    ("id,y\na,0\nb,1\n", "image id,p\nb,0.8\na,0.1\n", "", {}, BY_KEY),
    (",y\n0,0\n1,1\n", ",p\n1,0.8\n0,0.1\n", "", {}, BY_KEY),
    (",y\n0,0\n1,1\n", "id,p\n1,0.8\n0,0.1\n", "", {}, BY_KEY),
    (pd.DataFrame({"y": [0, 1]}), pd.DataFrame({"p": [0.8, 0.1]}, [1, 0]), "", {}, BY_KEY),
    ("a,0\nb,1\n", "b,0.8\na,0.1\n", "", {}, BY_KEY),
    ("species\ncat\ndog\n", "guess\ncat\ncat\n", "", {"--header truth": "both"}, {"--header": 0.5}),
    ("0\n0\n1\n", np.array([0.1, 0.8]), "", {}, {"--header": 1}),
    ("0\n1\n1\n", "-2,35\n3,5\n4,25\n", "", {}, {"--separator": 2 / 3}),
    (EYE, "pets,fish\na,b\n0.9,0.1\n0.2,0.8\n", "", {"--skip-lines": "0,1"}, {"--skip-lines": 1}),
    (
        "y\n1\n2\n",
        "C_1,C_2,C_3\n1,0,0\n0,1,0\n",
        "",
        {},
        {"--match-labels number": 1, "--match-labels position": 0},
    ),
    (
        BITS,
        "predict,p0,p1\n0,0.9,0.1\n1,0.2,0.8\n",
        "",
        {},
        {"--ignore-columns": 1, "--match-labels": 0},
    ),
    ("y\ncat\ndog\n", np.eye(2), "", {"--label-names": "cat,dog"}, {"--label-names": 1}),
    ("y\ncat\ndog\n", CHANCES, "", {"--label-names": "dog"}, {"--label-names": 1}),
    ("y\na|b\nNo Finding\n", EYE, "", {}, {"--no-label": 0.5}),
    ("y\na\nnothing\n", EYE, "", {}, {"--no-label": 0.75}),
    (
        "id,y\n1,a b\n2,b\n",
        "id,y\n1,a\n2,b\n",
        "",
        {},
        {"--task multiclass": 0.5, "--task multilabel": 0.75},
    ),
    ("y\nEU\nNA\n", "y\nEU\nEU\n", "", {}, MISSING),
    ("y\n1\nnone\n", "y\n1\n2\n", "--task multiclass", {}, MISSING),
    (
        "y\n" + "1\n" * 300 + "other\n",
        "y\n" + "1\n" * 301,
        "--task multiclass",
        {},
        {"--cells": 300 / 301},
    ),
    (
        "y\n" + "a b\n" * 300 + "c\n",
        "y\n" + "a b\n" * 301,
        "--task multiclass --cells numbers",
        {},
        {"--cells": 300 / 301},
    ),
    ('note,y\nc,0\n"a,1\nb,1\n', CHANCES + "0.3\n", "", {}, {"--no-quotes": 2 / 3}),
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


@pytest.mark.parametrize("case", CASES, ids=range(len(CASES)))
def test_following_the_advice(score, case):
    truth, scores, flags, filled, right = case
    save("1", "1\n2\n")
    files = written("truth", truth), written("scores", scores)
    error = last_error(score(*files, *flags.split()))
    values = {}
    for advice in advice_in(error or ""):
        words = shlex.split(advice)
        if advice in filled:
            words = filled[advice] and [words[0], filled[advice]]
        if words:
            after = score(*files, *flags.split(), *words)
            assert last_error(after) != error, advice
            if not after.status:
                (start,) = [start for start in right if advice.startswith(start)]
                values[start] = next(iter(after.metrics.values()))
    assert values == pytest.approx(right)


@pytest.mark.parametrize("shape", [(2, 2, 2), (2, 1, 2, 2), (2, 1, 1, 2, 2)])
@pytest.mark.parametrize(
    ("truth", "cause", "right"),
    [
        ([0, 0, 0, 0, 1, 1, 1, 1], "masks of 0 and 1", 6 / 7),
        ([0, 0, 0, 0, 2, 1, 1, 1], "masks of class ids", (8 / 9 + 1 + 0) / 3),
    ],
)
def test_the_advice_for_masks(score, truth, cause, right, shape):
    masks = np.reshape(truth, shape), np.reshape([0, 0, 0, 0, 0, 1, 1, 1], shape)
    advice = advice_in(last_error(score(*masks)).partition(cause)[2])[0]
    assert score(*masks, "--metrics", "dice", *advice.split()).metrics == pytest.approx(
        {"dice": right}
    )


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
        *("--lower-is-better", "--no-lower-is-better", "--label-separator", "--soft-labels"),
    }
    only_named = {"--threshold", "--plot", "--by", "--bootstrap", "--explain", "--labels", "--long"}
    only_named |= {"--bins", "--top-k", "--groups", "--stratify", "--method", "--label-groups"}
    only_named |= {"--exclude", "--label-weight", "--require", "--fail-if-worse"}
    # test_retrieval.py follows these.
    tried |= {"--min-grade", "--queries", "--items", "--bias", "--cosine", "--query-names"}
    tried |= {"--ties", "--empty-rows"}
    # test_gate.py and test_contest.py follow these.
    tried |= {"--require", "--fail-if-worse", "--only", "--keep-going"}
    advised = set()
    for path in Path(fastmetrics.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))) if path.name != "flags.py" else ():
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and " " in node.value:
                advised |= {*re.findall(r"(?<![\w-])--[a-z][a-z-]+", node.value)}
            elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "option":
                advised.add("--" + getattr(node.args[0], "value", "labels").replace("_", "-"))
    assert len(advised) > 15
    assert advised - tried - only_named == set()
