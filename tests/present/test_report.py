"""The report, in a real browser: on screen, on a phone and on paper."""

import io
import os
import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pypdf import PdfReader
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import whyproof as wp
from whyproof.results import audit_report

NAMES = ["<script>alert(1)</script>", "=1+1", "[bold]", "$x$", "Größe in cm", '"><img src=x>']
GROUPS = {"Odd <names>": NAMES[:2]}
HEADINGS = ["Row", "Prediction", "Finding", "Codes", "Strength", "Best found"]


@cache
def fitted(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 4, (260, len(NAMES))), columns=NAMES)
    score = X @ [4, 2, 1, 1, 1, 1] + rng.normal(size=len(X))
    y = {
        "two": np.where(score > 15, "<b>yes</b>", "{{no}}"),
        "three": np.digitize(score, [12, 18]),
        "number": score,
    }[kind]
    family = RandomForestRegressor if kind == "number" else RandomForestClassifier
    return family(8, max_depth=3, random_state=0).fit(X, y), X


@cache
def audit_of(name):
    forest, X = fitted({"regressor": "number", "classes": "three"}.get(name, "two"))
    options = {
        "regressor": {"tolerance": 3},
        "undecided": {"time_limit": 1e-9},
        "no data": {"data": None},
    }.get(name, {})
    explainer = wp.Explainer(forest, **{"data": X, **options})
    if name == "main":
        return explainer.audit(X, top=2)
    if name == "codes":
        return explainer.audit(X[:12], codes=[["Odd <names>", "$x$"]] * 12, groups=GROUPS)
    rows = X[: 0 if name == "no rows" else 12].rename(index="<i>{}".format)
    return explainer.audit(rows, groups=GROUPS if name == "groups" else None)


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


@pytest.fixture(scope="module")
def main_report(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "main.html"
    audit_of("main").to_html(path)
    return path


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report or an audit. Nothing may be fetched, and nothing may complain."""
    page, requests, complaints = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda complaint: complaints.append(complaint))

    def opened(report, width=1280):
        if isinstance(report, wp.Audit):
            report.to_html(tmp_path / "report.html")
            report = tmp_path / "report.html"
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(report.as_uri())
        return page

    yield opened
    page.close()
    assert ([url for url in requests if not url.startswith("file:")], complaints) == ([], [])


def labels(page):
    return page.locator(".line:visible [data-label=Row]").all_text_contents()


def labels_where(chosen):
    return [str(label) for label in chosen.index[chosen]]


def squeezed(text):
    """Text as it compares with a PDF's, whose lines break anywhere and which joins f and i."""
    return "".join(text.split()).replace("ﬁ", "fi")


def printed_pages(page, paper="A4"):
    margin = dict.fromkeys(["top", "right", "bottom", "left"], "25mm")
    pdf = PdfReader(io.BytesIO(page.pdf(format=paper, margin=margin)))
    return [squeezed(each.extract_text()) for each in pdf.pages]


def test_the_first_screen_holds_the_whole_verdict(visit, main_report):
    page, audit = visit(main_report), audit_of("main")
    findings = audit.findings
    held = (~findings["irrelevant_cited"] & ~findings["weak_cited"]).sum()
    assert 0 < held < 260
    assert f"hold up for {held} of 260 rows" in page.inner_text("h1")
    for test in "irrelevant_cited", "weak_cited":
        assert f"{findings[test].sum()} rows" in page.inner_text(f"#{test}")
    means = findings[["strength", "best_strength", "form_strength", "random_strength"]].mean()
    assert page.locator("#strength .number").all_inner_texts() == [f"{m:.1%}" for m in means]
    assert audit.setting.date in page.inner_text("#checked")
    assert "explainer.reason_codes(X, top=2)" in page.inner_text("#next")
    assert page.evaluate("document.querySelector('.panels').getBoundingClientRect().bottom") <= 800
    assert (page.locator("script").count(), page.locator("img[src=x]").count()) == (1, 0)


def test_rows_are_filtered_sorted_and_opened(visit, main_report):
    page, findings = visit(main_report), audit_of("main").findings
    assert "the worst 200 of 260 rows" in page.inner_text("#listing")
    for choice, chosen in [
        ("not top_sufficient", ~findings["top_sufficient"]),
        ("weak_cited", findings["weak_cited"]),
    ]:
        page.select_option("#finding", choice)
        assert sorted(labels(page)) == sorted(labels_where(chosen))
    weak = labels_where(findings["weak_cited"])
    page.click("#rows th:text-is('Row')")
    assert labels(page) == weak
    page.press("#rows th:text-is('Row')", "Enter")
    assert labels(page) == weak[::-1]

    page.fill("#search", weak[0])
    assert page.locator(".detail:visible").count() == 0
    page.click(".line:visible button")
    line = findings.loc[int(weak[0])]
    for side, strength in ("cited", "strength"), ("stronger", "best_strength"):
        text = page.inner_text(f".{side}:visible")
        assert {name for name in NAMES if name in text} == set(line[side])
        assert f"{line[strength]:.1%}" in text
    assert [name for name in NAMES if name not in page.inner_text(".values:visible")] == []
    assert f"THEN {line['prediction']!r}" in page.inner_text(".rule:visible")
    assert "it to" in page.inner_text(".change:visible")


def test_each_count_of_a_code_leads_to_just_its_rows(visit, main_report):
    page, expected = visit(main_report), {}
    for label, line in audit_of("main").findings.iterrows():
        cited = set(line["cited"])
        stronger = set(line["stronger"]) if line["weak_cited"] else cited
        roles = cited, cited & set(line["irrelevant"]), cited - stronger, stronger - cited
        for column, names in enumerate(roles, start=1):
            for name in names:
                expected.setdefault((name, column), []).append(str(label))
    assert {column for _, column in expected} == {1, 2, 3, 4}
    found = page.evaluate("""() => [...document.querySelectorAll("#codes a")].map((link) => {
        link.click();
        const shown = document.querySelectorAll("tbody:not([hidden]) > .line [data-label=Row]");
        const cell = link.parentElement;
        return [cell.parentElement.cells[0].textContent, cell.cellIndex, link.textContent,
                [...shown].map((each) => each.textContent)];
    })""")
    assert all(int(count) == len(rows) for _, _, count, rows in found)
    assert {(name, at): sorted(rows, key=int) for name, at, _, rows in found} == expected


def test_a_label_finds_its_row_also_beyond_the_detailed_ones(visit, main_report):
    page = visit(main_report)
    last = labels(page)[-1]
    for label in "1", last:
        page.fill("#search", label)
        page.press("#search", "Enter")
        assert labels(page) == [label]


def test_a_search_says_that_rows_are_not_listed(visit, monkeypatch):
    monkeypatch.setattr(audit_report, "LISTED_ROWS", 210)
    page = visit(audit_of("main"))
    page.fill("#search", "no such label")
    assert "0 of 210 listed rows" in page.inner_text("#shown")
    assert "Another 50 were audited" in page.inner_text("#shown")


def test_the_table_follows_the_menu_after_back(visit, main_report, tmp_path):
    page = visit(main_report)
    page.select_option("#finding", "weak_cited")
    before = labels(page)
    (tmp_path / "other.html").write_text("<link rel=icon href=data:,>Elsewhere")
    page.goto((tmp_path / "other.html").as_uri())
    page.go_back()
    page.wait_for_selector("#shown:has-text('Filtered')", timeout=10_000)
    assert (page.input_value("#finding"), labels(page)) == ("weak_cited", before)


@pytest.mark.parametrize("width", [390, 320])
def test_a_phone_shows_every_column_without_scrolling_sideways(visit, main_report, width):
    page = visit(main_report, width)
    page.locator(".line button").first.click()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    for cells in "#rows th", ".opened .line td", "#codes td", "#published td", "#predictions td":
        assert page.locator(f"{cells}:visible").count() == page.locator(cells).count() > 0


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_the_pdf_has_the_verdict_the_domain_and_every_proof(visit, paper):
    audit = audit_of("groups")
    page = visit(audit)
    proofs = page.locator(".proof").all_text_contents()
    pages = printed_pages(page, paper)
    for words in page.inner_text("h1"), "What was checked", "How strong", "What to do next":
        assert squeezed(words) in pages[0]
    whole = "".join(pages)
    domain = page.locator("#domain tbody tr").all_text_contents()
    assert (len(proofs), len(domain)) == (36, len(NAMES))
    for words in *proofs, *domain, audit.setting.model_hash, "Name Role Date Signature":
        assert squeezed(words) in whole
    with_rows = [text for text in pages if "Provedrule" in text]
    assert len(with_rows) > 1
    assert all(squeezed("".join(HEADINGS)) in text for text in with_rows)


def test_every_printed_page_of_a_filtered_table_says_so(visit, main_report):
    page, findings = visit(main_report), audit_of("main").findings
    count = findings["weak_cited"].sum()
    page.select_option("#finding", "weak_cited")
    with_rows = [text for text in printed_pages(page) if "Provedrule" in text]
    assert len(with_rows) > 1
    statement = squeezed(f"Filtered to {count} of 260 listed rows: weak codes.")
    assert all(statement in text for text in with_rows)
    assert "".join(with_rows).count("Provedrule") == count

    page.uncheck("#print-all")
    page.locator(".line:visible button").first.click()
    assert "".join(printed_pages(page)).count("Provedrule") == 1


@pytest.mark.parametrize(
    ("name", "section", "words"),
    [
        ("undecided", "header", "an undecided test is not counted"),
        ("undecided", "#next", "thorough=True"),
        ("regressor", "#checked", "two predictions within 3 count as the same"),
        ("classes", "#predictions", "By prediction"),
        ("no rows", "h1", "There were no rows to check."),
        ("no data", "#strength", "With data, the audit measures"),
        ("codes", "#published", "not applicable"),
        ("groups", "#groups", "Odd <names>"),
    ],
)
def test_each_kind_of_audit_makes_a_whole_page(visit, name, section, words):
    audit = audit_of(name)
    page = visit(audit, width=320)
    assert words in page.inner_text(section)
    assert page.inner_text("h1") in " ".join(audit.summary().split())
    assert sorted(labels(page)) == sorted(audit.findings.index.map(str))
    page.evaluate("document.querySelectorAll('.line button').forEach((each) => each.click())")
    assert page.locator(".rule:visible").count() == len(audit.findings)
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    assert not {"nan", "nan%", "None", "<NA>"} & set(page.inner_text("main").split())


def test_the_page_names_classes_and_files(visit):
    forest, X = fitted("three")
    explainer = wp.Explainer(forest, X, class_names={0: "low", 1: "middle", 2: "high"})
    audit, files = explainer.audit(X[:12]), (("model", "<m>.skops", "ab" * 32),)
    page = visit(replace(audit, setting=audit.setting._replace(files=files)))
    assert "<m>.skops" in page.inner_text("#checked")
    assert "ab" * 32 in page.inner_text("#signature")
    page.select_option("#prediction", "high")
    assert sorted(map(int, labels(page))) == np.flatnonzero(forest.predict(X[:12]) == 2).tolist()


def test_the_picture_counts_rows_that_it_cannot_draw():
    audit = audit_of("main")
    outranks = audit.findings["outranks"].sum()
    unknown = replace(audit, findings=audit.findings.assign(max_irrelevant=np.nan))
    label = unknown.plot(Figure().add_subplot()).get_xlabel()
    assert f"the {outranks} of 260 rows" in label
    assert f"({outranks} with undecided features are not drawn)" in label


def test_a_row_shows_every_value_in_full(visit):
    X = pd.DataFrame(np.random.default_rng(0).random((40, 25), dtype=np.float32)).add_prefix("f")
    X = X.assign(f1=np.float32(0.1), amount=2906985.95)
    forest = RandomForestClassifier(3, max_depth=2, random_state=0).fit(X, X["f0"] > 0.5)
    page = visit(wp.Explainer(forest).audit(X[:1]))
    page.click(".line button")
    page.click(".values summary")
    text = " ".join(page.inner_text(".values").split())
    assert [name for name in X if f"{name} = " not in text] == []
    assert "amount = 2906985.95" in text
    assert "f1 = 0.1 " in text


def test_a_notebook_shows_the_verdict_and_keeps_its_own_styles(visit, tmp_path):
    audit = audit_of("codes")
    cell = (
        f"<meta charset=utf-8><link rel=icon href=data:,><h2 id=own>Own</h2>{audit._repr_html_()}"
    )
    (tmp_path / "cell.html").write_text(cell, encoding="utf-8")
    page = visit(tmp_path / "cell.html")
    assert page.inner_text("h1") in audit.summary()
    assert page.locator("#strength tr").count() == 4
    assert page.locator("script, pre").count() == 0
    assert page.evaluate("getComputedStyle(own).fontSize") == "24px"


def test_a_report_that_cannot_be_written_says_why(tmp_path):
    with pytest.raises(wp.WhyproofError, match=r"cannot write .*report\.html: No such file"):
        audit_of("no rows").to_html(tmp_path / "absent" / "report.html")
