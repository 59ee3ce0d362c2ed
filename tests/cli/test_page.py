"""The HTML page, in a real browser."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import fastmetrics as fm
from tests.cli.conftest import save

MARKUP = [
    "</script><script>document.title='run'</script>",
    "<img src=x onerror=\"document.title='run'\">",
    "{{ 7 * 7 }} & <b>$x$",
]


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
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(Path(path).resolve().as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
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
    assert f"{interval['low']:.6f} to {interval['high']:.6f}" in text
    assert "--separator" in text
    assert page.locator("img").count() == 4

    assert command("compare", *files, save("<b>broken", "x"), "--keep-going", *flags).status == 0
    page = show("page.html", width)
    assert "<b>broken.csv was not scored" in page.text_content("main")
    assert page.locator("main b, main i, main u").count() == 0


def test_a_hundred_thousand_labels_are_sorted_filtered_and_paged(show, tmp_path):
    random = np.random.default_rng(0)
    truth, scores = random.random((6, 100_000)) < 0.3, random.random((6, 100_000))
    report = fm.evaluate(
        truth, scores, ["roc_auc"], label_names=[f"Term {n}" for n in range(100_000)]
    )
    report.to_html(tmp_path / "page.html", intervals={"roc_auc": fm.Interval(0.5, 0.25, 0.75)})
    page, values = show(tmp_path / "page.html"), report.per_label["roc_auc"]
    assert "0.250000 to 0.750000" in page.text_content("table")
    for sign in 1, -1:
        page.click("#labels th >> text=roc_auc")
        assert first_column(page) == [
            f"Term {n}" for n in np.argsort(sign * values, kind="stable")[:50]
        ]
    page.fill("#filter", "term 999")
    page.click("#labels th >> text=label")
    assert first_column(page)[:2] == ["Term 999", "Term 9990"]
    page.click("#next")
    assert page.text_content("#position") == "51 to 100 of 111"
