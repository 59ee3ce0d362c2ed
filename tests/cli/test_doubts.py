"""The commands show the reading first, say each doubt once, and can fail on one."""

import html
import warnings
from pathlib import Path

import numpy as np
import pytest

import fastmetrics as fm
from tests.cli.conftest import save

RANDOM = np.random.default_rng(0)
TRUTH = np.arange(300) % 2
GOOD = 0.3 * TRUTH + 0.7 * RANDOM.random(300)
OTHER = 0.3 * TRUTH + 0.7 * RANDOM.random(300)
SITES = np.repeat(list("abc"), 100)
CHANCE = "far worse than chance"


@pytest.fixture
def run(command):
    arrays = {"truth": TRUTH, "good": GOOD, "other": OTHER, "bad": 1 - GOOD, "copy": GOOD}
    arrays["mixed"] = np.where(SITES == "b", 0.55 * RANDOM.random(300) + 0.45 * (1 - TRUTH), OTHER)
    arrays["easy"] = np.where(SITES == "c", GOOD, TRUTH)
    for name, values in arrays.items():
        save(name, values)
    save("sites", "\n".join(["site", *SITES]))
    return lambda line: command(*line.split())


def everywhere(run, line, words):
    """Return how often the words are in the warnings, the text, the page and the JSON's notes."""
    text = run(f"{line} --html page.html")
    page = html.unescape(Path("page.html").read_text())
    notes = "\n".join(run(f"{line} --json").json["notes"])
    return [each.count(words) for each in (text.error, text.out, page, notes)]


@pytest.mark.parametrize("flags", ["", "--bootstrap 20", "--by sites.csv:site"])
def test_the_reading_comes_first(run, flags):
    line = f"score truth.npy good.npy {flags}"
    found = run(f"{line} --json").json
    assert found["reading"].startswith("binary: 300 rows")
    assert run(line).out.splitlines()[0] == found["reading"]
    for own in found.get("groups", {}).values():
        assert own["reading"].startswith("binary: 100 rows")


@pytest.mark.parametrize("line", ["tune truth.npy good.npy -o t.json", "demo --rows 9 --labels 3"])
def test_the_other_commands_start_with_the_reading(run, line):
    assert run(line).out.startswith(("binary: 300 rows", "multilabel: 9 rows"))


def test_the_reading_is_text_on_the_page(command):
    files = save("truth", "<b>x\n1\n0\n"), save("scores", "<b>x\n0.9\n0.2\n")
    reading = command("score", *files, "--json", "--html", "page.html").json["reading"]
    page = Path("page.html").read_text()
    assert "<b>x" in reading
    assert "<b>x" not in page
    assert reading in html.unescape(page)


def test_models_are_named_where_their_readings_differ(run):
    line = "compare truth.npy good.npy other.npy --by sites.csv:site --nan-policy omit"
    found = run(f"{line} --json").json
    assert run(line).out.splitlines()[0] == found["reading"]
    assert found["reading"].startswith("binary: 300 rows")
    assert found["groups"]["a"]["reading"].startswith("binary: 100 rows")

    save("other", np.append(np.nan, OTHER[1:]))
    run(line).refused("other.npy has NaN or a blank for 1 of the truth's rows")
    line = line.replace("other.npy", str(save("other", "\n".join(["p", *map(str, OTHER)]))))
    first, second, *_ = run(line).out.splitlines()
    assert first.startswith("good.npy: binary: 300 rows")
    assert second.startswith("other.csv: binary: 300 rows")
    for own in run(f"{line} --json").metrics["f1_macro"]:
        assert f"{own['model']}: {own['reading']}" in (first, second)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("score truth.npy bad.npy --by sites.csv:site --bootstrap 20", CHANCE),
        ("score truth.npy bad.npy --method delong", "pass --lower-is-better"),
        ("score truth.npy mixed.npy --by sites.csv:site", "In the slice 'b': The predictions"),
        ("score truth.npy easy.npy --by sites.csv:site --bootstrap 20", "no width in 2 slices"),
        ("score truth.npy truth.npy --by sites.csv:site --method delong", "has no width"),
        ("compare truth.npy good.npy bad.npy --by sites.csv:site", "For bad.npy: The predictions"),
        ("compare truth.npy good.npy mixed.npy --by sites.csv:site", "mixed.npy: In the slice 'b'"),
        ("compare truth.npy good.npy copy.npy", "may be identical"),
    ],
)
def test_a_doubt_is_said_once(run, line, words):
    assert everywhere(run, line, words) == [1, 1, 1, 1]
    assert run(line).error.count("warning:") == 1

    Path("page.html").unlink()
    run(f"{line} --fail-on-doubt --html page.html").refused(words)
    assert not Path("page.html").exists()


def test_a_leaderboards_page_repeats_a_caveat_under_each_of_three_slices(run):
    line = "compare truth.npy good.npy copy.npy --by sites.csv:site"
    assert everywhere(run, line, "may be identical") == [1, 1, 4, 1]


def test_slices_do_not_repeat_the_doubts_of_the_whole(run):
    assert run("score truth.npy bad.npy --by sites.csv:site --json").out.count(CHANCE) == 1


def test_a_remark_is_said_once(command):
    save("truth", "id,y\n1,cat\n2,dog\n")
    save("scores", "id,Cat,dog\n1,0.9,0.1\n2,0.2,0.8\n")
    line = "score truth.csv scores.csv --id id"
    remark = command(*line.split()).error.strip().split(": ")[-1]
    assert "Cat" in remark
    assert everywhere(lambda text: command(*text.split()), line, remark) == [1, 1, 1, 1]


@pytest.mark.parametrize("start", ["score truth.csv a.csv", "compare truth.csv a.csv b.csv"])
def test_a_doubt_of_the_files_is_said_once(run, start):
    save("truth", "user,item\nu,Cat\nv,dog\n")
    save("a", "user,item,score\nu,cat,0.9\nv,dog,0.8\n")
    save("b", "user,item,score\nu,Cat,0.9\nv,eel,0.8\n")
    line = f"{start} --long --metrics hit@1"
    words = "scored as two labels"
    assert everywhere(run, line, words) == [1, 1, 1, 1]
    run(f"{line} --fail-on-doubt").refused(words)
    explained = run(f"{line} --fail-on-doubt --explain")
    assert explained.status == 1
    assert "truth.csv" in explained.out


def test_tuning_doubts_once(run):
    line = "tune truth.npy bad.npy -o t.json"
    run(f"{line} --fail-on-doubt").refused(CHANCE)
    assert not Path("t.json").exists()
    assert run(line).error.count(CHANCE) == 1


@pytest.mark.parametrize(
    "line",
    [
        "score truth.npy good.npy --by sites.csv:site --bootstrap 50",
        "score truth.npy good.npy --explain",
        "compare truth.npy good.npy other.npy --by sites.csv:site",
        "compare truth.npy good.npy copy.npy --bootstrap 0",
        "tune truth.npy good.npy -o t.json",
    ],
)
def test_sound_input_raises_no_doubt(run, line):
    done = run(f"{line} --fail-on-doubt")
    assert (done.status, done.error) == (0, "")


def test_no_filter_or_flag_lets_a_doubt_pass(run):
    with warnings.catch_warnings(action="ignore", category=fm.ReadingWarning):
        run("compare truth.npy good.npy bad.npy --keep-going --fail-on-doubt").refused(CHANCE)


@pytest.mark.parametrize("start", ["score rare.npy good.npy", "compare rare.npy good.npy bad.npy"])
def test_undefined_resamples_of_slices_are_counted(run, start):
    save("rare", np.isin(np.arange(300), [7, 107, *range(200, 250)]))
    line = f"{start} --metrics roc_auc --bootstrap 100 --by sites.csv:site"
    assert everywhere(run, line, "of the resamples in 2 slices ('a', 'b')") == [0, 1, 1, 1]


def test_a_slice_of_one_group_has_no_interval(run):
    line = "score truth.npy good.npy --metrics f1 --by sites.csv:site --groups sites.csv:site"
    assert everywhere(run, line, "no interval of f1 in 3 slices") == [0, 1, 1, 1]
