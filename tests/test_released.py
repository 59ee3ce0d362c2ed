"""What the releases c5b3b43 and d4d343f offered and stored is still there.

`tests/cases/record_release.py` says how each stored object of d4d343f was made.
"""

import json
import lzma
import pickle
import re

import pytest

import fastmetrics
from tests.cases import record_release as recorded
from tests.support import assert_values

each_release = pytest.mark.parametrize("release", ["c5b3b43", "d4d343f"])


def offered(release, what):
    return json.loads((recorded.CASES / f"released_{release}.json").read_text())[what]


def _positional(parameters):
    return [parameter for parameter in parameters if "POSITIONAL" in parameter[1]]


@each_release
def test_names_and_arguments(release):
    today = recorded.public_names()
    for name, then in offered(release, "names").items():
        if isinstance(then, int):
            assert today[name] == then
            continue
        assert _positional(today[name]) == _positional(then), name
        assert [p for p in today[name] if p in then] == then, name
        for _, kind, default in (p for p in today[name] if p not in then):
            assert (kind, default != "required") == ("KEYWORD_ONLY", True), name


@each_release
def test_options(release):
    evaluator = fastmetrics.Evaluator(**offered(release, "options"))
    evaluator.update([1, 0], [0.9, 0.8])
    assert evaluator.result()["accuracy"] == 0.5


@each_release
def test_metric_names(release):
    names = offered(release, "metrics")
    report = fastmetrics.evaluate(
        [[1, 0], [0, 1]], [[0.9, 0.8], [0.3, 0.4]], names, inverse_propensity=[1, 2]
    )
    assert list(report) == names


@each_release
def test_flags(release):
    today = recorded.flags()
    unset = {"None", "False", "[]"}
    for flag, default in offered(release, "flags").items():
        assert today[flag] == default or {today[flag], default} <= unset, flag


def test_the_commands_arguments_keep_their_order_and_choices():
    for command, names in offered("d4d343f", "positional").items():
        assert recorded.positional_arguments()[command] == names
    today = recorded.flag_choices()
    for flag, choices in offered("d4d343f", "choices").items():
        assert set(choices) <= set(today[flag]), flag


# What c5b3b43 stored.


@pytest.fixture(scope="module")
def pickled():
    return pickle.loads((recorded.CASES / "released_c5b3b43.pickle").read_bytes())


def _arguments(pickled):
    options = {"sample_weight": pickled["weights"], "inverse_propensity": [1, 2, 3, 4]}
    return (pickled["truth"], pickled["scores"], offered("c5b3b43", "metrics")), options


def test_pickled_results_open_whole(pickled):
    arguments, options = _arguments(pickled)
    today = fastmetrics.evaluate(*arguments, **options)
    for report in pickled["report"], pickled["evaluator"].result():
        assert_values(report, today)
        assert_same_notes(str(today).splitlines()[1:], str(report).splitlines()[1:], "text")
    assert pickled["confusion"] == fastmetrics.confusion(*arguments[:2])
    assert pickled["binned"].per_label["support"].tolist() == pickled["truth"].sum(0).tolist()
    assert pickled["classes"].per_label["f1"].mean() == pickled["classes"]["f1_macro"]
    assert type(pickled["curves"][0]) is fastmetrics.Curve
    assert type(pickled["comparison"]["f1"]) is fastmetrics.Comparison
    assert repr(pickled["scorer"]) == "scorer('f1_macro')"
    assert len(pickled["report"].plot(*arguments[:2]).axes) == 4


def test_seeded_intervals_stay_the_same(pickled):
    arguments, options = _arguments(pickled)
    today = fastmetrics.bootstrap(*arguments, resamples=50, seed=0, **options)
    assert list(today) == list(pickled["intervals"])
    for name, then in pickled["intervals"].items():
        assert tuple(today[name]) == pytest.approx(tuple(then), abs=1e-12), name


# What d4d343f stored.

STORED = pickle.loads(lzma.decompress((recorded.CASES / "released_d4d343f.pickle.xz").read_bytes()))
NEW_NOTES = re.compile("many scores share a bin|^No row has|no true label|left out by exclude")
allow_the_misread_logits = pytest.mark.filterwarnings("ignore:.*from_logits=True")


def assert_same_notes(today, then, path):
    """Compare lines of text. Some notes are new, and advice may have grown."""
    today = [line for line in today if line and not NEW_NOTES.search(line)]
    then = [line for line in then if line]
    assert [line.split(". For ")[0] for line in today] == [
        line.split(". For ")[0] for line in then
    ], path


def assert_same(today, then, path="result"):
    """Compare nested plain data, and name the path to the first difference."""
    if isinstance(then, dict):
        assert isinstance(today, dict), f"{path}: {today!r}"
        assert list(today) == list(then), path
        for key, value in then.items():
            if key == "text":
                assert_same_notes(today[key].splitlines(), value.splitlines(), path)
            elif key == "notes":
                assert_same_notes(today[key], value, path)
            else:
                assert_same(today[key], value, f"{path}[{key!r}]")
    elif isinstance(then, list | tuple):
        assert isinstance(today, list | tuple), f"{path}: {today!r}"
        assert len(today) == len(then), f"{path}: {today!r} != {then!r}"
        for index, value in enumerate(then):
            assert_same(today[index], value, f"{path}[{index}]")
    elif isinstance(then, float):
        assert today == pytest.approx(then, rel=1e-11, abs=1e-12, nan_ok=True), path
    else:
        assert today == then, path


def test_values_stay_the_same():
    assert_same(recorded.every_metric(), STORED["values"])


# That release's variance was too small where a group lacks a class, as some do here.
CORRECTED = "DeLong with groups"


def test_the_corrected_interval_is_a_little_wider():
    value, low, high = recorded.seeded()[CORRECTED]()["roc_auc"]
    then_value, then_low, then_high = STORED["intervals"][CORRECTED]["roc_auc"][0]
    assert value == pytest.approx(then_value, rel=1e-11)
    assert (high - low) / (then_high - then_low) == pytest.approx(1.026357, abs=1e-5)


@pytest.mark.parametrize("name", [name for name in STORED["intervals"] if name != CORRECTED])
def test_intervals_and_comparisons_stay_the_same(name):
    assert_same(recorded.observe(recorded.seeded()[name]()), STORED["intervals"][name])


def without_undefined(observed):
    """Drop all that tells how many labels have no value."""
    if not isinstance(observed, dict):
        return observed
    kept = [key for key in observed if key not in ("undefined", "notes", "text")]
    return {key: without_undefined(observed[key]) for key in kept}


def assert_goes_on(name, evaluator, then):
    today = recorded.go_on(name, evaluator)
    if name == "ignore_index":  # That release counted the ignored class as undefined.
        assert today["before"]["result"]["undefined"] == {}
        today = without_undefined(today)
        then = without_undefined(then)
    assert_same(today, then)


@allow_the_misread_logits
@pytest.mark.parametrize("name", STORED["checkpoints"])
def test_a_checkpoint_opens_and_goes_on(name, tmp_path):
    content, then = STORED["checkpoints"][name]
    assert_goes_on(name, recorded.load_checkpoint(tmp_path, name, content), then)


@allow_the_misread_logits
@pytest.mark.parametrize("name", STORED["evaluators"])
def test_a_pickled_evaluator_opens_and_goes_on(name):
    content, then = STORED["evaluators"][name]
    assert_goes_on(name, pickle.loads(content), then)


@pytest.mark.parametrize("name", STORED["pickles"])
def test_a_pickle_opens_and_works(name):
    content, then = STORED["pickles"][name]
    assert_same(recorded.use(name, pickle.loads(content)), then)


@pytest.mark.parametrize("name", STORED["plots"])
def test_a_pickled_report_draws(name):
    content, _ = STORED["pickles"][name]
    assert_same(recorded.drawn(pickle.loads(content)), STORED["plots"][name])


def test_a_state_dict_opens_and_goes_on():
    import torch

    state = {
        key: torch.frombuffer(bytearray(content), dtype=torch.uint8)
        for key, content in STORED["state_dict"].items()
    }
    metrics = recorded.torch_metrics()
    metrics.load_state_dict(state)
    _, then = STORED["pickles"]["torch"]
    assert_same(recorded.use("torch", metrics), then)


@pytest.mark.parametrize("name", STORED["thresholds"])
def test_a_file_of_thresholds_is_read_and_written_alike(name, tmp_path):
    text, then = STORED["thresholds"][name]
    assert_same(recorded.scored_with(tmp_path, text), then)
    assert_same(json.loads(recorded.tuned(tmp_path, name)), json.loads(text))
