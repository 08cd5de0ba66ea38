"""The report, opened in a real browser."""

import shutil
from pathlib import Path

import numpy as np
import pytest

NAME = "<img src=a onerror=alert(1)> $x^$"
LABEL = "<script>document.title='run'</script>"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture
def report(run):
    rng, x = np.random.default_rng(0), np.arange(30.0)
    y = rng.normal(2 * x, 0.1) + 40 * (x == 7)
    Path("in.csv").write_text(f"note,{NAME},y\n" + "".join(f"{LABEL},{a},{b}\n" for a, b in zip(x, y, strict=True)))
    run("fit", "linear", "in.csv", "--report", "report.html")
    return Path("report.html").resolve()


def test_names_from_the_file_are_not_markup(report):
    page = report.read_text("utf-8")
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert page.count("<img") == 2


def test_a_browser_shows_all_of_it_from_the_one_file(report):
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("no Chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=QUIET)
        page, requests, complaints = browser.new_page(viewport={"width": 380, "height": 700}), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(report.as_uri())

        assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
        assert complaints == []
        assert page.title() == f"Linear fit of y on {NAME}"
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 500)") == [True, True]
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
        slope = page.locator("tr", has_text="slope").locator("td").all_inner_texts()
        assert float(slope[1]) == pytest.approx(2, abs=0.01)
        assert page.locator("table").last.locator("td").all_inner_texts()[:3] == ["8", LABEL, "7.0"]
        assert page.locator("pre").inner_text() == "inlier fit linear in.csv --report report.html"
        browser.close()
