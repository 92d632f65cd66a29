"""The manual's examples run, its links lead somewhere, and it names every public call."""

import re
from pathlib import Path

import pytest
from matplotlib import pyplot

import whyproof as wp

CHECKOUT = Path(__file__).resolve().parents[1]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for number, code in enumerate(examples(page), start=1):
        exec(compile(code, f"{page.name}, example {number}", "exec"), namespace)
    pyplot.close("all")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    found = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8"))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def test_links_lead_somewhere():
    broken = [
        (page.name, target.name, anchor)
        for page in [*PAGES, CHECKOUT / "CHANGELOG.md"]
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_first_page_leads_to_every_other():
    first = CHECKOUT / "docs" / "README.md"
    assert set(PAGES[1:]) - {target for target, _ in links(first)} == {first}


def test_the_api_page_names_everything_public():
    text = (CHECKOUT / "docs" / "api.md").read_text(encoding="utf-8")
    calls = [name for name in dir(wp.Explainer) if not name.startswith("_")]
    assert [name for name in [*wp.__all__, *calls] if not re.search(rf"\b{name}\b", text)] == []
