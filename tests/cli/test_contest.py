"""A contest: no rival changes a result, all forms are taken, and a public split is just that."""

import gzip
import io
import json
import shutil
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fastmetrics._api.leaderboard import Leaderboard
from tests.cli.conftest import save

ROWS = 40
NAMES = np.array(["cat", "dog", "eel"])
IDS = np.arange(100_001, 100_001 + ROWS)
USAGE = np.where(np.arange(ROWS) % 5 < 2, "Public", "Private")


def csv(frame):
    return frame.to_csv(index=False)


def zipped(members, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
    return data.getvalue()


def npz(**arrays):
    data = io.BytesIO()
    np.savez(data, **arrays)
    return data.getvalue()


def entry(name, contents):
    path = Path("entries", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    return str(save(str(path), contents))


def truth_and_model(kind, random):
    """Return a truth, and a function that draws a model for it."""
    classes = random.permutation(ROWS) % 3

    def chances():
        weights = np.eye(3)[classes] + random.integers(1, 4, (ROWS, 3))  # Many are tied.
        return pd.DataFrame(weights / weights.sum(axis=1, keepdims=True), columns=NAMES)

    def guesses():
        return NAMES[chances().to_numpy().argmax(axis=1)]

    def keyed(frame):
        return pd.DataFrame(frame).assign(id=IDS).set_index("id").reset_index()

    truth, model = {
        "classes": ({"target": NAMES[classes]}, lambda: {"target": guesses()}),
        "chances": ({"target": NAMES[classes]}, chances),
        "binary": ({"target": (classes == 0) * 1}, lambda: {"target": chances().cat}),
        "cells": (pd.DataFrame(np.eye(3, dtype=int)[classes], columns=NAMES), chances),
        "lists": (
            {"tags": [f"{name}|fur" for name in NAMES[classes]]},
            lambda: {"tags": [f"fur|{name}" for name in guesses()]},
        ),
    }[kind]
    return keyed(truth), lambda: keyed(model())


def bad_rivals(model):
    last = model.columns[-1]
    odd = model.astype({last: object})
    mappings = [json.dumps({"id": int(key), "scores": {"cat": 0.5, "aa": 0.5}}) for key in IDS]
    return {
        "typo.csv": csv(odd.assign(**{last: ["catt", *odd[last][1:]]})),
        "list.csv": csv(odd.assign(**{last: ["cat|dog", *odd[last][1:]]})),
        "extra_column.csv": csv(model.assign(aardvark=0.25)),
        "lost_column.csv": csv(model.drop(columns=last)),
        "renamed.csv": csv(model.rename(columns={last: "emu"})),
        "short.csv": csv(model[1:]),
        "long.csv": csv(pd.concat([model, model[:1].assign(id=7)])),
        "repeated.csv": csv(pd.concat([model[1:], model[-1:]])),
        "shuffled.csv": csv(model[::-1]),
        "blank.csv": csv(odd.assign(**{last: odd[last].mask(odd.index > 5)})),
        "two.csv": csv(model[["id"]].assign(**{"0": 0.25, "1": 0.75})),
        "one.csv": csv(model[["id"]].assign(cat=0.25)),
        "mappings.jsonl": "\n".join(mappings),
        "huge.jsonl": "\n".join(mappings).replace("0.5", "9" * 400, 1),
        "deep.json": "[" * 5000,
        "top.npz": npz(
            indices=np.zeros((ROWS, 1), int), values=np.ones((ROWS, 1)), num_labels=[3, 4]
        ),
        "run.txt": "".join(f"{key} Q0 cat 1 0.5 mine\n" for key in IDS),
        "empty.csv": "",
        "noise.zip": b"PK\x03\x04 no more",
        "two_files/a.csv": csv(model),
        "two_files/b.csv": csv(model),
    }


@pytest.mark.parametrize("seed", range(10))
def test_each_submission_gets_the_result_of_score_whatever_its_rivals(command, seed):
    random = np.random.default_rng(seed)
    kind = ["classes", "chances", "binary", "cells", "lists"][seed % 5]
    truth, draw = truth_and_model(kind, random)
    has_keys = seed < 5
    save("truth", csv(truth if has_keys else truth.drop(columns="id")))
    save("split", csv(truth[["id"]].assign(Usage=USAGE)))
    metrics = "f1_macro,accuracy" + (",mrr@2" if kind in ("chances", "cells") else "")
    flags = ["--metrics", metrics, "--bootstrap", 10, "--by", "split.csv:Usage", "--json"]
    flags += ["--id", "id"] if has_keys else []
    flags += ["--nan-policy", "omit"] if seed % 2 else []
    files = {f"good{number}.csv": csv(draw()) for number in range(2)} | bad_rivals(draw())

    fates = []
    for _ in range(2):  # The rivals come in another order, and some are missing.
        shutil.rmtree("entries", ignore_errors=True)
        paths = {}
        for name, contents in files.items():
            if not fates or name.startswith(("good", "two_files")) or random.random() < 0.6:
                prefix = "" if "/" in name else f"{random.integers(10)}_"
                paths[entry(prefix + name, contents)] = name
        found = command("compare", "truth.csv", "entries", "--keep-going", *flags).json
        for failure in found["failed"]:
            assert failure["reason"].startswith(f"entries/{failure['team']}")
            assert "--nan-policy" not in failure["reason"]
            assert "Error" not in failure["reason"]
        scored = [own["model"] for own in found["metrics"]["accuracy"]]
        fates.append({name: path in scored for path, name in paths.items()})
        for path in scored:
            alone = command("score", "truth.csv", path, *flags).json
            assert (alone["task"], alone["rows"]) == (found["task"], ROWS)
            assert_same_results(path, found, alone)
            for group in ("Public", "Private"):
                assert_same_results(path, found["groups"][group], alone["groups"][group])
    assert fates[1].items() <= fates[0].items()
    assert fates[0]["good0.csv"]
    assert fates[0]["good1.csv"]


def assert_same_results(path, ranked, alone):
    for metric, standings in ranked["metrics"].items():
        (own,) = (standing for standing in standings if standing["model"] == path)
        for end in ("value", "low", "high"):
            assert own[end] == pytest.approx(alone["intervals"][metric][end], rel=1e-12)


@pytest.fixture
def contest(command):
    """Return the truth and a model of a binary contest, and a function that runs it."""
    truth, draw = truth_and_model("binary", np.random.default_rng(0))
    save("truth", csv(truth.assign(Usage=USAGE)))
    flags = ("--id", "id", "--metrics", "roc_auc", "--bootstrap", 10, "--json")
    return truth, draw(), partial(command, "compare", "truth.csv", "entries", *flags)


def reasons(found):
    return {failure["team"]: failure["reason"] for failure in found["failed"]}


def test_any_exception_is_one_submissions_failure(contest, monkeypatch):
    _, model, run = contest
    entry("bad", csv(model))
    entry("good", csv(model))
    add = Leaderboard.add

    def failing(board, name, model):
        if "bad" in name:
            raise KeyError("odd")
        add(board, name, model)

    monkeypatch.setattr(Leaderboard, "add", failing)
    assert "entries/bad.csv could not be read (KeyError" in reasons(run("--keep-going").json)["bad"]
    run().refused("entries/bad.csv could not be read")


def test_no_model_is_ranked_on_rows_of_its_own(contest):
    truth, model, run = contest
    entry("blank", csv(model.assign(target=model.target.mask(model.index > 5))))
    entry("whole", csv(model))
    assert "omit" not in run().error
    omit = partial(run, "--nan-policy", "omit")
    omit().refused("entries/blank.csv has NaN or a blank for 34 of the truth's rows")
    assert list(reasons(omit("--keep-going").json)) == ["blank"]
    shutil.copy("entries/blank.csv", "entries/whole.csv")
    assert omit().status == 0  # Both lack the same rows.
    entry("whole", csv(model))
    save("truth", csv(truth.assign(target=truth.target.mask(truth.index > 5))))
    assert [own["rank"] for own in omit("--keep-going").metrics["roc_auc"]] == [1, 1]


def test_no_submissions_order_is_trusted(command):
    truth, draw = truth_and_model("classes", np.random.default_rng(0))
    save("truth", csv(truth[["target"]]))
    model = draw()
    entry("a_reversed", csv(model[::-1]))
    entry("b", csv(model))
    entry("c_one_more", csv(pd.concat([model, model[:1].assign(id=7)])))
    result = command("compare", "truth.csv", "entries", "--keep-going", "--json")
    assert list(reasons(result.json)) == ["c_one_more"]
    assert result.metrics["f1_macro"][0]["team"] == "b"
    assert "warning: The submissions have their keys in different orders" in result.error


def test_what_participants_send_is_taken_and_ties_are_marked_alike(contest, command):
    _, model, run = contest
    text = csv(model[::-1])
    clutter = {"__MACOSX/out/._a.csv": b"\0", "out/.DS_Store": b"\0", "out/README.md": "Hello"}
    entry("zipped.zip", zipped({"out/": "", "out/a.csv": text} | clutter))
    entry("parquet.zip", zipped({"a.parquet": model.to_parquet()}))
    entry("Team Ö/submission.csv", text)
    entry("Team Ö/model.py", "print()")
    entry("nested/v1/submission.csv.zip", zipped({"submission.csv": text}))
    entry("floats", csv(model.astype({"id": float})))
    entry("savetxt", model.astype({"id": float}).to_csv(index=False, float_format="%.18e"))
    entry("Thumbs.db", b"\0")
    standings = run().metrics["roc_auc"]
    teams = ["Team Ö", "floats", "nested", "parquet", "savetxt", "zipped"]
    assert [own["team"] for own in standings] == teams
    assert standings[0]["model"] == "Team Ö"
    assert {(own["rank"], own["is_best"], own["difference"]) for own in standings} == {(1, True, 0)}
    lines = command("compare", "truth.csv", "entries", "--id", "id").out.splitlines()
    assert sum(line.endswith("  best") for line in lines) == len(teams)
    assert command("score", "truth.csv", "entries/Team Ö/submission.csv").status == 1
    by_position = command("score", "truth.csv", "entries/floats.csv", "--json")
    assert by_position.json["task"] == "binary"


def test_values_that_differ_by_rounding_share_a_rank(command):
    files = [save("t", np.zeros(2)), save("a", np.array([0.1, 0.2])), save("b", np.full(2, 0.15))]
    found = command("compare", *files, "--metrics", "mae", "--json").metrics["mae"]
    assert found[0]["value"] != found[1]["value"]
    assert [(own["model"], own["rank"]) for own in found] == [("a.npy", 1), ("b.npy", 1)]


def test_keys_that_a_file_tells_apart_stay_apart(score):
    truth = "id,y\n1,1\n1.0,0\n"
    assert score(truth, "id,y\n1.0,0\n1,1\n", "--id", "id").metrics["accuracy"] == 1
    score(truth, "id,y\n1.00,0\n1,1\n", "--id", "id").refused("missing 1 of the keys")
    score("id,y\n01,1\n2,0\n", "id,y\n1.0,1\n2.0,0\n", "--id", "id").refused("'01'")
    large = "id,y\n9007199254740992{},1\n2,0\n"
    score(large.format(""), large.format(".0"), "--id", "id").refused("missing 1 of the keys")


def test_archives_that_cannot_be_taken_say_why(contest):
    _, model, run = contest
    text = csv(model)
    entry("good", text)
    stored = zipped({"a.csv": text}, zipfile.ZIP_STORED)
    archives = {
        "bomb": (zipped({"a.csv": b"0\n" * (2**25 + 1)}), "above the limit"),
        "several": (zipped({"a.csv": text, "b.csv": text}), "holds 2 files: 'a.csv', 'b.csv'"),
        "none": (zipped({"notes.md": text}), "holds no table"),
        "method": (zipped({"a.csv": text}, zipfile.ZIP_BZIP2), "Deflate"),
        "twice": (zipped({"a.csv.gz": gzip.compress(text.encode())}), "gzipped"),
        "changed": (stored.replace(b"100007", b"100008"), "damaged"),
        "cut": (stored[:200], "damaged"),
    }
    for team, (contents, _) in archives.items():
        entry(f"{team}.zip", contents)
    found = reasons(run("--keep-going").json)
    for team, (_, reason) in archives.items():
        assert reason in found[team]


def test_a_reason_gives_away_no_row_of_the_truth(command):
    truth, draw = truth_and_model("chances", np.random.default_rng(0))
    save("truth", csv(truth))
    entry("good", csv(draw()))
    entry("two", csv(draw().drop(columns="eel")))
    found = command("compare", "truth.csv", "entries", "--id", "id", "--keep-going", "--json").json
    assert reasons(found)["two"].startswith("entries/two.csv has no column for the label 'eel'.")


def test_each_group_has_its_own_warnings(contest):
    truth, model, run = contest
    entry("a", csv(model))
    entry("b", csv(model.assign(target=model.target.mask(USAGE == "Public", truth.target))))
    groups = run("--by", "truth.csv:Usage").json["groups"]
    assert any("roc_auc has no width for entries/b.csv" in n for n in groups["Public"]["notes"])
    assert any("difference in roc_auc has no width" in n for n in groups["Private"]["notes"])


def test_rows_that_kaggle_ignores_are_doubted(contest):
    truth, model, run = contest
    entry("a", csv(model))
    assert "Ignored" not in run().error
    save("truth", csv(truth.assign(Usage=["Ignored", *USAGE[1:]])))
    assert "--only Public --only Private" in run().error
    both = run("--by", "truth.csv:Usage", "--only", "Public", "--only", "Private")
    assert (both.json["rows"], list(both.json["groups"])) == (ROWS - 1, ["Private", "Public"])


def in_form(form, frame):
    """Return a suffix, and the contents of a file of this form."""
    if form == "parquet":
        return ".parquet", frame.reset_index(drop=True).to_parquet()
    if form == "mappings":
        rows = frame.set_index("id").iterrows()
        lines = [json.dumps({"id": key, "scores": row.dropna().to_dict()}) for key, row in rows]
        return ".jsonl", "\n".join(lines)
    if form == "array":
        return ".npz", npz(scores=frame.drop(columns="id").to_numpy())
    return ".csv", csv(frame)


@pytest.mark.parametrize(
    ("kind", "form", "has_keys"),
    [
        ("classes", "csv", True),
        ("lists", "csv", False),
        ("binary", "csv", True),
        ("binary", "array", False),
        ("cells", "parquet", True),
        ("chances", "mappings", True),
    ],
)
def test_only_gives_the_same_output_whatever_the_other_rows(command, kind, form, has_keys):
    truth, draw = truth_and_model(kind, np.random.default_rng(0))
    truth["Usage"] = USAGE
    is_public = USAGE == "Public"
    models = {"a": draw(), "b": draw(), "gap": draw()}
    models["gap"].iloc[5, -1] = np.nan
    flags = ["--by", "truth.csv:Usage", "--only", "Public", "--bootstrap", 10]
    flags += ["--id", "id"] if has_keys else []

    def spoilt(frame, text):
        """Return the frame with more private rows, whose values are all odd."""
        more = frame[~is_public].assign(id=IDS[~is_public] + 1000)
        frame = pd.concat([more, frame], ignore_index=True)
        is_private = ~frame.id.isin(IDS[is_public])
        if form == "mappings" and "Usage" not in frame:
            return frame.assign(secret=np.where(is_private, 0.5, np.nan))
        return frame.assign(**{frame.columns[1]: frame.iloc[:, 1].mask(is_private, text)})

    def outputs(change):
        save("truth", csv(change(truth, "secret").replace("Private", "Hidden")))
        for name, model in models.items():
            suffix, contents = in_form(form, change(model, "secret" if form == "csv" else np.nan))
            path = entry(name + suffix, contents)
        compare = partial(command, "compare", "truth.csv", "entries", "--keep-going", *flags)
        score = partial(command, "score", "truth.csv", path.replace("gap", "a"), *flags)
        results = [compare("--json", "--csv", "board.csv"), compare(), compare("--explain")]
        results += [score("--json", "--per-label", "labels.csv"), score("--per-row", "rows.csv")]
        assert [result.status for result in results] == [0] * len(results), results
        return results, [Path(f"{name}.csv").read_text() for name in ("board", "labels", "rows")]

    found = outputs(spoilt)
    assert found == outputs(lambda frame, _: frame[is_public])
    without_only = [flag for flag in flags if flag not in ("--only", "Public")]
    plain = command("compare", "truth.csv", "entries", "--keep-going", "--json", *without_only)
    assert found[0][0].metrics == plain.metrics


def test_only_is_refused_where_it_cannot_work(contest, command):
    _, model, run = contest
    entry("a", csv(model))
    run("--only", "Public").refused("--only names a group of --by")
    by = ("--by", "truth.csv:Usage")
    result = run(*by, "--only", "public")
    result.refused("no group of truth.csv:Usage", "'Public'")
    assert "Private" not in result.error
    run(*by, "--only", "Public", "--long").refused("cannot go with long tables")
    short = command("score", "truth.csv", save("s", np.zeros(7)), *by, "--only", "Public")
    short.refused("one row for each row of the whole truth")
    assert str(ROWS) not in short.error


def test_a_public_page_holds_nothing_of_the_other_rows(contest):
    pytest.importorskip("jinja2")
    _, model, run = contest
    entry("a", csv(model))
    flags = ("--by", "truth.csv:Usage", "--only", "Public", "--html", "page.html")
    assert run(*flags).status == 0
    page = Path("page.html").read_text()
    assert "Private" not in page
    assert f">{ROWS}<" not in page
    assert f"{ROWS} rows" not in page


def test_a_reason_asks_its_author_for_the_missing_rows(command):
    truth = save("truth.csv", "id,y\n1,0\n2,1\n3,1\n")
    entry("whole.csv", "id,y\n1,0.1\n2,0.8\n3,0.4\n")
    entry("short.csv", "id,y\n1,0.1\n2,0.8\n")
    result = command("compare", truth, "entries", "--id", "id", "--keep-going", "--json")
    (failure,) = json.loads(result.out)["failed"]
    assert failure["reason"].endswith("'3'. Give a prediction for each row.")


@pytest.mark.parametrize("true_separator", [" ", "|"])
def test_lists_give_one_value_whatever_separates_their_labels(command, true_separator):
    random = np.random.default_rng(0)
    true = random.random((ROWS, 3)) < 0.5
    predicted = true ^ (random.random((ROWS, 3)) < 0.2)

    def lists(cells, *separators):
        tags = [separators[n % len(separators)].join(NAMES[row]) for n, row in enumerate(cells)]
        return csv(pd.DataFrame({"id": IDS, "tags": tags}))

    save("truth", lists(true, true_separator))
    for team, separators in {"a": " ", "b": "|", "c": [", "], "d": " |"}.items():
        entry(team, lists(predicted, *separators))
    flags = ("--id", "id", "--task", "multilabel", "--metrics", "hamming_loss", "--keep-going")
    standings = command("compare", "truth.csv", "entries", *flags, "--json").metrics["hamming_loss"]
    assert [own["value"] for own in standings] == pytest.approx([(true != predicted).mean()] * 4)


def test_one_list_does_not_make_lists_of_names_with_spaces(command):
    truth = save("truth", "y\n" + "cat\ngreat dane\n" * 10)
    entry("a_odd", "y\ncat|great dane\ngreat dane\n" + "cat\ngreat dane\n" * 9)
    entry("clean", truth.read_text())
    command("compare", truth, "entries", "--keep-going").refused("Pass --task multiclass")


def test_label_names_fix_the_columns(command):
    truth, draw = truth_and_model("cells", np.random.default_rng(0))
    save("truth", csv(truth[["id"]].assign(tags=truth[NAMES].idxmax(axis=1) + "|cat")))
    entry("good", csv(draw()))
    entry("padded", csv(draw().assign(zzz=0.0)))
    flags = ("--id", "id", "--label-names", ",".join(NAMES), "--keep-going", "--json")
    found = reasons(command("compare", "truth.csv", "entries", *flags).json)
    assert list(found) == ["padded"]
    assert "has 4 columns of scores" in found["padded"]


def test_two_named_classes_may_be_a_binary_contest(contest):
    truth, model, run = contest
    entry("a", csv(model))
    expected = run().metrics["roc_auc"][0]["value"]
    save("truth", csv(truth.assign(target=np.where(truth.target, "yes", "no"))))
    said = run("--keep-going", "--label-names", "yes")
    assert (said.metrics["roc_auc"][0]["value"], said.error) == (expected, "")
    entry("a", csv(model.rename(columns={"target": "yes"})))
    unsaid = run("--keep-going")
    assert unsaid.metrics["roc_auc"][0]["value"] == expected
    assert "as most submissions have it" in unsaid.error


def test_a_fault_of_the_truth_is_not_blamed_on_every_submission(contest):
    truth, model, run = contest
    entry("a", csv(model))
    save("truth", csv(truth.assign(target=2 * truth.target - 1)))
    run("--keep-going").refused("truth.csv has -1.0", "Truth must be 0 or 1")


def test_numbers_beside_named_classes_learn_nothing_of_them(command):
    truth, draw = truth_and_model("classes", np.random.default_rng(0))
    save("truth", csv(truth))
    entry("good", csv(draw()))
    entry("ids", csv(truth.assign(target=IDS % 3)))
    found = command("compare", "truth.csv", "entries", "--id", "id", "--keep-going", "--json").json
    assert "Send the name of each row's class" in reasons(found)["ids"]
    assert not any(name in reasons(found)["ids"] for name in NAMES)


def test_untidy_folders_and_archives(contest):
    _, model, run = contest
    text = csv(model)
    entry("windows.zip", zipped({"out\\": "", "out\\a.csv": text, "out\\README": "Hello"}))
    entry("team/a.csv", text)
    entry("team/requirements.txt", "numpy")
    entry("columns.json", model.to_json())
    entry("README.md", "Hello")
    entry("_old", text)
    result = run("--keep-going")
    assert [own["team"] for own in result.metrics["roc_auc"]] == ["team", "windows"]
    assert list(reasons(result.json)) == ["columns"]
    assert 'orient="records"' in reasons(result.json)["columns"]
    assert "Passed over 'README.md', '_old.csv'" in result.error


@pytest.mark.parametrize("typed", ["PUBLIC", "Public."])
def test_a_group_that_is_typed_otherwise_is_doubted(contest, typed):
    truth, model, run = contest
    entry("a", csv(model))
    save("truth", csv(truth.assign(Usage=[typed, *USAGE[1:]])))
    only = ("--by", "truth.csv:Usage", "--only", "Public")
    assert f"warning: truth.csv:Usage also has {typed!r}" in run(*only).error
    assert "also has" not in run(*only, "--only", typed).error


def test_regression_takes_the_column_that_is_named_as_the_truth(score):
    truth = "id,price\n1,1.5\n2,2.5\n"
    assert score(truth, "id,sd,price\n1,0.1,1.25\n2,0.2,2.25\n", "--metrics=mae").metrics == {
        "mae": 0.25
    }
    score(truth, "id,price,mine\n1,1.5,1.25\n2,2.5,2.25\n", "--metrics=mae").refused("a copy")
