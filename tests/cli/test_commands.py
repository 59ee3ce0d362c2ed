"""Options, outputs, `tune`, `chalearn` and `demo`."""

import csv
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastmetrics as fm
from tests.cli.conftest import save
from tests.problems import names_for
from tests.support import ROOT, run_python

RANDOM = np.random.default_rng(0)
TRUTH = pd.DataFrame((RANDOM.random((60, 4)) < 0.3).astype(int), columns=list("abcd"))
SCORES = (RANDOM.random((60, 4)) * 0.7 + 0.3 * TRUTH).round(1)
FILES = TRUTH.to_csv(), SCORES.to_csv()


def test_every_metric(score):
    weights = fm.inverse_propensity(TRUTH[:30], a=0.6)
    right = fm.evaluate(
        TRUTH, SCORES, names_for("multilabel"), inverse_propensity=weights
    ).to_dict()
    train, stored = save("train", TRUTH[:30].iloc[:, ::-1].to_csv()), save("weights", weights)
    for flags in ["--train", train, "--propensity-a=0.6"], ["--inverse-propensity", stored]:
        result = score(*FILES, "--metrics", ",".join(names_for("multilabel")), *flags)
        assert result.metrics == pytest.approx(right, abs=1e-12)
    score(*FILES, "--metrics=psp@1").refused("--train FILE")


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--threshold 0.3 --strict", {"threshold": 0.3, "strict": True}),
        ("--threshold 0.2,0.4,0.6,0.8", {"threshold": [0.2, 0.4, 0.6, 0.8]}),
        ("--top-k 2 --threads 1", {"top_k": 2}),
        ("--from-logits --threshold 0.6", {"from_logits": True, "threshold": 0.6}),
        ("--threshold 2 --zero-division nan", {"threshold": 2, "zero_division": np.nan}),
        ("--ignore-index 0", {"ignore_index": 0}),
        ("--bins 8", {"bins": 8}),
    ],
)
def test_options(score, flags, options):
    right = fm.evaluate(TRUTH, SCORES, names := ["precision", "recall", "roc_auc"], **options)
    result = score(*FILES, "--metrics", ",".join(names), *flags.split())
    assert result.metrics == {name: None if v != v else v for name, v in right.items()}
    assert result.json["bounds"] == {name: list(pair) for name, pair in right.bounds.items()}


def test_weights_are_joined_too(score):
    weights = pd.Series(RANDOM.random(70), name="w").rename_axis("id")
    files = (side.rename_axis("id").to_csv() for side in (TRUTH, SCORES[::-1]))
    result = score(*files, "--id=id", "--weights", save("w", weights[::-1].to_csv()))
    right = fm.evaluate(TRUTH, SCORES, sample_weight=weights[:60])
    assert result.metrics == pytest.approx(right.to_dict())
    score(*FILES, "--weights", save("w", "1\n" * 59 + "-1\n")).refused("w.csv has -1.0 at row 59")


def test_summary(command):
    truth = save("truth", "a,b\x1b[2J,c\n1,1,0\n0,1,0\n")
    result = command(
        "score", truth, save("scores", np.array([[1, 1, 0], [0, 0, 0]])), "--metrics=f1"
    )
    assert result.out.splitlines() == [
        "multilabel: 2 rows, 3 labels by position; truth is 0/1; scores are taken as they are; "
        "a score at or above the threshold 0.5 is positive; "
        "truth from 'a', 'b\\x1b[2J', 'c' of truth.csv; scores from scores.npy, row by row",
        "",
        "metric     value",
        "f1      0.555556",
        "",
        "The 2 worst of 3 labels, by f1:",
        "label     precision  recall      f1  support",
        "b\\x1b[2J     1.0000  0.5000  0.6667        2",
        "a            1.0000  1.0000  1.0000        1",
        "",
        "f1: undefined (0/0) for 1 label, taken as 0.",
        "Never true: c.",
    ]


def test_per_label_names_stay_text(score):
    names = ["=1+1", "+a", "-b", "@c", "\uff1dd", "e;=f", 'g"h']
    table = pd.DataFrame(np.eye(7, dtype=int), columns=names).to_csv(index=False)
    assert score(table, table, "--metrics=hit@1", "--per-label=out.csv").metrics == {"hit@1": 1}
    header, *rows = csv.reader(text := Path("out.csv").read_text("utf-8").splitlines())
    assert [row[0] for row in rows] == [*(f"'{name}" for name in names[:5]), *names[5:]]
    assert dict(zip(header, rows[0], strict=True))["f1"] == "1.0"
    assert text[6].startswith('"e;=f"')


def test_outputs_are_whole_or_absent(score):
    Path("out.csv").write_text("old")
    score(FILES[0], "x", "--per-label=out.csv").refused()
    score(*FILES, "--plot=plot.png", "--per-label=nowhere/out.csv").refused("nowhere/out.csv")
    score(*FILES, "--per-label=truth.csv").refused("is an input")
    score(*FILES, "--plot=plot.doc").refused(".png")
    assert sorted(path.name for path in Path().iterdir()) == ["out.csv", "scores.csv", "truth.csv"]
    assert (Path("out.csv").read_text(), Path("truth.csv").read_text()) == ("old", FILES[0])


def test_plot(score):
    assert score(*FILES, "--plot=plot.png").status == 0
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")
    score(*FILES, "--plot=plot.svg", "--panels=confusion").refused("multiclass")


def test_progress_only_on_a_terminal(score, monkeypatch):
    assert score(*FILES).error == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "100% of 60 rows" in score(*FILES).error
    assert score(*FILES, "--no-progress").error == ""


@pytest.mark.parametrize(
    ("flags", "options", "goal"),
    [
        ("", {}, {}),
        ("--metric mcc --strict", {"strict": True}, {"metric": "mcc"}),
        ("--common --from-logits", {"from_logits": True}, {"per_label": False}),
        ("--min-precision 1", {}, {"min_precision": 1}),
    ],
)
def test_tune(command, score, flags, options, goal):
    scores = SCORES.assign(d=1.0 - TRUTH.d)  # for which min_precision gives inf
    files = save("t", FILES[0]), save("s", scores.to_csv())
    assert command("tune", *files, "-o", "t.json", *flags.split()).status == 0
    stored = json.loads(Path("t.json").read_text(), parse_constant=pytest.fail)
    assert (stored["version"], list(stored["thresholds"])) == (1, list("abcd"))
    thresholds = fm.tune_thresholds(TRUTH, scores, **goal, **options)
    right = fm.evaluate(TRUTH, scores, threshold=thresholds, **options).to_dict()
    backwards = TRUTH.iloc[:, ::-1].rename(columns=str.upper).to_csv()
    assert score(backwards, scores.to_csv(), "--threshold=t.json").metrics == pytest.approx(right)


def test_threshold_files(score):
    right = pytest.approx(fm.evaluate(TRUTH, SCORES, threshold=[0.2, 0.4, 0.6, np.inf]).to_dict())
    stored = (ROOT / "tests/cases/thresholds_v1.json").read_text()
    for name, content in {
        "t.json": stored,
        "t.tsv": "d\tinf\nA\t0.2\nb\t0.4\nc\t0.6\n",
        "t.csv": "b,a,c,d\n0.4,0.2,0.6,inf\n",
        "t.txt": "0.2\n0.4\n0.6\ninf\n",
        "t": np.array([0.2, 0.4, 0.6, np.inf]),
    }.items():
        assert score(*FILES, "--threshold", save(name, content)).metrics == right
    for content, words in [
        (stored.replace('"version": 1', '"version": 2'), "Upgrade"),
        (stored.replace('"a"', '"z"'), "no value, or several, for 'a'"),
        (stored.replace("0.4", '"high"'), "threshold of 'b' is 'high'"),
        (stored[:-20], "cut short"),
        ("[]", "not a thresholds file"),
    ]:
        score(*FILES, "--threshold", save("t.json", content)).refused(words)
    score(*FILES, "--threshold=0,5").refused("decimal point")


def test_chalearn(command):
    for name, content in {
        "ref/a_b_public.info": "task = 'binary.classification'\r\nmetric = 'bac_metric'\r\n",
        "ref/a_b_test.solution": "-1\n1\n1\n-1\n",
        "res/a_b_test_001.predict": "1\n-1\n-1\n1\n",
        "res/a_b_test_002.predict": "-0.5 \n0.2 \n-0.1 \n-3 \n",
        "ref/a_b_valid.solution": "0\n1\n",
        "res/a_b_valid.predict": "0\n<b>\n",
        "ref/c_public.info": "task = 'regression'\nmetric = 'r2_metric'\n",
        "ref/c_test.solution": "1\n3\n",
        "res/c_test.predict": "1\ninf\n",
        "ref/c_valid.solution": "1\n3\n",
        "res/metadata": "command: python run.py\nelapsedTime: 12.5\n",
    }.items():
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Path("in", name).write_bytes(content.encode())
    result = command("chalearn", "in", "out")
    assert Path("out/scores.txt").read_text().splitlines() == [
        "set1_score: 0.500000000000",
        "set2_score: -0.999999000000",
        "set3_score: -1.000000000000",
        "set4_score: -0.999999000000",
        "Duration: 12.500000",
    ]
    assert result.status == 0
    assert "'<b>' at row 1" in result.error
    assert "no res/c_valid*.predict" in result.error
    assert "&lt;b&gt;" in Path("out/scores.html").read_text()
    Path("in/res/metadata").unlink()
    command("chalearn", "in", "out", "--metric=auc_metric")
    lines = Path("out/scores.txt").read_text().splitlines()
    assert (lines[0], lines[-1]) == ("set1_score: 1.000000000000", "Duration: 0")
    command("chalearn", "out", "other").refused("no .solution")


def test_help_imports_neither_numba_nor_numpy():
    program = (
        "import sys, contextlib; from fastmetrics._cli.main import main\n"
        "with contextlib.suppress(SystemExit): main(['score', '--help'])\n"
        "print({'numba', 'numpy'} & {*sys.modules})"
    )
    printed = run_python("-c", program)
    assert "--per-label" in printed
    assert printed.endswith("set()\n")


def test_a_missing_extra(score, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    score(*FILES, "--plot=plot.png").refused("pip install matplotlib")
    score(FILES[0], save("s.parquet", "PAR1")).refused("pip install pyarrow")


def test_demo():
    printed = run_python("-m", "fastmetrics", "demo", "--rows", 300, "--labels", 20)
    assert "f1_metric" in printed
    assert "NumPy" in printed
