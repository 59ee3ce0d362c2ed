"""The HTML page, in a real browser."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import fastmetrics as fm
from fastmetrics._pages.grids import Notation
from fastmetrics._support.paths import path_shortener
from tests.cli.conftest import save

MARKUP = [
    "</script><script>document.title='run'</script>",
    "<img src=x onerror=\"document.title='run'\">",
    "{{ 7 * 7 }} & <b>$x$",
]
SCRIPTS = ["東京都の天気予報とニュース速報", "경제 및 금융 뉴스", "अंतर्राष्ट्रीय समाचार", "क्\u200dष"]
PHONE = 380
A4 = 688  # the pixels between the margins of a printed page
WIDTHS = [PHONE, A4, 1200]

# The texts of plots that are too small, leave their figure or cover another text, and the legends
# that cover their axes. Without a font for Hindi each of its marks is a box, which no layout plans
# for, so its width is judged only if a mark adds none.
FAULTS_OF_PLOTS = """() => [...document.querySelectorAll("figure svg")].flatMap((svg) => {
  const box = (element) => element.getBoundingClientRect();
  const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 3;
  const scale = box(svg).width / svg.viewBox.baseVal.width;
  const canvas = document.createElement("canvas").getContext("2d");
  const hasHindi = canvas.measureText("कं").width < 1.2 * canvas.measureText("क").width;
  const texts = [...svg.querySelectorAll("text")].filter((text) => text.textContent
    && (hasHindi || !/\\p{Script=Devanagari}/u.test(text.textContent)));
  const faults = texts.filter((text) => scale * parseFloat(text.style.fontSize) < 9.5
    || box(text).left < box(svg).left - 3 || box(text).right > box(svg).right + 3
    || texts.some((other) => other !== text && meet(box(text), box(other))));
  const legend = svg.querySelector("[id^=legend]");
  if (legend && meet(box(legend), box(svg.querySelector("#patch_2")))) faults.push(legend);
  return faults.map((element) => element.textContent);
})"""
# The numbers in tables that are split over two lines.
BROKEN_NUMBERS = r"""() => [...document.querySelectorAll("td.number, td.number small")]
  .flatMap((cell) => [...cell.childNodes].filter((node) => node.nodeType === Node.TEXT_NODE))
  .flatMap((node) => [...node.data.matchAll(/\S+/g)].filter((word) => {
    const range = new Range();
    range.setStart(node, word.index);
    range.setEnd(node, word.index + word[0].length);
    return range.getClientRects().length > 1;
  }).map((word) => word[0]))"""
CELLS_OUT_OF_VIEW = """() => [...document.querySelectorAll(".scroll :is(td.name, td.number)")]
  .filter((cell) => cell.getBoundingClientRect().right > document.documentElement.clientWidth)
  .map((cell) => cell.textContent)"""

NARROWEST_NAME = """() => Math.min(...[...document.querySelectorAll(".scroll td.name")]
  .map((cell) => cell.getBoundingClientRect().width))"""


@pytest.fixture(scope="module")
def browser():
    program = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if program is None:
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser):
    """Opens a file. Afterwards, it must have asked for nothing else and met no error."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.url.endswith(".html") or faults.append(request.url))

    def opened(path, width=1200):
        page.emulate_media(media="print" if width == A4 else "screen")
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(Path(path).resolve().as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(FAULTS_OF_PLOTS) == []
        assert page.evaluate(BROKEN_NUMBERS) == []
        return page

    yield opened
    page.close()
    assert faults == []


def first_column(page):
    return page.locator("#labels tbody td:first-child").all_text_contents()


@pytest.mark.parametrize("width", [360, 1200])
def test_the_commands_pages_show_users_text_as_text(command, show, width):
    scores = pd.DataFrame(np.random.default_rng(0).random((40, 3)), columns=MARKUP)
    files = (
        save("truth", (scores[::-1] > 0.5).to_csv(index=False)),
        save("<i>a", scores.to_csv(index=False)),
    )
    flags = (
        "--bootstrap",
        50,
        "--html",
        "page.html",
        "--json",
        "--by",
        save("by", "by\n" + "<u>x\ny\n" * 20),
    )
    found = command("score", *files, *flags).json
    page = show("page.html", width)
    assert page.title() == "<i>a.csv against truth.csv"
    assert sorted(first_column(page)) == sorted(MARKUP)
    assert page.locator("main b, main i, main u").count() == 0
    text, interval = page.text_content("main"), found["intervals"]["f1_macro"]
    assert f"{interval['low']:.4f} to {interval['high']:.4f}" in text
    assert "--separator" in text
    assert page.locator("figure svg").count() == 4
    assert page.locator("img, svg script").count() == 0
    assert "{{ 7 * 7 }} & <b>$x$" in page.locator("svg").nth(1).text_content()

    assert command("compare", *files, save("<b>broken", "x"), "--keep-going", *flags).status == 0
    page = show("page.html", width)
    assert "<b>broken was not scored" in page.text_content("main")
    assert page.locator("main b, main i, main u").count() == 0


def test_a_hundred_thousand_labels_are_sorted_filtered_and_paged(show, tmp_path):
    random = np.random.default_rng(0)
    truth, scores = random.random((6, 100_000)) < 0.3, random.random((6, 100_000))
    report = fm.evaluate(
        truth, scores, ["roc_auc"], label_names=[f"Term {n}" for n in range(100_000)]
    )
    report.to_html(tmp_path / "page.html", intervals={"roc_auc": fm.Interval(0.5, 0.25, 0.75)})
    page, values = show(tmp_path / "page.html"), report.per_label["roc_auc"]
    assert "0.2500 to 0.7500" in page.text_content("table")
    for sign in 1, -1:
        page.click("#labels th >> text=roc_auc")
        assert first_column(page) == [
            f"Term {n}" for n in np.argsort(sign * values, kind="stable")[:50]
        ]
    page.fill("#filter", "term 999")
    page.click("#labels th >> text=label")
    assert first_column(page)[:2] == ["Term 999", "Term 9990"]
    page.locator(".next").last.click()
    assert page.locator(".position").all_text_contents() == ["51 to 100 of 111"] * 2
    assert page.locator("#labels").bounding_box()["y"] >= 0

    page.fill("#filter", "")
    page.fill("#least-support", "5")
    common = np.flatnonzero(truth.sum(axis=0) >= 5)
    assert first_column(page) == [f"Term {n}" for n in common[:50]]
    assert page.text_content(".position") == f"1 to 50 of {len(common):,}"


def test_names_are_shown_as_typed_and_found_without_their_accents(show, tmp_path):
    in_order = ["2 km", "10\xa0km", "apple", "cre\u0300me", "Éclair", "Łódź", "Straße", "zebra"]
    names = [*in_order[::-1], "が", "か", "각", *SCRIPTS, "a\u202eb"]
    truth = np.eye(len(names))
    fm.evaluate(truth, truth, label_names=names).to_html(tmp_path / "page.html")
    page = show(tmp_path / "page.html")
    assert first_column(page) == [*names[:-1], r"a\u202eb"]
    page.click("#labels th >> text=label")
    assert [name for name in first_column(page) if name in in_order] == in_order
    finds = {"eclair": 4, "CRÈME": 3, "creme": 3, "10 km": 1, "lodz": 5, "strasse": 6}
    for typed, position in finds.items():
        page.fill("#filter", typed)
        assert first_column(page) == [in_order[position]]
    for typed, found in {"か": ["か"], "가": [], "क्ष": SCRIPTS[-1:]}.items():
        page.fill("#filter", typed)
        assert first_column(page) == found


@pytest.mark.filterwarnings("error")  # Matplotlib warns of each letter that it has no font for.
def test_twenty_classes_in_any_script_can_be_read(show, tmp_path):
    names = [*SCRIPTS, *(f"{SCRIPTS[n % 3]} {n}" for n in range(16))]
    random = np.random.default_rng(0)
    truth = random.choice(20, 600, p=np.arange(1, 21) / 210)
    scores = random.random((600, 20)) + 0.6 * np.eye(20)[truth]
    scores /= scores.sum(axis=1, keepdims=True)
    fm.evaluate(truth, scores, label_names=names).to_html(tmp_path / "page.html", truth, scores)
    for width in WIDTHS:
        page = show(tmp_path / "page.html", width)
        assert page.locator("figure svg").count() == 4
        assert page.locator("#confusion tbody th").all_text_contents() == names
        cells = page.locator("#confusion tbody tr").last.locator("td")
        assert cells.last.evaluate("(cell) => parseFloat(getComputedStyle(cell).fontSize)") >= 12
    recall = np.mean(scores[truth == 19].argmax(axis=1) == 19)
    assert cells.last.text_content() == f"{100 * recall:.0f}"


def rows_of(table):
    """The first line of each cell, for each row of a table."""
    script = "(rows) => rows.map((row) => [...row.cells].map((c) => c.firstChild?.data ?? ''))"
    return table.locator("tbody tr").evaluate_all(script)


def test_a_leaderboard_stays_in_view(command, show):
    random = np.random.default_rng(0)
    truth = np.arange(400) % 2
    noise = random.random(400)
    teams = {
        SCRIPTS[0]: 0.4 * truth + 0.6 * noise,
        "twin": 0.4 * truth + 0.6 * noise,
        "long_" * 16: 0.39 * truth + 0.61 * np.roll(noise, 2),
        SCRIPTS[2]: noise,
    }
    files = [save(name, scores) for name, scores in teams.items()]
    by = save("by", "Usage\n" + "Public\n" * 200 + "Private\n" * 200)
    flags = "--metrics=roc_auc", "--by", by, "--bootstrap=100", "--keep-going", "--html=page.html"
    assert command("compare", save("truth", truth), *files, save("broken", "x"), *flags).status == 0
    for width in WIDTHS:
        page = show("page.html", width)
        assert page.evaluate(CELLS_OUT_OF_VIEW) == []
        assert page.locator("td:visible", has_text=re.compile("^best$")).count() >= 3
    assert page.locator("h2").all_text_contents()[:4] == [
        "Not scored",
        "All rows together: roc_auc, 400 rows",
        "Private: roc_auc, 200 rows",
        "Public: roc_auc, 200 rows",
    ]
    marks = [(row[0], row[3]) for row in rows_of(page.locator("table").first)]
    assert marks == [("1", "best"), ("1", "best"), ("3", "close"), ("4", "")]
    assert [row[1] for row in rows_of(page.locator("table").first)] == list(teams)
    assert page.text_content(".alert li").startswith("broken was not scored: ")
    assert page.locator("p.warning", has_text="has no width").count() == 2  # one for each slice

    assert command("compare", "truth.npy", *files, *flags, "--only=Public").status == 0
    assert show("page.html").text_content("h2") == "Public: roc_auc, 200 rows"


def test_a_wild_model_spoils_no_other_on_a_long_leaderboard(command, show):
    truth = np.linspace(1e6, 9e6, 40)
    files = [save(f"team_with_a_long_name_{n}", truth * (1.2 + n / 100)) for n in range(21)]
    files.append(save("in_cents", truth * 10_000))
    flags = "--task=regression", "--metrics=rmse,r2", "--bootstrap=20", "--html=page.html"
    assert command("compare", save("truth", truth), *files, *flags).status == 0
    for width in A4, PHONE:
        page = show("page.html", width)
        assert page.evaluate(CELLS_OUT_OF_VIEW) == []
        assert page.evaluate(NARROWEST_NAME) >= 80
    rmse, r2 = ([row[2] for row in rows_of(page.locator("table").nth(n))] for n in range(2))
    assert (rmse[0], rmse[-1]) == (f"{np.sqrt(np.mean((0.2 * truth) ** 2)):,.0f}", "5.532e+10")
    squares_to_variance = np.mean(truth**2) / truth.var()
    assert r2[0] == f"{1 - 0.2**2 * squares_to_variance:.4f}"
    assert r2[-1] == f"{1 - 9999**2 * squares_to_variance:.3e}"
    assert page.locator("svg text", has_text="off the scale").count() == 4

    page.click("nav >> text=r2")
    assert 0 <= page.locator("h2", has_text="r2").bounding_box()["y"] + 1 < 50


def test_a_published_page_names_no_folder(command, show, tmp_path):
    truth = pd.DataFrame({"id": range(40), "y": np.arange(40) % 2})
    files = {
        "secret/truth.csv": truth,
        "secret/entries/red.csv": truth,
        "secret/entries/blue/final.csv": truth.assign(y=0.5),
        "secret/entries/short.csv": truth[:30],
        "secret/late/green/final.csv": truth[:20],
        "secret/runs/a/model.csv": truth,
        "secret/runs/b/model.csv": truth[:10],
    }
    for name, table in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        table.to_csv(tmp_path / name, index=False)
    given = ["truth.csv", "entries", "late", "runs/a/model.csv", "runs/b/model.csv"]
    paths = [tmp_path / "secret" / name for name in given]
    flags = "--id=id", "--keep-going", "--bootstrap=20", "--html=page.html", "--plot=plot.svg"
    assert command("compare", *paths, *flags).status == 0
    for output in "page.html", "plot.svg":
        assert "secret" not in Path(output).read_text(encoding="utf-8")
    page = show("page.html")
    assert page.title() == "3 models against truth.csv"
    assert {row[1] for row in rows_of(page.locator("table").first)} == {
        "red",
        "a/model.csv",
        "blue",
    }
    failures = [line.split(" is ")[0] for line in page.locator(".alert li").all_text_contents()]
    assert failures == [
        "short was not scored: short.csv",
        "green was not scored: green/final.csv",
        "b/model.csv was not scored: model.csv",
    ]


def test_only_folders_are_taken_from_a_path(tmp_path):
    shorten = path_shortener([f"{tmp_path}/a.csv:km/h", "b.csv"])
    assert shorten(f"{tmp_path}/a.csv:km/h lacks '/x/b.csv'") == "a.csv:km/h lacks '/x/b.csv'"


def test_slices_share_one_table_with_their_warnings(command, show):
    truth = np.arange(64) % 3
    scores = np.random.default_rng(0).random((64, 3)) + 0.4 * np.eye(3)[truth]
    by = save("by", "site\n" + "large\n" * 60 + "tiny\n" * 4)
    flags = "--by", by, "--bootstrap=50", "--html=page.html", "--json"
    found = command("score", save("truth", truth), save("scores", scores), *flags).json
    for width in WIDTHS:
        page = show("page.html", width)
        assert page.evaluate(CELLS_OUT_OF_VIEW) == []
    (large, tiny) = page.locator("table", has_text="tiny").first.locator("tbody").all()
    assert large.locator("small").count() == len(found["metrics"])
    assert large.locator(".warning").count() == 0
    undefined = found["groups"]["tiny"]["intervals"]["recall_macro"]["undefined"]
    assert f"{undefined} for recall_macro" in tiny.text_content()
    assert page.locator("table", has_text="recall_macro").count() == 2  # The other is of all rows.


@pytest.mark.parametrize("keys", [["site"], ["site", "day"]])
def test_a_tables_page_fits(show, tmp_path, keys):
    random = np.random.default_rng(0)
    truth = random.normal(size=120) * 1e6
    models = {SCRIPTS[1]: truth * 1.1, "new": truth * 1.05}
    days = np.datetime64("2025-01-01") + np.arange(120) % 3 * 45
    data = {"y": truth, "site": np.repeat(SCRIPTS[::2], 60), "day": days, **models}
    options = {"data": data, "by": keys, "baseline": "new", "resamples": 20, "seed": 0}
    result = fm.table("y", list(models), "rmse", **options)
    result.to_html(tmp_path / "page.html")
    for width in WIDTHS:
        page = show(tmp_path / "page.html", width)
        assert page.evaluate(CELLS_OUT_OF_VIEW) == []
    values = [row[len(keys) + 1] for row in rows_of(page.locator("table"))]
    assert values == [f"{value:,.0f}" for value in result["value"]]


def test_slices_without_a_value_get_no_plot(tmp_path):
    days = np.datetime64("2025-01-01") + np.array([0, 0, 9, 9])
    by = {"day": days, "site": ["a", "a", "b", "b"]}
    result = fm.table([0, 1, 0, 0], [0.1, 0.9, 0.2, 0.3], "roc_auc", by=by)
    result.to_html(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text(encoding="utf-8").count("<figure>") == 1


def test_errors_of_any_size_are_shown(show, tmp_path):
    truth = np.array([[1e-7, 1], [3e-7, 3]])
    fm.evaluate(truth, 2 * truth, ["mae"]).to_html(tmp_path / "page.html")
    page = show(tmp_path / "page.html", PHONE)
    assert [row[2] for row in rows_of(page.locator("#labels"))] == ["2.000e-7", "2.0000"]
    assert page.locator("#least-support").count() == 0


def test_retrieval_and_regression_get_the_spread_of_their_values(command, show):
    qrels = save("qrels.txt", "q1 0 a 2\nq1 0 b 1\nq2 0 b 1\n")
    run = save("run.txt", "q1 Q0 b 1 9.5 x\nq1 Q0 a 2 7.5 x\nq2 Q0 a 1 8.5 x\nq2 Q0 b 2 3.5 x\n")
    result = command("score", qrels, run, "--metrics=ndcg@2", "--html=page.html")
    assert (result.status, result.error) == (0, "")  # No threshold is used, so none is doubted.
    page = show("page.html", PHONE)
    assert page.locator("figcaption").all_text_contents() == ["ndcg@2 of 2 queries"]
    assert "f1" not in page.text_content("#labels")

    truth = np.arange(5) / 3
    files = save("truth", truth), save("predicted", truth + 0.1)
    assert command("score", *files, "--task=regression", "--html=page.html").status == 0
    assert show("page.html", PHONE).locator("figcaption").all_text_contents() == ["mae of 5 rows"]


def test_values_of_different_ranks_never_look_equal():
    values = [0.812341, 0.812339, 0.5]
    assert list(map(Notation.of(values).text, values)) == ["0.8123", "0.8123", "0.5000"]
    notation = Notation.telling_apart(values)
    assert list(map(notation.text, values)) == ["0.812341", "0.812339", "0.500000"]
