"""An audit for a terminal, in the order of the report."""

import textwrap

import pandas as pd

from whyproof.errors import counted
from whyproof.present.next_steps import next_steps
from whyproof.present.text import printable, table_text
from whyproof.present.verdict import CAVEAT, Finding, Verdict, percent

WIDTH = 92
#: The most codes that are named as irrelevant.
MOST_NAMED = 5


def summary_text(verdict: Verdict) -> str:
    """The verdict, what was checked, the findings, the next steps and the publications' tests."""
    checked = ["What was checked", *(_item(f"{name}: {text}") for name, text in verdict.facts())]
    if verdict.rows == 0:
        sections = [[verdict.headline()], checked, _steps(verdict)]
    else:
        opening = [_wrap(verdict.headline(), ""), _wrap(verdict.certainty(), "")]
        opening += filter(None, [verdict.doubts_of_model()])
        findings = _findings(verdict), _strengths(verdict), _steps(verdict), _published(verdict)
        sections = [opening, checked, *findings]
    return "\n\n".join("\n".join(lines) for lines in sections)


def _findings(verdict: Verdict) -> list[str]:
    lines = [
        "Do the codes hold up?",
        _item(verdict.standard()),
        _finding("Proved", verdict.proved()),
    ]
    if irrelevant := verdict.code_counts["irrelevant"].most_common(MOST_NAMED):
        named = ", ".join(f"{code} ({rows:,})" for code, rows in irrelevant)
        lines.append(_item(f"Most often cited though irrelevant: {named}"))
    lines.append(_finding("Measured", verdict.measured()))
    for name, part in verdict.by_prediction():
        share = f"{part.held.found:,} of {counted(part.rows)} ({percent(part.held.share)})"
        lines.append(_item(f"Predicted {name}: no fault in {share}."))
    return lines


def _finding(basis: str, finding: Finding) -> str:
    test, meaning, tally = finding
    if tally is None:
        return _item(f"Not measured: whether the codes are weak ({test}).")
    undecided = f", with {tally.undecided:,} undecided" if tally.undecided else ""
    rows = f"{counted(tally.found)} ({percent(tally.share)}){undecided}"
    return _item(f"{basis}, {test}: {rows}. {meaning}.")


def _strengths(verdict: Verdict) -> list[str]:
    lines = [f"  {name:<22}{percent(mean):>7}" for name, mean in verdict.strengths()]
    remarks = filter(None, [verdict.strength_warning(), verdict.strength_meaning()])
    return ["How strong are they?", *lines, _wrap(" ".join(remarks))]


def _steps(verdict: Verdict) -> list[str]:
    lines = ["What to do next"]
    for place, step in enumerate(next_steps(verdict), start=1):
        lines.append(_wrap(f"{place}. {step.text}", hanging="   "))
        if step.call:  # These are not wrapped, so that they can be copied.
            lines.append(f"     Python:  {printable(step.call)}")
            lines.append(f"     Command: {printable(step.command)}")
    return lines


def _published(verdict: Verdict) -> list[str]:
    lines = [
        (test, meaning, f"{tally.found:,}", percent(tally.share), f"{tally.undecided:,}")
        for test, meaning, tally in verdict.published()
        if tally is not None
    ]
    columns = ["test", "shortcoming", "rows", "share", "undecided"]
    table = textwrap.indent(table_text(pd.DataFrame(lines, columns=columns)), "  ")
    remarks = [verdict.published_remark(), verdict.ranking_against_reason()]
    remarks += [CAVEAT] if verdict.setting.has_scores else []
    return ["The publications' tests", table, _wrap(" ".join(filter(None, remarks)))]


def _item(text: str) -> str:
    return _wrap(text, hanging="  ")


def _wrap(text: str, indent: str = "  ", hanging: str = "") -> str:
    return textwrap.fill(
        printable(text),
        WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + hanging,
        break_on_hyphens=False,
    )
