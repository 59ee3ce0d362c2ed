"""`compare` over many submissions."""

import gc
import weakref
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import fastmetrics as fm
from fastmetrics._files.lines import Lines
from tests.cli.conftest import save

RANDOM = np.random.default_rng(0)
TRUTH = pd.DataFrame(RANDOM.random((60, 3)) < 0.4, columns=list("abc")).astype(int)
SPLIT = np.where(np.arange(60) % 3, "private", "public")
MODELS = {
    name: (TRUTH * skill + RANDOM.random((60, 3))) / (1 + skill)
    for name, skill in zip("xyz", (0.1, 0.9, 0.4), strict=True)
}


def as_csv(frame):
    return frame.rename(index="row{}".format).to_csv(index_label="id")


@pytest.fixture
def board(command):
    Path("entries").mkdir()
    save("truth", as_csv(TRUTH.assign(split=SPLIT)))
    for name, scores in MODELS.items():
        save(f"entries/{name}", as_csv(scores.iloc[::-1, ::-1]))
    return partial(
        command, "compare", "truth.csv", "entries", "--id", "id", "--by", "truth.csv:split"
    )


def test_broken_submissions_are_listed_with_their_reasons(board):
    good, x = board("--json").json, MODELS["x"]
    broken = {
        "a_short": (as_csv(x[1:]), "missing 1 of the keys"),
        "b_nan": (as_csv(x.mask(x == x.iloc[7, 1])), "NaN at row 7"),
        "c_columns": (as_csv(x.rename(columns={"c": "d"})), "'d'"),
        "d_empty": ("", "empty"),
        "e_damaged.parquet": (b"PAR1\x15 nothing", "damaged"),
    }
    paths = [str(save(f"entries/{name}", content)) for name, (content, _) in broken.items()]
    save("entries/.DS_Store", b"\0")
    assert board().status == 1
    found = board("--json", "--keep-going").json
    assert [failure["model"] for failure in found["failed"]] == paths
    for failure, (_, reason) in zip(found.pop("failed"), broken.values(), strict=True):
        assert reason in failure["reason"]
    assert found == good
    assert "d_empty.csv was not scored: " in board("--keep-going").out
    for name in MODELS:
        Path(f"entries/{name}.csv").unlink()
    board("--keep-going").refused("No submission can be scored")


def test_each_split_is_ranked_as_it_would_be_alone(board):
    found = board("--json").json
    assert [Path(entry["model"]).stem for entry in found["metrics"]["f1_macro"]] == list("yzx")
    for split in "public", "private":
        rows, last = split == SPLIT, found["groups"][split]["metrics"]["f1_macro"][-1]
        expected = fm.compare(
            TRUTH[rows], MODELS["y"][rows], MODELS["x"][rows], "f1_macro", seed=0
        )["f1_macro"]
        assert [
            last[key]
            for key in ("value", "difference", "difference_low", "difference_high", "p_value")
        ] == pytest.approx(expected[1:])
    plain = board("--bootstrap", 0, "--json").metrics["f1_macro"]
    assert [(entry["value"], entry["low"]) for entry in plain] == [
        (e["value"], None) for e in found["metrics"]["f1_macro"]
    ]
    assert "f1_macro: public, 20 rows:" in board("--bootstrap", 0).out


def test_the_truth_is_parsed_once_and_submissions_are_let_go(board):
    reads, alive, most, chunks = [], weakref.WeakSet(), [], Lines.chunks

    def counted(lines, rows):
        reads.append(lines._source.path)
        if lines not in alive:
            alive.add(lines)
            gc.collect()
        most.append(sum("entries" in other._source.path for other in alive))
        return chunks(lines, rows)

    with mock.patch.object(Lines, "chunks", counted):
        board("--bootstrap", 0)
        with_three = reads.count("truth.csv")
        for name in "uvw":
            save(f"entries/{name}", as_csv(MODELS["x"]))
        assert board("--bootstrap", 0).status == 0
    assert reads.count("truth.csv") == 2 * with_three
    assert max(most) <= 2


def test_a_class_that_only_one_predicts_counts_for_that_one(command):
    truth, a, b = np.random.default_rng(0).integers(0, 6, (3, 25))
    b[0] = 6
    files = save("truth", truth), save("a", np.where(a > 1, truth, a)), save("b", b)
    result = command("compare", *files, "--task", "multiclass", "--json")
    with pytest.warns(UserWarning, match="Only one of the models"):
        expected = fm.compare(
            truth, np.where(a > 1, truth, a), b, "f1_macro", task="multiclass", seed=0
        )["f1_macro"]
    best, other = result.metrics["f1_macro"]
    assert [
        best["value"],
        other["value"],
        other["difference"],
        other["difference_low"],
        other["difference_high"],
    ] == pytest.approx(expected[:5])
    assert "is scored over the label 6" in result.error


def test_no_submission_adds_a_label_to_another_or_chooses_its_task(command):
    files = [
        save(name, "id,tags\n" + rows)
        for name, rows in {
            "truth": "1,a|b\n2,b\n",
            "good": "1,a|b\n2,b\n",
            "more": "1,a|b\n2,b|c\n",
            "broken": "1,d|e\n",
        }.items()
    ]
    found = command("compare", *files, "--id", "id", "--keep-going", "--json").metrics["f1_macro"]
    assert [entry["value"] for entry in found] == pytest.approx([1, 2 / 3])
    chances = np.array([[0.8, 0.2], [0.3, 0.7]])
    files = (
        save("y", np.arange(2)),
        save("two", chances),
        save("one", chances[:, 1]),
        save("same", chances),
    )
    run = partial(command, "compare", *files, "--keep-going", "--json")
    assert [failure["model"] for failure in run().json["failed"]] == ["two.npy", "same.npy"]
    assert "pass --task multiclass" in run().json["failed"][0]["reason"]
    assert [each["model"] for each in run("--task", "multiclass").json["failed"]] == ["one.npy"]
    assert not run("--task", "binary").json["failed"]


@pytest.mark.parametrize("method", ["percentile", "delong"])
def test_groups_and_delong(command, method):
    truth, a, b = TRUTH.a.to_numpy(), MODELS["x"].a.to_numpy(), MODELS["z"].a.to_numpy()
    patients, files = np.arange(60) // 4, [save("t", truth), save("a", a), save("b", b)]
    flags = [
        "--metrics",
        "roc_auc",
        "--method",
        method,
        "--groups",
        save("patients", patients),
        "--json",
    ]
    flags += ["--by", save("split", "split\n" + "\n".join(SPLIT))]
    options = {"metrics": "roc_auc", "method": method, "seed": 0}
    found = command("compare", *files, *flags).metrics["roc_auc"][1]
    assert found["p_value"] == pytest.approx(
        fm.compare(truth, b, a, groups=patients, **options)["roc_auc"].p_value
    )
    rows, found = SPLIT == "private", command("score", *files[:2], *flags).json
    expected = fm.bootstrap(truth[rows], a[rows], groups=patients[rows], **options)["roc_auc"]
    assert found["groups"]["private"]["intervals"]["roc_auc"]["low"] == pytest.approx(expected.low)


def test_strata_may_be_the_truth_itself(command):
    truth, a = TRUTH.a.to_numpy(), MODELS["x"].a.to_numpy()
    files = save("t", as_csv(TRUTH[["a"]])), save("a", as_csv(MODELS["x"][["a"]]))
    found = command(
        "score", *files, "--id", "id", "--stratify", "t.csv:a", "--metrics", "f1", "--json"
    ).json
    assert found["intervals"]["f1"]["low"] == pytest.approx(
        fm.bootstrap(truth, a, "f1", stratify=truth, seed=0)["f1"].low
    )
    command("score", *files, "--method", "delong", "--metrics", "f1").refused(
        "--method delong is for roc_auc"
    )
