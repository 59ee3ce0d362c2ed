"""The tidy table of the commands, slices by several keys, and the gates for CI."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastmetrics as fm
from tests.cli.conftest import save

RANDOM = np.random.default_rng(0)
ROWS = 400
DATA = pd.DataFrame(
    {
        "y": RANDOM.integers(0, 2, ROWS),
        "month": RANDOM.choice(["01", "02"], ROWS),
        "site": RANDOM.choice(["=a", "b"], ROWS),
    }
)
DATA["good.npy"] = (0.6 * DATA.y + RANDOM.random(ROWS)) / 1.6
DATA["poor.npy"] = (0.1 * DATA.y + RANDOM.random(ROWS)) / 1.1
BY = ("--by", "truth.csv:month", "--by", "truth.csv:site")


@pytest.fixture
def run(command):
    save("truth", DATA[["y", "month", "site"]].to_csv(index=False))
    for name in ("good", "poor"):
        save(name, DATA[f"{name}.npy"].to_numpy())
    return lambda name, *words: command(name, "truth.csv:y", *words)


def failures(result):
    assert result.status == 3, result.error
    gate = json.loads(result.out)["gate"]
    assert not gate["passed"]
    for failure in gate["failures"]:
        assert f"fastmetrics: failed: {failure['message']}" in result.error
    return gate["failures"]


@pytest.mark.parametrize("by", [(), BY])
@pytest.mark.parametrize("models", [["good.npy"], ["poor.npy", "good.npy"]])
@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (("--bootstrap", 0), {}),
        (("--bootstrap", 30), {"resamples": 30, "seed": 0}),
        (("--method", "wilson"), {"method": "wilson"}),
    ],
)
def test_the_csv_is_that_of_the_table(run, by, models, flags, options):
    name = "compare" if len(models) > 1 else "score"
    result = run(name, *models, "--metrics", "accuracy,recall", "--csv", "out.csv", *by, *flags)
    assert result.status == 0, result.error
    assert "nan" not in result.out
    baseline = models[0] if name == "compare" and "method" not in options else None
    keys = ["month", "site"] if by else None
    metrics = ["accuracy", "recall"]
    fm.table("y", models, metrics, data=DATA, by=keys, baseline=baseline, **options).to_csv("t.csv")
    assert Path("out.csv").read_text() == Path("t.csv").read_text()
    assert not by or '\n"01","\'=a",' in Path("out.csv").read_text()


def test_the_csv_replaces_no_input(run):
    run("score", "good.npy", "--csv", "truth.csv").refused("is an input")
    run("compare", "good.npy", "poor.npy", "--csv", "poor.npy").refused("is an input")


def test_keys_that_join_to_one_text_stay_apart(command):
    save("t", 'y,model,b\n1,"p, q",r\n1,p,"q, r"\n0,,r\n')
    flags = ("--by", "t.csv:model", "--by", "t.csv:b", "--csv", "out.csv", "--json")
    groups = command("score", "t.csv", save("s", "s\n0.9\n0.1\n0.2\n"), *flags).json["groups"]
    assert {name: group["metrics"]["accuracy"] for name, group in groups.items()} == {
        '"", r': 1,
        'p, "q, r"': 0,
        '"p, q", r': 1,
    }
    assert groups['"p, q", r']["keys"] == {"t.csv:model": "p, q", "b": "r"}


def test_a_requirement_is_measured_and_judged(run):
    score = partial(run, "score", "good.npy", "--json")
    passed = score("--require", "roc_auc>=0.85", "--require", " recall@fpr=0.01 > 0.1").json
    assert passed["gate"] == {"passed": True, "failures": []}
    assert list(passed["metrics"]) == [*score().metrics, "roc_auc", "recall@fpr=0.01"]
    result = score("--metrics", "f1", "--require", "log_loss<0.1", "--csv", "out.csv")
    (failure,) = failures(result)
    assert failure["requirement"] == "log_loss<0.1"
    assert failure["value"] == pytest.approx(
        fm.evaluate(DATA.y, DATA["good.npy"], "log_loss")["log_loss"]
    )
    assert "log_loss" in Path("out.csv").read_text()
    assert score("--require", "rmse<=1").json["task"] == "regression"
    score("--require", "roc>=1").refused("Unknown metric")
    score("--require", "confusion_matrix>=1").refused("not a number")
    score("--require", "f1>=0", "--method", "delong").refused("is for roc_auc")


@pytest.mark.parametrize(("operator", "status"), [(">=", 0), ("<=", 0), (">", 3), ("<", 3)])
def test_a_value_at_the_bound_is_equal_to_it(score, operator, status):
    flags = ("--require", f"mae{operator}0.15")  # The mean of 0.1 and 0.2 is a little more.
    assert score(np.zeros(2), np.array([0.1, 0.2]), *flags).status == status


@pytest.mark.parametrize("text", ["f1", "f1=1", "f1=>1", "f1>=nan", "f1>=0,5", "f1>1,mcc>1", ">1"])
def test_a_malformed_requirement_is_a_bad_flag(run, capsys, text):
    with pytest.raises(SystemExit, match="2"):
        run("score", "good.npy", "--require", text)
    assert "in quotes" in capsys.readouterr().err


@pytest.mark.parametrize("requirement", ["roc_auc>=0", "roc_auc<=1"])
def test_a_requirement_holds_in_every_group_and_nan_fails(run, requirement):
    result = run("score", "good.npy", "--by", "truth.csv:y", "--require", requirement, "--json")
    assert [(each["group"], each["value"]) for each in failures(result)] == [
        ("0", None),
        ("1", None),
    ]


@pytest.mark.parametrize(
    "flags",
    [("--metrics", "f1"), ("--metrics", "log_loss"), ("--method", "delong")],
)
def test_only_a_model_that_is_certainly_worse_fails(run, flags):
    compare = partial(run, "compare", "--fail-if-worse", "--json", *flags)
    assert compare("poor.npy", "good.npy").json["gate"]["passed"]
    nearly = DATA["good.npy"].to_numpy().copy()
    nearly[0] = 1 - nearly[0]
    (failure,) = failures(compare("good.npy", save("nearly", nearly), "poor.npy"))
    assert (failure["model"], failure["baseline"]) == ("poor.npy", "good.npy")


def test_a_model_that_is_worse_in_one_group_or_has_no_result_fails(run):
    compare = partial(run, "compare", "--fail-if-worse", "--json", "--metrics", "accuracy")
    mixed = save("mixed", np.where(DATA.site == "b", DATA["poor.npy"], DATA.y))
    assert compare("good.npy", mixed).status == 0
    (failure,) = failures(compare("good.npy", mixed, "--by", "truth.csv:site"))
    assert failure["group"] == "b"
    (failure,) = failures(compare("good.npy", save("empty", ""), "--keep-going"))
    assert failure["model"] == "empty.csv"
    compare("empty.csv", "good.npy", "--keep-going").refused("the first model")
    compare("good.npy", mixed, "--bootstrap", 0).refused("needs intervals")
    compare("good.npy", mixed, "--method", "wilson").refused("not for a difference")
