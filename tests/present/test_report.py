"""The report, in a real browser."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

import whyproof as wp

NAMES = ["<script>alert(1)</script>", "=1+1", "[bold]", "$x$", "Größe", '"><img src=x>']


@pytest.fixture(scope="module")
def audit():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 4, (260, len(NAMES))), columns=NAMES)
    y = np.where(X @ [4, 2, 1, 1, 1, 1] + rng.normal(size=len(X)) > 15, "<b>yes</b>", "{{no}}")
    forest = RandomForestClassifier(8, max_depth=3, random_state=0).fit(X, y)
    return wp.Explainer(forest, X).audit(X.rename(index="<i>{}".format))


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if chromium is None and not os.environ.get("CI"):
        pytest.skip("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser
        browser.close()


@pytest.mark.parametrize("width", [1200, 360])
def test_the_report_filters_sorts_and_opens_offline(audit, browser, tmp_path, width):
    report = tmp_path / "report.html"
    audit.to_html(report)
    page = browser.new_page(viewport={"width": width, "height": 800})
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda complaint: complaints.append(complaint))
    page.goto(report.as_uri())

    cited = audit.findings.index[audit.findings["irrelevant_cited"]]
    assert 0 < len(cited) < 200
    assert f"In {len(cited)} of 260 rows" in page.inner_text("h1")
    assert "the worst 200 of 260 rows" in page.inner_text("main")
    labels = page.locator(".line:visible button")
    assert set(labels.all_text_contents()[: len(cited)]) == set(cited)

    page.select_option("#finding", "irrelevant_cited")
    page.click("#rows th:has-text('Row')")
    assert labels.all_text_contents() == cited.tolist()
    page.click("#rows th:has-text('Row')")
    assert labels.all_text_contents() == cited.tolist()[::-1]

    page.fill("#search", cited[-1])
    assert labels.all_text_contents() == [cited[-1]]
    assert page.locator(".detail:visible").count() == 0
    labels.click()
    detail = page.inner_text(".detail:visible")
    assert [name for name in NAMES if name not in detail] == []
    assert f"THEN {audit.findings['prediction'][cited[-1]]}" in detail.replace("'", "")
    assert "it to" in page.inner_text(".change:visible")

    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 1)
    assert (requests, complaints) == ([report.as_uri()], [])


def test_the_summary_keeps_names_from_steering_the_terminal():
    domains = {"a": [0, 1], "\x1b[2J[bold]": [0, 1]}
    model = wp.from_function(lambda point: 3 if point[0] else 4 * point[1], domains)
    summary = wp.Explainer(model).audit([[1, 1]]).summary()
    assert "\x1b" not in summary
    assert r"Most often at fault: \x1b[2J[bold]" in summary


def test_a_report_that_cannot_be_written_says_why(audit, tmp_path):
    with pytest.raises(wp.WhyproofError, match=r"cannot write .*report\.html: No such file"):
        audit.to_html(tmp_path / "absent" / "report.html")
