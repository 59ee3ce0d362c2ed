from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastmetrics as fm
from tests.cli.conftest import save

RANDOM = np.random.default_rng(0)
SCORES = RANDOM.random((200, 3))
TRUTH = RANDOM.random(SCORES.shape) < SCORES
METRICS = ["f1", "log_loss"]
FLAGS = ["--metrics", "f1,log_loss"]


def as_json(intervals):
    return {key: own._asdict() | {"undefined": own.undefined} for key, own in intervals.items()}


def test_bootstrap(score):
    found = score(TRUTH, SCORES, *FLAGS, "--bootstrap", 50, "--confidence", 0.8, "--seed", 3).json
    expected = fm.bootstrap(TRUTH, SCORES, METRICS, resamples=50, confidence=0.8, seed=3)
    assert found["intervals"] == as_json(expected)
    score(TRUTH, SCORES, "--bootstrap", 5, "--confidence", 95).refused("between 0 and 1")
    score(TRUTH, SCORES, "--bootstrap", save("ids", "0,1\n2,2.5\n")).refused("row 1, column 1")


def test_groups_with_intervals(score):
    groups = RANDOM.choice(["9", "10", "010"], 200)
    by = save("by", "x,site\n" + "".join(f"0,{key}\n" for key in groups))
    found = score(TRUTH, SCORES, *FLAGS, "--by", f"{by}:site", "--bootstrap", 20).json["groups"]
    assert list(found) == ["9", "010", "10"]
    for key, own in found.items():
        rows = TRUTH[groups == key], SCORES[groups == key]
        assert own["rows"] == len(rows[0])
        assert own["metrics"] == pytest.approx(fm.evaluate(*rows, METRICS).to_dict())
        for name, interval in fm.bootstrap(*rows, METRICS, resamples=20, seed=0).items():
            assert list(own["intervals"][name].values())[:3] == pytest.approx(interval)


def test_groups_are_joined_and_may_be_blank(command):
    files = save("truth", "id,y\na,1\nb,1\nc,0\n"), save("scores", "id,y\nb,0.2\nc,0.1\na,0.9\n")
    by = save("by", "id,sex\nz,M\nc,F\nb,\na,F\n")
    result = command("score", *files, "--id", "id", "--by", f"{by}:sex", "--metrics", "accuracy")
    table = [line.split() for line in result.out.split("\n\n")[2].splitlines()]
    assert table == [
        ["group", "rows", "accuracy"],
        ["(blank)", "1", "0.000000"],
        ["F", "2", "1.000000"],
    ]


def test_groups_in_the_truth_or_an_array(score):
    truth, scores = "a,b,fold\n1,0,1\n1,1,2\n", "a,b\n0.9,0.1\n0.2,0.8\n"
    for arguments in (truth, "truth.csv:fold"), ("a,b\n1,0\n1,1\n", save("by", np.array([1, 2]))):
        found = score(arguments[0], scores, "--by", arguments[1]).json["groups"]
        assert {key: own["metrics"]["accuracy"] for key, own in found.items()} == {"1": 1, "2": 0.5}
    score(arguments[0], scores, "--by", "truth.csv:nope").refused("no column 'nope'")


def test_compare(command):
    near = np.clip(SCORES + RANDOM.normal(0, 0.003, SCORES.shape), 0.001, 0.999)
    models = {"poor.npy": SCORES[::-1], "good.npy": SCORES, "near.npy": near}
    files = [save("truth", TRUTH), *(save(name[:-4], own) for name, own in models.items())]
    flags = [*FLAGS, "--bootstrap", 99]
    found = command("compare", *files, *flags, "--json", "--plot", "models.png").metrics
    for name, (best, second, last) in found.items():
        assert [own["like_best"] for own in (best, second, last)] == [True, True, False]
        assert (last["model"], last["rank"]) == ("poor.npy", 3)
        expected = fm.compare(
            TRUTH, models[best["model"]], SCORES[::-1], name, resamples=99, seed=0
        )
        keys = ["value", "difference", "difference_low", "difference_high", "p_value"]
        assert [last[key] for key in keys] == list(expected[name][1:])
    assert Path("models.png").read_bytes().startswith(b"\x89PNG")
    lines = command("compare", *files, *flags).out.split("\n\n")[1].splitlines()
    assert [line.split()[-1] for line in lines] == ["p", "best", "*", "0.02"]
    command("compare", *files, save("short", SCORES[1:])).refused("short.npy")


@pytest.mark.parametrize("named_truth", [False, True])
def test_compare_matches_columns_by_name(command, named_truth):
    frame = pd.DataFrame(SCORES, columns=list("abc"))
    truth = pd.DataFrame(TRUTH, columns=list("abc")).to_csv() if named_truth else TRUTH
    files = save("truth", truth), save("a", frame.to_csv()), save("b", frame[list("cab")].to_csv())
    cuts = save("cuts", "c,b,a\n0.9,0.5,0.1\n")
    if not named_truth:  # Nothing says which model has its columns in the truth's order.
        command("compare", *files).refused("a.csv and b.csv", "different orders")
        assert "different orders" in command("compare", *files, "--keep-going").error
        return
    _, other = command("compare", *files, "--threshold", cuts, "--json").metrics["f1_macro"]
    assert (other["rank"], other["difference"], other["p_value"]) == (1, 0, 1)


@pytest.mark.parametrize("names", [["cat", "dog", "eel"], ["7", "3", "5"]])
def test_compare_matches_class_names_to_each_models_columns(command, names):
    frame = pd.DataFrame(SCORES, columns=names)
    truth = save("truth", frame.idxmax(axis=1).to_csv(header=["class"]))
    files = save("a", frame.to_csv()), save("b", frame[names[::-1]].to_csv())
    found = command("compare", truth, *files, "--json", "--header", "both").metrics["f1_macro"]
    assert [own["value"] for own in found] == [1, 1]


def test_the_published_interval_of_ptbxl(score, data):
    truth, scores, drawn = (
        data / "ptbxl" / f"{name}.npy" for name in ("y_test", "y_test_pred", "test_bootstrap_ids")
    )
    found = score(truth, scores, "--metrics", "roc_auc", "--bootstrap", drawn, "--confidence", 0.9)
    interval = found.json["intervals"]["roc_auc"]
    published = [0.9185230258692298, 0.9314845724252189]
    assert [interval["low"], interval["high"]] == pytest.approx(published, 1e-14)
